//! Verbs that the user installs.

use std::{
    fs::{self, File, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{Host, Run, signal, wait_for};

/// Writes `~/bin/NAME`, an extension that runs `body`, and returns its path.
fn source(host: &Host, name: &str, body: &str, fields: Value) -> String {
    host.script(&format!("{name}/run"), body);
    let mut manifest = json!({"api": 1, "command": "run", "version": "1.0.0"});
    manifest.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    // As some editors save it.
    host.write(&format!("bin/{name}/extension.json"), format!("\u{feff}{manifest}\r\n"));
    format!("bin/{name}")
}

fn install(host: &Host, verb: &str, body: &str, fields: Value) -> Value {
    host.json(&["extensions", "install", verb, &source(host, verb, body, fields)])
}

fn chmod(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

#[track_caller]
fn assert_unavailable(host: &Host, verb: &str, reason: &str) {
    let run = host.scout(&[verb, "--json"]);
    assert_eq!((run.code, &*run.stdout), (Some(69), ""), "{run:#?}");
    let expected = json!({
        "schema": "scout.cli.command-unavailable/v1",
        "error": "command_unavailable",
        "command": verb,
        "reason": reason,
    });
    assert_eq!(serde_json::from_str::<Value>(&run.stderr).unwrap(), expected);
}

#[test]
fn an_extension_gets_arguments_stdin_and_variables_and_gives_its_exit_code() {
    let mut host = Host::on_loopback("mini");
    host.set_env("OPENSCOUT_AGENT", "somebody");
    let body = r#"printf '[%s]' "$@"; cat
        echo " $SCOUT_EXTENSION_API $SCOUT_EXTENSION_NAME $SCOUT_OUTPUT ${OPENSCOUT_AGENT-unset}"
        exit 7"#;
    install(&host, "say-it", body, json!({}));
    fs::remove_dir_all(host.path("bin/say-it")).unwrap();
    let mut command = host.command(&["say-it", "a b", "--help", "--", "--json"]);
    command.stdin(File::open(host.write("input", "in")).unwrap());
    let run = Run::from(command.output().unwrap());
    assert_eq!(
        (run.code, &*run.stdout),
        (Some(7), "[a b][--help][--][--json]in 1 say-it plain unset\n")
    );
    assert_eq!(host.scout(&["--json", "say-it"]).stdout, "[] 1 say-it json unset\n");

    install(&host, "sleep", "echo ready; exec sleep 600", json!({}));
    let sleeping = host.spawn(&["sleep"]);
    sleeping.wait_for_text("ready");
    signal(sleeping.pid(), Signal::TERM);
    assert_eq!(sleeping.finish().code, Some(143));
}

#[test]
fn built_ins_win_and_the_path_is_never_searched() {
    let host = Host::on_loopback("mini");
    let dir = source(&host, "mine", "echo hijacked", json!({}));
    for verb in ["ask", "tell", "help", "extensions"] {
        host.scout(&["extensions", "install", verb, &dir]).fails_with(&["is built in"]);
    }
    assert_eq!(host.scout(&["extensions", "install", "../up", &dir]).code, Some(2));
    // As when a later release takes the verb.
    host.scout(&["extensions", "install", "mine", &dir]).ok();
    let shelf = host.path(".openscout/extensions");
    fs::rename(shelf.join("mine"), shelf.join("whoami")).unwrap();
    assert!(!host.scout(&["whoami"]).ok().contains("hijacked"));
    assert_eq!(host.json(&["extensions"])[0]["state"], "shadowed");

    host.script("scout-found", "echo hijacked");
    host.script("found", "echo hijacked");
    let run = host.scout(&["found"]);
    assert_eq!((run.code, &*run.stdout), (Some(2), ""));
}

#[test]
fn updates_keep_eight_generations_and_a_removed_verb_says_so() {
    let host = Host::on_loopback("mini");
    let first = install(&host, "tool", "echo 0", json!({}));
    host.scout(&["extensions", "install", "tool", "bin/tool"]).fails_with(&["extensions update"]);
    let mut previous = first["artifact"].clone();
    for number in 1..=8 {
        let dir = source(&host, "tool", &format!("echo {number}"), json!({}));
        let mut report = host.json(&["extensions", "update", "tool", &dir]);
        assert_eq!(report["previousArtifact"], previous);
        previous = report["artifact"].take();
    }
    assert_eq!(fs::read_dir(host.path(".openscout/extensions/tool")).unwrap().count(), 8);
    let broken = source(&host, "tool", "echo broken", json!({"version": "nine"}));
    host.scout(&["extensions", "update", "tool", &broken]).fails_with(&["`version`"]);
    assert_eq!(host.scout(&["tool"]).ok(), "8\n");

    let dir = Path::new(previous.as_str().unwrap());
    chmod(&dir.join("run"), 0o777);
    assert_unavailable(&host, "tool", "refused");
    fs::remove_file(dir.join("run")).unwrap();
    assert_unavailable(&host, "tool", "missing");
    for (manifest, reason) in [
        ("{", "corrupt"),
        (r#"{"api": 2, "invocation": {}}"#, "incompatible"),
        (r#"{"api": 1, "instance": "other"}"#, "wrong_instance"),
    ] {
        fs::write(dir.join("extension.json"), manifest).unwrap();
        assert_unavailable(&host, "tool", reason);
        assert_eq!(host.json(&["extensions"])[0]["state"], reason);
    }

    host.scout(&["extensions", "remove", "tool"]).ok();
    assert!(!dir.exists() && host.json(&["extensions"]) == json!([]));
    assert_unavailable(&host, "tool", "tombstoned");
    host.scout(&["extensions", "remove", "tool"]).fails_with(&["not installed"]);
    install(&host, "tool", "echo again", json!({}));
    assert_eq!(host.scout(&["tool"]).ok(), "again\n");
}

#[test]
fn a_folder_past_a_limit_is_refused_and_leaves_nothing() {
    let host = Host::on_loopback("mini");
    let refused = |fields: Value, spoil: &dyn Fn(&Path), words: &str| {
        let dir = source(&host, "bad", "true", fields);
        spoil(&host.path(&dir));
        host.scout(&["extensions", "install", "bad", &dir]).fails_with(&[words]);
        assert_eq!(fs::read_dir(host.path(".openscout/extensions")).unwrap().count(), 0);
        fs::remove_dir_all(host.path(&dir)).unwrap();
    };
    for (fields, words) in [
        (json!({"command": "/bin/sh"}), "outside"),
        (json!({"command": "../bad/run"}), "outside"),
        (json!({"command": "extension.json"}), "not executable"),
        (json!({"summary": "x".repeat(16 << 10)}), "16 KiB"),
        (json!({"completion": vec!["x"; 257]}), "256 words"),
        (json!({"completion": ["x"], "complete": "run"}), "both"),
    ] {
        refused(fields, &|_| {}, words);
    }
    refused(json!({}), &|dir| fs::write(dir.join("run"), "#!/bin/sh\r\n").unwrap(), "CRLF");
    refused(json!({}), &|dir| fs::write(dir.join("run"), "\u{feff}#!/bin/sh\n").unwrap(), "BOM");
    let sized = |dir: &Path, bytes| File::create(dir.join("big")).unwrap().set_len(bytes).unwrap();
    refused(json!({"docs": "big"}), &|dir| sized(dir, (64 << 10) + 1), "64 KiB");
    refused(json!({}), &|dir| sized(dir, 32 << 20), "32 MiB");
    refused(json!({}), &|dir| symlink("run", dir.join("link")).unwrap(), "a link");
    refused(json!({}), &|dir| chmod(dir, 0o777), "other users");
    refused(json!({}), &|dir| fs::create_dir_all(dir.join("d/".repeat(17))).unwrap(), "16 levels");
    let many =
        |dir: &Path| (0..1023).for_each(|n| fs::create_dir(dir.join(n.to_string())).unwrap());
    refused(json!({}), &many, "1024 entries");
}

#[test]
fn help_and_completion_include_extensions_and_help_runs_none() {
    let host = Host::on_loopback("mini");
    host.write("bin/my-notes/page.md", "# All about notes\n");
    let fields = json!({"summary": "Keep notes", "docs": "page.md", "completion": ["jot", "$(x)"]});
    install(&host, "my-notes", "touch ~/ran", fields);
    install(&host, "live", "touch ~/ran; echo alpha beta", json!({"complete": "run"}));
    install(&host, "stuck", "exec sleep 600", json!({"complete": "run"}));
    for flags in [&["--help"][..], &["help", "--detail"]] {
        assert!(host.scout(flags).ok().contains("Keep notes"));
    }
    assert_eq!(host.scout(&["help", "my-notes"]).ok(), "# All about notes\n");
    assert!(!host.scout(&["help", "--markdown"]).ok().contains("my-notes"));
    assert!(host.scout(&["my-note"]).stderr.contains("my-notes") && !host.path("ran").exists());

    let script = wait_for("a busy machine runs `complete` in time", || {
        Some(host.scout(&["completion", "bash"]).ok()).filter(|script| script.contains("alpha"))
    });
    let script = host.write("completion", script);
    assert!(!host.read("completion").contains("$(x)"));
    let offered = |line: &str| {
        let program = format!(
            r#"source {}; COMP_WORDS=(scout {line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _scout scout "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[*]}}""#,
            script.display()
        );
        Run::from(host.program("bash").args(["-c", &program]).output().unwrap()).ok()
    };
    assert_eq!(["my-", "my-notes j", "live al"].map(offered), ["my-notes\n", "jot\n", "alpha\n"]);
}

#[test]
fn a_worker_installs_nothing_and_stays_a_worker_inside_an_extension() {
    let host = Host::new("mini");
    host.project("vox");
    install(&host, "pairs", r#""$OPENSCOUT_CLI_BIN" mesh invite"#, json!({}));
    let body =
        "$SCOUT extensions install other ~/bin/pairs; $SCOUT extensions remove pairs; $SCOUT pairs";
    host.harness("tries", &format!("({body}) 2>&1; true"));
    let answer = host.ended(&host.ask(&["--to", "vox#tries", "x"]))["output"].to_string();
    assert_eq!(answer.matches("may not do that").count(), 3, "{answer}");
    assert_eq!(host.json(&["extensions"]).as_array().unwrap().len(), 1);
}

#[test]
#[ignore = "needs curl and jq"]
fn the_example_lists_the_work_of_the_mesh() {
    let (laptop, mini) = (Host::new("laptop"), Host::new("mini"));
    mini.project("vox");
    laptop.join(&mini);
    let ask = laptop.ask(&["--to", "vox#echo", "Fix <b>\x1b[2J it"]);
    laptop.ended(&ask);
    mini.scout(&["node", "stop"]).ok();
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/standup");
    laptop.program("cp").args(["-R", example, "standup"]).status().unwrap();
    laptop.scout(&["extensions", "install", "standup", "standup"]).ok();
    laptop.scout(&["node", "stop"]).ok();
    let expected = format!(
        "## Completed\n\n- Fix \\<b\\> \\[2J it (vox.main.mini, {ask})\n\n\
         mini did not answer, so its work may be missing.\n"
    );
    assert_eq!(laptop.scout(&["standup"]).ok(), expected);
    assert_eq!(laptop.json(&["standup", "--hours", "0"]), json!({"asks": [], "unheard": ["mini"]}));
}
