//! Notices at start that the store is an old copy, before any run that it shows as queued can run
//! a second time. Peers' marks notice too, but only once a peer connects.

use std::{
    fs::{File, OpenOptions},
    io,
    os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt},
    path::Path,
};

use crate::ids;

/// Some file systems keep times in whole seconds.
const CLOCK_SLACK_MS: u64 = 3_000;

/// A small file that holds the number of runs started and the time when that was written.
pub(super) struct Witness {
    file: File,
    runs: u64,
}

impl Witness {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        let file =
            options.read(true).write(true).create(true).truncate(false).mode(0o600).open(path)?;
        Ok(Self { file, runs: 0 })
    }

    /// True if the store alone went back, or if the whole home was copied into place: no copy can
    /// keep a file's time of change.
    pub(super) fn denies(&self, store_runs: u64) -> bool {
        let mut words = [[0; 8]; 2];
        let read = self.file.read_exact_at(words.as_flattened_mut(), 0);
        let (Ok(()), Ok(meta)) = (read, self.file.metadata()) else { return false };
        let [runs, written_at] = words.map(u64::from_le_bytes);
        let stamp_kept = (meta.ctime(), meta.ctime_nsec()) != (meta.mtime(), meta.mtime_nsec());
        let stamp_new = written_at.abs_diff(meta.mtime() as u64 * 1000) > CLOCK_SLACK_MS;
        runs > store_runs || stamp_kept || stamp_new
    }

    /// Needs no sync: a witness that lags accuses nobody.
    pub(super) fn record(&mut self, runs: u64) {
        self.runs = runs;
        let words = [runs, ids::now()].map(u64::to_le_bytes);
        if let Err(error) = self.file.write_all_at(words.as_flattened(), 0) {
            tracing::warn!("cannot write the store's witness: {error}");
        }
    }

    /// At a clean stop the store is known to be genuine, whatever `chmod -R` did meanwhile.
    pub(super) fn renew(&mut self) {
        self.record(self.runs);
    }
}
