//! Unix sockets at paths of any length.

use std::{
    fs::{self, File},
    io,
    os::{
        fd::AsRawFd,
        unix::{fs::PermissionsExt, net},
    },
    path::Path,
};

use tokio::net::{UnixListener, UnixStream};

/// `sun_path` holds 104 bytes on macOS and 108 on Linux.
const MAX_PATH_BYTES: usize = 100;

/// Listens at `path`, for this user only, replacing a dead socket. The caller holds the lock that
/// makes the path its own.
pub fn listen(path: &Path) -> io::Result<UnixListener> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        _ => {}
    }
    let listener = with_short_path(path, |path| net::UnixListener::bind(path))?;
    fs::set_permissions(path, fs::Permissions::from_mode(0o600))?;
    listener.set_nonblocking(true)?;
    UnixListener::from_std(listener)
}

pub fn connect(path: &Path) -> io::Result<UnixStream> {
    let stream = with_short_path(path, |path| net::UnixStream::connect(path))?;
    stream.set_nonblocking(true)?;
    UnixStream::from_std(stream)
}

fn with_short_path<T>(path: &Path, open: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    match (path.parent(), path.file_name()) {
        (Some(dir), Some(name))
            if cfg!(target_os = "linux") && path.as_os_str().len() > MAX_PATH_BYTES =>
        {
            let dir = File::open(dir)?;
            open(&Path::new("/proc/self/fd").join(dir.as_raw_fd().to_string()).join(name))
        }
        _ => open(path),
    }
}
