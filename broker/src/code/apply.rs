//! Brings a worker's changes into one of the user's checkouts, as files or as a branch.
//!
//! The merge is worked out in the depot. The checkout is written to only once it has succeeded.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Changes, Oid, Yard,
    capture::{Edits, Import},
    diff::{Difference, differences, renames},
    git::{self, Git},
    status::{Checkout, SUBMODULE},
};
use crate::{Refusal, ledger::Result};

/// A larger untracked file is not read to see whether a changed file was moved there.
const MAX_MOVED_BYTES: u64 = 1 << 20;
const MAX_NAMED_FILES: usize = 1000;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Applied {
    /// The top of the checkout.
    pub folder: PathBuf,
    /// How many files were written, removed or renamed. Zero if it had the changes already.
    pub files: u64,
    /// The first of them. One that was renamed in the checkout is `OLD => NEW`.
    pub paths: Vec<String>,
    /// The branch that was made instead.
    pub branch: Option<String>,
}

impl Yard {
    /// The checkout around `folder`, if it is of the repository that `changes` were made to.
    pub(crate) fn clone_around(&self, folder: &Path, changes: &Changes) -> Result<PathBuf> {
        let checkout = self.checkout_around(folder)?;
        let head = checkout.git.existing(["HEAD".to_owned()])?.pop();
        let shared = checkout.git.existing(changes.before.head.iter().map(Oid::to_string))?;
        if shared.is_empty()
            && self.identify(&checkout, head.as_ref())?.0 != changes.before.repository
        {
            let message = format!("{} is another repository", checkout.root.display());
            return Err(Refusal::new("wrong_repository", message)
                .next("run `scout apply` in a clone of the one that was sent"));
        }
        Ok(checkout.root)
    }

    /// Merges three ways into the files at `root`, and leaves its index alone. `earlier` is the
    /// result of an earlier turn that was applied.
    pub(crate) fn apply(
        &self,
        root: &Path,
        changes: &Changes,
        earlier: Option<&Oid>,
    ) -> Result<Applied> {
        let (base, theirs) = (&changes.before.files, &changes.after.files);
        let depot = self.depot(&changes.before.repository, base.format())?;
        let scratch = self.scratch()?;
        let checkout = self.unfiltered(root)?;
        let sources = [depot.objects(), checkout.objects()];
        let apart =
            |git: &Git| git.with("GIT_OBJECT_DIRECTORY", scratch.path()).borrowing(&sources);
        let merger = apart(&depot.git).set("core.fsync=none");
        let writer = apart(&checkout.git).set("core.sparseCheckout=false");
        let writer = writer.with("GIT_INDEX_FILE", scratch.path().join("index"));

        let mut touched = differences(&depot.git, base, theirs)?;
        touched.extend(earlier.map_or(Ok(Vec::new()), |it| differences(&depot.git, base, it))?);
        let mut status = checkout.status()?;
        let head = match &status.head {
            Some(head) => merger.oid(&format!("rev-parse {head}^{{tree}}"), b"")?,
            None => base.format().empty_tree(),
        };
        let mut read = std::mem::take(&mut status.untracked);
        read.retain(|path| checkout.size(path).is_some_and(|size| size <= MAX_MOVED_BYTES));
        // Also those that git ignores, or takes for unchanged.
        read.extend(touched.into_iter().map(|it| it.path));
        let mut import = Import::new(&[]);
        import.tree("", &head);
        // As HEAD has them, which decides how their line ends and modes are read.
        let wanted: HashSet<_> = read.iter().map(Vec::as_slice).collect();
        let committed = merger.run(&format!("ls-tree -r -z {head}"))?;
        let is_read = |item: &&[u8]| {
            git::fields::<4>(item)
                .is_ok_and(|[.., path]| wanted.contains(path) && checkout.size(path).is_some())
        };
        writer.feed(
            "update-index -z --index-info",
            &git::listing(git::items(&committed).filter(is_read)),
        )?;
        import.edit("", &Edits::read(&checkout, &writer, &status, &read)?);
        let (_, ours) = import.run(&merger, "")?;

        let merged = match earlier {
            None => merge(&merger, base, &ours, theirs)?,
            // Puts back what was undone of the earlier turn, unless it has been built upon.
            Some(earlier) => {
                let caught_up = match merge(&merger, base, &ours, earlier)? {
                    Ok(tree) => tree,
                    Err(files) if is_partly_undone(&merger, base, &ours, earlier)? => {
                        return Err(conflict(files));
                    }
                    Err(_) => ours.clone(),
                };
                merge(&merger, earlier, &caught_up, theirs)?
            }
        };
        let merged = merged.map_err(conflict)?;
        let written = differences(&merger, &ours, &merged)?;
        let in_the_way = in_the_way(&checkout, &written);
        if !in_the_way.is_empty() {
            return Err(conflict(in_the_way));
        }
        let renamed = renames(&merger, &ours, &merged, &written)?;
        if !written.is_empty() {
            let git = &writer;
            git.run(&format!("read-tree {ours}"))?;
            // Read again, so that git refuses if one has been edited meanwhile.
            let present = written
                .iter()
                .filter(|it| it.before.is_some() && checkout.size(&it.path).is_some());
            git.feed("update-index -z --stdin", &git::listing(present.map(|it| &it.path)))?;
            git.run(&format!("read-tree -m -u --no-recurse-submodules {ours} {merged}"))?;
        }
        let arrived: HashSet<_> = renamed.values().collect();
        let name = |it: &Difference| match renamed.get(&it.path) {
            Some(new) => format!("{} => {}", git::text(&it.path), git::text(new)),
            None => git::text(&it.path),
        };
        let named = written.iter().filter(|it| !arrived.contains(&it.path));
        let (files, paths) = (written.len() - renamed.len(), named.take(MAX_NAMED_FILES).map(name));
        Ok(Applied {
            folder: checkout.root,
            files: files as u64,
            paths: paths.collect(),
            branch: None,
        })
    }

