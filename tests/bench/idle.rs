//! What nodes cost while nothing happens.

use std::{
    thread,
    time::{Duration, Instant},
};

use crate::{
    asks::Pair,
    lab::Lab,
    measure::{Samples, against_target, cpu_time, resident_mib},
    support::{Host, wait_until},
    throughput::await_post,
};

/// Covers the slowest periodic work, which is the beacon.
const WINDOW: Duration = Duration::from_secs(30);
/// Lets the first announcements and retries die down.
const SETTLE: Duration = Duration::from_secs(10);

pub(crate) fn pair() {
    let pair = Pair::new();
    for _ in 0..20 {
        pair.laptop.scout(&["ask", "--to", "vox#cat", "hi"]).ok();
    }
    let (memory, share) = worst_idle(&[&pair.laptop, &pair.mini]);
    against_target("idle paired node, resident", memory, 20.0, " MiB");
    against_target("idle paired node, of a core", share, 0.1, "%");
}

pub(crate) fn meshes() {
    for nodes in [32, 64] {
        mesh(nodes);
    }
}

/// Each node has a link to every other, so the targets for 32 nodes grow with their number.
fn mesh(nodes: usize) {
    let lab = Lab::new();
    let machines: Vec<_> = (0..nodes).map(|_| lab.machine()).collect();
    let hosts: Vec<_> =
        (0..nodes).map(|n| Host::bare(&format!("n{n}"), Some(machines[n].name()))).collect();
    hosts.iter().for_each(Host::set_up);
    let mut random = fastrand::Rng::with_seed(1);
    for (joined, host) in hosts.iter().enumerate().skip(1) {
        host.scout(&["mesh", "join", &hosts[random.usize(..joined)].invite("code")]).ok();
    }
    let last_join = Instant::now();
    for host in &hosts {
        wait_until("every node has every other online", || {
            let status = host.mesh();
            let rows = status["nodes"].as_object().unwrap();
            rows.values().filter(|node| node["state"] == "online").count() == nodes - 1
        });
    }
    against_target(
        &format!("{nodes} nodes all connected after the last join"),
        last_join.elapsed().as_secs_f64(),
        10.0,
        " s",
    );
    let mut broadcasts = Samples::default();
    for run in 0..10 {
        let channel = format!("news-{run}");
        broadcasts.time(|| {
            hosts[0].post_many(&channel, &["news".into()]);
            hosts.iter().for_each(|host| await_post(host, &channel));
        });
    }
    broadcasts.report("API: a message to a channel, until all have it");
    let (memory, share) = worst_idle(&hosts.iter().collect::<Vec<_>>());
    let growth = nodes as f64 / 32.0;
    against_target("the largest of them when idle, resident", memory, 30.0 * growth, " MiB");
    against_target("the busiest of them when idle, of a core", share, growth, "%");
}

/// The most resident MiB, and the highest percentage of a core, among these hosts' nodes.
fn worst_idle(hosts: &[&Host]) -> (f64, f64) {
    let pids: Vec<_> = hosts.iter().map(|host| host.node_pid().unwrap()).collect();
    thread::sleep(SETTLE);
    let before: Vec<_> = pids.iter().map(|pid| cpu_time(*pid)).collect();
    thread::sleep(WINDOW);
    let used = pids.iter().zip(before).map(|(pid, before)| cpu_time(*pid).saturating_sub(before));
    let share = 100.0 * used.max().unwrap().as_secs_f64() / WINDOW.as_secs_f64();
    (pids.iter().map(|pid| resident_mib(*pid)).fold(0.0, f64::max), share)
}
