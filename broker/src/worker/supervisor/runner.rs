//! The life of a session's harness: starting it, keeping it warm between turns, and stopping it.

use std::{io, time::Duration};

use rustix::process::Pid;
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::{mpsc, oneshot, watch},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    interrupted,
    ticket::{Ticket, merge},
    turn::{self, Watch},
};
use crate::{
    harness::{Ending, Event, Failure, Session},
    turn::{End, Observed, Reason},
    worker::{Launch, tree::Tree},
};

/// A command has nothing to keep warm. This only spares a quick follow-up the spawn.
const COMMAND_IDLE: Duration = Duration::from_secs(1);
/// Agents save their transcript and exit when stdin closes. Codex can take this long.
const HANG_UP_GRACE: Duration = Duration::from_secs(2);
/// Far beyond the slowest start, and short enough that a hidden login prompt is noticed.
const START_TIMEOUT: Duration = Duration::from_secs(120);

pub(super) enum Job {
    Turn { launch: Box<Launch>, prompt: String, ticket: Box<Ticket> },
    Warm { launch: Box<Launch>, ready: oneshot::Sender<End> },
}

pub(super) struct Runner {
    session_id: String,
    tree: Tree,
    stopping: CancellationToken,
    child_exits: Signal,
    harness: Option<Session>,
    /// What the running harness has said about itself.
    observed: Observed,
}

impl Runner {
    pub(super) fn new(
        session_id: String,
        tree: Tree,
        stopping: CancellationToken,
    ) -> io::Result<Self> {
        let (child_exits, observed) = (signal(SignalKind::child())?, Observed::default());
        Ok(Self { session_id, tree, stopping, child_exits, harness: None, observed })
    }

    /// Returns, with the process tree gone, when idle for long enough or told to stop.
    pub(super) async fn work(
        mut self,
        mut jobs: mpsc::UnboundedReceiver<Job>,
        connections: &watch::Sender<()>,
    ) {
        let mut idle = Duration::ZERO;
        loop {
            let stopping = self.stopping.clone();
            let unwanted = async {
                sleep(idle).await;
                connections.closed().await;
            };
            let job = tokio::select! {
                biased;
                () = stopping.cancelled() => break,
                Some(job) = jobs.recv() => job,
                () = unwanted => break,
                () = self.rest() => {
                    self.close().await;
                    idle = Duration::ZERO;
                    continue;
                }
            };
            let (Job::Turn { launch, .. } | Job::Warm { launch, .. }) = &job;
            let linger = launch.idle.min(COMMAND_IDLE);
            let keep_warm = launch.harness.is_agent().then_some(launch.idle);
            match job {
                Job::Turn { launch, prompt, ticket } => self.turn(&launch, prompt, *ticket).await,
                Job::Warm { launch, ready } => drop(ready.send(self.warm(&launch).await)),
            }
            idle = keep_warm.filter(|_| self.harness.is_some()).unwrap_or(linger);
        }
        jobs.close();
        self.close().await;
        while let Ok(job) = jobs.try_recv() {
            if let Job::Turn { ticket, .. } = job {
                ticket.finish(Ending::of(interrupted()));
            }
        }
    }

    async fn turn(&mut self, launch: &Launch, prompt: String, mut ticket: Ticket) {
        // Even a turn that fails to start names its session, so the next is not a fresh one.
        ticket.progress.observed.session = if launch.harness.is_agent() {
            launch.resume.clone()
        } else {
            Some(self.session_id.clone())
        };
        let mut ending = match self.converse(launch, prompt, &mut ticket).await {
            Ok(ending) => ending,
            Err(end) => Ending::of(end),
        };
        self.observed = ticket.progress.observed.clone();
        // Work that is reported as stopped must be stopped first.
        if ending.end != End::Completed {
            let survivors = self.close().await;
            if ending.end == End::Cancelled && !survivors.is_empty() {
                ending.end = survived(&survivors).into();
            }
        }
        ticket.finish(ending);
        if !launch.harness.is_agent() {
            // Lets the result out ahead of the search for leftovers.
            tokio::task::yield_now().await;
            self.close().await;
        }
    }

    async fn converse(
        &mut self,
        launch: &Launch,
        prompt: String,
        ticket: &mut Ticket,
    ) -> Result<Ending, End> {
        let stopping = self.stopping.clone();
        tokio::select! {
            biased;
            () = stopping.cancelled() => return Err(interrupted().into()),
            () = turn::cancelled_before_start(ticket, &launch.harness.name) => {
                return Err(End::Cancelled);
            }
            ready = self.prepare(launch) => ready?,
        }
        let harness = self.harness.as_mut().ok_or_else(interrupted)?;
        harness.prompt(prompt)?;
        merge(&mut ticket.progress.observed, self.observed.clone());
        let watch =
            Watch { stopping: &stopping, child_exits: &mut self.child_exits, tree: &self.tree };
        Ok(turn::run(harness, ticket, launch, watch).await)
    }

    async fn warm(&mut self, launch: &Launch) -> End {
        let stopping = self.stopping.clone();
        let ready = stopping.run_until_cancelled(self.prepare(launch)).await;
        let Err(failure) = ready.unwrap_or_else(|| Err(interrupted())) else {
            return End::Completed;
        };
        self.close().await;
        failure.into()
    }

    /// Makes sure of a harness that is set up as `launch` asks and holds the right conversation.
    async fn prepare(&mut self, launch: &Launch) -> Result<(), Failure> {
        let mut launch = launch.clone();
        launch.env.extend([self.tree.mark()]);
        if let Some(harness) = &mut self.harness {
            let same_conversation =
                launch.resume.is_none() || launch.resume == self.observed.session;
            if harness.pid().is_some() && harness.launch().suits(&launch) && same_conversation {
                return Ok(());
            }
            self.close().await;
        }
        let name = launch.harness.name.clone();
        self.observed = Observed { session: launch.resume.clone(), ..Observed::default() };
        let harness = self.harness.insert(Session::spawn(launch)?);
        let opened = timeout(START_TIMEOUT, harness.open()).await.map_err(|_| {
            let limit = humantime::format_duration(START_TIMEOUT);
            let message = format!("{name} did not start in {limit}; run it by hand to see why");
            Failure::new(Reason::HarnessFailed, message)
        })?;
        merge(&mut self.observed, opened?);
        Ok(())
    }

    /// Keeps an idle harness's pipes drained, and returns if it exits. Cancel-safe.
    async fn rest(&mut self) {
        let Some(harness) = &mut self.harness else { return std::future::pending().await };
        loop {
            tokio::select! {
                event = harness.next() => match event {
                    Event::Asked(request) => harness.refuse(request),
                    Event::Ended(_) => return,
                    _ => {}
                },
                _ = self.child_exits.recv() => self.tree.reap(harness.pid()),
            }
        }
    }

    /// Stops the harness and all that it started. Returns the processes that would not die.
    async fn close(&mut self) -> Vec<Pid> {
        let Some(harness) = &mut self.harness else { return Vec::new() };
        harness.hang_up(HANG_UP_GRACE).await;
        let survivors = self.tree.stop().await;
        self.harness = None;
        survivors
    }
}

fn survived(survivors: &[Pid]) -> Failure {
    let pids: Vec<_> = survivors.iter().map(|pid| pid.as_raw_pid().to_string()).collect();
    let message = format!(
        "the turn was cancelled, but some of its processes could not be stopped; run \
         `sudo kill -9 {}` on its node",
        pids.join(" ")
    );
    Failure::new(Reason::HarnessFailed, message)
}
