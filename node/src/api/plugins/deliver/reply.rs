//! What `/v1/deliver` answers.

use axum::http::StatusCode;
use schemars::JsonSchema;
use scout_broker::ids;
use serde::{Deserialize, Serialize};

use crate::{
    Refusal,
    api::{Accepted, FlightView, NodeRef, Sent, http::status_of, unreadable},
    node::Node,
};

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Delivered {
    /// Always `delivery`.
    kind: String,
    accepted: bool,
    /// `dm`, `channel` or `broadcast`.
    route_kind: String,
    receipt: DeliveryReceipt,
    conversation: Conversation,
    message: DeliveredMessage,
    /// Without `ref:`.
    #[serde(skip_serializing_if = "Option::is_none")]
    binding_ref: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    flight: Option<FlightView>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct DeliveryReceipt {
    route_kind: String,
    requester_id: String,
    requester_node_id: String,
    conversation_id: String,
    message_id: String,
    accepted_at: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    target_agent_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    target_session_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    binding_ref: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    flight_id: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Conversation {
    id: String,
    /// `direct` or `channel`.
    kind: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct DeliveredMessage {
    id: String,
    conversation_id: String,
    actor_id: String,
    origin_node_id: String,
    body: String,
    created_at: u64,
}

impl Delivered {
    pub(super) fn told(node: &Node, sent: Sent, body: String) -> Self {
        let receipt = DeliveryReceipt {
            route_kind: sent.route_kind,
            requester_id: sent.sender_id,
            requester_node_id: NodeRef::here(node).id,
            conversation_id: sent.conversation_id,
            message_id: sent.message_id,
            accepted_at: ids::now(),
            target_agent_id: sent.to,
            ..DeliveryReceipt::default()
        };
        Self::new(receipt, body, None)
    }

    pub(super) fn asked(accepted: Accepted, body: String) -> Self {
        let (ids, flight) = (accepted.receipt.ids, accepted.flight);
        let receipt = DeliveryReceipt {
            route_kind: "dm".into(),
            requester_id: accepted.sender_id,
            requester_node_id: flight.origin.id.clone(),
            conversation_id: ids.conversation_id,
            message_id: ids.message_id,
            accepted_at: flight.created_at,
            target_agent_id: Some(ids.target_agent_id),
            target_session_id: Some(ids.session_id),
            binding_ref: Some(ids.binding_ref),
            flight_id: Some(ids.flight_id),
        };
        Self::new(receipt, body, Some(flight))
    }

    fn new(receipt: DeliveryReceipt, body: String, flight: Option<FlightView>) -> Self {
        Self {
            kind: "delivery".into(),
            accepted: true,
            route_kind: receipt.route_kind.clone(),
            conversation: Conversation {
                id: receipt.conversation_id.clone(),
                kind: if receipt.route_kind == "dm" { "direct" } else { "channel" }.into(),
            },
            message: DeliveredMessage {
                id: receipt.message_id.clone(),
                conversation_id: receipt.conversation_id.clone(),
                actor_id: receipt.requester_id.clone(),
                origin_node_id: receipt.requester_node_id.clone(),
                body,
                created_at: receipt.accepted_at,
            },
            binding_ref: receipt.binding_ref.clone(),
            receipt,
            flight,
        }
    }
}

/// Nothing was written.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Undelivered {
    #[serde(flatten)]
    verdict: Verdict,
    accepted: bool,
    remediation: Remediation,
    /// As every other route gives it.
    error: Refusal,
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Verdict {
    Question {
        question: Explanation,
    },
    Rejected {
        /// `unknown_target`, `ambiguous_target`, `missing_target`, or else `invalid_target`.
        reason: &'static str,
        rejection: Explanation,
    },
}

#[derive(Serialize, JsonSchema)]
struct Explanation {
    /// `unavailable`, `unknown`, `ambiguous` or `unparseable`.
    kind: &'static str,
    detail: String,
    candidates: Vec<Candidate>,
}

#[derive(Serialize, JsonSchema)]
struct Candidate {
    label: String,
}

#[derive(Serialize, JsonSchema)]
struct Remediation {
    /// `choose_target` or `retry_later`.
    kind: &'static str,
    /// The cause, the cure and the candidates. It is all that pi-scout shows.
    detail: String,
}

impl Undelivered {
    /// Plugins read every 409 and 422 in this shape. Any other refusal is handed back.
    pub(crate) fn encode(error: Refusal) -> Result<(StatusCode, Vec<u8>), Refusal> {
        let (kind, reason) = match &*error.code {
            "unknown_target" | "unknown_node" | "unknown_handle" => {
                ("unknown", Some("unknown_target"))
            }
            "ambiguous_target" | "ambiguous_handle" => ("ambiguous", Some("ambiguous_target")),
            "missing_target" | "missing_destination" => ("unparseable", Some("missing_target")),
            "unavailable" | "harness_missing" | "session_lost" | "queue_full"
            | "request_conflict" => ("unavailable", None),
            _ if status_of(&error) == StatusCode::UNPROCESSABLE_ENTITY => {
                ("unparseable", Some("invalid_target"))
            }
            _ => return Err(error),
        };
        let candidates = error.candidates.iter().map(|label| Candidate { label: label.clone() });
        let why = Explanation { kind, detail: error.sentence(), candidates: candidates.collect() };
        let detail = [&[error.sentence()], &error.candidates[..]].concat().join("\n");
        let (status, verdict, cure) = match reason {
            None => (StatusCode::CONFLICT, Verdict::Question { question: why }, "retry_later"),
            Some(reason) => {
                let verdict = Verdict::Rejected { reason, rejection: why };
                (StatusCode::UNPROCESSABLE_ENTITY, verdict, "choose_target")
            }
        };
        let remediation = Remediation { kind: cure, detail };
        let reply = Self { verdict, accepted: false, remediation, error };
        Ok((status, serde_json::to_vec(&reply).map_err(unreadable)?))
    }
}
