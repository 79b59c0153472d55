//! Why a request was turned down, in a form that every interface can show.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A cause that the user can act on. Nothing was written when one is returned.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    /// Stable, for programs.
    pub code: String,
    pub message: String,
    /// What to do next, naming a command.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub candidates: Vec<String>,
}

impl Refusal {
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Self { code: code.to_owned(), message: message.into(), next: None, candidates: Vec::new() }
    }

    pub fn stopping() -> Self {
        Self::new("node_stopping", "the node is stopping").next("run `scout node start`")
    }

    pub fn next(self, next: impl Into<String>) -> Self {
        Self { next: Some(next.into()), ..self }
    }

    pub fn candidates(self, candidates: impl IntoIterator<Item = String>) -> Self {
        Self { candidates: candidates.into_iter().collect(), ..self }
    }

    /// The cause and the cure as one sentence, for a flight's error.
    pub fn sentence(&self) -> String {
        match &self.next {
            Some(next) => format!("{}; {next}", self.message),
            None => self.message.clone(),
        }
    }
}

impl From<rusqlite::Error> for Refusal {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::ErrorCode::*;
        let (cause, next) = match error.sqlite_error_code() {
            Some(DiskFull) => {
                ("the disk is full", "free some space; nothing that had a receipt is lost")
            }
            Some(DatabaseCorrupt | NotADatabase) => (
                "the store is damaged",
                "run `scout restore FILE` with a backup; without one, run `scout node stop` and move \
                 node/store.db* out of Scout's home, which keeps your pairings",
            ),
            Some(SystemIoFailure | ReadOnly | CannotOpen) => (
                "the store cannot be written or read",
                "check the disk and its free space, then run `scout doctor`",
            ),
            _ => ("the store failed", "run `scout node logs`"),
        };
        Self::new("store_failed", format!("{cause} ({error})")).next(next)
    }
}

/// "; did you mean X?" when one of `known` is close to `typed`, and otherwise nothing.
pub fn suggestion<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    known
        .into_iter()
        // Jaro's measure misses two swapped letters in a short name.
        .map(|name| match strsim::osa_distance(typed, name) {
            1 if typed.len() > 2 => (0.99, name),
            _ => (strsim::jaro_winkler(typed, name), name),
        })
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| format!("; did you mean {name}?"))
        .unwrap_or_default()
}
