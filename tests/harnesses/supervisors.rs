//! What a supervisor promises about sizes, memory and its own life.

use std::fs;

use rustix::process::Signal;

use super::{answer, assert_failed, fakes, host, is_running, pid_in, ps, supervisor};
use crate::support::{Run, signal, wait_for, wait_until};

const MIB: usize = 1 << 20;

fn resident_bytes(pid: u64) -> usize {
    ps(pid, "rss").parse::<usize>().unwrap() << 10
}

#[test]
fn sixteen_mebibytes_pass_whole_both_ways() {
    let host = host();
    host.harness("cat", "exec cat");
    let prompt = "0123456789 \"é\"\n".repeat(MIB);
    assert_eq!(prompt.len(), 16 * MIB);
    let file = host.write("prompt", &prompt);
    let ask = host.ask(&["--to", "vox#cat", "--prompt-file", file.to_str().unwrap()]);
    assert!(answer(&host.ended(&ask)).trim_end() == prompt.trim_end());
}

#[test]
fn a_flood_of_any_encoding_leaves_memory_and_disk_bounded() {
    let host = host();
    let flood = "printf 'caf\\351 '; yes 0123456789abcdef | head -c 150000000
        yes | head -c 20000000 >&2
        echo $PPID > ~/supervisor; until [ -e ~/go ]; do sleep 0.02; done";
    host.harness("flood", flood);
    let ask = host.ask(&["--to", "vox#flood", "x"]);
    assert!(resident_bytes(pid_in(&host, "supervisor")) < 96 * MIB);
    let session = host.flight(&ask)["sessionId"].take();
    let spool = host.path(".openscout/node/workers").join(session.as_str().unwrap());
    let files = fs::read_dir(spool).unwrap().filter_map(|file| file.unwrap().metadata().ok());
    assert!(files.map(|file| file.len() as usize).sum::<usize>() < 11 * MIB);

    host.write("go", "");
    let flight = host.ended(&ask);
    let answer = answer(&flight);
    assert!(answer.starts_with("caf\u{fffd} 0123") && answer.ends_with("[truncated by Scout]"));
    assert_eq!(answer.len(), 32 * MIB);
}

#[test]
fn an_endless_line_fails_the_turn_and_not_the_machine() {
    let host = host();
    fakes::claude(&host, "cat /dev/zero");
    assert_failed(
        &host.ended(&host.ask(&["--to", "vox", "x"])),
        "harness_failed",
        "a line of over",
    );
    assert!(!is_running(pid_in(&host, "harness")));
}

#[test]
fn a_warm_harness_takes_the_first_turn_and_an_idle_one_is_released() {
    let host = host();
    fakes::claude(&host, "result $$");
    host.scout(&["up", "vox", "--name", "warm"]).ok();
    let (harness, supervisor) = (pid_in(&host, "harness"), supervisor(&host));
    host.configure("[workers]\nidle = \"100ms\"");
    let flight = host.ended(&host.ask(&["--to", "target:warm", "x"]));
    assert_eq!(answer(&flight), harness.to_string());
    wait_until("both have exited", || !is_running(harness) && !is_running(supervisor));
}

#[test]
fn a_turn_cut_off_by_a_shutdown_says_so_and_its_session_goes_on() {
    for shutdown in [Signal::TERM, Signal::KILL] {
        let host = host();
        fakes::claude(&host, "if [ -e ~/go ]; then result Continued; else say Working; fi");
        let ask = host.ask(&["--to", "vox", "x"]);
        host.spawn(&["tail", &ask]).wait_for_text("Working");
        let supervisor = supervisor(&host);
        host.kill_node();
        signal(supervisor, shutdown);
        wait_until("the supervisor is gone", || !is_running(supervisor));

        assert_failed(&host.ended(&ask), "interrupted", "--ref");
        host.write("go", "");
        assert_eq!(answer(&host.ended(&host.ask(&["--ref", &ask, "x"]))), "Continued");
        assert!(host.read("starts").ends_with("--resume=first\n"));
    }
}

