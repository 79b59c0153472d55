//! Which boot of the machine this is. Files that were never synced can be believed until it ends.

use std::{io, sync::LazyLock};

/// `None` where the system does not say.
pub(crate) fn id() -> Option<&'static str> {
    static ID: LazyLock<String> = LazyLock::new(|| read().unwrap_or_default());
    Some(ID.trim()).filter(|id| !id.is_empty())
}

#[cfg(target_os = "linux")]
fn read() -> io::Result<String> {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id")
}

#[cfg(not(target_os = "linux"))]
fn read() -> io::Result<String> {
    let mut sysctl = std::process::Command::new("/usr/sbin/sysctl");
    let said = sysctl.args(["-n", "kern.bootsessionuuid"]).output()?.stdout;
    Ok(String::from_utf8_lossy(&said).into_owned())
}
