//! What a person sees of a request, and which request their answer reaches.

use super::{answer, fakes, host};
use crate::support::wait_until;

const ASKS_TWICE: &str =
    "ask a ls; verdict; one=$behavior; ask b 'rm x'; verdict; result $one-$behavior";

#[test]
fn an_answer_never_reaches_a_request_that_was_not_shown() {
    let host = host();
    fakes::claude(&host, ASKS_TWICE);
    let ask = host.ask(&["--to", "vox", "x"]);
    let unread = host.spawn(&["wait", &ask]);
    let first = host.reaches(&ask, "waiting")["approvals"][0]["id"].take();
    let first = first.as_str().unwrap();
    host.scout(&["answer", &ask, "yes"]).fails_with(&["asks for permission", "scout approve"]);
    assert_eq!(host.scout(&["deny", &ask]).ok(), "Denied: ls\n");
    unread.wait_for_text("rm x");

    host.scout(&["approve", &ask, "--request", first]).fails_with(&["no such open request"]);
    host.scout(&["approve", &ask]).fails_with(&["  | rm x", "had not been shown", "--request"]);
    assert_eq!(host.scout(&["approve", &ask]).ok(), "Approved: rm x\n");
    assert_eq!(answer(&host.ended(&ask)), "deny-allow");
}

#[test]
#[cfg(target_os = "linux")]
fn a_wait_at_a_terminal_prompts_for_each_request() {
    use std::{fs::File, io::Write, process::Stdio};

    let host = host();
    fakes::claude(&host, ASKS_TWICE);
    let ask = host.ask(&["--to", "vox", "x"]);
    let line = format!("{} wait {ask}", env!("CARGO_BIN_EXE_scout"));
    let mut script = host.program("script");
    script.args(["-qec", &line, "/dev/null"]).stdin(Stdio::piped());
    let mut terminal = script.stdout(File::create(host.path("screen")).unwrap()).spawn().unwrap();
    for (prompts, typed) in [(1, "maybe\n"), (2, "Y\n"), (3, " no\n")] {
        wait_until("it prompts", || host.read("screen").matches("Allow? [y/n]").count() == prompts);
        terminal.stdin.as_mut().unwrap().write_all(typed.as_bytes()).unwrap();
    }
    assert_eq!(answer(&host.ended(&ask)), "allow-deny");
    assert!(terminal.wait().unwrap().success());
    let screen = host.read("screen");
    assert!(screen.contains("| ls") && screen.contains("Denied: Bash: rm x"), "{screen}");
}

#[test]
fn a_higher_mode_holds_for_its_own_turn_only() {
    let host = host();
    let mode = |flags: &[&str]| {
        let flight = host.ended(&host.ask(&[flags, &["x"]].concat()));
        (flight["bindingRef"].as_str().unwrap().to_owned(), flight["permissions"].clone())
    };
    fakes::claude(&host, "result ok");
    let (first, _) = mode(&["--to", "vox", "--permissions", "Read Only"]);
    assert_eq!(mode(&["--ref", &first, "--permissions", "edit"]).1, "edit");
    assert_eq!(mode(&["--ref", &first]).1, "read-only");
    host.scout(&["ask", "--to", "vox", "--permissions", "full", "x"])
        .fails_with(&["max_permissions"]);
    wait_until("each mode started it anew", || host.read("starts").lines().count() == 3);
}

#[test]
#[cfg(target_os = "linux")]
fn a_prompt_outlasts_the_wait_and_ctrl_c_says_that_the_ask_goes_on() {
    use std::{fs::File, io::Write, process::Stdio};

    let host = host();
    fakes::claude(&host, ASKS_TWICE);
    let ask = host.ask(&["--to", "vox", "x"]);
    host.reaches(&ask, "waiting");
    let line = format!("exec {} wait {ask} --timeout 0.5", env!("CARGO_BIN_EXE_scout"));
    let mut script = host.program("script");
    script.args(["-qec", &line, "/dev/null"]).stdin(Stdio::piped());
    let mut terminal = script.stdout(File::create(host.path("screen")).unwrap()).spawn().unwrap();
    wait_until("it prompts", || host.read("screen").contains("Allow? [y/n]"));
    assert_eq!(host.scout(&["wait", &ask, "--timeout", "2.5"]).code, Some(124));
    terminal.stdin.as_mut().unwrap().write_all(b"\x03").unwrap();
    assert_eq!(terminal.wait().unwrap().code(), Some(130));
    assert!(host.read("screen").contains(&format!("scout cancel {ask}")));
    assert_eq!(host.flight(&ask)["state"], "waiting");
}
