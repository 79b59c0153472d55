//! From a checkout's status to a parcel. The work follows the number of changed files: neither
//! the checkout's index nor any unchanged file is touched.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use serde::{Deserialize, Serialize};

use super::{
    Oid, Parcel, Yard,
    depot::{Depot, durable},
    git::{self, Git},
    history::{History, contents},
    names,
    status::{Blob, Checkout, SUBMODULE, Status},
};
use crate::{Refusal, ledger::Result};

/// Below this, sending a changed file whole again costs less than looking for its last version.
const LIGHT_BYTES: u64 = 64 << 10;

/// Where in a parcel a tree of files lies. Git pairs versions of a file for deltas by the last 16
/// bytes of their paths, so those must be the same in each place.
pub(super) fn place(name: &str) -> String {
    format!("{name}/top-of-the-checkout")
}

/// All that a checkout is, apart from its files.
#[derive(Serialize, Deserialize)]
pub(super) struct State {
    pub history: History,
    pub branch: Option<String>,
    /// The full name of the ref at `history.upstream`.
    pub upstream: Option<String>,
    /// For `update-index -z --index-info`: makes the index from one that matches the files.
    pub index: Vec<u8>,
    /// For `add --intent-to-add`.
    pub intended: Vec<u8>,
    /// Secrets that were sent on request, which must not end up in a commit.
    pub secrets: Vec<Vec<u8>>,
}

/// How a checkout's files differ from HEAD. `None` is a file that is gone.
#[derive(Default)]
pub(super) struct Edits {
    pub files: BTreeMap<Vec<u8>, Option<Blob>>,
    /// Names that git does not take, such as `.GIT/config`.
    pub rejected: Vec<Vec<u8>>,
}

/// What a parcel is made of.
pub(super) struct Makings<'a> {
    pub checkout: &'a Checkout,
    pub status: &'a Status,
    /// The untracked files that go along.
    pub untracked: &'a [Vec<u8>],
    /// A parcel with the same history, and then any other that this one follows from.
    pub parents: &'a [&'a Oid],
    /// Its `index` and `intended` are filled in.
    pub state: State,
}

impl Yard {
    /// The parcel is on disk when this returns. `inspect` sees an index of the files that were read.
    pub(super) fn capture(
        &self,
        depot: &Depot,
        makings: Makings,
        inspect: impl FnOnce(&Git) -> Result<()> + Send,
    ) -> Result<(Parcel, Edits)> {
        let Makings { checkout, status, untracked, parents, mut state } = makings;
        let staged = status.entries.iter().filter(|entry| entry.staged);
        let staged = staged.flat_map(|entry| &entry.index).map(|(_, blob)| blob);
        let staged = staged.filter(|blob| blob.mode != SUBMODULE).map(|blob| &blob.oid);
        depot.take_blobs(staged.collect(), &checkout.objects())?;
        let scratch = self.scratch()?;
        let git = durable(checkout.git.with("GIT_OBJECT_DIRECTORY", depot.objects()))
            .with("GIT_INDEX_FILE", scratch.path().join("index"));
        let edits = Edits::read(checkout, &git, status, untracked)?;

        let mut import = Import::new(parents);
        import.remove(b"staged");
        import.tree(&place("work"), &state.history.tree);
        import.edit(&(place("work") + "/"), &edits);
        let unstaged = || status.entries.iter().filter(|entry| entry.unstaged);
        for path in unstaged().map(|entry| &entry.path).chain(untracked) {
            state.index.extend(Blob::removal(&state.history.tree, path));
        }
        for entry in unstaged() {
            for (stage, blob) in &entry.index {
                state.index.extend(blob.record(*stage, &entry.path));
                if entry.staged && blob.mode != SUBMODULE {
                    let plain = Blob { mode: "100644".into(), oid: blob.oid.clone() };
                    import.blob(format!("staged/{}", blob.oid).as_bytes(), &plain);
                }
            }
        }
        state.intended = git::listing(unstaged().filter(|it| it.intended).map(|it| &it.path));
        import.file("state", &postcard::to_stdvec(&state).map_err(std::io::Error::other)?);
        let ((), (commit, files)) =
            git::both(|| inspect(&git), || self.import(depot, import, &place("work")))?;
        depot.settle(edits.files.values().flatten().map(|blob| &blob.oid))?;
        let parent = *parents.last().ok_or_else(git::unreadable)?;
        depot.remember(&[&commit, parent])?;
        let bytes: u64 = edits.files.keys().filter_map(|path| checkout.size(path)).sum();
        let parcel = Parcel {
            repository: depot.id.clone(),
            parent: parent.clone(),
            head: state.history.head,
            light: parents.len() == 1 && bytes < LIGHT_BYTES,
            commit,
            files,
        };
        Ok((parcel, edits))
    }

    /// Runs it apart and moves its pack in, since two that make the same pack in one place fail.
    pub(super) fn import(&self, depot: &Depot, import: Import, path: &str) -> Result<(Oid, Oid)> {
        let scratch = self.scratch()?;
        let git = depot.git.with("GIT_OBJECT_DIRECTORY", scratch.path());
        let made = import.run(&git.borrowing(&[depot.objects()]), path)?;
        let (from, to) = (scratch.path().join("pack"), depot.objects().join("pack"));
        for ending in [".pack", ".idx"] {
            let mut files = names(&from).filter(|name| name.ends_with(ending));
            files.try_for_each(|name| fs::rename(from.join(&name), to.join(&name)))?;
        }
        Ok(made)
    }
}

