//! The bounded list of nodes heard on the local network.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    time::{Duration, Instant},
};

use super::Sighting;
use crate::{NodeId, Source};

const MAX_NODES: usize = 256;
const MAX_ADDRESSES: usize = 8;
/// Two of a settled node's beacons may be missed. mDNS reports departures itself.
const BEACON_LIFETIME: Duration = Duration::from_secs(100);

/// A node that has not answered a search by then is gone, whatever it last said.
const ANSWER_TIME: Duration = Duration::from_secs(5);

/// A node heard on the local network. Nothing about it is proven.
#[derive(Clone, Debug)]
pub struct Neighbour {
    pub id: NodeId,
    pub version: u16,
    pub invites: Vec<u16>,
    /// Newest first, each with the way it was first heard of.
    pub addresses: Vec<(SocketAddr, Source)>,
    pub heard_by_mdns: Option<Instant>,
    pub heard_by_beacon: Option<Instant>,
}

impl Neighbour {
    pub fn heard_since(&self, start: Instant) -> bool {
        self.last_heard() >= Some(start)
    }

    fn last_heard(&self) -> Option<Instant> {
        self.heard_by_mdns.max(self.heard_by_beacon)
    }

    fn beacon_is_fresh(&self, now: Instant) -> bool {
        self.heard_by_beacon.is_some_and(|heard| now - heard < BEACON_LIFETIME)
    }
}

#[derive(Default)]
pub(crate) struct Nearby {
    nodes: BTreeMap<NodeId, Entry>,
    last_search: Option<Instant>,
}

/// Each way of hearing has its own view of the invites, so a stale one cannot hide the other's.
struct Entry {
    neighbour: Neighbour,
    invites: BTreeMap<Source, Vec<u16>>,
}

impl Nearby {
    pub(crate) fn record(&mut self, sighting: &Sighting, now: Instant) {
        let Sighting { advert, source, .. } = sighting;
        if self.nodes.len() >= MAX_NODES && !self.nodes.contains_key(&advert.id) {
            let stalest = self.nodes.iter().min_by_key(|(_, entry)| entry.neighbour.last_heard());
            if let Some((&id, _)) = stalest {
                self.nodes.remove(&id);
            }
        }
        let Entry { neighbour, invites } = self.nodes.entry(advert.id).or_insert_with(|| Entry {
            neighbour: Neighbour {
                id: advert.id,
                version: advert.version,
                invites: Vec::new(),
                addresses: Vec::new(),
                heard_by_mdns: None,
                heard_by_beacon: None,
            },
            invites: BTreeMap::new(),
        });
        neighbour.version = advert.version;
        invites.insert(*source, advert.invites.clone());
        neighbour.invites = invites.values().flatten().copied().collect();
        match source {
            Source::Mdns => neighbour.heard_by_mdns = Some(now),
            _ => neighbour.heard_by_beacon = Some(now),
        }
        for address in sighting.addresses.iter().take(MAX_ADDRESSES).rev() {
            if neighbour.addresses.iter().all(|(known, _)| known != address) {
                neighbour.addresses.insert(0, (*address, *source));
            }
        }
        neighbour.addresses.truncate(MAX_ADDRESSES);
    }

    pub(crate) fn left_mdns(&mut self, short_id: &str) {
        for entry in self.nodes.values_mut().filter(|entry| entry.neighbour.id.short() == short_id)
        {
            entry.neighbour.heard_by_mdns = None;
        }
    }

    pub(crate) fn searched(&mut self, now: Instant) {
        self.last_search = Some(now);
    }

    pub(crate) fn list(&self, now: Instant) -> impl Iterator<Item = &Neighbour> {
        let settled = self.last_search.filter(|search| now - *search >= ANSWER_TIME);
        (self.nodes.values().map(|entry| &entry.neighbour))
            .filter(move |node| node.heard_by_mdns.is_some() || node.beacon_is_fresh(now))
            .filter(move |node| settled.is_none_or(|search| node.heard_since(search)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::discovery::Advert;

    fn sighting(node: u16, port: u16, source: Source) -> Sighting {
        let mut id = [0; 32];
        id[..2].copy_from_slice(&node.to_be_bytes());
        let advert = Advert { version: 1, id: NodeId::from_bytes(id), port, invites: Vec::new() };
        Sighting {
            advert,
            addresses: vec![([192, 0, 2, 1], port).into()],
            source,
            searching: false,
        }
    }

    #[test]
    fn a_flood_of_keys_and_ports_stays_bounded() {
        let (mut nearby, now) = (Nearby::default(), Instant::now());
        for n in 0..1000 {
            nearby.record(&sighting(n, 1, Source::Beacon), now + Duration::from_millis(n.into()));
            nearby.record(&sighting(0, n, Source::Beacon), now + Duration::from_millis(n.into()));
        }
        assert_eq!(nearby.list(now).count(), MAX_NODES);
        assert_eq!(nearby.list(now).next().unwrap().addresses.len(), MAX_ADDRESSES);
    }

    #[test]
    fn a_node_that_ignores_a_search_is_gone() {
        let (mut nearby, now) = (Nearby::default(), Instant::now());
        let later = now + Duration::from_secs(1);
        nearby.record(&sighting(1, 1, Source::Mdns), now);
        nearby.searched(later);
        nearby.record(&sighting(2, 1, Source::Mdns), later);
        assert_eq!(nearby.list(later).count(), 2);
        assert_eq!(nearby.list(later + ANSWER_TIME).count(), 1);
    }

    #[test]
    fn beacons_fade_and_services_stay_until_they_leave() {
        let (mut nearby, now) = (Nearby::default(), Instant::now());
        let service = sighting(2, 1, Source::Mdns);
        nearby.record(&sighting(1, 1, Source::Beacon), now);
        nearby.record(&service, now);
        assert_eq!(nearby.list(now).count(), 2);
        assert_eq!(nearby.list(now + BEACON_LIFETIME).count(), 1);
        nearby.left_mdns(&service.advert.id.short());
        assert_eq!(nearby.list(now + BEACON_LIFETIME).count(), 0);
    }
}
