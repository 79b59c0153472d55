//! What a worker changed, for people to read.

use std::{collections::HashMap, ffi::OsStr};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Changes, Oid, Yard,
    git::{self, Git},
    status::Blob,
};
use crate::{Refusal, ledger::Result};

const MAX_LISTED_FILES: usize = 10_000;
const PLAIN: &str = "--literal-pathspecs diff-tree -r -M --no-ext-diff --no-textconv";

#[derive(Default)]
pub struct Diff {
    pub files: Vec<FileChange>,
    /// More files changed than are listed.
    pub more_files: bool,
    pub patch: Vec<u8>,
    /// The patch is longer than was asked for.
    pub cut: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FileChange {
    pub path: String,
    /// Where a renamed file was.
    pub old_path: Option<String>,
    /// `added`, `deleted`, `renamed` or `modified`.
    pub kind: String,
    /// Lines. Null for a binary file.
    pub insertions: Option<u64>,
    pub deletions: Option<u64>,
}

/// One path that two trees disagree on.
pub(super) struct Difference {
    pub path: Vec<u8>,
    pub before: Option<Blob>,
    pub after: Option<Blob>,
}

impl Yard {
    /// The changes under `paths`, with up to `limit` bytes of patch. With `binary`, the patch is
    /// one that `git apply` takes.
    pub(crate) fn diff(
        &self,
        changes: &Changes,
        paths: &[String],
        limit: u64,
        binary: bool,
    ) -> Result<Diff> {
        let Changes { before, after, .. } = changes;
        if changes.files == 0 {
            return Ok(Diff::default());
        }
        let git =
            self.depot(&after.repository, after.commit.format())?.git.set("core.quotePath=false");
        if let Some(path) =
            paths.iter().find(|it| it.starts_with('/') || it.split('/').any(|it| it == ".."))
        {
            let message = format!("{path} is no path from the top of the repository");
            return Err(
                Refusal::new("invalid_request", message).next("`scout diff REF --stat` lists them")
            );
        }
        let paths: Vec<_> = paths.iter().map(OsStr::new).collect();
        let command = |form| {
            git.command(&format!("{PLAIN} {form} {} {} --", before.files, after.files), &paths)
        };
        let patch = || match limit {
            0 => Ok(Vec::new()),
            _ => {
                let said =
                    git::listen(command(if binary { "-p --binary" } else { "-p" }), b"", limit)?;
                if said.output.len() as u64 > limit { Ok(said.output) } else { said.into_output() }
            }
        };
        let (mut patch, listing) =
            git::both(patch, || git::finish(command("-z --raw --numstat"), b""))?;
        let cut = patch.len() as u64 > limit;
        if cut {
            let whole_lines = patch[..limit as usize].iter().rposition(|byte| *byte == b'\n');
            patch.truncate(whole_lines.map_or(0, |at| at + 1));
        }
        let mut files = read_listing(&listing)?;
        let more_files = files.len() > MAX_LISTED_FILES;
        files.truncate(MAX_LISTED_FILES);
        Ok(Diff { files, more_files, patch, cut })
    }
}

pub(super) fn differences(git: &Git, before: &Oid, after: &Oid) -> Result<Vec<Difference>> {
    let mut found = Vec::new();
    if before != after {
        let listing = git.run(&format!("diff-tree -r -z --no-renames {before} {after}"))?;
        let mut items = git::items(&listing);
        while let Some((record, path)) = items.next().zip(items.next()) {
            let [old_mode, mode, old_oid, oid, _] = git::fields(&record[1..])?;
            let (before, after) = (Blob::new(old_mode, old_oid), Blob::new(mode, oid));
            found.push(Difference { path: path.to_vec(), before, after });
        }
    }
    Ok(found)
}

/// The new path of each file among `changed` that was renamed, by its old one. People count such
/// a file once.
pub(super) fn renames(
    git: &Git,
    before: &Oid,
    after: &Oid,
    changed: &[Difference],
) -> Result<HashMap<Vec<u8>, Vec<u8>>> {
    if changed.iter().all(|it| it.before.is_some()) || changed.iter().all(|it| it.after.is_some()) {
        return Ok(HashMap::new());
    }
    let listing = git.run(&format!("{PLAIN} -z --name-status --diff-filter=R {before} {after}"))?;
    let items: Vec<_> = git::items(&listing).collect();
    Ok(items.as_chunks().0.iter().map(|[_, old, new]| (old.to_vec(), new.to_vec())).collect())
}

/// Every file's kind of change comes first, and then every file's counts in the same order.
fn read_listing(listing: &[u8]) -> Result<Vec<FileChange>> {
    let (mut files, mut items) = (Vec::new(), git::items(listing).peekable());
    while let Some(record) = items.next_if(|item| item.starts_with(b":")) {
        let kind = match git::fields::<5>(record)?[4].first() {
            Some(b'A') => "added",
            Some(b'D') => "deleted",
            Some(b'R') => "renamed",
            _ => "modified",
        };
        let old_path = (kind == "renamed").then(|| items.next().map(git::text)).flatten();
        let path = items.next().map(git::text).ok_or_else(git::unreadable)?;
        files.push(FileChange {
            path,
            old_path,
            kind: kind.into(),
            insertions: None,
            deletions: None,
        });
    }
    for file in &mut files {
        let [added, removed, _] = git::fields(items.next().ok_or_else(git::unreadable)?)?;
        [file.insertions, file.deletions] = [added, removed].map(|n| git::text(n).parse().ok());
        if file.old_path.is_some() {
            items.nth(1);
        }
    }
    Ok(files)
}
