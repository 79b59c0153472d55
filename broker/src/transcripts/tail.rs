//! The latest events of all sessions, and then each new one.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet, VecDeque},
    io,
    path::{Path, PathBuf},
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BATCH_BYTES, EventKind, Finder, Format, Position, Root, Transcript, TranscriptEvent};
use crate::{address::normalise, harness::text::clip};

pub const MAX_EVENTS: usize = 10_000;
/// An event's text is cut to this, and a larger record is left out of it.
const MAX_TEXT_BYTES: usize = 64 << 10;

/// Which events are wanted.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Filter {
    /// Any of these harnesses.
    pub sources: Vec<Format>,
    /// Any of these kinds. Without one, all but `other`.
    pub kinds: Vec<EventKind>,
    /// The start of a session's id.
    pub session: Option<String>,
    pub project: Option<String>,
    /// Sessions in this folder or below it.
    pub cwd: Option<PathBuf>,
    /// Text that the event holds, in any letter case.
    pub query: Option<String>,
    /// In milliseconds since 1970.
    pub since: u64,
    /// Adds the harness's own record to each event.
    pub raw: bool,
}

pub struct Tail {
    finder: Finder,
    filter: Filter,
    followed: HashMap<String, Followed>,
    reported: HashSet<PathBuf>,
    problems: Vec<String>,
}

#[derive(Default)]
struct Followed {
    /// `None` for one that has not been opened.
    position: Option<Position>,
    /// As it was when following began.
    found: Option<Transcript>,
    /// A rewrite does not show again what is no newer than this.
    seen_until: u64,
}

impl Tail {
    /// Also returns the last `limit` events, oldest first.
    pub fn start(
        mut roots: Vec<Root>,
        mut filter: Filter,
        limit: usize,
    ) -> (Self, Vec<TranscriptEvent>) {
        roots.retain(|root| filter.sources.is_empty() || filter.sources.contains(&root.format));
        filter.project = filter.project.as_deref().map(normalise);
        filter.query = filter.query.as_deref().map(str::to_lowercase);
        filter.session = filter.session.map(|id| id.trim().to_lowercase());
        let mut tail = Self {
            finder: Finder::new(roots),
            filter,
            followed: HashMap::new(),
            reported: HashSet::new(),
            problems: Vec::new(),
        };
        let (limit, mut latest) = (limit.min(MAX_EVENTS), Vec::<TranscriptEvent>::new());
        let mut found = tail.changes();
        found.sort_by_key(|transcript| Reverse(transcript.modified));
        for transcript in found {
            let mut followed = Followed { seen_until: transcript.modified, ..Followed::default() };
            let oldest = latest.first().filter(|_| latest.len() == limit).map_or(0, |one| one.at);
            if limit > 0 && transcript.modified >= oldest.max(tail.filter.since) {
                match tail.filter.last(&transcript, limit, oldest) {
                    Ok((events, position)) => {
                        followed.seen_until = position.at;
                        followed.position = Some(position);
                        latest.extend(events);
                        latest.sort_by_key(|event| event.at);
                        latest.drain(..latest.len().saturating_sub(limit));
                    }
                    Err(error) => tail.report(transcript.path.clone(), &error),
                }
            }
            tail.followed
                .insert(transcript.key(), Followed { found: Some(transcript), ..followed });
        }
        (tail, latest)
    }

    /// Shows what has been written since the last call.
    pub fn poll(&mut self, mut show: impl FnMut(TranscriptEvent)) {
        for transcript in self.changes() {
            let key = transcript.key();
            let followed = self.followed.remove(&key).or_else(|| self.take_moved(&transcript.path));
            let followed = self.followed.entry(key).or_insert(followed.unwrap_or_default());
            let shown = followed.catch_up(&transcript, &self.filter, &mut show);
            shown.unwrap_or_else(|error| self.report(transcript.path, &error));
        }
    }

    /// What could not be read, each once.
    pub fn take_problems(&mut self) -> Vec<String> {
        std::mem::take(&mut self.problems)
    }

    /// What was followed of a file before it moved to `path`, as when Codex archives a session.
    fn take_moved(&mut self, path: &Path) -> Option<Followed> {
        let was_it = |key: &&String| {
            let old = Path::new(key);
            old.file_name() == path.file_name() && !old.exists()
        };
        let key = self.followed.keys().find(was_it)?.clone();
        self.followed.remove(&key)
    }

