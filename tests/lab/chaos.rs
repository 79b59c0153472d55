//! Five nodes, 2,000 asks, and everything going wrong at once.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
};

use fastrand::Rng;

use super::Lab;
use crate::support::{Host, wait_until};

const NODES: usize = 5;
const ASKS_EACH: usize = 400;
/// A fault strikes each time that this many more asks have receipts.
const ASKS_PER_FAULT: usize = 25;

#[test]
#[ignore = "needs root and network namespaces"]
fn under_kills_partitions_loss_and_delay_every_ask_runs_once_and_comes_home() {
    let lab = Lab::new();
    let machines: Vec<_> = (0..NODES).map(|_| lab.machine()).collect();
    for (machine, delay_ms) in machines.iter().zip([5, 20, 40]) {
        lab.delay(machine, delay_ms, delay_ms / 4);
    }
    let hosts: Vec<_> =
        (0..NODES).map(|n| Host::bare(&format!("n{n}"), Some(machines[n].name()))).collect();
    for host in &hosts {
        host.project("vox");
        host.harness("log", r#"read -r task; echo "$task" >> ~/runs; echo "did $task""#);
        host.set_up();
    }
    hosts[1..].iter().for_each(|host| host.join(&hosts[0]));
    for (host, peer) in hosts.iter().flat_map(|host| hosts.iter().map(move |peer| (host, peer))) {
        if host.name != peer.name {
            host.sees(peer, "online");
        }
    }
    lab.set_loss(5);

    let asked = AtomicUsize::new(0);
    let receipts: Vec<Vec<(String, String, usize)>> = thread::scope(|scope| {
        let ask_from = |from: usize| {
            let mut random = Rng::with_seed(from as u64);
            let ask = |number| {
                let (to, task) =
                    ((from + random.usize(1..NODES)) % NODES, format!("{from}-{number}"));
                let handle = hosts[from].ask(&["--to", &format!("vox#log.node:n{to}"), &task]);
                asked.fetch_add(1, Ordering::Relaxed);
                (handle, task, to)
            };
            (0..ASKS_EACH).map(ask).collect()
        };
        let askers: Vec<_> = (0..NODES).map(|from| scope.spawn(move || ask_from(from))).collect();
        let mut random = Rng::with_seed(7);
        for fault in 1..NODES * ASKS_EACH / ASKS_PER_FAULT {
            wait_until("more asks have receipts", || {
                asked.load(Ordering::Relaxed) >= fault * ASKS_PER_FAULT
            });
            let mut order: Vec<_> = machines.iter().collect();
            random.shuffle(&mut order);
            match random.u8(..8) {
                0 => lab.partition(&order[..2], &order[2..]),
                1 => lab.partition(&order[..1], &order[1..2]),
                2..5 => lab.heal(),
                _ => {
                    let victim = &hosts[random.usize(..NODES)];
                    victim.kill_node();
                    victim.scout(&["node", "start"]).ok();
                }
            }
        }
        askers.into_iter().map(|asker| asker.join().unwrap()).collect()
    });
    lab.heal();

    let mut expected = vec![BTreeMap::new(); NODES];
    for (host, receipts) in hosts.iter().zip(&receipts) {
        for (handle, task, to) in receipts {
            let flight = host.ended(handle);
            assert_eq!(flight["output"], format!("did {task}\n"), "{flight:#}");
            assert_eq!(flight["state"], "completed");
            expected[*to].insert(task.clone(), 1);
        }
    }
    for (host, expected) in hosts.iter().zip(expected) {
        let mut runs = BTreeMap::new();
        host.read("runs").lines().for_each(|task| *runs.entry(task.to_owned()).or_insert(0) += 1);
        assert_eq!(runs, expected, "the workers' log on {}", host.name);
    }
}
