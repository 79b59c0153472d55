//! Notices at start that the store is an old copy, before any run that it shows as queued can run
//! a second time. Peers' marks notice too, but only once a peer connects.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::UNIX_EPOCH,
};

/// An empty file named `RUNS-BIRTH`: the number of runs started, and when the file was made.
///
/// A store that goes back alone is behind the name. A backup copied over the home leaves the newer
/// name beside its own. A backup put in the home's place makes a new file, with another birth.
/// Renaming needs no sync, since a name that lags accuses nobody.
pub(super) struct Witness {
    file: PathBuf,
    birth: u128,
}

impl Witness {
    pub(super) const DIR: &str = "witness";

    /// Adds a witness that contradicts every store.
    pub(super) fn accuse(dir: &Path) -> io::Result<()> {
        fs::create_dir_all(dir)?;
        File::create(dir.join(format!("{}-0", u64::MAX)))?;
        File::open(dir)?.sync_all()
    }

    /// Whether the witnesses in `dir` contradict a store that has started this many runs.
    pub(super) fn denies(dir: &Path, store_runs: u64) -> bool {
        files(dir).any(|(file, runs, born)| {
            runs > store_runs || birth(&file).is_ok_and(|birth| birth != born)
        })
    }

    /// Vouches for the store from now on.
    pub(super) fn renew(dir: &Path, runs: u64) -> io::Result<Self> {
        fs::create_dir_all(dir)?;
        let former: Vec<_> = files(dir).collect();
        let file = dir.join("new");
        File::create(&file)?;
        let mut witness = Self { birth: birth(&file)?, file };
        witness.record(runs);
        for (file, ..) in former.into_iter().filter(|(file, ..)| *file != witness.file) {
            fs::remove_file(file)?;
        }
        // A denial that came back after a power cut would end flights accepted since.
        File::open(dir)?.sync_all()?;
        Ok(witness)
    }

    pub(super) fn record(&mut self, runs: u64) {
        let renamed = self.file.with_file_name(format!("{runs}-{}", self.birth));
        match fs::rename(&self.file, &renamed) {
            Ok(()) => self.file = renamed,
            Err(error) => tracing::warn!("cannot update the store's witness: {error}"),
        }
    }
}

fn files(dir: &Path) -> impl Iterator<Item = (PathBuf, u64, u128)> {
    fs::read_dir(dir).into_iter().flatten().flatten().filter_map(|entry| {
        let name = entry.file_name();
        let (runs, birth) = name.to_str()?.split_once('-')?;
        Some((entry.path(), runs.parse().ok()?, birth.parse().ok()?))
    })
}

/// Where the file system keeps no time of birth, the inode's number stands in.
fn birth(file: &Path) -> io::Result<u128> {
    let meta = fs::metadata(file)?;
    let born = meta.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    Ok(born.map_or(meta.ino().into(), |since| since.as_nanos()))
}
