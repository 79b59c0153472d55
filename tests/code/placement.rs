//! `--on` with several nodes, `all` and `any`, and waiting for several flights.

use serde_json::json;

use super::{Pair, handle, said, worker_node};
use crate::support::{Host, wait_until};

const WAITS: &str = "until [ -e ~/go ]; do sleep 0.02; done";

fn three() -> (Pair, Host) {
    let (pair, desk) = (Pair::new(), worker_node("desk"));
    desk.join(&pair.laptop);
    (pair, desk)
}

#[test]
fn several_nodes_get_a_flight_each_from_one_snapshot() {
    let (pair, desk) = three();
    pair.here("echo dirty > b.txt");
    let ask = |on, flags: &[&str]| {
        let work = "cat b.txt; echo $OPENSCOUT_AGENT > who; test ! -e ~/broken";
        pair.scout(&[&["ask", "--on", on, "--harness", "sh", work], flags].concat())
    };
    let asked = ask("Mini, desk,mini", &["--json", "--request-id", "r", "--label", "both"]).json();
    let flights = [&asked["flight"], &asked["others"][0]];
    for (flight, node) in flights.into_iter().zip(["mini", "desk"]) {
        assert_eq!(said(flight), "dirty\n");
        assert!(pair.scout(&["diff", &handle(flight)]).ok().contains(&format!("+vox.main.{node}")));
    }
    let again = ask("Mini, desk,mini", &["--json", "--request-id", "r", "--label", "both"]).json();
    assert_eq!((&again["others"][0]["id"], &again["others"][1]), (&flights[1]["id"], &json!(null)));
    assert_eq!(
        pair.scout(&["wait", "--label", "Both"]).ok().matches("State: completed").count(),
        2
    );
    pair.scout(&["wait", "--label", "neither"]).fails_with(&["no ask has that label"]);
    ask("mini,dsek", &[]).fails_with(&["did you mean desk?"]);

    desk.write("broken", "");
    let all = ask("all", &[]);
    assert_eq!(
        (all.code, all.stdout.matches("State: completed").count()),
        (Some(1), 2),
        "{all:#?}"
    );
    assert!(!pair.vox.join("who").exists(), "this node's flight has a worktree too");

    pair.mini.harness("rare", "echo rare");
    let some = pair.scout(&["ask", "--on", "all", "--harness", "rare", "x"]);
    assert!(
        some.stderr.contains("desk has no harness named rare") && some.stdout == "rare\n",
        "{some:#?}"
    );

    desk.scout(&["node", "stop"]).ok();
    let receipt = ask("mini,desk", &["--notify"]).ok();
    let follow: Vec<_> = receipt.lines().last().unwrap().split(' ').skip(2).collect();
    pair.completed(follow[1]);
    assert_eq!(pair.scout(&[&follow[..], &["--timeout", "0"]].concat()).code, Some(124));
    desk.scout(&["node", "start"]).ok();
    let results = pair.laptop.json(&follow)["results"].take();
    assert_eq!(
        [0, 1].map(|n| results[n]["flight"]["state"].as_str().unwrap()),
        ["completed", "failed"]
    );
}

#[test]
fn any_picks_a_member_that_is_ready_and_free_and_prefers_one_with_the_repository() {
    let (pair, desk) = three();
    pair.mini.configure("[workers]\nmax = 1");
    let any = |harness, work| {
        pair.scout(&["ask", "--on", "any", "--harness", harness, "--notify", "--json", work])
    };
    let placed = |work| {
        let flight = any("sh", work).json()["flight"].take();
        (handle(&flight), flight["placement"].as_str().unwrap().to_owned())
    };
    pair.here(&format!("git clone -q . {}", pair.mini.path("dev/clone").display()));
    let (busy, why) = placed(WAITS);
    assert_eq!(
        why,
        "chose mini, which is online and has sh ready, the repository, and a free slot"
    );
    pair.laptop.reaches(&busy, "running");
    let (other, why) = placed("true");
    assert_eq!(why, "chose desk, which is online and has sh ready and 8 free slots");
    pair.completed(&other);

    pair.mini.configure("[harness.odd]\nkind = \"acp\"\ncommand = [\"false\"]");
    any("odd", "x").fails_with(&["mini: odd is not logged in, or does not start"]);
    desk.harness("rare", "echo rare");
    assert_eq!(any("rare", "x").json()["flight"]["executor"]["name"], "desk");
    desk.scout(&["node", "stop"]).ok();
    wait_until("desk is away", || any("rare", "x").code == Some(1));
    any("rare", "x").fails_with(&[
        "no member that is online",
        "mini has no harness named rare",
        "desk cannot be reached",
    ]);
    assert!(placed("true").1.contains("no member has a free slot"));
}
