//! One pass of `git status` over a checkout, which is all that ever looks at every file.

use std::{
    fs::Metadata,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use ring::digest;

use super::{
    Oid,
    git::{self, Git},
};
use crate::{ledger::Result, projects::checkouts};

pub(super) const SUBMODULE: &str = "160000";
const STATUS: &str =
    "status --porcelain=v2 -z --branch -uall --no-renames --ignore-submodules=dirty --ahead-behind";

/// A folder with files, an index and a HEAD.
pub(super) struct Checkout {
    pub root: PathBuf,
    pub git: Git,
}

#[derive(Default)]
pub(super) struct Status {
    pub head: Option<Oid>,
    pub branch: Option<String>,
    /// Commits between HEAD and its upstream, both ways, if it has one.
    pub distance: Option<u64>,
    pub entries: Vec<Entry>,
    /// A nested repository ends in a slash.
    pub untracked: Vec<Vec<u8>>,
    pub has_ignored: bool,
    /// The index tells git not to look at some files.
    pub has_hidden: bool,
    pub listing: Vec<u8>,
}

/// A tracked path that differs between HEAD, the index and the files.
pub(super) struct Entry {
    pub path: Vec<u8>,
    /// What HEAD has. Not known during a conflict.
    pub committed: Option<Blob>,
    /// With their stages: none if it is not in the index, and several during a conflict.
    pub index: Vec<(u8, Blob)>,
    /// The index differs from HEAD.
    pub staged: bool,
    /// The file differs from the index.
    pub unstaged: bool,
    /// After `git add --intent-to-add`.
    pub intended: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Blob {
    pub mode: String,
    pub oid: Oid,
}

impl Checkout {
    pub(super) fn status(&self) -> Result<Status> {
        let listing =
            git::finish_unless(self.git.command(STATUS, &[]), "could not open directory")?;
        Status::read(listing)
    }

    pub(super) fn status_with_ignored(&self) -> Result<Status> {
        Status::read(self.git.run(&format!("{STATUS} --ignored=matching"))?)
    }

    pub(super) fn objects(&self) -> PathBuf {
        checkouts::common_dir(&self.root).join("objects")
    }

    /// What is at `path`, unless the way there leads through a link.
    pub(super) fn find(&self, path: &[u8]) -> Option<Metadata> {
        let is_folder =
            |dir: &Path| self.root.join(dir).symlink_metadata().is_ok_and(|m| m.is_dir());
        let mut way = git::path(path).ancestors().skip(1);
        way.all(is_folder).then(|| self.root.join(git::path(path)).symlink_metadata().ok())?
    }

    /// The size of a file or a link.
    pub(super) fn size(&self, path: &[u8]) -> Option<u64> {
        self.find(path).filter(|found| found.is_file() || found.is_symlink()).map(|file| file.len())
    }

    /// Differs once anything in the checkout does.
    pub(super) fn fingerprint(&self, status: &Status) -> Vec<u8> {
        let mut all = digest::Context::new(&digest::SHA256);
        all.update(&status.listing);
        all.update(&[status.has_hidden.into()]);
        // A stash, or a commit on another branch, leaves the status as it was.
        let refs = [".git/logs/HEAD", ".git/packed-refs", ".git/refs/stash", ".git/refs/heads"];
        let paths = status.entries.iter().map(|entry| &entry.path).chain(&status.untracked);
        for path in paths.map(Vec::as_slice).chain(refs.map(str::as_bytes)) {
            let stamp = self.find(path).map(|m| (m.ino(), m.len(), m.ctime(), m.ctime_nsec()));
            all.update(format!("{stamp:?}").as_bytes());
        }
        all.finish().as_ref().to_vec()
    }
}

impl Status {
    pub(super) fn read(listing: Vec<u8>) -> Result<Self> {
        let mut status = Self::default();
        for item in git::items(&listing) {
            match item[0] {
                b'#' => status.read_header(git::fields(item)?),
                b'1' => {
                    let [_, state, _, old_mode, mode, _, old_oid, oid, path] = git::fields(item)?;
                    status.entries.push(Entry {
                        path: path.to_vec(),
                        committed: Blob::new(old_mode, old_oid),
                        index: Blob::new(mode, oid).map(|blob| (0, blob)).into_iter().collect(),
                        staged: !state.starts_with(b"."),
                        unstaged: !state.ends_with(b"."),
                        intended: state == b".A",
                    });
                }
                b'u' => {
                    let [_, _, _, m1, m2, m3, _, o1, o2, o3, path] = git::fields(item)?;
                    let stages = (1..).zip([(m1, o1), (m2, o2), (m3, o3)]);
                    let index =
                        stages.filter_map(|(n, (mode, oid))| Some((n, Blob::new(mode, oid)?)));
                    let (path, index) = (path.to_vec(), index.collect());
                    let (staged, unstaged, intended) = (true, true, false);
                    status.entries.push(Entry {
                        path,
                        committed: None,
                        index,
                        staged,
                        unstaged,
                        intended,
                    });
                }
                b'?' => status.untracked.push(git::fields::<2>(item)?[1].to_vec()),
                b'!' => status.has_ignored = true,
                _ => return Err(git::unreadable()),
            }
        }
        Ok(Self { listing, ..status })
    }

    fn read_header(&mut self, [_, name, value]: [&[u8]; 3]) {
        match name {
            b"branch.oid" => self.head = Oid::parse(value),
            b"branch.head" if value != b"(detached)" => self.branch = Some(git::text(value)),
            b"branch.ab" => {
                let counts = git::text(value);
                let count = |word: &str| word.trim_start_matches(['+', '-']).parse::<u64>().ok();
                self.distance = counts.split(' ').map(count).sum();
            }
            _ => {}
        }
    }
}

impl Blob {
    /// `None` for the zeros that stand for no entry.
    pub(super) fn new(mode: &[u8], oid: &[u8]) -> Option<Self> {
        let oid = Oid::parse(oid).filter(|_| mode != b"000000")?;
        Some(Self { mode: git::text(mode), oid })
    }

    /// The record that takes `path` out of an index whose ids are as long as `like`.
    pub(super) fn removal(like: &Oid, path: &[u8]) -> Vec<u8> {
        [b"0 ", "0".repeat(like.as_str().len()).as_bytes(), b"\t", path, b"\0"].concat()
    }

    /// A record of `update-index -z --index-info`.
    pub(super) fn record(&self, stage: u8, path: &[u8]) -> Vec<u8> {
        [format!("{} {} {stage}\t", self.mode, self.oid).as_bytes(), path, b"\0"].concat()
    }
}
