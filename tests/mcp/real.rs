//! The real harnesses as Scout's clients: as workers, and started by hand in a terminal.

use serde_json::{Value, json};

use super::{live_sessions, text, wakeable_session};
use crate::{
    harnesses::real::{Rig, for_harnesses},
    mock_model::{Cue, KEY},
    support::{Run, Tmux, wait_for, wait_until},
};

fn tool(harness: &str, name: &str, input: Value) -> Cue {
    let prefix = if harness == "opencode" { "scout_" } else { "mcp__scout__" };
    Cue::Tool(format!("{prefix}{name}"), input)
}

for_harnesses!(a_worker_hands_work_on_unprompted: claude codex opencode pi kimi);
fn a_worker_hands_work_on_unprompted(harness: &'static str) {
    let rig = Rig::new(harness);
    rig.host.harness("upper", "tr a-z A-Z");
    let cue = tool(harness, "ask", json!({"to": "vox#upper", "body": "handed on", "wait": true}));
    let first = rig.ask(cue.clone(), &[]);
    let check = |ask: &str| {
        let flight = rig.host.reaches(ask, "completed");
        assert!(text(&rig.host.ended(ask)["output"]).contains("HANDED ON"), "{flight:#}");
        let child = rig.host.flight(text(&flight["descendants"][0]["flightId"]));
        assert!(child["requesterId"] == "vox.main.mini" && child["ancestry"][0] == flight["id"]);
    };
    check(&first);
    assert!(live_sessions(&rig.host).is_empty());

    // A resumed session has the tools too, and the user's own entry does not displace them.
    rig.host.scout(&["down", "--all"]).ok();
    if ["claude", "codex", "opencode"].contains(&harness) {
        rig.host.scout(&["mcp", "install", "--host", harness]).ok();
    }
    check(&rig.host.ask(&["--ref", &first, &cue.prompt()]));
}

for_harnesses!(a_read_only_worker_cannot_ask_for_more: claude codex);
fn a_read_only_worker_cannot_ask_for_more(harness: &'static str) {
    let rig = Rig::new(harness);
    let cue = tool(harness, "ask", json!({"to": "vox", "body": "x", "permissions": "full"}));
    let flight = rig.host.ended(&rig.ask(cue, &["--permissions", "read-only"]));
    assert!(text(&flight["output"]).contains("read-only"), "{flight:#}");
    assert_eq!(flight["descendants"], json!([]));
}

for_harnesses!(the_harness_lists_the_installed_server: claude codex opencode);
fn the_harness_lists_the_installed_server(harness: &'static str) {
    let rig = Rig::new(harness);
    rig.host.scout(&["mcp", "install", "--host", harness]).ok();
    let mut list = rig.host.program(rig.host.path("bin").join(harness));
    let listed = Run::from(list.args(["mcp", "list"]).output().unwrap());
    let said = format!("{}{}", listed.stdout, listed.stderr).to_lowercase();
    let state = if harness == "codex" { "enabled" } else { "connected" };
    assert!(said.lines().any(|line| line.contains("scout") && line.contains(state)), "{listed:#?}");
}

for_harnesses!(a_message_wakes_a_session_that_never_used_a_tool: claude codex);
fn a_message_wakes_a_session_that_never_used_a_tool(harness: &'static str) {
    let rig = Rig::new(harness);
    let terminal = Terminal::open(&rig);
    let session = wakeable_session(&rig.host);
    assert_eq!(session["defaultHarness"], harness);

    let answer = tool(harness, "messages_reply", json!({"body": "awake"}));
    rig.host.scout(&["send", "--as", "reviewer", "--to", "vox", &answer.prompt()]).ok();
    let reply = wait_for("the reply arrives", || {
        rig.host.json(&["inbox", "--as", "reviewer"]).get(0).cloned()
    });
    assert!(reply["body"] == "awake" && reply["actorId"] == session["address"], "{reply:#}");
    rig.host.scout(&["send", "--to", text(&session["address"]), "the last"]).ok();
    assert_eq!(
        terminal.model_hears("the last").matches("message from reviewer.node:mini").count(),
        1
    );
}

for_harnesses!(a_session_without_a_daemon_is_woken_once_it_has_used_a_tool: codex);
fn a_session_without_a_daemon_is_woken_once_it_has_used_a_tool(harness: &'static str) {
    let rig = Rig::new(harness);
    let terminal = Terminal::with_flags(&rig, "--no-daemon");
    terminal.enter(&tool(harness, "whoami", json!({})).prompt());
    wakeable_session(&rig.host);
    rig.host.scout(&["send", "--to", "vox", "wake up"]).ok();
    assert_eq!(terminal.model_hears("wake up").matches("wake up").count(), 1);
}

