//! A parcel between two depots: a pack of what the receiver lacks, kept in a file at both ends so
//! that a broken transfer goes on where it stopped.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use data_encoding::HEXLOWER;
use serde::{Deserialize, Serialize};

use super::{
    Oid, Parcel, Snapshot, Yard,
    capture::{Import, place},
    git, names,
};
use crate::{FlightId, Refusal, ledger::Result, projects::checkouts};

const MAX_HAD: usize = 64;
/// Keeps the list of their folders within what a variable may hold.
const CHECKOUTS_AT_ONCE: usize = 256;
/// Old repositories have trees with odd modes, which harm nobody.
const CHECKED: &str =
    "index-pack --stdin --fix-thin --strict=zeroPaddedFilemode=ignore,badFilemode=ignore";

/// Asks for the parcel of a flight: its snapshot, or its changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Want {
    pub flight: FlightId,
    /// Parcels and trees that the receiver has whole.
    pub had: Vec<Oid>,
    /// The tag of a pack whose transfer broke off, and how much of it arrived.
    pub resume: Option<(u64, u64)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Offer {
    /// Pieces follow, from `offset` to `length`.
    Pack {
        tag: u64,
        length: u64,
        offset: u64,
    },
    /// Ask again in a while.
    Later,
    Never(String),
}

impl Yard {
    /// `None` if the parcel is here already. A depot with nothing in it first takes what it can
    /// from this node's own `checkouts`.
    pub(crate) fn want(
        &self,
        flight: FlightId,
        parcel: &Parcel,
        landmarks: &[Oid],
        checkouts: &[PathBuf],
    ) -> Result<Option<Want>> {
        let depot = self.depot(&parcel.repository, parcel.commit.format())?;
        let mut had = depot.recent();
        if had.contains(&parcel.commit) {
            return Ok(None);
        }
        if had.is_empty()
            && let Some((tree, from)) = self.nearest_tree(parcel, landmarks, checkouts)?
            && depot.take(&tree, &from).is_ok()
        {
            self.import(&depot, pose_as_parcel(&tree), "")?;
            depot.remember(&[&tree])?;
            had.push(tree);
        }
        if !had.contains(&parcel.parent) {
            had.extend(depot.git.existing([parcel.parent.to_string()])?);
        }
        let resume =
            self.arrivals(&flight).find_map(|(tag, file)| Some((tag, file.metadata().ok()?.len())));
        Ok(Some(Want { flight, had, resume }))
    }

    /// Whether much of a snapshot is on this node, in a depot or in one of `checkouts`.
    pub(crate) fn knows(&self, snapshot: &Snapshot, checkouts: &[PathBuf]) -> Result<bool> {
        let Snapshot { parcel, landmarks, .. } = snapshot;
        Ok(!self.recent(&parcel.repository).is_empty()
            || self.nearest_tree(parcel, landmarks, checkouts)?.is_some())
    }

    /// Packs what `want` lacks. The checkout at `source`, if it is still there, may know trees
    /// that the receiver has and the depot does not.
    pub(crate) fn offer(
        &self,
        want: &Want,
        parcel: &Parcel,
        source: Option<&Path>,
    ) -> Result<(Offer, File)> {
        let file = self.departure(&want.flight);
        let resumed = |pack: File| -> Result<_> {
            let (length, mut tag) = (pack.metadata()?.len(), [0; 8]);
            // A pack ends in its own checksum.
            pack.read_exact_at(&mut tag, length.saturating_sub(8))?;
            let tag = u64::from_be_bytes(tag);
            let offset =
                want.resume.filter(|&(old, at)| old == tag && at <= length).map_or(0, |it| it.1);
            Ok((Offer::Pack { tag, length, offset }, pack))
        };
        if let Ok(kept @ (Offer::Pack { offset: 1.., .. }, _)) =
            File::open(&file).map_err(Into::into).and_then(resumed)
        {
            return Ok(kept);
        }
        let depot = self.depot(&parcel.repository, parcel.commit.format())?;
        let (mut git, scratch) = (depot.git.clone(), self.scratch()?);
        let mut words = "pack-objects -q --stdout --revs --thin --delta-base-offset".to_owned();
        let mut revisions = format!("{}\n", parcel.commit);
        if parcel.light && want.had.contains(&parcel.parent) {
            revisions += &format!("^{}\n", parcel.parent);
        } else {
            let objects = source.map(|root| checkouts::common_dir(root).join("objects"));
            let sources: Vec<_> =
                objects.filter(|dir| dir.exists()).into_iter().chain([depot.objects()]).collect();
            git = git
                .with("GIT_OBJECT_DIRECTORY", scratch.path())
                .borrowing(&sources)
                .set("core.fsync=none");
            // With this, deltas are made against every parcel that is had, and not only a parent.
            words += " --shallow";
            let had = || want.had.iter().take(MAX_HAD);
            let parcels = git.existing(had().map(|oid| format!("{oid}^{{commit}}")))?;
            let trees = git.existing(had().map(|oid| format!("{oid}^{{tree}}")))?;
            let bare = trees.iter().filter(|tree| want.had.contains(tree));
            let posing = bare
                .map(|tree| Ok(pose_as_parcel(tree).run(&git, "")?.0))
                .collect::<Result<Vec<_>>>()?;
            revisions
                .extend(parcels.iter().chain(&posing).chain(&trees).map(|it| format!("^{it}\n")));
        }
        let draft = scratch.path().join("outgoing");
        let mut command = git.command(&words, &[]);
        command.stdout(File::create(&draft)?);
        git::finish(command, revisions.as_bytes())?;
        fs::create_dir_all(self.transit())?;
        let pack = File::open(&draft)?;
        fs::rename(draft, file)?;
        resumed(pack)
    }