    fn changes(&mut self) -> Vec<Transcript> {
        let found = self.finder.changes();
        for (path, error) in std::mem::take(&mut self.finder.problems) {
            self.report(path, &error);
        }
        found
    }

    fn report(&mut self, path: PathBuf, error: &io::Error) {
        if error.kind() != io::ErrorKind::NotFound && self.reported.insert(path.clone()) {
            self.problems.push(format!("cannot read {}: {error}", path.display()));
        }
    }
}

impl Followed {
    fn catch_up(
        &mut self,
        transcript: &Transcript,
        filter: &Filter,
        show: &mut impl FnMut(TranscriptEvent),
    ) -> io::Result<()> {
        let mut again = false;
        let position = match (&mut self.position, &self.found) {
            (Some(position), _) => position,
            (None, Some(found)) if found.stamp == transcript.stamp => return Ok(()),
            (unopened, Some(found)) if found.end <= transcript.end => {
                unopened.insert(transcript.position_at(found.end)?)
            }
            (unopened, found) => {
                again = found.is_some();
                unopened.insert(Position::default())
            }
        };
        let seen_until = self.seen_until;
        while !transcript.is_read(position) {
            let batch = transcript.read(position, filter.raw)?;
            again |= batch.rewritten;
            self.seen_until = self.seen_until.max(position.at);
            let new = batch.events.into_iter().filter(|event| !again || event.at > seen_until);
            new.filter_map(|event| filter.pass(event)).for_each(&mut *show);
            if !batch.more {
                break;
            }
        }
        Ok(())
    }
}

impl Filter {
    /// A transcript's last events. It reads ever more of the end, until it has enough of them or
    /// has reached the time `oldest`.
    fn last(
        &self,
        transcript: &Transcript,
        limit: usize,
        oldest: u64,
    ) -> io::Result<(VecDeque<TranscriptEvent>, Position)> {
        let mut window = if transcript.row.is_some() { u64::MAX } else { BATCH_BYTES };
        loop {
            let start = transcript.end.saturating_sub(window);
            let mut position = transcript.position_at(start)?;
            let (mut events, mut last_start, mut more) = (VecDeque::new(), None, true);
            while more {
                let batch = transcript.read(&mut position, self.raw)?;
                // The first records of a window may have only the time of the file's head.
                last_start = last_start.or(batch.events.last().map(|event| event.at));
                more = batch.more;
                events.extend(batch.events.into_iter().filter_map(|event| self.pass(event)));
                events.drain(..events.len().saturating_sub(limit));
            }
            let old_enough = last_start.is_some_and(|at| at < oldest.max(self.since));
            let session = transcript.session(&position);
            let foreign = !self.admits(&session, &position.cwd, &position.project);
            if start == 0 || events.len() == limit || old_enough || foreign {
                return Ok((events, position));
            }
            window = window.saturating_mul(8);
        }
    }

    fn pass(&self, mut event: TranscriptEvent) -> Option<TranscriptEvent> {
        let of_kind = match self.kinds[..] {
            [] => event.kind != EventKind::Other,
            _ => self.kinds.contains(&event.kind),
        };
        let wanted = of_kind
            && event.at >= self.since
            && self.admits(&event.session_id, &event.cwd, &event.project)
            && self.query.as_ref().is_none_or(|query| event.text.to_lowercase().contains(query));
        wanted.then(|| {
            event.text = clip(std::mem::take(&mut event.text), MAX_TEXT_BYTES);
            event.raw.take_if(|raw| raw.to_string().len() > 4 * MAX_TEXT_BYTES);
            event
        })
    }

    fn admits(&self, session: &str, cwd: &Option<String>, project: &Option<String>) -> bool {
        let inside =
            |dir: &PathBuf| cwd.as_ref().is_some_and(|cwd| Path::new(cwd).starts_with(dir));
        self.session.as_ref().is_none_or(|start| session.to_lowercase().starts_with(start))
            && (self.project.is_none() || self.project == *project)
            && self.cwd.as_ref().is_none_or(inside)
    }
}
