//! The record of one admitted turn: what is written to the spool and shown to the node.

use std::{io, rc::Rc, time::Duration};

use tokio::{
    sync::{mpsc, watch},
    task::{spawn_blocking, spawn_local},
    time::sleep,
};

use crate::{
    harness::{Ending, Failure, text},
    turn::{MAX_QUOTA_WINDOWS, MAX_TEXT_BYTES, Observed, Outcome, Output, Reason},
    worker::{
        Progress, output,
        spool::{Record, Spool},
        wire::{Control, Finished},
    },
};

/// Enough to show a pattern. The rest are counted.
const MAX_DENIALS: usize = 100;
/// A running node commits a result well within this.
const SYNC_DELAY: Duration = Duration::from_millis(50);

/// The runner's end.
pub(super) struct Ticket {
    /// Not shown until `publish`.
    pub(super) progress: Progress,
    pub(super) controls: mpsc::UnboundedReceiver<Control>,
    spool: Spool,
    flight: String,
    output: output::Writer,
    denials: Vec<String>,
    unlisted_denials: u64,
    state: watch::Sender<State>,
}

/// A connection's end.
#[derive(Clone)]
pub(super) struct Handle {
    pub(super) state: watch::Receiver<State>,
    pub(super) controls: mpsc::UnboundedSender<Control>,
}

#[derive(Clone, Default)]
pub(super) struct State {
    pub(super) progress: Option<Rc<Progress>>,
    pub(super) outputs: u64,
    pub(super) finished: Option<Rc<Finished>>,
    stored: bool,
}

impl Handle {
    /// Whether the spool has the result. If the disk was full, this handle has the only copy.
    pub(super) fn is_stored(&self) -> bool {
        self.state.borrow().stored
    }
}

impl Ticket {
    pub(super) fn new(spool: Spool, flight: String) -> (Self, Handle) {
        let (state, changes) = watch::channel(State::default());
        let (control, controls) = mpsc::unbounded_channel();
        let ticket = Self {
            progress: Progress::default(),
            controls,
            output: output::Writer::new(spool.clone(), flight.clone()),
            spool,
            flight,
            denials: Vec::new(),
            unlisted_denials: 0,
            state,
        };
        (ticket, Handle { state: changes, controls: control })
    }

    pub(super) fn publish(&mut self) {
        if self.state.borrow().progress.as_deref() == Some(&self.progress) {
            return;
        }
        let written = self.spool.write(&self.flight, &Record::Running(self.progress.clone()));
        if !self.progress.approvals.is_empty() {
            sync_soon(self.spool.clone(), self.flight.clone(), written);
        }
        self.state.send_modify(|state| state.progress = Some(Rc::new(self.progress.clone())));
    }

    pub(super) fn output(&mut self, output: Output) {
        // Live output is a convenience. A full disk must not cost the answer.
        if self.output.append(output).is_ok() {
            self.state.send_modify(|state| state.outputs += 1);
        }
    }

    pub(super) fn denied(&mut self, what: &str) {
        let line = text::one_line(what);
        self.output(Output::Notice(format!("denied: {line}")));
        if self.denials.len() < MAX_DENIALS {
            self.denials.push(line);
        } else {
            self.unlisted_denials += 1;
        }
    }

    pub(super) fn finish(mut self, Ending { end, answer, usage }: Ending) {
        if self.unlisted_denials > 0 {
            self.denials.push(format!("and {} more", self.unlisted_denials));
        }
        let finished = Finished {
            observed: self.progress.observed,
            outcome: Outcome { end, denials: self.denials, usage },
            answer: text::clip(answer, MAX_TEXT_BYTES),
        };
        let written = self.spool.write(&self.flight, &Record::Finished(&finished));
        self.state.send_modify(|state| {
            state.stored = written.is_ok();
            state.finished = Some(Rc::new(finished));
        });
        sync_soon(self.spool, self.flight, written);
    }
}

pub(super) fn unrecorded(spool: &Spool, error: &io::Error) -> Failure {
    let dir = spool.dir().display();
    let message = format!("nothing was run: cannot record the turn in {dir}: {error}");
    Failure::new(Reason::HarnessFailed, message)
}

/// Takes what the harness has newly said about itself.
pub(super) fn merge(known: &mut Observed, new: Observed) {
    for (known, new) in [
        (&mut known.session, new.session),
        (&mut known.resolved_model, new.resolved_model),
        (&mut known.model, new.model),
        (&mut known.effort, new.effort),
    ] {
        if let Some(new) = new {
            *known = Some(text::clip(new, text::MAX_MESSAGE_BYTES));
        }
    }
    known.quota.retain(|old| new.quota.iter().all(|window| window.name != old.name));
    known.quota.splice(..0, new.quota);
    known.quota.truncate(MAX_QUOTA_WINDOWS);
}

/// The node is told without waiting for this, since it shows nothing until its own commit. A result
/// that it has committed by then needs no second sync.
fn sync_soon(spool: Spool, flight: String, written: io::Result<()>) {
    spawn_local(async move {
        sleep(SYNC_DELAY).await;
        if spool.is_open(&flight) {
            spawn_blocking(move || match written.and_then(|()| spool.sync(&flight)) {
                Err(error) if spool.is_open(&flight) => eprintln!("cannot record a turn: {error}"),
                _ => {}
            });
        }
    });
}
