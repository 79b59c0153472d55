//! Putting a backup in the place of a home's own files.

use std::{
    fs::{self, DirBuilder, File},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use scout_broker::{StoreFile, code::CodeFolder};
use serde::Serialize;

use super::{CONFIG, FILES, Manifest, archive, check, scratch_home};
use crate::{Home, Refusal, control, daemon, home::file_error};

/// Any command may start the node again between its stop and our taking the lock.
const STOP_TRIES: usize = 5;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Restored {
    pub backup: Manifest,
    /// The folder that holds what was replaced, if anything was.
    pub replaced: Option<PathBuf>,
}

/// Checks the whole backup before it stops the node, and leaves the node stopped.
pub async fn restore(home: &Home, backup: &Path) -> Result<Restored, Refusal> {
    home.refuse_worker()?;
    let staged = scratch_home(home)?;
    let manifest = archive::unpack(backup, staged.path())?;
    check(staged.path()).map_err(|refusal| match &*refusal.code {
        "store_too_new" => archive::too_new(backup),
        _ => archive::unusable(backup, "cannot be used", &refusal),
    })?;
    let _lock = keep_node_stopped(home).await?;
    let staged_node = staged.path().join("node");
    // What has happened since must not be undone. Files too damaged to tell are why one restores.
    let _ = scout_pairing::carry_over_trust(&latest(home, "trust.records"), &staged_node);
    let newer = StoreFile::in_dir(&latest(home, StoreFile::NAME));
    if newer.path().exists() {
        let _ = StoreFile::in_dir(&staged_node).remember_asks_of(&newer);
    }
    StoreFile::in_dir(&staged_node).skip_event_ids()?;
    let store = StoreFile::in_dir(&home.node_dir());
    let swap = || {
        CodeFolder::in_dir(&home.node_dir()).take_from(&CodeFolder::in_dir(&staged_node))?;
        store.mark_as_restored()?;
        let replaced = set_aside(home)?;
        // The config comes last: no node starts without one, so none starts from half a backup.
        for name in FILES.iter().rev().filter(|name| staged.path().join(name).exists()) {
            fs::rename(staged.path().join(name), home.dir().join(name))?;
            sync_folder_of(&home.dir().join(name))?;
        }
        Ok(replaced)
    };
    let replaced = swap().map_err(|error: io::Error| {
        file_error("restore", home.dir(), error).next(
            "what was there is kept in the home; mend the cause and run `scout restore` again",
        )
    })?;
    Ok(Restored { backup: manifest, replaced })
}

/// The node's folder, or where a restore that broke off has put `file`.
fn latest(home: &Home, file: &str) -> PathBuf {
    let folders = fs::read_dir(home.dir()).into_iter().flatten().flatten();
    let kept = folders.filter(|it| it.file_name().as_encoded_bytes().starts_with(b"replaced-"));
    let kept = kept.map(|it| it.path().join("node")).filter(|dir| dir.join(file).exists()).max();
    kept.filter(|_| !home.node_dir().join(file).exists()).unwrap_or_else(|| home.node_dir())
}

async fn keep_node_stopped(home: &Home) -> Result<File, Refusal> {
    let mut tries = 0;
    loop {
        control::stop(home).await?;
        tries += 1;
        match daemon::lock(home) {
            Err(refusal) if refusal.code == "already_running" && tries < STOP_TRIES => {}
            result => return result,
        }
    }
}

/// Moves the home's own files to a new folder in it, the config first.
fn set_aside(home: &Home) -> io::Result<Option<PathBuf>> {
    let side_files = StoreFile::SIDE_FILES.map(|name| format!("node/{name}"));
    let names = FILES.iter().copied().chain(side_files.iter().map(String::as_str));
    let names: Vec<_> = names.filter(|name| home.dir().join(name).exists()).collect();
    if names.is_empty() {
        return Ok(None);
    }
    let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string().replace(':', "");
    let kept = home.dir().join(format!("replaced-{time}"));
    DirBuilder::new().recursive(true).mode(0o700).create(kept.join("node"))?;
    for name in names {
        let (from, to) = (home.dir().join(name), kept.join(name));
        if name == CONFIG && from.is_symlink() {
            // A relative link would point nowhere from the new folder.
            fs::copy(&from, &to).and_then(|_| fs::remove_file(&from))?;
        } else {
            fs::rename(&from, &to)?;
        }
        sync_folder_of(&to).and_then(|()| sync_folder_of(&from))?;
    }
    Ok(Some(kept))
}

fn sync_folder_of(file: &Path) -> io::Result<()> {
    File::open(file.parent().unwrap_or(file))?.sync_all()
}
