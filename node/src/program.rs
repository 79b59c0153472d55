//! Where this program's file is.

use std::{
    env,
    ffi::OsStr,
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

/// The file that this process was started from, or the upgrade that has taken its place.
pub fn path() -> io::Result<PathBuf> {
    let own = env::current_exe()?;
    // How Linux names a file that has been replaced.
    let replaced = own.as_os_str().as_bytes().strip_suffix(b" (deleted)").filter(|_| !own.exists());
    Ok(replaced.map_or(own.as_path(), |name| Path::new(OsStr::from_bytes(name))).to_owned())
}

/// The same by its name on the PATH, if it has one: a package manager's link outlasts upgrades.
pub fn lasting_path() -> io::Result<PathBuf> {
    let real = path()?.canonicalize()?;
    let search = env::var_os("PATH").unwrap_or_default();
    let mut names = env::split_paths(&search).map(|dir| dir.join("scout"));
    let is_link =
        |name: &PathBuf| name.is_absolute() && name.canonicalize().is_ok_and(|it| it == real);
    Ok(names.find(is_link).unwrap_or(real))
}
