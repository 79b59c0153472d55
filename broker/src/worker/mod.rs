//! Runs turns under supervisors: one detached `scout` process for each harness session.
//!
//! A supervisor owns the harness's process tree and records each turn in the session's spool, so
//! the node can die or be upgraded in mid-turn and pick up where it was. [`Workers`] is the
//! node's side, and [`supervise`] is the other.

mod driver;
mod lock;
mod output;
mod spawner;
mod spool;
mod supervisor;
mod sweep;
mod tree;
mod wire;

use std::{
    fs::File,
    path::{self, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot, watch};

pub use self::supervisor::supervise;
use self::{
    driver::Driver,
    spawner::Spawner,
    spool::Spool,
    wire::{Control, Finished, Order},
};
pub use crate::harness::Launch;
use crate::{
    harness::Failure,
    turn::{Approval, Decision, End, MAX_TEXT_BYTES, Observed, Outcome, Output, Reason},
};

/// A sweep lists every folder, so it is not done after every turn.
const TURNS_PER_SWEEP: usize = 32;

/// The supervisors of one node.
#[derive(Clone)]
pub struct Workers(Arc<Shared>);

/// A live supervisor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Process {
    pub session: String,
    pub pid: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Update {
    Progress(Progress),
    Finished { observed: Observed, outcome: Outcome, answer: String },
}

/// The whole state of a running turn. The first means that the harness has the prompt, unless
/// its note says that the harness is slow to start.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub observed: Observed,
    /// Why nothing is happening: a retry, or a long silence.
    pub note: Option<String>,
    /// All that are pending now.
    pub approvals: Vec<Approval>,
}

struct Shared {
    dir: PathBuf,
    spawner: Arc<Spawner>,
    driven: Mutex<Vec<Driven>>,
    acknowledged: AtomicUsize,
    /// Tells supervisors which process is the node. One that a worker restarted is inside that
    /// worker's tree, and must not be stopped with it.
    _lock: Option<File>,
}

/// A turn that a task of this node is seeing through.
struct Driven {
    session: String,
    flight: String,
    /// Changes with each piece of output, and closes when the turn ends.
    output: watch::Receiver<()>,
}

impl Driven {
    fn is_live(&self) -> bool {
        self.output.has_changed().is_ok()
    }
}

impl Workers {
    /// `dir` gets a folder for each session. `program` is the path of the `scout` binary.
    pub fn new(dir: PathBuf, program: PathBuf) -> Self {
        // A pipe that the node inherited would otherwise stay open for as long as any worker.
        close_fds::set_fds_cloexec_threadsafe(3, &[]);
        let dir = path::absolute(&dir).unwrap_or(dir);
        let lock = (Spool::at(dir.clone()).create())
            .and_then(|()| lock::take(&dir.join(spool::NODE_LOCK)))
            .inspect_err(|error| tracing::warn!(%error, "cannot lock the workers' folder"));
        Self(Arc::new(Shared {
            spawner: Arc::new(Spawner::new(program, dir.clone())),
            dir,
            driven: Mutex::default(),
            acknowledged: AtomicUsize::new(0),
            _lock: lock.ok().flatten(),
        }))
    }

    /// Starts the turn, at most once for each flight. A repeat reports on the first.
    pub fn run(&self, session: &str, flight: &str, launch: Launch, prompt: String) -> Turn {
        let launch = Box::new(launch);
        self.drive(session, flight, Order::Run { flight: flight.to_owned(), launch, prompt })
    }

    /// Like [`run`](Self::run), but a turn that was never started ends as interrupted.
    pub fn attach(&self, session: &str, flight: &str) -> Turn {
        self.drive(session, flight, Order::Attach { flight: flight.to_owned() })
    }

    /// Starts the supervisor and the harness, ready for the session's next turn.
    pub async fn warm(&self, session: &str, launch: Launch) -> Result<(), End> {
        let mut turn = self.drive(session, "", Order::Warm(Box::new(launch)));
        loop {
            match turn.next().await {
                Update::Progress(_) => {}
                Update::Finished { outcome, .. } if outcome.end == End::Completed => return Ok(()),
                Update::Finished { outcome, .. } => return Err(outcome.end),
            }
        }
    }

    /// The turn's output after `cursor`, which is 0 for all of it.
    pub async fn follow(&self, session: &str, flight: &str, cursor: u64) -> Follow {
        let spool = Spool::of(&self.0.dir, session);
        let live = || {
            let driven = self.0.driven.lock();
            let same = |it: &&Driven| it.is_live() && it.session == session && it.flight == flight;
            driven.iter().find(same).map(|it| it.output.clone())
        };
        if live().is_none() && spool.is_open(flight) {
            self.attach(session, flight);
        }
        Follow { live: live(), reader: output::Reader::new(spool, flight.to_owned(), cursor) }
    }

    /// Ends the session's supervisor and its process tree. A running turn is interrupted.
    pub async fn stop(&self, session: &str) {
        driver::stop(&self.0.spawner, &Spool::of(&self.0.dir, session)).await;
    }

