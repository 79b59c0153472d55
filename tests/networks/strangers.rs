//! What an unpaired machine on the same network can and cannot do to a node.

use std::{
    collections::BTreeSet,
    fs,
    net::{SocketAddr, UdpSocket},
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{StreamExt, stream};
use scout_mesh::{Authority, Connection, Mesh, NodeId, NodeKey, Records, Settings, Verdict};
use tempfile::TempDir;
use tokio::{sync::mpsc, time::timeout};

use super::{asks_go_both_ways, join_by_code, readdress};
use crate::{
    lab::{Lab, Machine, Station},
    support::{Host, PATIENCE, wait_until},
};

/// The trust of a node that the test makes: it claims these members, with nothing to show for it.
struct Claims(BTreeSet<NodeId>);

impl Authority for Claims {
    fn members(&self) -> BTreeSet<NodeId> {
        self.0.clone()
    }
    fn introduction(&self, _: NodeId) -> Records {
        vec![vec![0; 1 << 20].into()]
    }
    fn judge(&self, _: NodeId, _: &Records) -> Verdict {
        Verdict::Stranger
    }
    fn records_after(&self, _: usize) -> Records {
        Records::new()
    }
    fn absorb(&self, _: &Records) -> bool {
        false
    }
}

/// Runs `act` on a mesh opened on `machine`. Its greetings to `claimed` are oversized.
fn stranger<T: Send>(
    machine: &Machine,
    claimed: Option<NodeId>,
    act: impl AsyncFnOnce(Mesh, mpsc::Receiver<Connection>) -> T + Send,
) -> T {
    machine.enter(|| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            let (dir, (links, linked)) = (TempDir::new().unwrap(), mpsc::channel(1));
            let (key, claims) =
                (NodeKey::generate(), Arc::new(Claims(claimed.into_iter().collect())));
            let (mesh, joiners) =
                Mesh::open(&key, &Settings::default(), dir.path().join("a"), claims, links)
                    .unwrap();
            let result = timeout(3 * PATIENCE, act(mesh, joiners)).await.unwrap();
            assert!(linked.is_empty(), "a stranger was given a link");
            result
        })
    })
}

/// Sends a beacon for `id` signed by `key`.
fn beacon(socket: &UdpSocket, to: &Machine, key: &NodeKey, id: NodeId, version: u16, port: u16) {
    let body = postcard::to_stdvec(&(version, id, port, Vec::<u16>::new(), true)).unwrap();
    let signature = postcard::to_stdvec(&key.sign("scout beacon", &body)).unwrap();
    socket.send_to(&[b"scout\0", &signature[..], &body].concat(), (to.ipv4(0), 43141)).unwrap();
}

fn socket(machine: &Machine) -> UdpSocket {
    machine.enter(|| UdpSocket::bind("0.0.0.0:0")).unwrap()
}

fn target(station: &Station) -> (NodeId, SocketAddr) {
    (station.id().parse().unwrap(), format!("{}:43140", station.machine.ipv4(0)).parse().unwrap())
}

fn resident_kib(host: &Host) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", host.node_pid().unwrap())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim_end_matches("kB").trim().parse().unwrap()
}

#[test]
#[ignore = "needs root and network namespaces"]
fn a_wrong_code_costs_one_of_three_tries_however_many_addresses_there_are() {
    let lab = Lab::new();
    let [mini, laptop, desk] = ["mini", "laptop", "desk"].map(|name| lab.station(name));
    for station in [&mini, &laptop, &desk] {
        lab.plug(&station.machine, 1);
    }
    let guess = |host: &Host, code: &str| {
        host.scout(&["mesh", "join", &code[..3], "zoo", "zoo", "zoo"])
            .fails_with(&["code is wrong"]);
    };
    let code = mini.invite("code");
    (0..2).for_each(|_| guess(&laptop, &code));
    laptop.scout(&["mesh", "join", &code.to_uppercase().replace('-', " ")]).ok();
    desk.scout(&["mesh", "join", &code]).fails_with(&["scout mesh invite"]);

    let code = mini.invite("code");
    (0..3).for_each(|_| guess(&desk, &code));
    desk.scout(&["mesh", "join", &code]).fails_with(&["scout mesh invite"]);
    assert!(mini.members() == ["laptop"] && desk.members().is_empty());
}

#[test]
#[ignore = "needs root and network namespaces"]
fn a_relay_between_two_pairing_hosts_convinces_neither() {
    let lab = Lab::new();
    let (mini, laptop, middle) = (lab.station("mini"), lab.station("laptop"), lab.machine());
    lab.partition(&[&mini.machine], &[&laptop.machine]);
    let (code, (id, address)) = (mini.invite("code"), target(&mini));
    let join = stranger(&middle, None, async |mesh, mut joiners| {
        mesh.set_invites(vec![code[..3].parse().unwrap()]);
        let join = laptop.spawn(&["mesh", "join", &code]);
        let (joiner, inviter) =
            (joiners.recv().await.unwrap(), mesh.dial_inviter(id, &[address]).await.unwrap());
        let (mut down, mut up) = (joiner.accept().await.unwrap(), inviter.open().await.unwrap());
        up.tx.send(&down.rx.recv::<(u8, u16, Vec<u8>)>().await.unwrap()).await.unwrap();
        down.tx.send(&up.rx.recv::<(u8, Vec<u8>, Vec<u8>)>().await.unwrap()).await.unwrap();
        assert!(down.rx.recv::<u8>().await.is_err(), "the joiner went on");
        join
    });
    join.finish().fails_with(&["code is wrong"]);
    assert!(mini.members().is_empty() && laptop.members().is_empty());
}

