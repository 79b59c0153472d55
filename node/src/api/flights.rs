//! Reading, following, cancelling and answering flights, on whichever node knows them.

use std::{sync::Arc, time::Duration};

use schemars::JsonSchema;
pub use scout_broker::ledger::Listing;
use scout_broker::{
    FlightId, Handle, SessionId,
    flight::{Flight, Stage},
    ledger::Among,
    message::mailbox_name,
    routing::label_name,
    turn::{Approval, Decision, Output},
    wire::Part,
};
use scout_mesh::NodeId;
use scout_pairing::access::Action;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{Answer, Call, Caller, FlightView, capped_wait, unreadable};
use crate::{
    Refusal, federation,
    node::{Node, peer_of},
};

const DEFAULT_LISTED: usize = 50;
const MAX_LISTED: usize = 10_000;
const SHORT_PROMPT_BYTES: u64 = 1 << 20;

/// Reads one flight, or waits for it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct FlightRequest {
    pub handle: String,
    /// Holds the reply until the flight ends, for at most this long.
    pub wait_ms: u64,
    /// Also ends the wait once the flight's version is above this, or its code has travelled further.
    pub after_version: Option<u64>,
    pub with_output: bool,
    pub with_prompt: bool,
    /// The caller shows the flight's requests to a person, who may then answer them by ref alone.
    pub showing: bool,
}

impl Call for FlightRequest {
    const PATH: &str = "/v1/flights/get";
    const ACTION: Action = Action::Read;
    type Reply = FlightView;

    fn wait(&self) -> Duration {
        capped_wait(self.wait_ms)
    }
}

impl Answer for FlightRequest {
    async fn answer(self, node: &Arc<Node>, caller: &Caller) -> Result<FlightView, Refusal> {
        let showing = self.showing && caller.may(Action::Show);
        let mut flight = match locate(node, caller, &self.handle).await? {
            Located::Here(flight) => *flight,
            Located::At(peer, id) => {
                let call = Self { handle: id.to_string(), showing, ..self };
                return federation::call(node, peer, &call).await;
            }
        };
        let after = self.after_version.unwrap_or(u64::MAX);
        let transfer = node.broker.transfer(&flight.id);
        let done = |flight: &Flight| {
            let moved =
                || self.after_version.is_some() && node.broker.transfer(&flight.id) != transfer;
            !flight.is_open() || flight.version > after || moved()
        };
        if !done(&flight) && self.wait_ms > 0 {
            flight = node.broker.wait(&flight.id, self.wait(), done).await?;
        }
        let prompt = if self.with_prompt { short_prompt(node, &flight)? } else { None };
        let mut view = FlightView { prompt, ..show(node, flight, showing).await? };
        if self.with_output && view.state.is_final() {
            let store = node.broker.store();
            view.output = Some(store.read(|records| records.text(&view.id, Part::Answer))?);
        }
        Ok(view)
    }
}

/// This node's flights, newest first.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct FlightsRequest {
    pub listing: Listing,
    /// Only those with this label.
    pub label: Option<String>,
    /// Only those that this name asked for.
    pub sender: Option<String>,
    /// Only those that this project was asked.
    pub project: Option<String>,
    pub limit: Option<usize>,
    pub showing: bool,
}

impl Call for FlightsRequest {
    const PATH: &str = "/v1/flights";
    const ACTION: Action = Action::Read;
    type Reply = Vec<FlightView>;
}

impl Answer for FlightsRequest {
    async fn answer(self, node: &Arc<Node>, caller: &Caller) -> Result<Self::Reply, Refusal> {
        let showing = self.showing && caller.may(Action::Show);
        let limit = self.limit.unwrap_or(DEFAULT_LISTED).min(MAX_LISTED);
        let label = self.label.as_deref().map(label_name);
        let sender = self.sender.as_deref().map(mailbox_name).transpose()?;
        let project = self.project.as_deref().map(mailbox_name).transpose()?;
        let among = match (&label, &sender, &project) {
            (None, None, None) => Among::All,
            (Some(label), None, None) => Among::Label(label),
            (None, Some(sender), None) => Among::SentBy(sender),
            (None, None, Some(project)) => Among::Project(project),
            _ => return Err(unreadable("it gives more than one of label, sender and project")),
        };
        let mut views = Vec::new();
        for flight in
            node.broker.store().read(|records| records.list(self.listing, among, limit))?
        {
            views.push(show(node, flight, showing).await?);
        }
        Ok(views)
    }
}

