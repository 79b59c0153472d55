//! The gateway, as a phone, a browser and a stranger meet it.

pub(crate) mod client;
mod local;

use serde_json::Value;

use crate::support::Host;

/// The link that a command prints.
#[track_caller]
pub(crate) fn link(host: &Host, args: &[&str]) -> String {
    text(&host.json(args)["url"])
}

#[track_caller]
pub(crate) fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}
