//! The names of flights, sessions and nodes.

use std::{
    fmt,
    time::{SystemTime, UNIX_EPOCH},
};

use rusqlite::types::{FromSql, FromSqlResult, ToSql, ToSqlOutput, ValueRef};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Refusal;

const REF_DIGITS: usize = 8;

/// `flt-<time>-<random>`. The invocation id, the message id and the ref are all spellings of it.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String")]
pub struct FlightId(String);

impl FlightId {
    pub fn new(now: u64, random: u64) -> Self {
        Self(format!("flt-{now:x}-{random:016x}"))
    }

    /// Reads a flight, invocation or message id.
    pub fn parse(text: &str) -> Option<Self> {
        let (prefix, rest) = text.split_once('-')?;
        let (time, random) = rest.split_once('-')?;
        let sound = matches!(prefix, "flt" | "inv" | "msg")
            && is_hex(time, 1..=16)
            && is_hex(random, 16..=16);
        sound.then(|| Self(format!("flt-{rest}")))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn invocation(&self) -> String {
        self.0.replacen("flt", "inv", 1)
    }

    pub fn message(&self) -> String {
        self.0.replacen("flt", "msg", 1)
    }

    pub fn short_ref(&self) -> &str {
        &self.0[self.0.len() - REF_DIGITS..]
    }
}

/// What a user types to name a flight.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Handle {
    Id(FlightId),
    /// The end of an id, at least as long as a ref.
    Suffix(String),
}

impl Handle {
    pub fn read(text: &str) -> Result<Self, Refusal> {
        Self::parse(text).ok_or_else(|| {
            let text: String = text.trim().chars().take(64).collect();
            Refusal::new("invalid_handle", format!("{text:?} is no ref or flight id"))
                .next("a ref looks like ref:7f3a9c21; `scout status --all` lists them")
        })
    }

    fn parse(text: &str) -> Option<Self> {
        let text = text.trim().to_ascii_lowercase();
        let text = ["ref:", "binding:", "binding-ref:"]
            .iter()
            .find_map(|prefix| text.strip_prefix(prefix))
            .unwrap_or(&text)
            .trim();
        if let Some(id) = FlightId::parse(text) {
            return Some(Self::Id(id));
        }
        let sound = text.len() >= REF_DIGITS && text.split('-').all(|part| is_hex(part, 0..=16));
        sound.then(|| Self::Suffix(text.to_owned()))
    }

    pub fn short_ref(&self) -> &str {
        match self {
            Self::Id(id) => id.short_ref(),
            Self::Suffix(suffix) => &suffix[suffix.len() - REF_DIGITS..],
        }
    }

    pub fn matches(&self, flight: &FlightId) -> bool {
        match self {
            Self::Id(id) => id == flight,
            Self::Suffix(suffix) => flight.0.ends_with(suffix),
        }
    }

    pub fn ambiguous(&self, flights: impl IntoIterator<Item = FlightId>) -> Refusal {
        Refusal::new("ambiguous_handle", format!("ref:{} names several flights", self.short_ref()))
            .candidates(flights.into_iter().map(|flight| flight.0))
            .next("give one of these ids in full")
    }
}

/// 32 hex digits, chosen by the asker so that a follow-up can queue before the first turn starts.
/// It names a folder on the executor, so nothing else decodes as one.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String")]
pub struct SessionId(String);

impl SessionId {
    pub fn new(random: u128) -> Self {
        Self(format!("{random:032x}"))
    }

    pub fn parse(text: &str) -> Option<Self> {
        is_hex(text, 32..=32).then(|| Self(text.to_owned()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// A node as the store knows it: a peer's key, or this node whatever its key is.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
pub struct Site(String);

impl Site {
    pub const HERE: Self = Self(String::new());

    pub fn peer(key: impl fmt::Display) -> Self {
        Self(key.to_string())
    }

    pub fn is_here(&self) -> bool {
        self.0.is_empty()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Milliseconds since 1970 on this host's clock.
pub fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}

pub fn random() -> u128 {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the system has a random source");
    u128::from_le_bytes(bytes)
}

pub(crate) fn is_hex(text: &str, digits: std::ops::RangeInclusive<usize>) -> bool {
    digits.contains(&text.len()) && text.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
}

macro_rules! text_column {
    ($($name:ident),*) => {$(
        impl ToSql for $name {
            fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
                self.0.to_sql()
            }
        }

        impl FromSql for $name {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                String::column_result(value).map(Self)
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}
text_column!(FlightId, SessionId, Site);

impl TryFrom<String> for FlightId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("not a flight id")
    }
}

impl TryFrom<String> for SessionId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Self::parse(&text).ok_or("not a session id")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_names_the_flight() {
        let id = FlightId::new(1_798_895_465_000, 0x0123_4567_7f3a_9c21);
        let spellings =
            [&id.to_string(), &id.invocation(), &id.message(), " REF:7F3A9C21\r\n", "45677f3a9c21"];
        for spelling in spellings {
            let handle = Handle::parse(spelling).unwrap();
            assert!(handle.matches(&id), "{spelling}");
            assert_eq!(handle.short_ref(), "7f3a9c21");
        }
        assert_eq!(Handle::parse("7f3a"), None);
        assert_eq!(Handle::parse("réf:7f3a9c21"), None);
    }

    #[test]
    fn a_path_is_no_session_id() {
        assert!(serde_json::from_str::<SessionId>("\"../../etc\"").is_err());
    }
}
