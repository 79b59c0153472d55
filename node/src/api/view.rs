//! A flight as clients see it.

use std::time::Duration;

use schemars::JsonSchema;
use scout_broker::{
    FlightId, SessionId, Site,
    code::size,
    flight::{Choice, Flight, Source, Stage, State},
    ids,
    turn::{Approval, Decision, Permissions, Reason},
    wire::Part,
};
use scout_mesh::Presence;
use serde::{Deserialize, Serialize};

use super::{ChangesView, CheckoutView, CodeView, Transfer};
use crate::{
    Refusal,
    node::{Node, peer_of},
};

const SHORT_ANSWER_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FlightView {
    pub id: FlightId,
    pub invocation_id: String,
    /// With `ref:` in front.
    pub binding_ref: String,
    pub requester_id: String,
    pub target_agent_id: String,
    pub session_id: SessionId,
    /// The start of the prompt.
    pub title: String,
    /// The whole prompt, where it was asked for and has at most 1 MiB.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt: Option<String>,
    pub labels: Vec<String>,
    pub state: State,
    /// What is happening to it, in a sentence.
    pub summary: String,
    /// The answer, where it was asked for and the flight has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    pub error: Option<String>,
    pub reason: Option<Reason>,
    pub origin: NodeRef,
    pub executor: NodeRef,
    /// False while the executor is offline, when `state` is the last that it reported.
    pub reachable: bool,
    pub permissions: Permissions,
    /// The harness passes on what it asks, but may do other things unasked.
    pub permissions_unenforced: bool,
    pub execution_resolution: ExecutionResolution,
    pub approvals: Vec<Approval>,
    /// Requests whose answer from this node is on its way to the executor.
    pub answered: Vec<String>,
    pub settled: Vec<Settled>,
    pub denials: Vec<String>,
    pub usage: Option<UsageView>,
    /// Why it went to its node, under `any`, or which nodes were left out, under `all`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<CodeView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkout: Option<CheckoutView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transfer: Option<Transfer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<ChangesView>,
    /// The flights whose workers led to this one, the first ask first.
    pub ancestry: Vec<FlightId>,
    pub descendants: Vec<ChainLink>,
    /// Rises with every change.
    pub version: u64,
    pub created_at: u64,
    pub updated_at: u64,
    pub started_at: Option<u64>,
    pub completed_at: Option<u64>,
    pub expires_at: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NodeRef {
    pub id: String,
    pub name: String,
}

/// The answer that the executor took for a request.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Settled {
    pub id: String,
    pub decision: Decision,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UsageView {
    pub input_tokens: u64,
    pub cached_input_tokens: u64,
    pub output_tokens: u64,
    pub cost_usd: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ChainLink {
    pub flight_id: FlightId,
    pub parent_id: FlightId,
    pub agent_id: String,
    pub state: State,
    pub reason: Option<Reason>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExecutionResolution {
    pub schema_version: String,
    pub harness: Dimension,
    pub model: Dimension,
    pub reasoning_effort: Dimension,
    /// The harness's own id for the session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Dimension {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requested: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resolved: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    /// Only ever what the harness itself said.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed: Option<String>,
    /// `match`, `mismatch` or `unknown`.
    pub drift: String,
}

impl FlightView {
    pub(crate) fn of(node: &Node, flight: Flight) -> Self {
        let origin = NodeRef::of(node, &flight.origin, &flight.job.origin_name);
        let executor = NodeRef::of(node, &flight.executor, &flight.job.assignment.node_name);
        let presence = peer_of(&flight.executor).map(|peer| node.membership.presence(peer));
        let away = presence.filter(|presence| !presence.online);
        let summary = summary(node, &flight, &executor, away.as_ref());
        let error = flight.status.failure().map(|(_, message)| message.to_owned());
        let reason = flight.status.reason();
        let (code, changes) = (CodeView::of(node, &flight), ChangesView::of(&flight));
        let (checkout, transfer) = (CheckoutView::of(&flight), node.broker.transfer(&flight.id));
        let Flight { id, job, mut status, .. } = flight;
        status.approvals.retain(|open| !flight.answered.contains(&open.id));
        let (work, seen) = (job.assignment, status.observed);
        let outcome = status.outcome;
        Self {
            invocation_id: id.invocation(),
            binding_ref: format!("ref:{}", id.short_ref()),
            id,
            requester_id: job.sender,
            target_agent_id: work.agent_id,
            session_id: job.session,
            title: job.title,
            prompt: None,
            labels: job.labels,
            state: status.state,
            summary,
            output: None,
            error,
            reason,
            origin,
            executor,
            reachable: away.is_none(),
            permissions: work.permissions,
            permissions_unenforced: work.unenforced,
            execution_resolution: ExecutionResolution {
                schema_version: "openscout.execution-resolution.v1".into(),
                harness: Dimension::new(Some(work.harness), None, None),
                model: Dimension::new(work.model, seen.resolved_model, seen.model),
                reasoning_effort: Dimension::new(work.effort, None, seen.effort),
                session_id: seen.session,
            },
            approvals: status.approvals,
            answered: flight.answered,
            settled: status
                .settled
                .into_iter()
                .map(|(id, decision)| Settled { id, decision })
                .collect(),
            usage: outcome.as_ref().and_then(|outcome| outcome.usage).map(|usage| UsageView {
                input_tokens: usage.input_tokens,
                cached_input_tokens: usage.cached_input_tokens,
                output_tokens: usage.output_tokens,
                cost_usd: usage.cost_micro_usd.map(|micro| micro as f64 / 1e6),
            }),
            denials: outcome.map(|outcome| outcome.denials).unwrap_or_default(),
            placement: flight.placement,
            code,
            checkout,
            transfer,
            changes,
            ancestry: job.ancestry,
            descendants: (status.descendants.into_iter())
                .map(|child| ChainLink {
                    flight_id: child.flight,
                    parent_id: child.parent,
                    agent_id: child.agent_id,
                    state: child.state,
                    reason: child.reason,
                })
                .collect(),
            version: flight.version,
            created_at: flight.created_at,
            updated_at: flight.updated_at,
            started_at: flight.started_at,
            completed_at: flight.ended_at,
            expires_at: flight.expires_at,
        }
    }

    /// For a reader who did not ask for this flight, and so must not be sent 32 MiB.
    pub(crate) fn add_short_answer(&mut self, node: &Node) -> Result<(), Refusal> {
        self.add_answer_within(node, SHORT_ANSWER_BYTES).map(drop)
    }

    /// Sets `output`, to a note if the answer is not short or is over `room`. Returns the room used.
    pub(super) fn add_answer_within(&mut self, node: &Node, room: usize) -> Result<usize, Refusal> {
        if !self.state.is_final() {
            return Ok(0);
        }
        node.broker.store().read(|records| {
            let length = records.text_length(&self.id, Part::Answer)? as usize;
            if length > room.min(SHORT_ANSWER_BYTES) {
                let handle = &self.binding_ref;
                self.output =
                    Some(format!("[{length} bytes are left out here; run `scout wait {handle}`]"));
                return Ok(0);
            }
            self.output = Some(records.text(&self.id, Part::Answer)?);
            Ok(length)
        })
    }
}

impl NodeRef {
    pub(crate) fn here(node: &Node) -> Self {
        Self::of(node, &Site::HERE, "")
    }

    /// `former` is the name to show for a node that is no longer a member.
    pub(super) fn of(node: &Node, site: &Site, former: &str) -> Self {
        let roster = node.membership.roster();
        let roster = roster.borrow();
        match peer_of(site) {
            None => Self { id: roster.id.to_string(), name: roster.name.clone() },
            Some(peer) => Self {
                id: site.to_string(),
                name: roster.members.get(&peer).map_or(former, String::as_str).to_owned(),
            },
        }
    }
}

impl Dimension {
    fn new(choice: Option<Choice>, resolved: Option<String>, observed: Option<String>) -> Self {
        let source = choice.as_ref().map(|choice| choice.source);
        let chosen = choice.map(|choice| choice.value);
        let resolved = resolved.or(chosen.clone());
        let drift = match (&resolved, &observed) {
            (Some(resolved), Some(observed)) if resolved.eq_ignore_ascii_case(observed) => "match",
            (Some(_), Some(_)) => "mismatch",
            _ => "unknown",
        };
        let requested =
            chosen.filter(|_| !matches!(source, Some(Source::Config | Source::Endpoint)));
        Self { requested, resolved, source, observed, drift: drift.into() }
    }
}

/// `away` is set while there is no link to the executor.
fn summary(node: &Node, flight: &Flight, at: &NodeRef, away: Option<&Presence>) -> String {
    let executor = &at.name;
    let status = &flight.status;
    let doing = match (status.state, status.approvals.first()) {
        (State::Completed, _) => {
            return match status.outcome.as_ref().map_or(0, |outcome| outcome.denials.len()) {
                0 => format!("completed on {executor}"),
                1 => format!("completed on {executor}, with 1 request denied"),
                count => format!("completed on {executor}, with {count} requests denied"),
            };
        }
        (State::Cancelled, _) => return "cancelled".into(),
        (State::Failed, _) => return status.failure().map_or("failed", |(_, why)| why).into(),
        _ if flight.stage == Some(Stage::AwaitingAnswer) => {
            format!("ended on {executor}, and its answer is on the way")
        }
        _ if flight.stage == Some(Stage::AwaitingChanges) => {
            format!("ended on {executor}, and its changes are on the way")
        }
        (State::Queued, _) => format!("queued on {executor}"),
        (State::Waking, _) => format!("starting on {executor}"),
        (State::Waiting, Some(open)) if flight.answered.contains(&open.id) => {
            format!("your answer is on its way to {executor}")
        }
        (State::Waiting, Some(open)) => format!("waits for you on {executor}: {}", open.title),
        (State::Running | State::Waiting, _) => format!("running on {executor}"),
    };
    let doing =
        status.note.as_ref().map_or_else(|| doing.clone(), |note| format!("{doing}: {note}"));
    let doing = match node.broker.transfer(&flight.id) {
        Some(Transfer { bytes, total }) => format!("{doing} ({} of {})", size(bytes), size(total)),
        None => doing,
    };
    if flight.executor.is_here() {
        return doing;
    }
    let ahead = node.broker.store().read(|records| records.first_open(&flight.job.session));
    let ahead = ahead.ok().flatten().filter(|first| first.id != flight.id && !flight.delivered);
    let turn = ahead.map(|first| {
        format!(
            "; runs as a later turn of its session, which is busy with ref:{}",
            first.id.short_ref()
        )
    });
    let cancel = flight
        .stopping
        .as_ref()
        .map(|_| format!("; told to stop, it waits for word from {executor}"));
    let seen = |last: Option<u64>| match last {
        Some(time) => format!("last seen {} ago", rough(ids::now().saturating_sub(time))),
        None => "never seen".into(),
    };
    let held = away.and_then(|away| super::of_refusal(at, away));
    let held = held.filter(|finding| matches!(&*finding.code, "clone" | "version_mismatch"));
    if let Some(why) = held.filter(|_| !flight.delivered) {
        return format!("waits for {executor}: {}", why.sentence());
    }
    let state = match (away.map(|away| away.last_seen), flight.delivered) {
        (None, true) => doing,
        (None, false) => format!("on its way to {executor}"),
        (Some(last), true) => {
            format!("{executor} is unreachable ({}); it last reported: {doing}", seen(last))
        }
        (Some(last), false) => format!("waits for {executor}, which is offline ({})", seen(last)),
    };
    state + &cancel.or(turn).unwrap_or_default()
}

/// A length of time in its largest unit, such as `3m`.
pub fn rough(milliseconds: u64) -> String {
    let seconds = Duration::from_millis(milliseconds).as_secs();
    let units = [(86_400, 'd'), (3_600, 'h'), (60, 'm')];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds >= *size).unwrap_or((1, 's'));
    format!("{}{unit}", seconds / size)
}
