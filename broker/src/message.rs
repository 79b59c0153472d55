//! A message: text for a mailbox or a channel. It never creates work.
//!
//! `Post` crosses the mesh as postcard, so its fields are frozen. `Message` is stored as JSON.

use std::fmt;

use ring::digest;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{FlightId, Refusal, SessionId, Site, address::normalise, flight::Request};

/// Every member's outbox holds a copy of a channel's message, and one must fit a frame.
pub const MAX_MESSAGE_BYTES: usize = 4 << 20;
/// The user's own mailbox, which every node has.
pub const OPERATOR: &str = "operator";
/// The channel that `broadcast` posts to.
pub const SHARED_CHANNEL: &str = "shared";
/// Starts the name of a room's guest. No mailbox's name can hold a colon.
pub const GUEST_PREFIX: &str = "guest:";
const MAX_NAME_BYTES: usize = 128;
const MAX_GUEST_CHARS: usize = 40;

/// `msg-<time>-<random>`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct MessageId(String);

/// What its sender said, and to whom.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Post {
    pub id: MessageId,
    /// The mailbox that answers go to, on the node that sent it.
    pub sender: String,
    pub origin_name: String,
    pub audience: Audience,
    pub conversation: SessionId,
    pub reply_to: Option<MessageId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Audience {
    Mailbox { name: String, node_name: String },
    Channel(String),
}

/// What a node keeps of a message, beside its body.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    pub post: Post,
    pub origin: Site,
    /// The nodes that it is for. A channel's message lists them only where it was written.
    pub destinations: Vec<Site>,
    /// The outbox entries that carry it.
    pub entries: Vec<(Site, u64)>,
    pub request: Option<Request>,
    /// When this node stored it.
    pub created_at: u64,
    pub consumed_at: Option<u64>,
    /// Why a destination may never have got it.
    pub failure: Option<String>,
}

/// How far a message has come, as far as this node knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Delivery {
    /// On this node's disk, and a node that it is for has not confirmed it yet.
    Queued,
    /// On the disk of every node that it is for.
    Stored,
    /// Its reader has taken it.
    Consumed,
    Failed,
}

impl MessageId {
    pub fn new(now: u64, random: u64) -> Self {
        Self::of(&FlightId::new(now, random))
    }

    /// An ask counts as the first message of its conversation.
    pub fn of(flight: &FlightId) -> Self {
        Self(flight.message())
    }

    pub fn parse(text: &str) -> Option<Self> {
        FlightId::parse(&text.trim().to_ascii_lowercase()).as_ref().map(Self::of)
    }

    pub fn read(text: &str) -> Result<Self, Refusal> {
        Self::parse(text).ok_or_else(|| {
            let text: String = text.trim().chars().take(64).collect();
            Refusal::new("invalid_handle", format!("{text:?} is no message id"))
                .next("one starts with msg-; `scout inbox` lists them")
        })
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for MessageId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("not a message id")
    }
}

impl fmt::Display for MessageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Post {
    pub fn channel(&self) -> Option<&str> {
        match &self.audience {
            Audience::Channel(name) => Some(name),
            Audience::Mailbox { .. } => None,
        }
    }

    pub fn recipient(&self) -> Option<&str> {
        match &self.audience {
            Audience::Mailbox { name, .. } => Some(name),
            Audience::Channel(_) => None,
        }
    }

    pub fn is_from_guest(&self) -> bool {
        let is_name = |name: &str| {
            // The host may have added a number to tell two guests apart.
            name.chars().count() <= 2 * MAX_GUEST_CHARS
                && name.chars().all(|c| c == '-' || is_letter(c))
        };
        self.channel().is_some() && self.sender.strip_prefix(GUEST_PREFIX).is_some_and(is_name)
    }

    /// Whether a peer's post keeps to the rules that this node's own do.
    pub(crate) fn is_sound(&self) -> bool {
        let (Audience::Channel(name) | Audience::Mailbox { name, .. }) = &self.audience;
        let is_plain = |name: &String| plain_name("", name).as_ref() == Ok(name);
        is_plain(name)
            && (is_plain(&self.sender) || self.is_from_guest())
            && self.channel().is_none_or(|name| channel_conversation(name) == self.conversation)
    }
}

impl Message {
    /// The mailbox on this node that holds it.
    pub fn mailbox(&self) -> Option<&str> {
        self.post.recipient().filter(|_| self.destinations == [Site::HERE])
    }
}

/// The mailbox of a sender, who may be named by a whole agent id such as `vox.main.mini`.
pub fn mailbox_name(sender: &str) -> Result<String, Refusal> {
    plain_name("a sender's", first_part(sender))
}

/// What a guest is called, which is never what the operator or an agent is.
pub fn guest_name(typed: &str) -> Result<String, Refusal> {
    let words = typed.split(|c| !is_letter(c)).filter(|word| !word.is_empty());
    let name = words.collect::<Vec<_>>().join("-");
    match name.chars().count() {
        1..=MAX_GUEST_CHARS => Ok(format!("{GUEST_PREFIX}{name}")),
        _ => Err(Refusal::new(
            "invalid_name",
            format!("a name has 1 to {MAX_GUEST_CHARS} letters and digits"),
        )),
    }
}

pub fn channel_name(typed: &str) -> Result<String, Refusal> {
    let lower = typed.trim().to_ascii_lowercase();
    let prefixes = ["channel:", "channel.", "chan:", "ch:"];
    let name = prefixes.iter().find_map(|prefix| lower.strip_prefix(prefix)).unwrap_or(&lower);
    plain_name("a channel's", name)
}

/// The same on every node.
pub fn channel_conversation(name: &str) -> SessionId {
    conversation_of(&format!("#{name}"))
}

/// The same in both directions. Each party is a mailbox and its node's key.
pub(crate) fn direct_conversation(mut parties: [(&str, &str); 2]) -> SessionId {
    parties.sort_unstable();
    conversation_of(&parties.map(|(name, key)| format!("{name}@{key}")).join(" "))
}

pub fn too_large() -> Refusal {
    Refusal::new("too_large", format!("the message is over {} MiB", MAX_MESSAGE_BYTES >> 20))
        .next("put the material in the project and name its file in `scout send`")
}

pub(crate) fn first_part(sender: &str) -> &str {
    sender.trim().trim_start_matches(['@', '.']).split('.').next().unwrap_or_default()
}

/// Of any script, but for those that are drawn as a space or a colon.
fn is_letter(c: char) -> bool {
    c.is_alphanumeric() && !"\u{2d0}\u{115f}\u{1160}\u{3164}\u{a4fd}\u{ffa0}".contains(c)
}

/// Other letters are refused, since dropping them would make two names one.
fn plain_name(whose: &str, typed: &str) -> Result<String, Refusal> {
    let name = normalise(typed);
    let loses_letters = typed.chars().any(|c| c.is_alphanumeric() && !c.is_ascii());
    if name.is_empty() || name.len() > MAX_NAME_BYTES || loses_letters {
        let typed: String = typed.chars().take(64).collect();
        let message = format!(
            "{whose} name has 1 to {MAX_NAME_BYTES} ASCII letters, digits and dashes, and \
             {typed:?} does not"
        );
        return Err(Refusal::new("invalid_name", message).next("see `scout send --help`"));
    }
    Ok(name)
}

fn conversation_of(text: &str) -> SessionId {
    let hash = digest::digest(&digest::SHA256, text.as_bytes());
    SessionId::new(u128::from_be_bytes(*hash.as_ref().first_chunk().unwrap_or(&[0; 16])))
}
