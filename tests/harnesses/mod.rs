//! Driving harnesses: scripted ones that any `cargo test` runs, and the real ones against the
//! mock model, which need root and `SCOUT_TEST_HARNESSES`.

mod approvals;
pub(crate) mod fakes;
mod protocols;
mod races;
#[cfg(target_os = "linux")]
pub(crate) mod real;
mod scenarios;
mod sessions;
mod supervisors;

use serde_json::Value;

use crate::support::{Host, is_running, ps, wait_for};

/// A running node with one project, `vox`.
fn host() -> Host {
    let host = Host::new("mini");
    host.project("vox");
    host
}

/// The process id that a harness writes to `file` under HOME.
#[track_caller]
pub(crate) fn pid_in(host: &Host, file: &str) -> u64 {
    wait_for(&format!("{file} holds a pid"), || host.read(file).strip_suffix('\n')?.parse().ok())
}

/// The host's only supervisor.
#[track_caller]
fn supervisor(host: &Host) -> u64 {
    let listed = host.json(&["ps"]);
    assert_eq!(listed.as_array().unwrap().len(), 1, "{listed:#}");
    listed[0]["pid"].as_u64().unwrap()
}

/// The answer of a flight that must have completed.
#[track_caller]
fn answer(flight: &Value) -> &str {
    assert_eq!(flight["state"], "completed", "{flight:#}");
    flight["output"].as_str().unwrap()
}

#[track_caller]
pub(crate) fn assert_failed(flight: &Value, reason: &str, words: &str) {
    assert!(flight["state"] == "failed" && flight["reason"] == reason, "{flight:#}");
    assert_holds(&flight["error"], words);
}

#[track_caller]
fn assert_holds(text: &Value, words: &str) {
    assert!(text.as_str().is_some_and(|text| text.contains(words)), "no {words:?} in {text:#}");
}
