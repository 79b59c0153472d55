//! Other tests pass whether or not a fault bites, so these show that each does.

use std::{
    net::UdpSocket,
    time::{Duration, Instant},
};

use super::{Lab, Machine};

fn socket(machine: &Machine, network: u8) -> UdpSocket {
    let socket = machine.enter(|| UdpSocket::bind((machine.ipv4(network), 0))).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(1))).unwrap();
    socket
}

fn delivered(from: &UdpSocket, to: &UdpSocket, count: usize) -> usize {
    for _ in 0..count {
        from.send_to(b"x", to.local_addr().unwrap()).unwrap();
    }
    (0..count).take_while(|_| to.recv(&mut [0]).is_ok()).count()
}

#[test]
#[ignore = "needs root and network namespaces"]
fn delay_loss_partitions_and_firewalls_take_effect() {
    let lab = Lab::new();
    let (near, far) = (lab.machine(), lab.machine());
    lab.delay(&far, 50, 5);
    let (a, b) = (socket(&near, 0), socket(&far, 0));
    assert_eq!(delivered(&a, &b, 10), 10);
    let start = Instant::now();
    assert_eq!((delivered(&a, &b, 1), delivered(&b, &a, 1)), (1, 1));
    assert!(start.elapsed() >= Duration::from_millis(90), "{:?}", start.elapsed());

    lab.set_loss(50);
    assert!((15..85).contains(&delivered(&a, &b, 100)));
    lab.set_loss(0);
    lab.partition(&[&near], &[&far]);
    assert_eq!((delivered(&a, &b, 1), delivered(&b, &a, 1)), (0, 0));
    lab.heal();

    far.firewall();
    assert_eq!((delivered(&a, &b, 1), delivered(&b, &a, 1), delivered(&a, &b, 1)), (0, 1, 1));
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
    assert_eq!(delivered(&a, &b, 1), 1);
    lab.unplug(&there, 1);
    assert_eq!(delivered(&a, &b, 1), 0);
}
