//! The git work behind code that travels with an ask.
//!
//! Each node keeps a bare repository, a depot, for each repository that it has sent or received.
//! A [`Parcel`] is one commit in a depot that holds everything about a checkout, so that it needs
//! neither the repository that it came from nor any history:
//!
//! | In its tree | Holds |
//! |---|---|
//! | `work/` | The files |
//! | `staged/` | What the index has and the files do not |
//! | `head/`, `history/` | The trees of HEAD and of the other commits that travel |
//! | `commits` | Those commits, as a pack |
//! | `state` | HEAD, its branch and upstream, and how the index differs from the files |
//!
//! Everything here blocks, and runs on threads kept for that.

mod apply;
mod capture;
mod depot;
mod diff;
mod git;
mod git_dir;
mod hidden;
mod history;
mod parcel;
mod reuse;
mod secrets;
mod send;
mod status;
mod transfer;
mod upkeep;
mod worktree;
mod writeback;

use std::{
    collections::HashMap,
    fs, io,
    path::{Path, PathBuf},
    sync::{Arc, atomic::AtomicBool},
    time::{Duration, Instant},
};

pub use apply::Applied;
pub use diff::{Diff, FileChange};
pub use parcel::{Changes, Oid, Parcel, RepositoryId, Snapshot, Source, Tree};
use parking_lot::Mutex;
use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};
pub use transfer::{Offer, Want};
pub use upkeep::CodeFolder;
pub(crate) use upkeep::bytes_in;
pub(crate) use worktree::Worktree;

use crate::{Refusal, ledger::Result};

/// The `[code]` table.
#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// The most that one tree or one transfer may hold.
    pub max_bytes: u64,
    /// How long a worktree outlives its last turn.
    pub keep_worktrees: Duration,
    /// Whether harnesses load their settings from a received tree.
    pub trust_harness_settings: bool,
}

impl Default for Rules {
    fn default() -> Self {
        let keep_worktrees = Duration::from_secs(24 * 60 * 60);
        Self { max_bytes: 2 << 30, keep_worktrees, trust_harness_settings: false }
    }
}

/// The node's folder for code, under the settings of the moment.
#[derive(Clone)]
pub(crate) struct Yard {
    shared: Arc<Shared>,
    /// Where git is looked for.
    path: String,
    rules: Rules,
}

/// While one lives, no object is thrown away. It covers code that the ledger does not name yet.
pub(crate) type Hold = OwnedRwLockReadGuard<()>;

pub(crate) struct Shared {
    dir: PathBuf,
    /// By the path and inode of a git folder, since finding one walks the whole history.
    identities: Mutex<HashMap<(PathBuf, u64), RepositoryId>>,
    /// The worktree that was last found untouched since its turn, and when.
    untouched: Mutex<Option<(PathBuf, reuse::Stamp, Instant)>>,
    /// Held alone while objects are thrown away.
    in_use: Arc<RwLock<()>>,
    sync_is_due: AtomicBool,
}

impl Shared {
    pub(crate) fn new(dir: PathBuf) -> Self {
        Self {
            dir,
            identities: Mutex::default(),
            untouched: Mutex::default(),
            in_use: Arc::default(),
            sync_is_due: AtomicBool::default(),
        }
    }
}

impl Yard {
    pub(crate) fn new(shared: Arc<Shared>, path: String, rules: Rules) -> Self {
        Self { shared, path, rules }
    }

    /// Runs git work away from the node's one async thread.
    pub(crate) async fn work<T: Send + 'static>(
        self,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let hold = self.hold().await;
        self.work_under(hold, work).await
    }

    pub(crate) async fn hold(&self) -> Hold {
        self.shared.in_use.clone().read_owned().await
    }

    /// It never queues, so whoever has a hold can always take another.
    pub(crate) fn alone(&self) -> Option<OwnedRwLockWriteGuard<()>> {
        self.shared.in_use.clone().try_write_owned().ok()
    }

    /// The same as `work`, under a guard that the caller has taken.
    pub(crate) async fn work_under<T: Send + 'static>(
        self,
        guard: impl Send + 'static,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let done = tokio::task::spawn_blocking(move || {
            let _guard = guard;
            work(&self)
        });
        // Only a runtime that shuts down drops the work, and then no verdict on it is true.
        match done.await {
            Ok(result) => result,
            Err(error) if error.is_panic() => Err(Refusal::new("internal", error.to_string())),
            Err(_) => std::future::pending().await,
        }
    }

    /// Whether `folder` is part of a tree that was received.
    pub(crate) fn holds(&self, folder: &Path) -> bool {
        let dir = self.shared.dir.canonicalize();
        dir.is_ok_and(|dir| folder.canonicalize().is_ok_and(|folder| folder.starts_with(dir)))
    }

    /// Whether code has ever come or gone.
    pub(crate) fn is_used(&self) -> bool {
        self.shared.dir.exists()
    }

    pub(crate) fn repositories(&self) -> Vec<RepositoryId> {
        names(&self.shared.dir).filter_map(|name| name.try_into().ok()).collect()
    }

    /// A folder that goes when it is dropped, or at the next start after a crash.
    fn scratch(&self) -> Result<tempfile::TempDir> {
        let dir = self.scratch_dir();
        fs::create_dir_all(&dir)?;
        Ok(tempfile::tempdir_in(dir)?)
    }

    fn scratch_dir(&self) -> PathBuf {
        self.shared.dir.join("scratch").join(std::process::id().to_string())
    }

    /// Removes what earlier node processes left half done, and syncs what they did not.
    pub(crate) fn finish_leftovers(&self) {
        self.sync_soon();
        let all = self.shared.dir.join("scratch");
        for dir in names(&all).map(|name| all.join(name)).filter(|dir| *dir != self.scratch_dir()) {
            let _ = fs::remove_dir_all(dir);
        }
    }

    fn check_size(&self, what: &str, bytes: u64) -> Result<()> {
        if bytes <= self.rules.max_bytes {
            return Ok(());
        }
        let (size, limit) = (size(bytes), size(self.rules.max_bytes));
        Err(Refusal::new("too_large", format!("{what} takes {size}, over the limit of {limit}"))
            .next("have git ignore what is not needed, or raise code.max_mib in config.toml"))
    }
}

/// Whether the same work may succeed later: the disk was full, or git was killed.
pub fn is_passing(refusal: &Refusal) -> bool {
    matches!(refusal.code.as_str(), "disk_full" | "git_killed")
}

/// `12.3 MiB`.
pub fn size(bytes: u64) -> String {
    let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
    match units.into_iter().find(|(shift, _)| bytes >> shift > 0) {
        Some((shift, unit)) => format!("{:.1} {unit}", bytes as f64 / f64::from(1 << shift)),
        None => format!("{bytes} B"),
    }
}

fn names(dir: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}

/// Readers see the old file or the new. It is not synced, so they must do without both.
fn replace(file: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(file))?;
    io::Write::write_all(&mut draft, bytes)?;
    draft.persist(file).map(drop).map_err(Into::into)
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        let code = match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "disk_full",
            _ => "file_failed",
        };
        Self::new(code, format!("a file cannot be read or written: {error}"))
            .next("check the disk, then run `scout node logs`")
    }
}
