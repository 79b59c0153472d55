//! Sending and reading messages.

use std::sync::Arc;

use schemars::JsonSchema;
use scout_broker::message::{OPERATOR, mailbox_name};
use scout_node::{
    Refusal,
    api::{
        ConsumeRequest, FlightRequest, Identity, MessagePage, MessageRequest, MessageView,
        MessagesRequest, NodeRef, SendRequest, Sent,
    },
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Report, Tool, asks::one_of, merged};
use crate::{flights::own_request_id, mcp::seat::Seat};

const DEFAULT_LISTED: usize = 20;
/// How far back in a conversation the other party is looked for.
const REPLY_SEARCH: usize = 100;

/// Tell one agent, or a channel, something. This starts no work: use `ask` for that.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct SendMessage {
    body: String,
    /// An agent's address.
    target_label: Option<String>,
    /// The same as `targetLabel`.
    target_agent_id: Option<String>,
    channel: Option<String>,
    #[schemars(skip)]
    sender_id: Option<String>,
}

impl Tool for SendMessage {
    const NAME: &str = "messages_send";

    async fn run(self, seat: Arc<Seat>) -> Report {
        let Self { body, channel, sender_id, .. } = self;
        let to =
            one_of(("targetLabel", self.target_label), ("targetAgentId", self.target_agent_id))?;
        let request = SendRequest { body, to, channel, sender_id, ..SendRequest::default() };
        Ok(merged(send(&seat, request).await?, json!({"usedBroker": true})))
    }
}

/// Answer a message, which also marks it as read. Without an id, it answers the one that last
/// woke you.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Reply {
    body: String,
    reply_to_message_id: Option<String>,
    /// Answers the newest message in it.
    conversation_id: Option<String>,
    #[schemars(skip)]
    sender_id: Option<String>,
}

impl Tool for Reply {
    const NAME: &str = "messages_reply";

    async fn run(self, seat: Arc<Seat>) -> Report {
        let earlier = match (self.reply_to_message_id, self.conversation_id) {
            (Some(id), _) => Some(id),
            (None, Some(conversation)) => newest_in(&seat, conversation).await?,
            (None, None) => seat.attendee().waker.unanswered().map(|message| message.id),
        };
        let earlier = earlier.ok_or_else(|| {
            Refusal::new("missing_reply_context", "there is no message to answer")
                .next("give replyToMessageId; an ask is answered by ending your turn")
        })?;
        let (body, sender_id, reply_to) = (self.body, self.sender_id, Some(earlier.clone()));
        let sent =
            send(&seat, SendRequest { body, sender_id, reply_to, ..Default::default() }).await?;
        let notified: Vec<_> = sent.to.iter().collect();
        Ok(merged(&sent, json!({"replyToMessageId": earlier, "notifiedActorIds": notified})))
    }
}

/// Read the unread messages to you and your project, newest first. Each stays unread until you
/// reply to it or acknowledge it.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Inbox {
    /// The ids of messages that you have dealt with.
    #[serde(default)]
    acknowledge: Vec<String>,
    #[serde(default)]
    include_read: bool,
    limit: Option<usize>,
    /// Epoch milliseconds.
    since: Option<u64>,
    #[schemars(skip)]
    sender_id: Option<String>,
}

impl Tool for Inbox {
    const NAME: &str = "messages_inbox";

    async fn run(self, seat: Arc<Seat>) -> Report {
        let mut acknowledged = Vec::new();
        if !self.acknowledge.is_empty() {
            acknowledged = seat.call(&ConsumeRequest { ids: self.acknowledge }).await?.ids;
        }
        let mailboxes = match self.sender_id.filter(|_| !seat.is_worker()) {
            Some(name) => vec![name],
            None => seat.identity().await?.mailboxes,
        };
        let request = MessagesRequest {
            mailboxes,
            unread: !self.include_read,
            ..listing(self.limit, self.since)
        };
        Ok(merged(shown(seat.call(&request).await?), json!({"acknowledged": acknowledged})))
    }
}

/// Read a channel's messages, newest first.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Channel {
    /// `shared` holds the broadcasts.
    channel: String,
    limit: Option<usize>,
    /// Epoch milliseconds.
    since: Option<u64>,
}

impl Tool for Channel {
    const NAME: &str = "messages_channel";
    const READ_ONLY: bool = true;

    async fn run(self, seat: Arc<Seat>) -> Report {
        let channel = Some(self.channel);
        Ok(shown(seat.call(&MessagesRequest { channel, ..listing(self.limit, self.since) }).await?))
    }
}

/// Leave the user a message, on the machine where they started this work.
#[derive(Deserialize, JsonSchema)]
pub(super) struct Notify {
    message: String,
}

impl Tool for Notify {
    const NAME: &str = "notify_operator";

    async fn run(self, seat: Arc<Seat>) -> Report {
        tell_operator(&seat, self.message).await
    }
}

