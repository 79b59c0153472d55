//! One invocation, and this node.

use std::sync::Arc;

use hyper::body::Bytes;
use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use scout_pairing::access::Action;
use serde::{Deserialize, Serialize};

use crate::{
    Refusal,
    api::{Answer, Call, Caller, FlightRequest, FlightView, NodeRef, relay},
    node::Node,
};

/// Reads a flight, with its answer once it has ended.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct InvocationRequest {
    /// An invocation id, a flight id or a ref.
    id: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct InvocationReport {
    invocation_id: String,
    invocation: Invocation,
    flight: FlightView,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Invocation {
    id: String,
    requester_id: String,
    requester_node_id: String,
    target_agent_id: String,
    /// Always `consult`.
    action: String,
    /// The start of the prompt.
    task: String,
    message_id: String,
    created_at: u64,
}

impl InvocationRequest {
    /// The JSON of the call that `path` spells, if it spells one.
    pub(crate) fn in_path(path: &str) -> Option<Bytes> {
        let id = path.strip_prefix(Self::PATH.trim_end_matches("{id}"))?;
        let call = Self { id: percent_decode_str(id).decode_utf8_lossy().into_owned() };
        serde_json::to_vec(&call).ok().filter(|_| !id.contains('/')).map(Bytes::from)
    }
}

impl Call for InvocationRequest {
    const PATH: &str = "/v1/invocations/{id}";
    const GET: bool = true;
    const ACTION: Action = Action::Read;
    type Reply = InvocationReport;
}

impl Answer for InvocationRequest {
    async fn answer(self, node: &Arc<Node>, caller: &Caller) -> Result<Self::Reply, Refusal> {
        let read = FlightRequest { handle: self.id, with_output: true, ..FlightRequest::default() };
        let flight = relay(node, caller, read).await.map_err(|refusal| match &*refusal.code {
            // To a plugin, an id of another form is one more that is not found.
            "invalid_handle" => Refusal { code: "unknown_handle".into(), ..refusal },
            _ => refusal,
        })?;
        let invocation = Invocation {
            id: flight.invocation_id.clone(),
            requester_id: flight.requester_id.clone(),
            requester_node_id: flight.origin.id.clone(),
            target_agent_id: flight.target_agent_id.clone(),
            action: "consult".into(),
            task: flight.title.clone(),
            message_id: flight.id.message(),
            created_at: flight.created_at,
        };
        Ok(InvocationReport { invocation_id: invocation.id.clone(), invocation, flight })
    }
}

/// Says which node this is.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct NodeRequest {}

impl Call for NodeRequest {
    const PATH: &str = "/v1/node";
    const GET: bool = true;
    const ACTION: Action = Action::Read;
    type Reply = NodeRef;
}

impl Answer for NodeRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<NodeRef, Refusal> {
        Ok(NodeRef::here(node))
    }
}
