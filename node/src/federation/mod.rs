//! Carries the broker's outbox, long texts, code and calls over the mesh's links.

mod calls;
mod delivery;
mod parcels;
mod texts;

use std::{sync::Arc, time::Duration};

pub(crate) use calls::{call, call_all};
#[cfg(test)]
pub(crate) use delivery::permit;
use scout_broker::{
    Site,
    code::Want,
    ledger::{Contact, Meeting},
    wire::{Fetch, Hello, Lane},
};
use scout_mesh::{Link, LinkError, NodeId, Stream};
use serde::{Deserialize, Serialize};
use tokio::{sync::mpsc, task::JoinSet, time::timeout};

use crate::{
    Refusal,
    api::{DirectoryRequest, PublishDirectory},
    node::{Node, peer_of},
};

/// A peer whose store or event loop is stuck must not hold a link that looks alive.
const GREETING_LIMIT: Duration = Duration::from_secs(30);
/// Each side may have to take a new epoch once and then hear of the other's.
const MAX_GREETINGS: usize = 6;

/// The first frame of a stream. Variants are append-only.
#[derive(Debug, Serialize, Deserialize)]
enum Opening {
    /// Then a `Hello` and a `bool` (agreed), in rounds until both sides agree.
    Greeting,
    /// Then `Batch`es, each answered with the number received.
    Lane(Lane),
    /// Answered with pieces, of which an empty one is the last.
    Fetch(Fetch),
    /// A call of the API, as a member.
    Call { path: String, json: String },
    /// Answered with an `Offer` and its pieces. The receiver then sends one empty frame.
    Parcel(Want),
}

