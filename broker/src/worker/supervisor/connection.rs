//! Serving the node's connections. This is where a flight is admitted at most once.

use std::{cell::RefCell, collections::HashMap, io, rc::Rc};

use tokio::{
    net::UnixStream,
    sync::{mpsc, oneshot, watch},
    task::spawn_local,
};

use super::{
    interrupted,
    runner::Job,
    ticket::{Handle, Ticket, unrecorded},
};
use crate::worker::{
    Launch,
    spool::{Record, Spool},
    wire::{Finished, Order, Report, VERSION, Wire},
};

pub(super) struct Desk {
    spool: Spool,
    /// Closed once the supervisor is on its way out. The node then tries the next one.
    jobs: mpsc::UnboundedSender<Job>,
    /// Each connection holds a receiver.
    connections: watch::Sender<()>,
    turns: RefCell<HashMap<String, Handle>>,
}

enum Admission {
    Live(Handle),
    Over(Box<Finished>),
}

impl Desk {
    pub(super) fn new(
        spool: Spool,
        jobs: mpsc::UnboundedSender<Job>,
        connections: watch::Sender<()>,
    ) -> Self {
        Self { spool, jobs, connections, turns: RefCell::default() }
    }

    pub(super) fn serve(self: &Rc<Self>, stream: UnixStream) {
        let (desk, open) = (self.clone(), self.connections.subscribe());
        spawn_local(async move {
            // A node that hangs up has died or restarted, and the turn goes on without it.
            let _ = desk.converse(Wire::new(stream)).await;
            desk.turns.borrow_mut().retain(|_, turn| !turn.is_stored());
            drop(open);
        });
    }

    async fn converse(&self, mut wire: Wire) -> io::Result<()> {
        wire.send(&VERSION).await?;
        let admission = match wire.receive().await? {
            Order::Run { flight, launch, prompt } => self.admit(flight, Some((launch, prompt)))?,
            Order::Attach { flight } => self.admit(flight, None)?,
            Order::Warm(launch) => {
                let (ready, end) = oneshot::channel();
                self.jobs.send(Job::Warm { launch, ready }).map_err(|_| leaving())?;
                Admission::Over(Box::new(Finished::of(end.await.map_err(|_| leaving())?)))
            }
        };
        match admission {
            Admission::Live(turn) => report(wire, turn).await,
            Admission::Over(finished) => wire.send(&Report::Finished(finished)).await,
        }
    }

    /// Does not yield, so nothing can come between looking for a turn and starting it.
    fn admit(&self, flight: String, work: Option<(Box<Launch>, String)>) -> io::Result<Admission> {
        if let Some(turn) = self.turns.borrow().get(&flight) {
            return Ok(Admission::Live(turn.clone()));
        }
        if self.spool.was_started(&flight) {
            return Ok(Admission::Over(Box::new(match self.spool.read(&flight) {
                Some(Record::Finished(finished)) => finished,
                Some(Record::Running(last)) => {
                    Finished { observed: last.observed, ..Finished::of(interrupted()) }
                }
                None => Finished::of(interrupted()),
            })));
        }
        if self.jobs.is_closed() {
            return Err(leaving());
        }
        // Also for a mere attach: a dead node's order to run may still be on its way.
        let started = self.spool.start(&flight);
        let failure = match (work, started) {
            (Some((launch, prompt)), Ok(())) => {
                let (ticket, turn) = Ticket::new(self.spool.clone(), flight.clone());
                let ticket = Box::new(ticket);
                self.jobs.send(Job::Turn { launch, prompt, ticket }).map_err(|_| leaving())?;
                self.turns.borrow_mut().insert(flight, turn.clone());
                return Ok(Admission::Live(turn));
            }
            (Some(_), Err(error)) => unrecorded(&self.spool, &error),
            (None, _) => interrupted(),
        };
        Ok(Admission::Over(Box::new(Finished::of(failure))))
    }
}

/// Sends the turn's present state and each change to it, and passes on the node's controls.
async fn report(mut wire: Wire, mut turn: Handle) -> io::Result<()> {
    wire.send(&<Report>::Accepted).await?;
    let (mut sent_progress, mut sent_outputs) = (None, 0);
    loop {
        let state = turn.state.borrow_and_update().clone();
        if let Some(progress) = state.progress.filter(|it| Some(it) != sent_progress.as_ref()) {
            wire.send(&<Report>::Progress((*progress).clone())).await?;
            sent_progress = Some(progress);
        }
        if let Some(finished) = state.finished {
            return wire.send(&Report::Finished(&*finished)).await;
        }
        if state.outputs != sent_outputs {
            sent_outputs = state.outputs;
            wire.send(&<Report>::Output).await?;
        }
        tokio::select! {
            changed = turn.state.changed() => changed.map_err(|_| leaving())?,
            control = wire.receive() => drop(turn.controls.send(control?)),
        }
    }
}

fn leaving() -> io::Error {
    io::ErrorKind::ConnectionAborted.into()
}
