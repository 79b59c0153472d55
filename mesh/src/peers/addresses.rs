//! Where a member might be.

use std::{
    fmt,
    net::{IpAddr, SocketAddr},
    str::FromStr,
};

use serde::{Deserialize, Serialize};

use crate::{interfaces::is_dialable, transport::DEFAULT_PORT};

/// A laptop's usual places: home, office, VPN, each in two address families.
const MAX_PROVEN: usize = 6;
pub(super) const MAX_HINTS: usize = 16;
const MAX_TYPED: usize = 8;

/// How an address was learnt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Mdns,
    Beacon,
    /// Remembered from before this node started.
    Saved,
    /// Given with `scout mesh add-address`.
    Typed,
    /// Told by a member.
    Member,
    /// Learnt while pairing.
    Invite,
    /// The peer dialled from it.
    Inbound,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Each list is bounded apart from the others, so no flood of hints evicts an address that worked.
#[derive(Default)]
pub(crate) struct AddressBook {
    /// Where the peer has proved its key, newest first.
    proven: Vec<(SocketAddr, Source)>,
    /// What the peer last said of itself.
    reported: Vec<SocketAddr>,
    hints: Vec<(SocketAddr, Source)>,
    typed: Vec<HostPort>,
}

impl AddressBook {
    /// Says whether the address is new.
    pub(crate) fn hint(&mut self, address: SocketAddr, source: Source) -> bool {
        let is_new = is_dialable(address) && self.source_of(address).is_none();
        if is_new {
            self.hints.insert(0, (address, source));
            self.hints.truncate(MAX_HINTS);
        }
        is_new
    }

    /// Notes that the peer proved its key at `address`, and returns how that was first learnt.
    pub(crate) fn prove(&mut self, address: SocketAddr, otherwise: Source) -> Source {
        let known = self.source_of(address).filter(|source| *source != Source::Inbound);
        let source = known.unwrap_or(otherwise);
        self.hints.retain(|(known, _)| *known != address);
        self.proven.retain(|(known, _)| *known != address);
        self.proven.insert(0, (address, source));
        self.proven.truncate(MAX_PROVEN);
        source
    }

    pub(super) fn report(&mut self, addresses: Vec<SocketAddr>) {
        self.reported = addresses;
    }

    pub(crate) fn add_typed(&mut self, host: HostPort) {
        self.typed.retain(|known| *known != host);
        self.typed.insert(0, host);
        self.typed.truncate(MAX_TYPED);
    }

    /// Says whether it was there.
    pub(crate) fn remove_typed(&mut self, host: &HostPort) -> bool {
        self.typed.extract_if(.., |known| known == host).count() > 0
    }

    pub(super) fn typed(&self) -> &[HostPort] {
        &self.typed
    }

    pub(super) fn proven(&self) -> impl Iterator<Item = SocketAddr> {
        self.proven.iter().map(|(address, _)| *address)
    }

    /// Every address, the likeliest first.
    pub(super) fn all(&self) -> Vec<SocketAddr> {
        let hints = self.hints.iter().map(|(address, _)| *address);
        distinct(self.proven().chain(self.reported.iter().copied()).chain(hints))
    }

    /// What this node knows at first hand. Passing on hearsay would keep dead addresses circling.
    pub(super) fn first_hand(&self) -> Vec<SocketAddr> {
        distinct(self.proven().take(2).chain(self.reported.iter().copied()))
    }

    pub(super) fn source_of(&self, address: SocketAddr) -> Option<Source> {
        let mut known = self.proven.iter().chain(&self.hints);
        (known.find(|(known, _)| *known == address).map(|(_, source)| *source))
            .or(self.reported.contains(&address).then_some(Source::Member))
    }
}

fn distinct(addresses: impl Iterator<Item = SocketAddr>) -> Vec<SocketAddr> {
    let mut seen = std::collections::HashSet::new();
    addresses.filter(|address| seen.insert(*address)).collect()
}

/// An IP address or a DNS name, with a port. A name is looked up at every dial.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct HostPort(String);

impl HostPort {
    pub(super) async fn resolve(&self) -> Vec<SocketAddr> {
        let found = tokio::net::lookup_host(&self.0).await;
        found.into_iter().flatten().map(crate::interfaces::canonical).take(MAX_TYPED).collect()
    }
}

#[derive(Debug, thiserror::Error)]
#[error("expected HOST or HOST:PORT, such as mini.example.com, 192.0.2.7:43140 or [2001:db8::7]")]
pub struct InvalidHostPort;

impl FromStr for HostPort {
    type Err = InvalidHostPort;

    fn from_str(text: &str) -> Result<Self, InvalidHostPort> {
        let literal = (text.parse::<SocketAddr>().ok())
            .or_else(|| Some((text.parse::<IpAddr>().ok()?, DEFAULT_PORT).into()))
            .or_else(|| format!("{text}:{DEFAULT_PORT}").parse().ok());
        if let Some(address) = literal {
            return is_dialable(address).then(|| Self(address.to_string())).ok_or(InvalidHostPort);
        }
        let (name, port) = match text.split_once(':') {
            Some((name, port)) => (name, port.parse().map_err(|_| InvalidHostPort)?),
            None => (text, DEFAULT_PORT),
        };
        let is_name = name.len() <= 253
            && name.contains(|c: char| c.is_ascii_alphabetic())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        (is_name && port != 0).then(|| Self(format!("{name}:{port}"))).ok_or(InvalidHostPort)
    }
}

impl TryFrom<String> for HostPort {
    type Error = InvalidHostPort;

    fn try_from(text: String) -> Result<Self, InvalidHostPort> {
        text.parse()
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(port: u16) -> SocketAddr {
        ([192, 0, 2, 1], port).into()
    }

    #[test]
    fn hints_never_evict_an_address_that_worked() {
        let mut book = AddressBook::default();
        assert!(book.hint(at(1), Source::Mdns));
        assert_eq!(book.prove(at(1), Source::Inbound), Source::Mdns);
        for port in 2..1000 {
            book.hint(at(port), Source::Beacon);
        }
        assert!(!book.hint(at(1), Source::Beacon));
        assert_eq!((book.all()[0], book.all().len()), (at(1), 1 + MAX_HINTS));
        assert_eq!(book.first_hand(), [at(1)]);
    }

    #[test]
    fn typed_addresses_get_the_default_port() {
        for (typed, expected) in [
            ("192.0.2.7", "192.0.2.7:43140"),
            ("192.0.2.7:9", "192.0.2.7:9"),
            ("2001:db8::7", "[2001:db8::7]:43140"),
            ("[2001:db8::7]", "[2001:db8::7]:43140"),
            ("[fe80::7%2]:9", "[fe80::7%2]:9"),
            ("mini.example.com", "mini.example.com:43140"),
            ("mini:9", "mini:9"),
        ] {
            assert_eq!(typed.parse::<HostPort>().unwrap().to_string(), expected);
        }
        for typed in
            ["", "mini:0", "mini:x", "a b", "0.0.0.0", "192.0.2.999", "http://mini", "\x1b[m"]
        {
            assert!(typed.parse::<HostPort>().is_err(), "{typed:?}");
        }
    }
}
