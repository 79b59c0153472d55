//! `scout mcp`: with a client of our own in any `cargo test`, and with the official SDK and the
//! real harnesses where they are installed.

mod agent;
mod install;
mod live;
#[cfg(target_os = "linux")]
mod real;
mod sdk;
mod tools;

use serde_json::Value;

use crate::support::{Host, wait_for};

/// A node with the project `vox`, and a harness `gated` that repeats its prompt once `~/go` exists.
fn host(name: &str) -> Host {
    let host = Host::new(name);
    host.project("vox");
    host.harness("gated", "until [ -e ~/go ]; do sleep 0.02; done; cat");
    host
}

fn live_sessions(host: &Host) -> Vec<Value> {
    let mut agents = host.json(&["who"]).as_array().unwrap().clone();
    agents.retain(|agent| agent["state"] == "live");
    agents
}

/// The row of `who` for the one session that can be woken, once there is one.
#[track_caller]
fn wakeable_session(host: &Host) -> Value {
    wait_for("a session can be woken", || {
        live_sessions(host).into_iter().find(|session| session["wakeable"] == true)
    })
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not text: {value:#}"))
}
