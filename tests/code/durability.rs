//! The promises hold for code: through absence, crashes, cancels and broken transfers.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Pair, handle, said, sent_bytes, shell};
use crate::support::{Host, signal, wait_for, wait_until};

const WAITS: &str = "echo $$ > ~/pid; until [ -e ~/go ]; do sleep 0.02; done";

/// The largest pack that is on its way to or from `host`.
fn in_transit(host: &Host) -> u64 {
    let files = fs::read_dir(host.path(".openscout/node/code/transit")).into_iter().flatten();
    files.filter_map(|file| Some(file.ok()?.metadata().ok()?.len())).max().unwrap_or(0)
}

fn started(pair: &Pair, work: &str) -> (String, u64) {
    let _ = fs::remove_file(pair.mini.path("pid"));
    let flight = pair.send(&format!("{work}; {WAITS}"));
    (flight, wait_for("the worker waits", || pair.mini.read("pid").trim().parse().ok()))
}

#[test]
fn a_snapshot_outlives_edits_a_crash_and_the_repository_itself() {
    let pair = Pair::new();
    pair.mini.scout(&["node", "stop"]).ok();
    pair.here("echo staged > s; git add s; echo unstaged > s; echo new > n");
    let flight = pair.send("cat b.txt n s; git show :s; git log --format=%s; echo theirs > t");
    pair.scout(&["diff", &flight]).fails_with(&["has not ended"]);
    pair.here("echo later > n");
    pair.laptop.kill_node();
    fs::remove_dir_all(&pair.vox).unwrap();
    pair.mini.scout(&["node", "start"]).ok();
    assert_eq!(said(&pair.completed(&flight)), "b\nnew\nunstaged\nstaged\none\n");
    assert!(pair.laptop.scout(&["diff", &flight]).ok().contains("+theirs"));
}

#[test]
fn changes_come_home_however_the_run_ends() {
    let pair = Pair::new();
    let failed = pair.send("echo 1 > failed; false");
    let (cancelled, _) = started(&pair, "echo 1 > cancelled");
    pair.laptop.scout(&["cancel", &cancelled]).ok();
    let (interrupted, worker) = started(&pair, "echo 1 > interrupted");
    let supervisors = pair.mini.json(&["ps"]);
    pair.mini.kill_node();
    let session = &pair.laptop.flight(&interrupted)["sessionId"];
    let supervisor = supervisors.as_array().unwrap().iter().find(|it| it["sessionId"] == *session);
    signal(supervisor.unwrap()["pid"].as_u64().unwrap(), Signal::KILL);
    signal(worker, Signal::KILL);
    pair.mini.scout(&["node", "start"]).ok();
    for (flight, state, file) in [
        (failed, "failed", "failed"),
        (cancelled, "cancelled", "cancelled"),
        (interrupted, "failed", "interrupted"),
    ] {
        let flight = pair.laptop.ended(&flight);
        assert_eq!(
            (&flight["state"], &flight["changes"]["paths"]),
            (&json!(state), &json!([file]))
        );
        pair.scout(&["apply", &handle(&flight)]).ok();
        assert_eq!(pair.here(&format!("cat {file}")), "1\n");
    }

    let (given_up, _) = started(&pair, "echo 1 > late");
    pair.mini.scout(&["node", "stop"]).ok();
    pair.laptop.scout(&["cancel", "--force", &given_up]);
    pair.mini.scout(&["node", "start"]).ok();
    wait_until("they come all the same", || {
        pair.scout(&["diff", &given_up]).stdout.contains("late")
    });
}

#[test]
fn a_crash_of_either_node_at_any_moment_loses_nothing_and_runs_nothing_twice() {
    let pair = Pair::new();
    let mut flights = Vec::new();
    for round in 0..16_u64 {
        pair.here(&format!("echo {round} > round"));
        let victim = [&pair.laptop, &pair.mini][round as usize % 2];
        let pid = victim.node_pid().unwrap();
        let flight = pair.send("cat round | tee -a ~/runs > seen");
        // Spread over the transfer, the checkout, the run and the way back.
        std::thread::sleep(std::time::Duration::from_millis(round * round));
        signal(pid, Signal::KILL);
        wait_until("the node is gone", || victim.node_pid() != Some(pid));
        victim.scout(&["node", "start"]).ok();
        flights.push(pair.completed(&flight));
    }
    pair.mini.scout(&["node", "stop"]).ok();
    for (round, flight) in flights.iter().enumerate() {
        assert!(pair.scout(&["diff", &handle(flight)]).ok().ends_with(&format!("\n+{round}\n")));
    }
    assert_eq!(pair.mini.read("runs"), pair.here("seq 0 15"));
}

