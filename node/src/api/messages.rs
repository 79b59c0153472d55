//! Sending, reading and consuming messages.

use std::{sync::Arc, time::Duration};

use schemars::JsonSchema;
use scout_broker::{
    SessionId, Site,
    ledger::{Records, Shelf, Window},
    message::{self, Audience, Message, MessageId},
};
pub use scout_broker::{message::Delivery, routing::SendRequest};
use scout_pairing::access::Action;
use serde::{Deserialize, Serialize};

use super::{
    Answer, Call, Caller, NodeRef,
    agents::refresh_directories,
    asks::{names_folder, sender},
    capped_wait,
};
use crate::{Refusal, node::Node};

const DEFAULT_LISTED: usize = 50;
const MAX_LISTED: usize = 10_000;
const MAX_MAILBOXES: usize = 16;
/// A page ends with the message that passes this.
pub(super) const PAGE_BYTES: usize = 8 << 20;
/// A guest may never read the reply, which then stays in memory.
const GUEST_PAGE_BYTES: usize = 256 << 10;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MessageView {
    pub id: String,
    pub conversation_id: String,
    /// The sender's name.
    pub actor_id: String,
    pub origin_node_id: String,
    /// The address that reaches the sender.
    pub from: String,
    /// The address of a direct message's recipient.
    pub to: Option<String>,
    pub channel: Option<String>,
    pub body: String,
    pub reply_to_message_id: Option<String>,
    /// When this node stored it.
    pub created_at: u64,
    /// It lies in a mailbox on this node, and nobody has consumed it.
    pub unread: bool,
    pub delivery: Delivery,
    /// The nodes that have not confirmed it yet.
    pub waiting_for: Vec<String>,
    /// Why its delivery failed.
    pub error: Option<String>,
    /// Its place in this node's events.
    pub cursor: u64,
}

impl MessageView {
    /// `None` if it has been pruned.
    pub(super) fn at(node: &Node, records: Records, cursor: u64) -> Result<Option<Self>, Refusal> {
        let Some((message, body)) = records.message_at(cursor)? else { return Ok(None) };
        let (delivery, waiting) = records.delivery(&message)?;
        let unread = message.mailbox().is_some() && message.consumed_at.is_none();
        let to = recipient(node, &message);
        let Message { post, origin, created_at, failure, .. } = message;
        let origin = NodeRef::of(node, &origin, &post.origin_name);
        Ok(Some(Self {
            id: post.id.to_string(),
            conversation_id: conversation_id(&post.conversation),
            from: format!("{}.node:{}", post.sender, origin.name),
            to,
            channel: post.channel().map(Into::into),
            actor_id: post.sender,
            origin_node_id: origin.id,
            body,
            reply_to_message_id: post.reply_to.map(|id| id.to_string()),
            created_at,
            unread,
            delivery,
            waiting_for: names(node, &waiting),
            error: failure,
            cursor,
        }))
    }

    pub(crate) fn find(
        node: &Node,
        records: Records,
        id: &MessageId,
    ) -> Result<Option<Self>, Refusal> {
        records.message_cursor(id)?.map_or(Ok(None), |cursor| Self::at(node, records, cursor))
    }
}

/// Proof that the message is on disk.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Sent {
    pub sender_id: String,
    pub conversation_id: String,
    pub message_id: String,
    /// `dm`, `channel` or `broadcast`.
    pub route_kind: String,
    pub to: Option<String>,
    pub channel: Option<String>,
    /// The nodes that are offline, and get it when they return.
    pub offline: Vec<String>,
}

impl Call for SendRequest {
    const PATH: &str = "/v1/messages/send";
    const ACTION: Action = Action::Send;
    type Reply = Sent;
}

impl Answer for SendRequest {
    async fn answer(mut self, node: &Arc<Node>, caller: &Caller) -> Result<Sent, Refusal> {
        if names_folder(self.to.as_deref()) {
            caller.check(node, Action::NameFolder)?;
        }
        let message = match node.broker.send(&mut self, &sender(node, caller)).await {
            // The name may be newer than the config or the directories that were looked at.
            Err(refusal) if refusal.code == "unknown_target" => {
                node.reload_config()?;
                refresh_directories(node).await;
                node.broker.send(&mut self, &sender(node, caller)).await?
            }
            result => result?,
        };
        let post = &message.post;
        let mut offline = message.destinations.clone();
        offline.retain(|site| !node.reaches(site));
        Ok(Sent {
            sender_id: post.sender.clone(),
            conversation_id: conversation_id(&post.conversation),
            message_id: post.id.to_string(),
            route_kind: match post.channel() {
                None => "dm",
                Some(message::SHARED_CHANNEL) => "broadcast",
                Some(_) => "channel",
            }
            .into(),
            to: recipient(node, &message),
            channel: post.channel().map(Into::into),
            offline: names(node, &offline),
        })
    }
}

