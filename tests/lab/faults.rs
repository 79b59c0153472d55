//! Other tests pass whether or not a fault bites, so these show that each does.

use std::{
    net::UdpSocket,
    time::{Duration, Instant},
};

use super::{Lab, Machine};

/// How long silence must last to count as a drop.
const SILENCE: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_secs(30);

fn socket(machine: &Machine, network: u8) -> UdpSocket {
    machine.enter(|| UdpSocket::bind((machine.ipv4(network), 0))).unwrap()
}

fn delivered(from: &UdpSocket, to: &UdpSocket, count: usize, within: Duration) -> usize {
    for _ in 0..count {
        from.send_to(b"x", to.local_addr().unwrap()).unwrap();
    }
    to.set_read_timeout(Some(within)).unwrap();
    (0..count).take_while(|_| to.recv(&mut [0]).is_ok()).count()
}

fn arrives(from: &UdpSocket, to: &UdpSocket) -> bool {
    delivered(from, to, 1, PATIENCE) == 1
}

fn is_dropped(from: &UdpSocket, to: &UdpSocket) -> bool {
    delivered(from, to, 1, SILENCE) == 0
}

#[test]
#[ignore = "needs root and network namespaces"]
fn a_delay_holds_up_each_direction() {
    let lab = Lab::new();
    let (near, far) = (lab.machine(), lab.machine());
    lab.delay(&far, 50, 5);
    let (a, b) = (socket(&near, 0), socket(&far, 0));
    assert!(arrives(&a, &b));
    let start = Instant::now();
    assert!(arrives(&a, &b) && arrives(&b, &a));
    assert!(start.elapsed() >= Duration::from_millis(90), "{:?}", start.elapsed());
}

/// With no delay line, whose queue of ten would add losses of its own to a burst.
#[test]
#[ignore = "needs root and network namespaces"]
fn loss_partitions_and_firewalls_take_effect() {
    let lab = Lab::new();
    let (near, far) = (lab.machine(), lab.machine());
    let (a, b) = (socket(&near, 0), socket(&far, 0));
    assert!(arrives(&a, &b));

    lab.set_loss(50);
    let survivors = delivered(&a, &b, 100, SILENCE);
    assert!((15..85).contains(&survivors), "{survivors}");
    lab.set_loss(0);
    lab.partition(&[&near], &[&far]);
    assert!(is_dropped(&a, &b) && is_dropped(&b, &a));
    lab.heal();

    far.firewall();
    assert!(is_dropped(&a, &b) && arrives(&b, &a) && arrives(&a, &b));
}

#[test]
#[ignore = "needs root and network namespaces"]
fn a_router_joins_two_networks_until_a_cable_is_pulled() {
    let lab = Lab::new();
    let (here, there) = (lab.machine_on(0), lab.machine_on(1));
    let (a, b) = (socket(&here, 0), socket(&there, 1));
    assert!(a.send_to(b"x", b.local_addr().unwrap()).is_err());
    lab.route(&here, 0);
    lab.route(&there, 1);
    assert!(arrives(&a, &b));
    lab.unplug(&there, 1);
    assert!(is_dropped(&a, &b));
}
