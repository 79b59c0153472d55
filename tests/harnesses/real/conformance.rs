//! What every harness must do, whatever its protocol.

use std::fs;

use super::{Rig, for_harnesses};
use crate::{
    harnesses::{answer, assert_failed, assert_holds, is_running, pid_in, supervisor},
    mock_model::{Cue, INPUT_TOKENS, OUTPUT_TOKENS},
};

macro_rules! conformance {
    ($($case:ident)+) => { $(for_harnesses!($case: claude codex opencode pi kimi);)+ };
}

conformance! {
    streams_and_answers
    resumes_in_a_new_process_or_says_that_the_session_is_lost
    runs_a_command_only_if_it_is_allowed
    cancels_a_running_command_and_goes_on
    fails_at_once_with_a_bad_key
    says_how_to_log_in
    takes_a_model_as_it_is_typed
}

fn streams_and_answers(harness: &'static str) {
    let rig = Rig::new(harness);
    let text = "Ça va \"très\" bien 😀";
    let ask = rig.ask(Cue::Hold(text.into()), &[]);
    rig.host.spawn(&["tail", &ask]).wait_for_text(text);
    assert_eq!(rig.host.flight(&ask)["state"], "running");

    rig.model.release();
    let flight = rig.host.ended(&ask);
    assert_eq!((answer(&flight), rig.model.requests().len()), (text, 1));
    assert_holds(
        &flight["executionResolution"]["model"]["observed"],
        rig.model.requests()[0].model(),
    );
    // Kimi reports none.
    if harness != "kimi" {
        let usage = &flight["usage"];
        assert!(usage["inputTokens"] == INPUT_TOKENS && usage["outputTokens"] == OUTPUT_TOKENS);
    }
}

fn resumes_in_a_new_process_or_says_that_the_session_is_lost(harness: &'static str) {
    let rig = Rig::new(harness);
    let first = rig.ask(Cue::Say("cold".into()), &[]);
    assert_eq!(answer(&rig.host.ended(&first)), "cold");
    let process = supervisor(&rig.host);
    assert_eq!(answer(&rig.follow_up(&first, Cue::Say("warm".into()))), "warm");
    assert_eq!(supervisor(&rig.host), process);

    rig.host.scout(&["down", &first]).ok();
    assert!(!is_running(process));
    assert_eq!(answer(&rig.follow_up(&first, Cue::Recall)), "recalled: cold, warm");

    rig.host.scout(&["down", &first]).ok();
    let transcripts = match harness {
        "claude" => ".claude/projects",
        "codex" => ".codex/sessions",
        "kimi" => ".kimi-code/sessions",
        "pi" => ".pi/agent/sessions",
        _ => ".local/share/opencode",
    };
    fs::remove_dir_all(rig.host.path(transcripts)).unwrap();
    assert_failed(&rig.follow_up(&first, Cue::Recall), "session_lost", "session lost");
    assert_eq!(rig.model.requests().len(), 3);
}

fn runs_a_command_only_if_it_is_allowed(harness: &'static str) {
    let rig = Rig::new(harness);
    let mut target = ["--to".to_owned(), "vox".to_owned()];
    for (verb, allowed) in [("deny", false), ("approve", true)] {
        let ask =
            rig.host.ask(&[&target[0], &target[1], &Cue::Shell("touch made".into()).prompt()]);
        let approval = rig.host.reaches(&ask, "waiting")["approvals"][0].take();
        assert_eq!(approval["kind"], "command");
        assert_holds(&approval["detail"], "touch made");
        assert!(!rig.project_has("made"));

        rig.host.scout(&[verb, &ask]).ok();
        let flight = rig.host.ended(&ask);
        answer(&flight);
        assert_eq!(rig.project_has("made"), allowed, "{flight:#}");
        assert_eq!(flight["denials"].as_array().unwrap().len(), usize::from(!allowed));
        assert!(rig.host.scout(&["tail", &ask]).ok().contains("touch made"));
        target = ["--ref".to_owned(), ask];
    }
}

fn cancels_a_running_command_and_goes_on(harness: &'static str) {
    let rig = Rig::new(harness);
    let first = rig.ask(Cue::Say("before".into()), &["--permissions", "full"]);
    let stubborn = rig.host.script("stubborn", "trap '' TERM; echo $$ > ~/command; exec sleep 600");
    let cue = Cue::Shell(format!("setsid --wait {}", stubborn.display()));
    let ask = rig.host.ask(&["--ref", &first, &cue.prompt()]);
    let command = pid_in(&rig.host, "command");

    rig.host.scout(&["cancel", &ask]).ok();
    assert_eq!(rig.host.ended(&ask)["state"], "cancelled");
    assert!(!is_running(command));
    assert_eq!(answer(&rig.follow_up(&first, Cue::Recall)), "recalled: before");
}

fn fails_at_once_with_a_bad_key(harness: &'static str) {
    let rig = Rig::with_key(harness, Some("expired"));
    let ask = rig.ask(Cue::Recall, &["--deadline", "45"]);
    assert_failed(&rig.host.ended(&ask), "logged_out", &format!("run `{harness} "));
}

fn says_how_to_log_in(harness: &'static str) {
    let rig = Rig::with_key(harness, None);
    let runtimes = rig.host.json(&["runtimes"]);
    let entry =
        runtimes["catalog"]["entries"].as_array().unwrap().iter().find(|it| it["name"] == harness);
    let readiness = &entry.unwrap()["readinessReport"];
    assert_eq!(readiness["state"], "installed", "{readiness:#}");
    let login = readiness["loginCommand"].as_str().unwrap();
    assert_failed(&rig.host.ended(&rig.ask(Cue::Recall, &[])), "logged_out", login);
}

fn takes_a_model_as_it_is_typed(harness: &'static str) {
    let rig = Rig::new(harness);
    let (flags, model): (&[&str], _) = match harness {
        "claude" => (&["--model", "sonnet-5.6", "--effort", "low"], "claude-sonnet-5-6"),
        "codex" => (&["--model", "5.5", "--effort", "low"], "gpt-5.5"),
        "pi" => (&["--model", "mock-2-5", "--effort", "low"], "mock-2.5"),
        _ => (&["--model", "Mock-2.5"], "mock-2.5"),
    };
    let first = rig.ask(Cue::Say("chosen".into()), flags);
    let cold = rig.host.ended(&first);
    rig.host.scout(&["down", &first]).ok();
    let resumed = rig.follow_up(&first, Cue::Say("chosen".into()));

    for flight in [cold, resumed] {
        assert_eq!(answer(&flight), "chosen");
        let resolution = &flight["executionResolution"];
        assert_eq!(resolution["model"]["drift"], "match", "{resolution:#}");
        assert_eq!(resolution["reasoningEffort"]["observed"] == "low", flags.contains(&"low"));
    }
    let requests = rig.model.requests();
    assert_eq!(requests.iter().map(|it| it.model()).collect::<Vec<_>>(), [model; 2]);
}
