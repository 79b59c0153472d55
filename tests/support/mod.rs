//! Scratch hosts that run the real binary, and ways to wait for them.

mod api;
mod host;
mod mesh;
mod run;
mod tmux;

use std::{
    process::Command,
    thread,
    time::{Duration, Instant},
};

pub(crate) use host::Host;
pub(crate) use run::{Background, Run};
use rustix::process::{Pid, Signal, kill_process};
pub(crate) use tmux::Tmux;

/// Far above what anything takes, since two busy cores can stall a process for seconds.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// Waits until `probe` finds something, and returns it.
#[track_caller]
pub(crate) fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(start.elapsed() < PATIENCE, "timed out waiting until {what}");
        thread::sleep(
            (start.elapsed() / 8).clamp(Duration::from_millis(2), Duration::from_millis(100)),
        );
    }
}

#[track_caller]
pub(crate) fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

/// Only for processes that the test itself started.
pub(crate) fn signal(pid: u64, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

pub(crate) fn is_running(pid: u64) -> bool {
    !matches!(ps(pid, "stat").chars().next(), None | Some('Z'))
}

/// One column of `ps`, which is empty if there is no such process.
pub(crate) fn ps(pid: u64, column: &str) -> String {
    let args = ["-o", &format!("{column}="), "-p", &pid.to_string()];
    let output = Command::new("/bin/ps").env_clear().args(args).output().unwrap();
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}
