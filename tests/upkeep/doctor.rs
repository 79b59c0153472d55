//! `scout doctor`.

use std::{
    fs::{self, Permissions},
    io::{Read, Write},
    os::unix::{fs::PermissionsExt, net::UnixListener},
    thread,
};

use serde_json::{Value, json};

use super::{CONFIG, STORE, damage_store, mini};
use crate::support::Host;

/// The report, and the codes of what is not ok, as `severity code`.
#[track_caller]
pub(super) fn doctor(host: &Host, flags: &[&str]) -> (Value, Vec<String>) {
    let run = host.scout(&[&["doctor", "--json"], flags].concat());
    let lines: Vec<Value> = run.stdout.lines().map(|l| serde_json::from_str(l).unwrap()).collect();
    assert!(lines.iter().all(|line| line["schema"] == "scout.doctor.core/v1"));
    assert_eq!([&lines[0]["phase"], &lines[1]["phase"]], ["start", "complete"]);
    let report = lines[1]["report"].clone();
    assert_eq!(run.code, Some(if report["ok"] == true { 0 } else { 1 }));
    let faults = report["findings"].as_array().unwrap().iter().filter(|f| f["severity"] != "ok");
    // The space on the disk is not the test's to choose.
    let faults = faults.filter(|fault| fault["code"] != "disk").map(|fault| {
        assert!(fault["next"].is_string(), "{fault}");
        format!("{} {}", fault["severity"].as_str().unwrap(), fault["code"].as_str().unwrap())
    });
    let faults = faults.collect();
    (report, faults)
}

fn healthy() -> Host {
    let host = mini();
    host.scout(&["config", "set", "node.default_harness", "echo"]).ok();
    host
}

#[test]
fn what_is_wanting_but_works_is_a_warning() {
    let bare = Host::bare("mini", None);
    assert_eq!(doctor(&bare, &["--fix"]).1, ["failure not_set_up"]);
    assert!(!bare.path(".openscout").exists());

    let host = healthy();
    assert!(doctor(&host, &[]).1.is_empty());
    let (short, long) = (host.scout(&["doctor"]).ok(), host.scout(&["doctor", "--detail"]).ok());
    assert!(short.contains("is sound") && short.contains("0 failures"), "{short}");
    assert!(long.contains("gated: ready at /bin/sh") && !short.contains("gated: "), "{long}");

    host.scout(&["config", "set", "harness.claude.command", "/nowhere/claude"]).ok();
    host.scout(&["config", "unset", "node.default_harness"]).ok();
    host.scout(&["config", "set", "node.source_roots", "~/gone"]).ok();
    host.scout(&["config", "set", "node.name", "desk"]).ok();
    let (report, faults) = doctor(&host, &[]);
    assert_eq!(faults, ["warning source_root", "warning node_renamed", "warning harness_missing"]);
    assert_eq!(report["ok"], true);
    assert_eq!(doctor(&host, &["--fix"]).0["fixed"], json!(["restarted the node"]));
    assert_eq!(host.json(&["node", "status"])["node"]["name"], "desk");
}

#[test]
fn only_fix_changes_anything() {
    let host = healthy();
    host.scout(&["node", "stop"]).ok();
    let key = host.path(".openscout/node/node.key");
    fs::set_permissions(&key, Permissions::from_mode(0o644)).unwrap();
    for _ in 0..2 {
        assert_eq!(doctor(&host, &[]).1, ["failure permissions", "failure node_stopped"]);
    }
    let (report, faults) = doctor(&host, &["--fix", "--yes"]);
    assert_eq!(report["fixed"], json!(["made the home private", "started the node"]));
    assert!(faults.is_empty() && host.node_pid().is_some());
    assert_eq!(key.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn damage_is_named_and_left_as_it_is() {
    let host = healthy();
    let (pid, sound) = (host.node_pid(), host.read(CONFIG));
    host.configure("[wrokers]");
    assert_eq!(doctor(&host, &["--fix"]).1, ["failure config_broken"]);
    assert_eq!(host.node_pid(), pid);
    host.write(CONFIG, sound);

    damage_store(&host);
    host.write(".openscout/node/trust.records", "nonsense");
    let damaged = fs::read(host.path(STORE)).unwrap();
    assert_eq!(
        doctor(&host, &["--fix"]).1,
        ["failure store", "failure trust", "failure node_stopped"]
    );
    assert!(fs::read(host.path(STORE)).unwrap() == damaged);
}

#[test]
fn a_node_of_another_release_is_a_failure() {
    let host = healthy();
    let mut health = host.json(&["node", "status"]);
    let older = json!({"ok": true, "version": "0.0.1", "members": 0, "membersOnline": 0});
    health.as_object_mut().unwrap().extend(older.as_object().unwrap().clone());
    host.scout(&["node", "stop"]).ok();
    let socket = host.path(".openscout/control-plane/runtime/broker.sock");
    let listener = UnixListener::bind(&socket).unwrap();
    fs::set_permissions(&socket, Permissions::from_mode(0o600)).unwrap();
    let node = thread::spawn(move || {
        let (mut client, body) = (listener.accept().unwrap().0, health.to_string());
        assert!(client.read(&mut [0; 4096]).unwrap() > 0);
        write!(client, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
        client
    });
    assert_eq!(doctor(&host, &[]).1, ["failure version_skew"]);
    node.join().unwrap();
}

#[test]
fn the_findings_of_the_mesh_are_among_them() {
    let (host, laptop) = (healthy(), Host::new("laptop"));
    laptop.join(&host);
    assert!(host.scout(&["doctor"]).ok().contains("laptop answers"));
    laptop.scout(&["mesh", "revoke", "mini", "--yes"]).ok();
    crate::support::wait_until("it is a failure", || doctor(&host, &[]).1 == ["failure revoked"]);
}

#[test]
fn a_hook_whose_program_is_missing_is_named() {
    let host = Host::new("mini");
    host.configure("[hook.bad]\ncommand = ['notify --urgent']\n[hook.good]\ncommand = ['cat']");
    let report = host.scout(&["doctor"]).stdout;
    assert!(report.contains("hook bad finds no program") && !report.contains("good"), "{report}");
}