    /// Makes a branch of the worker's commits, and commits what it left uncommitted as `title`.
    pub(crate) fn branch(
        &self,
        root: &Path,
        changes: &Changes,
        name: &str,
        title: &str,
    ) -> Result<Applied> {
        let Changes { before, after, .. } = changes;
        let depot = self.depot(&before.repository, before.commit.format())?;
        let checkout = self.checkout_around(root)?;
        let full_name = format!("refs/heads/{name}");
        let named = |words| checkout.git.command(words, &[OsStr::new(&full_name)]);
        if name.starts_with('-')
            || name == "HEAD"
            || git::finish(named("check-ref-format"), b"").is_err()
        {
            return Err(Refusal::new(
                "invalid_request",
                format!("{name:?} is no name for a branch"),
            )
            .next("run `scout apply` with another --branch"));
        }
        if !checkout.git.existing([full_name.clone()])?.is_empty() {
            return Err(Refusal::new("branch_exists", format!("the branch {name} exists already"))
                .next("run `scout apply` with another --branch"));
        }
        let scratch = self.scratch()?;
        let sources = [depot.objects(), checkout.objects(), scratch.path().to_owned()];
        let mut git = checkout.git.with("GIT_OBJECT_DIRECTORY", scratch.path()).borrowing(&sources);
        if git.ask("var GIT_COMMITTER_IDENT", b"")?.code != Some(0) {
            git = git.set("user.name=Scout").set("user.email=scout@localhost");
        }
        let ((sent, _), (result, commits)) = (depot.open(before)?, depot.open(after)?);
        git.feed("index-pack --stdin", &commits)?;
        if let Some(head) = after.head.as_ref().filter(|_| !sent.secrets.is_empty()) {
            let since = before.head.as_ref().map(|it| format!(" ^{it}")).unwrap_or_default();
            let walk = format!("--literal-pathspecs rev-list -1 --full-history {head}{since} --");
            let secrets: Vec<_> = sent.secrets.iter().map(|it| OsStr::from_bytes(it)).collect();
            if !git::finish(git.command(&walk, &secrets), b"")?.is_empty() {
                return Err(Refusal::new(
                    "secret_committed",
                    "the agent committed a secret of yours",
                )
                .candidates(sent.secrets.iter().map(|path| git::text(path)))
                .next("run `scout apply` without --branch, which commits nothing"));
            }
        }
        let mut steps = vec![(&after.files, title)];
        if before.head == after.head {
            steps.insert(0, (&before.files, "Uncommitted work that was sent with the ask"));
        }
        let (mut tip, mut tree) = (after.head.clone(), result.history.tree);
        for (files, message) in steps {
            let mut import = Import::new(&[]);
            import.tree("", files);
            sent.secrets.iter().for_each(|path| import.remove(path));
            let (_, files) = import.run(&git, "")?;
            if files != std::mem::replace(&mut tree, files.clone()) {
                let parent = tip.map(|parent| format!(" -p {parent}")).unwrap_or_default();
                let commit = format!("commit-tree --no-gpg-sign {files}{parent}");
                tip = Some(git.oid(&commit, format!("{message}\n").as_bytes())?);
            }
        }
        let tip = tip.ok_or_else(|| Refusal::new("no_changes", "there is nothing to commit"))?;
        let had =
            checkout.git.existing(before.head.iter().map(Oid::to_string).chain(["HEAD".into()]))?;
        let revisions: String = had.iter().map(|commit| format!("^{commit}\n")).collect();
        let into = checkout.objects().join("pack/pack");
        let pack = checkout.git.borrowing(&sources);
        let pack = pack.command("pack-objects -q --revs --non-empty", &[into.as_os_str()]);
        git::finish(pack, format!("{tip}\n{revisions}").as_bytes()).map_err(|refusal| {
            refusal.next(
                "this clone may lack the commit that was sent; run `scout apply` without --branch",
            )
        })?;
        let create = format!("create {full_name}\0{tip}\0");
        checkout.git.feed("update-ref -z --stdin", create.as_bytes())?;
        let (files, paths) = (changes.files, changes.paths.clone());
        Ok(Applied { folder: checkout.root, files, paths, branch: Some(name.to_owned()) })
    }

