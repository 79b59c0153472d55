//! The task that advertises this node, listens for others and follows the host's interfaces.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use super::{Advert, Sighting, beacon::Beacon, mdns::Mdns};
use crate::{NodeKey, PROTOCOL_VERSION, Settings, interfaces::Interfaces, peers::Peers};

/// There is no portable notice of a changed interface.
const INTERFACE_POLL: Duration = Duration::from_secs(2);
/// Beacons are frequent while a member is missing or an invite is open, and rare otherwise.
const EAGER_BEACON_GAP: Duration = Duration::from_secs(4);
const SETTLED_BEACON_GAP: Duration = Duration::from_secs(30);
/// Anyone can ask for a beacon, so answers are paced.
const MIN_BEACON_GAP: Duration = Duration::from_millis(200);

pub(crate) struct Announcer {
    key: NodeKey,
    mdns: Option<Mdns>,
    beacon: Option<Beacon>,
    invites: Mutex<Vec<u16>>,
    /// When a search was asked for that has not gone out yet.
    searching: Mutex<Option<Instant>>,
    wake: Notify,
    /// Why a way of discovery that is turned on could not start.
    pub(crate) failures: Vec<String>,
}

impl Announcer {
    pub(crate) fn start(key: NodeKey, settings: &Settings, peers: &Arc<Peers>) -> Arc<Self> {
        let mut failures = Vec::new();
        let mdns = (settings.discovers() && settings.mdns).then(|| {
            let started = Mdns::start(peers.endpoint.bound().ip());
            started.map_err(|error| failures.push(format!("mDNS could not start: {error}"))).ok()
        });
        let beacon = (settings.discovers() && settings.beacon).then(|| {
            let bound = Beacon::bind();
            bound
                .map_err(|error| failures.push(format!("the beacon could not start: {error}")))
                .ok()
        });
        let announcer = Arc::new(Self {
            key,
            mdns: mdns.flatten(),
            beacon: beacon.flatten(),
            invites: Mutex::default(),
            searching: Mutex::new(Some(Instant::now())),
            wake: Notify::new(),
            failures,
        });
        let (this, shared) = (announcer.clone(), peers.clone());
        peers.spawn(async move {
            tokio::join!(this.announce(&shared), this.listen(&shared));
        });
        announcer
    }

    pub(crate) fn set_invites(&self, numbers: Vec<u16>) {
        *self.invites.lock() = numbers;
        self.wake.notify_one();
    }

    pub(crate) fn has_invites(&self) -> bool {
        !self.invites.lock().is_empty()
    }

    /// Asks every node in reach to advertise itself now.
    pub(crate) fn search(&self) {
        *self.searching.lock() = Some(Instant::now());
        self.wake.notify_one();
        if let Some(mdns) = &self.mdns {
            mdns.search();
        }
    }

    pub(crate) fn stop(&self) {
        if let Some(mdns) = &self.mdns {
            mdns.stop();
        }
    }

    async fn announce(&self, peers: &Peers) {
        let (mut published, mut last_beacon, mut woken) = (None, Instant::now(), true);
        loop {
            let interfaces = Interfaces::scan(peers.endpoint.bound());
            if std::mem::replace(&mut *peers.interfaces.lock(), interfaces.clone()) != interfaces {
                peers.members().iter().for_each(|peer| peer.nudge());
                peers.changed();
                self.search();
            }
            let advert = Advert {
                version: PROTOCOL_VERSION,
                id: peers.own,
                port: peers.endpoint.bound().port(),
                invites: self.invites.lock().clone(),
            };
            if let Some(mdns) = &self.mdns
                && published.as_ref() != Some(&advert)
            {
                mdns.publish(published.insert(advert.clone()));
            }
            let searching = self.searching.lock().take();
            if let Some(since) = searching {
                peers.nearby.lock().searched(since);
            }
            let eager = self.has_invites() || peers.members().iter().any(|peer| !peer.is_linked());
            let gap = if eager { EAGER_BEACON_GAP } else { SETTLED_BEACON_GAP };
            if let Some(beacon) = &self.beacon
                && (woken || searching.is_some() || last_beacon.elapsed() >= gap)
            {
                beacon.send(&self.key, advert, searching.is_some(), &interfaces).await;
                last_beacon = Instant::now();
            }
            if woken {
                sleep(MIN_BEACON_GAP).await;
            }
            woken = timeout(INTERFACE_POLL, self.wake.notified()).await.is_ok();
        }
    }

    async fn listen(&self, peers: &Peers) {
        let report = |sighting: Sighting| {
            if sighting.advert.id == peers.own {
                return;
            }
            if sighting.searching {
                self.wake.notify_one();
            }
            peers.sighted(&sighting);
        };
        let by_mdns = async {
            if let Some(mdns) = &self.mdns {
                mdns.listen(report, |short_id| peers.nearby.lock().left_mdns(short_id)).await;
            }
        };
        let by_beacon = async {
            if let Some(beacon) = &self.beacon {
                beacon.listen(report).await;
            }
        };
        tokio::join!(by_mdns, by_beacon);
    }
}
