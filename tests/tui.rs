//! `scout tui` in a real terminal.

use rustix::process::Signal;

use crate::{
    harnesses::{fakes, pid_in},
    support::{Host, Tmux, is_running, ps, signal, wait_until},
};

const SCOUT: &str = env!("CARGO_BIN_EXE_scout");
const HOLDS: &str = "echo $$ > ~/held; echo working on it; exec sleep 600";

fn open(host: &Host) -> Tmux<'_> {
    let terminal = Tmux::start(host, (80, 24), "/", &format!("exec {SCOUT} tui"));
    terminal.shows(&[&format!("● {}", host.name)]);
    terminal
}

fn mini() -> Host {
    let mini = Host::new("mini");
    mini.project("vox");
    mini
}

/// A yes counts only once the request has been on screen for a moment.
fn allow(terminal: &Tmux) {
    wait_until("the request is answered", || {
        terminal.press(&["y"]);
        !terminal.screen().contains("Allow this?")
    });
}

#[test]
fn without_a_terminal_it_says_so() {
    Host::on_loopback("mini").scout(&["tui"]).fails_with(&["needs a terminal", "scout status"]);
}

#[test]
#[ignore = "needs tmux"]
fn work_on_another_node_is_asked_approved_read_followed_up_and_cancelled() {
    let (laptop, mini) = (Host::new("laptop"), mini());
    mini.project("other");
    fakes::claude(
        &mini,
        r#"printf '%s\n' "$line" >> ~/prompts; say Looking; ask a 'make test'; verdict
        result "The verdict was $behavior""#,
    );
    mini.harness("held", HOLDS);
    laptop.join(&mini);
    let terminal = open(&laptop);
    terminal.shows(&["● mini 0/8", "No work yet"]);
    let choose = |runtime: &str| {
        terminal.press(&["a", "vo"]);
        assert!(!terminal.shows(&["› vo", "vox"]).contains("other"));
        terminal.press(&["Enter", runtime, "Enter"]);
        terminal.shows(&[&format!("Ask vox on mini with {runtime}")]);
    };

    choose("claude");
    terminal.paste("Run the 测试\nqy");
    terminal.press(&["Left", "-", "Enter"]);
    terminal.shows(&["needs you", "1 waiting for you", "Looking"]);
    assert!(mini.read("prompts").contains(r#"Run the 测试\nq-y"#), "{}", mini.read("prompts"));
    terminal.press(&["r"]);
    terminal.shows(&["Request 1 from vox.main.mini", "make test", "Allow this?"]);
    allow(&terminal);
    terminal.shows(&["✓ completed", "The verdict was allow"]);

    terminal.press(&["f", "Again", "Enter"]);
    terminal.shows(&["needs you"]);
    terminal.press(&["r", "n"]);
    terminal.shows(&["The verdict was deny", "Denied: Bash: make test"]);
    assert_eq!(mini.read("starts").lines().count(), 1, "a follow-up keeps the session");

    choose("held");
    terminal.press(&["Wait", "Enter"]);
    terminal.shows(&["● running", "working on it", "mini 1/8"]);
    let held = pid_in(&mini, "held");
    terminal.press(&["c"]);
    terminal.shows(&["Cancel ref:"]);
    terminal.press(&["n"]);
    terminal.shows(&["● running"]);
    assert!(is_running(held));
    terminal.press(&["c", "y"]);
    terminal.shows(&["- cancelled", "is cancelled"]);
    assert!(!is_running(held));
}

#[test]
#[ignore = "needs tmux"]
fn a_yes_reaches_only_a_request_that_was_on_screen_to_its_end() {
    let mini = mini();
    let long = format!("{}rm -r the-end", "true; ".repeat(400));
    fakes::claude(
        &mini,
        &format!(
            "ask a ls; verdict; one=$behavior; ask b '{long}'; verdict; result $one-$behavior"
        ),
    );
    let ask = mini.ask(&["--to", "vox", "x"]);
    let terminal = open(&mini);
    terminal.shows(&["needs you"]);
    terminal.press(&["r", "y"]);
    terminal.shows(&["Request 1", "Allow this?"]);
    mini.scout(&["deny", &ask, "--request", "1"]).ok();
    wait_until("the next request waits", || mini.flight(&ask)["approvals"][0]["id"] == "2");
    terminal.shows(&["Request 1", "no longer open"]);
    terminal.press(&["y", "Escape"]);
    terminal.shows(&["needs you"]);

    terminal.press(&["r"]);
    assert!(!terminal.shows(&["Request 2", "Scroll to its end"]).contains("the-end"));
    terminal.press(&["y", "End"]);
    terminal.shows(&["the-end", "Allow this?"]);
    terminal.paste("y");
    assert_eq!(mini.flight(&ask)["approvals"][0]["id"], "2");
    allow(&terminal);
    assert_eq!(mini.ended(&ask)["output"], "deny-allow");
}

#[test]
#[ignore = "needs tmux"]
fn a_question_is_answered_by_its_options_number() {
    let mini = mini();
    let request = r#"{"type":"control_request","request_id":"q","request":{"subtype":"can_use_tool","tool_name":"AskUserQuestion","input":{"questions":[{"question":"Which one?","options":[{"label":"red"},{"label":"blue"}]}]}}}"#;
    fakes::claude(&mini, &format!(r#"echo '{request}'; verdict; result "$(field 'Which one?')""#));
    let ask = mini.ask(&["--to", "vox", "x"]);
    let terminal = open(&mini);
    terminal.shows(&["needs you"]);
    terminal.press(&["r"]);
    terminal.shows(&["Which one?", "2. blue"]);
    terminal.press(&["2", "Enter"]);
    assert_eq!(mini.ended(&ask)["output"], "blue");
}

#[test]
#[ignore = "needs tmux"]
fn an_agents_text_stays_text_at_any_size() {
    let mini = mini();
    let text = "<b>**x**</b> \x1b[2J\x1b]0;taken\x07 \u{202e}a\u{200f}b\u{9b} 日本語🙂";
    mini.ended(&mini.ask(&["--to", "vox#echo", &format!("{text}\n{}終", "語".repeat(100))]));
    let terminal = open(&mini);
    let spelled = r"<b>**x**</b> \u{1b}[2J\u{1b}]0;taken\u{7} \u{202e}a\u{200f}b\u{9b} 日本語🙂";
    terminal.shows(&["Answer", spelled]);
    assert!(!terminal.run(&["display", "-p", "#{pane_title}"]).ok().contains("taken"));
    for (x, y, text) in [("9", "3", "Scout"), ("40", "12", "? keys"), ("211", "50", "n nodes")] {
        terminal.run(&["resize-window", "-x", x, "-y", y]).ok();
        terminal.shows(&[text]);
    }
    terminal.run(&["resize-window", "-x", "41", "-y", "40"]).ok();
    wait_until("no wide character is lost at an edge", || {
        terminal.screen().matches(&format!("\n {}\n", "語".repeat(19))).count() >= 3
    });
}

#[test]
#[ignore = "needs tmux"]
fn sixteen_mebibytes_are_read_from_either_end() {
    let mini = mini();
    let half = 8 << 20;
    let body = format!("first\n{}\n{}last", "x".repeat(half), "line\n".repeat(half / 5));
    let file = mini.write("answer", body);
    mini.harness("long", &format!("cat {}", file.display()));
    mini.ended(&mini.ask(&["--to", "vox#long", "Say much"]));
    let terminal = open(&mini);
    terminal.shows(&["Answer", "first", "xxxx"]);
    terminal.press(&["End"]);
    terminal.shows(&[" line\n last"]);
    terminal.press(&["Enter", "Up"]);
    assert!(!terminal.shows(&["99%"]).contains("last"));
    terminal.press(&["Home"]);
    terminal.shows(&["first", " 0%"]);
    terminal.press(&["Tab"]);
    terminal.shows(&["Output", " line\n last"]);
}

#[test]
#[ignore = "needs tmux"]
fn it_says_who_is_away_and_outlives_its_node() {
    let (laptop, mini) = (Host::new("laptop"), mini());
    mini.harness("held", "echo before; until [ -e ~/go ]; do sleep 0.1; done; echo after");
    laptop.join(&mini);
    let terminal = open(&laptop);
    mini.scout(&["node", "stop"]).ok();
    terminal.shows(&["○ mini offline", "The work on mini is unknown"]);
    terminal.press(&["n"]);
    terminal.shows(&["unknown; last seen"]);
    terminal.press(&["Enter"]);
    laptop.ask(&["--to", "vox#held", "x"]);
    terminal.shows(&["? unreachable", "waits for mini"]);
    mini.scout(&["node", "start"]).ok();
    terminal.shows(&["● running", "before"]);

    laptop.scout(&["node", "stop"]).ok();
    assert!(!terminal.shows(&["Disconnected", "scout node start"]).contains("● mini"));
    assert_eq!(laptop.node_pid(), None);
    laptop.scout(&["node", "start"]).ok();
    terminal.shows(&["● mini 1/8"]);
    laptop.kill_node();
    mini.write("go", "");
    terminal.shows(&["Answer", "after"]);
    terminal.press(&["Tab"]);
    assert_eq!(terminal.shows(&["Output", "after"]).matches("before").count(), 1);
}

#[test]
#[ignore = "needs tmux"]
fn the_terminal_is_given_back_on_quit_suspend_and_signal() {
    let mini = mini();
    mini.script("tui", "echo $$ > ~/pid; exec $SCOUT tui");
    let terminal = Tmux::start(&mini, (80, 24), "/", "exec sh -i");
    let start = |line: &str| {
        terminal.press(&[line, "Enter"]);
        terminal.shows(&["No work yet"]);
        pid_in(&mini, "pid")
    };
    let is_restored = |code: &str| {
        let modes = || terminal.run(&["display", "-p", "#{alternate_on}#{cursor_flag}"]).ok();
        wait_until("the ordinary screen is back", || modes() == "01\n");
        // Left in bracketed mode, the shell would be sent escape sequences around this.
        terminal.paste("echo code $? $(stty -a | grep -o '.icanon')\n");
        terminal.shows(&[&format!("code {code} icanon")]);
    };
    let is_coloured = || terminal.run(&["capture-pane", "-pe"]).ok().contains("[38;5;");
    let pid = start("tui");
    assert!(is_coloured());
    terminal.press(&["C-z"]);
    wait_until("it has stopped", || ps(pid, "stat").starts_with('T'));
    is_restored("148");
    start("fg");
    terminal.press(&["q"]);
    is_restored("0");
    let pid = start("NO_COLOR=1 tui");
    assert!(!is_coloured());
    signal(pid, Signal::TERM);
    is_restored("143");
    let pid = start("tui");
    drop(terminal);
    wait_until("it ends with its terminal", || !is_running(pid));
}