impl Depot {
    /// A parcel's state, and its pack of commits.
    pub(super) fn open(&self, parcel: &Parcel) -> Result<(State, Vec<u8>)> {
        let names = format!("{0}:state\n{0}:commits\n", parcel.commit);
        let output = self.git.feed("cat-file --batch", names.as_bytes())?;
        let [state, commits] = contents(&output)?[..] else { return Err(git::unreadable()) };
        let state = postcard::from_bytes(state).map_err(|_| {
            Refusal::new("code_lost", "the code was packed in a way that this node cannot read")
                .next("run the same release of Scout on both nodes")
        })?;
        Ok((state, commits.to_vec()))
    }
}

impl Edits {
    /// Stores the changed files as `git add` would. `git` must have an index of its own.
    pub(super) fn read(
        checkout: &Checkout,
        git: &Git,
        status: &Status,
        untracked: &[Vec<u8>],
    ) -> Result<Self> {
        let (mut edits, mut unread, mut seed) = (Self::default(), BTreeSet::new(), Vec::new());
        for entry in &status.entries {
            let known = entry.index.last().map(|(_, blob)| blob);
            edits.files.insert(entry.path.clone(), known.filter(|_| !entry.unstaged).cloned());
            if entry.unstaged && checkout.size(&entry.path).is_some() {
                unread.insert(&entry.path[..]);
                // What the index has decides how line ends and modes are read.
                seed.extend(known.into_iter().flat_map(|blob| blob.record(0, &entry.path)));
            }
        }
        let present = untracked.iter().filter(|path| checkout.size(path).is_some());
        unread.extend(present.map(Vec::as_slice));
        if unread.is_empty() {
            return Ok(edits);
        }
        if !seed.is_empty() {
            git.feed("update-index -z --index-info", &seed)?;
        }
        git.feed("update-index --add --remove -z --stdin", &git::listing(&unread))?;
        for item in git::items(&git.run("ls-files --stage -z")?) {
            let [mode, oid, _, path] = git::fields(item)?;
            unread.remove(path);
            edits.files.insert(path.to_vec(), Blob::new(mode, oid));
        }
        let rejected = unread.into_iter().filter(|path| checkout.size(path).is_some());
        edits.rejected.extend(rejected.map(<[u8]>::to_vec));
        Ok(edits)
    }
}

/// One commit for `git fast-import`, which changes a tree without listing what stays the same.
pub(super) struct Import(Vec<u8>);

impl Import {
    /// Its tree starts as that of the first parent. The same content always gives the same id.
    pub(super) fn new(parents: &[&Oid]) -> Self {
        let mut script =
            "commit refs/import\nmark :1\ncommitter Scout <> 0 +0000\ndata 0\n".to_owned();
        for (at, parent) in parents.iter().enumerate() {
            script += &format!("{} {parent}\n", if at == 0 { "from" } else { "merge" });
        }
        Self(script.into_bytes())
    }

    pub(super) fn tree(&mut self, path: &str, tree: &Oid) {
        self.blob(path.as_bytes(), &Blob { mode: "040000".into(), oid: tree.clone() });
    }

    pub(super) fn file(&mut self, path: &str, content: &[u8]) {
        self.0.extend(format!("M 100644 inline {path}\ndata {}\n", content.len()).bytes());
        self.0.extend(content);
        self.0.push(b'\n');
    }

    pub(super) fn remove(&mut self, path: &[u8]) {
        self.0.extend([b"D ", &git::quote(path)[..], b"\n"].concat());
    }

    /// Removals come first, since a folder may take a file's place.
    pub(super) fn edit(&mut self, folder: &str, edits: &Edits) {
        let inside = |path: &[u8]| [folder.as_bytes(), path].concat();
        for (path, _) in edits.files.iter().filter(|(_, blob)| blob.is_none()) {
            self.remove(&inside(path));
        }
        for (path, blob) in &edits.files {
            blob.iter().for_each(|blob| self.blob(&inside(path), blob));
        }
    }

    fn blob(&mut self, path: &[u8], Blob { mode, oid }: &Blob) {
        self.0.extend([format!("M {mode} {oid} ").as_bytes(), &git::quote(path), b"\n"].concat());
    }

    /// The commit, and its tree at `path`. No ref is left.
    pub(super) fn run(mut self, git: &Git, path: &str) -> Result<(Oid, Oid)> {
        self.0.extend(
            format!("\nget-mark :1\nls :1 \"{path}\"\nreset refs/import\n\ndone\n").bytes(),
        );
        // Two files that differ only in case are two files, wherever this runs.
        let git = git.clone().set("fastimport.unpackLimit=0").set("core.ignoreCase=false");
        let output = git.feed("fast-import --quiet --done", &self.0)?;
        let mut lines = git::lines(&output);
        let commit = lines.next().and_then(Oid::parse).ok_or_else(git::unreadable)?;
        let listed = lines.next().and_then(|line| Oid::parse(git::fields::<4>(line).ok()?[2]));
        let tree = listed.unwrap_or_else(|| commit.format().empty_tree());
        Ok((commit, tree))
    }
}
