//! First run and upkeep: the service, `doctor`, settings, backups, pruning and the terminal.

mod backup;
mod config;
mod doctor;
mod help;
mod prune;
#[cfg(target_os = "linux")]
mod service;
#[cfg(target_os = "linux")]
mod terminal;

use std::fs;

use crate::{
    asks::GATED,
    support::{Host, wait_until},
};

const CONFIG: &str = ".openscout/config.toml";
const STORE: &str = ".openscout/node/store.db";

/// A node with the project vox and the harness gated.
fn mini() -> Host {
    let host = Host::new("mini");
    host.project("vox");
    host.harness("gated", GATED);
    host
}

/// Overwrites the middle of a stopped node's store.
fn damage_store(host: &Host) {
    host.scout(&["node", "stop"]).ok();
    let mut bytes = fs::read(host.path(STORE)).unwrap();
    let length = bytes.len();
    bytes[length / 4..length / 2].fill(0xa5);
    host.write(STORE, bytes);
}

#[test]
fn the_log_rotates_while_the_node_runs() {
    let host = mini();
    let (log, pid) = (".openscout/node/node.log", host.node_pid());
    for round in ["first", "second"] {
        let filler = format!("{}\n", "x".repeat(1023)).repeat(9 << 10);
        host.write(log, format!("{filler}{round}\n"));
        // The hook's failure is logged.
        host.configure(&format!("[hook.{round}]\ncommand = [\"false\"]"));
        wait_until("the node logs", || {
            host.scout(&["ask", "--to", "vox#echo", "hi"]).ok();
            (1..1 << 20).contains(&host.read(log).len())
        });
        assert!(host.read(&format!("{log}.1")).contains(round));
        assert!(host.read(log).contains("hook") && !host.read(log).contains('\0'));
        assert!(host.scout(&["node", "logs"]).ok().contains(&format!("x\n{round}\n")));
    }
    assert_eq!(host.node_pid(), pid);
}
