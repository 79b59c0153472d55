//! Hooks that are commands, and what holds for every hook.

use serde_json::{Value, json};

use super::{echo, host};
use crate::{
    harnesses::{fakes, pid_in},
    support::{Host, is_running, wait_for, wait_until},
};

/// Configures a hook that appends each event to `~/NAME` and then runs `then`.
fn hook(host: &Host, name: &str, then: &str, settings: &str) {
    host.script(&format!("hook-{name}"), &format!("cat >> ~/{name}\n{then}"));
    host.configure(&format!("[hook.{name}]\ncommand = [\"hook-{name}\"]\n{settings}"));
}

/// The events of a hook, once the last is about `ask`.
#[track_caller]
fn heard_through(host: &Host, name: &str, ask: &str) -> Vec<Value> {
    wait_for(&format!("{name} hears of {ask}"), || {
        let text = host.read(name);
        let lines = text.strip_suffix('\n')?.lines();
        let events: Vec<Value> = lines.map(|line| serde_json::from_str(line).unwrap()).collect();
        (events.last()?["payload"]["flight"]["bindingRef"] == ask).then_some(events)
    })
}

fn titles(events: &[Value]) -> Vec<&Value> {
    events.iter().map(|event| &event["payload"]["flight"]["title"]).collect()
}

#[track_caller]
pub(super) fn logged(host: &Host, text: &str) -> String {
    wait_for(&format!("the log has {text:?}"), || {
        Some(host.read(".openscout/node/node.log")).filter(|log| log.contains(text))
    })
}

#[test]
fn a_command_hears_each_end_once_and_no_history() {
    let host = host();
    echo(&host, "history");
    hook(&host, "log", "", "");
    host.script("arguments", "printf '%s|' \"$@\" > ~/arguments");
    host.configure("[hook.words]\ncommand = [\"~/bin/arguments\", \"a b\", \"$HOME;*\"]");
    host.harness("broken", "exit 3");
    echo(&host, "$(touch ~/run) `x`");
    host.ended(&host.ask(&["--to", "vox", "--harness", "broken", "fails"]));
    let cancelled = host.ask(&["--to", "vox", "--harness", "held", "cancelled"]);
    host.scout(&["cancel", &cancelled]).ok();

    let events = heard_through(&host, "log", &cancelled);
    let states: Vec<_> = events.iter().map(|event| &event["payload"]["flight"]["state"]).collect();
    assert_eq!(states, ["completed", "failed", "cancelled"]);
    let first = &events[0];
    let got = json!([first["hook"], first["node"]["name"], first["kind"], first["cause"]]);
    assert_eq!(got, json!(["log", "mini", "flight.updated", "ended"]));
    assert_eq!(first["payload"]["flight"]["output"], "$(touch ~/run) `x`");
    assert!(events.is_sorted_by_key(|event| event["id"].as_u64().unwrap()));
    wait_until("the words arrive as typed", || host.read("arguments") == "a b|$HOME;*|");
}

#[test]
fn a_hook_on_the_asking_node_hears_of_a_request_and_can_settle_it() {
    let (mini, laptop) = (host(), Host::new("laptop"));
    fakes::claude(&mini, "ask a 'rm x'; verdict; result $behavior");
    laptop.join(&mini);
    let approve = r#"ref=$(grep -o 'ref:[0-9a-f]*' ~/approver | head -n 1)
                     "$SCOUT" status "$ref" && "$SCOUT" approve "$ref""#;
    hook(&laptop, "approver", approve, "on = [\" Waiting\"]");
    hook(&mini, "ends", "", "on = [\"ended\"]");
    let ask = laptop.ask(&["--to", "vox", "x"]);

    let [end] = &heard_through(&mini, "ends", &ask)[..] else { panic!() };
    assert_eq!(end["payload"]["flight"]["output"], "allow");
    laptop.ended(&ask);
    let [request] = &heard_through(&laptop, "approver", &ask)[..] else { panic!() };
    assert_eq!(request["cause"], "waiting");
    assert_eq!(request["payload"]["flight"]["approvals"][0]["detail"], "rm x");
}

#[test]
fn a_request_that_was_settled_before_its_turn_is_not_announced() {
    let host = host();
    fakes::claude(&host, "ask a ls; verdict; result $behavior");
    hook(&host, "log", "until [ -e ~/go ]; do sleep 0.02; done", "");
    heard_through(&host, "log", &echo(&host, "first"));
    let ask = host.ask(&["--to", "vox", "second"]);
    host.reaches(&ask, "waiting");
    host.scout(&["deny", &ask]).ok();
    host.ended(&ask);
    host.write("go", "");
    let events = heard_through(&host, "log", &ask);
    assert_eq!(events.iter().map(|event| &event["cause"]).collect::<Vec<_>>(), ["ended", "ended"]);
}

