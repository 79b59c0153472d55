//! The event log as server-sent events.
//!
//! A stream is only a cursor. The next page is read when the connection has taken the last, so a
//! slow reader holds one page and nobody waits for it.

use std::{convert::Infallible, sync::Arc, time::Duration, vec};

use axum::{
    body::Body,
    extract::Query,
    http::{header, request::Parts},
    response::{IntoResponse, Response},
};
use futures_util::{StreamExt, stream};
use serde::Deserialize;

use super::{Caller, Cause, Event, EventsRequest, Payload, http::Gate, relay};
use crate::{Refusal, node::Node};

pub(super) const PATH: &str = "/v1/events/stream";
/// Under the idle limit of common proxies. It also finds a reader that has gone.
const KEEP_ALIVE: Duration = Duration::from_secs(15);
const PAGE_EVENTS: usize = 256;
/// Events that are ready share a write, up to about this much.
const CHUNK_BYTES: usize = 64 << 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Start {
    after: Option<u64>,
}

struct Follower {
    node: Arc<Node>,
    caller: Caller,
    cursor: u64,
    page: vec::IntoIter<Event>,
}

pub(super) async fn open(
    node: Arc<Node>,
    gate: impl Gate,
    caller: Caller,
    head: &Parts,
) -> Result<Response, Refusal> {
    let start = EventsRequest { after: resumed_from(head)?, limit: Some(0), ..Default::default() };
    let cursor = relay(&node, &caller, start).await?.cursor;
    // With an id, so that a reader who is cut off before any event still resumes from here.
    let greeting = stream::iter([format!("retry: 1000\nid: {cursor}\n\n")]);
    let follower = Follower { node, caller: caller.clone(), cursor, page: Vec::new().into_iter() };
    let events = stream::unfold(follower, |mut follower| async {
        Some((follower.next_chunk().await.ok()?, follower))
    });
    let chunks = greeting.chain(events).take_until(async move { gate.revoked(&caller).await });
    let headers =
        [(header::CONTENT_TYPE, "text/event-stream"), (header::CACHE_CONTROL, "no-store")];
    Ok((headers, Body::from_stream(chunks.map(Ok::<_, Infallible>))).into_response())
}

/// The header wins, since a browser that reconnects repeats its first query.
fn resumed_from(head: &Parts) -> Result<Option<u64>, Refusal> {
    let unsound = || {
        Refusal::new("invalid_request", "a stream resumes after the id of an event, a whole number")
            .next("give it as the header Last-Event-ID, or as ?after=ID")
    };
    let Query(Start { after }) = Query::try_from_uri(&head.uri).map_err(|_| unsound())?;
    match head.headers.get("last-event-id").filter(|id| !id.is_empty()) {
        Some(id) => id.to_str().ok().and_then(|id| id.parse().ok()).map(Some).ok_or_else(unsound),
        None => Ok(after),
    }
}

impl Follower {
    async fn next_chunk(&mut self) -> Result<String, Refusal> {
        if self.page.as_slice().is_empty() {
            let more = EventsRequest {
                after: Some(self.cursor),
                limit: Some(PAGE_EVENTS),
                wait_ms: KEEP_ALIVE.as_millis() as u64,
                ..Default::default()
            };
            let page = relay(&self.node, &self.caller, more).await?;
            (self.cursor, self.page) = (page.cursor, page.events.into_iter());
        }
        let mut chunk = String::new();
        while chunk.len() < CHUNK_BYTES
            && let Some(mut event) = self.page.next()
        {
            match &mut event.payload {
                Payload::Flight(flight) if event.cause == Cause::Ended => {
                    flight.add_short_answer(&self.node)?;
                }
                // Plugins announce every event that shows a final state, so only one may.
                Payload::Flight(flight) if flight.state.is_final() => continue,
                _ => {}
            }
            let data = serde_json::to_string(&event).map_err(super::unreadable)?;
            chunk += &format!("id: {}\nevent: {}\ndata: {data}\n\n", event.id, event.kind);
        }
        Ok(if chunk.is_empty() { ": keep-alive\n\n".into() } else { chunk })
    }
}
