//! Sees the edits that `git update-index --assume-unchanged` and `--skip-worktree` hide.

use std::{fs, os::unix::fs::MetadataExt, path::Path};

use super::{
    Yard,
    git::{self, both},
    status::{Checkout, Status},
};
use crate::ledger::Result;

/// Beside a checkout: a hard link to its index as Scout made it, which hides nothing. Git never
/// writes an index in place.
const FIRST_INDEX: &str = "first.index";

impl Yard {
    /// The status of a worktree's checkout as if its index hid nothing. That index stays as it is.
    pub(super) fn true_status(&self, checkout: &Checkout) -> Result<Status> {
        if has_first_index(&checkout.root) {
            return checkout.status_with_ignored();
        }
        let (listing, status) =
            both(|| checkout.git.run("ls-files -v -z"), || checkout.status_with_ignored())?;
        let (mut assumed, mut skipped) = (Vec::new(), Vec::new());
        for item in git::items(&listing) {
            let [tag, path] = git::fields(item)?;
            assumed.extend(matches!(tag, b"h" | b"s").then_some(path));
            skipped.extend(matches!(tag, b"S" | b"s").then_some(path));
        }
        if assumed.is_empty() && skipped.is_empty() {
            return Ok(status);
        }
        // What a sparse checkout leaves out has not been deleted.
        if checkout.root.join(".git/info/sparse-checkout").exists() {
            skipped.retain(|path| checkout.find(path).is_some());
        }
        let scratch = self.scratch()?;
        let (index, copy) = (checkout.root.join(".git/index"), scratch.path().join("index"));
        fs::copy(&index, &copy)?;
        // By this time git knows which files are too new to be judged by their own.
        fs::File::open(&copy)?.set_modified(index.metadata()?.modified()?)?;
        let git = checkout.git.with("GIT_INDEX_FILE", copy).set("core.sparseCheckout=false");
        for (flag, paths) in [("assume-unchanged", assumed), ("skip-worktree", skipped)] {
            git.feed(&format!("update-index --no-{flag} -z --stdin"), &git::listing(paths))?;
        }
        let status = Checkout { root: checkout.root.clone(), git }.status_with_ignored()?;
        Ok(Status { has_hidden: true, ..status })
    }
}

/// Spares a later look at an index that is still this one. Without it, the look is taken.
pub(super) fn note_first_index(root: &Path) {
    let _ = fs::hard_link(root.join(".git/index"), root.with_file_name(FIRST_INDEX));
}

fn has_first_index(root: &Path) -> bool {
    let inode = |file: &Path| file.metadata().ok().map(|file| file.ino());
    inode(&root.with_file_name(FIRST_INDEX))
        .is_some_and(|first| Some(first) == inode(&root.join(".git/index")))
}
