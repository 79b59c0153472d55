//! What happened on this node, in order.

use std::{sync::Arc, time::Duration};

use schemars::JsonSchema;
pub use scout_broker::ledger::Cause;
use scout_broker::{
    FlightId,
    flight::Flight,
    ledger::{Logged, Records},
    message::MessageId,
    routing::label_name,
};
use scout_pairing::access::Action;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::{Answer, Call, Caller, FlightView, MessageView, capped_wait, messages::PAGE_BYTES};
use crate::{Refusal, node::Node};

const DEFAULT_LISTED: usize = 100;
const MAX_LISTED: usize = 1_000;

/// Reads the log of events, oldest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct EventsRequest {
    /// The cursor to go on from. Without it or `since`, the newest events are listed.
    pub after: Option<u64>,
    /// Starts at this time.
    pub since: Option<u64>,
    /// Only events with one of these causes.
    pub causes: Vec<Cause>,
    /// Only the events of flights with this label.
    pub label: Option<String>,
    /// How many events to look at. With 0, only the cursor is given.
    pub limit: Option<usize>,
    /// Holds the reply until there is an event, for at most this long.
    pub wait_ms: u64,
}

/// A filter can leave it empty although more follows. Call again from `cursor`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct EventPage {
    pub events: Vec<Event>,
    pub cursor: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    pub id: u64,
    pub at: u64,
    /// `flight.updated`, `message.posted` or `message.updated`.
    pub kind: String,
    pub cause: Cause,
    /// Its subject as it stands now, which may be past what the event says.
    pub payload: Payload,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Payload {
    Flight(Box<FlightView>),
    Message(Box<MessageView>),
}

impl Call for EventsRequest {
    const PATH: &str = "/v1/events";
    const ACTION: Action = Action::Read;
    type Reply = EventPage;

    fn wait(&self) -> Duration {
        capped_wait(self.wait_ms)
    }
}

impl Answer for EventsRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<EventPage, Refusal> {
        let limit = self.limit.unwrap_or(DEFAULT_LISTED).min(MAX_LISTED);
        let deadline = Instant::now() + self.wait();
        let cursor = node.broker.store().read(|records| {
            let head = records.last_event()?;
            Ok(match (self.after, self.since) {
                // A cursor from before a restore may lie ahead of the log.
                (Some(after), _) => after.min(head),
                (None, Some(time)) => records.cursor_at(time)?,
                (None, None) => head.saturating_sub(limit as u64),
            })
        })?;
        let mut page = EventPage { events: Vec::new(), cursor };
        loop {
            let left = deadline.saturating_duration_since(Instant::now());
            let look = |records: Records| records.events(page.cursor, limit);
            let logged = node.broker.watch(left, look, |logged| !logged.is_empty()).await?;
            self.fill(node, &mut page, logged)?;
            if !page.events.is_empty() || Instant::now() >= deadline {
                return Ok(page);
            }
            tokio::task::yield_now().await;
        }
    }
}

impl EventsRequest {
    fn fill(&self, node: &Node, page: &mut EventPage, logged: Vec<Logged>) -> Result<(), Refusal> {
        let mut bytes = 0;
        for Logged { id, at, cause, subject } in logged {
            if bytes > PAGE_BYTES {
                break;
            }
            page.cursor = id;
            if !self.causes.is_empty() && !self.causes.contains(&cause) {
                continue;
            }
            let (kind, payload) = match cause {
                Cause::Posted => ("message.posted", self.message(node, &subject)?),
                Cause::Settled => ("message.updated", self.message(node, &subject)?),
                _ => ("flight.updated", self.flight(node, &subject)?),
            };
            let Some(payload) = payload else { continue };
            bytes += match &payload {
                Payload::Message(message) => message.body.len(),
                Payload::Flight(flight) => flight.approvals.iter().map(|a| a.detail.len()).sum(),
            };
            page.events.push(Event { id, at, kind: kind.into(), cause, payload });
        }
        Ok(())
    }

    fn message(&self, node: &Node, id: &str) -> Result<Option<Payload>, Refusal> {
        let Some(id) = MessageId::parse(id).filter(|_| self.label.is_none()) else {
            return Ok(None);
        };
        let message = node.broker.store().read(|records| MessageView::find(node, records, &id))?;
        Ok(message.map(|message| Payload::Message(message.into())))
    }

    fn flight(&self, node: &Node, id: &str) -> Result<Option<Payload>, Refusal> {
        let Some(id) = FlightId::parse(id) else { return Ok(None) };
        let label = self.label.as_deref().map(label_name);
        let wanted = |flight: &Flight| label.iter().all(|label| flight.job.labels.contains(label));
        let flight = node.broker.store().read(|records| records.flight(&id))?.filter(wanted);
        Ok(flight.map(|flight| Payload::Flight(FlightView::of(node, flight).into())))
    }
}
