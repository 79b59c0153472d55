//! Failures that users of other agent brokers have reported, each with a scripted harness.

use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::{answer, assert_failed, assert_holds, fakes, host, is_running, pid_in, supervisor};
use crate::support::{Background, Host, signal, wait_until};

const ASKS_TO_DELETE: &str = "ask a 'rm -r build'; verdict; result $behavior";

#[test]
fn a_permission_prompt_shows_on_the_askers_node_and_the_first_answer_wins() {
    let (mini, laptop) = (host(), Host::new("laptop"));
    fakes::claude(&mini, ASKS_TO_DELETE);
    laptop.join(&mini);
    wait_until("the laptop lists vox", || laptop.scout(&["who"]).ok().contains("vox"));
    let ask = laptop.ask(&["--to", "vox.node:mini", "x"]);
    assert_eq!(laptop.reaches(&ask, "waiting")["approvals"][0]["detail"], "rm -r build");
    assert!(laptop.scout(&["status", "--blocked"]).ok().contains(&ask["ref:".len()..]));
    laptop.scout(&["approve", &ask]).ok();
    assert_eq!(mini.scout(&["deny", &ask]).code, Some(1));
    assert_eq!(answer(&laptop.ended(&ask)), "allow");
}

#[test]
fn a_permission_prompt_that_expires_is_denied() {
    let host = host();
    host.configure("[workers]\napproval_timeout = \"200ms\"");
    fakes::claude(&host, ASKS_TO_DELETE);
    let flight = host.ended(&host.ask(&["--to", "vox", "x"]));
    assert_eq!(answer(&flight), "deny");
    assert_holds(&flight["denials"][0], "rm -r build (not answered in time)");
}

#[test]
fn a_pending_permission_prompt_outlives_the_node() {
    let host = host();
    fakes::claude(&host, ASKS_TO_DELETE);
    let ask = host.ask(&["--to", "vox", "x"]);
    host.reaches(&ask, "waiting");
    host.kill_node();
    host.reaches(&ask, "waiting");
    host.scout(&["approve", &ask]).ok();
    assert_eq!(answer(&host.ended(&ask)), "allow");
    assert_eq!(host.read("starts").lines().count(), 1);
}

#[test]
fn a_success_after_denials_lists_each_once() {
    let host = host();
    let denials =
        r#"[{"tool_name":"Bash","tool_use_id":"a"},{"tool_name":"Write","tool_use_id":"b"}]"#;
    fakes::claude(
        &host,
        &format!("ask a make; verdict; result Done ',\"permission_denials\":{denials}'"),
    );
    let ask = host.ask(&["--to", "vox", "x"]);
    host.reaches(&ask, "waiting");
    host.scout(&["deny", &ask]).ok();
    let flight = host.ended(&ask);
    assert_eq!((answer(&flight), flight["denials"].as_array().unwrap().len()), ("Done", 2));
    assert_holds(&flight["denials"][0], "Bash: make");
    assert_holds(&flight["denials"][1], "Write");
}

#[test]
fn an_exit_without_a_result_is_not_completed() {
    let host = host();
    fakes::claude(&host, "say 'Working on it'; exit 0");
    host.harness("mute", "exit 0");
    for agent in ["vox#claude", "vox#mute"] {
        assert_failed(
            &host.ended(&host.ask(&["--to", agent, "x"])),
            "no_result",
            "without a result",
        );
    }
}

#[test]
fn a_harness_that_will_not_exit_completes_at_once_and_is_reaped() {
    let host = host();
    host.configure("[workers]\nidle = 0");
    fakes::claude(&host, "result Done; exec sleep 600");
    host.harness("lingering", "sleep 600 & echo $! > ~/leftover; echo Done");
    for (agent, pid_file) in [("vox#claude", "harness"), ("vox#lingering", "leftover")] {
        assert_eq!(answer(&host.ended(&host.ask(&["--to", agent, "x"]))).trim(), "Done");
        let pid = pid_in(&host, pid_file);
        wait_until("the harness is reaped", || !is_running(pid));
    }
}

