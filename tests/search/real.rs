//! Transcripts that the real harnesses write during the test.

use super::{hits, index, said};
use crate::{
    harnesses::real::{Rig, for_harnesses},
    mock_model::Cue,
    support::Run,
};

for_harnesses!(a_session_is_followed_found_and_continued: claude codex opencode pi);

fn a_session_is_followed_found_and_continued(harness: &'static str) {
    let rig = Rig::new(harness);
    let host = &rig.host;
    let (start, headless): (&[&str], _) = match harness {
        "claude" => (&["-p"], "claude -p"),
        "codex" => (&["exec"], "codex exec"),
        "opencode" => (&["run"], "opencode run"),
        _ => (&["--offline", "--model", "mock/mock-model", "-p"], "pi --offline -p"),
    };
    let tail = host.spawn(&["tail", "--json"]);
    tail.wait_for_text("Waiting for events");

    // A session that Scout knows nothing of.
    let mut own = host.program(harness);
    own.args(start).current_dir(host.path("dev/vox"));
    let prompt = host.write("prompt", Cue::Say("walrus".into()).prompt());
    Run::from(own.stdin(std::fs::File::open(prompt).unwrap()).output().unwrap()).ok();
    tail.wait_for_text(r#""text":"walrus""#);

    let handle = rig.ask(Cue::Shell("echo nar''whal".into()), &["--permissions", "full"]);
    let flight = host.ended(&handle);
    let answer = flight["output"].as_str().unwrap();
    tail.wait_for_text(&format!(r#""kind":"assistant","text":{}"#, flight["output"]));
    let mut events = said(&tail.printed().stdout);
    events.retain(|event| !event.starts_with("system"));
    let kinds: Vec<_> = events.iter().map(|event| event.split(' ').next().unwrap()).collect();
    assert_eq!(
        kinds,
        ["user", "assistant", "user", "tool", "tool-result", "assistant"],
        "{events:#?}"
    );
    assert!(events[3].contains("echo nar''whal") && events[4].contains("narwhal"), "{events:#?}");
    assert!(answer.contains("narwhal"));

    assert_eq!(index(host, &[])["problems"], serde_json::json!([]));
    let asked = hits(host, &["narwhal"]);
    assert_eq!(asked.len(), 1, "{asked:#?}");
    assert_eq!(asked[0]["resume"], format!("scout ask --ref {handle}"));

    let own = hits(host, &["walrus", "--project", "vox", "--harness", harness]);
    assert_eq!(own.len(), 1, "{own:#?}");
    let command = own[0]["resume"].as_str().unwrap();
    let command = command.replacen(&format!("&& {harness}"), &format!("&& {headless}"), 1);
    host.write("prompt", Cue::Recall.prompt());
    let resumed = host.program("sh").args(["-c", &format!("{command} <~/prompt")]).output();
    assert!(Run::from(resumed.unwrap()).ok().contains("walrus"));
}
