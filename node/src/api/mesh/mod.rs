//! The calls behind `scout mesh`.

mod doctor;
mod findings;
mod members;
mod pairing;
mod status;

use std::fmt::Display;

pub use doctor::*;
pub use findings::{Finding, Severity};
pub(super) use findings::{of_refusal, revocation, with_revocations};
pub use members::*;
pub use pairing::*;
use scout_broker::routing::find_node;
use scout_mesh::NodeId;
pub use status::*;

use super::NodeRef;
use crate::{
    Refusal,
    node::{Node, peer_of},
};

/// The member that `typed` names, by its name or the start of its id.
fn find_member(node: &Node, typed: &str) -> Result<(NodeId, NodeRef), Refusal> {
    let places = node.places();
    let place = find_node(&places, typed.trim().trim_start_matches("node:"))?;
    let id = peer_of(&place.site).ok_or_else(|| {
        Refusal::new("invalid_request", format!("{} is this node", place.name))
            .next("name another from `scout mesh nodes`; `scout mesh leave` takes this one out")
    })?;
    Ok((id, node_ref(id, &place.name)))
}

fn node_ref(id: NodeId, name: &str) -> NodeRef {
    NodeRef { id: id.to_string(), name: name.to_owned() }
}

/// The errors of the mesh and of pairing read "cause; cure".
fn refusal(code: &str, error: impl Display) -> Refusal {
    let text = error.to_string();
    match text.split_once("; ") {
        Some((cause, cure)) => Refusal::new(code, cause).next(cure),
        None => Refusal::new(code, text).next("run `scout mesh doctor`"),
    }
}
