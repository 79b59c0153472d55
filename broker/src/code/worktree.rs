//! The checkout that a session works in. It is a repository of its own that borrows the depot's
//! objects, so nothing that its worker does to branches or settings reaches another.

use std::{
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    time::SystemTime,
};

use serde::{Deserialize, Serialize};

use super::{
    Changes, Oid, Parcel, RepositoryId, Yard,
    capture::{Makings, State},
    depot::sync,
    diff::{differences, renames},
    git::{self, both},
    git_dir::{ATTRIBUTES, is_at_rest, other_refs, write_git_dir},
    hidden::note_first_index,
    history::Tips,
    names, replace,
    reuse::{Stamp, is_plain, stamp},
    status::{Checkout, SUBMODULE, Status},
    writeback,
};
use crate::{Refusal, SessionId, ids, ledger::Result};

/// A link that tells the checkout from whatever its worker puts beside it. No project has a dot.
const OWN_CHECKOUT: &str = "own.link";
/// A file beside a checkout that holds work which has not come home and will not by itself.
const STRANDED: &str = "stranded";
/// Beside a checkout: the session's earlier worktree, which a power cut may have damaged.
const SET_ASIDE: &str = "before.restart";
const MAX_NAMED_PATHS: usize = 50;

/// `worktrees/SESSION/` holds the checkout, under the project's name, and a note on it.
#[derive(Clone, Debug)]
pub(crate) struct Worktree {
    pub session: SessionId,
    repository: RepositoryId,
    dir: PathBuf,
}

/// Written when a turn's changes have been taken.
#[derive(Serialize, Deserialize)]
struct Note {
    parcel: Oid,
    head_tree: Oid,
    /// What `git status` said, and the time just before.
    status: Vec<u8>,
    time: Stamp,
    fingerprint: Vec<u8>,
    /// Its parcel brings back all of it: there are no ignored files, other branches or the like.
    plain: bool,
}

impl Yard {
    pub(crate) fn worktree(&self, repository: &RepositoryId, session: &SessionId) -> Worktree {
        let dir = self.repository_dir(repository).join("worktrees").join(session.as_str());
        Worktree { session: session.clone(), repository: repository.clone(), dir }
    }

    pub(crate) fn worktrees(&self, repository: &RepositoryId) -> Vec<Worktree> {
        let sessions = names(&self.repository_dir(repository).join("worktrees"));
        sessions
            .filter_map(|name| Some(self.worktree(repository, &SessionId::parse(&name)?)))
            .collect()
    }

    pub(super) fn all_worktrees(&self) -> impl Iterator<Item = Worktree> {
        self.repositories().into_iter().flat_map(|id| self.worktrees(&id))
    }

    /// Makes the worktree hold `parcel`, out of `spare` if that is as its last turn left it. It
    /// appears whole or not at all.
    pub(crate) fn set_up(
        &self,
        worktree: &Worktree,
        name: &str,
        parcel: &Parcel,
        spare: Option<&Worktree>,
    ) -> Result<()> {
        let depot = self.depot(&parcel.repository, parcel.commit.format())?;
        let scratch = self.scratch()?;
        let (draft, old_git) = (scratch.path().join("draft"), scratch.path().join("old"));
        let root = draft.join(name);
        fs::create_dir(&draft)?;
        symlink(name, draft.join(OWN_CHECKOUT))?;
        let compare = || {
            let Some(note) = spare.and_then(Worktree::note) else { return Ok(Vec::new()) };
            differences(&depot.git, &note.head_tree, &parcel.files)
        };
        let read = || Ok((depot.open(parcel)?, compare()?));
        let unchanged = || Ok(spare.and_then(|spare| Some((spare, self.unchanged(spare)?))));
        let (((state, commits), wanted), spare) = both(read, unchanged)?;
        if let Some((spare, (old, _))) = &spare {
            fs::rename(&spare.dir, scratch.path().join("spare"))?;
            let old_name = old.root.file_name().unwrap_or_default();
            fs::rename(scratch.path().join("spare").join(old_name), &root)?;
            fs::rename(root.join(".git"), &old_git)?;
        }
        write_git_dir(&root.join(".git"), &depot, &state)?;
        let checkout = self.checkout(&root)?;
        let check_out = || {
            match spare {
                Some((_, (_, status))) => {
                    fs::rename(old_git.join("index"), root.join(".git/index"))?;
                    checkout.switch(&status, wanted, &parcel.files, &state)?;
                }
                None => checkout.check_out(&parcel.files, &state)?,
            }
            if !state.intended.is_empty() {
                let add =
                    "--literal-pathspecs add -f -N --pathspec-from-file=- --pathspec-file-nul";
                checkout.git.feed(add, &state.intended)?;
            }
            Ok(())
        };
        // Until its commits are there, HEAD names nothing, which none of that minds.
        both(|| checkout.git.feed("index-pack --stdin", &commits), check_out)?;
        note_first_index(&root);
        self.note_writes(&draft)?;
        worktree.replace_with(&draft)?;
        self.sync_soon();
        Ok(())
    }