/// Ask the user's opinion without waiting for it. Go on with `defaultAction`; any answer comes to
/// your inbox. Silence is not consent.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Consult {
    question: String,
    /// What you will do unless they answer.
    default_action: String,
}

impl Tool for Consult {
    const NAME: &str = "consult_operator";

    async fn run(self, seat: Arc<Seat>) -> Report {
        let Self { question, default_action } = self;
        tell_operator(&seat, format!("{question}\n\nUnless you answer: {default_action}")).await
    }
}

/// Send a message to another agent.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ChannelSend {
    to: String,
    text: String,
}

impl Tool for ChannelSend {
    const NAME: &str = "scout_send";

    async fn run(self, seat: Arc<Seat>) -> Report {
        let request = SendRequest { body: self.text, to: Some(self.to), ..SendRequest::default() };
        Ok(json!(send(&seat, request).await?))
    }
}

/// Answer a message that came through this channel.
#[derive(Deserialize, JsonSchema)]
pub(super) struct ChannelReply {
    /// Its `from_agent_id`.
    to: String,
    text: String,
    conversation_id: Option<String>,
    message_id: Option<String>,
}

impl Tool for ChannelReply {
    const NAME: &str = "scout_reply";

    async fn run(self, seat: Arc<Seat>) -> Report {
        let reply_to = match (self.message_id, self.conversation_id) {
            (None, Some(conversation)) => newest_in(&seat, conversation).await?,
            (id, _) => id,
        };
        let (body, to) = (self.text, Some(self.to));
        Ok(json!(send(&seat, SendRequest { body, to, reply_to, ..Default::default() }).await?))
    }
}

async fn send(seat: &Seat, mut request: SendRequest) -> Result<Sent, Refusal> {
    request.sender_id.get_or_insert_with(|| seat.attendee().name.clone());
    request.request_id = Some(own_request_id());
    let sent = seat.call(&request).await?;
    if let Some(answered) = request.reply_to {
        seat.attendee().waker.answered(&answered);
        // The reply is on disk, whatever becomes of this.
        let _ = consume_if_ours(seat, answered).await;
    }
    Ok(sent)
}

/// The node consumes what was sent to the name that answers. A session also reads for its project.
async fn consume_if_ours(seat: &Seat, id: String) -> Result<(), Refusal> {
    let message = seat.call(&MessageRequest { id }).await?;
    let Some(to) = message.to.as_ref().filter(|_| message.unread) else { return Ok(()) };
    let me = seat.identity().await?;
    if !is_from(&message, &me) && me.mailboxes.contains(&mailbox_name(to)?) {
        seat.call(&ConsumeRequest { ids: vec![message.id] }).await?;
    }
    Ok(())
}

fn is_from(message: &MessageView, sender: &Identity) -> bool {
    message.actor_id == sender.name && message.origin_node_id == sender.node.id
}

/// The newest message from somebody else, or else the newest.
async fn newest_in(seat: &Seat, conversation: String) -> Result<Option<String>, Refusal> {
    let conversation = Some(conversation);
    let request = MessagesRequest { conversation, ..listing(Some(REPLY_SEARCH), None) };
    let (messages, me) = (seat.call(&request).await?.messages, seat.identity().await?);
    let theirs = messages.iter().find(|message| !is_from(message, &me));
    Ok(theirs.or(messages.first()).map(|message| message.id.clone()))
}

async fn tell_operator(seat: &Seat, body: String) -> Report {
    let to = Some(format!("{OPERATOR}.node:{}", where_it_began(seat).await?.id));
    let sent = send(seat, SendRequest { body, to, ..SendRequest::default() }).await?;
    Ok(merged(sent, json!({"status": "recorded"})))
}

/// The origin of the earliest ask in this worker's chain that a reachable node knows of.
async fn where_it_began(seat: &Seat) -> Result<NodeRef, Refusal> {
    let identity = seat.identity().await?;
    let Some(flight) = identity.flight else { return Ok(identity.node) };
    for earlier in &flight.ancestry {
        let request = FlightRequest { handle: earlier.to_string(), ..FlightRequest::default() };
        if let Ok(earlier) = seat.call(&request).await {
            return Ok(earlier.origin);
        }
    }
    Ok(flight.origin)
}

fn listing(limit: Option<usize>, since: Option<u64>) -> MessagesRequest {
    let limit = Some(limit.unwrap_or(DEFAULT_LISTED));
    MessagesRequest { limit, since, ..MessagesRequest::default() }
}

fn shown(page: MessagePage) -> Value {
    let messages = page.messages.into_iter().map(|message| {
        json!({
            "id": message.id,
            "conversationId": message.conversation_id,
            "actorId": message.actor_id,
            "from": message.from,
            "to": message.to,
            "replyToMessageId": message.reply_to_message_id,
            "createdAt": message.created_at,
            "unread": message.unread,
            "body": message.body,
        })
    });
    json!({"messages": messages.collect::<Vec<_>>(), "more": page.more})
}
