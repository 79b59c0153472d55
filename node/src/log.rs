//! The node's log: its stderr, which in the background is `node.log`.

use std::{
    fs::{self, File, OpenOptions},
    io::{self, Read, Seek, SeekFrom, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use tracing::Level;
use tracing_subscriber::{filter::Targets, layer::SubscriberExt, util::SubscriberInitExt};

use crate::{Home, Refusal, home::file_error};

/// Weeks of a busy node. One older file of this size is kept beside it.
const MAX_BYTES: u64 = 8 << 20;

/// The last lines, which reach into the older file if need be.
pub fn last_lines(home: &Home, count: usize) -> Result<Vec<String>, Refusal> {
    let path = home.log_file();
    let newer = read_end(&path).map_err(|error| {
        Refusal::new("no_log", format!("cannot read {}: {error}", path.display()))
            .next("a node that `scout node start` starts writes it")
    })?;
    let is_short = newer.lines().count() < count;
    let older = is_short.then(|| read_end(&older(&path)).ok()).flatten().unwrap_or_default();
    let lines = older.lines().chain(newer.lines()).rev().take(count);
    let mut lines: Vec<_> = lines.map(str::to_owned).collect();
    lines.reverse();
    Ok(lines)
}

/// For the stderr of a node that is about to start.
pub(crate) fn open(home: &Home) -> Result<File, Refusal> {
    home.create()?;
    let path = home.log_file();
    let log = OpenOptions::new().create(true).append(true).mode(0o600).open(&path);
    log.map_err(|error| file_error("write", &path, error))
}

/// Only Scout's own events: quinn warns of every unroutable address and of strangers' packets.
pub(crate) fn start(home: &Home) {
    let path = home.log_file();
    let writer = move || Rotating(path.clone());
    let log = tracing_subscriber::fmt().with_writer(writer).with_target(false).finish();
    let targets = Targets::new().with_target("scout", Level::INFO).with_default(Level::ERROR);
    let _ = log.with(targets).try_init();
}

/// Copies and then empties a full log. Renaming it would take stderr along, and so any panic.
pub(crate) fn rotate(path: &Path) {
    if fs::metadata(path).is_ok_and(|log| log.len() > MAX_BYTES) {
        // On a full disk the copy fails, and the room is needed all the more.
        let _ = fs::copy(path, older(path));
        let _ = OpenOptions::new().write(true).truncate(true).open(path);
    }
}

struct Rotating(PathBuf);

impl Write for Rotating {
    /// Gets one whole event. The lock keeps other threads' events out of a log that is emptied.
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let mut stderr = io::stderr().lock();
        rotate(&self.0);
        // tracing reports a failed write with `eprintln!`, which would fail too, and panic.
        let _ = stderr.write_all(event);
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn older(path: &Path) -> PathBuf {
    path.with_extension("log.1")
}

fn read_end(path: &Path) -> io::Result<String> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(2 * MAX_BYTES)))?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
