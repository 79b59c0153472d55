//! This host's network interfaces, and which addresses mean something on another host.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};

use if_addrs::{IfAddr, IfOperStatus};

/// Container hosts have dozens of addresses, and a peer would dial them all.
const MAX_OWN_ADDRESSES: usize = 8;
const ALL_NODES: Ipv6Addr = Ipv6Addr::new(0xff02, 0, 0, 0, 0, 0, 0, 1);

/// The interfaces that a socket bound to `bound` receives on, without loopback.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Interfaces {
    bound: SocketAddr,
    list: Vec<if_addrs::Interface>,
}

impl Interfaces {
    pub(crate) fn scan(bound: SocketAddr) -> Self {
        let mut list = if_addrs::get_if_addrs().unwrap_or_default();
        list.retain(|interface| {
            let served = match bound.ip() {
                IpAddr::V4(Ipv4Addr::UNSPECIFIED) => interface.ip().is_ipv4(),
                ip => ip.is_unspecified() || ip == interface.ip(),
            };
            served && !interface.is_loopback() && interface.oper_status != IfOperStatus::Down
        });
        list.sort_by_key(|interface| (interface.ip().is_ipv6(), interface.index, interface.ip()));
        Self { bound, list }
    }

    /// Where others can dial this node. Loopback comes last, for a second node on this host.
    pub(crate) fn addresses(&self) -> Vec<SocketAddr> {
        if !self.bound.ip().is_unspecified() {
            return vec![self.bound];
        }
        let (mut v4, mut v6): (Vec<_>, Vec<_>) = (self.list.iter().map(if_addrs::Interface::ip))
            .filter(|ip| !needs_scope(*ip))
            .partition(IpAddr::is_ipv4);
        v6.truncate(MAX_OWN_ADDRESSES.saturating_sub(v4.len()).max(2));
        v4.truncate(MAX_OWN_ADDRESSES - v6.len());
        let ips = v4.into_iter().chain(v6).chain([Ipv4Addr::LOCALHOST.into()]);
        ips.map(|ip| SocketAddr::new(ip, self.bound.port())).collect()
    }

    /// For each attached network, the address that reaches every host on it.
    pub(crate) fn broadcast_addresses(&self, port: u16) -> Vec<SocketAddr> {
        let shared = self.list.iter().filter(|interface| !interface.is_p2p());
        let mut targets: Vec<SocketAddr> = shared
            .filter_map(|interface| match &interface.addr {
                IfAddr::V4(v4) => (v4.prefixlen < 31).then(|| (v4.ip | !v4.netmask, port).into()),
                IfAddr::V6(_) => {
                    Some(SocketAddrV6::new(ALL_NODES, port, 0, interface.index?).into())
                }
            })
            .collect();
        if targets.is_empty() {
            targets.push(([127, 255, 255, 255], port).into());
        }
        targets.sort();
        targets.dedup();
        targets
    }
}

/// Where others can reach a socket that is bound to `bound`. Loopback comes last.
pub fn own_addresses(bound: SocketAddr) -> Vec<SocketAddr> {
    Interfaces::scan(bound).addresses()
}

/// Whether an address that came from a peer is worth dialling from here.
pub(crate) fn is_portable(address: SocketAddr, from_this_host: bool) -> bool {
    is_dialable(address)
        && !needs_scope(address.ip())
        && (from_this_host || !address.ip().is_loopback())
}

pub(crate) fn is_dialable(address: SocketAddr) -> bool {
    let ip = address.ip();
    address.port() != 0 && !ip.is_unspecified() && !ip.is_multicast() && ip != Ipv4Addr::BROADCAST
}

/// One spelling for each address: a dual-stack socket reports IPv4 peers as mapped IPv6.
pub(crate) fn canonical(address: SocketAddr) -> SocketAddr {
    match address {
        SocketAddr::V6(v6) if needs_scope(address.ip()) => {
            SocketAddrV6::new(*v6.ip(), v6.port(), 0, v6.scope_id()).into()
        }
        _ => SocketAddr::new(address.ip().to_canonical(), address.port()),
    }
}

/// A link-local IPv6 address works only with an interface number, which differs between hosts.
pub(crate) fn needs_scope(ip: IpAddr) -> bool {
    matches!(ip, IpAddr::V6(v6) if v6.is_unicast_link_local())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn address(text: &str) -> SocketAddr {
        text.parse().unwrap()
    }

    #[test]
    fn only_link_local_addresses_keep_their_scope() {
        assert_eq!(canonical(address("[::ffff:192.0.2.1]:1")), address("192.0.2.1:1"));
        assert_eq!(canonical(address("[fd00::1%3]:1")), address("[fd00::1]:1"));
        assert_eq!(canonical(address("[fe80::1%3]:1")), address("[fe80::1%3]:1"));
    }

    #[test]
    fn hints_that_mean_nothing_here_are_dropped() {
        for text in ["0.0.0.0:1", "192.0.2.1:0", "224.0.0.251:1", "[fe80::1]:1", "127.0.0.1:1"] {
            assert!(!is_portable(address(text), false), "{text}");
        }
        assert!(is_portable(address("127.0.0.1:1"), true));
        assert!(is_portable(address("192.0.2.1:1"), false));
    }
}
