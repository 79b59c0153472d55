//! One turn, from the prompt to the harness's last word.

use std::time::Duration;

use tokio::{
    signal::unix::Signal,
    time::{Instant, sleep_until, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    approvals::{Approvals, Settled},
    interrupted,
    ticket::{Ticket, merge},
};
use crate::{
    harness::{Ending, Event, Session, text},
    turn::{End, Output},
    worker::{Launch, tree::Tree, wire::Control},
};

/// Silence is reported after this long, and again each time that it doubles.
const QUIET: Duration = Duration::from_secs(15);
/// How long an agent gets to end its turn in good order, which keeps the transcript resumable.
const INTERRUPT_GRACE: Duration = Duration::from_secs(2);
/// Reaping reads the process table, so exits are gathered for this long first.
const REAP_DELAY: Duration = Duration::from_secs(1);

/// What a turn attends to besides its harness and its node.
pub(super) struct Watch<'a> {
    pub(super) stopping: &'a CancellationToken,
    pub(super) child_exits: &'a mut Signal,
    pub(super) tree: &'a Tree,
}

/// Returns if the node cancels, and meanwhile reports a harness that is slow to start.
pub(super) async fn cancelled_before_start(ticket: &mut Ticket, harness: &str) {
    let mut silence = Silence::new();
    loop {
        tokio::select! {
            Some(Control::Cancel) = ticket.controls.recv() => return,
            () = sleep_until(silence.due()) => {
                let note = format!("{}; {harness} is still starting", silence.report());
                ticket.progress.note = Some(note);
                ticket.publish();
            }
        }
    }
}

pub(super) async fn run(
    harness: &mut Session,
    ticket: &mut Ticket,
    launch: &Launch,
    watch: Watch<'_>,
) -> Ending {
    let approvals = Approvals::new(launch.permissions, launch.approval_timeout);
    let mut turn = Turn { harness, ticket, approvals, silence: Silence::new(), retrying: None };
    let mut reap_at = None;
    turn.show();
    let end = loop {
        let waiting = !turn.ticket.progress.approvals.is_empty();
        tokio::select! {
            event = turn.harness.next() => match event {
                Event::Ended(ending) => return ending,
                Event::Hopeless(failure) => break failure.into(),
                event => turn.hear(event),
            },
            Some(control) = turn.ticket.controls.recv() => match control {
                Control::Cancel => break End::Cancelled,
                Control::Decide { approval, decision } => {
                    let settled = turn.approvals.decide(&approval, decision);
                    turn.settle(settled);
                }
            },
            () = watch.stopping.cancelled() => break interrupted().into(),
            () = at(turn.approvals.next_expiry()) => {
                let expired = turn.approvals.expire(Instant::now());
                turn.settle(expired);
            }
            () = sleep_until(turn.silence.due()), if !waiting => {
                turn.silence.report();
                turn.show();
            }
            _ = watch.child_exits.recv(), if reap_at.is_none() => {
                reap_at = Some(Instant::now() + REAP_DELAY);
            }
            () = at(reap_at) => {
                reap_at = None;
                watch.tree.reap(turn.harness.pid());
            }
        }
    };
    turn.cut_short(end).await
}

struct Turn<'a> {
    harness: &'a mut Session,
    ticket: &'a mut Ticket,
    approvals: Approvals,
    silence: Silence,
    retrying: Option<String>,
}

impl Turn<'_> {
    fn hear(&mut self, event: Event) {
        self.silence = Silence::new();
        match event {
            Event::Observed(observed) => {
                merge(&mut self.ticket.progress.observed, observed);
                return self.show();
            }
            Event::Asked(request) => {
                let settled = self.approvals.add(request, Instant::now());
                return self.settle(settled);
            }
            Event::Withdrawn(id) => {
                self.approvals.withdraw(&id);
                return self.settle(None);
            }
            Event::Retrying(why) => {
                let why = text::one_line(&why);
                self.ticket.output(Output::Notice(why.clone()));
                self.retrying = Some(why);
            }
            Event::Output(output) => {
                self.ticket.output(output);
                self.retrying = None;
            }
            Event::Denied(what) => self.ticket.denied(&what),
            Event::Alive | Event::Hopeless(_) | Event::Ended(_) => {}
        }
        if self.ticket.progress.note != self.retrying {
            self.show();
        }
    }

    fn settle(&mut self, settled: impl IntoIterator<Item = Settled>) {
        for Settled { request, decisions, denial } in settled {
            if let Some(denial) = denial {
                self.ticket.denied(&denial);
            }
            self.harness.reply(request, &decisions);
        }
        // Time spent waiting for the user is not the harness's silence.
        self.silence = Silence::new();
        self.ticket.progress.approvals = self.approvals.shown();
        self.show();
    }

    fn show(&mut self) {
        self.ticket.progress.note = self.retrying.clone().or_else(|| self.silence.note.clone());
        self.ticket.publish();
    }

    /// Ends the turn as `end`, keeping whatever the harness still reports about it.
    async fn cut_short(mut self, end: End) -> Ending {
        if !self.harness.interrupt() {
            return Ending::of(end);
        }
        for request in self.approvals.abandon() {
            self.harness.refuse(request);
        }
        self.settle(None);
        let last_word = async {
            loop {
                match self.harness.next().await {
                    Event::Ended(ending) => return ending,
                    Event::Asked(request) => self.harness.refuse(request),
                    Event::Denied(_) => {}
                    event => self.hear(event),
                }
            }
        };
        match timeout(INTERRUPT_GRACE, last_word).await {
            Ok(ending) => Ending { end, ..ending },
            Err(_) => Ending::of(end),
        }
    }
}

struct Silence {
    since: Instant,
    next_report: Duration,
    note: Option<String>,
}

impl Silence {
    fn new() -> Self {
        Self { since: Instant::now(), next_report: QUIET, note: None }
    }

    fn due(&self) -> Instant {
        self.since + self.next_report
    }

    fn report(&mut self) -> &str {
        let length = humantime::format_duration(self.next_report);
        self.next_report *= 2;
        self.note.insert(format!("no output for {length}"))
    }
}

async fn at(instant: Option<Instant>) {
    match instant {
        Some(instant) => sleep_until(instant).await,
        None => std::future::pending().await,
    }
}
