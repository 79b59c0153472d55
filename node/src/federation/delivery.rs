//! One lane of the outbox, in each direction.

use scout_broker::{
    ids,
    turn::Decision,
    wire::{Author, Batch, Entry, Lane, Letter},
};
use scout_mesh::Stream;
use scout_pairing::access::{Action, Principal};
use tokio::sync::mpsc;

use super::{Break, Opening, Session};

/// Batches that may wait for one commit. More would only hold memory.
const BATCHES_IN_FLIGHT: usize = 32;

/// Sends entries as they are committed, without waiting for acknowledgements.
pub(super) async fn send_lane(session: &Session, lane: Lane, mut after: u64) -> Result<(), Break> {
    let Session { node, link, contact } = session;
    let store = node.broker.store();
    let mut changes = node.broker.lane_changes(&contact.peer, lane);
    let Stream { mut tx, mut rx } = link.open().await?;
    tx.set_priority(if lane == Lane::Work { 1 } else { 0 });
    tx.send(&Opening::Lane(lane)).await?;
    let send = async {
        loop {
            let batch =
                store.read(|records| records.batch(&contact.peer, lane, after, ids::now()))?;
            // Checked after the read: what was read under newer marks must not go out here.
            if !contact.is_met() {
                return Err(Break::Protocol("the marks must be compared again"));
            }
            match batch {
                Some(batch) => {
                    after = batch.envelopes.last().map_or(after, |last| last.seq);
                    tx.send(&batch).await?;
                }
                None => changes.next().await,
            }
        }
    };
    let take_acks = async {
        loop {
            let (contact, through) = (contact.clone(), rx.recv().await?);
            // A lost acknowledgement is repeated by the next hello.
            store.write_unhurried(move |tx| tx.acknowledge(&contact, lane, through));
        }
    };
    tokio::select! {
        ended = send => ended,
        ended = take_acks => ended,
    }
}

/// Commits each batch, and only then acknowledges it.
pub(super) async fn receive_lane(
    session: &Session,
    lane: Lane,
    stream: Stream,
) -> Result<(), Break> {
    let Stream { mut tx, mut rx } = stream;
    let (queue, mut commits) = mpsc::channel(BATCHES_IN_FLIGHT);
    let take = async {
        loop {
            let (contact, batch): (_, Batch) = (session.contact.clone(), rx.recv().await?);
            // A broken config is the owner's to hear of; peers get the last sound one.
            let _ = session.node.reload_config();
            let store = session.node.broker.store();
            let _ =
                queue.send(store.write(move |tx| tx.receive(&contact, lane, batch, permit))).await;
        }
    };
    let acknowledge = async {
        while let Some(commit) = commits.recv().await {
            let through: u64 = commit.await?;
            tx.send(&through).await?;
        }
        Ok(())
    };
    tokio::select! {
        ended = take => ended,
        ended = acknowledge => ended,
    }
}

/// The member must be allowed to send it, and so must whoever wrote it there.
pub(crate) fn permit(letter: &Letter) -> bool {
    let (carrier, author) = match letter.entry {
        Entry::Ask { .. } => (Action::Deliver, Action::Ask),
        Entry::Message { ref post, .. } if post.is_from_guest() => (Action::Deliver, Action::Chat),
        Entry::Message { .. } | Entry::Consumed { .. } => (Action::Deliver, Action::Send),
        Entry::Report { .. } | Entry::Refused { .. } | Entry::Collected { .. } => {
            (Action::Deliver, Action::Deliver)
        }
        Entry::Cancel { .. } => (Action::Cancel, Action::Cancel),
        Entry::Decide { decision: Decision::Deny, .. } => (Action::Deny, Action::Deny),
        Entry::Decide { .. } => (Action::Approve, Action::Approve),
    };
    let principal = match letter.author {
        Author::Node => Principal::Member,
        Author::Operator => Principal::Operator,
        Author::Worker => Principal::Worker,
        Author::Device { control } => Principal::Device { control },
        Author::Room => Principal::Room,
    };
    Principal::Member.may(carrier) && principal.may(author)
}
