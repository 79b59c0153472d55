//! A network namespace that lasts as long as its value.

use std::{
    ffi::OsStr,
    fs::File,
    io::Write,
    os::fd::AsFd,
    process::{self, Command, Stdio},
    sync::atomic::{AtomicU32, Ordering},
};

use rustix::{
    process::{Pid, Signal, kill_process},
    thread::{LinkNameSpaceType, move_into_link_name_space},
};

const PATH: &str = "/usr/sbin:/usr/bin:/sbin:/bin";
const NEEDS: &str = "the lab needs root and the packages in .ci/packages";

pub(crate) struct Namespace(String);

impl Namespace {
    pub(super) fn new() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("scout-{}-{}", process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        run(ip().args(["netns", "add", &name]), "");
        let namespace = Self(name);
        // Duplicate address detection would leave each new IPv6 address unusable for a second.
        namespace.sysctl("ipv6/conf/default/accept_dad", 0);
        namespace.ip("link set lo up");
        namespace
    }

    /// For `ip netns exec`.
    pub(crate) fn name(&self) -> &str {
        &self.0
    }

    /// `program` in this namespace, with nothing in its environment but `PATH`.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = ip();
        command.args(["netns", "exec", &self.0]).arg(program);
        command
    }

    /// Runs `work` on a thread inside the namespace. Sockets that it opens stay there.
    pub(crate) fn enter<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let handle = File::open(format!("/run/netns/{}", self.0)).expect(NEEDS);
        let inside = || {
            move_into_link_name_space(handle.as_fd(), Some(LinkNameSpaceType::Network))
                .expect(NEEDS);
            work()
        };
        std::thread::scope(|scope| scope.spawn(inside).join()).expect("the work does not panic")
    }

    /// Runs `ip` commands, one a line.
    pub(crate) fn ip(&self, script: &str) {
        run(ip().args(["-netns", &self.0, "-batch", "-"]), script);
    }

    /// Runs an nftables script as one transaction and returns what it prints.
    pub(crate) fn nft(&self, script: &str) -> String {
        run(self.command("nft").args(["-f", "-"]), script)
    }

    /// Sets a value under `/proc/sys/net`.
    pub(crate) fn sysctl(&self, name: &str, value: u32) {
        run(self.command("tee").arg(format!("/proc/sys/net/{name}")), &value.to_string());
    }
}

impl Drop for Namespace {
    /// Whatever still runs in the namespace was started by its test, and would keep it alive.
    fn drop(&mut self) {
        let listed = ip().args(["netns", "pids", &self.0]).output().map(|output| output.stdout);
        for pid in String::from_utf8_lossy(&listed.unwrap_or_default()).lines() {
            if let Some(pid) = pid.parse().ok().and_then(Pid::from_raw) {
                let _ = kill_process(pid, Signal::KILL);
            }
        }
        let _ = ip().args(["netns", "delete", &self.0]).status();
    }
}

fn ip() -> Command {
    let mut command = Command::new("ip");
    command.env_clear().env("PATH", PATH);
    command
}

fn run(command: &mut Command, input: &str) -> String {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().expect(NEEDS);
    // A command that failed without reading is reported below.
    let _ = child.stdin.take().expect("it was piped").write_all(input.as_bytes());
    let output = child.wait_with_output().expect(NEEDS);
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} failed ({NEEDS}): {errors}\n{input}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}
