//! Asks on one host, with no mesh.

use std::{collections::BTreeSet, fs::File, thread};

use serde_json::json;

use crate::support::{Host, Run, wait_until};

/// Logs its prompt, and answers once `~/go` exists.
pub(crate) const GATED: &str = r#"prompt=$(cat); echo "$prompt" >> ~/runs
until [ -e ~/go ]; do sleep 0.02; done; echo "done $prompt""#;

fn host() -> Host {
    let host = Host::new("mini");
    host.project("vox");
    host
}

#[test]
fn an_ask_runs_in_its_project_and_every_handle_finds_it() {
    let host = host();
    host.harness("upper", "pwd; tr a-z A-Z");
    let asked = host.json(&["ask", "--to", "@Vox#upper,", "--notify", "hello", "there"]);
    let ids = &asked["receipt"]["ids"];
    assert_eq!((&asked["senderId"], &asked["replyMode"]), (&json!("operator"), &json!("notify")));
    assert_eq!(
        (&asked["receipt"]["ok"], &ids["targetAgentId"]),
        (&json!(true), &json!("vox.main.mini"))
    );
    assert_eq!(asked["bindingRef"], format!("ref:{}", ids["bindingRef"].as_str().unwrap()));

    let answer = format!("{}\nHELLO THERE", host.path("dev/vox").display());
    for key in ["flightId", "invocationId", "messageId", "bindingRef"] {
        let report = host.json(&["wait", &ids[key].as_str().unwrap().to_uppercase()]);
        assert_eq!(
            (&report["output"], &report["flight"]["id"]),
            (&json!(answer), &ids["flightId"])
        );
    }
    let handle = asked["bindingRef"].as_str().unwrap();
    assert!(host.scout(&["wait", handle]).ok().ends_with(&format!("Output:\n{answer}\n")));
    let work = &host.json(&["status", handle])["work"][0];
    assert_eq!((&work["state"], &work["answer"]), (&json!("completed"), &json!(answer)));
}

#[test]
fn exit_codes_tell_completed_from_failed_from_still_running() {
    let host = host();
    host.harness("gated", GATED);
    host.harness("broken", "echo out of cheese >&2; exit 3");
    host.scout(&["ask", "--to", "vox#broken", "x"]).fails_with(&["out of cheese"]);
    assert_eq!(
        host.json(&["ask", "--to", "vox#broken", "x"])["flight"]["reason"],
        "harness_failed"
    );

    let slow = host.scout(&["ask", "--to", "vox#gated", "--timeout", "0.1", "x"]);
    assert_eq!(slow.code, Some(124));
    let handle = slow.stdout.split("Follow: scout wait ").nth(1).unwrap().trim();
    assert_eq!(host.scout(&["wait", handle, "--timeout", "0"]).code, Some(124));
    assert_eq!(host.json(&["wait", handle, "--timeout", "0"])["timedOut"], true);
    host.write("go", "");
    assert!(host.scout(&["wait", handle]).ok().contains("done x"));
    assert_eq!(host.json(&["status", "--failed"])["work"].as_array().unwrap().len(), 2);
}

#[test]
fn bad_asks_get_one_error_and_leave_no_flight() {
    let host = host();
    host.project("a/api");
    host.project("b/api");
    let cases: [(&[&str], &[&str]); 11] = [
        (&["--to", "voxx", "x"], &["did you mean vox?", "scout who"]),
        (&["--to", "api", "x"], &["several agents", "a-api.node:mini", "b-api.node:mini"]),
        (&["--to", "vox.color:red", "x"], &["unknown key"]),
        (&["--to", "vox", "--on", "desk", "x"], &["no node is named desk", "scout mesh invite"]),
        (&["--to", "vox#codex", "x"], &["codex", "not installed"]),
        (&["--to", "vox#codex", "--harness", "claude", "x"], &["both claude and codex"]),
        (&["--to", "vox#echo", " \n"], &["prompt is empty"]),
        (&["--to", "vox#echo", "--prompt-file", "absent"], &["absent"]),
        (&["--project", "absent", "x"], &["absent"]),
        (&["--ref", "7f3a9c21", "x"], &["session lost"]),
        (&["just text"], &["--to"]),
    ];
    for (args, words) in cases {
        host.scout(&[&["ask"], args].concat()).fails_with(&[words, &["next: "]].concat());
    }
    let usage: [&[&str]; 4] = [
        &["ask", "--to", "vox", "--notfy", "x"],
        &["aks", "x"],
        &["ask", "--to", "vox"],
        &["ask", "--to", "a", "--ref", "b", "x"],
    ];
    for args in usage {
        assert_eq!(host.scout(args).code, Some(2), "{args:?}");
    }
    host.scout(&["wait", "ref:7f3a9c21"]).fails_with(&["no flight matches"]);
    assert_eq!(host.json(&["status", "--all"])["work"], json!([]));
}

