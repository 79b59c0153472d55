//! Setting up, starting and stopping a node.

use std::{fs, os::unix::fs::PermissionsExt, thread};

use rustix::process::Signal;

use crate::support::{Background, Host, signal, wait_until};

#[test]
fn setup_finds_projects_and_a_rerun_keeps_settings_and_the_node() {
    let host = Host::bare("mini", None);
    host.project("vox");
    let flags = [
        "setup",
        "--no-service",
        "--node-name",
        "My Mini",
        "--source-root=~/dev",
        "--default-harness",
        "Echo",
    ];
    assert!(host.scout(&flags).ok().contains("Node my-mini is running, with 1 project: vox"));
    host.configure("# mine");
    let (pid, config) = (host.node_pid(), host.read(".openscout/config.toml"));

    let again = host.json(&["setup", "--source-root", "dev/"]);
    assert_eq!(again["outcome"], "ready");
    assert_eq!(again["setup"]["defaultHarness"], "echo");
    assert_eq!((host.node_pid(), host.read(".openscout/config.toml")), (pid, config));

    host.write("work/arc/go.mod", "");
    let more = host.scout(&["setup", "--source-root", "work", "--node-name", "desk"]).ok();
    assert!(more.contains("Node desk is running, with 2 projects: arc, vox"), "{more}");
    assert!(host.read(".openscout/config.toml").contains("# mine"));
}

#[test]
fn a_bad_setup_writes_nothing() {
    let host = Host::bare("mini", None);
    host.scout(&["setup", "--source-root", "nowhere"]).fails_with(&["nowhere", "next: "]);
    host.scout(&["setup", "--default-harness", "codx"]).fails_with(&["did you mean codex?"]);
    assert_eq!(host.scout(&["setup", "--node-name", "!!"]).code, Some(2));
    host.scout(&["who"]).fails_with(&["not set up", "scout setup"]);
    assert!(!host.path(".openscout").exists());
}

#[test]
fn commands_start_one_node_and_status_starts_none() {
    let host = Host::new("mini");
    host.scout(&["node", "stop"]).ok();
    assert_eq!(host.json(&["node", "status"])["running"], false);
    host.scout(&["status"]).ok();
    assert_eq!(host.node_pid(), None);

    thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(|| host.scout(&["who"]).ok()))));
    assert_eq!(host.scout(&["node", "logs"]).ok().matches("node mini started").count(), 2);
    host.scout(&["node", "run"]).fails_with(&["already running", "scout node stop"]);

    let before = host.node_pid();
    assert_eq!(host.json(&["node", "restart"])["running"], true);
    assert_ne!(host.node_pid(), before);
    host.kill_node();
    host.scout(&["who"]).ok();
}

#[test]
fn a_node_that_a_worker_starts_gives_its_harness_variables_to_no_other() {
    let host = Host::new("mini");
    host.project("vox");
    host.harness("plain", "echo \"key=$KEY\"");
    host.harness("keyed", "touch ~/began; until [ -e ~/go ]; do sleep 0.02; done; \"$SCOUT\" who");
    host.configure("env = { KEY = \"secret\" }");
    let ask = host.ask(&["--to", "vox#keyed", "x"]);
    wait_until("the worker runs", || host.path("began").exists());
    host.kill_node();
    host.write("go", "");
    wait_until("it has started a node", || host.node_pid().is_some());
    assert_eq!(host.ended(&ask)["state"], "completed");
    assert_eq!(host.scout(&["ask", "--to", "vox#plain", "x"]).ok(), "key=\n");
}

#[test]
fn a_client_that_outlives_an_upgrade_starts_the_new_node() {
    let host = Host::new("mini");
    let install = || {
        let mut install = host.program("install");
        assert!(install.args([env!("CARGO_BIN_EXE_scout"), "scout"]).status().unwrap().success());
    };
    install();
    let mut watch = host.program(host.path("scout"));
    watch.args(["watch", "--channel", "news", "--since", "1h"]);
    let watch = Background::start(watch);
    host.scout(&["send", "--channel", "news", "before"]).ok();
    watch.wait_for_text("before");
    install();
    let old = host.node_pid();
    signal(old.unwrap(), Signal::KILL);
    wait_until("the watch starts another", || host.node_pid().is_some_and(|new| Some(new) != old));
}

