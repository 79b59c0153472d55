//! The whole mesh in one call.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{host, post};
use crate::support::{Host, PATIENCE, signal};

/// Follows the overview as a client does. A change that wakes no call fails the test.
#[track_caller]
fn follow(host: &Host, holds: impl Fn(&Value) -> bool) -> Value {
    let mut overview = post(host, "/v1/overview", &json!({})).1;
    while !holds(&overview) {
        let call = json!({"cursor": overview["cursor"], "waitMs": PATIENCE.as_millis() as u64 / 3});
        let next = post(host, "/v1/overview", &call).1;
        assert_ne!(next["cursor"], overview["cursor"], "nothing changed in {next:#}");
        overview = next;
    }
    overview
}

fn node<'a>(overview: &'a Value, name: &str) -> &'a Value {
    overview["nodes"].as_array().unwrap().iter().find(|node| node["name"] == name).unwrap()
}

fn three_hosts() -> [Host; 3] {
    let (desk, laptop, mini) = (Host::new("desk"), Host::new("laptop"), host());
    laptop.join(&desk);
    mini.join(&desk);
    laptop.sees(&mini, "online");
    [desk, laptop, mini]
}

#[test]
fn work_between_two_other_members_is_followed_and_outlives_their_links() {
    let [desk, laptop, mini] = three_hosts();
    let linked = |node: &Value| node["links"].as_array().unwrap().len() == 2;
    let quiet = follow(&desk, |seen| seen["nodes"].as_array().unwrap().iter().all(linked));
    let held = post(&desk, "/v1/overview", &json!({"cursor": quiet["cursor"], "waitMs": 200})).1;
    assert_eq!(held["cursor"], quiet["cursor"]);
    assert!(held["now"].as_u64() >= quiet["now"].as_u64().map(|now| now + 200));

    let ask = laptop.ask(&["--to", "vox", "--harness", "held", "hold on"]);
    let seen = follow(&desk, |seen| {
        seen["flights"][0]["state"] == "running" && node(seen, "mini")["load"]["running"] == 1
    });
    assert_eq!(seen["flights"].as_array().unwrap().len(), 1);
    assert_eq!(seen["flights"][0]["bindingRef"], ask);
    assert_eq!(node(&seen, "mini")["load"], json!({"running": 1, "queued": 0, "slots": 8}));
    assert!(node(&seen, "mini")["rttMs"].is_number());

    laptop.scout(&["node", "stop"]).ok();
    mini.scout(&["node", "stop"]).ok();
    let seen = follow(&desk, |seen| node(seen, "desk")["links"] == json!([]));
    let (away, flight) = (node(&seen, "mini"), &seen["flights"][0]);
    assert_eq!((&away["online"], &away["current"]), (&json!(false), &json!(false)));
    assert!(away["lastSeen"].is_number() && away["load"]["running"] == 1, "{away:#}");
    assert_eq!((&flight["state"], &flight["reachable"]), (&json!("running"), &json!(false)));

    mini.write("go", "");
    mini.ended(&ask);
    follow(&desk, |seen| seen["flights"][0]["state"] == "completed");
}

#[test]
fn a_member_that_hangs_does_not_hold_up_the_first_reply() {
    let (desk, mini) = (Host::new("desk"), host());
    mini.join(&desk);
    let ask = super::echo(&mini, "done before anybody looked");
    let pid = mini.node_pid().unwrap();
    signal(pid, Signal::STOP);
    let first = post(&desk, "/v1/overview", &json!({})).1;
    signal(pid, Signal::CONT);
    let slow = node(&first, "mini");
    assert_eq!((&slow["current"], &slow["load"]), (&json!(false), &Value::Null));
    follow(&desk, |seen| seen["flights"][0]["bindingRef"] == ask);
}

#[test]
fn a_long_queue_is_cut_but_hides_nothing_that_runs() {
    let mini = host();
    let running: Vec<_> =
        (0..8).map(|_| mini.ask(&["--to", "vox", "--harness", "held", "first"])).collect();
    mini.ask_many("vox#echo", 2, &vec!["later".to_owned(); 120]);
    let seen = follow(&mini, |_| true);
    assert_eq!(seen["nodes"][0]["load"], json!({"running": 8, "queued": 120, "slots": 8}));
    assert_eq!(seen["nodes"][0]["truncated"], true);
    let flights = seen["flights"].as_array().unwrap();
    assert_eq!(flights.len(), 108);
    assert!(running.iter().all(|ask| flights.iter().any(|flight| flight["bindingRef"] == *ask)));
}
