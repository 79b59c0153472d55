//! One machine: a scratch HOME, a cleared environment, and perhaps a network namespace.

use std::{
    ffi::OsStr,
    fs,
    io::Write,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
};

use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use super::{Background, Run, signal, wait_for, wait_until};

/// Keeps every packet on loopback.
const LOOPBACK_ONLY: &str = "[mesh]\nlisten = \"127.0.0.1:0\"\nmdns = false\nbeacon = false\n";
const SYSTEM_PATH: &str = "/usr/bin:/bin:/usr/sbin:/sbin";

pub(crate) struct Host {
    pub(crate) name: String,
    dir: TempDir,
    namespace: Option<String>,
    env: Vec<(String, String)>,
}

impl Host {
    /// A running node on loopback, with discovery off and `~/dev` as its source root.
    pub(crate) fn new(name: &str) -> Self {
        let host = Self::on_loopback(name);
        host.set_up();
        host
    }

    /// The same before `set_up`.
    pub(crate) fn on_loopback(name: &str) -> Self {
        let host = Self::bare(name, None);
        host.keep_to_loopback();
        host
    }

    pub(crate) fn keep_to_loopback(&self) {
        self.configure(LOOPBACK_ONLY);
    }

    /// A machine on which Scout has never run. Outside a namespace it must not open the mesh.
    pub(crate) fn bare(name: &str, namespace: Option<&str>) -> Self {
        let dir = tempfile::Builder::new().prefix("scout-").tempdir().unwrap();
        let mut host = Self::in_folder(name, dir);
        host.namespace = namespace.map(Into::into);
        host
    }

    /// The same, with `dir` as its HOME.
    pub(crate) fn in_folder(name: &str, dir: TempDir) -> Self {
        let mut host = Self { name: name.into(), dir, namespace: None, env: Vec::new() };
        fs::create_dir(host.path("dev")).unwrap();
        host.set_env("HOME", host.path("").to_str().unwrap().trim_end_matches('/'));
        host.set_env("PATH", &format!("{}:{SYSTEM_PATH}", host.path("bin").display()));
        host
    }

    pub(crate) fn set_up(&self) {
        let root = self.path("dev");
        let root = root.to_str().unwrap();
        self.scout(&["setup", "--no-service", "--node-name", &self.name, "--source-root", root])
            .ok();
    }

    /// For every later command, and so for the node that one of them starts.
    pub(crate) fn set_env(&mut self, name: &str, value: &str) {
        self.env.push((name.into(), value.into()));
    }

