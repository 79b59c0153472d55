//! `scout config` and `scout init`.

use std::thread;

use serde_json::json;

use super::{CONFIG, mini};
use crate::support::Host;

#[test]
fn a_change_keeps_comments_and_reaches_the_running_node() {
    let host = mini();
    host.configure("# Above the table\n[workers]\n# Above the key\nmax = 2 # beside it\nidle = 5");
    let before = host.read(CONFIG);
    assert_eq!(host.scout(&["config", "set", " Workers.MAX", " 4 "]).ok(), "Set workers.max\n");
    assert_eq!(host.read(CONFIG), before.replace("max = 2", "max = 4"));
    host.scout(&["config", "unset", "workers.max"]).ok();
    assert_eq!(host.read(CONFIG), before.replace("max = 2 # beside it\n", ""));
    assert_eq!(host.scout(&["config", "get", "workers.max"]).ok(), "8\n");

    let table = r#"{kind = "command", command = ["sh", "-c", "echo $Port"]}"#;
    host.scout(&["config", "set", "harness.port", table]).ok();
    host.scout(&["config", "set", "harness.port.env.Port", "8080"]).ok();
    host.scout(&["config", "set", "node.default-harness", "port"]).ok();
    assert_eq!(host.scout(&["ask", "--to", "vox", "hi"]).ok(), "8080\n");
    assert_eq!(host.json(&["config", "get", "harness.port.env.Port"]), "8080");
    let shown = host.scout(&["config", "list"]).ok();
    assert!(shown.contains("env.Port = \"(hidden)\"") && !shown.contains("\"8080\""), "{shown}");
    assert!(shown.contains("workers.max = 8  # default\n") && shown.contains("workers.idle = 5\n"));
    host.scout(&["config", "unset", "harness.port.env.Port"]).ok();
    assert_eq!(host.scout(&["config", "get", "harness.port.env.Port"]).ok(), "");
    assert_eq!(host.json(&["config", "get", "harness.port.kind"]), "command");
}

#[test]
fn a_file_saved_on_windows_stays_so() {
    let host = Host::bare("mini", None);
    let saved = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    host.write(CONFIG, saved("# Mine\n[workers]\nmax = 2\nidle = 5\n"));
    host.scout(&["config", "set", "workers.max", "4"]).ok();
    host.scout(&["config", "set", "mesh.mdns", "false"]).ok();
    host.scout(&["config", "unset", "workers.idle"]).ok();
    assert_eq!(host.read(CONFIG), saved("# Mine\n[workers]\nmax = 4\n\n[mesh]\nmdns = false\n"));
    host.scout(&["config", "set", "harness.claude.env.A", "one\ntwo"]).ok();
    assert_eq!(host.json(&["config", "get", "harness.claude.env.A"]), "one\ntwo");
}

#[test]
fn a_bad_value_is_told_what_it_must_be() {
    let host = Host::bare("mini", None);
    for (key, value, wanted) in [
        ("workers.max", "0", "must be a whole number, 1 or more"),
        ("workers.max", "many", "must be a whole number, 1 or more"),
        ("workers.max", "", "must be a whole number, 1 or more"),
        ("code.max_mib", "99999999999", "must be a smaller number"),
        ("mesh.mdns", "maybe", "must be true or false"),
        ("mesh.listen", "43140", "must be an IP address and a port"),
        ("gateway.room_port", "70000", "must be a port"),
        ("hook.a.retries", "-1", "must be a whole number, 0 or more"),
        ("workers", "4", "must be a table"),
        ("harness.claude.env", "A=1", "must be a table"),
        ("harness.a.kind", "shell", "must be one of `claude`"),
        ("harness.a.kind", "1", "must be one of `claude`"),
        ("profile.a.model", "opus", "needs `harness` too"),
    ] {
        host.scout(&["config", "set", key, value]).fails_with(&[wanted]);
    }
}

