//! A session's folder, which outlives both the node and the supervisor.
//!
//! | File | Meaning |
//! |---|---|
//! | `lock` | Held by the supervisor. Not empty while a harness may be running |
//! | `socket`, `log` | The supervisor's listener and its stderr |
//! | `FLIGHT.turn` | The turn was started. Holds its latest progress, and then its result |
//! | `FLIGHT.done` | The node has committed the result, so the turn's files may go |
//! | `FLIGHT.N.out` | Segment `N` of its live output |

use std::{
    borrow::Cow,
    cmp::Reverse,
    fs::{self, DirBuilder, File},
    io,
    os::unix::fs::{DirBuilderExt, FileExt},
    path::{Path, PathBuf},
};

use ring::digest::{SHA256, SHA256_OUTPUT_LEN, digest};
use rustix::process::Pid;
use serde::{Deserialize, Serialize};

use super::{Progress, lock, wire::Finished};

/// Held by the node, beside the session folders.
pub(super) const NODE_LOCK: &str = "node.lock";
/// How many acknowledged turns of a session can still be replayed, at the least.
const KEPT_TURNS: usize = 8;

#[derive(Clone)]
pub(super) struct Spool {
    dir: PathBuf,
}

/// What a `.turn` file holds. Variants are append-only: a later release reads it.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Record<F = Finished> {
    Running(Progress),
    Finished(F),
}

impl Spool {
    pub(super) fn at(dir: PathBuf) -> Self {
        Self { dir }
    }

    pub(super) fn of(root: &Path, session: &str) -> Self {
        Self::at(root.join(escape(session)))
    }

    pub(super) fn all(root: &Path) -> impl Iterator<Item = Self> {
        let folders = entries(root).filter(|entry| entry.file_type().is_ok_and(|it| it.is_dir()));
        folders.map(|entry| Self::at(entry.path()))
    }

    pub(super) fn dir(&self) -> &Path {
        &self.dir
    }

    pub(super) fn root(&self) -> &Path {
        self.dir.parent().unwrap_or(&self.dir)
    }

    /// Of its folder, which is plain ASCII.
    pub(super) fn name(&self) -> Cow<'_, str> {
        self.dir.file_name().unwrap_or_default().to_string_lossy()
    }

    pub(super) fn session(&self) -> String {
        unescape(&self.name())
    }

    pub(super) fn create(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.dir)
    }

    pub(super) fn lock(&self) -> PathBuf {
        self.dir.join("lock")
    }

    pub(super) fn socket(&self) -> PathBuf {
        self.dir.join("socket")
    }

    pub(super) fn log(&self) -> PathBuf {
        self.dir.join("log")
    }

    pub(super) fn supervisor(&self) -> Option<Pid> {
        lock::holder(&self.lock())
    }

    /// With no supervisor, this means that the last one died before it stopped its harness.
    pub(super) fn may_have_processes(&self) -> bool {
        fs::metadata(self.lock()).is_ok_and(|lock| lock.len() > 0)
    }

    pub(super) fn segment(&self, flight: &str, number: u64) -> PathBuf {
        self.file(flight, &format!("{number}.out"))
    }

    /// The numbers of the output segments that are kept, in no order.
    pub(super) fn segments(&self, flight: &str) -> impl Iterator<Item = u64> {
        let prefix = escape(flight) + ".";
        entries(&self.dir).filter_map(move |entry| {
            entry.file_name().to_str()?.strip_prefix(&prefix)?.strip_suffix(".out")?.parse().ok()
        })
    }

    /// The mark needs no sync: after a reboot the node starts nothing that it may have started before.
    pub(super) fn start(&self, flight: &str) -> io::Result<()> {
        File::create_new(self.file(flight, "turn")).map(drop)
    }

    /// Makes an open turn's record survive power loss.
    pub(super) fn sync(&self, flight: &str) -> io::Result<()> {
        File::open(self.file(flight, "turn"))?.sync_data()?;
        File::open(&self.dir)?.sync_all()?;
        File::open(self.root())?.sync_all()
    }

    pub(super) fn was_started(&self, flight: &str) -> bool {
        // In this order, because `acknowledge` renames the one to the other.
        self.is_open(flight) || self.file(flight, "done").exists()
    }

    /// Whether the turn was started and is yet to be acknowledged.
    pub(super) fn is_open(&self, flight: &str) -> bool {
        self.file(flight, "turn").exists()
    }

    pub(super) fn open_turns(&self) -> impl Iterator<Item = String> {
        self.files_ending("turn").map(|path| flight_of(&path))
    }

    /// Replaces the turn's record.
    pub(super) fn write(&self, flight: &str, record: &Record<&Finished>) -> io::Result<()> {
        let mut bytes = postcard::to_stdvec(record).map_err(io::Error::other)?;
        bytes.extend_from_slice(digest(&SHA256, &bytes).as_ref());
        let file = File::options().write(true).open(self.file(flight, "turn"))?;
        file.write_all_at(&bytes, 0)?;
        file.set_len(bytes.len() as u64)
    }

    /// `None` if nothing was recorded, or the record is torn.
    pub(super) fn read(&self, flight: &str) -> Option<Record> {
        let bytes = fs::read(self.file(flight, "turn")).ok()?;
        let (record, sum) = bytes.split_last_chunk::<SHA256_OUTPUT_LEN>()?;
        (digest(&SHA256, record).as_ref() == sum).then(|| postcard::from_bytes(record).ok())?
    }

    /// Frees the turn's result, and all files of the oldest acknowledged turns.
    pub(super) fn acknowledge(&self, flight: &str) -> io::Result<()> {
        let done = self.file(flight, "done");
        fs::rename(self.file(flight, "turn"), &done)?;
        File::create(done)?;
        let mut done: Vec<_> = self.files_ending("done").collect();
        if done.len() < 2 * KEPT_TURNS {
            return Ok(());
        }
        done.sort_by_cached_key(|path| Reverse(path.metadata().and_then(|it| it.modified()).ok()));
        for path in done.iter().skip(KEPT_TURNS) {
            self.forget(&flight_of(path))?;
        }
        Ok(())
    }

    /// Removes all files of an acknowledged turn.
    pub(super) fn forget(&self, flight: &str) -> io::Result<()> {
        for number in self.segments(flight) {
            fs::remove_file(self.segment(flight, number))?;
        }
        fs::remove_file(self.file(flight, "done"))
    }

    pub(super) fn has_turns(&self) -> bool {
        self.files_ending("done").chain(self.files_ending("turn")).next().is_some()
    }

    pub(super) fn bytes(&self) -> u64 {
        entries(&self.dir).filter_map(|entry| entry.metadata().ok()).map(|file| file.len()).sum()
    }

    fn file(&self, flight: &str, extension: &str) -> PathBuf {
        self.dir.join(format!("{}.{extension}", escape(flight)))
    }

    fn files_ending(&self, extension: &str) -> impl Iterator<Item = PathBuf> {
        let paths = entries(&self.dir).map(|entry| entry.path());
        paths.filter(move |path| path.extension().is_some_and(|it| it == extension))
    }
}

