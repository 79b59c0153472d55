//! The commands that make, follow and settle asks.

mod ask;
mod changes;
mod flight;
mod label;
mod prompt;
mod render;
mod settle;
mod several;
mod status;
mod tail;
mod wait;

pub(crate) use ask::{Ask, RuntimeFlags, own_request_id};
pub(crate) use changes::{Apply, Diff};
pub(crate) use flight::Flight;
pub(crate) use label::Label;
pub(crate) use render::{headline, runtime};
pub(crate) use settle::{Answer, Cancel, Request, cancelled, confirm, verdict};
pub(crate) use status::Status;
pub(crate) use tail::{Tail, aside, brief};
pub(crate) use wait::Wait;

/// If the refusal only says that the nodes that know a flight are away, pauses and returns true.
async fn outwaited(refusal: &scout_node::Refusal) -> bool {
    let away = matches!(refusal.code.as_str(), "unavailable" | "unknown_handle");
    if away {
        tokio::time::sleep(std::time::Duration::from_millis(250)).await;
    }
    away
}
