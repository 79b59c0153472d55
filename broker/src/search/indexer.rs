//! Brings the index up to date. Text and the position that it was read to are committed together,
//! so a run that is killed leaves an index that the next one goes on from.

use std::{
    cmp::Reverse,
    collections::HashSet,
    io,
    path::Path,
    time::{Duration, Instant},
};

use rusqlite::{Connection, Result, params};

use super::{
    Indexed, Progress, Scope,
    index::{Index, Source},
};
use crate::{
    FlightId, Refusal,
    flight::Flight,
    ids,
    ledger::Records,
    store,
    transcripts::{EventKind, Finder, Position, Root, Transcript, session_in},
    wire::Part,
};

/// The most work that a kill loses.
const COMMIT_EVERY: Duration = Duration::from_secs(1);
const MAX_PROBLEMS: usize = 20;
/// The position of an ask that will not change again.
const ENDED: &str = "ended";

struct Run<'a> {
    index: &'a Index,
    report: Indexed,
    progress: Progress,
    show: &'a dyn Fn(Progress),
    committed: Instant,
    /// Text has been taken out, and its words are still in the word lists.
    has_erased: bool,
}

pub(super) fn index(
    dir: &Path,
    roots: &[Root],
    scope: &Scope,
    show: &dyn Fn(Progress),
) -> Result<Indexed, Refusal> {
    let store = store::read_apart(dir)?;
    Index::write(dir, scope.force, |index, rebuilt| {
        let (report, size) = (Indexed { rebuilt, ..Indexed::default() }, index.bytes());
        // A run that was cut short may have erased some.
        let has_erased = index.last_run()?.0.is_none();
        let (progress, committed) = (Progress::default(), Instant::now());
        let mut run = Run { index, report, progress, show, committed, has_erased };
        index.run("UPDATE last_run SET ended_at = NULL", [])?;
        run.report.removed = remove_pruned(index, &store)?;
        run.transcripts(roots, scope)?;
        run.asks(&store)?;
        index.commit()?;
        // It costs as much as the index is large, so for speed alone it waits until much is new.
        if run.has_erased || run.report.removed > 0 || run.report.bytes > size / 4 {
            index.compact()?;
        }
        let sql = "UPDATE last_run SET ended_at = ?, left_out = ?";
        index.run(sql, params![ids::now(), run.report.left_out])?;
        Ok(run.report)
    })
}

pub(super) fn forget(dir: &Path) -> Result<(), Refusal> {
    let store = store::read_apart(dir)?;
    Index::write(dir, false, |index, _| match remove_pruned(index, &store)? {
        0 => Ok(()),
        _ => index.compact(),
    })
}

fn remove_pruned(index: &Index, store: &Connection) -> Result<usize> {
    index.remove(|key, path| path.is_none() && Records::new(store).has_flight(key) == Ok(false))
}

