//! Locks that name their holder, so that no recorded process id is ever trusted.
//!
//! These are POSIX record locks. A process loses one by closing any descriptor of the file, so
//! the holder must not ask [`holder`] about its own.

use std::{fs::File, io, path::Path};

use rustix::{
    fs::{FlockOperation, fcntl_lock},
    io::Errno,
    process::{Flock, FlockType, Pid, fcntl_getlk},
};

/// Holds the lock until the file is dropped. `None` if another process has it.
pub(super) fn take(path: &Path) -> io::Result<Option<File>> {
    let file = File::options().write(true).create(true).truncate(false).open(path)?;
    match fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
        Ok(()) => Ok(Some(file)),
        Err(Errno::AGAIN | Errno::ACCESS) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

pub(super) fn holder(path: &Path) -> Option<Pid> {
    fcntl_getlk(File::open(path).ok()?, &Flock::from(FlockType::WriteLock)).ok()??.pid
}
