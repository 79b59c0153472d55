//! Black-box tests that drive the `scout` binary from outside.
//!
//! Tests that need root, network tools or real harnesses are marked `#[ignore]`. `.ci/run` runs
//! them too, and there they fail if what they need is missing.

#![allow(clippy::unwrap_used)]

mod api;
mod asks;
#[cfg(target_os = "linux")]
mod browser;
mod chat;
mod code;
mod delivery;
mod demo;
mod extensions;
#[cfg(target_os = "linux")]
mod faults;
mod gateway;
mod harnesses;
#[cfg(target_os = "linux")]
mod lab;
mod mcp;
mod mesh;
mod messages;
#[cfg(target_os = "linux")]
mod mock_model;
#[cfg(target_os = "linux")]
mod networks;
mod node;
#[cfg(target_os = "linux")]
mod page;
mod search;
mod support;
mod tui;
mod upgrades;
mod upkeep;
mod usage;
