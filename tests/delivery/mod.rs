//! Asks between nodes, over QUIC on loopback.

mod absence;
mod chains;
mod crashes;
mod stores;

use serde_json::json;

use crate::{
    asks::GATED,
    support::{Host, wait_until},
};

const TALK: &str = "echo one; until [ -e ~/go ]; do sleep 0.02; done; echo two";

/// `laptop`, and `mini` with the project vox and the harness gated.
fn pair() -> (Host, Host) {
    let (laptop, mini) = (Host::new("laptop"), Host::new("mini"));
    mini.project("vox");
    mini.harness("gated", GATED);
    laptop.join(&mini);
    (laptop, mini)
}

/// An ask that `mini` has started and that ends once `~/go` exists there.
fn running_ask(laptop: &Host, mini: &Host, prompt: &str) -> String {
    let handle = laptop.ask(&["--to", "vox#gated", prompt]);
    laptop.reaches(&handle, "running");
    wait_until("the run starts", || mini.read("runs").lines().any(|line| line == prompt));
    handle
}

#[test]
fn an_ask_runs_on_the_other_node_and_its_handles_work_on_both() {
    let (laptop, mini) = pair();
    mini.harness("where", r#"echo "$(pwd) $OPENSCOUT_AGENT $(cat)""#);
    let who = laptop.json(&["who"]);
    assert_eq!((&who[0]["agentId"], &who[0]["reachable"]), (&json!("vox.main.mini"), &json!(true)));
    assert!(!who.to_string().contains(mini.path("").to_str().unwrap()), "paths stay home");

    let asked = laptop.json(&["ask", "--to", "vox.harness:where.node:mini", "--notify", "hi"]);
    let answer = format!("{} vox.main.mini hi\n", mini.path("dev/vox").display());
    let (handle, ids) = (asked["bindingRef"].as_str().unwrap(), &asked["receipt"]["ids"]);
    assert_eq!(laptop.ended(handle)["output"], answer);
    for key in ["flightId", "invocationId", "bindingRef"] {
        let there = mini.ended(ids[key].as_str().unwrap());
        assert_eq!(
            (&there["output"], &there["origin"]["name"]),
            (&json!(answer), &json!("laptop"))
        );
    }
    let again = laptop.json(&["ask", "--ref", handle, "more"]);
    assert_eq!(again["flight"]["sessionId"], ids["sessionId"]);
    assert!(again["output"].as_str().unwrap().ends_with("more\n"));
}

#[test]
fn what_the_other_node_gains_or_loses_is_seen_without_another_setup() {
    let (laptop, mini) = pair();
    mini.project("later");
    mini.harness("shout", "tr a-z A-Z");
    assert_eq!(laptop.scout(&["ask", "--to", "later#shout", "hi"]).ok(), "HI\n");

    mini.scout(&["setup", "--default-harness", "shout"]).ok();
    wait_until("the default arrives", || {
        laptop.scout(&["ask", "--to", "vox", "hi"]).stdout == "HI\n"
    });

    std::fs::remove_dir_all(mini.path("dev/later")).unwrap();
    laptop.scout(&["ask", "--to", "later#shout", "hi"]).fails_with(&["later", "scout who"]);
}

#[test]
fn asks_that_cannot_work_on_the_other_node_leave_no_flight() {
    let (laptop, mini) = pair();
    laptop.project("arc");
    laptop.scout(&["ask", "--to", "vox#codex", "x"]).fails_with(&[
        "on mini",
        "codex",
        "not installed",
    ]);
    laptop
        .scout(&["ask", "--to", "arc", "--on", "mini", "x"])
        .fails_with(&["no agent is named arc on mini"]);
    laptop
        .scout(&["ask", "--to", "vox.node:laptop", "--on", "mini", "x"])
        .fails_with(&["--on names mini"]);
    for host in [&laptop, &mini] {
        assert_eq!(host.json(&["status", "--all"])["work"], json!([]));
    }
}

#[test]
fn a_third_node_can_follow_continue_and_cancel_a_flight() {
    let (laptop, mini) = pair();
    let desk = Host::new("desk");
    desk.project("vox");
    let handle = running_ask(&laptop, &mini, "1");
    desk.scout(&["status", &handle]).fails_with(&["no flight matches"]);
    desk.join(&mini);
    laptop.sees(&desk, "online");
    laptop.scout(&["ask", "--to", "vox#echo", "x"]).fails_with(&["vox.node:mini", "vox.node:desk"]);

    let follow_up = desk.ask(&["--ref", &handle, "2"]);
    assert_eq!(desk.json(&["cancel", &handle])["flight"]["state"], "cancelled");
    mini.write("go", "");
    assert_eq!(laptop.ended(&handle)["state"], "cancelled");
    let seen_from_laptop = laptop.ended(&follow_up);
    assert_eq!(seen_from_laptop["output"], "done 2\n");
    assert_eq!(seen_from_laptop["sessionId"], laptop.flight(&handle)["sessionId"]);
}

#[test]
fn a_third_node_keeps_following_while_the_other_two_are_away() {
    let (laptop, mini) = pair();
    let desk = Host::new("desk");
    desk.join(&mini);
    mini.harness("talk", TALK);
    let handle = laptop.ask(&["--to", "vox#talk", "x"]);
    laptop.reaches(&handle, "running");
    let follow = desk.spawn(&["wait", "--follow", &handle]);
    follow.wait_for_text("one");
    for host in [&laptop, &mini] {
        host.scout(&["node", "stop"]).ok();
        desk.sees(host, "offline");
    }
    mini.write("go", "");
    mini.scout(&["node", "start"]).ok();
    let followed = follow.finish().ok();
    assert!(
        followed.starts_with("one\ntwo\n") && followed.contains("State: completed"),
        "{followed}"
    );
}

#[test]
fn sixteen_mebibytes_pass_whole_both_ways_through_crashes() {
    let (laptop, mini) = pair();
    let mut random = fastrand::Rng::with_seed(1);
    let block: String =
        (0..99_991).map(|_| random.char('a'..='ÿ')).filter(|c| !c.is_control()).collect();
    let text = block.repeat((16 << 20) / block.len() + 1);
    laptop.write("big", &text);
    let handle = laptop.ask(&["--to", "vox#echo", "--prompt-file", "big"]);
    wait_until("the ask arrives", || mini.json(&["status", "--all"])["work"] != json!([]));
    mini.kill_node();
    assert_eq!(mini.json(&["wait", &handle, "--timeout", "120"])["flight"]["state"], "completed");
    laptop.kill_node();
    assert!(laptop.ended(&handle)["output"] == text);
}

#[test]
fn live_output_streams_across_nodes_and_resumes_after_a_break() {
    let (laptop, mini) = pair();
    mini.harness("talk", TALK);
    let handle = laptop.ask(&["--to", "vox#talk", "x"]);
    let (tail, follow) =
        (laptop.spawn(&["tail", &handle]), laptop.spawn(&["wait", "--follow", &handle]));
    tail.wait_for_text("one");
    follow.wait_for_text("one");
    mini.scout(&["node", "stop"]).ok();
    mini.write("go", "");
    laptop.kill_node();
    mini.scout(&["node", "start"]).ok();
    assert_eq!(tail.finish().ok(), "one\ntwo\n");
    let followed = follow.finish().ok();
    assert!(followed.starts_with("one\n") && followed.matches("two").count() == 1, "{followed}");
}