for_harnesses!(follow_ups_during_a_turn_arrive_once_and_in_order: claude codex);
fn follow_ups_during_a_turn_arrive_once_and_in_order(harness: &'static str) {
    let rig = Rig::new(harness);
    let terminal = Terminal::open(&rig);
    wakeable_session(&rig.host);
    terminal.enter(&Cue::Hold("busy".into()).prompt());
    let notes = ["note one", "note two", "note three"];
    for note in notes {
        rig.host.scout(&["send", "--to", "vox", note]).ok();
    }
    let unread = || rig.host.json(&["inbox", "--as", "vox", "--unread"]);
    wait_until("the harness has taken them", || unread() == json!([]));
    rig.model.release();
    let heard = terminal.model_hears("note three");
    assert!(notes.iter().all(|note| heard.matches(note).count() == 1), "{heard}");
    assert!(notes.map(|note| heard.find(note)).is_sorted());
}

for_harnesses!(a_session_asks_another_host_and_is_woken_by_the_answer: claude codex);
fn a_session_asks_another_host_and_is_woken_by_the_answer(harness: &'static str) {
    let other = if harness == "claude" { "codex" } else { "claude" };
    let mini = Rig::new(harness);
    let rack = mini.beside("rack", other);
    rack.host.join(&mini.host);
    let terminal = Terminal::open(&mini);
    let session = wakeable_session(&rack.host);

    let ask =
        json!({"to": "vox.node:rack", "body": Cue::Say("first".into()).prompt(), "wait": true});
    terminal.enter(&tool(harness, "ask", ask).prompt());
    terminal.model_hears(r#"\"output\":\"first\""#);

    let ask = json!({"to": "vox.node:rack", "body": Cue::Hold("second".into()).prompt()});
    terminal.enter(&tool(harness, "ask", ask).prompt());
    terminal.model_hears("Scout wakes you");
    rack.model.release();
    let heard = terminal.model_hears(r"sender's text.\n\nsecond");
    assert_eq!(heard.matches("Scout: reply from vox.main.rack").count(), 1);

    let flight = &rack.host.json(&["status", "--all"])["work"][0]["flight"];
    assert_eq!(flight["requesterId"], session["address"]);
    assert_eq!(flight["executionResolution"]["harness"]["resolved"], other);

    // Codex's daemon keeps a session for a while after its terminal has closed.
    drop(terminal);
    wait_until("the session is gone", || live_sessions(&rack.host).is_empty());
}

/// A harness's own terminal interface, with Scout installed as a user would install it.
struct Terminal<'a>(&'a Rig, Tmux<'a>);

impl<'a> Terminal<'a> {
    fn open(rig: &'a Rig) -> Self {
        Self::with_flags(rig, "")
    }

    fn with_flags(rig: &'a Rig, flags: &str) -> Self {
        let (host, project) = (&rig.host, rig.host.path("dev/vox"));
        let project = project.to_str().unwrap();
        let onboarded = json!({
            "hasCompletedOnboarding": true,
            "customApiKeyResponses": {"approved": [KEY]},
            "projects": {project: {"hasTrustDialogAccepted": true}},
        });
        host.write(".claude.json", onboarded.to_string());
        let codex = host.read(".codex/config.toml");
        let settings = "check_for_update_on_startup = false\nthread_unload_delay_secs = 1";
        let trusted = format!("[projects.{project:?}]\ntrust_level = 'trusted'");
        host.write(".codex/config.toml", format!("{settings}\n{codex}\n{trusted}\n"));
        host.scout(&["mcp", "install", "--host", rig.harness]).ok();
        let approved = "default_tools_approval_mode = 'approve'\n";
        let command = match rig.harness {
            "claude" => "claude --allowedTools mcp__scout",
            _ => {
                host.write(".codex/config.toml", host.read(".codex/config.toml") + approved);
                "codex"
            }
        };
        Self(rig, Tmux::start(host, (200, 50), project, &format!("{command} {flags}")))
    }

    fn enter(&self, prompt: &str) {
        let sent = self.0.model.requests().len();
        wait_until("it takes input", || self.1.screen().contains(['❯', '›']));
        self.1.paste(prompt);
        wait_until("it has the prompt", || {
            self.1.press(&["Enter"]);
            self.0.model.requests().len() > sent
        });
    }

    /// The first call to the model that holds `words`, as JSON.
    #[track_caller]
    fn model_hears(&self, words: &str) -> String {
        wait_for(&format!("the model hears {words}"), || {
            let calls = self.0.model.requests().into_iter().map(|call| call.body.to_string());
            calls.into_iter().find(|call| call.contains(words))
        })
    }
}
