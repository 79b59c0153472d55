//! Keeping one link to each member.

mod addresses;
mod dial;
mod greet;
mod peer;
mod policy;
mod saved;
mod session;
pub(crate) mod wire;

use std::{collections::BTreeMap, sync::Arc, time::Instant};

pub use addresses::{HostPort, InvalidHostPort, Source};
pub(crate) use greet::receive;
use parking_lot::Mutex;
pub(crate) use peer::Peer;
pub use peer::Presence;
pub(crate) use saved::SavedFile;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use crate::{
    Authority, Link, NodeId,
    discovery::{Nearby, Sighting},
    interfaces::Interfaces,
    transport::{CloseCode, Endpoint},
};

/// The members, and what the tasks that serve them share.
pub(crate) struct Peers {
    pub(crate) own: NodeId,
    pub(crate) endpoint: Endpoint,
    pub(crate) interfaces: Mutex<Interfaces>,
    pub(crate) nearby: Mutex<Nearby>,
    /// Fires when a link, an address or the trust records change.
    pub(crate) changes: watch::Sender<()>,
    pub(crate) stop: CancellationToken,
    instance: policy::Instance,
    authority: Arc<dyn Authority>,
    links: mpsc::Sender<Link>,
    members: Mutex<BTreeMap<NodeId, Arc<Peer>>>,
}

impl Peers {
    pub(crate) fn new(
        own: NodeId,
        endpoint: Endpoint,
        authority: Arc<dyn Authority>,
        links: mpsc::Sender<Link>,
    ) -> Arc<Self> {
        Arc::new(Self {
            own,
            interfaces: Mutex::new(Interfaces::scan(endpoint.bound())),
            endpoint,
            nearby: Mutex::default(),
            changes: watch::Sender::new(()),
            stop: CancellationToken::new(),
            instance: crate::random(),
            authority,
            links,
            members: Mutex::default(),
        })
    }

    pub(crate) fn member(&self, id: NodeId) -> Option<Arc<Peer>> {
        self.members.lock().get(&id).cloned()
    }

    pub(crate) fn members(&self) -> Vec<Arc<Peer>> {
        self.members.lock().values().cloned().collect()
    }

    /// Cuts off those who are no longer members, starts dialling new ones, and passes the news on.
    pub(crate) fn trust_changed(self: &Arc<Self>) {
        let mut members = self.members.lock();
        let trusted = self.authority.members();
        for (_, peer) in members.extract_if(.., |id, _| !trusted.contains(id)) {
            peer.removed.cancel();
            if let Some(session) = peer.session() {
                session.link.connection.close(CloseCode::NotPaired);
            }
        }
        for id in trusted {
            members.entry(id).or_insert_with(|| self.start_peer(id));
        }
        self.changed();
    }

    pub(crate) fn sighted(&self, sighting: &Sighting) {
        self.nearby.lock().record(sighting, Instant::now());
        if let Some(peer) = self.member(sighting.advert.id)
            && (peer.hint(&sighting.addresses, sighting.source) || sighting.searching)
        {
            peer.nudge();
        }
    }

    pub(crate) fn changed(&self) {
        self.changes.send_replace(());
    }

    /// Runs `task` until the mesh stops.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(task));
    }

    fn start_peer(self: &Arc<Self>, id: NodeId) -> Arc<Peer> {
        let peer = Arc::new(Peer::new(id, self.stop.child_token()));
        let nearby = self.nearby.lock();
        for neighbour in nearby.list(Instant::now()).filter(|neighbour| neighbour.id == id) {
            for (address, source) in &neighbour.addresses {
                peer.hint(&[*address], *source);
            }
        }
        let dialling = dial::keep_linked(self.clone(), peer.clone());
        tokio::spawn(peer.removed.clone().run_until_cancelled_owned(dialling));
        peer
    }
}
