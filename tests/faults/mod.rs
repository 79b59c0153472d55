//! A machine that fails under the node: each fault gets a clear message, costs no receipt its
//! meaning, and is over once its cause is.

mod disks;
mod syncs;

use std::{fs, os::unix::net::UnixStream};

use crate::{
    asks::GATED,
    support::{Host, wait_for, wait_until},
};

/// `laptop`, and `mini` with the project vox and the harness gated.
fn join(laptop: &Host, mini: &Host) {
    mini.project("vox");
    mini.harness("gated", GATED);
    laptop.join(mini);
}

/// Oldest first.
fn inbox(host: &Host) -> Vec<String> {
    let listed = host.json(&["inbox", "--as", "vox", "--latest", "10000"]);
    listed.as_array().unwrap().iter().rev().map(|m| m["body"].as_str().unwrap().into()).collect()
}

#[test]
fn clients_that_would_use_up_the_descriptors_are_turned_away_and_runs_go_on() {
    let (laptop, mini) = (Host::new("laptop"), Host::new("mini"));
    join(&laptop, &mini);
    mini.scout(&["node", "stop"]).ok();
    let start = mini.script("start-small", "ulimit -n 128; exec $SCOUT node start");
    assert!(mini.program(start).output().unwrap().status.success());

    let socket = mini.path(".openscout/control-plane/runtime/broker.sock");
    let clients: Vec<_> = (0..200).map(|_| UnixStream::connect(&socket).unwrap()).collect();
    mini.scout(&["ask", "--to", "vox#gated", "turned away"]).fails_with(&["clients", "ulimit -n"]);
    mini.write("go", "");
    assert_eq!(laptop.scout(&["ask", "--to", "vox#gated", "served"]).ok(), "done served\n");

    drop(clients);
    wait_until("there is room again", || mini.scout(&["who"]).code == Some(0));
    assert_eq!(mini.scout(&["ask", "--to", "vox#gated", "later"]).ok(), "done later\n");
    assert_eq!(mini.read("runs"), "served\nlater\n");
}

/// Has libfaketime's variables set the host's wall clock.
pub(crate) fn fake_time(host: &mut Host) {
    let libraries = fs::read_dir("/usr/lib").unwrap().flatten();
    let mut libraries = libraries.map(|dir| dir.path().join("faketime/libfaketimeMT.so.1"));
    let library = libraries.find(|file| file.exists()).expect("libfaketime is installed");
    host.set_env("LD_PRELOAD", library.to_str().unwrap());
    host.set_env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    host.set_env("NO_FAKE_STAT", "1");
}

#[test]
#[ignore = "needs libfaketime"]
fn a_clock_that_jumps_reorders_nothing_and_ends_no_run() {
    let (laptop, mut mini) = (Host::new("laptop"), Host::on_loopback("mini"));
    let clock = mini.write("clock", "+0");
    fake_time(&mut mini);
    mini.set_env("FAKETIME_TIMESTAMP_FILE", clock.to_str().unwrap());
    mini.set_env("FAKETIME_NO_CACHE", "1");
    mini.set_up();
    join(&laptop, &mini);
    let running = laptop.ask(&["--to", "vox#gated", "long"]);
    laptop.reaches(&running, "running");

    let jumps = ["+400d", "-3650d", "+0"];
    let mut stamps = Vec::new();
    for jump in jumps {
        fs::rename(mini.write("clock.new", jump), &clock).unwrap();
        let flight =
            laptop.ended(&laptop.ask(&["--to", "vox#echo", "--deliver-within", "1m", "--", jump]));
        assert_eq!(flight["output"], jump);
        mini.scout(&["send", "--as", "arc", "--to", "vox", "--", jump]).ok();
        stamps.push(mini.json(&["inbox", "--as", "vox"])[0]["createdAt"].as_u64().unwrap());
    }
    assert!(stamps[1] < stamps[2] && stamps[2] < stamps[0], "the clock did not jump: {stamps:?}");
    assert_eq!(inbox(&mini), jumps);
    mini.write("go", "");
    assert_eq!(laptop.ended(&running)["output"], "done long\n");
    assert_eq!(mini.read("runs"), "long\n");
}

#[test]
fn a_store_that_is_damaged_inside_gives_no_receipt_and_names_the_cure() {
    let host = Host::new("mini");
    host.project("vox");
    host.scout(&["send", "--to", "vox", "before"]).ok();
    host.scout(&["node", "stop"]).ok();
    let store = host.path(".openscout/node/store.db");
    let sound = fs::read(&store).unwrap();
    let mut damaged = sound.clone();
    let page = wait_for("the message's page", || {
        damaged.chunks(4096).position(|page| page.windows(6).any(|bytes| bytes == b"before"))
    });
    damaged[page * 4096..][..4096].fill(7);
    fs::write(&store, damaged).unwrap();
    for args in [&["send", "--to", "vox", "after"][..], &["inbox", "--as", "vox"]] {
        host.scout(args).fails_with(&["store is damaged", "scout restore"]);
    }
    host.scout(&["node", "stop"]).ok();
    fs::write(&store, sound).unwrap();
    assert_eq!(inbox(&host), ["before"]);
}