#[test]
fn a_spare_supervisor_takes_the_next_session_and_may_die_or_lose_its_node() {
    let host = host();
    host.harness("parent", "echo $PPID");
    let run = || answer(&host.ended(&host.ask(&["--to", "vox#parent", "x"]))).trim().to_owned();
    let node = host.node_pid().unwrap().to_string();
    let mut known = vec![run()];
    let mut spare = || {
        let spare = wait_for("a spare waits", || {
            let children = host.program("pgrep").args(["-P", &node, "-f", "supervise"]).output();
            let children = Run::from(children.unwrap()).stdout;
            children.lines().map(str::to_owned).find(|pid| !known.contains(pid))
        });
        known.push(spare.clone());
        spare
    };
    assert_eq!(spare(), run());

    let doomed = spare().parse().unwrap();
    signal(doomed, Signal::KILL);
    wait_until("it is gone", || !is_running(doomed));
    let (last, mut next) = (run(), spare());
    if next == last {
        next = spare();
    }
    host.kill_node();
    wait_until("the spare is gone", || !is_running(next.parse().unwrap()));
}

/// The node has heard nothing of the turn, and its spool is gone, as it may be after a power cut.
#[test]
fn a_turn_that_left_no_trace_is_started_again_only_within_the_same_boot() {
    for reboots in [false, true] {
        let host = host();
        host.script("claude", "echo $$ > ~/harness; exec sleep 600");
        let ask = host.ask(&["--to", "vox", "--model", "opus", "x"]);
        let (harness, supervisor) = (pid_in(&host, "harness"), supervisor(&host));
        host.kill_node();
        signal(supervisor, Signal::TERM);
        wait_until("both are gone", || !is_running(supervisor) && !is_running(harness));
        fs::remove_dir_all(host.path(".openscout/node/workers")).unwrap();
        fakes::claude(&host, "result Ran");

        if reboots {
            host.date_flights_before_a_reboot();
            assert_failed(&host.ended(&ask), "interrupted", "not started again");
            assert_eq!(host.read("starts"), "");
        } else {
            assert_eq!(answer(&host.ended(&ask)), "Ran");
        }
    }
}

#[test]
fn a_result_waits_in_the_spool_for_a_node_that_is_down() {
    let host = host();
    host.harness(
        "gated",
        "echo $PPID >> ~/supervisor; until [ -e ~/go ]; do sleep 0.02; done; echo Done",
    );
    let ask = host.ask(&["--to", "vox#gated", "x"]);
    let supervisor = pid_in(&host, "supervisor");
    host.kill_node();
    host.write("go", "");
    wait_until("the supervisor has left", || !is_running(supervisor));
    assert_eq!(answer(&host.ended(&ask)), "Done\n");
    assert_eq!(host.read("supervisor").lines().count(), 1);
    assert_eq!(host.scout(&["tail", &ask]).ok(), "Done\n");
}

#[test]
fn an_upgrade_costs_neither_a_running_turn_nor_the_next() {
    let host = host();
    host.harness("gated", "echo run >> ~/runs; until [ -e ~/go ]; do sleep 0.02; done; echo Done");
    let install = host.script("upgrade", "cp $SCOUT ~/new && mv ~/new ~/scout && ~/scout \"$@\"");
    let upgrade =
        |args: &[&str]| Run::from(host.program(&install).args(args).output().unwrap()).ok();
    upgrade(&["node", "restart"]);
    let running = host.ask(&["--to", "vox#gated", "x"]);
    host.reaches(&running, "running");

    upgrade(&["--version"]);
    assert_eq!(answer(&host.ended(&host.ask(&["--to", "vox#echo", "old node"]))), "old node");
    upgrade(&["node", "restart"]);
    host.write("go", "");
    assert_eq!((answer(&host.ended(&running)), &*host.read("runs")), ("Done\n", "run\n"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_worker_inherits_no_descriptor_and_leaves_no_zombie() {
    let host = host();
    host.scout(&["node", "stop"]).ok();
    let turn = "(sleep 0.1 & echo $! > ~/orphan); [ -e /proc/self/fd/7 ] || result Closed";
    fakes::claude(&host, &format!("{turn}; [ -e /proc/self/fd/7 ] && result Open"));
    let start = host.script("start", "exec 7< /dev/null; $SCOUT node start");
    assert!(host.program(start).output().unwrap().status.success());

    assert_eq!(answer(&host.ended(&host.ask(&["--to", "vox", "x"]))), "Closed");
    let orphan = pid_in(&host, "orphan");
    wait_until("the orphan is reaped", || ps(orphan, "stat").is_empty());
    assert!(is_running(supervisor(&host)));
}