fn flight_of(file: &Path) -> String {
    unescape(&file.file_stem().unwrap_or_default().to_string_lossy())
}

fn entries(dir: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(dir).into_iter().flatten().flatten()
}

/// Ids can come from other nodes, so one that is not plain is written in hex.
fn escape(id: &str) -> String {
    let plain = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_');
    if !id.is_empty() && id.bytes().all(plain) {
        return id.to_owned();
    }
    format!("%{}", data_encoding::HEXLOWER.encode(id.as_bytes()))
}

fn unescape(name: &str) -> String {
    let hex = name.strip_prefix('%');
    let bytes = hex.and_then(|hex| data_encoding::HEXLOWER.decode(hex.as_bytes()).ok());
    bytes.and_then(|bytes| String::from_utf8(bytes).ok()).unwrap_or_else(|| name.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::turn::End;

    fn spool() -> (tempfile::TempDir, Spool) {
        let root = tempfile::tempdir().unwrap();
        let spool = Spool::of(root.path(), "session");
        spool.create().unwrap();
        (root, spool)
    }

    #[test]
    fn a_torn_record_is_a_started_turn_without_a_result() {
        let (_root, spool) = spool();
        let finished = Finished { answer: "forty-two".into(), ..Finished::of(End::Completed) };
        spool.start("f").unwrap();
        spool.write("f", &Record::Finished(&finished)).unwrap();
        let file = File::options().write(true).open(spool.file("f", "turn")).unwrap();
        assert_eq!(spool.read("f"), Some(Record::Finished(finished)));

        file.write_all_at(&[0; 4], 10).unwrap();
        assert_eq!(spool.read("f"), None);
        for length in (0..file.metadata().unwrap().len()).rev() {
            file.set_len(length).unwrap();
            assert_eq!(spool.read("f"), None);
        }
        assert!(spool.was_started("f") && spool.start("f").is_err());
    }

    #[test]
    fn only_acknowledged_turns_are_evicted() {
        let (_root, spool) = spool();
        spool.start("open").unwrap();
        for flight in (0..3 * KEPT_TURNS).map(|n| n.to_string()) {
            spool.start(&flight).unwrap();
            fs::write(spool.segment(&flight, 0), "output").unwrap();
            spool.acknowledge(&flight).unwrap();
        }
        assert!(spool.is_open("open"));
        assert_eq!(entries(spool.dir()).count(), 1 + 2 * KEPT_TURNS);
    }

    #[test]
    fn an_id_cannot_leave_its_folder() {
        for id in ["../up", "/", "", ".", "a.turn", "%61", "Ses", "ses-1"] {
            let spool = Spool::of(Path::new("/workers"), id);
            assert_eq!((spool.root(), spool.session().as_str()), (Path::new("/workers"), id));
        }
    }
}
