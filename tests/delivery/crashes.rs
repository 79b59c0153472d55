//! Many asks while nodes are killed.

use std::{collections::BTreeSet, thread};

use futures_util::future::join_all;
use scout_node::{
    Client, Home,
    api::{AskRequest, Wishes},
};

use super::pair;
use crate::support::{Host, wait_until};

/// Asks through the API from `clients` connections at once, and returns the flights' ids.
pub(crate) fn ask_many(host: &Host, to: &str, clients: usize, prompts: &[String]) -> Vec<String> {
    let home = Home::at(host.path(".openscout"));
    let client = |prompts| async {
        let mut client = Client::connect_if_running(&home).await.unwrap().unwrap();
        let mut ids = Vec::new();
        for body in Vec::from_iter::<&[String]>(prompts) {
            let wishes = Wishes { to: Some(to.into()), ..Wishes::default() };
            let request = AskRequest { body: body.clone(), wishes, ..AskRequest::default() };
            ids.push(client.call(&request).await.unwrap().flight.id.to_string());
        }
        ids
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(join_all(prompts.chunks(prompts.len() / clients).map(client))).concat()
}

#[test]
fn five_hundred_turns_run_once_and_in_order_through_twenty_kills() {
    let (laptop, mini) = pair();
    mini.harness("log", "read -r line; echo \"$line\" >> ~/runs; echo ok");
    let first = laptop.ask(&["--to", "vox#log", "0"]);
    let prompts: Vec<_> = (1..500).map(|number| number.to_string()).collect();
    let ids = thread::scope(|scope| {
        let asking = scope.spawn(|| ask_many(&laptop, &first, 1, &prompts));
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
        assert_eq!(laptop.ended(handle)["output"], format!("done {number}"));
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
    let ids = ask_many(&laptop, "vox#echo", 50, &prompts);
    assert_eq!(BTreeSet::from_iter(ids.iter().map(|id| &id[id.len() - 8..])).len(), 5000);
    laptop.kill_node();
    let status = laptop.json(&["mesh", "status"]);
    assert_eq!(status["nodes"].as_object().unwrap().values().next().unwrap()["queued"], 5000);
}