#[test]
fn projects_are_found_without_another_setup() {
    let host = host();
    host.scout(&["ask", "--to", "vox#echo", "x"]).ok();
    host.project("later");
    host.write("dev/odd folder/.openscout/project.json", r#"{"agent": {"id": "arc"}}"#);
    assert_eq!(host.scout(&["@later#echo", "hi"]).ok(), "hi\n");
    let who = host.json(&["who"]);
    let ids: Vec<_> = who.as_array().unwrap().iter().map(|agent| &agent["agentId"]).collect();
    assert_eq!(ids, ["arc.mini", "later.main.mini", "vox.main.mini"]);
    assert_eq!(host.scout(&["ask", "--to", "arc.mini#echo", "hi"]).ok(), "hi\n");
}

#[test]
fn a_folder_is_a_target_and_says_who_you_are() {
    let host = host();
    host.harness("where", "pwd");
    let inside = host.write("elsewhere/tool/src/main.c", "");
    let root = host.write("elsewhere/tool/AGENTS.md", "").parent().unwrap().to_owned();
    let from_inside = |args: &[&str], agent: bool| {
        let mut command = host.command(args);
        command.current_dir(inside.parent().unwrap()).envs(agent.then_some(("CLAUDECODE", "1")));
        Run::from(command.output().unwrap())
    };
    assert_eq!(
        from_inside(&["ask", "--harness", "where", "x"], false).ok().trim(),
        root.to_str().unwrap()
    );
    assert_eq!(
        from_inside(&["ask", "--project", "..", "--harness", "where", "--json", "x"], true).json()
            ["senderId"],
        "tool"
    );
    let me = from_inside(&["whoami", "--json"], false).json();
    assert_eq!((&me["defaultSenderId"], &me["projectRoot"]), (&json!("tool"), &json!(root)));
}

#[test]
fn a_workspace_picks_a_worktree() {
    let host = host();
    host.harness("where", "pwd");
    let (vox, tree) = (host.path("dev/vox"), host.path("trees/x"));
    host.git(&vox, &["commit", "-q", "--allow-empty", "-m", "first"]);
    host.git(&vox, &["worktree", "add", "-q", "-b", "feat/X", tree.to_str().unwrap()]);
    for (address, folder) in [("vox.branch:feat/X#where", &tree), ("vox.main#where", &vox)] {
        assert_eq!(
            host.scout(&["ask", "--to", address, "x"]).ok().trim(),
            folder.to_str().unwrap()
        );
    }
    host.scout(&["ask", "--to", "vox.gone#where", "x"]).fails_with(&["no worktree", "vox.feat-x"]);
}

#[test]
fn a_prompt_file_reads_as_people_save_it() {
    let host = host();
    let echo = |bytes: &[u8]| {
        let file = File::open(host.write("prompt", bytes)).unwrap();
        let mut command =
            host.command(&["ask", "--to", "vox#echo", "--json", "--prompt-file", "-"]);
        Run::from(command.stdin(file).output().unwrap())
    };
    assert_eq!(echo("\u{feff}a\r\nb é\r\n".as_bytes()).json()["output"], "a\nb é\n");
    assert_eq!(echo(b"-a\r\n+a\n").json()["output"], "-a\r\n+a\n");
    echo(b"\xff\xfea\0").fails_with(&["not UTF-8"]);
    echo(&vec![b'a'; (32 << 20) + 1]).fails_with(&["over 32 MiB"]);
}

#[test]
fn an_answer_cannot_drive_the_terminal() {
    let host = host();
    let text = "a\u{1b}]0;title\u{7}\u{9b}2J\rb\u{202e}";
    let printed = host.scout(&["ask", "--to", "vox#echo", text]).ok();
    assert_eq!(printed, "a\\u{1b}]0;title\\u{7}\\u{9b}2J\\rb\\u{202e}\n");
    let listed =
        host.scout(&["status", "--all"]).ok() + &host.scout(&["status", "--all", "--json"]).ok();
    assert!(!listed.contains(['\u{1b}', '\u{9b}', '\r', '\u{202e}']));
    assert_eq!(host.json(&["ask", "--to", "vox#echo", text])["output"], text);
}

#[test]
fn a_request_id_gives_one_run_and_one_receipt() {
    let host = host();
    host.harness("gated", GATED);
    let ask = || host.ask(&["--to", "vox#gated", "--request-id", "once", "x"]);
    let handles: BTreeSet<_> = thread::scope(|scope| {
        let asks: Vec<_> = (0..6).map(|_| scope.spawn(ask)).collect();
        asks.into_iter().map(|ask| ask.join().unwrap()).collect()
    });
    host.reaches(handles.first().unwrap(), "running");
    host.write("go", "");
    host.ended(handles.first().unwrap());
    host.kill_node();
    assert_eq!(handles, [ask()].into());
    assert_eq!(host.read("runs"), "x\n");
    host.scout(&["ask", "--to", "vox#gated", "--request-id", "once", "y"])
        .fails_with(&["different ask"]);
}

#[test]
fn a_run_and_its_waiter_outlive_the_node() {
    let host = host();
    host.harness("gated", GATED);
    let waiter = host.spawn(&["ask", "--to", "vox#gated", "--timeout", "60", "x"]);
    wait_until("the run starts", || host.read("runs") == "x\n");
    waiter.wait_for_text("Asked");
    host.kill_node();
    host.scout(&["node", "restart"]).ok();
    host.write("go", "");
    assert_eq!(waiter.finish().ok(), "done x\n");
    assert_eq!(host.read("runs"), "x\n");
}

#[test]
fn follow_ups_run_in_order_and_other_asks_queue_for_a_worker() {
    let host = host();
    host.harness("gated", GATED);
    host.configure("[workers]\nmax = 1");
    let first = host.ask(&["--to", "vox#gated", "1"]);
    let receipt = host.scout(&["ask", "--ref", &first, "--notify", "2"]).ok();
    assert!(
        receipt.contains(&format!("later turn of its session, which is busy with {first}")),
        "{receipt}"
    );
    let third = host.ask(&["--ref", &first, "3"]);
    let other = host.ask(&["--to", "vox#gated", "4"]);
    assert_eq!(host.flight(&other)["summary"], "queued on mini: waits for a free worker");
    host.write("go", "");
    assert_ne!(host.ended(&other)["sessionId"], host.ended(&third)["sessionId"]);
    assert_eq!(host.flight(&first)["sessionId"], host.flight(&third)["sessionId"]);
    assert_eq!(host.read("runs"), "1\n2\n3\n4\n");
}

#[test]
fn no_stray_marker_makes_a_whole_home_or_source_root_the_project() {
    let host = Host::new("mini");
    host.harness("where", "pwd -P");
    host.git(&host.path(""), &["init", "-q"]);
    for dir in [".", "site", "site/docs", "dev", "dev/web", "dev/web/ui"] {
        host.write(&format!("{dir}/package.json"), "");
    }
    host.write("dev/web/ui/.openscout/project.json", r#"{"agent": {"id": "ui"}}"#);
    for (dir, root) in [("site/docs", "site"), ("dev/web", "dev/web"), ("dev/web/ui", "dev/web/ui")]
    {
        let root = host.path(root);
        let worked_in = host.scout(&["ask", "--project", dir, "--harness", "where", "x"]).ok();
        assert_eq!(worked_in.trim(), root.to_str().unwrap());
        let whoami = host.scout(&["whoami", "--context-root", dir]).ok();
        assert!(whoami.contains(&format!("Project: {}\n", root.display())), "{whoami}");
    }
}
