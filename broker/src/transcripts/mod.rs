//! What harnesses have written about their sessions, whoever started them, as one kind of event.
//!
//! [`roots`] says where to look, a [`Finder`] what is there, and [`Transcript::read`] what is new
//! in one. Nothing here writes to a harness's files.

mod claude;
mod codex;
mod content;
mod finder;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod jsonl;
mod line;
mod opencode;
mod pi;
mod roots;
mod tail;

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

pub(crate) use finder::{Finder, beside};
pub use roots::{Root, Variables, roots, variables};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use tail::{Filter, MAX_EVENTS, Tail};

use crate::projects::Project;

/// One read takes about this much of a transcript, which bounds what is held at once.
const BATCH_BYTES: u64 = 1 << 20;

/// The harnesses whose transcripts can be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Claude,
    Codex,
    Opencode,
    Pi,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum EventKind {
    User,
    Assistant,
    Tool,
    ToolResult,
    /// What the harness itself told the model or the user.
    System,
    /// Reasoning, bookkeeping, and records that Scout does not know.
    Other,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TranscriptEvent {
    /// In milliseconds since 1970.
    pub at: u64,
    pub source: Format,
    /// The harness's own id for the session.
    pub session_id: String,
    pub cwd: Option<String>,
    pub project: Option<String>,
    pub kind: EventKind,
    pub text: String,
    /// The record that it came from, if that was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub raw: Option<Value>,
}

/// A file, or one session of a database, as it was when it was found.
#[derive(Clone)]
pub(crate) struct Transcript {
    pub(crate) root: Arc<Root>,
    pub(crate) path: PathBuf,
    /// The session's id, in a database.
    row: Option<String>,
    /// Changes whenever it does.
    stamp: u64,
    pub(crate) modified: u64,
    /// The offset of its end: a length, or the last row.
    end: u64,
}

/// How far a transcript has been read, and what it has said of itself so far.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Position {
    offset: u64,
    /// Of what lies before the offset, so that a rewrite is noticed.
    fingerprint: u64,
    /// The transcript's stamp, if it was read to its end.
    stamp: Option<u64>,
    /// The row after the offset is a tool call that was given out, and whose result is still due.
    called: bool,
    /// For records that have no time of their own.
    at: u64,
    session: Option<String>,
    pub(crate) cwd: Option<String>,
    pub(crate) project: Option<String>,
}

#[derive(Default)]
pub(crate) struct Batch {
    /// What was read before is no longer there, so these events are from its start.
    pub(crate) rewritten: bool,
    pub(crate) events: Vec<TranscriptEvent>,
    pub(crate) more: bool,
}

/// What one record says, in order.
type Said = Vec<(EventKind, String)>;

impl Format {
    const ALL: [Self; 4] = [Self::Claude, Self::Codex, Self::Opencode, Self::Pi];

    pub fn name(self) -> &'static str {
        match self {
            Self::Claude => "claude",
            Self::Codex => "codex",
            Self::Opencode => "opencode",
            Self::Pi => "pi",
        }
    }
}

impl EventKind {
    pub(crate) const ALL: [Self; 6] =
        [Self::User, Self::Assistant, Self::Tool, Self::ToolResult, Self::System, Self::Other];

    pub fn name(self) -> &'static str {
        ["user", "assistant", "tool", "tool-result", "system", "other"][self as usize]
    }
}

impl std::str::FromStr for Format {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        named(typed, &Self::ALL, Self::name)
    }
}

impl std::str::FromStr for EventKind {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        named(typed, &Self::ALL, Self::name)
    }
}

fn named<T: Copy>(typed: &str, all: &[T], name: fn(T) -> &'static str) -> Result<T, String> {
    let wanted = crate::address::normalise(typed);
    all.iter().copied().find(|one| name(*one) == wanted).ok_or_else(|| {
        format!("use one of {}", all.iter().copied().map(name).collect::<Vec<_>>().join(", "))
    })
}

impl Transcript {
    /// Names it for as long as it stays where it is.
    pub(crate) fn key(&self) -> String {
        let path = self.path.display();
        self.row.as_ref().map_or_else(|| path.to_string(), |row| format!("{path}#{row}"))
    }

