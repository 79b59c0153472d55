//! The names under which code is known to flights and sessions. Those that cross the mesh do so as
//! postcard, so their fields are frozen.

use std::{fmt, path::PathBuf};

use data_encoding::HEXLOWER;
use ring::digest;
use serde::{Deserialize, Serialize};

use crate::{FlightId, ids::is_hex};

/// A git object's id.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Oid(String);

/// The same for every clone of a repository, since it is made from the first commit.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct RepositoryId(String);

/// A checkout at one moment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parcel {
    pub repository: RepositoryId,
    pub commit: Oid,
    /// The parcel that it was made from, which a receiver often has.
    pub parent: Oid,
    /// The tree of its files.
    pub files: Oid,
    /// The checkout's HEAD, unless it had no commit.
    pub head: Option<Oid>,
    /// So little differs from the parent that no better base is worth looking for.
    pub light: bool,
}

/// The code that goes with an ask.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Snapshot {
    pub parcel: Parcel,
    /// Where in the tree the worker starts. Empty for its top.
    pub subfolder: String,
    /// Ancestors of HEAD at growing distances, by which another clone is recognised.
    pub landmarks: Vec<Oid>,
    /// How many files differ from HEAD.
    pub uncommitted: u64,
}

/// What a session's worker has changed since the snapshot, over all its turns.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Changes {
    pub before: Parcel,
    pub after: Parcel,
    pub files: u64,
    /// The first of those files, a renamed one by its new path.
    pub paths: Vec<String>,
    /// What cannot travel and so stays in the worktree, such as a stash or a nested repository.
    pub left: Vec<String>,
}

/// Where a snapshot was taken. Only the asker knows.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    pub root: PathBuf,
    /// New files that look like secrets, and stayed.
    pub withheld: Vec<String>,
}

/// The code of a session that has a worktree of its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tree {
    pub snapshot: Snapshot,
    /// On the asker's node.
    pub source: Option<Source>,
    /// On the asker's node: when the turn that was last applied was asked for, its files, and the
    /// checkout that got them.
    pub applied: Option<(u64, Oid, PathBuf)>,
    /// On the executor: the worktree as the last turn left it.
    pub latest: Option<Parcel>,
    /// On the executor: the turn whose changes are not known to have come home.
    pub awaited: Option<FlightId>,
}

impl Tree {
    pub(crate) fn new(snapshot: Snapshot) -> Self {
        Self { snapshot, source: None, applied: None, latest: None, awaited: None }
    }

    pub(crate) fn current(&self) -> &Parcel {
        self.latest.as_ref().unwrap_or(&self.snapshot.parcel)
    }
}

impl Changes {
    /// Whether there is nothing to bring home.
    pub fn is_empty(&self) -> bool {
        self.files == 0 && self.before.head == self.after.head
    }
}

impl Oid {
    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        String::from_utf8_lossy(bytes.trim_ascii()).into_owned().try_into().ok()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(super) fn format(&self) -> Format {
        if self.0.len() == 40 { Format::Sha1 } else { Format::Sha256 }
    }
}

impl RepositoryId {
    pub(super) fn of(mark: &[u8]) -> Self {
        Self(HEXLOWER.encode(&digest::digest(&digest::SHA256, mark).as_ref()[..8]))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// The hash that names a repository's objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Sha1,
    Sha256,
}

impl Format {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Sha1 => "sha1",
            Self::Sha256 => "sha256",
        }
    }

    pub(super) fn empty_tree(self) -> Oid {
        let hash = match self {
            Self::Sha1 => &digest::SHA1_FOR_LEGACY_USE_ONLY,
            Self::Sha256 => &digest::SHA256,
        };
        Oid(HEXLOWER.encode(digest::digest(hash, b"tree 0\0").as_ref()))
    }
}

impl TryFrom<String> for Oid {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let sound = is_hex(&text, 40..=40) || is_hex(&text, 64..=64);
        sound.then_some(Self(text)).ok_or("no git object's id")
    }
}

impl TryFrom<String> for RepositoryId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        is_hex(&text, 16..=16).then_some(Self(text)).ok_or("no repository's id")
    }
}

impl fmt::Display for Oid {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
