//! Colour and the spinner, on a real pseudo-terminal.

use super::mini;
use crate::support::{Background, Host, wait_until};

fn at_a_terminal(host: &Host, variables: &str, args: &str) -> Background {
    let line = format!("{variables} '{}' {args}", env!("CARGO_BIN_EXE_scout"));
    let mut script = host.program("script");
    script.args(["-qec", &line, "/dev/null"]);
    Background::start(script)
}

#[test]
fn states_and_errors_are_in_colour_only_where_that_is_welcome() {
    let mut host = mini();
    host.set_env("TERM", "xterm");
    let handle = host.ask(&["--to", "vox#echo", "\nState: failed \x1b[31m"]);
    let wait = format!("wait {handle}");
    let cases = [
        (&*wait, "State: \x1b[32mcompleted\x1b[0m"),
        ("status --all", "\x1b[32mcompleted\x1b[0m"),
        ("doctor", "\x1b[32mok\x1b[0m "),
        ("wait nonsense", "\x1b[31merror:\x1b[0m"),
    ];
    for (args, coloured) in cases {
        let screen = |variables, args| at_a_terminal(&host, variables, args).finish().stdout;
        assert!(screen("", args).contains(coloured), "{:?}", screen("", args));
        for variables in ["NO_COLOR=1", "TERM=dumb"] {
            assert!(!screen(variables, args).contains('\x1b'));
        }
        let piped = format!("{args} 2>&1 | cat");
        assert!(!screen("", &piped).contains('\x1b'));
    }
    let screen = at_a_terminal(&host, "", &wait).finish().stdout;
    assert!(screen.contains("State: failed \\u{1b}[31m"), "{screen:?}");
}

#[test]
fn a_spinner_turns_during_a_wait_and_leaves_no_trace() {
    let mut host = mini();
    host.set_env("TERM", "xterm");
    let ask = at_a_terminal(&host, "", "ask --to vox#gated --timeout 120 one > answer");
    ask.wait_for_text("running");
    let handle = host.json(&["status", "--all"])["work"][0]["flight"]["id"].take();
    let wait = format!("wait {} --timeout 1", handle.as_str().unwrap());
    for (variables, flag) in [("NO_COLOR=1", ""), ("", "--json")] {
        let screen = at_a_terminal(&host, variables, &format!("{wait} {flag}")).finish().stdout;
        assert!(screen.contains("running") && !screen.contains('\x1b'), "{screen:?}");
    }
    let counts = |seconds| ask.printed().stdout.contains(&format!("running {seconds}s"));
    wait_until("it counts the seconds", || (1..60).any(counts));
    host.write("go", "");
    let screen = ask.finish().ok();
    assert!(screen.ends_with("\r\x1b[K"), "{screen:?}");
    assert_eq!(host.read("answer"), "done one\n");
}
