//! What a guest's credential reaches: one channel. No route here leads to the API.

use std::{fmt::Display, sync::Arc};

use axum::{
    body::Body,
    extract::Query,
    http::{Method, StatusCode},
    response::Response,
};
use scout_broker::{
    Sender,
    message::{MessageId, OPERATOR, channel_conversation},
    wire::Author,
};
use scout_mesh::epoch_ms;
use scout_pairing::room::{Guest, RoomError};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Saved,
    invites::refusal,
    visit::{Visit, reply},
};
use crate::{
    Refusal,
    api::{
        Answer, Caller, MessagePage, MessageView, MessagesRequest, SendRequest, conversation_id,
        http,
    },
    node::Node,
    room::{Feed, MAX_WAIT_SECONDS, Poll, Posted, Said, Say},
};

const MAX_SAID_BYTES: usize = 64 << 10;
/// A long message counts as several against the rate, since every member stores it.
const BYTES_PER_POST: usize = 4 << 10;
const BYTES_PER_READ: usize = 32 << 10;
const MAX_REQUEST_ID_BYTES: usize = 128;
const PAGE_MESSAGES: usize = 100;
const POLL_INTERVAL_MS: u64 = 1_000;

#[derive(Deserialize)]
struct Range {
    cursor: Option<String>,
    before: Option<u64>,
    wait: Option<u64>,
}

struct Room<'a> {
    node: &'a Arc<Node>,
    guest: Guest,
}

pub(super) async fn answer(
    visit: &Visit,
    id: &str,
    resource: &str,
    body: Body,
) -> Result<Response, Refusal> {
    let (node, credential) = (&visit.node, visit.bearer().unwrap_or_default());
    let holder = |saved: &Saved| saved.rooms.holder(credential, epoch_ms()).cloned();
    let mut saved = node.gateway.saved.subscribe();
    let room = Room { node, guest: holder(&saved.borrow()).map_err(refusal)? };
    visit.visitor.welcome();
    node.gateway.reads.spend(&room.guest.id, 1)?;
    if id != room_id(&room.guest.channel) {
        return Err(Refusal::new("forbidden", "your credential is for another room"));
    }
    let Query(range) = Query::<Range>::try_from_uri(&visit.head.uri)
        .map_err(|error| Refusal::new("invalid_request", error.body_text()))?;
    let serve = async {
        match resource {
            // JSON spells a control character in six bytes.
            "messages" => room.say(visit.read(body, 7 * MAX_SAID_BYTES).await?).await,
            "feed" | "poll" | "members" if visit.head.method != Method::GET => {
                Err(http::wrong_method(&visit.head, "a GET"))
            }
            "feed" => room.feed(range.before).await,
            "poll" => room.poll(range).await,
            "members" => reply(&json!({ "members": members(node, &room.guest.channel) })),
            _ => Err(Refusal::new("unknown_route", "a room has feed, poll, messages and members")),
        }
    };
    tokio::select! {
        biased;
        () = async { drop(saved.wait_for(|saved| holder(saved).is_err()).await) } => {
            Err(refusal(RoomError::Unknown))
        }
        served = serve => served,
    }
}

