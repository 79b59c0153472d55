//! Queries for messages.

use rusqlite::{ToSql, params};

use super::{Records, Result, records::record};
use crate::{
    Refusal, SessionId, Site,
    flight::Request,
    message::{Delivery, Message, MessageId},
    wire::Lane,
};

/// One run of messages that an index holds in order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shelf {
    All,
    Mailbox(String),
    Unread(String),
    /// Direct messages to this name on other nodes.
    SentTo(String),
    Conversation(SessionId),
    /// What `reader` has not marked as read in a conversation.
    Unmarked {
        conversation: SessionId,
        reader: String,
    },
    SentBy(String),
}

impl Shelf {
    /// The recipient or conversation that every message on it has, if there is one.
    pub(crate) fn topic(&self) -> Option<&str> {
        match self {
            Self::Mailbox(name) | Self::Unread(name) | Self::SentTo(name) => Some(name),
            Self::Conversation(id) | Self::Unmarked { conversation: id, .. } => Some(id.as_str()),
            Self::All | Self::SentBy(_) => None,
        }
    }
}

/// The cursors between which messages are wanted, and from which end.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub after: u64,
    pub through: u64,
    pub oldest_first: bool,
    pub limit: usize,
}

impl Records<'_> {
    pub fn message(&self, id: &MessageId) -> Result<Option<Message>> {
        self.row("SELECT record FROM messages WHERE id = ?", [id.as_str()], record)
    }

    pub fn message_cursor(&self, id: &MessageId) -> Result<Option<u64>> {
        self.row("SELECT n FROM messages WHERE id = ?", [id.as_str()], |row| row.get(0))
    }

    /// The message at a cursor, and its body.
    pub fn message_at(&self, cursor: u64) -> Result<Option<(Message, String)>> {
        let sql = "SELECT record, body FROM messages WHERE n = ?";
        self.row(sql, [cursor], |row| Ok((record(row)?, row.get(1)?)))
    }

    /// The cursors of the messages that are on any of the shelves.
    pub fn shelved(&self, shelves: &[Shelf], window: Window) -> Result<Vec<u64>> {
        let order = if window.oldest_first { "ASC" } else { "DESC" };
        let mut cursors: Vec<u64> = Vec::new();
        for shelf in shelves {
            let mut after = window.after;
            let (filter, key): (_, &dyn ToSql) = match shelf {
                Shelf::All => ("?1", &true),
                Shelf::Mailbox(name) => ("mailbox = ?1", name),
                Shelf::Unread(name) => ("mailbox = ?1 AND unread", name),
                Shelf::SentTo(name) => ("recipient = ?1 AND mailbox IS NULL", name),
                Shelf::Conversation(id) => ("conversation = ?1", id),
                Shelf::Unmarked { conversation, reader } => {
                    after = after.max(self.read_mark(reader, conversation)?);
                    ("conversation = ?1", conversation)
                }
                Shelf::SentBy(name) => ("sender = ?1", name),
            };
            let sql = format!(
                "SELECT n FROM messages WHERE {filter} AND n > ?2 AND n <= ?3
                 ORDER BY n {order} LIMIT ?4"
            );
            let params = params![key, after, window.through, window.limit];
            cursors.extend(self.rows::<u64>(&sql, params, |row| row.get(0))?);
        }
        cursors.sort_unstable();
        cursors.dedup();
        if !window.oldest_first {
            cursors.reverse();
        }
        cursors.truncate(window.limit);
        Ok(cursors)
    }

    /// How far it has come, and the nodes that have not confirmed it.
    pub fn delivery(&self, message: &Message) -> Result<(Delivery, Vec<Site>)> {
        if message.consumed_at.is_some() {
            return Ok((Delivery::Consumed, Vec::new()));
        }
        let sql = "SELECT EXISTS (SELECT 1 FROM outbox WHERE site = ? AND lane = ? AND seq = ?
                   AND subject = ?)";
        let mut waiting = Vec::new();
        for (peer, seq) in &message.entries {
            if self
                .value(sql, params![peer, Lane::Messages as u8, seq, message.post.id.as_str()])?
            {
                waiting.push(peer.clone());
            }
        }
        let delivery = match (&message.failure, waiting.is_empty()) {
            (Some(_), _) => Delivery::Failed,
            (None, true) => Delivery::Stored,
            (None, false) => Delivery::Queued,
        };
        Ok((delivery, waiting))
    }

    pub fn channels(&self, limit: usize) -> Result<Vec<String>> {
        self.rows("SELECT name FROM channels ORDER BY name LIMIT ?", [limit], |row| row.get(0))
    }

    /// The cursor of the newest message that was pruned from a channel, or zero.
    pub fn pruned_through(&self, channel: &SessionId) -> Result<u64> {
        let sql = "SELECT through FROM pruned_channels WHERE conversation = ?";
        Ok(self.row(sql, [channel], |row| row.get(0))?.unwrap_or(0))
    }

    /// The nodes on which somebody has sent or read under this name.
    pub fn homes_of(&self, mailbox: &str) -> Result<Vec<Site>> {
        self.rows("SELECT site FROM mailboxes WHERE name = ?", [mailbox], |row| row.get(0))
    }

    /// Those that start with `stem` and a dash, match the GLOB `pattern` and hold unread mail.
    pub fn unread_mailboxes(&self, stem: &str, pattern: &str, limit: usize) -> Result<Vec<String>> {
        let sql = "SELECT DISTINCT mailbox FROM messages
                   WHERE unread AND mailbox > ?1 || '-' AND mailbox < ?1 || '.' AND mailbox GLOB ?2
                   LIMIT ?3";
        self.rows(sql, params![stem, pattern, limit], |row| row.get(0))
    }

    pub(crate) fn newest_mailboxes(&self, limit: usize) -> Result<Vec<String>> {
        let sql = "SELECT name FROM mailboxes WHERE site = '' ORDER BY rowid DESC LIMIT ?";
        self.rows(sql, [limit], |row| row.get(0))
    }

    /// The message that this request id made earlier, if it said the same.
    pub(crate) fn repeated_message(&self, request: &Request) -> Result<Option<Message>> {
        let sql = "SELECT record FROM messages WHERE request = ?";
        match self.row::<Message>(sql, [&request.id], record)? {
            Some(message) if message.request.as_ref() != Some(request) => {
                let (id, other) = (&request.id, &message.post.id);
                let text = format!("request id {id:?} belongs to a different message, {other}");
                Err(Refusal::new("request_conflict", text).next("use a new --request-id"))
            }
            None => self.check_unspent(request, "msg").map(|()| None),
            found => Ok(found),
        }
    }

    fn read_mark(&self, reader: &str, conversation: &SessionId) -> Result<u64> {
        let sql = "SELECT through FROM read_marks WHERE reader = ? AND conversation = ?";
        Ok(self.row(sql, params![reader, conversation], |row| row.get(0))?.unwrap_or(0))
    }
}
