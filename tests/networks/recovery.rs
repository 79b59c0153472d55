//! Restarts, partitions, sleep and roaming.

use std::{thread::sleep, time::Duration};

use rustix::process::Signal;

use super::{NO_DISCOVERY, asks_go_both_ways, join_by_code, readdress, within};
use crate::{
    asks::GATED,
    lab::{Lab, Station},
    support::signal,
};

fn paired(lab: &Lab) -> (Station, Station) {
    let (mini, laptop) = (lab.station("mini"), lab.station("laptop"));
    join_by_code(&laptop, &mini);
    (mini, laptop)
}

#[test]
#[ignore = "needs root and network namespaces"]
fn a_restarted_peer_is_online_within_a_second() {
    let lab = Lab::new();
    let (mini, laptop) = paired(&lab);
    for _ in 0..3 {
        mini.scout(&["node", "stop"]).ok();
        within(1, "offline after a stop", || laptop.sees(&mini, "offline"));
        within(1, "online after a start", || mini.sees(&laptop, "online"));
        mini.kill_node();
        within(1, "online after kill -9", || mini.sees(&laptop, "online"));
    }
    mini.kill_node();
    readdress(&mini.machine, 101);
    within(1, "online after kill -9 at a new address", || mini.sees(&laptop, "online"));
    assert_eq!(laptop.sees(&mini, "online")["address"], "10.77.0.101:43140");
    assert!(laptop.mesh()["warnings"].as_array().unwrap().is_empty());
}

#[test]
#[ignore = "needs root and network namespaces"]
fn a_partition_shows_as_offline_and_heals_by_itself() {
    let lab = Lab::new();
    let (mini, laptop) = paired(&lab);
    lab.partition(&[&mini.machine], &[&laptop.machine]);
    within(1, "status during a partition", || laptop.mesh());
    within(12, "offline after silence", || {
        (laptop.sees(&mini, "offline"), mini.sees(&laptop, "offline"))
    });
    let handle = laptop.ask(&["--to", "mini#echo", "queued"]);
    // The doctor's wait lets the dialling back off.
    assert_eq!(laptop.diagnosis("unreachable")["node"]["name"], "mini");
    lab.heal();
    within(10, "online after a partition", || laptop.sees(&mini, "online"));
    assert_eq!(laptop.ended(&handle)["state"], "completed");
}

#[test]
#[ignore = "needs root and network namespaces"]
fn an_outage_longer_than_every_cache_ends_and_the_queue_drains() {
    let lab = Lab::new();
    let (mini, laptop) = paired(&lab);
    lab.unplug(&laptop.machine, 0);
    lab.partition(&[&mini.machine], &[&laptop.machine]);
    let handles = [(&laptop, "mini#echo"), (&mini, "laptop#echo")]
        .map(|(from, to)| (from, from.ask(&["--to", to, "x"])));
    // The outage is the subject here: mDNS records last 120 s and beacons 100 s.
    sleep(Duration::from_secs(140));
    // The interface returns first, so that no local event announces the end.
    lab.plug(&laptop.machine, 0);
    sleep(Duration::from_secs(10));
    lab.heal();
    within(10, "online after 150 s", || laptop.sees(&mini, "online"));
    for (from, handle) in handles {
        assert_eq!(from.ended(&handle)["state"], "completed");
    }
}

#[test]
#[ignore = "needs root and network namespaces"]
fn a_link_follows_a_change_of_address_on_either_side() {
    let lab = Lab::new();
    let [mini, laptop] =
        ["mini", "laptop"].map(|name| Station::new(lab.machine(), name, NO_DISCOVERY));
    laptop.join(&mini);
    for (station, number) in [(&mini, 101), (&laptop, 102), (&mini, 111)] {
        readdress(&station.machine, number);
        within(10, "asks after a change of address", || asks_go_both_ways(&laptop, &mini));
    }
}

#[test]
#[ignore = "needs root and network namespaces"]
fn an_answer_waits_for_an_asker_that_sleeps_and_wakes_elsewhere() {
    let lab = Lab::new();
    let (mini, laptop) = (lab.station("mini"), lab.station("laptop"));
    mini.harness("gated", GATED);
    join_by_code(&laptop, &mini);
    let handle = laptop.ask(&["--to", "mini#gated", "work"]);
    laptop.reaches(&handle, "running");
    let (tail, pid) = (laptop.spawn(&["tail", &handle]), laptop.node_pid().unwrap());

    signal(pid, Signal::STOP);
    within(12, "offline after a freeze", || mini.sees(&laptop, "offline"));
    mini.write("go", "");
    assert_eq!(mini.ended(&handle)["state"], "completed");
    readdress(&laptop.machine, 102);
    signal(pid, Signal::CONT);
    assert_eq!(
        within(10, "the answer after waking", || laptop.ended(&handle))["state"],
        "completed"
    );
    assert_eq!(tail.finish().ok().matches("done work").count(), 1);
    assert_eq!(mini.read("runs"), "work\n");
}

#[test]
#[ignore = "needs root and network namespaces"]
fn pairing_and_asks_work_on_a_slow_and_lossy_link() {
    let lab = Lab::new();
    let (mini, laptop) = (lab.station("mini"), lab.station("laptop"));
    lab.delay(&laptop.machine, 100, 20);
    lab.set_loss(5);
    join_by_code(&laptop, &mini);
    asks_go_both_ways(&laptop, &mini);
    assert!(laptop.sees(&mini, "online")["rttMs"].as_f64().unwrap() > 150.0);
}
