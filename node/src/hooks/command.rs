//! A hook that is a program.

use std::{
    env,
    io::{self, Seek, Write},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use hyper::body::Bytes;
use rustix::process::{Pid, Signal, kill_process_group};
use scout_broker::harness::inherited_environment;
use tokio::{
    io::AsyncReadExt,
    process::{ChildStderr, Command},
    sync::oneshot,
    time::timeout,
};

use super::Failure;
use crate::{expand_tilde, node::Node};

/// How much of what a failing command said is logged.
const COMPLAINT_BYTES: u64 = 512;
/// A process that the command left behind may hold its stderr open.
const COMPLAINT_WAIT: Duration = Duration::from_millis(200);

#[derive(Clone, PartialEq)]
pub(super) struct Program {
    path: PathBuf,
    arguments: Vec<String>,
}

/// Ends a command that is given up on, with whatever it started.
struct Group(Option<Pid>);

impl Program {
    pub(super) fn new(words: Vec<String>) -> Result<Self, String> {
        let mut words = words.into_iter();
        let program = words.next().filter(|program| !program.trim().is_empty());
        let path = program.and_then(|program| expand_tilde(program.trim().as_ref()));
        Ok(Self { path: path.ok_or("command names no program")?, arguments: words.collect() })
    }

    /// Its name, if it is neither a file from `home` nor on `path`.
    pub(super) fn missing(&self, path: &str, home: &Path) -> Option<&Path> {
        let found = match self.path.components().count() {
            1 => env::split_paths(path).any(|dir| dir.join(&self.path).is_file()),
            _ => home.join(&self.path).is_file(),
        };
        (!found).then_some(&self.path)
    }

    pub(super) async fn run(&self, node: &Node, event: Bytes) -> Result<(), Failure> {
        let cannot_run = |error: io::Error| {
            Failure::passing(format_args!("cannot run {}: {error}", self.path.display()))
        };
        // A file, so that the command has the whole event even if the node dies while it reads.
        let mut input = tempfile::tempfile_in(node.home.node_dir()).map_err(cannot_run)?;
        input.write_all(&event).and_then(|()| input.rewind()).map_err(cannot_run)?;
        let mut child = Command::new(&self.path)
            .args(&self.arguments)
            .current_dir(node.home.dir())
            .env_clear()
            .envs(inherited_environment())
            .env("PATH", &node.broker.settings().path)
            .env("PWD", node.home.dir())
            .env("OPENSCOUT_HOME", node.home.dir())
            .stdin(input)
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .process_group(0)
            .spawn()
            .map_err(cannot_run)?;
        let (said, complaint) = oneshot::channel();
        if let Some(stderr) = child.stderr.take() {
            tokio::spawn(listen(stderr, said));
        }
        let mut group = Group(child.id().and_then(|pid| Pid::from_raw(pid as i32)));
        let status = child.wait().await.map_err(cannot_run)?;
        group.0 = None;
        if status.success() {
            return Ok(());
        }
        let complaint = timeout(COMPLAINT_WAIT, complaint).await.ok().and_then(Result::ok);
        let complaint = String::from_utf8_lossy(&complaint.unwrap_or_default()).into_owned();
        Err(Failure::passing(format_args!("{status}, stderr {:?}", complaint.trim())))
    }
}

async fn listen(mut stderr: ChildStderr, said: oneshot::Sender<Vec<u8>>) {
    let mut start = Vec::new();
    let _ = (&mut stderr).take(COMPLAINT_BYTES).read_to_end(&mut start).await;
    let _ = said.send(start);
    let _ = tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await;
}

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}