    /// A path under this host's HOME.
    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.dir.path().canonicalize().unwrap().join(relative)
    }

    pub(crate) fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Empty if the file does not exist.
    pub(crate) fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap_or_default()
    }

    /// Appends to `config.toml`. A running node reads it again, apart from `[mesh]`.
    pub(crate) fn configure(&self, toml: &str) {
        let file = ".openscout/config.toml";
        let draft = self.write(".openscout/draft", format!("{}\n{toml}\n", self.read(file)));
        fs::rename(draft, self.path(file)).unwrap();
    }

    /// Makes `~/dev/NAME` a git repository on the branch main.
    pub(crate) fn project(&self, name: &str) -> PathBuf {
        let dir = self.path("dev").join(name);
        fs::create_dir_all(&dir).unwrap();
        self.git(&dir, &["init", "-q", "-b", "main"]);
        dir
    }

    pub(crate) fn git(&self, dir: &Path, args: &[&str]) {
        let identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"];
        Run::from(self.program("git").current_dir(dir).args(identity).args(args).output().unwrap())
            .ok();
    }

    /// Puts a shell script on this host's PATH. It finds the binary under test as `$SCOUT`.
    pub(crate) fn script(&self, name: &str, body: &str) -> PathBuf {
        let text = format!("#!/bin/sh\nSCOUT='{}'\n{body}\n", env!("CARGO_BIN_EXE_scout"));
        let path = self.write(&format!("bin/{name}"), "");
        // A file that this process holds open for writing cannot be run while another test forks.
        let mut tee = self.program("tee");
        let mut tee = tee.arg(&path).stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
        tee.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
        assert!(tee.wait().unwrap().success());
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    /// A `command` harness made of a shell script.
    pub(crate) fn harness(&self, name: &str, body: &str) {
        let script = self.script(&format!("harness-{name}"), body);
        let command = format!("[\"/bin/sh\", {script:?}]");
        self.configure(&format!("[harness.{name}]\nkind = \"command\"\ncommand = {command}"));
    }

    /// Any program, as this host would run it.
    pub(crate) fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let Some(namespace) = &self.namespace else { return self.program_here(program) };
        let mut command = self.program_here("ip");
        command.args(["netns", "exec", namespace]).arg(program);
        command
    }

    /// The same, in the network namespace of the calling thread.
    pub(crate) fn program_here(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.env.iter().cloned());
        command.current_dir(self.path("")).stdin(Stdio::null());
        command
    }

    pub(crate) fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_scout"));
        command.args(args);
        command
    }

    pub(crate) fn scout(&self, args: &[&str]) -> Run {
        self.command(args).output().unwrap().into()
    }

    #[track_caller]
    pub(crate) fn json(&self, args: &[&str]) -> Value {
        self.scout(&[&["--json"], args].concat()).json()
    }

    pub(crate) fn spawn(&self, args: &[&str]) -> Background {
        Background::start(self.command(args))
    }

    /// Asks with `--notify` and returns the ref.
    #[track_caller]
    pub(crate) fn ask(&self, args: &[&str]) -> String {
        let receipt = self.json(&[&["ask", "--notify"], args].concat());
        receipt["bindingRef"].as_str().unwrap().to_owned()
    }

    /// The flight as it stands.
    #[track_caller]
    pub(crate) fn flight(&self, handle: &str) -> Value {
        self.json(&["status", handle])["work"][0]["flight"].take()
    }

    /// The flight once it has ended.
    #[track_caller]
    pub(crate) fn ended(&self, handle: &str) -> Value {
        let mut report = self.json(&["wait", handle, "--timeout", "120"]);
        assert_eq!(report["timedOut"], false, "{report:#}");
        report["flight"].take()
    }

    /// The flight once it is in `state`.
    #[track_caller]
    pub(crate) fn reaches(&self, handle: &str, state: &str) -> Value {
        wait_for(&format!("{handle} is {state}"), || {
            let flight = self.flight(handle);
            let ended = !flight["completedAt"].is_null();
            assert!(!ended || flight["state"] == state, "never {state}: {flight:#}");
            (flight["state"] == state).then_some(flight)
        })
    }

    pub(crate) fn node_pid(&self) -> Option<u64> {
        self.json(&["node", "status"])["pid"].as_u64()
    }

    /// The node must be down.
    pub(crate) fn date_flights_before_a_reboot(&self) {
        let store = rusqlite::Connection::open(self.path(".openscout/node/store.db")).unwrap();
        let reboot = "UPDATE flights SET record = json_set(record, '$.boot', 'earlier')";
        assert_ne!(store.execute(reboot, []).unwrap(), 0);
    }

    /// `kill -9`. The next command that needs the node starts it again.
    pub(crate) fn kill_node(&self) {
        let pid = self.node_pid().expect("the node runs");
        signal(pid, Signal::KILL);
        wait_until("the node is gone", || self.node_pid() != Some(pid));
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("--- log of {}\n{}", self.name, self.read(".openscout/node/node.log"));
        }
        let spools = fs::read_dir(self.path(".openscout/node/workers"));
        if spools.is_ok_and(|mut spools| spools.any(|entry| entry.is_ok_and(|e| e.path().is_dir())))
        {
            self.scout(&["down", "--all"]);
        }
        self.scout(&["node", "stop"]);
    }
}