/// Lists the messages on this node that match any of `mailboxes`, `channel`, `conversation`,
/// `recipient` and `sender`, or all of them. It consumes none.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct MessagesRequest {
    /// Direct messages to these names. Reading one makes it a name that can be sent to.
    pub mailboxes: Vec<String>,
    pub channel: Option<String>,
    pub conversation: Option<String>,
    /// Direct messages to this name, on whichever node.
    pub recipient: Option<String>,
    /// Messages from this name.
    pub sender: Option<String>,
    /// Leaves out what has been consumed, and what `reader` has marked as read in a channel.
    pub unread: bool,
    /// `operator` if left out.
    pub reader: Option<String>,
    /// Leaves out those stored before this time.
    pub since: Option<u64>,
    /// Lists those after this cursor, oldest first. Without it, the newest come first.
    pub after: Option<u64>,
    /// Leaves out those from this cursor on.
    pub before: Option<u64>,
    pub limit: Option<usize>,
    /// Holds the reply until there is a message, for at most this long.
    pub wait_ms: u64,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct MessagePage {
    pub messages: Vec<MessageView>,
    /// The `after` that gives what follows.
    pub cursor: u64,
    /// More match than this page holds.
    pub more: bool,
}

impl Call for MessagesRequest {
    const PATH: &str = "/v1/messages";
    const ACTION: Action = Action::Read;
    type Reply = MessagePage;

    fn wait(&self) -> Duration {
        capped_wait(self.wait_ms)
    }
}

impl Answer for MessagesRequest {
    async fn answer(self, node: &Arc<Node>, caller: &Caller) -> Result<MessagePage, Refusal> {
        let shelves = self.shelves()?;
        if matches!(caller, Caller::Operator) {
            open_mailboxes(node, &self.mailboxes).await?;
        }
        // A cursor from before a restore may lie ahead of the log.
        let head = node.broker.store().read(|records| records.last_event())?;
        let after = self.after.unwrap_or(0).min(head);
        let most_bytes = if matches!(caller, Caller::Room) { GUEST_PAGE_BYTES } else { PAGE_BYTES };
        let look = |records: Records| self.page(node, records, &shelves, after, most_bytes);
        node.broker
            .watch_shelves(&shelves, self.wait(), look, |page| !page.messages.is_empty())
            .await
    }
}

impl MessagesRequest {
    fn shelves(&self) -> Result<Vec<Shelf>, Refusal> {
        if self.mailboxes.len() > MAX_MAILBOXES {
            return Err(super::unreadable(format!("it names over {MAX_MAILBOXES} mailboxes")));
        }
        let mailbox = if self.unread { Shelf::Unread } else { Shelf::Mailbox };
        let names = self.mailboxes.iter().chain(&self.recipient);
        let mailboxes = names.map(|name| message::mailbox_name(name).map(mailbox));
        let mut shelves = mailboxes.collect::<Result<Vec<_>, _>>()?;
        let channel = self.channel.as_deref().map(channel_conversation);
        for conversation in
            channel.into_iter().chain(self.conversation.as_deref().map(conversation))
        {
            shelves.push(match self.unread {
                true => {
                    Shelf::Unmarked { conversation: conversation?, reader: reader(&self.reader)? }
                }
                false => Shelf::Conversation(conversation?),
            });
        }
        if let Some(recipient) = &self.recipient {
            shelves.push(Shelf::SentTo(message::mailbox_name(recipient)?));
        }
        if let Some(sender) = &self.sender {
            shelves.push(Shelf::SentBy(message::mailbox_name(sender)?));
        }
        Ok(if shelves.is_empty() { vec![Shelf::All] } else { shelves })
    }

    fn page(
        &self,
        node: &Node,
        records: Records,
        shelves: &[Shelf],
        after: u64,
        most_bytes: usize,
    ) -> Result<MessagePage, Refusal> {
        let limit = self.limit.unwrap_or(DEFAULT_LISTED).min(MAX_LISTED);
        let head = records.last_event()?;
        let since = self.since.map(|time| records.cursor_at(time)).transpose()?;
        let window = Window {
            after: after.max(since.unwrap_or(0)),
            through: self.before.map_or(head, |before| before.saturating_sub(1).min(head)),
            oldest_first: self.after.is_some(),
            limit: limit + 1,
        };
        let mut page = MessagePage { messages: Vec::new(), cursor: head, more: false };
        let mut bytes = 0;
        for cursor in records.shelved(shelves, window)? {
            if page.messages.len() == limit || bytes > most_bytes {
                page.more = true;
                if window.oldest_first {
                    page.cursor = cursor - 1;
                }
                break;
            }
            page.messages.extend(MessageView::at(node, records, cursor)?);
            bytes += page.messages.last().map_or(0, |message| message.body.len());
        }
        Ok(page)
    }
}

