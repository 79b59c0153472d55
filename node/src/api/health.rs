//! Whether the node is up, and which node it is.

use std::sync::Arc;

use schemars::JsonSchema;
use scout_pairing::access::Action;
use serde::{Deserialize, Serialize};

use super::{Answer, Call, Caller, NodeRef};
use crate::{Refusal, VERSION, node::Node};

/// Says whether the node and its store work.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct HealthRequest {}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Health {
    pub ok: bool,
    pub pid: u32,
    pub version: String,
    pub node: NodeRef,
    pub members: usize,
    pub members_online: usize,
    pub warnings: Vec<String>,
}

impl Call for HealthRequest {
    const PATH: &str = "/health";
    const GET: bool = true;
    const ACTION: Action = Action::Read;
    type Reply = Health;
}

impl Answer for HealthRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<Health, Refusal> {
        // Through the writer, so that a stuck store does not pass for a healthy one.
        node.broker.store().write(|_| Ok(())).await?;
        let roster = node.roster();
        Ok(Health {
            ok: true,
            pid: std::process::id(),
            version: VERSION.into(),
            members: roster.members.len(),
            members_online: node.linked_peers().len(),
            node: NodeRef { id: roster.id.to_string(), name: roster.name },
            warnings: node.reload_config().err().iter().map(Refusal::sentence).collect(),
        })
    }
}