impl Room<'_> {
    async fn feed(&self, before: Option<u64>) -> Result<Response, Refusal> {
        let page = self.read(MessagesRequest { before, ..Default::default() }).await?;
        let oldest = page.messages.last().filter(|_| page.more);
        reply(&Feed {
            reaches_start: !page.more,
            next_cursor: Some(page.cursor.to_string()),
            earlier_cursor: oldest.map(|oldest| oldest.cursor.to_string()),
            messages: page.messages.into_iter().rev().map(said).collect(),
        })
    }

    async fn poll(&self, Range { cursor, wait, .. }: Range) -> Result<Response, Refusal> {
        let cursor = cursor.filter(|cursor| !cursor.is_empty());
        let after = cursor.map_or(Ok(self.guest.since), |cursor| cursor.parse()).map_err(|_| {
            Refusal::new("invalid_request", "that is no cursor")
                .next("give the `nextCursor` of a reply")
        })?;
        let conversation = channel_conversation(&self.guest.channel);
        let known =
            self.node.broker.store().read(|records| {
                Ok(records.pruned_through(&conversation)?..=records.last_event()?)
            })?;
        if !known.contains(&after) {
            let error = Refusal::new("stale", "messages after your cursor were pruned or lost")
                .next("read the feed, and go on from its `nextCursor`");
            let body = json!({ "error": error, "reason": "stale" });
            return Ok(http::json(StatusCode::CONFLICT, body.to_string().into()));
        }
        let wait_ms = wait.unwrap_or(0).min(MAX_WAIT_SECONDS) * 1000;
        let page = self
            .read(MessagesRequest { after: Some(after), wait_ms, ..Default::default() })
            .await?;
        reply(&Poll {
            messages: page.messages.into_iter().map(said).collect(),
            next_cursor: page.cursor.to_string(),
            has_more: page.more,
            recommended_poll_interval_ms: Some(POLL_INTERVAL_MS),
        })
    }

    async fn say(&self, say: Say) -> Result<Response, Refusal> {
        let (Self { node, guest }, store) = (self, self.node.broker.store());
        let invalid = |why: &str| Err(Refusal::new("invalid_request", why));
        if say.body.len() > MAX_SAID_BYTES {
            let message = format!("the message is over {} KiB", MAX_SAID_BYTES >> 10);
            return Err(Refusal::new("too_large", message));
        } else if say.body.trim().is_empty() {
            return invalid("the message is empty");
        } else if say
            .request_id
            .as_ref()
            .is_some_and(|id| id.trim().is_empty() || id.len() > MAX_REQUEST_ID_BYTES)
        {
            return invalid(&format!("a request id has 1 to {MAX_REQUEST_ID_BYTES} bytes"));
        } else if !say.mention_actor_ids.is_empty() {
            return invalid("a mention notifies nobody here; write the name in the text");
        }
        if let Some(id) = &say.reply_to_message_id {
            let earlier = MessageId::parse(id).map(|id| store.read(|records| records.message(&id)));
            let earlier = earlier.transpose()?.flatten();
            if earlier.is_none_or(|earlier| earlier.post.channel() != Some(&guest.channel)) {
                return Err(Refusal::new(
                    "unknown_handle",
                    "this room has no message with that id",
                ));
            }
        }
        node.gateway.posts.spend(&guest.id, 1 + (say.body.len() / BYTES_PER_POST) as u32)?;
        let mut request = SendRequest {
            body: say.body,
            to: None,
            channel: Some(guest.channel.clone()),
            reply_to: say.reply_to_message_id,
            sender_id: Some(guest.name.clone()),
            request_id: say.request_id.map(|id| format!("guest:{}:{}", guest.id, id.trim())),
        };
        let sender = Sender {
            places: node.places(),
            author: Author::Room,
            worker: None,
            found_elsewhere: None,
        };
        let id = node.broker.send(&mut request, &sender).await?.post.id;
        let view = store.read(|records| MessageView::find(node, records, &id))?;
        let view = view.ok_or_else(|| Refusal::new("unknown_handle", "the message was pruned"))?;
        reply(&Posted { message: said(view) })
    }

    async fn read(&self, range: MessagesRequest) -> Result<MessagePage, Refusal> {
        let (channel, limit) = (Some(self.guest.channel.clone()), Some(PAGE_MESSAGES));
        let page =
            MessagesRequest { channel, limit, ..range }.answer(self.node, &Caller::Room).await?;
        let bytes: usize = page.messages.iter().map(|message| message.body.len()).sum();
        self.node.gateway.reads.count(&self.guest.id, (bytes / BYTES_PER_READ) as u32);
        Ok(page)
    }
}

pub(super) fn members(node: &Node, channel: &str) -> Vec<Value> {
    let (saved, here) = (node.gateway.saved.borrow(), node.roster().id);
    let guests = saved.rooms.guests().filter(|guest| guest.channel == channel);
    let names = [OPERATOR].into_iter().chain(guests.map(|guest| &*guest.name));
    names.map(|name| json!({ "actorId": actor_id(name, here), "displayName": name })).collect()
}

pub(crate) fn room_id(channel: &str) -> String {
    conversation_id(&channel_conversation(channel))
}

/// The same name on two nodes is two actors.
pub(super) fn actor_id(name: &str, node: impl Display) -> String {
    format!("{name}@{:.8}", node.to_string())
}

/// It leaves out which nodes there are, and which of them are away.
fn said(view: MessageView) -> Said {
    let MessageView {
        id,
        actor_id: actor_name,
        origin_node_id,
        body,
        created_at,
        reply_to_message_id,
        ..
    } = view;
    let actor_id = actor_id(&actor_name, origin_node_id);
    Said { id, actor_id, actor_name, body, created_at, reply_to_message_id }
}
