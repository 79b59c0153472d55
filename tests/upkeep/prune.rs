//! `scout prune`.

use std::fs;

use serde_json::Value;

use super::{STORE, mini};
use crate::support::{Host, wait_until};

/// Flights and messages deleted, and then kept.
#[track_caller]
fn prune(host: &Host, flags: &[&str]) -> [u64; 4] {
    let report = host.json(&[&["prune", "--older-than", "0s"], flags].concat());
    ["flights", "messages", "keptFlights", "keptMessages"].map(|key| report[key].as_u64().unwrap())
}

fn store_bytes(host: &Host) -> u64 {
    let files = ["", "-wal"].map(|side| host.path(&format!("{STORE}{side}")));
    files.iter().flat_map(|file| file.metadata()).map(|file| file.len()).sum()
}

fn last_event(host: &Host) -> u64 {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let home = scout_node::Home::at(host.path(".openscout"));
        let mut client = scout_node::Client::connect(&home).await.unwrap();
        client.call(&scout_node::api::EventsRequest::default()).await.unwrap().cursor
    })
}

#[test]
fn what_is_settled_goes_and_its_space_comes_back() {
    let host = mini();
    host.write("long", "x".repeat(6 << 20));
    let long = host.ask(&["--to", "vox#echo", "--label", "big", "--prompt-file", "long"]);
    host.ended(&long);
    host.scout(&["down", "--all"]).ok();
    let open = host.ask(&["--to", "vox#gated", "open"]);
    host.reaches(&open, "running");
    host.scout(&["send", "--to", "vox", "unread"]).ok();
    host.post_many("chat", &vec!["old".to_owned(); 700]);
    let (size, head) = (store_bytes(&host), last_event(&host));
    let spools = || fs::read_dir(host.path(".openscout/node/workers")).unwrap().count();
    let spools_before = spools();

    assert!(
        host.scout(&["prune", "--older-than", "1 Hour"]).ok().contains("0 asks and 0 messages")
    );
    for unclear in ["30", "6m", "6M", "soon"] {
        assert_eq!(host.scout(&["prune", "--older-than", unclear]).code, Some(2));
    }
    assert_eq!(prune(&host, &["--dry-run"]), [1, 700, 1, 1]);
    assert_eq!(
        (host.flight(&long)["state"].as_str(), spools()),
        (Some("completed"), spools_before)
    );
    assert_eq!(prune(&host, &[]), [1, 700, 1, 1]);

    assert!(size > 12 << 20 && store_bytes(&host) < 1 << 20, "{size} {}", store_bytes(&host));
    assert_eq!(spools(), spools_before - 1);
    host.scout(&["status", &long]).fails_with(&["no flight matches"]);
    assert_eq!(host.json(&["channel", "chat"]), Value::Array(Vec::new()));
    assert!(last_event(&host) >= head, "no id is given out twice");
    assert_eq!(host.json(&["inbox", "--as", "vox"])[0]["body"], "unread");
    host.write("go", "");
    assert_eq!(host.ended(&open)["output"], "done open\n");
    host.scout(&["doctor", "--detail"]).ok();
}

#[test]
fn a_request_id_outlives_what_it_made() {
    let host = mini();
    host.write("go", "");
    let ask = ["ask", "--to", "vox#gated", "--request-id", "once", "job"];
    let send = ["send", "--channel", "chat", "--request-id", "once", "hi"];
    for command in [ask, send] {
        host.scout(&command).ok();
        assert_eq!(prune(&host, &[]).iter().sum::<u64>(), 1);
        host.scout(&["node", "restart"]).ok();
        host.scout(&command).fails_with(&["not done again", "--request-id"]);
    }
    assert_eq!(host.read("runs"), "job\n");
}

#[test]
fn what_a_peer_has_yet_to_get_stays() {
    let (mini, laptop) = (mini(), Host::new("laptop"));
    laptop.join(&mini);
    laptop.write("long", "x".repeat(1 << 20));
    laptop.ended(&laptop.ask(&["--to", "vox#echo", "--prompt-file", "long"]));
    let handle = laptop.ask(&["--to", "vox#gated", "x"]);
    laptop.reaches(&handle, "running");
    laptop.scout(&["node", "stop"]).ok();
    mini.sees(&laptop, "offline");
    mini.write("go", "");
    mini.ended(&handle);
    mini.scout(&["send", "--channel", "chat", "news"]).ok();
    // Only the asker can say that it has fetched the long answer.
    assert_eq!(prune(&mini, &[]), [0, 0, 2, 1]);

    assert_eq!(laptop.ended(&handle)["output"], "done x\n");
    wait_until("all is delivered", || prune(&mini, &["--dry-run"]) == [2, 1, 0, 0]);
    assert_eq!(prune(&mini, &[]), [2, 1, 0, 0]);
    assert_eq!(laptop.json(&["channel", "chat"])[0]["body"], "news");
    assert_eq!(laptop.scout(&["ask", "--ref", &handle, "more"]).ok(), "done more\n");
}

#[test]
fn a_chain_stays_whole_while_any_of_it_runs() {
    let host = mini();
    host.harness("boss", "$SCOUT ask --to vox#gated --notify child");
    let parent = host.ask(&["--to", "vox#boss", "go"]);
    host.ended(&parent);
    assert_eq!(prune(&host, &[]), [0, 0, 2, 0]);
    host.write("go", "");
    wait_until("both can go", || prune(&host, &["--dry-run"]) == [2, 0, 0, 0]);
}

#[test]
fn an_end_that_a_hook_has_not_heard_of_stays() {
    let host = mini();
    let hook = host.script("slow", "until [ -e ~/go ]; do sleep 0.02; done; cat >> ~/heard");
    host.configure(&format!("[hook.slow]\ncommand = [{hook:?}]"));
    host.scout(&["node", "restart"]).ok();
    for prompt in ["first", "second"] {
        host.scout(&["ask", "--to", "vox#echo", prompt]).ok();
    }
    assert_eq!(prune(&host, &[])[0], 0);
    host.write("go", "");
    wait_until("both can go", || prune(&host, &["--dry-run"])[0] == 2);
    assert!(host.read("heard").contains("second"));
}