#[test]
fn a_node_that_has_just_started_calls_no_peer_offline() {
    let (laptop, mini) = (Host::new("laptop"), Host::new("mini"));
    laptop.join(&mini);
    assert!(laptop.scout(&["node", "start"]).ok().contains("with 1 of 1 peer online"));
    for host in [&mini, &laptop] {
        host.scout(&["node", "stop"]).ok();
    }
    for verb in ["start", "restart"] {
        assert!(laptop.scout(&["node", verb]).ok().contains("is connecting to 1 peer\n"));
    }
    assert!(laptop.scout(&["node", "status"]).ok().contains("with 0 of 1 peer online"));
}

#[test]
fn the_foreground_node_stops_cleanly_on_a_signal() {
    let host = Host::new("mini");
    host.scout(&["node", "stop"]).ok();
    let node = host.spawn(&["node", "run"]);
    node.wait_for_text("started");
    assert_eq!(host.node_pid(), Some(node.pid()));
    signal(node.pid(), Signal::INT);
    node.finish().ok();
    assert_eq!(host.node_pid(), None);
}

#[test]
fn everything_in_the_home_is_private() {
    let host = Host::new("mini");
    host.project("vox");
    host.scout(&["ask", "--to", "vox#echo", "secret"]).ok();
    let private = [
        "",
        "config.toml",
        "node",
        "node/store.db",
        "node/store.db-wal",
        "node/node.key",
        "control-plane/runtime/broker.sock",
    ];
    for name in private {
        let mode = fs::metadata(host.path(".openscout").join(name)).unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "{name} has mode {mode:o}");
    }
}

#[test]
fn a_broken_config_is_named_and_costs_no_running_node() {
    let host = Host::new("mini");
    host.project("vox");
    let (pid, sound) = (host.node_pid(), host.read(".openscout/config.toml"));
    host.configure("[workers]\nmaxx = 3");
    let broken = host.read(".openscout/config.toml");
    let commands: [&[&str]; 3] =
        [&["ask", "--to", "vox#echo", "hi"], &["setup"], &["node", "restart"]];
    for command in commands {
        host.scout(command).fails_with(&["config.toml is broken: line ", "maxx", "next: "]);
    }
    assert_eq!((host.node_pid(), host.read(".openscout/config.toml")), (pid, broken));

    host.scout(&["node", "stop"]).ok();
    host.scout(&["who"]).fails_with(&["config.toml is broken"]);
    host.write(".openscout/config.toml", format!("\u{feff}{}", sound.replace('\n', "\r\n")));
    assert_eq!(host.scout(&["ask", "--to", "vox#echo", "hi"]).ok(), "hi\n");
    host.scout(&["setup", "--default-harness", "echo"]).ok();
}

#[test]
fn a_store_that_cannot_be_opened_is_left_untouched() {
    let host = Host::new("mini");
    host.scout(&["node", "stop"]).ok();
    let store = ".openscout/node/store.db";
    for side in ["-wal", "-shm"] {
        assert!(!host.path(&format!("{store}{side}")).exists(), "a clean stop leaves one file");
    }
    // SQLite keeps `user_version` at this offset of its header.
    let mut newer = fs::read(host.path(store)).unwrap();
    newer[60..64].copy_from_slice(&99_u32.to_be_bytes());
    for (bytes, cause) in [(newer, "newer Scout"), (vec![7; 8192], "not a database")] {
        host.write(store, &bytes);
        host.scout(&["who"]).fails_with(&[cause, "next: "]);
        assert!(fs::read(host.path(store)).unwrap() == bytes);
        assert_eq!(host.node_pid(), None);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_home_too_long_for_a_socket_address_works() {
    let mut host = Host::bare("mini", None);
    let home = host.path(&"long/".repeat(30));
    host.set_env("OPENSCOUT_HOME", home.to_str().unwrap());
    host.project("vox");
    host.set_up();
    assert_eq!(host.scout(&["ask", "--to", "vox#echo", "hi"]).ok(), "hi\n");
    host.scout(&["down", "--all"]).ok();
}