#[derive(Debug, thiserror::Error)]
enum Break {
    #[error(transparent)]
    Link(#[from] LinkError),
    #[error(transparent)]
    Store(#[from] Refusal),
    #[error("{0}")]
    Protocol(&'static str),
}

/// One link, once both stores have agreed on their marks.
struct Session {
    node: Arc<Node>,
    link: Arc<Link>,
    contact: Arc<Contact>,
}

pub(crate) fn start(node: &Arc<Node>, mut links: mpsc::Receiver<Link>) {
    tokio::spawn(sever_former_members(node.clone()));
    tokio::spawn(publish_directory(node.clone()));
    let node = node.clone();
    tokio::spawn(async move {
        while let Some(link) = links.recv().await {
            tokio::spawn(serve_link(node.clone(), Arc::new(link)));
        }
    });
}

async fn serve_link(node: Arc<Node>, link: Arc<Link>) {
    let peer = link.peer();
    let ended = tokio::select! {
        ended = converse(&node, &link) => ended,
        () = link.closed() => Ok(()),
    };
    node.links.send_if_modified(|links| {
        links.get(&peer).is_some_and(|known| Arc::ptr_eq(known, &link))
            && links.remove(&peer).is_some()
    });
    link.close();
    if let Err(error) = ended
        && !matches!(error, Break::Link(LinkError::Lost(_) | LinkError::Finished))
    {
        tracing::warn!("dropped the link to {}: {error}", name_of(&node, peer));
    }
}

async fn converse(node: &Arc<Node>, link: &Arc<Link>) -> Result<(), Break> {
    let greeted = timeout(GREETING_LIMIT, greet(node, link)).await;
    let (contact, resume) = greeted.map_err(|_| Break::Protocol("it did not greet in time"))??;
    let session = Arc::new(Session { node: node.clone(), link: link.clone(), contact });
    tokio::try_join!(
        accept_streams(&session),
        become_ready(&session),
        delivery::send_lane(&session, Lane::Work, resume[0]),
        delivery::send_lane(&session, Lane::Messages, resume[1]),
        texts::fetch_all(&session),
        parcels::fetch_all(&session),
    )?;
    Ok(())
}

/// Compares marks with the peer until both stores agree. Returns where each lane resumes.
async fn greet(node: &Node, link: &Link) -> Result<(Arc<Contact>, [u64; 2]), Break> {
    let mut tx = link.open().await?.tx;
    tx.send(&Opening::Greeting).await?;
    let mut rx = link.accept().await?.rx;
    let Opening::Greeting = rx.recv().await? else {
        return Err(Break::Protocol("it did not start with a greeting"));
    };
    for _ in 0..MAX_GREETINGS {
        // Queued right behind this check, the greeting cannot outlive a revocation.
        if !node.roster().members.contains_key(&link.peer()) {
            return Err(Break::Protocol("it is no longer a member"));
        }
        let (store, peer) = (node.broker.store(), Site::peer(link.peer()));
        let (contact, mine) = store.write(move |tx| tx.greet(&peer)).await?;
        tx.send(&mine).await?;
        let (meeting_of, theirs): (_, Hello) = (contact.clone(), rx.recv().await?);
        let meeting = store.write(move |tx| tx.meet(&meeting_of, &theirs)).await?;
        tx.send(&(meeting != Meeting::Again)).await?;
        if let (true, Meeting::Agreed(resume)) = (rx.recv().await?, meeting) {
            return Ok((contact, resume));
        }
    }
    Err(Break::Protocol("the two stores cannot agree on their marks"))
}

/// A peer counts as online only once we know its agents.
async fn become_ready(session: &Session) -> Result<(), Break> {
    let Session { node, link, contact } = session;
    let directory = calls::over(link, &DirectoryRequest {}).await??;
    node.broker.remember(contact.peer.clone(), directory).await?;
    // As one step, so that whoever the new link wakes finds the peer online.
    node.links.send_modify(|links| {
        links.insert(link.peer(), link.clone());
        link.set_ready();
    });
    Ok(())
}

async fn accept_streams(session: &Arc<Session>) -> Result<(), Break> {
    let mut streams = JoinSet::new();
    loop {
        tokio::select! {
            stream = session.link.accept() => {
                streams.spawn(serve_stream(session.clone(), stream?));
            }
            Some(Ok(served)) = streams.join_next() => served?,
        }
    }
}

/// Only a failed lane breaks the link. A caller that hangs up has merely lost interest.
async fn serve_stream(session: Arc<Session>, mut stream: Stream) -> Result<(), Break> {
    match stream.rx.recv().await {
        Ok(Opening::Lane(lane)) => {
            // Whoever an outcome wakes must find the link, or `tail` would end without the output.
            let (mut links, peer) = (session.node.links.subscribe(), session.link.peer());
            let is_ours = |link: &Arc<Link>| Arc::ptr_eq(link, &session.link);
            let _ = links.wait_for(|links| links.get(&peer).is_some_and(is_ours)).await;
            return delivery::receive_lane(&session, lane, stream).await;
        }
        Ok(Opening::Fetch(fetch)) => drop(texts::serve(&session, fetch, stream).await),
        Ok(Opening::Call { path, json }) => drop(calls::serve(&session, &path, json, stream).await),
        Ok(Opening::Parcel(want)) => drop(parcels::serve(&session, want, stream).await),
        Ok(Opening::Greeting) | Err(_) => {}
    }
    Ok(())
}

/// Also at start, since a revocation may have been saved just before a crash.
async fn sever_former_members(node: Arc<Node>) {
    let mut roster = node.membership.roster();
    loop {
        roster.mark_unchanged();
        // Through the writer, so that a first contact or ask that is still queued is seen.
        let peers = node.broker.store().write(|tx| tx.peers()).await;
        let mut done = peers.is_ok();
        for site in peers.unwrap_or_default() {
            if peer_of(&site).is_none_or(|peer| !node.roster().members.contains_key(&peer)) {
                done &= node.broker.sever(site).await.is_ok();
            }
        }
        if !done {
            tokio::time::sleep(Duration::from_secs(1)).await;
        } else if roster.changed().await.is_err() {
            return;
        }
    }
}

async fn publish_directory(node: Arc<Node>) {
    let mut changes = node.broker.directory_changes();
    while changes.changed().await.is_ok() {
        if !node.linked_peers().is_empty() {
            let directory = node.broker.directory().await;
            call_all(&node, &PublishDirectory { directory }).await;
        }
    }
}

fn name_of(node: &Node, peer: NodeId) -> String {
    node.roster().members.remove(&peer).unwrap_or_else(|| peer.to_string())
}

#[cfg(test)]
mod tests {
    use scout_broker::{FlightId, wire::Part};

    use super::*;

    #[test]
    fn openings_keep_their_bytes() {
        let bytes = |opening| postcard::to_stdvec(&opening).unwrap();
        let fetch = Fetch { flight: FlightId::new(1, 2), part: Part::Answer, offset: 3 };
        assert_eq!(bytes(Opening::Greeting), [0]);
        assert_eq!(bytes(Opening::Lane(Lane::Messages)), [1, 1]);
        assert_eq!(bytes(Opening::Fetch(fetch)), b"\x02\x16flt-1-0000000000000002\x01\x03");
        let want = Want { flight: FlightId::new(1, 2), had: Vec::new(), resume: Some((3, 4)) };
        assert_eq!(bytes(Opening::Parcel(want)), b"\x04\x16flt-1-0000000000000002\x00\x01\x03\x04");
        assert_eq!(
            bytes(Opening::Call { path: "/a".into(), json: "{}".into() }),
            b"\x03\x02/a\x02{}"
        );
    }
}
