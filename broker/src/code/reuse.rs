//! Turns a resting worktree into another session's, touching only the files that differ.

use std::{
    collections::{BTreeMap, HashSet},
    ffi::OsStr,
    fs,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Component, Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{
    Oid, Yard,
    capture::State,
    diff::Difference,
    git,
    status::{Blob, Checkout, Status},
};
use crate::ledger::Result;

/// Beyond this, `git read-tree` is as quick, and the paths would not fit on a command line.
const MAX_SWITCHED_FILES: usize = 100;
const WALKERS: usize = 4;
/// Long enough for a small transfer, during which the look is taken.
const BELIEVED_FOR: Duration = Duration::from_millis(100);

/// A time of change, on the file system's own clock.
pub(super) type Stamp = (i64, i64);

pub(super) fn stamp(file: &fs::Metadata) -> Stamp {
    (file.ctime(), file.ctime_nsec())
}

impl Yard {
    /// Whether nothing under `root` has changed after `time`, as seen within the last moment.
    pub(super) fn is_untouched(&self, root: &Path, time: Stamp) -> bool {
        let mut last = self.shared.untouched.lock();
        let is_fresh = |(dir, since, seen): &(PathBuf, Stamp, Instant)| {
            dir == root && *since == time && seen.elapsed() < BELIEVED_FOR
        };
        if !last.as_ref().is_some_and(is_fresh) {
            *last = is_untouched(root, time).then(|| (root.to_owned(), time, Instant::now()));
        }
        last.is_some()
    }
}

/// Whether nothing under `root` has changed after `time`, which is quicker to see than for
/// `git status`. No program can set this time back.
fn is_untouched(root: &Path, time: Stamp) -> bool {
    // A worker's last write often shares the clock's tick, unless that is a whole second long.
    let is_older = |file: &fs::Metadata| stamp(file) < time || stamp(file) == time && time.1 != 0;
    let own = root.join(".git/info");
    let look = |dir: &Path, found: &mut Vec<PathBuf>| -> Option<()> {
        for entry in fs::read_dir(dir).ok()? {
            let entry = entry.ok()?;
            let file = entry.metadata().ok().filter(is_older)?;
            found.extend(file.is_dir().then(|| entry.path()).filter(|dir| *dir != own));
        }
        Some(())
    };
    // Enough folders to share out.
    let mut folders = vec![root.to_owned()];
    while (1..4 * WALKERS).contains(&folders.len()) {
        if look(&folders.remove(0), &mut folders).is_none() {
            return false;
        }
    }
    let shared = Mutex::new(folders);
    let walk = || {
        let mut found = Vec::new();
        loop {
            let mut shared = shared.lock();
            shared.append(&mut found);
            let Some(dir) = shared.pop() else { return true };
            drop(shared);
            if look(&dir, &mut found).is_none() {
                return false;
            }
        }
    };
    let untouched = thread::scope(|scope| {
        let walkers = [(); WALKERS].map(|()| scope.spawn(walk));
        walkers.into_iter().all(|walker| walker.join().unwrap_or(false))
    });
    untouched && root.metadata().is_ok_and(|top| is_older(&top))
}

impl Checkout {
    /// Makes it hold `files` and the index of `state`. It shows `status` now, and `wanted` is how
    /// `files` differ from its HEAD.
    pub(super) fn switch(
        &self,
        status: &Status,
        wanted: Vec<Difference>,
        files: &Oid,
        state: &State,
    ) -> Result<()> {
        status.untracked.iter().try_for_each(|path| self.remove(path))?;
        let undone =
            status.entries.iter().map(|entry| (entry.path.clone(), entry.committed.clone()));
        let target: BTreeMap<_, _> =
            undone.chain(wanted.into_iter().map(|it| (it.path, it.after))).collect();
        if target.keys().chain(&status.untracked).any(|path| path.ends_with(b".gitattributes")) {
            // Any file's line ends may differ now, so git must write them all.
            fs::remove_file(self.root.join(".git/index"))?;
        } else if target.len() <= MAX_SWITCHED_FILES
            && target.keys().all(|path| is_plain(git::path(path)))
            && status.entries.iter().flat_map(|entry| &entry.index).all(|(stage, _)| *stage == 0)
        {
            return self.switch_only(&target, files, state);
        }
        self.check_out(files, state)
    }

    /// Looks at every file.
    pub(super) fn check_out(&self, files: &Oid, state: &State) -> Result<()> {
        self.git.run(&format!("read-tree --reset -u {files}"))?;
        if !state.index.is_empty() {
            self.git.feed("update-index -z --index-info", &state.index)?;
        }
        Ok(())
    }

    /// Writes the files from a small index, so that the large one is read and written once.
    fn switch_only(
        &self,
        target: &BTreeMap<Vec<u8>, Option<Blob>>,
        files: &Oid,
        state: &State,
    ) -> Result<()> {
        let corrected =
            git::items(&state.index).filter_map(|record| record.splitn(2, |b| *b == b'\t').nth(1));
        let corrected: HashSet<_> = corrected.collect();
        let (mut written, mut removed, mut clean) = (Vec::new(), Vec::new(), Vec::new());
        for (path, blob) in target {
            self.remove(path)?;
            match blob {
                Some(blob) => written.extend(blob.record(0, path)),
                None => removed.extend(Blob::removal(files, path)),
            }
            if let Some(Blob { mode, oid }) =
                blob.as_ref().filter(|_| !corrected.contains(&path[..]))
            {
                // Naming the file too has git note its size and time.
                let entry = [format!("{mode},{oid},").as_bytes(), path].concat();
                clean.extend([b"--cacheinfo".to_vec(), entry, [b"./", &path[..]].concat()]);
            }
        }
        if !written.is_empty() {
            let small = self.root.join(".git/index-of-changes");
            let git = self.git.with("GIT_INDEX_FILE", &small);
            git.feed("update-index -z --index-info", &written)?;
            git.run("checkout-index --all --force")?;
            fs::remove_file(small)?;
        }
        let mut more: Vec<_> = clean.iter().map(|word| OsStr::from_bytes(word)).collect();
        more.extend(["-z", "--index-info"].map(OsStr::new));
        let update = self.git.command("update-index --add --replace", &more);
        git::finish(update, &[removed, state.index.clone()].concat()).map(drop)
    }

    /// Also the folders that this leaves empty.
    fn remove(&self, path: &[u8]) -> Result<()> {
        if self.size(path).is_some() {
            fs::remove_file(self.root.join(git::path(path)))?;
            let mut folders = git::path(path).ancestors().skip(1);
            folders.all(|dir| dir != Path::new("") && fs::remove_dir(self.root.join(dir)).is_ok());
        }
        Ok(())
    }
}

/// Whether a path stays among a checkout's files.
pub(super) fn is_plain(path: &Path) -> bool {
    path.components()
        .all(|part| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_edit_however_deep_counts_as_a_touch() {
        let dir = tempfile::tempdir().unwrap();
        let root = dir.path().join("root");
        for n in 0..40 {
            fs::create_dir_all(root.join(format!("{n}/a"))).unwrap();
            fs::write(root.join(format!("{n}/a/f")), "1").unwrap();
        }
        let now = || {
            let tick = || {
                fs::write(dir.path().join("clock"), "1").unwrap();
                stamp(&dir.path().join("clock").metadata().unwrap())
            };
            let before = tick();
            std::iter::repeat_with(tick).find(|time| *time > before);
            before
        };
        let edits: [fn(&Path) -> std::io::Result<()>; 3] = [
            |root| fs::write(root.join("7/a/f"), "2"),
            |root| fs::remove_file(root.join("8/a/f")),
            |root| fs::remove_dir_all(root.join("9")),
        ];
        for edit in edits {
            let time = now();
            assert!(is_untouched(&root, time));
            edit(&root).unwrap();
            assert!(!is_untouched(&root, time));
        }
    }
}
