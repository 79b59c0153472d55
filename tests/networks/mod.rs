//! The mesh on the networks that people have. `--nocapture` shows the times measured.

mod discovery;
mod doctor;
mod recovery;
mod strangers;

use std::time::{Duration, Instant};

use crate::{lab::Machine, support::Host};

const NO_DISCOVERY: &str = "mdns = false\nbeacon = false";
const MULTICAST_OR_BROADCAST: &str = "meta protocol { ip, ip6 } ether daddr & 01:00:00:00:00:00 != 00:00:00:00:00:00 meta l4proto udp";
const MULTICAST: &str = "ether daddr != ff:ff:ff:ff:ff:ff ether daddr & 01:00:00:00:00:00 != 00:00:00:00:00:00 meta l4proto udp";
/// What other tests on the same two cores can add to a measured time.
const SLACK: Duration = Duration::from_secs(4);

/// Holds `wait` to a limit in seconds.
#[track_caller]
fn within<T>(seconds: u64, what: &str, wait: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = wait();
    let took = start.elapsed();
    eprintln!("{what}: {took:.2?} (limit {seconds} s)");
    assert!(took < Duration::from_secs(seconds) + SLACK, "{what} took {took:.2?}");
    result
}

#[track_caller]
fn join_by_code(joiner: &Host, inviter: &Host) {
    joiner.scout(&["mesh", "join", &inviter.invite("code")]).ok();
    inviter.sees(joiner, "online");
}

#[track_caller]
fn asks_go_both_ways(one: &Host, other: &Host) {
    for (from, to) in [(one, other), (other, one)] {
        from.sees(to, "online");
        let handle = from.ask(&["--to", &format!("{0}#echo.node:{0}", to.name), "there?"]);
        assert_eq!(from.ended(&handle)["state"], "completed");
    }
}

/// Replaces the addresses on network 0, link-local included, with one IPv4 address.
fn readdress(machine: &Machine, number: u8) {
    machine.ip(&format!("address flush dev eth0\naddress add 10.77.0.{number}/24 dev eth0"));
}