/// The live output that follows a cursor.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct OutputRequest {
    pub handle: String,
    pub cursor: u64,
    /// Holds the reply until there is output, for at most this long.
    pub wait_ms: u64,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct OutputPage {
    pub items: Vec<OutputItem>,
    pub cursor: u64,
    /// Nothing more will come.
    pub ended: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum OutputItem {
    Assistant { text: String },
    Tool { name: String, input: String },
    ToolResult { text: String },
    System { text: String },
}

impl Call for OutputRequest {
    const PATH: &str = "/v1/flights/output";
    const ACTION: Action = Action::Read;
    type Reply = OutputPage;

    fn wait(&self) -> Duration {
        capped_wait(self.wait_ms)
    }
}

impl Answer for OutputRequest {
    async fn answer(self, node: &Arc<Node>, caller: &Caller) -> Result<OutputPage, Refusal> {
        let flight = match locate(node, caller, &self.handle).await? {
            Located::Here(flight) => flight,
            Located::At(peer, id) => {
                return federation::call(node, peer, &Self { handle: id.to_string(), ..self })
                    .await;
            }
        };
        let Some(executor) = peer_of(&flight.executor) else {
            let output = node.broker.output(&flight.id, self.cursor, self.wait()).await?;
            let items = output.items.into_iter().map(OutputItem::from).collect();
            return Ok(OutputPage { items, cursor: output.cursor, ended: output.ended });
        };
        let call = Self { handle: flight.id.to_string(), ..self.clone() };
        if flight.delivered
            && let Ok(page) = federation::call(node, executor, &call).await
        {
            return Ok(page);
        }
        // The executor is away or has not got the ask yet. Wait for either to change.
        if flight.is_open() {
            let mut links = node.links.subscribe();
            let changed = node.broker.wait(&flight.id, self.wait(), |f| f.version > flight.version);
            tokio::select! {
                changed = changed => drop(changed?),
                _ = timeout(self.wait(), links.changed()) => {}
            }
        }
        Ok(OutputPage { items: Vec::new(), cursor: self.cursor, ended: !flight.is_open() })
    }
}

impl From<Output> for OutputItem {
    fn from(output: Output) -> Self {
        match output {
            Output::Text(text) => Self::Assistant { text },
            Output::ToolCall { name, input } => Self::Tool { name, input },
            Output::ToolResult(text) => Self::ToolResult { text },
            Output::Notice(text) => Self::System { text },
        }
    }
}

/// Cancels a flight.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CancelRequest {
    pub handle: String,
    /// Ends the flight here without waiting for an executor that may be gone for good.
    pub force: bool,
}

impl Call for CancelRequest {
    const PATH: &str = "/v1/flights/cancel";
    const ACTION: Action = Action::Cancel;
    type Reply = FlightView;
}

impl Answer for CancelRequest {
    async fn answer(self, node: &Arc<Node>, caller: &Caller) -> Result<FlightView, Refusal> {
        let located = locate(node, caller, &self.handle).await?;
        // A worker may take back what it asked for, and nothing else.
        if let Caller::Worker(session) = caller
            && !matches!(&located, Located::Here(flight) if is_asked_by(node, flight, session))
        {
            return Err(caller.forbidden());
        }
        let id = match located {
            Located::Here(flight) => flight.id,
            Located::At(peer, id) => {
                return federation::call(node, peer, &Self { handle: id.to_string(), ..self })
                    .await;
            }
        };
        let author = caller.author();
        let cancel = node.broker.store().write(move |tx| {
            tx.cancel(&id, author, self.force)?;
            tx.known_flight(&id)
        });
        Ok(FlightView::of(node, cancel.await?))
    }
}

