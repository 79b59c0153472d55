//! What two stores say to each other. Encoded as postcard: structs are frozen and variants are
//! append-only.

use serde::{Deserialize, Serialize};

use crate::{
    FlightId,
    flight::{Job, Status},
    message::{MessageId, Post},
    turn::Decision,
};

/// A longer text travels on a stream of its own, so that it delays no cancel.
pub(crate) const MAX_INLINE_BYTES: usize = if cfg!(test) { 256 } else { 64 << 10 };

/// Lanes are delivered apart, so a backlog in one holds up nothing in the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Lane {
    Work = 0,
    Messages = 1,
}

impl Lane {
    pub const ALL: [Self; 2] = [Self::Work, Self::Messages];
}

/// What a node remembers of its traffic with one peer. Both send it when they connect.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hello {
    /// Rises whenever the sender finds that its store is not the one that it left.
    pub epoch: u64,
    /// The receiver's epoch, to which the marks belong. Zero before their first meeting.
    pub peer_epoch: u64,
    pub marks: [Marks; 2],
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marks {
    /// The last entry that may have been sent.
    pub sent: u64,
    pub acked: u64,
    pub received: u64,
}

/// Entries in order. Numbers may be missing, since an entry can be withdrawn.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batch {
    /// The entry before these, which the receiver must have.
    pub after: u64,
    pub envelopes: Vec<Envelope>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Envelope {
    pub seq: u64,
    /// A duration, since two hosts' clocks may differ by hours.
    pub time_left_ms: Option<u64>,
    /// A `Letter`, kept as bytes so that one from a newer release can be answered and passed.
    #[serde(with = "serde_bytes")]
    pub letter: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Letter {
    pub author: Author,
    pub entry: Entry,
}

/// The principal that an entry came from, on the node that sent it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Author {
    /// The node itself, or a member through it.
    Node,
    Operator,
    Worker,
    Device {
        control: bool,
    },
    Room,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Entry {
    Ask {
        flight: FlightId,
        job: Box<Job>,
        prompt: Text,
    },
    Report {
        flight: FlightId,
        status: Box<Status>,
        answer: Text,
    },
    Cancel {
        flight: FlightId,
    },
    Decide {
        flight: FlightId,
        approval: String,
        decision: Decision,
    },
    /// The answer to an entry that was not understood or not allowed.
    Refused {
        lane: Lane,
        seq: u64,
        why: String,
    },
    Message {
        post: Box<Post>,
        body: String,
    },
    /// The reader of a direct message has taken it.
    Consumed {
        message: MessageId,
    },
    /// The asker has the flight's changes on disk.
    Collected {
        flight: FlightId,
    },
}

impl Entry {
    pub(crate) fn lane(&self) -> Lane {
        match self {
            Self::Message { .. } | Self::Consumed { .. } => Lane::Messages,
            _ => Lane::Work,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Text {
    Inline(String),
    /// The receiver fetches this many bytes.
    Apart(u64),
}

/// Which of a flight's two texts. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Part {
    Prompt = 0,
    Answer = 1,
}

/// Asks for the rest of a long text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fetch {
    pub flight: FlightId,
    pub part: Part,
    pub offset: u64,
}
