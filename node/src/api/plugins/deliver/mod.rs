//! One route for both a message and an ask.

mod reply;

use std::{path::PathBuf, sync::Arc};

use reply::Delivered;
pub(crate) use reply::Undelivered;
use schemars::JsonSchema;
use scout_broker::address::Target;
use scout_pairing::access::Action;
use serde::{Deserialize, Serialize};

use crate::{
    Refusal,
    api::{Answer, AskRequest, Call, Caller, SendRequest, Wishes, relay},
    node::Node,
};

/// Sends a message or makes an ask, as OpenScout's plugins do. The first that is given of `target`,
/// `targetSessionId`, `targetAgentId` and `targetLabel` says to whom.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DeliverRequest {
    intent: Intent,
    body: String,
    /// Delivering again with the same id gives the same message or flight.
    id: Option<String>,
    caller: Option<CallerContext>,
    /// The sender, unless `caller` names one.
    requester_id: Option<String>,
    target: Option<RouteTarget>,
    target_session_id: Option<String>,
    target_agent_id: Option<String>,
    target_label: Option<String>,
    /// A `tell` is posted here, and not to its target.
    channel: Option<String>,
    /// For a `tell`.
    reply_to_message_id: Option<String>,
    /// For a `consult`.
    execution: Option<Execution>,
    /// For a `consult`.
    labels: Option<Vec<String>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Intent {
    /// A message, which never creates work.
    Tell,
    /// An ask.
    Consult,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct CallerContext {
    actor_id: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case", rename_all_fields = "camelCase")]
enum RouteTarget {
    AgentId { agent_id: String },
    AgentLabel { label: String },
    SessionId { session_id: String },
    BindingRef { r#ref: String },
    TargetHandle { handle: String },
    RouteAlias { alias: String },
    ProjectPath { project_path: PathBuf, host: Option<String> },
    Channel { channel: String },
    Broadcast {},
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Execution {
    harness: Option<String>,
    model: Option<String>,
    reasoning_effort: Option<String>,
    /// `read-only`, `ask`, `edit` or `full`.
    permission_profile: Option<String>,
    session: Option<SessionPolicy>,
    /// The same as the request's own `targetSessionId`.
    target_session_id: Option<String>,
}

/// The target decides: a session or a ref is continued, and an agent gets a new session. `existing`
/// is rejected for an agent, and `fork` always.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum SessionPolicy {
    New,
    Reuse,
    Any,
    Existing,
    Fork,
}

impl Call for DeliverRequest {
    const PATH: &str = "/v1/deliver";
    const IGNORED: &[&str] = &[
        "collaborationRecordId",
        "createdAt",
        "currentDirectory",
        "displayName",
        "ensureAwake",
        "executionSource",
        "handle",
        "invocationMetadata",
        "lineage",
        "messageMetadata",
        "metadata",
        "nodeId",
        "projectAgent",
        "replyToSessionId",
        "requesterNodeId",
        "routePolicy",
        "speechText",
        "workItem",
    ];
    const ACTION: Action = Action::Ask;
    type Reply = Delivered;
}

impl Answer for DeliverRequest {
    async fn answer(mut self, node: &Arc<Node>, caller: &Caller) -> Result<Delivered, Refusal> {
        let body = self.body.clone();
        let sender = self.caller.take().and_then(|caller| given(caller.actor_id));
        let sender = sender.or(given(self.requester_id.take()));
        Ok(match self.intent {
            Intent::Tell => {
                Delivered::told(node, relay(node, caller, self.tell(sender)?).await?, body)
            }
            Intent::Consult => {
                Delivered::asked(relay(node, caller, self.ask(sender)?).await?, body)
            }
        })
    }
}

impl DeliverRequest {
    fn tell(mut self, sender_id: Option<String>) -> Result<SendRequest, Refusal> {
        let (to, on) = self.destination();
        if on.is_some() {
            return Err(invalid("a message goes to another node's project by name, not by path"));
        }
        let channel = given(self.channel);
        Ok(SendRequest {
            body: self.body,
            to: to.filter(|_| channel.is_none()),
            channel,
            reply_to: given(self.reply_to_message_id),
            sender_id,
            request_id: self.id,
        })
    }

    fn ask(mut self, sender_id: Option<String>) -> Result<AskRequest, Refusal> {
        let (to, on) = self.destination();
        let execution = self.execution.unwrap_or_default();
        let starts_afresh =
            |to: &str| matches!(to.parse(), Ok(Target::Agent(_) | Target::Project(_)));
        match execution.session {
            _ if given(self.channel).is_some() => {
                return Err(invalid("an ask goes to one agent, not to a channel"));
            }
            Some(SessionPolicy::Fork) => return Err(invalid("a session cannot be forked")),
            Some(SessionPolicy::Existing) if to.as_deref().is_some_and(starts_afresh) => {
                return Err(invalid("to continue a session, give its id or a ref as the target"));
            }
            _ => {}
        }
        let permissions = given(execution.permission_profile).map(|mode| mode.parse()).transpose();
        let wishes = Wishes {
            to,
            on,
            harness: given(execution.harness),
            model: given(execution.model),
            effort: given(execution.reasoning_effort),
            permissions: permissions.map_err(|why| Refusal::new("unsupported_permissions", why))?,
            ..Wishes::default()
        };
        Ok(AskRequest {
            body: self.body,
            wishes,
            sender_id,
            request_id: self.id,
            labels: self.labels.unwrap_or_default(),
            ..AskRequest::default()
        })
    }

    /// As `--to` and `--on` spell it.
    fn destination(&mut self) -> (Option<String>, Option<String>) {
        let prefixed =
            |prefix, value: &str| format!("{prefix}{}", value.trim_start_matches(prefix));
        let to = match self.target.take() {
            Some(RouteTarget::AgentId { agent_id: to } | RouteTarget::AgentLabel { label: to }) => {
                to
            }
            Some(RouteTarget::SessionId { session_id }) => prefixed("session:", &session_id),
            Some(RouteTarget::BindingRef { r#ref }) => prefixed("ref:", &r#ref),
            Some(RouteTarget::TargetHandle { handle }) => prefixed("target:", &handle),
            Some(RouteTarget::RouteAlias { alias }) => prefixed("alias:", &alias),
            Some(RouteTarget::Channel { channel }) => prefixed("channel:", &channel),
            Some(RouteTarget::Broadcast {}) => "broadcast".into(),
            Some(RouteTarget::ProjectPath { project_path, host }) => {
                return (Some(format!("project:{}", project_path.display())), given(host));
            }
            None => {
                let in_execution = self.execution.as_mut().and_then(|e| e.target_session_id.take());
                let session = given(self.target_session_id.take()).or(given(in_execution));
                let agent = given(self.target_agent_id.take()).or(given(self.target_label.take()));
                return (session.map(|id| prefixed("session:", &id)).or(agent), None);
            }
        };
        (given(Some(to)), None)
    }
}

/// Models fill optional arguments with empty text, and plugins pass it on.
fn given(text: Option<String>) -> Option<String> {
    text.filter(|text| !text.trim().is_empty())
}

fn invalid(why: &str) -> Refusal {
    Refusal::new("invalid_target", why).next("`scout who` lists the agents")
}
