//! Scout Chat: a node hosts a room, and guests with no node join it.

mod client;
mod http;
#[cfg(target_os = "linux")]
mod page;

use serde_json::Value;

use crate::{gateway::link, support::Host};

fn invite(host: &Host, channel: &str) -> String {
    link(host, &["chat", "invite", channel])
}

/// A machine on which Scout was never set up, and that has joined.
fn guest(link: &str, name: &str) -> Host {
    let guest = Host::bare(name, None);
    guest.scout(&["chat", "join", link, "--name", name]).ok();
    guest
}

/// One field of each message in a reply.
fn each(page: &Value, field: &str) -> Vec<String> {
    let messages = page["messages"].as_array().unwrap();
    messages.iter().map(|message| message[field].as_str().unwrap().to_owned()).collect()
}
