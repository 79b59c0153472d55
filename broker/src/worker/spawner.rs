//! Starting supervisors. One is started ahead, so that a new session need not wait for the loader.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::{fd::OwnedFd, unix::net},
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{net::UnixStream, process::Command, task::JoinHandle, time::sleep};

use super::spool::Spool;

/// Lets the answer of the turn that has just ended out first.
const SPARE_DELAY: Duration = Duration::from_millis(10);
/// A node that gets no more asks is one process again after this.
const SPARE_LIFE: Duration = Duration::from_secs(10 * 60);
/// Beside the session folders, until it has one.
const SPARE_LOG: &str = "spare.log";

pub(super) struct Spawner {
    pub(super) program: PathBuf,
    root: PathBuf,
    spare: Mutex<Option<Unassigned>>,
    keeper: Mutex<Option<JoinHandle<()>>>,
}

/// A supervisor that has no session yet. It exits when this is dropped.
struct Unassigned {
    /// Its stdin, which is also its first connection, so there is no socket to wait for.
    stream: net::UnixStream,
    exit: JoinHandle<()>,
}

impl Spawner {
    pub(super) fn new(program: PathBuf, root: PathBuf) -> Self {
        Self { program, root, spare: Mutex::default(), keeper: Mutex::default() }
    }

    /// A connection to a new supervisor of `spool`, and its exit.
    pub(super) fn supervise(&self, spool: &Spool) -> io::Result<(UnixStream, JoinHandle<()>)> {
        spool.create()?;
        let spare = self.spare.lock().take();
        if let Some(spare) = spare
            && fs::rename(self.root.join(SPARE_LOG), spool.log()).is_ok()
            && let Ok(assigned) = spare.assign(spool)
        {
            return Ok(assigned);
        }
        self.start(&spool.log())?.assign(spool)
    }

    /// Has a spare wait for the next session, from shortly after now.
    pub(super) fn keep_spare(self: &Arc<Self>) {
        let spawner = self.clone();
        let keeper = tokio::spawn(async move {
            sleep(SPARE_DELAY).await;
            if spawner.spare.lock().is_none() {
                *spawner.spare.lock() = spawner.start(&spawner.root.join(SPARE_LOG)).ok();
            }
            sleep(SPARE_LIFE).await;
            spawner.spare.lock().take();
        });
        if let Some(former) = self.keeper.lock().replace(keeper) {
            former.abort();
        }
    }

    fn start(&self, log: &Path) -> io::Result<Unassigned> {
        let (stream, theirs) = net::UnixStream::pair()?;
        let mut supervisor = Command::new(&self.program)
            .arg("supervise")
            .arg(&self.root)
            .current_dir("/")
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(File::create(log)?)
            .spawn()?;
        Ok(Unassigned { stream, exit: tokio::spawn(async move { drop(supervisor.wait().await) }) })
    }
}

impl Unassigned {
    fn assign(mut self, spool: &Spool) -> io::Result<(UnixStream, JoinHandle<()>)> {
        self.stream.write_all(format!("{}\n", spool.name()).as_bytes())?;
        self.stream.set_nonblocking(true)?;
        Ok((UnixStream::from_std(self.stream)?, self.exit))
    }
}
