//! Every change to a message: sending, receiving and consuming it.

use rusqlite::params;

use super::{
    Cause, Effect, Result, Tx,
    records::{json, record},
};
use crate::{
    Refusal, SessionId, Site,
    flight::Request,
    message::{MAX_MESSAGE_BYTES, Message, MessageId, OPERATOR, Post},
    wire::{Author, Entry, Lane},
};

/// Entries that may wait for one peer. A node that is away for months must not fill the disk.
const MAX_BACKLOG: u64 = 1_000_000;
/// A refusal follows its entry at once, so the message is among the newest.
const REFUSAL_SEARCH: u64 = 10_000;

/// A message that has been routed.
pub struct Draft {
    pub post: Post,
    pub body: String,
    pub destinations: Vec<Site>,
    pub author: Author,
    pub request: Option<Request>,
}

impl Tx<'_> {
    /// Stores a message and queues it for the other nodes that it is for. It refuses only before
    /// its first write.
    pub fn send_message(&mut self, draft: Draft) -> Result<Message> {
        let Draft { post, body, destinations, author, request } = draft;
        if let Some(request) = &request
            && let Some(message) = self.repeated_message(request)?
        {
            return Ok(message);
        }
        let peers = || destinations.iter().filter(|site| !site.is_here());
        peers().try_for_each(|peer| self.check_backlog(peer))?;
        let mut entries = Vec::new();
        for peer in peers() {
            let entry = Entry::Message { post: Box::new(post.clone()), body: body.clone() };
            entries.push((peer.clone(), self.post(peer, author, entry, None)?));
        }
        if let Some(answered) = &post.reply_to {
            self.consume(answered, Some(&post.sender), author)?;
            if matches!(author, Author::Operator | Author::Device { .. }) {
                self.consume(answered, Some(OPERATOR), author)?;
            }
        }
        let message =
            Message { entries, request, ..self.new_message(post, Site::HERE, destinations) };
        self.insert_message(&message, &body)?;
        Ok(message)
    }

    /// Marks a message in a mailbox here as taken by its reader, and tells its sender. `only`
    /// leaves other mailboxes alone. Returns whether it was unread.
    pub fn consume(&mut self, id: &MessageId, only: Option<&str>, author: Author) -> Result<bool> {
        let Some(mut message) = self.message(id)? else { return Ok(false) };
        let is_ours = message.mailbox().is_some_and(|name| only.is_none_or(|only| only == name));
        if !is_ours || message.consumed_at.is_some() {
            return Ok(false);
        }
        message.consumed_at = Some(self.now);
        self.update_message(&message)?;
        if self.knows_peer(&message.origin)? {
            self.post(&message.origin, author, Entry::Consumed { message: id.clone() }, None)?;
        }
        Ok(true)
    }

    /// Notes that `reader` has read a channel up to the cursor `through`.
    pub fn mark_read(&mut self, reader: &str, channel: &SessionId, through: u64) -> Result<()> {
        self.run(
            "INSERT INTO read_marks VALUES (?1, ?2, ?3)
             ON CONFLICT DO UPDATE SET through = max(through, ?3)",
            params![reader, channel, through.min(self.last_event()?)],
        )?;
        Ok(())
    }

    /// Makes a name one that messages can be sent to.
    pub fn note_mailbox(&mut self, name: &str, site: &Site) -> Result<()> {
        self.run("INSERT OR IGNORE INTO mailboxes VALUES (?, ?)", params![name, site]).map(drop)
    }

    /// Returns why it is refused, if it is.
    pub(super) fn take_message(
        &mut self,
        peer: &Site,
        post: Post,
        body: &str,
    ) -> Result<Option<String>> {
        if body.len() > MAX_MESSAGE_BYTES || !post.is_sound() {
            return Ok(Some("the message is too large or badly named".into()));
        }
        // A store that was restored sends again what it had sent before.
        if self.message(&post.id)?.is_none() && !self.was_pruned(post.id.as_str())? {
            self.insert_message(&self.new_message(post, peer.clone(), vec![Site::HERE]), body)?;
        }
        Ok(None)
    }

    pub(super) fn take_consumed(&mut self, peer: &Site, id: &MessageId) -> Result<()> {
        match self.message(id)? {
            Some(message) if message.destinations == [peer.clone()] => {
                self.update_message(&Message { consumed_at: Some(self.now), ..message })
            }
            _ => Ok(()),
        }
    }

    pub(super) fn take_message_refusal(&mut self, peer: &Site, seq: u64, why: &str) -> Result<()> {
        let sql = "SELECT record FROM (SELECT record FROM messages ORDER BY n DESC LIMIT ?)
                   WHERE instr(record -> 'entries', json_array(?, ?)) LIMIT 1";
        match self.row::<Message>(sql, params![REFUSAL_SEARCH, peer, seq], record)? {
            Some(message) => self.fail_message(message, format!("a node refused it: {why}")),
            None => Ok(()),
        }
    }

    /// Before the outbox of a former member is dropped, or its direct messages would pass as stored.
    pub(super) fn fail_unconfirmed_messages(&mut self, peer: &Site) -> Result<()> {
        let sql = "SELECT subject FROM outbox WHERE site = ? AND lane = ? AND subject IS NOT NULL";
        for id in self.rows::<String>(sql, params![peer, Lane::Messages as u8], |row| row.get(0))? {
            let message = MessageId::parse(&id).map(|id| self.message(&id)).transpose()?.flatten();
            if let Some(message) = message.filter(|message| message.post.channel().is_none()) {
                self.fail_message(message, "its node left the mesh before confirming it".into())?;
            }
        }
        self.run("DELETE FROM mailboxes WHERE site = ?", [peer]).map(drop)
    }

    fn fail_message(&mut self, message: Message, why: String) -> Result<()> {
        self.update_message(&Message { failure: Some(why), ..message })
    }

    fn check_backlog(&self, peer: &Site) -> Result<()> {
        let sql = "SELECT queued - seq FROM outbox JOIN lanes USING (site, lane)
                   WHERE site = ? AND lane = ? ORDER BY seq LIMIT 1";
        match self.row::<u64>(sql, params![peer, Lane::Messages as u8], |row| row.get(0))? {
            Some(waiting) if waiting >= MAX_BACKLOG => Err(Refusal::new(
                "queue_full",
                format!("{MAX_BACKLOG} messages already wait for one node"),
            )
            .next("`scout mesh status` shows which; start it, or run `scout mesh revoke NODE`")),
            _ => Ok(()),
        }
    }

    fn knows_peer(&self, site: &Site) -> Result<bool> {
        self.value("SELECT EXISTS (SELECT 1 FROM peers WHERE site = ?)", [site])
    }

    fn new_message(&self, post: Post, origin: Site, destinations: Vec<Site>) -> Message {
        Message {
            post,
            origin,
            destinations,
            entries: Vec::new(),
            request: None,
            created_at: self.now,
            consumed_at: None,
            failure: None,
        }
    }

    fn insert_message(&mut self, message: &Message, body: &str) -> Result<()> {
        let post = &message.post;
        let n = self.log(Cause::Posted, post.id.as_str())?;
        self.run(
            "INSERT INTO messages VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                n,
                post.id.as_str(),
                post.conversation,
                post.sender,
                post.recipient(),
                message.mailbox(),
                message.mailbox().is_some(),
                message.request.as_ref().map(|request| &request.id),
                json(message)?,
                body,
            ],
        )?;
        let topics = post.recipient().into_iter().chain([post.conversation.as_str()]);
        self.effects.extend(topics.map(|topic| Effect::Shelved(topic.into())));
        if let Some(channel) = post.channel() {
            self.run("INSERT OR IGNORE INTO channels VALUES (?)", [channel])?;
        }
        if post.is_from_guest() { Ok(()) } else { self.note_mailbox(&post.sender, &message.origin) }
    }

    fn update_message(&mut self, message: &Message) -> Result<()> {
        let unread = message.mailbox().is_some() && message.consumed_at.is_none();
        let id = message.post.id.as_str();
        let sql = "UPDATE messages SET unread = ?, record = ? WHERE id = ?";
        self.run(sql, params![unread, json(message)?, id])?;
        self.log(Cause::Settled, id).map(drop)
    }
}
