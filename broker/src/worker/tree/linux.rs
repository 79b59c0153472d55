//! The process table from `/proc`, with the supervisor as subreaper.

use std::fs;

use rustix::{
    io::Errno,
    process::{
        Pid, WaitId, WaitIdOptions, WaitOptions, getpid, set_child_subreaper, waitid, waitpid,
    },
};

use super::Entry;

/// Where this is refused, the mark still finds the orphans.
pub(super) fn adopt_orphans() {
    let _ = set_child_subreaper(Some(getpid()));
}

/// A subreaper without children has no descendants, which saves reading the table.
pub(super) fn may_have_descendants() -> bool {
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    !matches!(waitid(WaitId::All, peek), Err(Errno::CHILD))
}

pub(super) fn reap(except: Option<Pid>) {
    for entry in entries(None) {
        if entry.zombie && entry.parent == Some(getpid()) && Some(entry.pid) != except {
            let _ = waitpid(Some(entry.pid), WaitOptions::NOHANG);
        }
    }
}

pub(super) fn table(mark: &str) -> Vec<Entry> {
    entries(Some(mark)).collect()
}

fn entries(mark: Option<&str>) -> impl Iterator<Item = Entry> {
    let folders = fs::read_dir("/proc").into_iter().flatten().flatten();
    folders.filter_map(move |it| entry(it.file_name().to_str()?.parse().ok()?, mark))
}

fn entry(pid: i32, mark: Option<&str>) -> Option<Entry> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // The name comes first, in brackets, and can hold any byte.
    let after_name = stat.rsplit(|&byte| byte == b')').next()?;
    let mut fields = str::from_utf8(after_name).ok()?.split_whitespace();
    let (state, parent) = (fields.next()?, fields.next()?.parse().ok()?);
    // A process whose first thread has exited shows as a zombie while its others run.
    let zombie = state == "Z" && fields.nth(15) == Some("1");
    let marked = mark.is_some_and(|mark| {
        let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        environment.split(|&byte| byte == 0).any(|variable| variable == mark.as_bytes())
    });
    Some(Entry { pid: Pid::from_raw(pid)?, parent: Pid::from_raw(parent), zombie, marked })
}
