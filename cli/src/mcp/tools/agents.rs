//! Who is asking, and who can be asked.

use std::sync::Arc;

use schemars::JsonSchema;
use scout_node::api::{AgentView, MeshStatusRequest, PeerState, ResolveRequest, WhoRequest};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Report, Tool};
use crate::mcp::seat::Seat;

const DEFAULT_FOUND: usize = 20;

/// Your own name, project and machine in Scout.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Whoami {}

impl Tool for Whoami {
    const NAME: &str = "whoami";
    const READ_ONLY: bool = true;

    async fn run(self, seat: Arc<Seat>) -> Report {
        let identity = seat.identity().await?;
        Ok(json!({
            "defaultSenderId": identity.name,
            "project": identity.project,
            "nodeName": identity.node.name,
            "currentDirectory": seat.folder.to_string_lossy(),
            "brokerUrl": format!("unix://{}", seat.home.socket().display()),
            "worker": seat.is_worker(),
        }))
    }
}

/// List the agents on all the user's machines. Projects take asks and messages. Live sessions,
/// which the user has open, take messages only.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Search {
    /// Words from a name, machine, branch or harness.
    #[serde(default)]
    query: String,
    limit: Option<usize>,
}

impl Tool for Search {
    const NAME: &str = "agents_search";
    const READ_ONLY: bool = true;

    async fn run(self, seat: Arc<Seat>) -> Report {
        let who = seat.call(&WhoRequest::default()).await?;
        let query = self.query.to_lowercase();
        let words: Vec<_> = query.split_whitespace().map(|it| it.trim_start_matches('@')).collect();
        let mut found = who.agents;
        found.retain(|agent| {
            let AgentView { agent_id, address, harnesses, state, .. } = agent;
            let text = format!("{agent_id} {address} {state} {}", harnesses.join(" "));
            words.iter().all(|word| text.contains(word))
        });
        found.sort_by_key(|agent| (!words.contains(&&*agent.definition_id), !agent.reachable));
        let shown = found.iter().take(self.limit.unwrap_or(DEFAULT_FOUND));
        let candidates: Vec<_> = shown.map(candidate).collect();
        Ok(json!({"candidates": candidates, "total": found.len(), "warnings": who.warnings}))
    }
}

/// Find out which agent an address means, without asking it anything.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Resolve {
    label: String,
}

impl Tool for Resolve {
    const NAME: &str = "agents_resolve";
    const READ_ONLY: bool = true;

    async fn run(self, seat: Arc<Seat>) -> Report {
        let resolved = seat.call(&ResolveRequest { target: self.label }).await?;
        let candidates: Vec<_> = resolved.agents.iter().map(candidate).collect();
        let (kind, only) = match &resolved.refusal {
            None => ("resolved", candidates.first()),
            Some(refusal) if refusal.code == "ambiguous_target" => ("ambiguous", None),
            Some(_) => ("unresolved", None),
        };
        let why = resolved.refusal.map(|refusal| refusal.sentence());
        Ok(json!({"kind": kind, "candidate": only, "candidates": candidates, "reason": why}))
    }
}

/// List the user's machines, and whether each is online.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Hosts {}

impl Tool for Hosts {
    const NAME: &str = "hosts_list";
    const READ_ONLY: bool = true;

    async fn run(self, seat: Arc<Seat>) -> Report {
        let mesh = seat.call(&MeshStatusRequest {}).await?;
        let here = json!({"name": mesh.local_node.name, "state": PeerState::Online, "local": true});
        let members = mesh.nodes.into_values().map(|peer| {
            json!({"name": peer.name, "state": peer.state, "local": false, "lastSeen": peer.last_seen})
        });
        let hosts: Vec<_> = [here].into_iter().chain(members).collect();
        Ok(json!({"hosts": hosts}))
    }
}

/// Find out whether somebody awaits your answer, and how to give it.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ReplyContext {}

impl Tool for ReplyContext {
    const NAME: &str = "current_reply_context";
    const READ_ONLY: bool = true;

    async fn run(self, seat: Arc<Seat>) -> Report {
        let asked = seat.identity().await?.flight.map(|flight| {
            json!({
                "mode": "ask",
                "fromAgentId": flight.requester_id,
                "toAgentId": flight.target_agent_id,
                "conversationId": format!("chn-{}", flight.session_id),
                "messageId": flight.id.message(),
                "replyToMessageId": flight.id.message(),
                "replyPath": "final_response",
                "action": "end your turn with the answer; Scout delivers it",
            })
        });
        let context = asked.or_else(|| {
            let message = seat.attendee().waker.unanswered()?;
            Some(json!({
                "mode": "message",
                "fromAgentId": message.from,
                "toAgentId": message.to,
                "conversationId": message.conversation_id,
                "messageId": message.id,
                "replyToMessageId": message.id,
                "replyPath": "mcp_reply",
                "action": "call messages_reply if it needs an answer",
            }))
        });
        Ok(json!({"active": context.is_some(), "context": context}))
    }
}

fn candidate(agent: &AgentView) -> Value {
    json!({
        "agentId": agent.agent_id,
        "label": agent.address,
        "displayName": agent.definition_id,
        "state": agent.state,
        "routable": agent.reachable,
        "harness": agent.default_harness,
        "harnesses": agent.harnesses,
        "workspace": agent.workspace,
        "node": agent.node.name,
    })
}
