//! The process table from `ps`, for macOS, which has neither `/proc` nor subreapers.

use std::process::{Command, Stdio};

use rustix::process::{Pid, getpid, getsid};

use super::Entry;

pub(super) fn adopt_orphans() {}

pub(super) fn reap(_except: Option<Pid>) {}

pub(super) fn may_have_descendants() -> bool {
    true
}

pub(super) fn table(mark: &str) -> Vec<Entry> {
    // `-E` appends each process's environment to its command.
    let mut ps = Command::new("/bin/ps");
    ps.args(["-axwwE", "-o", "pid=,ppid=,stat=,command="]).stdin(Stdio::null());
    let Ok(ps) = ps.stdout(Stdio::piped()).spawn() else { return Vec::new() };
    let itself = Pid::from_child(&ps);
    let listing = ps.wait_with_output().map(|output| output.stdout).unwrap_or_default();
    let mut table = parse(&String::from_utf8_lossy(&listing), mark);
    table.retain(|entry| entry.pid != itself);
    // An orphan stays in the supervisor's session, whether or not its environment can be read.
    for entry in &mut table {
        entry.marked |= getsid(Some(entry.pid)) == Ok(getpid());
    }
    table
}

pub(super) fn parse(listing: &str, mark: &str) -> Vec<Entry> {
    let mark = format!(" {mark} ");
    let entry = |line: &str| {
        let mut fields = line.split_whitespace();
        let mut number = || fields.next()?.parse().ok().filter(|&raw: &i32| raw >= 0);
        let (pid, parent) = (number()?, number()?);
        Some(Entry {
            pid: Pid::from_raw(pid)?,
            parent: Pid::from_raw(parent),
            zombie: fields.next()?.starts_with('Z'),
            marked: format!("{line} ").contains(&mark),
        })
    };
    listing.lines().filter_map(entry).collect()
}
