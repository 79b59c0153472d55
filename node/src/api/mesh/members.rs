//! Changing who is a member, what this node is called and where a member is.

use std::sync::Arc;

use schemars::JsonSchema;
use scout_mesh::{HostPort, NodeId};
use scout_pairing::{Roster, access::Action};
use serde::{Deserialize, Serialize};
use toml_edit::{Item, Table, value};

use super::{find_member, node_ref, refusal};
use crate::{
    Refusal,
    api::{Answer, Call, Caller, NodeRef},
    config::node_name,
    node::Node,
};

/// Asks what revoking a member would involve.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct DependentsRequest {
    pub node: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Dependents {
    pub node: NodeRef,
    /// The members that only it vouches for.
    pub dependents: Vec<NodeRef>,
}

impl Call for DependentsRequest {
    const PATH: &str = "/v1/mesh/dependents";
    const ACTION: Action = Action::Pair;
    type Reply = Dependents;
}

impl Answer for DependentsRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<Dependents, Refusal> {
        let (id, found) = find_member(node, &self.node)?;
        Ok(Dependents {
            node: found,
            dependents: refs(&node.roster(), node.membership.dependents(id)),
        })
    }
}

/// Revokes a member's key for good.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct RevokeRequest {
    pub node: String,
    /// The dependents that stay. The others are revoked too.
    #[serde(default)]
    pub keep: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Revoked {
    pub revoked: Vec<NodeRef>,
    pub kept: Vec<NodeRef>,
    /// The members that hear of it when they return.
    pub offline: Vec<NodeRef>,
}

impl Call for RevokeRequest {
    const PATH: &str = "/v1/mesh/revoke";
    const ACTION: Action = Action::Pair;
    type Reply = Revoked;
}

impl Answer for RevokeRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<Revoked, Refusal> {
        let (id, _) = find_member(node, &self.node)?;
        let keep = self.keep.iter().map(|typed| Ok(find_member(node, typed)?.0));
        let keep = keep.collect::<Result<Vec<_>, Refusal>>()?;
        let (before, dependents) = (node.roster(), node.membership.dependents(id));
        let revoked = node.membership.revoke(id, &keep).map_err(|e| refusal("cannot_revoke", e))?;
        let untold = spread_records(node).await;
        Ok(Revoked {
            revoked: refs(&before, revoked),
            kept: refs(&before, dependents.into_iter().filter(|id| keep.contains(id))),
            offline: refs(&before, untold),
        })
    }
}

/// Renames this node.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct RenameRequest {
    pub name: String,
}

impl Call for RenameRequest {
    const PATH: &str = "/v1/mesh/rename";
    const ACTION: Action = Action::Configure;
    type Reply = NodeRef;
}

impl Answer for RenameRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<NodeRef, Refusal> {
        let again = "run `scout mesh rename` with another name";
        let name = node_name(&self.name)
            .map_err(|why| Refusal::new("invalid_request", why).next(again))?;
        let roster = node.roster();
        if roster.members.values().any(|taken| *taken == name) {
            return Err(
                Refusal::new("name_taken", format!("a member is already named {name}")).next(again)
            );
        }
        // The config goes first: a node that crashes in between publishes its name at start.
        node.home.edit_config(|document| {
            document.entry("node").or_insert(Item::Table(Table::new()))["name"] = value(&name);
        })?;
        node.membership.rename(&name).map_err(|error| refusal("cannot_rename", error))?;
        spread_records(node).await;
        Ok(node_ref(roster.id, &name))
    }
}

/// Leaves the mesh and takes a new key.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct LeaveRequest {}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Left {
    pub local_node: NodeRef,
    pub old_id: String,
    /// They still trust the old key.
    pub former_members: Vec<NodeRef>,
}

impl Call for LeaveRequest {
    const PATH: &str = "/v1/mesh/leave";
    const ACTION: Action = Action::Pair;
    type Reply = Left;
}

impl Answer for LeaveRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<Left, Refusal> {
        let before = node.roster();
        node.membership.leave().await.map_err(|error| refusal("cannot_leave", error))?;
        Ok(Left {
            local_node: node_ref(node.roster().id, &before.name),
            old_id: before.id.to_string(),
            former_members: refs(&before, before.members.keys().copied()),
        })
    }
}

/// Saves an address at which a member can be dialled.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct AddAddressRequest {
    pub node: String,
    /// `HOST` or `HOST:PORT`.
    pub address: String,
    /// Forgets the address instead.
    #[serde(default)]
    pub remove: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct AddedAddress {
    pub node: NodeRef,
    pub address: String,
}

impl Call for AddAddressRequest {
    const PATH: &str = "/v1/mesh/addresses";
    const ACTION: Action = Action::Configure;
    type Reply = AddedAddress;
}

impl Answer for AddAddressRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<AddedAddress, Refusal> {
        let (id, found) = find_member(node, &self.node)?;
        let host: HostPort = self.address.trim().parse().map_err(|error| {
            Refusal::new("invalid_request", format!("{:?} is no address: {error}", self.address))
                .next("`scout mesh status` on that machine shows its addresses")
        })?;
        let address = host.to_string();
        let mesh = node.membership.open_mesh().map_err(|error| refusal("cannot_listen", error))?;
        let changed = match self.remove {
            true => mesh.remove_address(id, &host).await,
            false => mesh.add_address(id, host).await.map(|()| true),
        };
        let changed = changed.map_err(|error| {
            Refusal::new("home_unusable", format!("cannot save the address: {error}"))
                .next("check the free space, then run `scout mesh add-address` again")
        })?;
        if !changed {
            let message = format!("{address} is no typed address of {}", found.name);
            return Err(
                Refusal::new("invalid_request", message).next("`scout mesh peers` lists them")
            );
        }
        Ok(AddedAddress { node: found, address })
    }
}

/// Once the command returns, every member that can be reached has acted. Returns the others.
async fn spread_records(node: &Node) -> Vec<NodeId> {
    match node.membership.mesh() {
        Some(mesh) => mesh.spread_records().await,
        None => Vec::new(),
    }
}

fn refs(roster: &Roster, ids: impl IntoIterator<Item = NodeId>) -> Vec<NodeRef> {
    ids.into_iter().filter_map(|id| Some(node_ref(id, roster.members.get(&id)?))).collect()
}
