//! An extension's files: who may have written them, and copying them within limits.

use std::{
    fs::{self, DirBuilder, File, Metadata},
    io::{self, Read},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    path::Path,
};

use rustix::process::{getegid, geteuid};
use scout_node::Refusal;

const MAX_BYTES: u64 = 32 << 20;
const MAX_ENTRIES: usize = 1024;
const MAX_DEPTH: usize = 16;
const STICKY: u32 = 0o1000;

/// Copies what is in `source`, apart from git's own files, into the empty folder `target`.
pub(super) fn copy(source: &Path, target: &Path) -> Result<(), Refusal> {
    Budget { bytes: 0, entries: 0 }.copy(source, target, 1)
}

/// Refuses a link, a special file, and whatever others can change.
pub(super) fn inspect(path: &Path) -> Result<Metadata, Refusal> {
    let metadata = fs::symlink_metadata(path).map_err(failed(path))?;
    if !metadata.is_dir() && !metadata.is_file() {
        return Err(refused(path, "is a link or a special file"));
    }
    if is_shared(&metadata) {
        return Err(refused(path, "can be written by other users"));
    }
    Ok(metadata)
}

/// Refuses a folder that others could change, or swap for their own.
pub(super) fn inspect_way_to(dir: &Path) -> Result<(), Refusal> {
    let dir = dir.canonicalize().map_err(failed(dir))?;
    inspect(&dir)?;
    for above in dir.ancestors().skip(1) {
        if above.metadata().map_err(failed(above))?.mode() & STICKY == 0 {
            inspect(above)?;
        }
    }
    Ok(())
}

pub(super) fn refused(path: &Path, why: &str) -> Refusal {
    Refusal::new("refused", format!("{} {why}", path.display()))
}

pub(super) fn failed(path: &Path) -> impl Fn(io::Error) -> Refusal {
    move |error| match error.kind() {
        io::ErrorKind::NotFound => {
            Refusal::new("missing", format!("{} is missing", path.display()))
        }
        _ => refused(path, &format!("cannot be used: {error}")),
    }
}

/// Where each user has a group of their own, the usual umask lets that group write.
fn is_shared(metadata: &Metadata) -> bool {
    let user = geteuid().as_raw();
    let own_group = metadata.gid() == getegid().as_raw() && metadata.gid() == user;
    metadata.mode() & if own_group { 0o002 } else { 0o022 } != 0
        || ![user, 0].contains(&metadata.uid())
}

struct Budget {
    bytes: u64,
    entries: usize,
}

impl Budget {
    fn copy(&mut self, source: &Path, target: &Path, depth: usize) -> Result<(), Refusal> {
        for entry in fs::read_dir(source).map_err(failed(source))? {
            let name = entry.map_err(failed(source))?.file_name();
            if name == ".git" {
                continue;
            }
            let (from, to) = (source.join(&name), target.join(&name));
            self.entries += 1;
            if self.entries > MAX_ENTRIES {
                return Err(refused(&from, &format!("is past the limit of {MAX_ENTRIES} entries")));
            }
            if depth > MAX_DEPTH {
                return Err(refused(&from, &format!("is past the limit of {MAX_DEPTH} levels")));
            }
            let metadata = inspect(&from)?;
            if metadata.is_dir() {
                DirBuilder::new().mode(0o700).create(&to).map_err(failed(&to))?;
                self.copy(&from, &to, depth + 1)?;
                continue;
            }
            let mut content =
                File::open(&from).map_err(failed(&from))?.take(MAX_BYTES - self.bytes + 1);
            let mode = 0o600 | metadata.mode() & 0o100;
            let file = File::options().write(true).create_new(true).mode(mode).open(&to);
            let mut file = file.map_err(failed(&to))?;
            self.bytes += io::copy(&mut content, &mut file).map_err(failed(&to))?;
            if self.bytes > MAX_BYTES {
                return Err(refused(
                    &from,
                    &format!("is past the limit of {} MiB", MAX_BYTES >> 20),
                ));
            }
            file.sync_all().map_err(failed(&to))?;
        }
        File::open(target).and_then(|dir| dir.sync_all()).map_err(failed(target))
    }
}
