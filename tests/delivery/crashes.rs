//! Many asks while nodes are killed.

use std::{collections::BTreeSet, thread};

use super::pair;
use crate::support::wait_until;

#[test]
fn five_hundred_turns_run_once_and_in_order_through_twenty_kills() {
    let (laptop, mini) = pair();
    mini.harness("log", "read -r line; echo \"$line\" >> ~/runs; echo ok");
    let first = laptop.ask(&["--to", "vox#log", "0"]);
    let prompts: Vec<_> = (1..500).map(|number| number.to_string()).collect();
    let ids = thread::scope(|scope| {
        let asking = scope.spawn(|| laptop.ask_many(&first, 1, &prompts));
        for kill in 0..20 {
            wait_until("more turns have run", || mini.read("runs").lines().count() > kill * 20);
            mini.kill_node();
            mini.scout(&["node", "start"]).ok();
        }
        asking.join().unwrap()
    });
    laptop.ended(ids.last().unwrap());
    assert_eq!(mini.read("runs"), format!("0\n{}\n", prompts.join("\n")));
    let listed = laptop.json(&["status", "--all", "--limit", "1000"]);
    let states: Vec<_> =
        listed["work"].as_array().unwrap().iter().map(|work| &work["state"]).collect();
    assert_eq!(states, ["completed"; 500]);
}

#[test]
fn an_ask_whose_own_node_dies_under_it_gets_one_flight() {
    let (laptop, mini) = pair();
    mini.write("go", "");
    let handles: Vec<_> = thread::scope(|scope| {
        let ask = |number: usize| laptop.ask(&["--to", "vox#gated", &number.to_string()]);
        let asking = scope.spawn(move || (0..40).map(ask).collect());
        let mut runs = 0;
        while !asking.is_finished() {
            wait_until("another ask has run", || {
                mini.read("runs").lines().count() > runs || asking.is_finished()
            });
            runs = mini.read("runs").lines().count();
            laptop.kill_node();
            laptop.scout(&["node", "start"]).ok();
        }
        asking.join().unwrap()
    });
    for (number, handle) in handles.iter().enumerate() {
        assert_eq!(laptop.ended(handle)["output"], format!("done {number}\n"));
    }
    assert_eq!(mini.read("runs").lines().count(), 40);
    assert_eq!(laptop.json(&["status", "--all"])["work"].as_array().unwrap().len(), 40);
}

#[test]
fn fifty_clients_with_a_hundred_asks_each_all_get_receipts() {
    let (laptop, mini) = pair();
    mini.scout(&["node", "stop"]).ok();
    laptop.sees(&mini, "offline");
    let prompts: Vec<_> = (0..5000).map(|number| number.to_string()).collect();
    let ids = laptop.ask_many("vox#echo", 50, &prompts);
    assert_eq!(BTreeSet::from_iter(ids.iter().map(|id| &id[id.len() - 8..])).len(), 5000);
    laptop.kill_node();
    let status = laptop.json(&["mesh", "status"]);
    assert_eq!(status["nodes"].as_object().unwrap().values().next().unwrap()["queued"], 5000);
}