async fn open_mailboxes(node: &Node, names: &[String]) -> Result<(), Refusal> {
    let store = node.broker.store();
    for name in names {
        let name = message::mailbox_name(name)?;
        if !store.read(|records| records.homes_of(&name))?.contains(&Site::HERE) {
            // Mail can be read on a full disk too.
            let _ = store.write(move |tx| tx.note_mailbox(&name, &Site::HERE)).await;
        }
    }
    Ok(())
}

/// One message, and how far it has come.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct MessageRequest {
    pub id: String,
}

impl Call for MessageRequest {
    const PATH: &str = "/v1/messages/get";
    const ACTION: Action = Action::Read;
    type Reply = MessageView;
}

impl Answer for MessageRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<MessageView, Refusal> {
        let id = MessageId::read(&self.id)?;
        node.broker.store().read(|records| MessageView::find(node, records, &id))?.ok_or_else(
            || {
                Refusal::new("unknown_handle", format!("this node has no message {id}"))
                    .next("`scout latest --messages` lists them")
            },
        )
    }
}

/// Marks direct messages as taken by their reader, and tells their senders.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ConsumeRequest {
    pub ids: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Consumed {
    /// Those that were unread until this call.
    pub ids: Vec<String>,
}

impl Call for ConsumeRequest {
    const PATH: &str = "/v1/messages/consume";
    const ACTION: Action = Action::Send;
    type Reply = Consumed;
}

impl Answer for ConsumeRequest {
    async fn answer(self, node: &Arc<Node>, caller: &Caller) -> Result<Consumed, Refusal> {
        if self.ids.len() > MAX_LISTED {
            return Err(super::unreadable(format!("it names over {MAX_LISTED} messages")));
        }
        let ids = self.ids.iter().map(|id| MessageId::read(id)).collect::<Result<Vec<_>, _>>()?;
        let only = match caller {
            Caller::Worker(session) => Some(node.broker.mailbox_of(session)?),
            _ => None,
        };
        let author = caller.author();
        let consume = node.broker.store().write(move |tx| {
            let mut consumed = Vec::new();
            for id in ids {
                if tx.consume(&id, only.as_deref(), author)? {
                    consumed.push(id.to_string());
                }
            }
            Ok(Consumed { ids: consumed })
        });
        consume.await
    }
}

/// Notes that a reader has read a channel up to a cursor.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MarkReadRequest {
    pub channel: String,
    /// `operator` if left out.
    pub reader: Option<String>,
    pub through: u64,
}

impl Call for MarkReadRequest {
    const PATH: &str = "/v1/channels/mark-read";
    const ACTION: Action = Action::Send;
    type Reply = ();
}

impl Answer for MarkReadRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<(), Refusal> {
        let (reader, channel) = (reader(&self.reader)?, channel_conversation(&self.channel)?);
        node.broker.store().write(move |tx| tx.mark_read(&reader, &channel, self.through)).await
    }
}

/// The names of the channels that this node has messages of.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ChannelsRequest {}

impl Call for ChannelsRequest {
    const PATH: &str = "/v1/channels";
    const ACTION: Action = Action::Read;
    type Reply = Vec<String>;
}

impl Answer for ChannelsRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<Vec<String>, Refusal> {
        node.broker.store().read(|records| records.channels(MAX_LISTED))
    }
}

fn recipient(node: &Node, message: &Message) -> Option<String> {
    let Audience::Mailbox { name, node_name } = &message.post.audience else { return None };
    Some(format!(
        "{name}.node:{}",
        NodeRef::of(node, message.destinations.first()?, node_name).name
    ))
}

fn names(node: &Node, sites: &[Site]) -> Vec<String> {
    sites.iter().map(|site| NodeRef::of(node, site, site.as_str()).name).collect()
}

fn reader(typed: &Option<String>) -> Result<String, Refusal> {
    message::mailbox_name(typed.as_deref().unwrap_or(message::OPERATOR))
}

pub(crate) fn conversation_id(conversation: &SessionId) -> String {
    format!("chn-{conversation}")
}

fn channel_conversation(typed: &str) -> Result<SessionId, Refusal> {
    Ok(message::channel_conversation(&message::channel_name(typed)?))
}

fn conversation(typed: &str) -> Result<SessionId, Refusal> {
    let lower = typed.trim().to_ascii_lowercase();
    if lower.starts_with("channel.") {
        return channel_conversation(&lower);
    }
    SessionId::parse(lower.trim_start_matches("chn-")).ok_or_else(|| {
        Refusal::new("invalid_request", "a conversation's id is chn- and 32 hex digits")
            .next("`scout latest --messages --json` shows each message's")
    })
}