#[test]
fn a_hook_added_during_a_flight_hears_its_end_with_no_command_between() {
    let host = host();
    let ask = host.ask(&["--to", "vox", "--harness", "held", "long"]);
    host.reaches(&ask, "running");
    hook(&host, "late", "", "");
    // An end within 10 ms of the file's time counts as earlier, since that clock is coarse.
    std::thread::sleep(std::time::Duration::from_millis(20));
    host.write("go", "");
    assert_eq!(titles(&heard_through(&host, "late", &ask)), ["long"]);
}

#[test]
fn a_crash_repeats_the_event_under_way_and_loses_none() {
    let host = host();
    let hang = "if grep -q under ~/log; then echo $$ > ~/pid; while [ -e ~/hang ]; do sleep 0.02; done; fi";
    hook(&host, "log", hang, "");
    host.write("hang", "");
    echo(&host, "done");
    echo(&host, "under way");
    pid_in(&host, "pid");
    echo(&host, "queued");
    host.kill_node();
    std::fs::remove_file(host.path("hang")).unwrap();

    let events = heard_through(&host, "log", &echo(&host, "after"));
    assert_eq!(titles(&events), ["done", "under way", "under way", "queued", "after"]);
    assert_eq!(events[1]["id"], events[2]["id"]);
}

#[test]
fn a_hook_that_hangs_or_fails_delays_nothing_else_and_is_given_up_on() {
    let host = host();
    hook(&host, "stuck", "sleep 600 & echo $! > ~/stuck-child; wait", "timeout = \"1h\"");
    hook(
        &host,
        "slow",
        "sleep 600 & echo $! > ~/slow-child; wait",
        "timeout = 2\nretries = 0\non = [\"ended\"]",
    );
    hook(&host, "failing", "printf 'no\\033[2J luck' >&2; exit 7", "retries = 1");
    host.configure("[hook.missing]\ncommand = [\"no-such-program\"]\nretries = 0");
    hook(&host, "sound", "", "");
    echo(&host, "one");
    let (stuck, slow) = (pid_in(&host, "stuck-child"), pid_in(&host, "slow-child"));
    let two = echo(&host, "two");
    assert_eq!(titles(&heard_through(&host, "sound", &two)), ["one", "two"]);

    assert_eq!(titles(&heard_through(&host, "failing", &two))[..3], ["one", "one", "two"]);
    logged(&host, r#"exit status: 7, stderr "no\u{1b}[2J luck"; given up"#);
    logged(&host, "cannot run no-such-program");
    logged(&host, &format!("of {two}: it took over 2s; given up"));
    wait_until("the slow hook's child is gone", || !is_running(slow));

    assert!(is_running(stuck));
    let config = host.read(".openscout/config.toml");
    host.write(".openscout/config.toml", config.split("[hook.").next().unwrap());
    host.scout(&["who"]).ok();
    wait_until("the removed hook's child is gone", || !is_running(stuck));
}

#[test]
fn a_bad_table_is_named_without_its_secret() {
    let host = host();
    let sound = host.read(".openscout/config.toml");
    let cases = [
        ("", "either command or url"),
        ("command = []", "no program"),
        ("command = [\"x\"]\non = [\"done\"]", "\"ended\" and \"waiting\""),
        ("command = [\"x\"]\nretries = 99", "at most 20"),
        ("command = [\"x\"]\ntimeout = 0", "above 0"),
        ("url = \"127.0.0.1/s3cret\"", "must look like"),
        ("url = \"http://127.0.0.1:99999/s3cret\"", "must look like"),
        ("url = \"http://me:s3cret@127.0.0.1:9/\"", "headers.Authorization"),
        ("url = \"http://127.0.0.1:9/\"\nheaders.Key = \"s3cret\\nx\"", "no valid HTTP header"),
    ];
    for (table, cause) in cases {
        host.write(".openscout/config.toml", format!("{sound}\n[hook.bad]\n{table}\n"));
        let run = host.scout(&["who"]).fails_with(&["hook.bad", cause]);
        assert!(!run.stderr.contains("s3cret"), "{run:?}");
    }
    host.write(".openscout/config.toml", sound);
}