    /// Acknowledges the turns that a node committed just before it died.
    pub fn acknowledge_ended(&self, has_ended: impl Fn(&str) -> bool) {
        for spool in Spool::all(&self.0.dir) {
            for flight in spool.open_turns().filter(|flight| has_ended(flight)) {
                let _ = spool.acknowledge(&flight);
            }
        }
    }

    pub fn is_live(&self, session: &str) -> bool {
        Spool::of(&self.0.dir, session).supervisor().is_some()
    }

    /// Removes the output of a turn that has ended, and then its session's folder if nothing else
    /// needs that. Returns the output's size.
    pub fn forget(&self, session: &str, flight: &str, dry_run: bool) -> u64 {
        let spool = Spool::of(&self.0.dir, session);
        let segments = spool.segments(flight).map(|number| spool.segment(flight, number));
        let bytes = segments.flat_map(|file| file.metadata()).map(|file| file.len()).sum();
        if !dry_run && spool.forget(flight).is_ok() && !spool.has_turns() {
            sweep::remove_if_unused(&self.0, &spool);
        }
        bytes
    }

    pub fn processes(&self) -> Vec<Process> {
        let live = |spool: Spool| {
            let pid = spool.supervisor()?.as_raw_pid().cast_unsigned();
            Some(Process { session: spool.session(), pid })
        };
        Spool::all(&self.0.dir).filter_map(live).collect()
    }

    fn drive(&self, session: &str, flight: &str, order: Order) -> Turn {
        let spool = Spool::of(&self.0.dir, session);
        let (output, output_changes) = watch::channel(());
        let (progress, progress_changes) = watch::channel(Progress::default());
        let (controls, control_queue) = mpsc::unbounded_channel();
        let (finish, finished) = oneshot::channel();

        let mut driven = self.0.driven.lock();
        driven.retain(Driven::is_live);
        let (session, flight) = (session.to_owned(), flight.to_owned());
        driven.push(Driven { session, flight: flight.clone(), output: output_changes });
        drop(driven);

        let too_long = matches!(&order, Order::Run { prompt, .. } if prompt.len() > MAX_TEXT_BYTES);
        let driver = Driver {
            spawner: self.0.spawner.clone(),
            spool: spool.clone(),
            flight: flight.clone(),
            order,
            controls: control_queue,
            cancelled_at: None,
            decisions: Default::default(),
            progress,
            output,
        };
        tokio::spawn(async move {
            let _ = finish.send(if too_long {
                let message = format!("the prompt is over {} MiB", MAX_TEXT_BYTES >> 20);
                Finished::of(Failure::new(Reason::Refused, message))
            } else {
                driver.finish().await
            });
        });
        let (workers, progress, finished) = (self.clone(), progress_changes, Some(finished));
        Turn { workers, spool, flight, progress, finished, controls }
    }
}

/// The node's handle on one turn. Dropping it cancels nothing.
pub struct Turn {
    workers: Workers,
    spool: Spool,
    flight: String,
    progress: watch::Receiver<Progress>,
    finished: Option<oneshot::Receiver<Finished>>,
    controls: mpsc::UnboundedSender<Control>,
}

impl Turn {
    /// Cancel-safe. There is exactly one `Finished`, after which this never returns.
    pub async fn next(&mut self) -> Update {
        let Some(finished) = &mut self.finished else { return std::future::pending().await };
        if self.progress.changed().await.is_ok() {
            return Update::Progress(self.progress.borrow_and_update().clone());
        }
        // Only a runtime that is shutting down drops the driver. The turn goes on without this
        // node, so saying anything about its end would be false.
        let Ok(Finished { observed, outcome, answer }) = finished.await else {
            self.finished = None;
            return std::future::pending().await;
        };
        self.finished = None;
        Update::Finished { observed, outcome, answer }
    }

    /// Has no effect on an approval that is no longer pending.
    pub fn decide(&self, approval: &str, decision: Decision) {
        let _ = self.controls.send(Control::Decide { approval: approval.to_owned(), decision });
    }

    /// The turn finishes once its whole process tree is gone.
    pub fn cancel(&self) {
        let _ = self.controls.send(Control::Cancel);
    }

    /// Says that the result is committed in the store, so the spool may evict it.
    pub fn acknowledge(self) {
        let Self { workers: Workers(shared), spool, flight, .. } = self;
        shared.spawner.keep_spare();
        tokio::task::spawn_blocking(move || {
            if let Err(error) = spool.acknowledge(&flight) {
                tracing::debug!(%error, flight, "cannot evict a turn");
            }
            if shared.acknowledged.fetch_add(1, Ordering::Relaxed) % TURNS_PER_SWEEP == 0 {
                sweep::sweep(&shared);
            }
        });
    }
}

/// A reader of one turn's output.
pub struct Follow {
    reader: output::Reader,
    live: Option<watch::Receiver<()>>,
}

impl Follow {
    /// The next item and the cursor that resumes after it, or `None` at the end. Cancel-safe.
    pub async fn next(&mut self) -> Option<(u64, Output)> {
        loop {
            if let Some(item) = self.reader.read() {
                return Some(item);
            }
            if self.live.as_mut()?.changed().await.is_err() {
                self.live = None;
            }
        }
    }
}
