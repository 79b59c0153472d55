//! Backups of a home, made while its node runs, and putting one back.

mod archive;
mod restore;

use std::{
    fs::{self, DirBuilder, File},
    io,
    os::unix::fs::DirBuilderExt,
    path::Path,
};

pub use archive::Manifest;
pub use restore::{Restored, restore};
use scout_broker::{StoreFile, code::CodeFolder};
use tempfile::{NamedTempFile, TempDir};

use crate::{Home, Refusal, home::file_error};

const CONFIG: &str = "config.toml";
const KEY: &str = "node/node.key";
const STORE: &str = "node/store.db";
/// What a backup holds, by its path in the home, beside the depots of code.
const FILES: [&str; 5] = [CONFIG, KEY, "node/trust.records", "node/addresses.json", STORE];

/// `file` appears whole or not at all, and only the user can read it.
pub fn write(home: &Home, file: &Path) -> Result<Manifest, Refusal> {
    home.refuse_worker()?;
    home.check_set_up()?;
    let failed = |error: io::Error| {
        let why = match error.kind() {
            io::ErrorKind::AlreadyExists => "it exists already".into(),
            _ => error.to_string(),
        };
        Refusal::new("backup_failed", format!("cannot write {}: {why}", file.display()))
            .next("run `scout backup` with a new file in a folder that has room")
    };
    if file.symlink_metadata().is_ok() {
        return Err(failed(io::ErrorKind::AlreadyExists.into()));
    }
    let folder = file.parent().unwrap_or(file);
    let draft = NamedTempFile::new_in(folder).map_err(|error| failed(error.kind().into()))?;
    let copy = copy_of(home)?;
    let node = check(copy.path()).map_err(|refusal| {
        let cause =
            refusal.message.replace(&*copy.path().to_string_lossy(), &home.dir().to_string_lossy());
        Refusal::new("backup_failed", format!("such a backup could not be restored: {cause}"))
            .next("run `scout doctor --detail`")
    })?;
    let finish = || {
        // After the store, so that all the code that it names is there.
        let code = CodeFolder::in_dir(&home.node_dir())
            .link_into(&CodeFolder::in_dir(&copy.path().join("node")))?;
        let code = code.iter().map(|name| format!("node/{name}"));
        let names: Vec<_> = FILES.map(String::from).into_iter().chain(code).collect();
        let manifest = archive::pack(copy.path(), &names, node, draft.as_file())?;
        draft.as_file().sync_all()?;
        draft.persist_noclobber(file)?;
        File::open(folder)?.sync_all().map(|()| manifest)
    };
    finish().map_err(failed)
}

fn belongs(name: &str) -> bool {
    FILES.contains(&name) || name.strip_prefix("node/").is_some_and(CodeFolder::is_depot_file)
}

fn copy_of(home: &Home) -> Result<TempDir, Refusal> {
    let copy = scratch_home(home)?;
    let store = StoreFile::in_dir(&home.node_dir());
    if !store.path().exists() {
        return Err(Refusal::new("backup_failed", "this node has no store yet")
            .next("run `scout node start` first"));
    }
    store.copy_to(&StoreFile::in_dir(&copy.path().join("node")))?;
    // After the store, so that no peer in it is a stranger to the trust records.
    for name in FILES.into_iter().filter(|name| *name != STORE) {
        let file = home.dir().join(name);
        if file.exists() {
            fs::copy(&file, copy.path().join(name)).map_err(|e| file_error("copy", &file, e))?;
        }
    }
    if fs::read(home.dir().join(KEY)).ok() != fs::read(copy.path().join(KEY)).ok() {
        return Err(Refusal::new("backup_failed", "the node took a new key meanwhile")
            .next("run `scout backup` again"));
    }
    Ok(copy)
}

/// Whether a node could start from the files in `dir`. Returns its name.
fn check(dir: &Path) -> Result<String, Refusal> {
    let home = Home::at(dir.to_owned());
    let damaged = |why: String| Refusal::new("backup_unusable", why);
    if let Some(name) = [CONFIG, KEY, STORE].iter().find(|name| !dir.join(name).exists()) {
        return Err(damaged(format!("{name} is missing")));
    }
    StoreFile::in_dir(&home.node_dir()).check(scout_broker::Depth::Whole)?;
    scout_pairing::check_trust(&home.node_dir()).map_err(|error| damaged(error.to_string()))?;
    Ok(home.config()?.name)
}

/// A private folder laid out like a home, on the home's own file system.
fn scratch_home(home: &Home) -> Result<TempDir, Refusal> {
    home.create()?;
    let make = || {
        let scratch = tempfile::Builder::new().prefix(".scratch-").tempdir_in(home.dir())?;
        DirBuilder::new().mode(0o700).create(scratch.path().join("node")).map(|()| scratch)
    };
    make().map_err(|error: io::Error| file_error("write in", home.dir(), error))
}