#[test]
#[ignore = "needs root and network namespaces"]
fn another_key_at_a_members_address_and_name_gets_nothing() {
    let lab = Lab::new();
    let [mini, laptop, impostor] = ["mini", "laptop", "mini"].map(|name| lab.station(name));
    join_by_code(&laptop, &mini);
    let (id, _) = target(&mini);
    mini.scout(&["node", "stop"]).ok();
    lab.unplug(&mini.machine, 0);
    readdress(&impostor.machine, 1);
    laptop.machine.ip("neighbour flush dev eth0");
    laptop.scout(&["mesh", "add-address", "mini", "10.77.0.1"]).ok();
    impostor.invite("code");
    let handle = laptop.ask(&["--to", "mini#echo", "secret"]);

    let (socket, key) = (socket(&impostor.machine), NodeKey::generate());
    wait_until("the honest beacon is heard", || {
        beacon(&socket, &laptop.machine, &key, id, 1, 7777);
        beacon(&socket, &laptop.machine, &key, key.id(), 2, 7778);
        laptop.mesh()["nearby"].to_string().contains(":7778")
    });
    assert!(!laptop.mesh().to_string().contains(":7777"), "a forged beacon was believed");
    assert!(laptop.diagnosis("version_mismatch")["next"].to_string().contains("on this machine"));
    assert_eq!(laptop.diagnosis("wrong_key")["node"]["id"], id.to_string());
    assert_eq!(laptop.flight(&handle)["state"], "queued");
    assert!(impostor.json(&["status", "--all"])["work"].as_array().unwrap().is_empty());
}

#[test]
#[ignore = "needs root and network namespaces"]
fn floods_cost_bounded_memory_and_paired_work_goes_on() {
    let lab = Lab::new();
    let (mini, laptop, noisy) = (lab.station("mini"), lab.station("laptop"), lab.machine());
    join_by_code(&laptop, &mini);
    asks_go_both_ways(&laptop, &mini);
    let (code, (id, address), before) = (mini.invite("code"), target(&mini), resident_kib(&mini));

    std::thread::scope(|scope| {
        let flood = scope.spawn(|| {
            stranger(&noisy, Some(id), async |mesh, _| {
                let addresses = [address];
                let dials = stream::iter(0..1000).map(|_| mesh.dial_inviter(id, &addresses));
                let silent: Vec<_> = dials.buffer_unordered(100).collect().await;
                assert!(mesh.probe(id).await.is_err());
                silent.iter().flatten().count()
            })
        });
        // A new link must get in too, not only an old one go on.
        while !flood.is_finished() {
            laptop.scout(&["node", "restart"]).ok();
            asks_go_both_ways(&laptop, &mini);
        }
        assert!(flood.join().unwrap() > 500);
    });
    let growth = resident_kib(&mini) - before;
    eprintln!("peak memory grew by {growth} KiB");
    assert!(growth < 32 << 10);
    assert_eq!(mini.members(), ["laptop"]);
    lab.station("desk").scout(&["mesh", "join", &code]).ok();
}

#[test]
#[ignore = "needs root and network namespaces"]
fn beacons_that_name_many_ports_cause_little_dialling() {
    let lab = Lab::new();
    let (mini, laptop, noisy) = (lab.station("mini"), lab.station("laptop"), lab.machine());
    join_by_code(&laptop, &mini);
    mini.scout(&["node", "stop"]).ok();
    // The worst case: beacons that the member's own key has signed.
    let seed =
        data_encoding::HEXLOWER.decode(mini.read(".openscout/node/node.key").trim().as_bytes());
    let key = NodeKey::from_seed(seed.unwrap().try_into().unwrap());
    noisy.nft(
        "table ip watch { set ports { type inet_service; flags dynamic; }; chain in { \
         type filter hook input priority 0; udp dport 1000-2999 add @ports { udp dport } drop; }; }",
    );
    let dialled = || {
        let listed = noisy.nft("list set ip watch ports");
        listed
            .split(|c: char| !c.is_ascii_digit())
            .filter(|word| word.len() == 4 && word < &"3")
            .count()
    };

    let (socket, start) = (socket(&noisy), Instant::now());
    for port in 1000..3000 {
        beacon(&socket, &laptop.machine, &key, key.id(), 1, port);
        let other = NodeKey::generate();
        beacon(&socket, &laptop.machine, &other, other.id(), 1, port);
        std::thread::sleep(Duration::from_millis(1));
    }
    wait_until("a hint is tried", || dialled() > 0);
    let (dialled, rounds) = (dialled(), start.elapsed().as_secs() as usize / 4 + 1);
    assert!(dialled <= 16 * rounds, "{dialled} ports in {rounds} rounds");
    assert!(laptop.mesh()["nearby"].as_array().unwrap().len() <= 256);
    asks_go_both_ways(&mini, &laptop);
}
