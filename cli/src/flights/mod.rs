//! The commands that make, follow and settle asks.

mod ask;
mod prompt;
mod render;
mod settle;
mod status;
mod tail;
mod wait;

pub(crate) use ask::{Ask, RuntimeFlags};
pub(crate) use settle::{Answer, Cancel, Request};
pub(crate) use status::Status;
pub(crate) use tail::Tail;
pub(crate) use wait::Wait;
