//! Reads branches from git's own files. Running git for each of 1,000 projects would take seconds.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
};

use crate::{address::normalise, code::Oid};

/// The branch checked out in `root`, normalised.
pub(super) fn branch(root: &Path) -> Option<String> {
    head(&git_dir(root))
}

/// The repository's other worktrees, by branch.
pub(super) fn others(root: &Path) -> BTreeMap<String, PathBuf> {
    let own = git_dir(root);
    let common = common_dir(root);
    let linked = fs::read_dir(common.join("worktrees")).into_iter().flatten().flatten();
    let linked = linked.filter_map(|entry| {
        let dir = entry.path();
        Some((pointer(&dir, "gitdir", "")?, dir))
    });
    let main = common.ends_with(".git").then(|| (common.clone(), common.clone()));
    linked
        .chain(main)
        .filter(|(_, git_dir)| *git_dir != own)
        .filter_map(|(dot_git, git_dir)| Some((head(&git_dir)?, dot_git.parent()?.to_owned())))
        .collect()
}

/// The commit checked out in `root`. Unknown where git keeps its refs in a reftable.
pub(crate) fn revision(root: &Path) -> Option<String> {
    let head = fs::read_to_string(git_dir(root).join("HEAD")).ok()?;
    let commit = match head.trim().strip_prefix("ref: ") {
        None => head,
        Some(name) => {
            let common = common_dir(root);
            fs::read_to_string(common.join(name)).ok().or_else(|| {
                let packed = BufReader::new(File::open(common.join("packed-refs")).ok()?);
                let named = |line: String| Some(line.strip_suffix(name)?.strip_suffix(' ')?.into());
                packed.lines().map_while(Result::ok).find_map(named)
            })?
        }
    };
    Oid::parse(commit.as_bytes()).map(|commit| commit.to_string())
}

/// Where the objects and refs are that all of a repository's worktrees share.
pub(crate) fn common_dir(root: &Path) -> PathBuf {
    let own = git_dir(root);
    pointer(&own, "commondir", "").unwrap_or(own)
}

fn git_dir(root: &Path) -> PathBuf {
    pointer(root, ".git", "gitdir:").unwrap_or_else(|| root.join(".git"))
}

/// Follows a file that holds one path, which must exist.
fn pointer(dir: &Path, file: &str, prefix: &str) -> Option<PathBuf> {
    let text = fs::read_to_string(dir.join(file)).ok()?;
    dir.join(text.strip_prefix(prefix)?.trim()).canonicalize().ok()
}

fn head(git_dir: &Path) -> Option<String> {
    let head = fs::read_to_string(git_dir.join("HEAD")).ok()?;
    let branch = head.trim().strip_prefix("ref: refs/heads/")?;
    // A reftable repository keeps this placeholder where the branch would be.
    Some(normalise(branch)).filter(|name| !name.is_empty() && branch != ".invalid")
}