#[test]
fn a_silent_harness_shows_as_stalled_and_can_be_cancelled() {
    let host = host();
    host.script("claude", "echo $$ > ~/before-start; exec sleep 600");
    host.harness("silent", "echo $$ > ~/in-turn; exec sleep 600");
    let asks = ["vox#claude", "vox#silent"].map(|agent| host.ask(&["--to", agent, "x"]));
    for (ask, pid_file) in asks.iter().zip(["before-start", "in-turn"]) {
        wait_until("the silence is shown", || {
            host.flight(ask)["summary"].as_str().unwrap().contains("no output for")
        });
        host.scout(&["cancel", ask]).ok();
        assert_eq!(host.ended(ask)["state"], "cancelled");
        assert!(!is_running(pid_in(&host, pid_file)));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_cancel_stops_a_grandchild_that_hides_and_ignores_sigterm() {
    let host = host();
    let hider = "trap '' TERM; echo $$ > $1; while :; do sleep 1; done";
    let hider = host.script("hider", hider);
    host.harness("parent", &format!("(env -i setsid {hider:?} ~/grandchild &); exec sleep 600"));
    let ask = host.ask(&["--to", "vox#parent", "x"]);
    let grandchild = pid_in(&host, "grandchild");

    let start = Instant::now();
    host.scout(&["cancel", &ask]).ok();
    assert_eq!(host.ended(&ask)["state"], "cancelled");
    assert!(!is_running(grandchild) && start.elapsed() < Duration::from_secs(10));
}

#[test]
fn a_dead_supervisors_harness_is_stopped_and_a_bystander_is_not() {
    let host = host();
    host.harness("slow", "echo run >> ~/runs; echo $$ > ~/harness; exec sleep 600");
    let mut sleep = host.program("sleep");
    sleep.arg("600");
    let bystander = Background::start(sleep);
    let ask = host.ask(&["--to", "vox#slow", "x"]);
    let session = host.reaches(&ask, "running")["sessionId"].take();
    let (harness, supervisor) = (pid_in(&host, "harness"), supervisor(&host));

    host.scout(&["node", "stop"]).ok();
    signal(supervisor, Signal::KILL);
    wait_until("the supervisor is gone", || !is_running(supervisor));
    let lock = format!(".openscout/node/workers/{}/lock", session.as_str().unwrap());
    assert!(host.path(&lock).exists());
    host.write(&lock, bystander.pid().to_string());

    assert_failed(&host.ended(&ask), "interrupted", "not started again");
    assert!(!is_running(harness) && is_running(bystander.pid()));
    assert_eq!(host.read("runs"), "run\n");
}

#[test]
fn a_harness_runs_from_the_path_saved_at_setup_without_its_parents_markers() {
    let mut host = Host::on_loopback("mini");
    host.project("vox");
    std::os::unix::fs::symlink("/bin/sh", host.write("managed/.keep", "").with_file_name("lang"))
        .unwrap();
    let report = "echo ${CLAUDECODE-} ${CODEX_THREAD_ID-} ${TMUX-} $PROVIDER_KEY $FROM_CONFIG";
    host.script("tool", &format!("exec lang -c '{report}'"));
    host.configure(
        "[harness.tool]\nkind = \"command\"\ncommand = [\"tool\"]\nenv.FROM_CONFIG = \"set\"",
    );
    let saved =
        format!("{}:{}:/usr/bin:/bin", host.path("bin").display(), host.path("managed").display());
    host.set_env("PATH", &saved);
    host.set_up();
    host.scout(&["node", "stop"]).ok();

    host.set_env("PATH", "/usr/bin:/bin");
    for name in ["CLAUDECODE", "CODEX_THREAD_ID", "TMUX"] {
        host.set_env(name, "parent");
    }
    host.set_env("PROVIDER_KEY", "kept");
    host.scout(&["ask", "--to", "vox#kimi", "x"]).fails_with(&["not installed", "npm install"]);
    assert_eq!(answer(&host.ended(&host.ask(&["--to", "vox#tool", "x"]))), "kept set\n");
}

#[test]
fn a_follow_up_after_a_crash_resumes_that_session_or_says_that_it_is_lost() {
    let host = host();
    fakes::claude(&host, "[ -e ~/crashed ] || { touch ~/crashed; kill -9 $$; }; result Again");
    let first = host.ask(&["--to", "vox", "x"]);
    assert_failed(&host.ended(&first), "harness_failed", "SIGKILL");
    assert_eq!(answer(&host.ended(&host.ask(&["--ref", &first, "x"]))), "Again");
    assert!(host.read("starts").lines().nth(1).unwrap().ends_with("--resume=first"));

    host.configure("[harness.claude]\nenv.SESSION = \"a-fresh-one\"");
    for _ in 0..2 {
        assert_failed(
            &host.ended(&host.ask(&["--ref", &first, "x"])),
            "session_lost",
            "session lost",
        );
    }
}

#[test]
fn a_worker_that_restarts_its_node_is_run_once_and_leaves_the_node_running() {
    let host = host();
    host.harness(
        "restarter",
        "echo $PPID >> ~/supervisor; $SCOUT node restart >&2; echo Restarted",
    );
    let old_node = host.node_pid();
    let ask = host.ask(&["--to", "vox#restarter", "x"]);
    let supervisor = pid_in(&host, "supervisor");
    wait_until("its supervisor has come and gone", || !is_running(supervisor));

    let new_node = host.node_pid();
    assert!(new_node.is_some() && new_node != old_node);
    assert_eq!(answer(&host.ended(&ask)), "Restarted\n");
    assert_eq!(host.read("supervisor").lines().count(), 1);
}
