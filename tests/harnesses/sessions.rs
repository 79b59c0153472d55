//! Choosing a runtime, and the sessions that hold one.

use serde_json::json;

use super::{answer, fakes, host, is_running, pid_in};
use crate::support::{Host, Run, wait_until};

#[test]
fn a_runtime_can_be_spelled_in_many_ways_and_reaches_the_harness() {
    let host = host();
    fakes::claude(&host, "result ok");
    host.configure("[profile.Reviewer]\nharness = \"claude\"\nmodel = \"opus\"\neffort = \"high\"");
    let spellings: [&[&str]; 6] = [
        &["Opus", "high", "the prompt"],
        &["opus", "with", "high", "effort", "to", "the", "prompt"],
        &["claude/opus/high", "the prompt"],
        &["--profile", "reviewer", "the prompt"],
        &["--to", "vox.profile:reviewer", "the prompt"],
        &["@vox?opus", "--effort", "High", "the prompt"],
    ];
    for spelling in spellings {
        let mut command = host.command(&[&["--json", "ask"], spelling].concat());
        let flight = Run::from(command.current_dir(host.path("dev/vox")).output().unwrap()).json()
            ["flight"]
            .take();
        assert_eq!((answer(&flight), &flight["title"]), ("ok", &json!("the prompt")));
        assert_eq!(flight["executionResolution"]["reasoningEffort"]["requested"], "high");
        let started = host.read("starts").to_lowercase();
        assert!(started.ends_with("--model=opus --effort=high\n"), "{spelling:?}: {started}");
    }
    assert_eq!(host.scout(&["ask", "--to", "vox#echo", "Opus", "high", "x"]).ok(), "Opus high x\n");
}

#[test]
fn a_named_session_is_reached_from_any_node_until_it_is_taken_down() {
    let (mini, laptop) = (host(), Host::new("laptop"));
    fakes::claude(&mini, "result $$");
    laptop.join(&mini);
    let session = mini.json(&["up", "./dev/vox", "--name", "Main Work"])["sessionId"].take();
    let warm = pid_in(&mini, "harness");
    assert!(mini.scout(&["ps"]).ok().contains("target:main-work"));
    let first = laptop.ask(&["--to", "target:main-work", "x"]);
    assert_eq!(answer(&laptop.ended(&first)), warm.to_string());
    mini.scout(&["up", "vox#echo", "--name", "main-work"]).fails_with(&["another session"]);

    assert_eq!(mini.json(&["restart"])["restarted"][0]["sessionId"], session);
    assert!(!is_running(warm));
    for target in [format!("session:{}", session.as_str().unwrap()), "s:claude:first".into()] {
        let flight = laptop.ended(&laptop.ask(&["--to", &target, "x"]));
        assert_eq!(answer(&flight), pid_in(&mini, "harness").to_string());
    }
    assert!(mini.read("starts").ends_with("--resume=first\n"));

    mini.scout(&["down", "main-work"]).ok();
    assert_eq!(mini.json(&["ps"]), json!([]));
    laptop.scout(&["ask", "--to", "target:main-work", "x"]).fails_with(&["session lost"]);
    assert_eq!(laptop.json(&["ask", "--ref", &first, "x"])["flight"]["sessionId"], session);
}

#[test]
fn only_as_many_idle_sessions_keep_a_process_as_may_run() {
    let host = host();
    fakes::claude(&host, "result ok");
    host.configure("[workers]\nmax = 2");
    (0..5).for_each(|_| drop(host.scout(&["ask", "--to", "vox", "x"]).ok()));
    wait_until("two are left", || host.json(&["ps"]).as_array().unwrap().len() == 2);
}

#[test]
fn runtimes_reports_on_another_node() {
    let (mini, laptop) = (host(), Host::new("laptop"));
    fakes::claude(&mini, "result ok");
    laptop.join(&mini);
    let state = |report: &serde_json::Value, name: &str| {
        let entries = report["catalog"]["entries"].as_array().unwrap();
        entries.iter().find(|entry| entry["name"] == name).unwrap()["readinessReport"]["state"]
            .clone()
    };
    let (here, there) = (laptop.json(&["runtimes"]), laptop.json(&["runtimes", "--on", "mini"]));
    assert_eq!(
        [state(&here, "claude"), state(&there, "claude"), state(&there, "echo")],
        ["missing", "ready", "ready"]
    );
    mini.scout(&["node", "stop"]).ok();
    laptop.scout(&["runtimes", "--on", "mini"]).fails_with(&["mini cannot be reached"]);
}
