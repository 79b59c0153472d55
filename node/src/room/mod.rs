//! A chat room as a guest sees it. Nothing here needs a node.

mod client;
mod seats;
mod wire;

pub use client::{Host, InviteLink};
pub use seats::{Seat, Seats};
pub use wire::*;
