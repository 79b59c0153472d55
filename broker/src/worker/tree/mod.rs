//! Finding and stopping every process that a harness started, and no other.
//!
//! A process belongs to a session if it descends from the supervisor, or from a process whose
//! environment carries the session's mark. The mark finds those that a dead supervisor left, and
//! on systems without subreapers those that were orphaned.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(test, not(target_os = "linux")))]
#[cfg_attr(target_os = "linux", expect(dead_code, reason = "built here for its parser's test"))]
mod ps;

use std::{
    collections::{HashMap, HashSet},
    iter,
    time::Duration,
};

use rustix::process::{Pid, Signal, getpid, kill_process};
use tokio::time::{Instant, sleep};

#[cfg(target_os = "linux")]
use self::linux as system;
#[cfg(not(target_os = "linux"))]
use self::ps as system;
use super::{
    lock,
    spool::{NODE_LOCK, Spool},
};

const MARK: &str = "OPENSCOUT_SPOOL";
/// How long processes get to exit after each signal. With the waits before them, a cancel takes
/// under 10 s.
const GRACE: Duration = Duration::from_secs(2);
/// Only a child's exit can be waited for, so the rest are looked for again this often.
const RECHECK: Duration = Duration::from_millis(15);

pub(super) struct Tree {
    spool: Spool,
}

/// One row of the process table.
struct Entry {
    pid: Pid,
    parent: Option<Pid>,
    zombie: bool,
    marked: bool,
}

impl Tree {
    pub(super) fn new(spool: Spool) -> Self {
        system::adopt_orphans();
        Self { spool }
    }

    /// The variable that a harness must be started with.
    pub(super) fn mark(&self) -> (String, String) {
        (MARK.to_owned(), self.spool.dir().to_string_lossy().into_owned())
    }

    /// Stops what this supervisor started, and returns the processes that would not die.
    pub(super) async fn stop(&self) -> Vec<Pid> {
        if system::may_have_descendants() { self.stop_all().await } else { Vec::new() }
    }

    /// Also stops what an earlier supervisor of the session started.
    pub(super) async fn stop_all(&self) -> Vec<Pid> {
        let mut members = Vec::new();
        for signal in [Signal::TERM, Signal::KILL] {
            let until = Instant::now() + GRACE;
            let mut signalled = HashSet::new();
            while Instant::now() < until {
                members = self.members(&members);
                if members.is_empty() {
                    return members;
                }
                for &pid in members.iter().filter(|&&pid| signalled.insert(pid)) {
                    let _ = kill_process(pid, signal);
                }
                sleep(RECHECK).await;
            }
        }
        self.members(&members)
    }

    /// Collects adopted processes that have exited. The harness is left to its own waiter.
    pub(super) fn reap(&self, harness: Option<u32>) {
        system::reap(harness.and_then(|pid| Pid::from_raw(pid.cast_signed())));
    }

    /// Those found a moment ago still belong, even if the parent that showed it has died since.
    fn members(&self, just_found: &[Pid]) -> Vec<Pid> {
        let (name, value) = self.mark();
        let mut table = system::table(&format!("{name}={value}"));
        for entry in &mut table {
            entry.marked |= just_found.contains(&entry.pid);
        }
        // A worker may have restarted the node, which then started other supervisors.
        let root = self.spool.root();
        let others = Spool::all(root).filter(|other| other.dir() != self.spool.dir());
        let supervisors = others.filter_map(|other| other.supervisor());
        members(&table, getpid(), &supervisors.chain(lock::holder(&root.join(NODE_LOCK))).collect())
    }
}

/// The nearest ancestor that is either `supervisor` or spared decides; failing that, the mark.
fn members(table: &[Entry], supervisor: Pid, spared: &HashSet<Pid>) -> Vec<Pid> {
    let by_pid: HashMap<_, _> = table.iter().map(|it| (it.pid, it)).collect();
    let belongs = |entry: &&Entry| {
        let mut marked = false;
        let line = iter::successors(Some(*entry), |it| by_pid.get(&it.parent?).copied());
        // The table is not read in one instant, so it could hold a loop.
        for ancestor in line.take(table.len()) {
            if ancestor.pid == supervisor {
                return entry.pid != supervisor;
            }
            if spared.contains(&ancestor.pid) {
                return false;
            }
            marked |= ancestor.marked;
        }
        marked
    };
    table.iter().filter(|entry| !entry.zombie).filter(belongs).map(|entry| entry.pid).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pid(raw: i32) -> Pid {
        Pid::from_raw(raw).unwrap()
    }

    #[test]
    fn a_node_inside_the_tree_and_bystanders_outside_it_are_left_alone() {
        let (supervisor, node) = (10, 20);
        let rows = [
            (1, 0, false),
            (supervisor, 1, false),
            (11, supervisor, true),  // the harness
            (12, supervisor, false), // adopted, with its environment cleared
            (node, 11, true),
            (21, node, true), // the node's own child
            (30, 1, true),    // left by a dead supervisor
            (31, 30, false),
            (40, 1, false), // a bystander
        ];
        let table = rows.map(|(own, parent, marked)| Entry {
            pid: pid(own),
            parent: Pid::from_raw(parent),
            zombie: false,
            marked,
        });
        let found = members(&table, pid(supervisor), &[pid(node)].into());
        assert_eq!(found, [11, 12, 30, 31].map(pid));
    }

    #[test]
    fn ps_output_gives_parents_zombies_and_marks() {
        let listing = "  7  1 Ss  sh -c x A=1 M=/s/1 B=2\n 8 7 Z+ (sh)\n 9 1 S cat M=/s/10\n";
        let rows = ps::parse(listing, "M=/s/1");
        let rows: Vec<_> = rows.iter().map(|it| (it.parent, it.zombie, it.marked)).collect();
        let under = |parent| Some(pid(parent));
        let expected = [(under(1), false, true), (under(7), true, false), (under(1), false, false)];
        assert_eq!(rows, expected);
    }
}