    pub(crate) fn is_read(&self, position: &Position) -> bool {
        position.stamp == Some(self.stamp)
    }

    /// A guess at how much is left, for showing progress.
    pub(crate) fn bytes_left(&self, position: &Position) -> u64 {
        match self.row {
            _ if self.is_read(position) => 0,
            Some(_) => 64 << 10,
            None => self.end.saturating_sub(position.offset),
        }
    }

    /// The next events, with their records if `raw` is set. A record that is still being written
    /// is left for a later call.
    pub(crate) fn read(&self, position: &mut Position, raw: bool) -> io::Result<Batch> {
        match &self.row {
            Some(session) => opencode::read(self, session, position, raw),
            None => jsonl::read(self, position, raw),
        }
    }

    /// Where to read from to miss nothing that ends after `offset`.
    fn position_at(&self, offset: u64) -> io::Result<Position> {
        match &self.row {
            Some(session) => opencode::position_at(self, session, offset),
            None => jsonl::position_at(self, offset),
        }
    }

    pub(crate) fn session(&self, position: &Position) -> String {
        let stated = self.row.as_ref().or(position.session.as_ref());
        stated.cloned().unwrap_or_else(|| session_in(&self.path))
    }

    /// The shell command that continues the session.
    pub(crate) fn resume_command(&self, position: &Position) -> Option<String> {
        let session = self.session(position);
        let (verb, what) = match self.root.format {
            Format::Claude => ("--resume", session),
            Format::Codex => ("resume", session),
            Format::Opencode => ("--session", session),
            Format::Pi => ("--session", self.path.to_str()?.to_owned()),
        };
        let cd = position.cwd.iter().map(|cwd| format!("cd {} &&", quoted(cwd)));
        let env = self.root.env.iter().map(|(name, value)| format!("{name}={}", quoted(value)));
        let run = format!("{} {verb} {}", self.root.format.name(), quoted(&what));
        // An id that would be taken for a flag is nobody's session.
        (!what.starts_with('-')).then(|| cd.chain(env).chain([run]).collect::<Vec<_>>().join(" "))
    }

    fn events(&self, said: Said, at: &Position, raw: Option<&Value>, into: &mut Batch) {
        let said = said.into_iter().filter(|(_, text)| !text.trim().is_empty());
        into.events.extend(said.map(|(kind, text)| TranscriptEvent {
            at: if at.at == 0 { self.modified } else { at.at },
            source: self.root.format,
            session_id: self.session(at),
            cwd: at.cwd.clone(),
            project: at.project.clone(),
            kind,
            text,
            raw: raw.cloned(),
        }));
    }
}

impl Position {
    /// The first that are named hold, since a session is resumed from where it began.
    fn learn(&mut self, session: Option<&str>, cwd: Option<&str>) {
        const LONGEST_NAME: usize = 4096;
        if self.session.is_none() {
            self.session = session.filter(|id| id.len() < LONGEST_NAME).map(Into::into);
        }
        let cwd = cwd.filter(|cwd| cwd.starts_with('/') && cwd.len() < LONGEST_NAME);
        if let (None, Some(cwd)) = (&self.cwd, cwd) {
            let root = Project::root_around(Path::new(cwd), Vec::new).unwrap_or(Path::new(cwd));
            self.project = Project::at(root).ok().map(|project| project.name);
            self.cwd = Some(cwd.into());
        }
    }
}

/// The session that a file's name stands for. A subagent's file belongs to its parent's.
pub(crate) fn session_in(path: &Path) -> String {
    let subagents = path.ancestors().take(4).find(|dir| dir.ends_with("subagents"));
    let named = subagents.and_then(Path::parent).unwrap_or(path);
    let stem = named.file_stem().unwrap_or_default().to_string_lossy();
    stem.split_once("Z_").map_or(&*stem, |(_time, id)| id).to_owned()
}

/// As one word of a shell.
fn quoted(word: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "/._-:".contains(c);
    match !word.is_empty() && word.chars().all(plain) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

fn digest(value: impl std::hash::Hash) -> u64 {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}
