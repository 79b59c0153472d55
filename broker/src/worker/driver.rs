//! The node's side of a turn: finding or spawning the supervisor, and staying with it.

use std::{collections::VecDeque, fs, io, sync::Arc, time::Duration};

use rustix::process::{Signal, kill_process};
use tokio::{
    net::UnixStream,
    sync::{mpsc, watch},
    task::spawn_blocking,
    time::{Instant, sleep, sleep_until, timeout},
};

use super::{
    Progress,
    spawner::Spawner,
    spool::{Record, Spool},
    supervisor::interrupted,
    wire::{Control, Finished, Order, Report, VERSION, Wire},
};
use crate::{
    harness::{Failure, text::one_line},
    turn::Reason,
    unix_socket,
};

/// Longer than a working supervisor needs to stop the most stubborn tree.
const PATIENCE: Duration = Duration::from_secs(15);
/// How often to look at a supervisor that holds the lock but cannot be talked to.
const RETRY: Duration = Duration::from_millis(10);
const SLOW_RETRY: Duration = Duration::from_millis(500);
/// One supervisor may lose a race and another be killed. More than that is a fault.
const MAX_SETBACKS: u32 = 4;
/// As many as can be pending.
const KEPT_DECISIONS: usize = 32;

pub(super) struct Driver {
    pub(super) spawner: Arc<Spawner>,
    pub(super) spool: Spool,
    pub(super) flight: String,
    pub(super) order: Order,
    pub(super) controls: mpsc::UnboundedReceiver<Control>,
    pub(super) cancelled_at: Option<Instant>,
    /// The latest decisions, which each new connection hears again.
    pub(super) decisions: VecDeque<Control>,
    pub(super) progress: watch::Sender<Progress>,
    pub(super) output: watch::Sender<()>,
}

#[derive(Debug, thiserror::Error)]
enum Setback {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("it is from another release of Scout; run `scout node restart`")]
    Incompatible,
    #[error("it does not answer")]
    Deaf,
}

impl Driver {
    pub(super) async fn finish(mut self) -> Finished {
        let mut setbacks = 0;
        let mut since = Instant::now();
        loop {
            if let Some(finished) = self.stored_result().await {
                return finished;
            }
            let (attempt, spawned) = match unix_socket::connect(&self.spool.socket()) {
                Ok(stream) => (self.converse(stream).await, false),
                Err(_) if self.spool.supervisor().is_some() => (Err(Setback::Deaf), false),
                Err(_) => match self.spawner.supervise(&self.spool) {
                    Ok((stream, _)) => (self.converse(stream).await, true),
                    Err(error) => (Err(error.into()), true),
                },
            };
            let setback = match attempt {
                Ok(finished) => return finished,
                Err(setback) => setback,
            };

            // A supervisor that has the turn is left to finish it, however long that takes.
            let working = self.spool.is_open(&self.flight) && self.spool.supervisor().is_some();
            let overdue = match self.cancelled_at {
                Some(at) => at.elapsed() >= PATIENCE,
                None => !working && since.elapsed() >= PATIENCE,
            };
            let obsolete = !working && matches!(setback, Setback::Incompatible);
            if overdue || obsolete {
                stop(&self.spawner, &self.spool).await;
                since = Instant::now();
                self.cancelled_at = self.cancelled_at.map(|_| since);
            }
            setbacks += u32::from(spawned || overdue);
            if setbacks >= MAX_SETBACKS && !working {
                return self.give_up(&setback).await;
            }
            self.pause(if since.elapsed() < PATIENCE || !working { RETRY } else { SLOW_RETRY })
                .await;
        }
    }

    async fn converse(&mut self, stream: UnixStream) -> Result<Finished, Setback> {
        let mut wire = Wire::new(stream);
        let version = timeout(PATIENCE, wire.receive::<u32>()).await;
        if version.map_err(|_| Setback::Deaf)?? != VERSION {
            return Err(Setback::Incompatible);
        }
        wire.send(&self.order).await?;
        for decision in &self.decisions {
            wire.send(decision).await?;
        }
        if self.cancelled_at.is_some() {
            wire.send(&Control::Cancel).await?;
        }
        loop {
            let limit = self.cancelled_at.map(|at| at + PATIENCE);
            tokio::select! {
                report = wire.receive() => match report? {
                    // Frees the prompt, and rules out sending it again.
                    Report::Accepted => self.order = Order::Attach { flight: self.flight.clone() },
                    Report::Progress(progress) => drop(self.progress.send_replace(progress)),
                    Report::Output => self.output.send_replace(()),
                    Report::Finished(finished) => return Ok(finished),
                },
                Some(control) = self.controls.recv() => {
                    let sent = wire.send(&control).await;
                    self.note(control);
                    sent?;
                }
                () = sleep_until(limit.unwrap_or_else(Instant::now)), if limit.is_some() => {
                    return Err(Setback::Deaf);
                }
            }
        }
    }

    async fn pause(&mut self, duration: Duration) {
        sleep(duration).await;
        while let Ok(control) = self.controls.try_recv() {
            self.note(control);
        }
        self.output.send_replace(());
    }

    fn note(&mut self, control: Control) {
        if let Control::Cancel = control {
            self.cancelled_at.get_or_insert_with(Instant::now);
        } else {
            self.decisions.truncate(KEPT_DECISIONS - 1);
            self.decisions.push_front(control);
        }
    }

    async fn stored_result(&self) -> Option<Finished> {
        if !self.spool.is_open(&self.flight) {
            return None;
        }
        let (spool, flight) = (self.spool.clone(), self.flight.clone());
        match spawn_blocking(move || spool.read(&flight)).await.ok()?? {
            Record::Finished(finished) => Some(finished),
            Record::Running(_) => None,
        }
    }

    async fn give_up(&self, setback: &Setback) -> Finished {
        if let Some(finished) = self.stored_result().await {
            return finished;
        }
        if self.spool.was_started(&self.flight) || matches!(self.order, Order::Attach { .. }) {
            let observed = self.progress.borrow().observed.clone();
            return Finished { observed, ..Finished::of(interrupted()) };
        }
        let log = one_line(&fs::read_to_string(self.spool.log()).unwrap_or_default());
        let cause = if log.is_empty() { setback.to_string() } else { log };
        let message =
            format!("cannot run a supervisor from {}: {cause}", self.spawner.program.display());
        Finished::of(Failure::new(Reason::HarnessFailed, message))
    }
}

/// Returns when the supervisor and everything under it are gone, or cannot be made to go.
pub(super) async fn stop(spawner: &Spawner, spool: &Spool) {
    for signal in [Signal::TERM, Signal::KILL] {
        let Some(pid) = spool.supervisor() else { break };
        let _ = kill_process(pid, signal);
        let until = Instant::now() + PATIENCE;
        while spool.supervisor() == Some(pid) && Instant::now() < until {
            sleep(RETRY).await;
        }
    }
    // A new supervisor begins by stopping what a dead one left, and ends when it gets no order.
    if spool.supervisor().is_none()
        && spool.may_have_processes()
        && let Ok((stream, exit)) = spawner.supervise(spool)
    {
        drop(stream);
        let _ = timeout(PATIENCE, exit).await;
    }
}
