//! Whether a worktree's files can be believed. Nobody waits for them to reach the disk, so after a
//! power cut they may be truncated, which would pass for the worker's doing.
//!
//! They are believed until the machine restarts, and after that only if a sync has followed their
//! checkout and their last turn. A mark that is itself lost or cut short vouches for nothing.

use std::{fs, io, path::Path, sync::atomic::Ordering::SeqCst, thread, time::Duration};

use super::{Yard, depot::sync, replace};
use crate::{boot, ids, ledger::Result};

/// Beside a checkout: the boot in which it was last written, and a number for that occasion.
const WRITTEN: &str = "written";
/// A copy of that, made once the files were on disk.
const SYNCED: &str = "synced";
/// Keeps a sync out of the way of a short ask, and lets several asks share one.
const SYNC_DELAY: Duration = Duration::from_secs(5);

impl Yard {
    /// Notes that the files of the worktree in `dir` are new.
    pub(super) fn note_writes(&self, dir: &Path) -> Result<()> {
        let mark = format!("{} {:x}", boot::id().unwrap_or_default(), ids::random());
        replace(&dir.join(WRITTEN), mark.as_bytes())?;
        // The old pair of marks must not come back.
        if fs::remove_file(dir.join(SYNCED)).is_ok() {
            sync(dir)?;
        }
        Ok(())
    }

    pub(super) fn sync_soon(&self) {
        if self.shared.sync_is_due.swap(true, SeqCst) {
            return;
        }
        let yard = self.clone();
        let spawned = thread::Builder::new().spawn(move || {
            thread::sleep(SYNC_DELAY);
            yard.shared.sync_is_due.store(false, SeqCst);
            if let Err(error) = yard.sync_worktrees() {
                tracing::warn!("cannot sync the worktrees: {error}");
            }
        });
        if spawned.is_err() {
            self.shared.sync_is_due.store(false, SeqCst);
        }
    }

    fn sync_worktrees(&self) -> io::Result<()> {
        let due = self.all_worktrees().filter_map(|it| Some((unsynced(it.dir())?, it)));
        let due: Vec<_> = due.filter(|(written, _)| is_of_this_boot(written)).collect();
        if due.is_empty() {
            return Ok(());
        }
        sync_disk(&self.shared.dir)?;
        for (written, worktree) in due {
            // It may have gone to another session meanwhile.
            let _ = replace(&worktree.dir().join(SYNCED), &written);
        }
        sync_disk(&self.shared.dir)
    }
}

/// Whether a power cut may have damaged the worktree in `dir`.
pub(super) fn is_doubtful(dir: &Path) -> bool {
    unsynced(dir).is_some_and(|written| !is_of_this_boot(&written))
}

/// Its mark of writing, if no sync has followed that. A mark that cannot be read now accuses nobody.
fn unsynced(dir: &Path) -> Option<Vec<u8>> {
    let read = |name| match fs::read(dir.join(name)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Some(Vec::new()),
        read => read.ok(),
    };
    let written = read(WRITTEN)?;
    (written.is_empty() || written != read(SYNCED)?).then_some(written)
}

fn is_of_this_boot(written: &[u8]) -> bool {
    boot::id().is_none_or(|boot| written.starts_with(boot.as_bytes()))
}

/// One call for the file system, since one for each of 20,000 files would take many seconds.
#[cfg(target_os = "linux")]
fn sync_disk(dir: &Path) -> io::Result<()> {
    Ok(rustix::fs::syncfs(fs::File::open(dir)?)?)
}

#[cfg(not(target_os = "linux"))]
fn sync_disk(dir: &Path) -> io::Result<()> {
    rustix::fs::sync();
    fs::File::open(dir)?.sync_all()
}
