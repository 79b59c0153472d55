//! A signed advert sent to every host on each attached network, for when mDNS does not get through.

use std::{
    collections::HashSet,
    io,
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    time::{Duration, Instant},
};

use serde::{Deserialize, Serialize};
use tokio::net::UdpSocket;

use super::{Advert, MAX_INVITES, Sighting};
use crate::{
    NodeKey, Signature, Source,
    interfaces::{Interfaces, canonical},
    transport::udp_socket,
};

const PORT: u16 = 43141;
const MAGIC: &[u8] = b"scout\0";
const PURPOSE: &str = "scout beacon";
const MAX_BYTES: usize = 256;
/// About 1% of a core. A node's beacons repeat byte for byte, so honest ones are checked once.
const MAX_CHECKS_PER_SECOND: u32 = 200;
const MAX_REMEMBERED: usize = 512;

pub(crate) struct Beacon {
    v4: UdpSocket,
    /// Absent on a host without IPv6.
    v6: Option<UdpSocket>,
}

impl Beacon {
    pub(crate) fn bind() -> io::Result<Self> {
        Ok(Self {
            v4: shared_socket((Ipv4Addr::UNSPECIFIED, PORT).into())?,
            v6: shared_socket((Ipv6Addr::UNSPECIFIED, PORT).into()).ok(),
        })
    }

    /// A `searching` beacon asks every node that hears it to send its own.
    pub(crate) async fn send(
        &self,
        key: &NodeKey,
        advert: Advert,
        searching: bool,
        on: &Interfaces,
    ) {
        let packet = encode(key, &Body { advert, searching });
        for target in on.broadcast_addresses(PORT) {
            let socket = if target.is_ipv4() { Some(&self.v4) } else { self.v6.as_ref() };
            if let Some(socket) = socket
                && let Err(error) = socket.send_to(&packet, target).await
            {
                tracing::debug!(%target, %error, "cannot send a beacon");
            }
        }
    }

    /// Reports each valid beacon, forever.
    pub(crate) async fn listen(&self, report: impl Fn(Sighting)) {
        let mut checker = Checker::new(Instant::now());
        let (mut packet4, mut packet6) = ([0; MAX_BYTES], [0; MAX_BYTES]);
        loop {
            let from_v6 = async { Some(self.v6.as_ref()?.recv_from(&mut packet6).await) };
            let (received, packet) = tokio::select! {
                received = self.v4.recv_from(&mut packet4) => (received, &packet4),
                Some(received) = from_v6 => (received, &packet6),
            };
            if let Ok((size, from)) = received
                && let Some(Body { advert, searching }) =
                    checker.open(&packet[..size], Instant::now())
            {
                let mut address = canonical(from);
                address.set_port(advert.port);
                report(Sighting {
                    advert,
                    addresses: vec![address],
                    source: Source::Beacon,
                    searching,
                });
            }
        }
    }
}

/// Every node on a host binds the same port, and each gets a copy of a broadcast.
fn shared_socket(address: SocketAddr) -> io::Result<UdpSocket> {
    let socket = udp_socket(address)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    } else {
        socket.set_broadcast(true)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_reuse_port(true)?;
    socket.bind(&address.into())?;
    UdpSocket::from_std(socket.into())
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Body {
    advert: Advert,
    searching: bool,
}

fn encode(key: &NodeKey, body: &Body) -> Vec<u8> {
    let body = postcard::to_stdvec(body).expect("an advert is plain data");
    let signature =
        postcard::to_stdvec(&key.sign(PURPOSE, &body)).expect("a signature is plain data");
    [MAGIC, &signature, &body].concat()
}

/// Checks signatures at a bounded rate.
pub(crate) struct Checker {
    valid: HashSet<Vec<u8>>,
    second: Instant,
    checks: u32,
}

impl Checker {
    pub(crate) fn new(now: Instant) -> Self {
        Self { valid: HashSet::new(), second: now, checks: 0 }
    }

    pub(crate) fn open(&mut self, packet: &[u8], now: Instant) -> Option<Body> {
        let (signature, signed) =
            postcard::take_from_bytes::<Signature>(packet.strip_prefix(MAGIC)?).ok()?;
        let body: Body = postcard::from_bytes(signed).ok()?;
        if self.valid.contains(packet) {
            return Some(body);
        }
        if now - self.second >= Duration::from_secs(1) {
            (self.second, self.checks) = (now, 0);
        }
        self.checks = self.checks.saturating_add(1);
        if self.checks > MAX_CHECKS_PER_SECOND
            || body.advert.invites.len() > MAX_INVITES
            || !body.advert.id.signed(PURPOSE, signed, &signature)
        {
            return None;
        }
        if self.valid.len() >= MAX_REMEMBERED {
            self.valid.clear();
        }
        self.valid.insert(packet.to_vec());
        Some(body)
    }
}

#[cfg(test)]
mod tests {
    use data_encoding::HEXLOWER;
    use proptest::prelude::*;

    use super::*;

    fn key() -> NodeKey {
        NodeKey::from_seed([1; 32])
    }

    fn body(port: u16) -> Body {
        Body {
            advert: Advert { version: 1, id: key().id(), port, invites: vec![412] },
            searching: true,
        }
    }

    #[test]
    fn golden_bytes() {
        let packet = encode(&key(), &body(43140));
        assert_eq!(&packet[..6], b"scout\0");
        assert_eq!(HEXLOWER.encode(&packet[70..]), format!("01{}84d102019c0301", key().id()));
        let now = Instant::now();
        assert_eq!(Checker::new(now).open(&packet, now), Some(body(43140)));
    }

    #[test]
    fn a_beacon_signed_by_another_key_is_dropped() {
        let now = Instant::now();
        assert_eq!(Checker::new(now).open(&encode(&NodeKey::generate(), &body(1)), now), None);
    }

    #[test]
    fn a_flood_delays_new_beacons_and_not_known_ones() {
        let now = Instant::now();
        let mut checker = Checker::new(now);
        let (known, new) = (encode(&key(), &body(1)), encode(&key(), &body(2)));
        let forged = encode(&NodeKey::generate(), &body(3));
        assert!(checker.open(&known, now).is_some());
        for _ in 0..MAX_CHECKS_PER_SECOND {
            checker.open(&forged, now);
        }
        assert!(checker.open(&known, now).is_some());
        assert!(checker.open(&new, now).is_none());
        assert!(checker.open(&new, now + Duration::from_secs(1)).is_some());
    }

    proptest! {
        #[test]
        fn no_altered_beacon_is_accepted(at: prop::sample::Index, flip in 1u8.., junk: Vec<u8>) {
            let now = Instant::now();
            let mut packet = encode(&key(), &body(43140));
            *at.get_mut(&mut packet) ^= flip;
            prop_assert_eq!(Checker::new(now).open(&packet, now), None);
            prop_assert_eq!(Checker::new(now).open(&[MAGIC, &junk].concat(), now), None);
        }
    }
}
