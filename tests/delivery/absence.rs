//! One of the two nodes is away.

use serde_json::json;

use super::{pair, running_ask};
use crate::support::{Host, wait_until};

fn stop(away: &Host, other: &Host) {
    away.scout(&["node", "stop"]).ok();
    other.sees(away, "offline");
}

#[test]
fn an_ask_for_an_offline_node_waits_and_says_so() {
    let (laptop, mini) = pair();
    stop(&mini, &laptop);
    laptop.scout(&["node", "restart"]).ok();
    assert_eq!(laptop.json(&["who"])[0]["state"], "unreachable");
    let receipt =
        laptop.scout(&["ask", "--to", "vox#echo", "--notify", "--request-id", "r", "hi"]).ok();
    assert!(receipt.contains("queued (waits for mini, which is offline (last seen "), "{receipt}");
    let handle = laptop.ask(&["--to", "vox#echo", "--request-id", "r", "hi"]);
    assert!(receipt.contains(&handle));

    laptop.kill_node();
    assert_eq!(laptop.scout(&["wait", &handle, "--timeout", "0.2"]).code, Some(124));
    mini.scout(&["node", "start"]).ok();
    assert_eq!(laptop.ended(&handle)["output"], "hi");
}

#[test]
fn an_ask_that_never_left_can_be_cancelled_or_expire_and_then_never_runs() {
    let (laptop, mini) = pair();
    mini.write("go", "");
    stop(&mini, &laptop);
    let cancelled = laptop.ask(&["--to", "vox#gated", "cancelled"]);
    let expired = laptop.ask(&["--to", "vox#gated", "--deliver-within", "300ms", "expired"]);
    let kept = laptop.ask(&["--to", "vox#gated", "kept"]);
    assert!(laptop.scout(&["cancel", &cancelled]).ok().contains("is cancelled"));
    assert_eq!(laptop.ended(&expired)["reason"], "expired");
    assert_eq!(laptop.scout(&["wait", &cancelled]).code, Some(1));

    mini.scout(&["node", "start"]).ok();
    laptop.ended(&kept);
    assert_eq!(mini.read("runs"), "kept\n");
}

#[test]
fn an_answer_waits_for_an_asker_that_is_away() {
    let (laptop, mini) = pair();
    let handle = running_ask(&laptop, &mini, "x");
    stop(&laptop, &mini);
    mini.write("go", "");
    mini.ended(&handle);
    mini.kill_node();
    mini.scout(&["node", "start"]).ok();
    assert_eq!(laptop.ended(&handle)["output"], "done x\n");
}

#[test]
fn an_unreachable_run_is_not_failed_and_its_cancel_waits_for_the_executor() {
    let (laptop, mini) = pair();
    let (cancelled, forced) = (running_ask(&laptop, &mini, "1"), running_ask(&laptop, &mini, "2"));
    stop(&mini, &laptop);
    let flight = laptop.json(&["cancel", &cancelled])["flight"].take();
    assert_eq!((&flight["state"], &flight["reachable"]), (&json!("running"), &json!(false)));
    assert!(flight["summary"].as_str().unwrap().starts_with("mini is unreachable (last seen"));
    let given_up = laptop.json(&["cancel", "--force", &forced])["flight"].take();
    assert_eq!(
        (&given_up["state"], &given_up["reason"]),
        (&json!("failed"), &json!("outcome_unknown"))
    );

    mini.scout(&["node", "start"]).ok();
    assert_eq!(laptop.ended(&cancelled)["state"], "cancelled");
    assert_eq!(mini.ended(&forced)["state"], "cancelled");
    assert_eq!(laptop.flight(&forced)["reason"], "outcome_unknown");
}

#[test]
fn a_revocation_ends_what_the_two_nodes_shared() {
    let (laptop, mini) = pair();
    mini.configure("[workers]\nmax = 1");
    let running = running_ask(&laptop, &mini, "running");
    let queued = laptop.ask(&["--to", "vox#gated", "queued"]);
    wait_until("it is delivered", || {
        laptop.flight(&queued)["summary"].to_string().contains("free worker")
    });
    mini.scout(&["mesh", "revoke", "laptop", "--yes"]).ok();
    for handle in [&running, &queued] {
        assert_eq!(mini.ended(handle)["reason"], "revoked");
        assert_eq!(laptop.ended(handle)["reason"], "outcome_unknown");
    }
    assert_eq!(mini.read("runs"), "running\n");
    assert_eq!(laptop.json(&["who"]), json!([]));
    laptop.scout(&["ask", "--to", "vox.node:mini", "x"]).fails_with(&["no node is named mini"]);
    laptop.scout(&["ask", "--ref", &running, "x"]).fails_with(&["session lost"]);
}

#[test]
fn a_deadline_ends_a_run_while_its_asker_is_away() {
    let (laptop, mini) = pair();
    let handle = laptop.ask(&["--to", "vox#gated", "--deadline", "1s", "x"]);
    // Not its log, which a harness that starts slowly is stopped before it writes.
    wait_until("it is delivered", || mini.scout(&["status", &handle]).code == Some(0));
    laptop.scout(&["node", "stop"]).ok();
    assert_eq!(mini.ended(&handle)["reason"], "deadline_exceeded");
    assert_eq!(laptop.ended(&handle)["reason"], "deadline_exceeded");
}

#[test]
fn an_ask_for_a_named_session_queues_while_its_node_is_away() {
    let (laptop, mini) = pair();
    let session = mini.json(&["up", "vox#echo", "--name", "keep"]);
    laptop.scout(&["who"]).ok();
    mini.scout(&["node", "stop"]).ok();
    laptop.sees(&mini, "offline");
    let handle = laptop.ask(&["--to", "target:keep", "hi"]);
    mini.scout(&["node", "start"]).ok();
    let flight = laptop.ended(&handle);
    assert_eq!(flight["output"], "hi");
    assert!(session.to_string().contains(flight["sessionId"].as_str().unwrap()), "{session:#}");
}

#[test]
fn a_wrong_address_blames_nobody_and_a_revocation_is_named_on_both_sides() {
    let (laptop, mini) = pair();
    let desk = Host::new("desk");
    desk.join(&laptop);
    let address = desk.mesh()["listening"][0].as_str().unwrap().to_owned();
    mini.scout(&["node", "stop"]).ok();
    laptop.scout(&["mesh", "add-address", "mini", &address]).ok();
    laptop.diagnosis("unreachable");
    let remove = ["mesh", "add-address", "mini", &address, "--remove"];
    laptop.scout(&remove).ok();
    laptop.scout(&remove).fails_with(&["no typed address"]);

    laptop.scout(&["mesh", "revoke", "desk"]).ok();
    laptop.scout(&["ask", "--to", "vox.node:desk", "hi"]).fails_with(&["desk was revoked"]);
    wait_until("desk hears of it", || desk.scout(&["who"]).stderr.contains("revoked by laptop"));
    desk.scout(&["ask", "--to", "vox", "hi"]).fails_with(&["revoked by laptop", "mesh leave"]);
}
