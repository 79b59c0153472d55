//! What only some harnesses can do, or must be kept from doing.

use std::io::{Read, Write};

use serde_json::json;

use super::{Rig, for_harnesses};
use crate::{
    harnesses::{answer, assert_failed, assert_holds},
    mock_model::Cue,
    support::{Run, wait_until},
};

for_harnesses!(read_only_mode_changes_nothing: claude codex pi);
fn read_only_mode_changes_nothing(harness: &'static str) {
    let rig = Rig::new(harness);
    let approved = json!({"permissions": {"allow": ["Bash", "Write"]}});
    rig.host.write(".claude/settings.json", approved.to_string());
    let ask = rig.ask(Cue::Shell("touch made".into()), &["--permissions", "read-only"]);
    let flight = rig.host.ended(&ask);
    let refusal = if harness == "codex" { "Read-only file system" } else { "I have no shell" };
    assert!(answer(&flight).contains(refusal) && !rig.project_has("made"), "{flight:#}");
}

for_harnesses!(edit_mode_frees_the_project_and_nothing_else: claude opencode pi kimi);
fn edit_mode_frees_the_project_and_nothing_else(harness: &'static str) {
    let rig = Rig::new(harness);
    let inside = rig.ask(write(&rig, "dev/vox/made"), &["--permissions", "edit"]);
    answer(&rig.host.ended(&inside));
    assert_eq!(rig.host.read("dev/vox/made"), "new text");

    let outside = rig.host.ask(&["--ref", &inside, &write(&rig, "outside/made").prompt()]);
    assert_holds(&rig.host.reaches(&outside, "waiting")["approvals"][0]["detail"], "outside");
    rig.host.scout(&["cancel", &outside]).ok();
    assert_eq!(rig.host.ended(&outside)["state"], "cancelled");
    assert!(!rig.host.path("outside/made").exists());
}

for_harnesses!(ask_mode_shows_the_exact_edit: claude codex opencode pi);
fn ask_mode_shows_the_exact_edit(harness: &'static str) {
    let rig = Rig::new(harness);
    let ask = rig.ask(write(&rig, "dev/vox/made"), &["--permissions", "ask"]);
    let approval = rig.host.reaches(&ask, "waiting")["approvals"][0].take();
    assert_eq!(approval["kind"], "edit", "{approval:#}");
    assert_holds(&approval["detail"], "vox/made");
    assert_holds(&approval["detail"], "new text");
    assert!(!rig.project_has("made"));
    rig.host.scout(&["approve", &ask]).ok();
    answer(&rig.host.ended(&ask));
    assert_eq!(rig.host.read("dev/vox/made").trim_end(), "new text");
}

for_harnesses!(a_question_gets_its_answer: claude kimi);
fn a_question_gets_its_answer(harness: &'static str) {
    let rig = Rig::new(harness);
    let options = ["Red", "Blue"].map(|label| json!({"label": label, "description": "A colour"}));
    let question = json!({"question": "Which?", "header": "Colour", "options": options});
    let ask = rig.ask(Cue::Tool("AskUserQuestion".into(), json!({"questions": [question]})), &[]);
    let asked = rig.host.reaches(&ask, "waiting")["approvals"][0].take();
    assert!(asked["kind"] == "question" && asked["title"] == "Which?", "{asked:#}");
    assert_eq!(asked["options"], json!(["Red", "Blue"]));
    rig.host.scout(&["answer", &ask, "Blue"]).ok();
    assert!(answer(&rig.host.ended(&ask)).contains("Blue"));
}

for_harnesses!(a_rate_limit_is_shown: claude pi kimi);
fn a_rate_limit_is_shown(harness: &'static str) {
    let rig = Rig::new(harness);
    let ask = rig.ask(Cue::Refuse(429), &[]);
    wait_until("the rate limit is shown", || {
        let summary = rig.host.flight(&ask)["summary"].to_string();
        summary.contains("running") && summary.replace('_', " ").contains("rate limit")
    });
}

for_harnesses!(a_providers_error_fails_the_turn: claude codex opencode pi kimi);
fn a_providers_error_fails_the_turn(harness: &'static str) {
    let rig = Rig::new(harness);
    assert_failed(
        &rig.host.ended(&rig.ask(Cue::Refuse(400), &[])),
        "harness_failed",
        "Bad Request",
    );
}

for_harnesses!(no_port_answers_without_a_password: claude codex opencode pi kimi);
fn no_port_answers_without_a_password(harness: &'static str) {
    let rig = Rig::new(harness);
    answer(&rig.host.ended(&rig.ask(Cue::Recall, &[])));
    let listing = Run::from(rig.host.program("ss").arg("-Hltn").output().unwrap()).ok();
    let listeners = listing.lines().map(|line| line.split_whitespace().nth(3).unwrap());
    let own: Vec<_> = listeners.filter(|address| !rig.model.url().ends_with(address)).collect();
    assert_eq!(own.len(), usize::from(harness == "opencode"), "{listing}");
    for address in own {
        let mut port = rig.machine.enter(|| std::net::TcpStream::connect(address).unwrap());
        port.write_all(b"GET /session HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        let mut status = [0; 12];
        port.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 401");
    }
}

for_harnesses!(no_provider_is_used_that_the_user_did_not_choose: opencode);
fn no_provider_is_used_that_the_user_did_not_choose(harness: &'static str) {
    let rig = Rig::with_key(harness, None);
    // With a key for another provider and no default model, OpenCode prefers its own service.
    rig.host.configure("[harness.opencode]\nenv.ANTHROPIC_API_KEY = \"dummy\"");
    let flight = rig.host.ended(&rig.ask(Cue::Recall, &[]));
    assert_failed(&flight, "harness_failed", "free hosted model");
}

for_harnesses!(a_sandbox_that_blocks_the_socket_is_named: codex);
fn a_sandbox_that_blocks_the_socket_is_named(harness: &'static str) {
    let rig = Rig::new(harness);
    let node = rig.host.node_pid();
    let who = Cue::Shell(format!("{} who", env!("CARGO_BIN_EXE_scout")));
    let flight = rig.host.ended(&rig.ask(who, &["--permissions", "edit"]));
    assert!(answer(&flight).contains("sandbox"), "{flight:#}");
    assert_eq!(rig.host.node_pid(), node);
}

/// Has the harness write "new text" to `file` under HOME.
fn write(rig: &Rig, file: &str) -> Cue {
    let path = rig.host.path(file);
    let (tool, field) = match rig.harness {
        "claude" => ("Write", "file_path"),
        "kimi" => ("Write", "path"),
        "opencode" => ("write", "filePath"),
        "pi" => ("write", "path"),
        _ => {
            let patch = format!("*** Add File: {}\n+new text", path.display());
            return Cue::Shell(format!(
                "apply_patch <<'P'\n*** Begin Patch\n{patch}\n*** End Patch\nP"
            ));
        }
    };
    Cue::Tool(tool.into(), json!({field: path, "content": "new text"}))
}

for_harnesses!(an_effort_that_the_model_lacks_is_refused_before_the_prompt: codex);
fn an_effort_that_the_model_lacks_is_refused_before_the_prompt(harness: &'static str) {
    let rig = Rig::new(harness);
    let ask = rig.ask(Cue::Shell("touch made".into()), &["--model", "5.5", "--effort", "ultra"]);
    let flight = rig.host.ended(&ask);
    assert_eq!(flight["reason"], "refused", "{flight:#}");
    assert_holds(&flight["error"], "gpt-5.5 does not take the effort ultra");
}