#[test]
fn a_large_transfer_shows_its_progress_holds_up_no_other_ask_and_resumes() {
    const SIZE: u64 = 48 << 20;
    let pair = Pair::new();
    pair.run("true");
    let small = pair.laptop.project("small");
    let sum = pair.here(&format!("head -c {SIZE} /dev/urandom > big; cksum big"));
    let flight = pair.send("cksum big");
    let moving = |flight: Value| flight["transfer"]["bytes"].as_u64().map(|_| flight);
    let shown = wait_for("progress is shown", || moving(pair.laptop.flight(&flight)));
    assert!(shown["summary"].as_str().unwrap().contains("of 48.0 MiB"), "{shown:#}");
    let other =
        ["ask", "--project", small.to_str().unwrap(), "--on", "mini", "--harness", "echo", "hi"];
    assert_eq!(pair.laptop.scout(&other).ok(), "hi\n");

    pair.laptop.kill_node();
    let arrived = in_transit(&pair.mini);
    assert!((1..SIZE).contains(&arrived), "{arrived} bytes had arrived");
    pair.mini.kill_node();
    pair.laptop.scout(&["node", "start"]).ok();
    pair.mini.scout(&["node", "start"]).ok();
    wait_until("the rest arrives", || {
        let now = in_transit(&pair.mini);
        assert!(now >= arrived || now == 0, "it started again");
        now == 0
    });
    let flight = pair.completed(&flight);
    assert_eq!(said(&flight), sum);
    assert!(sent_bytes(&flight) > SIZE && sent_bytes(&pair.run("true")) < 1000);
    wait_until("no pack is left", || in_transit(&pair.laptop) == 0);
}

#[test]
fn code_that_cannot_come_fails_the_flight_and_says_why() {
    let pair = Pair::new();
    pair.mini.configure("[code]\nmax_mib = 1");
    pair.here("head -c 1100000 /dev/urandom > big");
    pair.ask("touch ~/ran", &[]).fails_with(&["the code was not taken", "limit of 1.0 MiB"]);
    pair.here("rm big");

    let flight =
        pair.laptop.ended(&pair.send("head -c 1100000 /dev/urandom > big; echo 1 > small"));
    assert_eq!(
        (&flight["reason"], &flight["output"]),
        (&json!("changes_stranded"), &json!("ok\n"))
    );
    assert_eq!(pair.follow_up(&flight, "rm big")["changes"]["paths"], json!(["small"]));

    pair.mini.scout(&["node", "stop"]).ok();
    pair.here("echo lost > lost");
    let flight = pair.send("touch ~/ran");
    shell(&pair.laptop, &pair.laptop.path(".openscout/node"), "rm -r code");
    pair.mini.scout(&["node", "start"]).ok();
    assert_eq!(pair.laptop.ended(&flight)["reason"], "refused");
    assert!(!pair.mini.path("ran").exists());
}

#[cfg(target_os = "linux")]
#[test]
fn a_terminal_gets_a_bar_while_changes_travel() {
    let pair = Pair::new();
    let flight = pair.send("head -c 48M /dev/urandom > big");
    let mut script = pair.laptop.program("script");
    script.args(["-qec", &format!("'{}' wait {flight}", env!("CARGO_BIN_EXE_scout")), "/dev/null"]);
    let wait = crate::support::Background::start(script);
    wait.wait_for_text("MiB of 48.0 MiB");
    let shown = wait.finish().ok();
    assert!(shown.contains("\r[#") && shown.contains("\r\x1b[KInvocation"), "{shown:?}");
    pair.mini.kill_node();
    pair.scout(&["apply", &flight]).ok();
    assert_eq!(fs::metadata(pair.vox.join("big")).unwrap().len(), 48 << 20);
}

#[test]
fn a_prune_keeps_changes_until_they_have_come_home() {
    let pair = Pair::new();
    let handle = pair.send("until [ -e ~/go ]; do sleep 0.02; done; echo new > new.txt");
    pair.laptop.reaches(&handle, "running");
    pair.laptop.scout(&["node", "stop"]).ok();
    pair.mini.write("go", "");
    pair.mini.ended(&handle);
    let prune = || pair.mini.json(&["prune", "--older-than", "0s"])["flights"] == 1;
    assert!(!prune());
    // With the report acknowledged and the changes perhaps still on their way.
    pair.laptop.scout(&["node", "start"]).ok();
    wait_until("it can go", prune);
    pair.completed(&handle);
    pair.scout(&["apply", &handle]).ok();
    assert_eq!(pair.here("cat new.txt"), "new\n");
}