    /// Takes what the worker has made of `sent` into the depot.
    pub(crate) fn collect(&self, worktree: &Worktree, sent: &Parcel) -> Result<Changes> {
        let changes = self.take_changes(worktree, sent);
        if changes.is_err() {
            worktree.set_stranded(true)?;
        }
        self.sync_soon();
        changes
    }

    fn take_changes(&self, worktree: &Worktree, sent: &Parcel) -> Result<Changes> {
        let depot = self.depot(&sent.repository, sent.commit.format())?;
        let gone = || Refusal::new("code_lost", "the worktree is gone");
        let checkout = self.checkout(&worktree.root().ok_or_else(gone)?)?;
        // The worker could have changed it.
        let attributes = checkout.root.join(".git/info/attributes");
        fs::create_dir_all(attributes.with_file_name(""))?;
        fs::write(&attributes, ATTRIBUTES)?;
        let time = stamp(&attributes.metadata()?);
        let ((was, _), status) = both(|| depot.open(sent), || self.true_status(&checkout))?;
        self.check_weight(&checkout, &status)?;
        let tips = Tips { head: status.head.as_ref(), upstream: was.history.upstream.as_ref() };
        let moved =
            (status.head != sent.head).then(|| self.base_to_return(&checkout, &depot, tips));
        let base = moved.transpose()?;
        let history = base.as_ref().map_or(&was.history, |base| &base.history);
        let parents: Vec<_> = base.iter().map(|base| &base.commit).chain([&sent.commit]).collect();
        let (mut left, mut untracked): (Vec<_>, Vec<_>) =
            status.untracked.iter().cloned().partition(|path| path.ends_with(b"/"));
        let capture = |untracked: &[Vec<u8>]| -> Result<_> {
            let state = State {
                history: history.clone(),
                branch: status.branch.clone(),
                upstream: was.upstream.clone(),
                index: Vec::new(),
                intended: Vec::new(),
                secrets: Vec::new(),
            };
            let (checkout, status, parents) = (&checkout, &status, &parents[..]);
            let makings = Makings { checkout, status, untracked, parents, state };
            let (after, edits) = self.capture(&depot, makings, |_| Ok(()))?;
            Ok((differences(&depot.git, &sent.files, &after.files)?, after, edits.rejected))
        };
        let (mut changed, mut after, mut rejected) = capture(&untracked)?;
        // A file that was sent and that git now ignores has not been deleted.
        let hidden =
            changed.iter().filter(|it| it.after.is_none() && checkout.size(&it.path).is_some());
        let hidden: Vec<_> = hidden.map(|it| it.path.clone()).collect();
        if !hidden.is_empty() {
            untracked.extend(hidden);
            (changed, after, rejected) = capture(&untracked)?;
        }
        let linked =
            changed.iter().filter(|it| it.after.as_ref().is_some_and(|it| it.mode == SUBMODULE));
        left.extend(linked.map(|it| it.path.clone()).chain(rejected));
        let (only_usual_refs, other_work) = other_refs(&checkout, &status, &was)?;
        left.extend(other_work.into_iter().chain(worktree.siblings(&checkout.root)));
        worktree.set_stranded(!left.is_empty())?;
        let note = Note {
            parcel: after.commit.clone(),
            head_tree: history.tree.clone(),
            fingerprint: checkout.fingerprint(&status),
            plain: only_usual_refs
                && is_at_rest(&checkout)
                && !status.has_ignored
                && !status.has_hidden,
            status: status.listing.clone(),
            time,
        };
        replace(&worktree.note_file(), &postcard::to_stdvec(&note).map_err(io::Error::other)?)?;
        self.note_writes(&worktree.dir)?;
        let renamed = renames(&depot.git, &sent.files, &after.files, &changed)?;
        changed.retain(|it| !renamed.contains_key(&it.path));
        let named = |paths: &mut dyn Iterator<Item = &Vec<u8>>| {
            paths.take(MAX_NAMED_PATHS).map(|path| git::text(path)).collect()
        };
        Ok(Changes {
            before: sent.clone(),
            after,
            files: changed.len() as u64,
            paths: named(&mut changed.iter().map(|it| &it.path)),
            left: named(&mut left.iter()),
        })
    }

    /// Does the slowest step of taking over `spare` ahead of time.
    pub(crate) fn look_over(&self, spare: &Worktree) -> Result<()> {
        if let Some((root, note)) = spare.root().zip(spare.note()) {
            self.is_untouched(&root, note.time);
        }
        Ok(())
    }

    /// Removes the worktree, unless somebody has changed it since its last turn.
    pub(crate) fn remove(&self, worktree: &Worktree) -> Result<bool> {
        let removable = worktree.root().is_none() || self.unchanged(worktree).is_some();
        if removable {
            fs::rename(&worktree.dir, self.scratch()?.path().join("old"))?;
        }
        Ok(removable)
    }