#[test]
fn a_value_is_read_as_its_key_needs_and_a_restart_is_named() {
    let host = mini();
    let cases = [
        ("node.name", &["123"][..], json!("123"), true),
        ("node.name", &["123"], json!("123"), false),
        ("mesh.mdns", &["TRUE"], json!(true), true),
        ("workers.idle", &["2h 30m"], json!("2h 30m"), false),
        ("node.source_roots", &["~/dev"], json!(["~/dev"]), false),
        ("node.source_roots", &["~/a b", "/c"], json!(["~/a b", "/c"]), false),
    ];
    for (key, words, value, restart) in cases {
        assert_eq!(host.json(&[&["config", "set", key], words].concat())["needsRestart"], restart);
        assert_eq!(host.json(&["config", "get", key]), value);
    }
    assert!(host.scout(&["config", "unset", "mesh.mdns"]).ok().contains("scout node restart"));
}

#[test]
fn a_bad_key_or_value_changes_nothing() {
    let host = mini();
    let before = host.read(CONFIG);
    let cases: [(&[&str], &str); 13] = [
        (&["set", "node", "desk"], "must be a table"),
        (&["set", "workers", "4", "2"], "must be a table"),
        (&["set", "workers.maxx", "1"], "did you mean workers.max?"),
        (&["get", "worker.max"], "did you mean workers"),
        (&["unset", "node.nmae"], "did you mean node.name?"),
        (&["set", "max", "1"], "did you mean workers.max?"),
        (&["set", "harness.claude.comand", "x"], "did you mean harness.claude.command?"),
        (&["set", "workers.max", "0"], "workers.max was not changed"),
        (&["set", "workers.max", "-1"], "workers.max was not changed"),
        (&["set", "workers.idle", "soon"], "no length of time"),
        (&["set", "node.default_harness", "codx"], "did you mean codex?"),
        (&["set", "node.name.x", "1"], "no keys below it"),
        (&["get", ""], "is no key"),
    ];
    for (args, cause) in cases {
        host.scout(&[&["config"], args].concat()).fails_with(&[cause, "next: "]);
    }
    assert_eq!(host.read(CONFIG), before);

    host.configure("[workers]\nmaxx = 1");
    host.scout(&["config", "set", "workers.idle", "1"]).fails_with(&["line ", "did you mean max?"]);
    host.scout(&["config", "unset", "workers.maxx"]).ok();
    host.scout(&["who"]).ok();
}

#[test]
fn changes_made_at_once_all_stay() {
    let host = mini();
    thread::scope(|scope| {
        for n in 0..8 {
            let (host, key) = (&host, format!("harness.claude.env.V{n}"));
            scope.spawn(move || host.scout(&["config", "set", &key, "x"]).ok());
        }
    });
    assert_eq!(host.json(&["config", "get", "harness.claude.env"]).as_object().unwrap().len(), 8);
}

#[test]
fn init_writes_the_true_defaults_and_loses_no_config() {
    let host = Host::bare("mini", None);
    host.scout(&["init"]).ok();
    let (template, defaults) = (host.read(CONFIG), host.scout(&["config", "show"]).ok());
    let uncommented =
        template.lines().skip(1).map(|line| line.trim_start_matches("# ").to_owned() + "\n");
    let uncommented: String = uncommented.collect();
    host.write(CONFIG, &uncommented);
    assert_eq!(host.scout(&["config", "show"]).ok(), defaults.replace("  # default", ""));

    assert_eq!(host.json(&["init"])["written"], false);
    host.scout(&["init", "--force"]).ok();
    assert_eq!((host.read(CONFIG), host.read(&format!("{CONFIG}.1"))), (template, uncommented));
    assert_eq!(host.node_pid(), None);
}

#[test]
fn a_worker_may_not_change_or_copy_the_home() {
    let host = mini();
    let tries = "for verb in 'config set workers.max_permissions full' 'config unset node.name' \
                 'init -f' 'backup copy' 'restore copy' 'prune --older-than 1s' 'doctor --fix' \
                 'node install' 'node uninstall'; do $SCOUT $verb 2>&1; done; true";
    host.harness("meddler", tries);
    let said = host.scout(&["ask", "--to", "vox#meddler", "go"]).ok();
    assert_eq!(said.matches("may not do that").count(), 9, "{said}");
}
