//! `cargo bench`: Scout and its peers, timed side by side in the lab. Words after `--` pick parts.
//!
//! It needs Linux, root, npm, Python and the packages in `.ci/packages`.

#![allow(clippy::unwrap_used)]

mod asks;
mod bare;
mod code;
mod hcom;
mod history;
mod hot_functions;
mod idle;
mod mcp;
mod measure;
mod messages;
mod page;
mod scale;
mod search;
mod ssh;
mod throughput;
mod tui;
mod turns;

// The tests' own machinery, of which the benchmark uses a part.
#[allow(dead_code)]
#[path = "../browser/mod.rs"]
mod browser;
#[allow(dead_code, unused_imports, unused_macros)]
#[path = "../harnesses/mod.rs"]
mod harnesses;
#[allow(dead_code, unused_imports)]
#[path = "../lab/mod.rs"]
mod lab;
#[allow(dead_code, unused_imports)]
#[path = "../mock_model/mod.rs"]
mod mock_model;
#[allow(dead_code, unused_imports)]
#[path = "../support/mod.rs"]
mod support;

use std::env;

fn main() {
    let parts: &[(&str, fn())] = &[
        ("notify", asks::receipt_against_hcom),
        ("send", messages::against_hcom),
        ("history", history::commands_and_start),
        ("page", page::size_and_opening),
        ("tui", tui::first_screen),
        ("round-trip", asks::round_trips),
        ("warm", throughput::warm_asks),
        ("throughput", throughput::durable_messages),
        ("large", asks::large_inputs),
        ("code", code::against_rsync),
        ("idle", idle::pair),
        ("mesh", idle::meshes),
        ("waiters", scale::waiting_clients),
        ("backlog", scale::returning_node),
        ("delay", scale::slow_link),
        ("mcp", mcp::handshake_against_who),
        ("search", search::against_ripgrep),
        ("turns", turns::cold_against_direct),
    ];
    let wanted: Vec<_> = env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    if wanted == ["hot-functions"] {
        return hot_functions::rewrite();
    }
    for (name, part) in parts {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            println!("\n{name}");
            part();
        }
    }
}
