//! Finds transcripts, and then those that change, at a cost that old ones barely add to.

use std::{
    collections::HashSet,
    fs::{self, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{Format, Root, Transcript, digest, opencode};
use crate::ids;

/// Reaches Claude Code's `project/session/subagents/workflows/run/file`.
const MAX_DEPTH: usize = 6;
/// What changed within this time is looked at in every round.
const ACTIVE_MS: u64 = 60 * 60 * 1000;
/// The rest take turns, this many in a round.
const IDLE_PER_ROUND: usize = 500;
/// A time of change is coarse, so a second change this soon after may leave it as it is.
const UNSETTLED_MS: u64 = 2000;

pub(crate) struct Finder {
    spots: Vec<Spot>,
    known: HashSet<PathBuf>,
    round: usize,
    /// What could not be read, and why.
    pub(crate) problems: Vec<(PathBuf, io::Error)>,
}

/// A folder, a file or a database.
struct Spot {
    root: Arc<Root>,
    path: PathBuf,
    depth: usize,
    stamp: Option<u64>,
    /// `None` until it has been looked at.
    modified: Option<u64>,
}

impl Finder {
    pub(crate) fn new(roots: Vec<Root>) -> Self {
        let mut finder =
            Self { spots: Vec::new(), known: HashSet::new(), round: 0, problems: Vec::new() };
        for root in roots {
            let path = real(root.path.clone());
            finder.watch(Arc::new(root), path, 0);
        }
        finder
    }

    /// Every transcript at first, and after that those that may have changed.
    pub(crate) fn changes(&mut self) -> Vec<Transcript> {
        let (now, turns) = (ids::now(), self.spots.len() / IDLE_PER_ROUND + 1);
        let (mut found, mut next) = (Vec::new(), 0);
        self.round += 1;
        self.problems.clear();
        while let Some(spot) = self.spots.get(next) {
            let active = spot.modified.is_none_or(|modified| now.abs_diff(modified) < ACTIVE_MS);
            if active || spot.depth == 0 || next % turns == self.round % turns {
                match self.look(next, now, &mut found) {
                    Err(error) if error.kind() != io::ErrorKind::NotFound => {
                        self.spots[next].stamp = None;
                        self.problems.push((self.spots[next].path.clone(), error));
                    }
                    _ => {}
                }
            }
            next += 1;
        }
        found
    }

    /// Whether the last round gave all that there is at `path`.
    pub(crate) fn has_listed(&self, path: &Path) -> bool {
        self.known.contains(path) && self.problems.iter().all(|(failed, _)| failed != path)
    }

    fn look(&mut self, index: usize, now: u64, found: &mut Vec<Transcript>) -> io::Result<()> {
        let spot = &mut self.spots[index];
        spot.modified = Some(0);
        let file = fs::metadata(&spot.path)?;
        let is_database = spot.root.format == Format::Opencode;
        let log = is_database.then(|| fs::metadata(beside(&spot.path, "-wal")).ok()).flatten();
        let stamp = digest((stamp(&file), log.as_ref().map(stamp)));
        let modified = modified(&file).max(log.as_ref().map_or(0, modified));
        spot.modified = Some(modified);
        let settled = now.abs_diff(modified) > UNSETTLED_MS;
        if std::mem::replace(&mut spot.stamp, settled.then_some(stamp)) == Some(stamp) {
            return Ok(());
        }
        let (root, path, depth) = (spot.root.clone(), spot.path.clone(), spot.depth);
        if is_database {
            found.extend(opencode::sessions(&root, &path)?);
        } else if file.is_file() && is_transcript(&path) {
            found.push(Transcript { root, path, row: None, stamp, modified, end: file.len() });
        } else if file.is_dir() && depth < MAX_DEPTH {
            for entry in fs::read_dir(path)? {
                let entry = entry?;
                let (path, Ok(kind)) = (entry.path(), entry.file_type()) else { continue };
                if kind.is_symlink() {
                    self.watch(root.clone(), real(path), depth + 1);
                } else if kind.is_dir() || is_transcript(&path) {
                    self.watch(root.clone(), path, depth + 1);
                }
            }
        }
        Ok(())
    }

    fn watch(&mut self, root: Arc<Root>, path: PathBuf, depth: usize) {
        if self.known.insert(path.clone()) {
            self.spots.push(Spot { root, path, depth, stamp: None, modified: None });
        }
    }
}

/// One of SQLite's side files.
pub(crate) fn beside(database: &Path, suffix: &str) -> PathBuf {
    let mut name = database.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

pub(super) fn stamp(file: &Metadata) -> (u64, u64, i64, i64) {
    (file.ino(), file.len(), file.mtime(), file.mtime_nsec())
}

/// So that what several links lead to is read once.
fn real(path: PathBuf) -> PathBuf {
    path.canonicalize().unwrap_or(path)
}

fn modified(file: &Metadata) -> u64 {
    file.mtime().saturating_mul(1000).saturating_add(file.mtime_nsec() / 1_000_000).max(0) as u64
}

fn is_transcript(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "jsonl")
}
