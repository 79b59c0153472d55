//! A node's own bare repository for one of the user's. Whatever object is in it has all that it
//! refers to, and is on disk.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    path::{Path, PathBuf},
};

use super::{
    Oid, RepositoryId, Yard,
    git::{self, Git},
    names,
    parcel::Format,
    replace,
};
use crate::ledger::Result;

const REMEMBERED_PARCELS: usize = 16;
/// Every git process opens each pack.
const MAX_PACKS: usize = 48;

pub(super) struct Depot {
    pub id: RepositoryId,
    pub format: Format,
    pub dir: PathBuf,
    pub git: Git,
}

impl Yard {
    /// Made if it is not there.
    pub(super) fn depot(&self, id: &RepositoryId, format: Format) -> Result<Depot> {
        let dir = self.depot_dir(id);
        if !dir.exists() {
            let scratch = self.scratch()?;
            let draft = scratch.path().join("depot");
            let init = format!("init -q --bare --template= --object-format={}", format.name());
            self.sealed_git(scratch.path(), &draft)?.run(&init)?;
            fs::create_dir(draft.join("bases"))?;
            ["HEAD", "config", "objects", ""]
                .iter()
                .try_for_each(|name| sync(&draft.join(name)))?;
            let home = self.repository_dir(id);
            fs::create_dir_all(&home)?;
            // Another ask may have been quicker.
            fs::rename(draft, &dir).or_else(|error| dir.exists().then_some(()).ok_or(error))?;
            home.ancestors().take(3).try_for_each(sync)?;
        }
        Ok(Depot { id: id.clone(), format, git: durable(self.sealed_git(&dir, &dir)?), dir })
    }

    pub(super) fn repository_dir(&self, id: &RepositoryId) -> PathBuf {
        self.shared.dir.join(id.as_str())
    }

    pub(super) fn depot_dir(&self, id: &RepositoryId) -> PathBuf {
        self.repository_dir(id).join("depot")
    }

    /// The parcels that came or went last, newest first.
    pub(crate) fn recent(&self, id: &RepositoryId) -> Vec<Oid> {
        recent(&self.depot_dir(id))
    }

    /// Joins small packs once there are many. No object is lost, so other work may go on.
    pub(crate) fn compact(&self, id: &RepositoryId) -> Result<()> {
        let dir = self.depot_dir(id);
        let packs = names(&dir.join("objects/pack")).filter(|name| name.ends_with(".pack"));
        // One folder of 256 stands for the loose objects.
        if packs.count() > MAX_PACKS || names(&dir.join("objects/17")).count() > 2 {
            durable(self.sealed_git(&dir, &dir)?).run("repack -q -d -n --geometric=2")?;
        }
        Ok(())
    }
}

impl Depot {
    pub(super) fn objects(&self) -> PathBuf {
        self.dir.join("objects")
    }

    pub(super) fn recent(&self) -> Vec<Oid> {
        recent(&self.dir)
    }

    pub(super) fn remember(&self, parcels: &[&Oid]) -> Result<()> {
        let earlier = self.recent();
        let all = parcels.iter().copied().chain(earlier.iter().filter(|it| !parcels.contains(it)));
        let lines: String = all.take(REMEMBERED_PARCELS).map(|oid| format!("{oid}\n")).collect();
        Ok(replace(&self.dir.join("recent"), lines.as_bytes())?)
    }

    /// Copies what `want` needs, and no recent parcel holds, from other folders of objects.
    pub(super) fn take(&self, want: &Oid, from: &[impl AsRef<Path>]) -> Result<()> {
        let had: String = self.recent().iter().map(|oid| format!("^{oid}^{{tree}}\n")).collect();
        let pack =
            "pack-objects -q --revs --non-empty --delta-base-offset --window=0 objects/pack/pack";
        self.git.borrowing(from).feed(pack, format!("{want}\n{had}").as_bytes())?;
        self.settle([])
    }

    /// Copies those of `blobs` that are missing.
    pub(super) fn take_blobs(&self, mut blobs: BTreeSet<&Oid>, from: &Path) -> Result<()> {
        if !blobs.is_empty() {
            for had in self.git.existing(blobs.iter().map(ToString::to_string))? {
                blobs.remove(&had);
            }
        }
        if !blobs.is_empty() {
            let list: String = blobs.iter().map(|oid| format!("{oid}\n")).collect();
            let pack = "pack-objects -q --window=0 objects/pack/pack";
            self.git.borrowing(&[from]).feed(pack, list.as_bytes())?;
        }
        Ok(())
    }

    /// Git syncs what it writes but not the names that it gives it. `loose` may be in no pack.
    pub(super) fn settle<'a>(&self, loose: impl IntoIterator<Item = &'a Oid>) -> Result<()> {
        let mut dirs: BTreeSet<_> = loose.into_iter().map(|oid| &oid.as_str()[..2]).collect();
        dirs.extend((!dirs.is_empty()).then_some(""));
        dirs.insert("pack");
        let dirs = dirs.into_iter().map(|name| self.objects().join(name));
        dirs.filter(|dir| dir.exists()).try_for_each(|dir| sync(&dir))
    }
}

/// Has git sync every object that it writes.
pub(super) fn durable(git: Git) -> Git {
    git.set("core.fsync=objects,pack-metadata")
        .set("core.fsyncMethod=batch")
        .set("pack.writeReverseIndex=false")
}

fn recent(depot: &Path) -> Vec<Oid> {
    git::lines(&fs::read(depot.join("recent")).unwrap_or_default()).filter_map(Oid::parse).collect()
}

pub(super) fn sync(path: &Path) -> Result<()> {
    Ok(File::open(path)?.sync_all()?)
}
