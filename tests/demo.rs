//! `scout demo`.

use std::{fs, process::Stdio};

use crate::support::Host;

/// The demo's folder goes into `~/tmp`, where the test can see that nothing is left.
fn host() -> Host {
    let mut host = Host::bare("new", None);
    let tmp = host.path("tmp");
    fs::create_dir(&tmp).unwrap();
    host.set_env("TMPDIR", tmp.to_str().unwrap());
    host
}

fn assert_nothing_is_left(host: &Host) {
    assert_eq!(fs::read_dir(host.path("tmp")).unwrap().count(), 0);
    assert!(!host.path(".openscout").exists());
    #[cfg(target_os = "linux")]
    for process in fs::read_dir("/proc").unwrap().flatten() {
        let log = fs::read_link(process.path().join("fd/2")).unwrap_or_default();
        assert!(!log.starts_with(host.path("tmp")), "{process:?} still runs");
    }
}

#[test]
fn the_demo_pairs_two_nodes_asks_and_cleans_up() {
    let host = host();
    let printed = host.scout(&["demo"]).ok();
    for part in [
        "built-in echo",
        "laptop$ scout mesh join",
        "online",
        "State: completed",
        "Output:\nWhich package",
    ] {
        assert!(printed.contains(part), "no {part:?} in:\n{printed}");
    }
    assert_nothing_is_left(&host);
    let flight = host.json(&["demo"])["flight"].take();
    assert_eq!([&flight["origin"]["name"], &flight["executor"]["name"]], ["laptop", "mini"]);
}

#[test]
fn a_demo_that_is_cut_short_cleans_up_too() {
    let host = host();
    host.scout(&["demo", "--harness", "claude"]).fails_with(&["claude", "not installed"]);
    assert_nothing_is_left(&host);

    let mut demo =
        host.command(&["demo"]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut start = [0; 400];
    std::io::Read::read_exact(&mut demo.stdout.take().unwrap(), &mut start).unwrap();
    demo.wait().unwrap();
    assert_nothing_is_left(&host);
}
