//! The task that dials one member whenever there is no working link to it.

use std::{
    collections::HashSet,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::time::{sleep, timeout};

use super::{
    HostPort, Peer, Peers, Source, addresses::MAX_HINTS, greet, policy::Backoff, session::Session,
};
use crate::{
    Unreachable,
    transport::{DIAL_TIMEOUT, Protocol},
};

/// How long a link may take to answer after a nudge before another is dialled beside it.
const DOUBT_AFTER: Duration = Duration::from_secs(1);
/// Adverts can be forged or replayed, so the work that they start is paced.
const MIN_NUDGE_GAP: Duration = Duration::from_millis(100);

pub(super) async fn keep_linked(peers: Arc<Peers>, peer: Arc<Peer>) {
    let mut backoff = Backoff::default();
    let mut current = peer.current.subscribe();
    loop {
        let session = current.borrow_and_update().clone();
        let Some(session) = session else {
            tokio::select! {
                () = dial(&peers, &peer, &mut backoff) => {}
                _ = current.changed() => {}
            }
            continue;
        };
        let since = Instant::now();
        tokio::select! {
            () = watch_over(&peers, &peer, &session) => {}
            _ = current.changed() => {}
        }
        backoff.link_lasted(since.elapsed());
        if !peer.is_linked() {
            sleep(backoff.next(jitter())).await;
        }
    }
}

/// After a change of address the old path is dead long before it times out.
async fn watch_over(peers: &Arc<Peers>, peer: &Arc<Peer>, session: &Session) {
    loop {
        peer.nudged.notified().await;
        let replace = async {
            sleep(DOUBT_AFTER).await;
            dial(peers, peer, &mut Backoff::default()).await;
        };
        tokio::select! {
            _ = session.ping() => {}
            () = replace => {}
        }
        sleep(MIN_NUDGE_GAP).await;
    }
}

/// Races the peer's addresses, round after round, until one gives a link.
async fn dial(peers: &Arc<Peers>, peer: &Arc<Peer>, backoff: &mut Backoff) {
    let attempt = |address: SocketAddr, source| async move {
        (address, source, peers.endpoint.dial(Protocol::Member, peer.id, address).await)
    };
    let look_up = |host: HostPort| async move { timeout(DIAL_TIMEOUT, host.resolve()).await };
    let (mut attempts, mut lookups) = (FuturesUnordered::new(), FuturesUnordered::new());
    let mut in_flight = HashSet::new();
    loop {
        let (addresses, proven, typed) = {
            let book = peer.book.lock();
            (book.all(), book.proven().collect::<Vec<_>>(), book.typed().to_vec())
        };
        if addresses.is_empty() && typed.is_empty() {
            peer.failed(Unreachable::NoAddress);
        }
        for address in addresses {
            let has_room = in_flight.len() < MAX_HINTS || proven.contains(&address);
            if has_room && in_flight.insert(address) {
                attempts.push(attempt(address, Source::Saved));
            }
        }
        if lookups.is_empty() {
            lookups.extend(typed.into_iter().map(look_up));
        }

        let nudged = async {
            sleep(MIN_NUDGE_GAP).await;
            peer.nudged.notified().await;
        };
        let pause = timeout(backoff.next(jitter()), nudged);
        tokio::pin!(pause);
        loop {
            tokio::select! {
                _ = &mut pause => break,
                Some(found) = lookups.next() => {
                    let found = found.unwrap_or_default();
                    if found.is_empty() && peer.book.lock().all().is_empty() {
                        peer.failed(Unreachable::NoAddress);
                    }
                    let found = found.into_iter().filter(|found| in_flight.insert(*found));
                    attempts.extend(found.map(|address| attempt(address, Source::Typed)));
                }
                Some((address, source, dialled)) = attempts.next() => {
                    in_flight.remove(&address);
                    let greeted = match dialled {
                        // A task of its own finishes the greeting even if a crossing dial ends this loop.
                        Ok(connection) => {
                            let greeting = greet::greet(peers.clone(), peer.clone(), connection, source);
                            tokio::spawn(greeting).await.unwrap_or(Err(Unreachable::Silent))
                        }
                        Err(failure) => Err(failure),
                    };
                    match greeted {
                        Ok(()) => return,
                        // Private and bridge addresses are reused everywhere, so a stranger at a
                        // mere hint says nothing about the peer.
                        // Neither does another member, who may have got its lease.
                        Err(Unreachable::WrongKey(_, other)) if peers.member(other).is_some() => {
                            peer.failed(Unreachable::Silent);
                        }
                        Err(Unreachable::WrongKey(..))
                            if source != Source::Typed && proven.first() != Some(&address) => {}
                        Err(failure) => peer.failed(failure),
                    }
                }
            }
        }
    }
}

fn jitter() -> u8 {
    crate::random::<1>()[0]
}