    /// A worktree that turns out to be changed is kept from then on.
    fn unchanged(&self, worktree: &Worktree) -> Option<(Checkout, Status)> {
        let (note, checkout) = (worktree.note()?, self.checkout(&worktree.root()?).ok()?);
        if note.plain && self.is_untouched(&checkout.root, note.time) {
            return Some((checkout, Status::read(note.status).ok()?));
        }
        let status = self.true_status(&checkout).ok()?;
        let unchanged = checkout.fingerprint(&status) == note.fingerprint;
        worktree.set_stranded(!unchanged).ok()?;
        unchanged.then_some((checkout, status))
    }

    pub(super) fn checkout(&self, root: &Path) -> Result<Checkout> {
        let git = self.sealed_git(root, &root.join(".git"))?.with("GIT_WORK_TREE", root);
        Ok(Checkout {
            root: root.to_owned(),
            git: git.set("core.fsync=none").set("index.skipHash=true").set("checkout.workers=0"),
        })
    }
}

impl Worktree {
    /// The top of its checkout, if it has been set up.
    pub(crate) fn root(&self) -> Option<PathBuf> {
        let root = self.dir.join(fs::read_link(self.dir.join(OWN_CHECKOUT)).ok()?);
        root.join(".git").is_dir().then_some(root)
    }

    /// Clones and worktrees that its worker made beside the checkout, and one that was set aside.
    fn siblings(&self, root: &Path) -> Vec<Vec<u8>> {
        let is_other = |name: &String| {
            let dir = self.dir.join(name);
            name == SET_ASIDE || name != OWN_CHECKOUT && dir != root && dir.join(".git").exists()
        };
        names(&self.dir).filter(is_other).map(|name| format!("../{name}/").into()).collect()
    }

    pub(crate) fn dir(&self) -> &Path {
        &self.dir
    }

    /// One that a power cut may have damaged does not count, so it is set up again.
    pub(crate) fn is_set_up(&self) -> bool {
        let was_set_up = || self.dir.join(OWN_CHECKOUT).is_symlink();
        self.dir.exists() && !(writeback::is_doubtful(&self.dir) && was_set_up())
    }

    /// What was there is kept, since its worker's edits cannot be told from the damage.
    fn replace_with(&self, draft: &Path) -> io::Result<()> {
        fs::create_dir_all(self.dir.parent().unwrap_or(&self.dir))?;
        if !self.dir.exists() {
            return fs::rename(draft, &self.dir);
        }
        // Never inside the draft, which a crash would throw away.
        let old = self.dir.with_extension(format!("{:x}", ids::random()));
        fs::rename(&self.dir, &old)?;
        fs::rename(draft, &self.dir)?;
        fs::rename(old, self.dir.join(SET_ASIDE))
    }

    pub(crate) fn repository(&self) -> &RepositoryId {
        &self.repository
    }

    /// Where the worker starts. Neither the name nor a link in the tree can lead elsewhere.
    pub(crate) fn folder(&self, subfolder: &str) -> Result<PathBuf> {
        let inside = || {
            let root = self.root()?.canonicalize().ok()?;
            let folder = root.join(subfolder);
            (is_plain(subfolder.as_ref()) && folder.canonicalize().ok()? == folder)
                .then(|| folder.components().collect())
        };
        inside().ok_or_else(|| {
            Refusal::new("session_lost", format!("its worktree has no folder {subfolder:?}"))
                .next("send the code again with `scout ask --project DIR --on NODE`")
        })
    }

    /// When its last turn ended, if the depot has all the work that it then held.
    pub(crate) fn collected_at(&self) -> Option<SystemTime> {
        self.note_file().metadata().ok()?.modified().ok().filter(|_| !self.is_stranded())
    }

    /// Whether another session could have its files, and this one would notice no difference.
    pub(crate) fn is_plain(&self) -> bool {
        let has_index = || self.root().is_some_and(|root| root.join(".git/index").exists());
        !self.is_stranded()
            && self.note().is_some_and(|note| note.plain)
            && has_index()
            && self.is_set_up()
    }

    /// What its last turn left in it.
    pub(crate) fn parcel(&self) -> Option<Oid> {
        self.note().map(|note| note.parcel)
    }

    pub(super) fn is_stranded(&self) -> bool {
        self.dir.join(STRANDED).exists()
    }

    fn set_stranded(&self, stranded: bool) -> Result<()> {
        let mark = self.dir.join(STRANDED);
        if stranded {
            fs::write(mark, "")?;
            sync(&self.dir)?;
        } else if mark.exists() {
            fs::remove_file(mark)?;
        }
        Ok(())
    }

    fn note(&self) -> Option<Note> {
        postcard::from_bytes(&fs::read(self.note_file()).ok()?).ok()
    }

    fn note_file(&self) -> PathBuf {
        self.dir.join("last.turn")
    }
}
