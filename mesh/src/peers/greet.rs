//! From a proven key to a link: the greeting, and the choice between two connections.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::time::timeout;

use super::{
    Peer, Peers, Source,
    policy::{Contender, Instance, LastFailure, Rivalry, rivalry},
    session::Session,
    wire::{Answer, Greeting},
};
use crate::{
    Connection, Link, LinkError, Stream, Unreachable, Verdict,
    transport::{CloseCode, DIAL_TIMEOUT},
};

/// How long the current connection gets to answer before a new one replaces it, beyond its usual
/// round trips. A peer that restarted at another address waits this long.
const RIVAL_GRACE: Duration = Duration::from_millis(300);

/// The dialer's side.
pub(super) async fn greet(
    peers: Arc<Peers>,
    peer: Arc<Peer>,
    mut connection: Connection,
    source: Source,
) -> Result<(), Unreachable> {
    let greeting =
        Greeting { instance: peers.instance, introduction: peers.authority.introduction(peer.id) };
    let exchange = async {
        let mut stream = connection.open().await?;
        connection.trust(&mut stream);
        stream.tx.send(&greeting).await?;
        Ok::<_, LinkError>((stream.rx.recv().await?, stream))
    };
    match timeout(DIAL_TIMEOUT, exchange).await {
        Ok(Ok((Answer::Welcome { instance }, stream))) => {
            let _admission = peer.admission.lock().await;
            make_way(&peers, &peer, &connection, instance).await?;
            install(&peers, &peer, connection, stream, instance, source).await;
            Ok(())
        }
        Ok(Ok((Answer::Revoked(proof), _))) => {
            if peers.authority.absorb(&proof) {
                peers.trust_changed();
            }
            Err(Unreachable::NotPaired)
        }
        _ => Err(connection.refusal().unwrap_or(Unreachable::Silent)),
    }
}

/// The listener's side.
pub(crate) async fn receive(peers: Arc<Peers>, connection: Connection) -> Result<(), LinkError> {
    let mut stream = connection.accept().await?;
    let Greeting { instance, introduction } = stream.rx.recv().await?;
    let id = connection.peer();
    match peers.authority.judge(id, &introduction) {
        Verdict::Member => {
            if peers.member(id).is_none() {
                peers.trust_changed();
            }
            // A member is no longer among the newcomers, whom a flood can push out.
            tokio::spawn(welcome(peers, connection, stream, instance));
        }
        Verdict::Stranger => connection.close(CloseCode::NotPaired),
        Verdict::Revoked(proof) => {
            stream.tx.send(&Answer::Revoked(proof)).await?;
            connection.closed().await;
        }
    }
    Ok(())
}

async fn welcome(
    peers: Arc<Peers>,
    mut connection: Connection,
    mut stream: Stream,
    instance: Instance,
) {
    let Some(peer) = peers.member(connection.peer()) else { return };
    connection.trust(&mut stream);
    let _admission = peer.admission.lock().await;
    let answer = Answer::Welcome { instance: peers.instance };
    if make_way(&peers, &peer, &connection, instance).await.is_ok()
        && let Ok(Ok(())) = timeout(DIAL_TIMEOUT, stream.tx.send(&answer)).await
    {
        install(&peers, &peer, connection, stream, instance, Source::Inbound).await;
    }
}

/// Closes the current connection to make way for `new`, or closes `new`.
async fn make_way(
    peers: &Peers,
    peer: &Peer,
    new: &Connection,
    instance: Instance,
) -> Result<(), Unreachable> {
    if peer.history.lock().clones.holds(instance, new.address(), Instant::now()) {
        new.close(CloseCode::Cloned);
        return Err(Unreachable::PeerCloned);
    }
    if !new.is_open() {
        return Err(new.refusal().unwrap_or(Unreachable::Silent));
    }
    let Some(session) = peer.session() else { return Ok(()) };
    let old = &session.link.connection;
    let contender = |connection: &Connection, instance| Contender {
        instance,
        dialled_by_lower_key: connection.dialled_here() == (peers.own < peer.id),
    };
    let old_answers =
        async { matches!(timeout(RIVAL_GRACE + 3 * old.rtt(), session.ping()).await, Ok(Some(_))) };
    let rivalry = rivalry(contender(old, session.instance), contender(new, instance));
    if rivalry == Rivalry::Replaces || !old_answers.await {
        old.close(CloseCode::Duplicate);
        return Ok(());
    }
    if rivalry == Rivalry::Duplicate {
        new.close(CloseCode::Duplicate);
        return Err(Unreachable::Silent);
    }
    tracing::warn!(peer = ?peer.id, "one key is in use at {} and {}", old.address(), new.address());
    for (connection, instance) in [(old, session.instance), (new, instance)] {
        peer.history.lock().clones.caught(instance, connection.address(), Instant::now());
        connection.close(CloseCode::Cloned);
    }
    Err(Unreachable::PeerCloned)
}

async fn install(
    peers: &Arc<Peers>,
    peer: &Arc<Peer>,
    connection: Connection,
    control: Stream,
    instance: Instance,
    source: Source,
) {
    let found_by = peer.book.lock().prove(connection.address(), source);
    peer.history.lock().failure = LastFailure::default();
    let link = Link::new(connection, peers.changes.clone());
    let session = Arc::new(Session::new(link.clone(), instance));
    peer.current.send_replace(Some(session.clone()));
    // Checked after the session is visible, so a removal either sees it or is seen here.
    if peer.removed.is_cancelled() {
        return link.connection.close(CloseCode::NotPaired);
    }
    tracing::info!(peer = ?peer.id, address = %link.connection.address(), %found_by, "linked");
    tokio::spawn(session.run(peers.clone(), peer.clone(), control));
    peers.changed();
    let _ = peers.links.send(link).await;
}