/// Allows, denies or answers a flight's open request.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct DecideRequest {
    pub handle: String,
    /// The request's id. Without it, the one that was last shown.
    pub request: Option<String>,
    pub decision: Decision,
}

/// The answer is on disk. It has won once the flight lists it as settled.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Decided {
    pub request: Approval,
    pub flight: FlightView,
}

impl Call for DecideRequest {
    const PATH: &str = "/v1/flights/decide";
    const ACTION: Action = Action::Deny;
    type Reply = Decided;
}

impl Answer for DecideRequest {
    async fn answer(self, node: &Arc<Node>, caller: &Caller) -> Result<Decided, Refusal> {
        // Before it is passed on, since a member takes this node's word for it.
        if self.decision != Decision::Deny {
            caller.check(node, Action::Approve)?;
        }
        if self.request.is_none() && !caller.may(Action::Show) {
            return Err(unreadable("it must name the request that it answers"));
        }
        let id = match locate(node, caller, &self.handle).await? {
            Located::Here(flight) => flight.id,
            Located::At(peer, id) => {
                return federation::call(node, peer, &Self { handle: id.to_string(), ..self })
                    .await;
            }
        };
        let author = caller.author();
        let decide = node.broker.store().write(move |tx| {
            let request = tx.decide(&id, self.request.as_deref(), self.decision, author)?;
            Ok((request, tx.known_flight(&id)?))
        });
        let (request, flight) = decide.await?;
        Ok(Decided { request, flight: FlightView::of(node, flight) })
    }
}

pub(super) fn is_asked_by(node: &Node, flight: &Flight, session: &SessionId) -> bool {
    let parent = flight.job.ancestry.last().and_then(|parent| node.broker.flight(parent).ok());
    parent.is_some_and(|parent| parent.job.session == *session)
}

pub(super) enum Located {
    Here(Box<Flight>),
    /// Between two other nodes; this member knows it.
    At(NodeId, FlightId),
}

pub(super) async fn locate(node: &Node, caller: &Caller, typed: &str) -> Result<Located, Refusal> {
    let handle = Handle::read(typed)?;
    if let Some(flight) = node.broker.store().read(|records| records.find(&handle))? {
        return Ok(Located::Here(Box::new(flight)));
    }
    let mut found = Vec::new();
    if !caller.is_member() {
        let question = FlightRequest { handle: typed.to_owned(), ..FlightRequest::default() };
        for (peer, reply) in federation::call_all(node, &question).await {
            match reply {
                Ok(view) => found.push((view.id, view.executor.id != peer.to_string(), peer)),
                Err(refusal) if refusal.code == "ambiguous_handle" => return Err(refusal),
                Err(_) => {}
            }
        }
    }
    // Both ends know a flight, and the executor knows it better.
    found.sort();
    found.dedup_by(|a, b| a.0 == b.0);
    match &found[..] {
        [(id, _, peer)] => Ok(Located::At(*peer, id.clone())),
        [] => Err(Refusal::new("unknown_handle", format!("no flight matches {}", typed.trim()))
            .next("`scout status --all` lists this node's flights")),
        _ => Err(handle.ambiguous(found.into_iter().map(|(id, ..)| id))),
    }
}

fn short_prompt(node: &Node, flight: &Flight) -> Result<Option<String>, Refusal> {
    node.broker.store().read(|records| {
        let length = records.text_length(&flight.id, Part::Prompt)?;
        let whole = flight.stage != Some(Stage::AwaitingPrompt);
        let short = (1..=SHORT_PROMPT_BYTES).contains(&length);
        (whole && short).then(|| records.text(&flight.id, Part::Prompt)).transpose()
    })
}

async fn show(node: &Node, flight: Flight, showing: bool) -> Result<FlightView, Refusal> {
    let open: Vec<_> = flight.status.approvals.iter().map(|open| open.id.clone()).collect();
    if showing && !open.is_empty() && open != flight.shown {
        let id = flight.id.clone();
        node.broker.store().write(move |tx| tx.mark_shown(&id, open)).await?;
    }
    Ok(FlightView::of(node, flight))
}
