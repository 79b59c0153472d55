//! One hook's way through the event log.

use std::{sync::Arc, time::Duration};

use hyper::body::Bytes;
use serde::Serialize;
use tokio::time::{sleep, timeout};

use super::{Failure, Hook, config::Receiver};
use crate::{
    Refusal,
    api::{Caller, Cause, Event, EventsRequest, FlightView, NodeRef, Payload, relay, unreadable},
    node::Node,
};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(10 * 60);
const PAUSE_GROWTH: u32 = 5;
const STORE_PAUSE: Duration = Duration::from_secs(5);
/// The cursor passes the events that are not for the hook at least this often.
const WAIT_MS: u64 = 10 * 60 * 1000;

/// What a hook receives.
#[derive(Serialize)]
struct Notice<'a> {
    hook: &'a str,
    node: NodeRef,
    #[serde(flatten)]
    event: &'a Event,
}

struct Follower {
    node: Arc<Node>,
    name: String,
    hook: Hook,
    cursor: Option<u64>,
}

pub(super) async fn run(node: Arc<Node>, name: String, hook: Hook) {
    let mut follower = Follower { node, name, hook, cursor: None };
    loop {
        match follower.step().await {
            Ok(()) => {}
            Err(refusal) if refusal.code == "node_stopping" => return,
            Err(refusal) => {
                tracing::warn!("hook {} is held up: {refusal}", follower.name);
                sleep(STORE_PAUSE).await;
            }
        }
    }
}

impl Follower {
    async fn step(&mut self) -> Result<(), Refusal> {
        let store = self.node.broker.store();
        if self.cursor.is_none() {
            let name = self.name.clone();
            // Through the writer, and so behind the write that gives a new hook its cursor.
            let saved = store.write(move |tx| tx.hook_cursor(&name)?.map_or(tx.last_event(), Ok));
            self.cursor = Some(saved.await?);
        }
        let causes = self.hook.causes.clone();
        let next =
            EventsRequest { after: self.cursor, causes, wait_ms: WAIT_MS, ..Default::default() };
        let page = relay(&self.node, &Caller::Operator, next).await?;
        for event in page.events {
            let id = event.id;
            self.deliver(event).await?;
            self.pass(id).await?;
        }
        self.pass(page.cursor).await
    }

    async fn pass(&mut self, cursor: u64) -> Result<(), Refusal> {
        if self.cursor.replace(cursor) == Some(cursor) {
            return Ok(());
        }
        let name = self.name.clone();
        self.node.broker.store().write(move |tx| tx.advance_hook(&name, cursor)).await
    }

    async fn deliver(&self, mut event: Event) -> Result<(), Refusal> {
        let Payload::Flight(flight) = &mut event.payload else { return Ok(()) };
        if event.cause == Cause::Waiting {
            // The request may have been settled while earlier events were delivered.
            let now = self.node.broker.store().read(|records| records.flight(&flight.id))?;
            match now.map(|now| FlightView::of(&self.node, now)) {
                Some(now) if !now.approvals.is_empty() => **flight = now,
                _ => return Ok(()),
            }
        }
        flight.add_short_answer(&self.node)?;
        let about = format!("hook {}, event {} of {}", self.name, event.id, flight.binding_ref);
        let notice = Notice { hook: &self.name, node: NodeRef::here(&self.node), event: &event };
        let mut json = serde_json::to_vec(&notice).map_err(unreadable)?;
        json.push(b'\n');
        let (json, mut pause) = (Bytes::from(json), FIRST_PAUSE);
        for retries_left in (0..=self.hook.retries).rev() {
            let Err(Failure { why, lasting }) = self.attempt(json.clone()).await else { break };
            if lasting || retries_left == 0 {
                tracing::warn!("{about}: {why}; given up");
                break;
            }
            tracing::warn!("{about}: {why}; trying again in {}", humantime::format_duration(pause));
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * PAUSE_GROWTH);
        }
        Ok(())
    }

    async fn attempt(&self, json: Bytes) -> Result<(), Failure> {
        let limit = self.hook.timeout;
        let attempt = async {
            match &self.hook.receiver {
                Receiver::Command(program) => program.run(&self.node, json).await,
                Receiver::Webhook(webhook) => webhook.post(json).await,
            }
        };
        timeout(limit, attempt).await.unwrap_or_else(|_| {
            Err(Failure::passing(format_args!(
                "it took over {}",
                humantime::format_duration(limit)
            )))
        })
    }
}