    /// With the user's filters off, since returned attributes could name any of them.
    fn unfiltered(&self, root: &Path) -> Result<Checkout> {
        let Checkout { root, git } = self.checkout_around(root)?;
        let keys = git.ask(r"config -z --name-only --get-regexp ^filter\.", b"")?.output;
        let git = git::items(&keys).fold(git, |git, key| git.set(format!("{}=", git::text(key))));
        Ok(Checkout { root, git })
    }
}

/// The merged tree, or the files that conflict.
fn merge(
    git: &Git,
    base: &Oid,
    ours: &Oid,
    theirs: &Oid,
) -> Result<std::result::Result<Oid, Vec<String>>> {
    let commit = |parents: &[&Oid], tree| {
        let mut import = Import::new(parents);
        import.tree("", tree);
        import.run(git, "").map(|(commit, _)| commit)
    };
    let base = commit(&[], base)?;
    let (ours, theirs) = (commit(&[&base], ours)?, commit(&[&base], theirs)?);
    let said = git.ask(
        &format!("merge-tree --write-tree -z --name-only --no-messages {ours} {theirs}"),
        b"",
    )?;
    if said.code == Some(1) && !said.output.is_empty() {
        let names = git::items(&said.output).skip(1).map(git::text);
        // Git names a file that had to make way for a folder after the side that it came from.
        let sides = [format!("~{ours}"), format!("~{theirs}")];
        return Ok(Err(names
            .map(|name| sides.iter().fold(name, |name, side| name.replace(side, "")))
            .collect()));
    }
    let tree = git::items(&said.into_output()?).next().and_then(Oid::parse);
    tree.map(Ok).ok_or_else(git::unreadable)
}

/// Whether `ours` has a file as it was before `earlier` changed it.
fn is_partly_undone(git: &Git, base: &Oid, ours: &Oid, earlier: &Oid) -> Result<bool> {
    let changed: HashSet<_> = differences(git, base, ours)?.into_iter().map(|it| it.path).collect();
    Ok(differences(git, base, earlier)?.iter().any(|it| !changed.contains(&it.path)))
}

/// What the merge did not see and git would remove to make room, such as ignored files.
fn in_the_way(checkout: &Checkout, written: &[Difference]) -> Vec<String> {
    fn survives(root: &Path, path: &Path, removed: &HashSet<&Path>) -> bool {
        match root.join(path).symlink_metadata() {
            Ok(found) if found.is_dir() => {
                (fs::read_dir(root.join(path)).into_iter().flatten().flatten())
                    .any(|entry| survives(root, &path.join(entry.file_name()), removed))
            }
            found => found.is_ok() && !removed.contains(path),
        }
    }
    let removed = written.iter().filter(|it| it.after.is_none());
    let removed: HashSet<_> = removed.map(|it| git::path(&it.path)).collect();
    // On a file system that ignores case, a file that only changes case is in its own way.
    let folded: HashSet<_> =
        removed.iter().map(|path| path.as_os_str().to_ascii_lowercase()).collect();
    let is_blocked = |it: &&Difference| {
        let path = git::path(&it.path);
        let no_folder = |dir: &Path| {
            checkout.size(dir.as_os_str().as_bytes()).is_some() && !removed.contains(dir)
        };
        let recased =
            !removed.contains(path) && folded.contains(&path.as_os_str().to_ascii_lowercase());
        path.ancestors().skip(1).any(no_folder)
            || !recased
                && checkout.find(&it.path).is_some()
                && survives(&checkout.root, path, &removed)
    };
    let added = written.iter().filter(|it| it.before.is_none());
    let files = added.filter(|it| it.after.as_ref().is_some_and(|blob| blob.mode != SUBMODULE));
    files.filter(is_blocked).map(|it| git::text(&it.path)).collect()
}

fn conflict(mut files: Vec<String>) -> Refusal {
    files.dedup();
    Refusal::new(
        "conflict",
        "the changes conflict with yours in these files, so nothing was changed",
    )
    .candidates(files.into_iter().take(MAX_NAMED_FILES))
    .next("run `scout apply` with --branch NAME, commit your own work, then `git merge NAME`")
}
