//! Following transcripts.

use std::fs;

use scout_node::api::TranscriptEventsRequest;

use super::{Say::*, append, rewrite, said, session, tail_once};
use crate::support::Host;

#[test]
fn each_format_gives_the_same_events_and_filters_narrow_them() {
    let host = Host::on_loopback("mini");
    let turn = [User("Fix it"), Shell("make"), Output("ok"), Assistant("Done\u{1b}[2J")];
    for (harness, tool) in [("claude", "Bash"), ("codex", "exec_command"), ("pi", "bash")] {
        session(&host, harness, &format!("{harness}-1"), &turn);
        let tool = format!("tool {tool}: make");
        let events = ["user Fix it", &tool, "tool-result ok", "assistant Done\u{1b}[2J"];
        assert_eq!(tail_once(&host, &["--source", harness]), events);
        assert_eq!(tail_once(&host, &["--session", harness, "--limit", "2"]), events[2..]);
    }
    assert_eq!(tail_once(&host, &["--kind", "User,tool_result", "--project", "Vox"]).len(), 6);
    host.write("dev/vox/AGENTS.md", "");
    assert_eq!(tail_once(&host, &["--kind", "user", "--project", "./dev/vox"]).len(), 3);
    assert_eq!(tail_once(&host, &["--query", "FIX", "--cwd", "dev", "--since", "1h"]).len(), 3);
    for nothing in [["--project", "other"], ["--cwd", "dev/vo"], ["--since", "2999-01-01"]] {
        assert_eq!(tail_once(&host, &nothing), [""; 0]);
    }
    let shown = host.scout(&["tail", "--once"]).ok();
    assert!(
        shown.contains(r"vox assistant   Done\u{1b}[2J") && !shown.contains('\u{1b}'),
        "{shown}"
    );
    assert!(host.scout(&["tail", "--once", "--raw"]).ok().contains("function_call_output"));
    assert_eq!(host.scout(&["tail", "ref:7f3a9c21", "--once"]).code, Some(2));
    assert_eq!(host.node_pid(), None);

    host.set_up();
    let request = TranscriptEventsRequest { limit: Some(5), ..Default::default() };
    assert_eq!(host.call(&request).events.len(), 5);
}

#[test]
fn following_shows_each_event_once_whatever_happens_to_the_files() {
    let host = Host::on_loopback("mini");
    let mut old = session(&host, "codex", "old", &[User("before the start")]);
    let epoch = std::time::UNIX_EPOCH + std::time::Duration::from_secs(1_000_000);
    fs::File::open(host.path(&old.file())).unwrap().set_modified(epoch).unwrap();
    let mut live = session(&host, "claude", "live", &[User("first")]);
    let half = live.say(Assistant("second"));
    append(&host, &live, &half[..40]);
    let tail = host.spawn(&["tail", "--json", "--limit", "1"]);
    tail.wait_for_text("first");

    append(&host, &live, &half[40..]);
    append(&host, &live, b"{\"type\":\"from-the-future\"}\n\xff\xfe not json\n\n[1]\n");
    let broken = live.say(User("caf# third"));
    append(
        &host,
        &live,
        broken.bytes().map(|b| if b == b'#' { 0xe9 } else { b }).collect::<Vec<_>>(),
    );
    tail.wait_for_text("third");

    let line = old.say(User("fourth"));
    append(&host, &old, line);
    tail.wait_for_text("fourth");
    let new = session(&host, "pi", "new", &[User("fifth")]);
    tail.wait_for_text("fifth");
    fs::remove_file(host.path(&new.file())).unwrap();
    rewrite(&host, &mut live, &[User("sixth")]);
    tail.wait_for_text("sixth");

    let printed = tail.printed();
    let texts = ["user first", "assistant second", "user caf\u{fffd} third", "user fourth"];
    assert_eq!(said(&printed.stdout), [&texts[..], &["user fifth", "user sixth"]].concat());
    assert!(printed.stdout.contains(r#""sessionId":"old""#) && printed.stderr.is_empty());
}

#[cfg(target_os = "linux")]
#[test]
fn a_huge_line_takes_little_memory_and_keeps_its_text() {
    let host = Host::on_loopback("mini");
    let mut writer = session(&host, "claude", "big", &[User("early")]);
    let line = writer.say(User("@")).replace(
        r#""@""#,
        r#"[{"type":"image","source":{"data":"@"}},{"type":"text","text":"beside an image"}]"#,
    );
    append(&host, &writer, line.replace('@', &"A".repeat(64 << 20)));
    let tail = host.spawn(&["tail", "--json", "--limit", "1"]);
    tail.wait_for_text("beside an image");
    let status = fs::read_to_string(format!("/proc/{}/status", tail.pid())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    assert!(peak.trim_matches([' ', '\t', 'k', 'B']).parse::<u64>().unwrap() < 48 << 10, "{peak}");
}

#[test]
fn an_early_event_of_a_long_transcript_is_found() {
    let host = Host::on_loopback("mini");
    let filler = "filler ".repeat(10_000);
    session(&host, "pi", "long", &[&[User("the start")], &[Output(&filler); 40][..]].concat());
    assert_eq!(tail_once(&host, &["--kind", "user"]), ["user the start"]);
}

#[test]
fn a_transcript_that_is_linked_to_or_moved_shows_each_event_once() {
    let host = Host::on_loopback("mini");
    session(&host, "claude", "linked", &[User("first")]);
    std::os::unix::fs::symlink("-dev", host.path(".claude/projects/-moved")).unwrap();
    assert_eq!(tail_once(&host, &[]), ["user first"]);

    let mut writer = session(&host, "codex", "archived", &[User("second")]);
    let tail = host.spawn(&["tail", "--json", "--source", "codex"]);
    tail.wait_for_text("second");
    let (file, archive) = (host.path(&writer.file()), host.path(".codex/archived_sessions"));
    let (line, moved) = (writer.say(User("third")), archive.join(file.file_name().unwrap()));
    fs::create_dir(archive).unwrap();
    fs::rename(file, &moved).unwrap();
    let mut moved = fs::File::options().append(true).open(moved).unwrap();
    std::io::Write::write_all(&mut moved, line.as_bytes()).unwrap();
    tail.wait_for_text("third");
    assert_eq!(said(&tail.printed().stdout), ["user second", "user third"]);
}
