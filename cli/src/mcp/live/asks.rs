//! Follows the asks that a session made, to wake it with each answer that it has not collected.

use std::{collections::HashMap, sync::Arc};

use scout_broker::{FlightId, Handle, flight::State};
use scout_node::{
    Refusal,
    api::{Accepted, AskRequest, FlightRequest, FlightView, MAX_WAIT, Reach},
};
use serde_json::json;
use tokio::{sync::watch, time::sleep};

use super::{RECONNECT, node, waker::notify};
use crate::{mcp::seat::Seat, output::one_line};

pub(in crate::mcp) const REPLY_NOTIFICATION: &str = "notifications/scout/reply";

/// The asks whose end the session has not seen, each with the number of calls that look at it.
#[derive(Default)]
pub(in crate::mcp) struct Asks(watch::Sender<HashMap<FlightId, usize>>);

/// Holds a wake back while a tool call may still return the answer.
pub(in crate::mcp) struct Looking(watch::Sender<HashMap<FlightId, usize>>, Option<FlightId>);

/// Makes the ask and follows it. With `announce`, its end is also sent as a notification.
pub(in crate::mcp) async fn ask(
    seat: Arc<Seat>,
    request: AskRequest,
    announce: bool,
) -> Result<(Accepted, Vec<Looking>), Refusal> {
    let accepted = seat.call(&request).await?;
    let mut looking = Vec::new();
    for FlightView { id, .. } in [&accepted.flight].into_iter().chain(&accepted.others) {
        if (announce || !seat.is_worker()) && !seat.asks.0.borrow().contains_key(id) {
            seat.asks.0.send_modify(|open| open.extend([(id.clone(), 0)]));
            tokio::spawn(follow(seat.clone(), id.clone(), announce));
        }
        looking.push(seat.asks.looking_at(id.as_str()));
    }
    Ok((accepted, looking))
}

impl Asks {
    pub(in crate::mcp) fn looking_at(&self, handle: &str) -> Looking {
        let (handle, mut found) = (Handle::read(handle), None);
        self.0.send_modify(|open| {
            let named =
                open.iter_mut().find(|(id, _)| handle.as_ref().is_ok_and(|h| h.matches(id)));
            if let Some((id, lookers)) = named {
                *lookers += 1;
                found = Some(id.clone());
            }
        });
        Looking(self.0.clone(), found)
    }

    /// The session is being shown this flight.
    pub(in crate::mcp) fn collect(&self, flight: &FlightView) {
        self.0
            .send_if_modified(|open| flight.state.is_final() && open.remove(&flight.id).is_some());
    }

    pub(in crate::mcp) fn will_wake(&self, seat: &Seat, id: &FlightId) -> bool {
        self.0.borrow().contains_key(id)
            && *seat.attendee().waker.reach().borrow() == Reach::Attended
    }
}

impl Drop for Looking {
    fn drop(&mut self) {
        self.0.send_modify(|open| {
            if let Some(lookers) = self.1.as_ref().and_then(|id| open.get_mut(id)) {
                *lookers = lookers.saturating_sub(1);
            }
        });
    }
}

async fn follow(seat: Arc<Seat>, id: FlightId, announce: bool) {
    let Some(flight) = ended(&seat, &id).await else { return };
    let attendee = seat.attendee();
    if announce {
        let status = if flight.state == State::Completed { "completed" } else { "failed" };
        let reply = json!({
            "status": status,
            "senderId": flight.requester_id,
            "targetAgentId": flight.target_agent_id,
            "conversationId": format!("chn-{}", flight.session_id),
            "messageId": flight.id.message(),
            "bindingRef": flight.binding_ref,
            "flightId": flight.id,
            "output": flight.output,
            "error": flight.error,
            "flight": FlightView { output: None, ..flight.clone() },
        });
        let _ = notify(&attendee.peer, REPLY_NOTIFICATION, reply).await;
    }
    let (mut open, mut reach) = (seat.asks.0.subscribe(), attendee.waker.reach());
    loop {
        let _ = open.wait_for(|open| open.get(&id).is_none_or(|lookers| *lookers == 0)).await;
        if !open.borrow().contains_key(&id) || !attendee.waker.has_route() {
            break;
        }
        if *reach.borrow_and_update() == Reach::None {
            let _ = reach.changed().await;
        } else if attendee.waker.wake(&heading(&flight), answer(&flight)).await.is_ok() {
            break;
        }
    }
    seat.asks.collect(&flight);
}

/// `None` if the node no longer knows the flight.
async fn ended(seat: &Seat, id: &FlightId) -> Option<FlightView> {
    let (handle, wait_ms) = (id.to_string(), MAX_WAIT.as_millis() as u64);
    let request = FlightRequest { handle, wait_ms, with_output: true, ..FlightRequest::default() };
    loop {
        match node(&seat.home).await.call(&request).await {
            Ok(flight) if flight.state.is_final() => return Some(flight),
            Err(refusal) if refusal.code == "unknown_handle" => return None,
            _ => sleep(RECONNECT).await,
        }
    }
}

fn heading(flight: &FlightView) -> String {
    let FlightView { target_agent_id, binding_ref, id, summary, .. } = flight;
    let changed = flight.changes.as_ref().is_some_and(|changes| changes.files > 0);
    let changes = if changed { " Its changes have come home: see changes_diff." } else { "" };
    one_line(&format!(
        "Scout: reply from {target_agent_id} to your ask {binding_ref} ({id}): {summary}.{changes}"
    ))
}

fn answer(flight: &FlightView) -> &str {
    flight.output.as_deref().unwrap_or_default()
}
