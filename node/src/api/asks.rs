//! Making an ask.

use std::{sync::Arc, time::Duration};

use schemars::JsonSchema;
pub use scout_broker::routing::{AskRequest, Wishes};
use scout_broker::{Plan, Sender, Site, address::Target, flight::Session, routing::Spread};
use scout_pairing::access::Action;
use serde::{Deserialize, Serialize};

use super::{
    Answer, Call, Caller, ExecutionResolution, FlightView, agents::refresh_directories,
    code::GIT_WAIT, placement,
};
use crate::{Refusal, federation, node::Node};

/// Proof that the ask is on disk.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Accepted {
    pub sender_id: String,
    pub conversation_id: String,
    pub message_id: String,
    /// With `ref:` in front.
    pub binding_ref: String,
    pub request_id: Option<String>,
    pub receipt: Receipt,
    pub flight: FlightView,
    /// The flights for the further nodes, where `on` names several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub others: Vec<FlightView>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Receipt {
    pub ok: bool,
    /// `queued` until the flight ends, and then `completed` or `failed`.
    pub state: String,
    pub ids: ReceiptIds,
    pub execution_resolution: ExecutionResolution,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReceiptIds {
    pub target_agent_id: String,
    pub invocation_id: String,
    pub flight_id: String,
    pub conversation_id: String,
    pub message_id: String,
    /// Without `ref:`.
    pub binding_ref: String,
    pub session_id: String,
}

impl Accepted {
    pub fn new(flight: FlightView, request_id: Option<String>) -> Self {
        let conversation_id = format!("chn-{}", flight.session_id);
        let ids = ReceiptIds {
            target_agent_id: flight.target_agent_id.clone(),
            invocation_id: flight.invocation_id.clone(),
            flight_id: flight.id.to_string(),
            conversation_id: conversation_id.clone(),
            message_id: flight.id.message(),
            binding_ref: flight.id.short_ref().into(),
            session_id: flight.session_id.to_string(),
        };
        let state = match flight.state.name() {
            "completed" => "completed",
            "failed" | "cancelled" => "failed",
            _ => "queued",
        };
        Self {
            sender_id: flight.requester_id.clone(),
            conversation_id,
            message_id: flight.id.message(),
            binding_ref: flight.binding_ref.clone(),
            request_id,
            receipt: Receipt {
                ok: state != "failed",
                state: state.into(),
                ids,
                execution_resolution: flight.execution_resolution.clone(),
            },
            flight,
            others: Vec::new(),
        }
    }
}

impl Call for AskRequest {
    const PATH: &str = "/v1/asks";
    const ACTION: Action = Action::Ask;
    type Reply = Accepted;

    fn wait(&self) -> Duration {
        let Wishes { project_path, on, .. } = &self.wishes;
        if self.worktree || project_path.is_some() && on.is_some() {
            GIT_WAIT
        } else {
            Duration::ZERO
        }
    }
}

impl Answer for AskRequest {
    async fn answer(self, node: &Arc<Node>, caller: &Caller) -> Result<Accepted, Refusal> {
        if self.wishes.project_path.is_some()
            || names_folder(self.wishes.to.as_deref())
            || !self.include.is_empty()
        {
            caller.check(node, Action::NameFolder)?;
        }
        if !self.include.is_empty() && matches!(caller, Caller::Worker(_)) {
            return Err(Refusal::new(
                "forbidden",
                "an agent that Scout started may not send secrets",
            )
            .next("ask again without `include`"));
        }
        node.reload_config()?;
        let request_id = self.request_id.clone();
        let mut flights = node.broker.repeated(&self)?;
        if flights.is_empty() {
            let plan = plan(node, caller, &self).await?;
            flights = node.broker.accept(plan, self).await?;
        }
        let mut views = flights.into_iter().map(|flight| FlightView::of(node, flight));
        let first =
            views.next().ok_or_else(|| Refusal::new("internal", "the ask made no flight"))?;
        Ok(Accepted { others: views.collect(), ..Accepted::new(first, request_id) })
    }
}

async fn plan(node: &Node, caller: &Caller, request: &AskRequest) -> Result<Plan, Refusal> {
    let spread = request.wishes.spread();
    if !matches!(spread, Spread::Named(_)) {
        refresh_directories(node).await;
    }
    let mut plan = match node.broker.plan(request, &sender(node, caller)).await {
        Err(_) if !node.roster().members.is_empty() => {
            plan_with_fresh_news(node, caller, request).await?
        }
        result => result?,
    };
    node.broker.pack(&mut plan, request).await?;
    if spread == Spread::Any {
        placement::choose(node, &mut plan).await?;
    }
    Ok(plan)
}

/// A project may have been cloned, or a harness installed, since a member last told us.
async fn plan_with_fresh_news(
    node: &Node,
    caller: &Caller,
    request: &AskRequest,
) -> Result<Plan, Refusal> {
    let lookup = SessionLookup { target: request.wishes.to.clone().unwrap_or_default() };
    let ((), replies) =
        tokio::join!(refresh_directories(node), federation::call_all(node, &lookup));
    let mut found: Vec<_> = replies
        .into_iter()
        .filter_map(|(peer, reply)| Some(Session { executor: Site::peer(peer), ..reply.ok()?? }))
        .collect();
    if let Ok(Target::Named(name)) = lookup.target.parse() {
        for place in node.places().into_iter().filter(|place| !node.reaches(&place.site)) {
            let known = place.directory.iter().flat_map(|directory| &directory.sessions);
            let named = known.filter(|session| session.name.as_ref() == Some(&name)).cloned();
            found.extend(named.map(|session| Session { executor: place.site.clone(), ..session }));
        }
    }
    if found.len() > 1 {
        let message = format!("{} names sessions on several nodes", lookup.target);
        let candidates =
            found.iter().map(|s| format!("session:{}  {}", s.id, s.assignment.agent_id));
        return Err(Refusal::new("ambiguous_target", message)
            .candidates(candidates)
            .next("run `scout ask --to` with one of these"));
    }
    let sender = Sender { found_elsewhere: found.pop(), ..sender(node, caller) };
    node.broker.plan(request, &sender).await
}

pub(super) fn names_folder(to: Option<&str>) -> bool {
    to.is_some_and(|to| matches!(to.parse(), Ok(Target::Project(_))))
}

pub(super) fn sender(node: &Node, caller: &Caller) -> Sender {
    let worker = match caller {
        Caller::Worker(session) => Some(session.clone()),
        _ => None,
    };
    Sender { places: node.places(), author: caller.author(), worker, found_elsewhere: None }
}

/// Asks a member whether it holds the session that a target continues.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct SessionLookup {
    pub target: String,
}

impl Call for SessionLookup {
    const PATH: &str = "/v1/sessions/lookup";
    const PUBLIC: bool = false;
    const ACTION: Action = Action::Read;
    type Reply = Option<Session>;
}

impl Answer for SessionLookup {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<Option<Session>, Refusal> {
        let found = node.broker.find_session(&self.target.parse()?)?;
        let held = found.filter(|session| session.executor.is_here());
        Ok(held.map(Session::without_paths))
    }
}