    /// The file that takes the rest of an offered pack.
    pub(crate) fn make_room(
        &self,
        flight: &FlightId,
        tag: u64,
        length: u64,
        offset: u64,
    ) -> Result<File> {
        self.check_size("the code", length)?;
        for (_, other) in self.arrivals(flight).filter(|(other, _)| *other != tag) {
            fs::remove_file(other)?;
        }
        fs::create_dir_all(self.transit())?;
        let name = format!("{}.{}", flight.as_str(), HEXLOWER.encode(&tag.to_be_bytes()));
        let file = File::options().create(true).append(true).open(self.transit().join(name))?;
        file.set_len(offset)?;
        Ok(file)
    }

    /// Checks the pack that has arrived as `git fsck` would. If this succeeds the parcel is on disk.
    pub(crate) fn unpack(&self, flight: &FlightId, parcel: &Parcel) -> Result<()> {
        let depot = self.depot(&parcel.repository, parcel.commit.format())?;
        for (_, file) in self.arrivals(flight) {
            let mut command = depot.git.command(CHECKED, &[]);
            command.stdin(File::open(&file)?);
            let checked = git::finish(command, b"");
            fs::remove_file(file)?;
            checked?;
        }
        // The parent comes from the commit, and the tree of files may be the empty one.
        let names = [format!("{}^{{commit}}", parcel.commit), format!("{}^{{tree}}", parcel.files)];
        let names = names.into_iter().chain([format!("{}^{{commit}}", parcel.parent)]);
        let (found, ()) = git::both(|| depot.git.existing(names), || depot.settle([]))?;
        if found.len() < 3 {
            return Err(Refusal::new(
                "code_lost",
                "the pack does not hold the code that was announced",
            ));
        }
        depot.remember(&[&parcel.commit, &parcel.parent])
    }

    pub(crate) fn forget_departure(&self, flight: &FlightId) -> Result<()> {
        Ok(fs::remove_file(self.departure(flight))?)
    }

    /// Removes the packs of transfers that will not go on.
    pub(crate) fn clear_transit(&self, goes_on: impl Fn(&FlightId) -> bool) {
        for name in names(&self.transit()) {
            let flight = name.split('.').next().and_then(FlightId::parse);
            if !flight.is_some_and(|flight| goes_on(&flight)) {
                let _ = fs::remove_file(self.transit().join(name));
            }
        }
    }

    /// The tree of the nearest landmark that a checkout has, and where to look for it. A commit
    /// is its own proof of identity, whatever the checkout is called.
    fn nearest_tree(
        &self,
        parcel: &Parcel,
        landmarks: &[Oid],
        checkouts: &[PathBuf],
    ) -> Result<Option<(Oid, Vec<PathBuf>)>> {
        for some in checkouts.chunks(CHECKOUTS_AT_ONCE).filter(|_| !landmarks.is_empty()) {
            let objects = some.iter().map(|root| checkouts::common_dir(root).join("objects"));
            let objects: Vec<_> = objects.filter(|dir| dir.exists()).collect();
            let git = self.depot(&parcel.repository, parcel.commit.format())?.git;
            let trees = landmarks.iter().take(MAX_HAD).map(|commit| format!("{commit}^{{tree}}"));
            // A damaged checkout is no reason to refuse code.
            let found = git.borrowing(&objects).existing(trees).unwrap_or_default();
            if let Some(tree) = found.into_iter().next() {
                return Ok(Some((tree, objects)));
            }
        }
        Ok(None)
    }

    fn transit(&self) -> PathBuf {
        self.shared.dir.join("transit")
    }

    fn departure(&self, flight: &FlightId) -> PathBuf {
        self.transit().join(format!("{}.out", flight.as_str()))
    }

    fn arrivals(&self, flight: &FlightId) -> impl Iterator<Item = (u64, PathBuf)> {
        names(&self.transit()).filter_map(|name| {
            let tag = name.strip_prefix(flight.as_str())?.strip_prefix('.')?;
            Some((u64::from_str_radix(tag, 16).ok()?, self.transit().join(name)))
        })
    }
}

/// Git looks for a file's last version under the same path, so a tree that the receiver has must
/// lie where a parcel's would. Both ends make this same commit.
fn pose_as_parcel(tree: &Oid) -> Import {
    let mut import = Import::new(&[]);
    ["head", "work"].into_iter().for_each(|name| import.tree(&place(name), tree));
    import
}
