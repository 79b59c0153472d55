//! A harness's process and its three pipes.

use std::{io, process::ExitStatus, time::Duration};

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::{self, ChildStderr, ChildStdout, Command},
    sync::mpsc,
    time::{Instant, sleep_until, timeout},
};

use super::{Failure, Harness};
use crate::turn::Reason;

/// What a pipe holds.
const READ_BYTES: usize = 64 << 10;
/// The end of stderr is where a program says why it died.
const STDERR_TAIL_BYTES: usize = 2048;
/// Only a harness that asks without reading the answers can fill this.
const QUEUED_WRITES: usize = 1024;
/// A background process can hold the pipes open for ever, so after the exit they are read only
/// for this long and this far.
const DRAIN_TIME: Duration = Duration::from_millis(200);
const DRAIN_BYTES: usize = 4 << 20;

pub(super) struct Child {
    pub(super) harness: Harness,
    process: process::Child,
    stdin: Option<mpsc::Sender<Vec<u8>>>,
    stdout: Option<ChildStdout>,
    stderr: Option<ChildStderr>,
    stderr_tail: Vec<u8>,
    drain: Option<Drain>,
}

struct Drain {
    status: Option<ExitStatus>,
    until: Instant,
    bytes_left: usize,
}

impl Child {
    pub(super) fn spawn(harness: &Harness, mut command: Command) -> Result<Self, Failure> {
        let mut process = command.spawn().map_err(|error| match error.kind() {
            // The program was found a moment ago, so it is its `#!` line that names nothing.
            io::ErrorKind::NotFound => Failure::new(
                Reason::HarnessMissing,
                format!("the interpreter of {} is missing; install it again", harness.name),
            ),
            _ => harness.failed(format_args!("cannot be started: {error}")),
        })?;
        let (stdin, mut writes) = mpsc::channel::<Vec<u8>>(QUEUED_WRITES);
        if let Some(mut pipe) = process.stdin.take() {
            tokio::spawn(async move {
                while let Some(bytes) = writes.recv().await
                    && pipe.write_all(&bytes).await.is_ok()
                {}
            });
        }
        Ok(Self {
            harness: harness.clone(),
            stdin: Some(stdin),
            stdout: process.stdout.take(),
            stderr: process.stderr.take(),
            stderr_tail: Vec::new(),
            drain: None,
            process,
        })
    }

    /// `None` once it has been reaped.
    pub(super) fn pid(&self) -> Option<u32> {
        self.process.id()
    }

    /// Never waits. A harness that has stopped reading shows by its exit or its silence.
    pub(super) fn write(&self, bytes: Vec<u8>) {
        if let Some(stdin) = &self.stdin {
            let _ = stdin.try_send(bytes);
        }
    }

    /// What is written from now on comes out here instead.
    #[cfg(feature = "fuzzing")]
    pub(super) fn overhear(&mut self) -> mpsc::Receiver<Vec<u8>> {
        let (stdin, writes) = mpsc::channel(QUEUED_WRITES);
        self.stdin = Some(stdin);
        writes
    }

    pub(super) fn close_stdin(&mut self) {
        self.stdin = None;
    }

    /// Appends more of stdout to `buffer`, or returns false once the process has exited and all
    /// that it wrote has been read. Cancel-safe.
    pub(super) async fn read(&mut self, buffer: &mut Vec<u8>) -> bool {
        loop {
            let before = buffer.len();
            if let Some(drain) = &mut self.drain {
                if drain.bytes_left == 0 || (self.stdout.is_none() && self.stderr.is_none()) {
                    return false;
                }
                let read = tokio::select! {
                    biased;
                    Some(read) = read_some(&mut self.stdout, buffer) => read,
                    Some(read) = read_some(&mut self.stderr, &mut self.stderr_tail) => read,
                    () = sleep_until(drain.until) => DRAIN_BYTES,
                };
                drain.bytes_left = drain.bytes_left.saturating_sub(read);
            } else {
                tokio::select! {
                    Some(_) = read_some(&mut self.stdout, buffer) => {}
                    Some(_) = read_some(&mut self.stderr, &mut self.stderr_tail) => {}
                    status = self.process.wait() => {
                        let (status, until) = (status.ok(), Instant::now() + DRAIN_TIME);
                        self.drain = Some(Drain { status, until, bytes_left: DRAIN_BYTES });
                    }
                }
            }
            self.stderr_tail.drain(..self.stderr_tail.len().saturating_sub(STDERR_TAIL_BYTES));
            if buffer.len() > before {
                return true;
            }
        }
    }

    pub(super) fn succeeded(&self) -> bool {
        self.status().is_some_and(|status| status.success())
    }

    pub(super) fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.stderr_tail).trim().to_owned()
    }

    /// What it means that the process exited without giving a result.
    pub(super) fn exit_failure(&self) -> Failure {
        let stderr = self.stderr();
        let said = if stderr.is_empty() { stderr } else { format!(": {stderr}") };
        match self.status() {
            Some(status) if !status.success() => {
                self.harness.failed(format_args!("failed ({status}){said}"))
            }
            _ => Failure::new(
                Reason::NoResult,
                format!("{} exited without a result{said}", self.harness.name),
            ),
        }
    }

    /// Closes stdin and gives the process `grace` to save its state and exit.
    pub(super) async fn hang_up(&mut self, grace: Duration) {
        self.close_stdin();
        let mut unwanted = Vec::new();
        let exit = async {
            while self.drain.is_none() && self.read(&mut unwanted).await {
                unwanted.clear();
            }
        };
        let _ = timeout(grace, exit).await;
    }

    fn status(&self) -> Option<ExitStatus> {
        self.drain.as_ref()?.status
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // Until the leader is reaped its id, and so its group's, can be nobody else's.
        if let Ok(None) = self.process.try_wait()
            && let Some(group) = self.pid().and_then(|pid| Pid::from_raw(pid.cast_signed()))
        {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

/// How much was read, or `None` if the pipe was already closed.
async fn read_some(
    pipe: &mut Option<impl AsyncRead + Unpin>,
    buffer: &mut Vec<u8>,
) -> Option<usize> {
    buffer.reserve(READ_BYTES);
    let read = pipe.as_mut()?.take(READ_BYTES as u64).read_buf(buffer).await.unwrap_or(0);
    if read == 0 {
        *pipe = None;
    }
    Some(read)
}
