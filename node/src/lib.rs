//! The daemon that joins broker, mesh and pairing, with its API and client.
//!
//! [`daemon::run`] is the node. [`control`] starts and stops it, and [`Client`] makes the calls
//! of [`api`] over its Unix socket.

pub mod api;
mod client;
pub mod config;
pub mod control;
pub mod daemon;
mod federation;
mod gateway;
mod home;
mod hooks;
mod node;
pub mod room;
mod tls;

pub use client::Client;
pub use home::{Home, expand_tilde};
pub use scout_broker::Refusal;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