impl Run<'_> {
    fn transcripts(&mut self, roots: &[Root], scope: &Scope) -> Result<()> {
        let mut finder = Finder::new(roots.to_vec());
        let mut found = finder.changes();
        finder.problems.iter().for_each(|(path, error)| self.cannot_read(path, error));
        let keys: HashSet<_> = found.iter().map(Transcript::key).collect();
        // One that is merely out of sight, as under another shell's variables, stays.
        self.report.removed += self.index.remove(|key, path| {
            path.filter(|_| !keys.contains(key)).is_some_and(|path| {
                let path = Path::new(path);
                finder.has_listed(path) || path.try_exists().is_ok_and(|exists| !exists)
            })
        })?;

        found.sort_by_key(|transcript| Reverse(transcript.modified));
        let since = scope.within_ms.map_or(0, |within| ids::now().saturating_sub(within));
        let (mut room, mut due) = (scope.limit.unwrap_or(usize::MAX), Vec::new());
        for transcript in found {
            let wanted = room > 0
                && transcript.modified >= since
                && scope.harness.is_none_or(|harness| harness == transcript.root.format);
            room -= usize::from(wanted);
            let position = match self.index.find(&transcript.key())? {
                Some((_, position)) => serde_json::from_str(&position)
                    .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?,
                None if wanted => Position::default(),
                None => {
                    self.report.left_out += 1;
                    continue;
                }
            };
            if transcript.is_read(&position) {
                self.report.unchanged += 1;
            } else {
                self.progress.total += transcript.bytes_left(&position);
                due.push((transcript, position));
            }
        }
        // Oldest first, since FTS5 is fastest when ids rise.
        due.into_iter().rev().try_for_each(|(transcript, at)| self.transcript(&transcript, at))
    }

    fn transcript(&mut self, transcript: &Transcript, mut position: Position) -> Result<()> {
        let end = self.progress.done + transcript.bytes_left(&position);
        loop {
            let batch = match transcript.read(&mut position, false) {
                Ok(batch) => batch,
                Err(error) => {
                    self.cannot_read(&transcript.path, &error);
                    self.progress.done = end;
                    return Ok(());
                }
            };
            let source = self.index.save(&Source {
                key: &transcript.key(),
                path: Some(&transcript.path.to_string_lossy()),
                harness: transcript.root.format.name(),
                session: &transcript.session(&position),
                project: position.project.as_deref(),
                cwd: position.cwd.as_deref(),
                resume: transcript.resume_command(&position).as_deref(),
                position: &serde_json::to_string(&position).unwrap_or_default(),
            })?;
            if batch.rewritten {
                self.index.empty(source)?;
                self.has_erased = true;
            }
            for event in &batch.events {
                // A harness's own instructions are in every session, and would match them all.
                if !matches!(event.kind, EventKind::System | EventKind::Other) {
                    self.add(source, event.kind, event.at, &event.text)?;
                }
            }
            let reached = end.saturating_sub(transcript.bytes_left(&position));
            self.progress.done = self.progress.done.max(reached);
            self.step()?;
            if !batch.more {
                self.report.indexed += 1;
                return Ok(());
            }
        }
    }

    fn asks(&mut self, store: &Connection) -> Result<()> {
        let (records, mut after) = (Records::new(store), String::new());
        loop {
            let ids = self.stored(records.flight_ids(&after, 1000)).unwrap_or_default();
            let Some(last) = ids.last() else { return Ok(()) };
            after = last.to_string();
            for id in &ids {
                self.ask(&records, id)?;
            }
        }
    }

    fn ask(&mut self, records: &Records, id: &FlightId) -> Result<()> {
        let known = self.index.find(id.as_str())?.map(|(_, position)| position);
        if known.as_deref() == Some(ENDED) {
            return Ok(());
        }
        let Some(flight) = self.stored(records.flight(id)).flatten() else { return Ok(()) };
        let position = if flight.is_open() { flight.version.to_string() } else { ENDED.into() };
        if known.as_ref() == Some(&position) || flight.incoming.is_some() {
            return Ok(());
        }
        let read = || {
            let texts = (records.text(id, Part::Prompt)?, records.text(id, Part::Answer)?);
            Ok((texts, records.session(&flight.job.session)?))
        };
        let Some(((prompt, answer), session)) = self.stored(read()) else { return Ok(()) };
        let (native, folder) = session.map(|known| (known.native, known.folder)).unzip();
        let source = self.index.save(&Source {
            key: id.as_str(),
            path: None,
            harness: &flight.job.assignment.harness.value,
            session: &session_of(&flight, native.flatten()),
            project: Some(&flight.job.assignment.project),
            cwd: folder.flatten().as_deref().and_then(Path::to_str),
            resume: Some(&format!("scout ask --ref ref:{}", id.short_ref())),
            position: &position,
        })?;
        self.index.empty(source)?;
        self.add(source, EventKind::User, flight.created_at, &prompt)?;
        self.add(source, EventKind::Assistant, flight.updated_at, &answer)?;
        self.report.asks += 1;
        self.step()
    }

    fn add(&mut self, source: u64, kind: EventKind, at: u64, text: &str) -> Result<()> {
        self.report.bytes += text.len() as u64;
        self.index.add(source, kind, at, text)
    }

    /// Only where the index agrees with the positions in it.
    fn step(&mut self) -> Result<()> {
        if self.committed.elapsed() >= COMMIT_EVERY {
            self.index.commit()?;
            self.committed = Instant::now();
        }
        (self.show)(self.progress);
        Ok(())
    }

    /// A fault of the store is no damage to the index.
    fn stored<T>(&mut self, read: Result<T, Refusal>) -> Option<T> {
        read.map_err(|refusal| self.problem(refusal.sentence())).ok()
    }

    fn cannot_read(&mut self, path: &Path, error: &io::Error) {
        if error.kind() != io::ErrorKind::NotFound {
            self.problem(format!("cannot read {}: {error}", path.display()));
        }
    }

    fn problem(&mut self, problem: String) {
        if self.report.problems.len() < MAX_PROBLEMS {
            self.report.problems.push(problem);
        }
    }
}

/// The harness's own id where there is one, so that an ask and its transcript are one session.
fn session_of(flight: &Flight, native: Option<String>) -> String {
    match flight.status.observed.session.clone().or(native) {
        Some(file) if file.ends_with(".jsonl") => session_in(Path::new(&file)),
        Some(id) => id,
        None => flight.job.session.as_str().to_owned(),
    }
}
