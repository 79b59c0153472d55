//! The daemon that joins broker, mesh and pairing, with its API and client.
//!
//! [`daemon::run`] is the node. [`control`] starts and stops it, and [`Client`] makes the calls
//! of [`api`] over its Unix socket.

pub mod api;
pub mod backup;
pub mod checkup;
mod client;
pub mod config;
pub mod control;
pub mod daemon;
mod federation;
mod gateway;
mod home;
mod hooks;
pub mod log;
mod node;
pub mod program;
pub mod room;
pub mod service;
mod tls;

pub use client::Client;
pub use home::{Home, expand_tilde};
pub use scout_broker::Refusal;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
