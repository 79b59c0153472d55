//! A power cut, as the next boot finds it: worktrees marked by another boot, with truncated files.

use rustix::process::Signal;
use serde_json::json;

use super::{Pair, said, shell};
use crate::{
    harnesses::{assert_failed, pid_in},
    support::{is_running, signal, wait_until},
};

const CHECKOUT: &str = "cd .openscout/node/code/*/worktrees/*/vox";
const BEFORE_THE_SYNC: &str = "echo earlier-boot 1 > ../written; : > a.txt";
const AFTER_THE_SYNC: &str = "echo earlier-boot 1 | tee ../written > ../synced";

fn in_checkout(pair: &Pair, script: &str) -> String {
    shell(&pair.mini, &pair.mini.path(""), &format!("{CHECKOUT}; {script}"))
}

/// Returns the ref of a run that has made the file `new` and goes on.
fn working(pair: &Pair) -> String {
    let flight = pair.send("echo 1 > new; echo $PPID > ~/supervisor; exec sleep 600");
    pid_in(&pair.mini, "supervisor");
    flight
}

fn cut_off(pair: &Pair, aftermath: &str) {
    let supervisor = pid_in(&pair.mini, "supervisor");
    pair.mini.kill_node();
    signal(supervisor, Signal::KILL);
    wait_until("the supervisor is gone", || !is_running(supervisor));
    in_checkout(pair, aftermath);
    pair.mini.scout(&["node", "start"]).ok();
}

#[test]
fn files_that_were_not_synced_are_set_aside_and_pass_for_no_change() {
    let pair = Pair::new();
    let flight = working(&pair);
    cut_off(&pair, BEFORE_THE_SYNC);
    let flight = pair.laptop.ended(&flight);
    assert_eq!(flight["reason"], "interrupted");
    assert_eq!(
        (&flight["changes"]["files"], &flight["changes"]["left"]),
        (&json!(0), &json!(["../before.restart/"]))
    );
    assert_eq!(
        in_checkout(&pair, "wc -l < a.txt | xargs; cat ../before.restart/vox/new"),
        "30\n1\n"
    );
}

#[test]
fn a_worktree_is_synced_soon_and_then_its_changes_outlive_a_restart() {
    let pair = Pair::new();
    let flight = working(&pair);
    pair.mini.scout(&["node", "restart"]).ok();
    wait_until("it is synced", || {
        in_checkout(&pair, "cmp -s ../written ../synced; echo $?") == "0\n"
    });
    cut_off(&pair, AFTER_THE_SYNC);
    let changes = pair.laptop.ended(&flight)["changes"].take();
    assert_eq!((&changes["paths"], &changes["left"]), (&json!(["new"]), &json!([])));
}

#[test]
fn a_resting_worktree_that_was_not_synced_serves_no_later_turn() {
    let pair = Pair::new();
    let first = pair.run("echo 1 > new");
    pair.mini.scout(&["node", "stop"]).ok();
    in_checkout(&pair, BEFORE_THE_SYNC);
    pair.mini.scout(&["node", "start"]).ok();
    pair.assert_mirrored();
    let again = pair.follow_up(&first, "cat new");
    assert_eq!((said(&again), &again["changes"]["paths"]), ("1\n", &json!(["new"])));
}

#[test]
fn a_run_that_finished_unheard_before_a_reboot_does_not_pass_for_complete() {
    for aftermath in [BEFORE_THE_SYNC, AFTER_THE_SYNC] {
        let pair = Pair::new();
        let flight = pair.send("echo $PPID > ~/supervisor; until [ -e ~/go ]; do sleep 0.02; done");
        let supervisor = pid_in(&pair.mini, "supervisor");
        pair.mini.kill_node();
        pair.mini.write("go", "");
        wait_until("the supervisor has left", || !is_running(supervisor));
        in_checkout(&pair, aftermath);
        pair.mini.date_flights_before_a_reboot();
        pair.mini.scout(&["node", "start"]).ok();
        let flight = pair.laptop.ended(&flight);
        assert_failed(&flight, "interrupted", "may be missing or cut short");
        assert_eq!(flight["output"], "ok\n");
    }
}
