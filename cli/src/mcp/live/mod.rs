//! A session that the user started: it is listed while it lives, and woken when there is news.

mod asks;
mod codex;
mod waker;

use std::{collections::HashSet, convert::Infallible, sync::Arc, time::Duration};

use scout_broker::ids;
use scout_node::{
    Client, Home, Refusal,
    api::{AttendRequest, ConsumeRequest, MAX_WAIT, MessageView, NextMailRequest, Reach},
};
use tokio::time::sleep;

pub(super) use self::{
    asks::{Asks, REPLY_NOTIFICATION, ask},
    waker::Waker,
};
use super::seat::Seat;
use crate::flights::own_request_id;

/// How soon a session is listed again once its node is back.
const RECONNECT: Duration = Duration::from_secs(1);
/// A node that cannot start is not tried more often than this.
const RESTART: Duration = Duration::from_secs(30);

type Told = Arc<tokio::sync::Mutex<HashSet<String>>>;

/// Runs for as long as the process does.
pub(super) async fn attend(seat: Arc<Seat>) {
    let since = ids::now();
    let waker = &seat.attendee().waker;
    let _ = tokio::join!(Client::connect(&seat.home), waker.prepare());
    let mut reach = waker.reach();
    // Messages that the session was told of, and that are still unread.
    let told = Told::default();
    loop {
        let (mut holding, mut listening) = (node(&seat.home).await, node(&seat.home).await);
        let request = AttendRequest {
            ticket: own_request_id(),
            name: seat.attendee().name.clone(),
            folder: seat.folder.clone(),
            harness: seat.attendee().harness.clone(),
            reach: *reach.borrow_and_update(),
            since,
        };
        // Hanging up frees the mail that was not delivered, for another session.
        tokio::select! {
            _ = holding.call(&request) => {}
            _ = deliver_mail(&seat, &mut listening, &request, &told) => {}
            _ = reach.changed() => continue,
        }
        drop((holding, listening));
        if !reach.has_changed().unwrap_or(false) {
            sleep(RECONNECT).await;
        }
    }
}

async fn deliver_mail(
    seat: &Arc<Seat>,
    node: &mut Client,
    attending: &AttendRequest,
    told: &Told,
) -> Result<Infallible, Refusal> {
    let wait_ms = MAX_WAIT.as_millis() as u64;
    let next = NextMailRequest { ticket: attending.ticket.clone(), wait_ms };
    loop {
        let Some(message) = node.call(&next).await? else { continue };
        let (id, whole) = (message.id.clone(), Waker::fits(&message.body));
        // On a task of its own, since a wake that is cut short may still have reached the harness.
        let telling = tokio::spawn(tell_once(seat.clone(), told.clone(), message));
        telling.await.map_err(|error| Refusal::new("internal", error.to_string()))??;
        if whole && attending.reach != Reach::Hopeful {
            node.call(&ConsumeRequest { ids: vec![id.clone()] }).await?;
            told.lock().await.remove(&id);
        }
    }
}

async fn tell_once(seat: Arc<Seat>, told: Told, message: MessageView) -> Result<(), Refusal> {
    let (mut told, id) = (told.lock().await, message.id.clone());
    if !told.contains(&id) {
        seat.attendee().waker.tell(&seat.attendee().peer, message).await?;
        told.insert(id);
    }
    Ok(())
}

/// Waits for the node. One that crashed has left its socket and is started again, while one that
/// the user stopped stays stopped.
async fn node(home: &Home) -> Client {
    loop {
        if !home.socket().exists() {
            sleep(RECONNECT).await;
        } else if let Ok(client) = Client::connect(home).await {
            return client;
        } else {
            sleep(RESTART).await;
        }
    }
}
