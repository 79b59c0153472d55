//! What this node knows about one member.

use std::{
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::{
    Peers,
    addresses::{AddressBook, HostPort, Source},
    policy::{Clones, LastFailure},
    session::Session,
};
use crate::{NodeId, Unreachable, epoch_ms, transport::DIAL_TIMEOUT};

/// A member as this node last knew it.
#[derive(Clone, Debug, Default)]
pub struct Presence {
    pub online: bool,
    /// Epoch milliseconds. It survives restarts.
    pub last_seen: Option<u64>,
    /// The link's address and how it was learnt, while online.
    pub route: Option<(SocketAddr, Source)>,
    pub rtt: Option<Duration>,
    /// Why it is offline, once a dial has failed.
    pub failure: Option<Unreachable>,
    /// Where its key is in use, when that is more than one place.
    pub clones: Vec<SocketAddr>,
    pub addresses: Vec<SocketAddr>,
    pub typed: Vec<HostPort>,
}

pub(crate) struct Peer {
    pub(crate) id: NodeId,
    pub(crate) book: Mutex<AddressBook>,
    pub(super) history: Mutex<History>,
    pub(super) current: watch::Sender<Option<Arc<Session>>>,
    /// Held while a new connection is weighed against the current one.
    pub(super) admission: tokio::sync::Mutex<()>,
    pub(super) nudged: Notify,
    pub(super) removed: CancellationToken,
}

#[derive(Default)]
pub(super) struct History {
    pub(super) last_seen: Option<u64>,
    pub(super) failure: LastFailure,
    pub(super) clones: Clones,
}

impl Peer {
    pub(super) fn new(id: NodeId, removed: CancellationToken) -> Self {
        Self {
            id,
            book: Mutex::default(),
            history: Mutex::default(),
            current: watch::Sender::new(None),
            admission: tokio::sync::Mutex::new(()),
            nudged: Notify::new(),
            removed,
        }
    }

    /// Says whether any address is new.
    pub(crate) fn hint(&self, addresses: &[SocketAddr], source: Source) -> bool {
        let mut book = self.book.lock();
        addresses.iter().filter(|address| book.hint(**address, source)).count() > 0
    }

    /// Something changed: dial now, or check that the link still works.
    pub(crate) fn nudge(&self) {
        self.nudged.notify_one();
    }

    pub(crate) fn is_linked(&self) -> bool {
        self.session().is_some()
    }

    pub(crate) fn presence(&self) -> Presence {
        let now = Instant::now();
        let session = self.session().filter(|session| session.link.is_ready());
        let (book, history) = (self.book.lock(), self.history.lock());
        let known =
            Presence { addresses: book.all(), typed: book.typed().to_vec(), ..Presence::default() };
        let Some(session) = session else {
            let clones = history.clones.addresses(now);
            let cloned = (!clones.is_empty()).then_some(Unreachable::PeerCloned);
            let failure = cloned.or_else(|| history.failure.recent(now).cloned());
            return Presence { last_seen: history.last_seen, failure, clones, ..known };
        };
        let connection = &session.link.connection;
        let address = connection.address();
        Presence {
            online: true,
            last_seen: Some(epoch_ms()),
            route: Some((address, book.source_of(address).unwrap_or(Source::Inbound))),
            rtt: Some(connection.rtt()),
            ..known
        }
    }

    /// Whether the peer is linked and has taken every trust record held here.
    pub(crate) async fn confirm_records(&self) -> bool {
        let Some(session) = self.session() else { return false };
        matches!(tokio::time::timeout(DIAL_TIMEOUT, session.ping()).await, Ok(Some(_)))
    }

    /// Times a round trip, dialling first if need be, or finds out why there can be none.
    pub(crate) async fn probe(&self, peers: &Peers) -> Result<Duration, Unreachable> {
        let round_trip = async {
            let mut changes = peers.changes.subscribe();
            loop {
                if let Some(session) = self.session().filter(|session| session.link.is_ready())
                    && let Some(rtt) = session.ping().await
                {
                    return rtt;
                }
                let _ = changes.changed().await;
            }
        };
        if !self.is_linked() {
            self.nudge();
        }
        if let Ok(rtt) = tokio::time::timeout(DIAL_TIMEOUT, round_trip).await {
            return Ok(rtt);
        }
        let Presence { failure, addresses, .. } = self.presence();
        if let Some(failure) = failure.filter(|failure| *failure != Unreachable::Silent) {
            return Err(failure);
        }
        let blocked = addresses.first().and_then(|address| peers.endpoint.send_error(*address));
        Err(blocked.map_or(Unreachable::Silent, Unreachable::SendFailed))
    }

    pub(super) fn session(&self) -> Option<Arc<Session>> {
        self.current.borrow().clone()
    }

    pub(super) fn failed(&self, failure: Unreachable) {
        self.history.lock().failure.record(failure, Instant::now());
    }
}
