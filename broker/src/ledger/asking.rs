//! The asker's side of a flight.

use std::path::PathBuf;

use super::{Effect, Records, Result, Tx};
use crate::{
    FlightId, Refusal, Site,
    code::Source,
    flight::{Flight, Incoming, Job, Request, Stage, State, Status},
    turn::{End, MAX_TEXT_BYTES, Outcome, Reason},
    wire::{Author, Entry, Part, Text},
};

/// An ask that has been routed.
pub struct Ask {
    pub executor: Site,
    pub job: Job,
    pub prompt: String,
    pub author: Author,
    pub request: Option<Request>,
    /// Where a local ask runs, if it named a folder.
    pub folder: Option<PathBuf>,
    pub deliver_within_ms: u64,
    /// Where its code came from.
    pub source: Option<Source>,
    pub placement: Option<String>,
}

impl Records<'_> {
    pub(crate) fn next_expiry(&self) -> Result<Option<u64>> {
        self.value("SELECT min(expires_at) FROM flights WHERE expires_at IS NOT NULL", [])
    }
}

impl Tx<'_> {
    /// Records an ask, and queues it here or for its executor. `random` makes its id.
    pub fn accept(&mut self, ask: Ask, mut random: u64) -> Result<Flight> {
        if let Some(request) = &ask.request
            && let Some(flight) = self.repeat(request)?
        {
            return Ok(flight);
        }
        let mut id = FlightId::new(self.now, random);
        while self.value("SELECT EXISTS (SELECT 1 FROM flights WHERE ref = ?)", [id.short_ref()])? {
            random = random.wrapping_add(1);
            id = FlightId::new(self.now, random);
        }
        let mut flight = Flight::new(id.clone(), Site::HERE, ask.executor, ask.job, self.now);
        (flight.request, flight.placement) = (ask.request, ask.placement);
        self.check_room(&flight)??;
        let over_limit = self.check_parent(&flight)?;
        self.insert(&flight)?;
        self.save_text(&id, Part::Prompt, &ask.prompt)?;
        if ask.source.is_some() {
            self.change_tree(&flight.job.session, |tree| tree.source = ask.source)?;
        }
        if let Some(outcome) = over_limit {
            self.close(flight, outcome)?;
        } else if flight.executor.is_here() {
            if ask.folder.is_some() {
                self.change_session(&flight.job.session, |session| session.folder = ask.folder)?;
            }
            self.line_up(flight)?;
        } else {
            self.send(flight, ask.author, ask.deliver_within_ms)?;
        }
        self.known_flight(&id)
    }

    /// Stops a flight and the asks that it made. With `force`, gives up on an executor's word.
    pub fn cancel(&mut self, id: &FlightId, author: Author, force: bool) -> Result<()> {
        let mut flight = self.known_flight(id)?;
        if flight.executor.is_here() {
            return match flight.is_open() {
                true => self.stop(flight, End::Cancelled),
                false => self.cancel_children(&flight),
            };
        }
        if !flight.is_open() {
            let runs_on = flight.status.descendants.iter().any(|child| !child.state.is_final());
            if runs_on && self.peers()?.contains(&flight.executor) {
                self.post(&flight.executor, author, Entry::Cancel { flight: id.clone() }, None)?;
            }
            return Ok(());
        }
        if !self.may_have_been_sent(&flight)? {
            return self.close(flight, Outcome::of(End::Cancelled));
        }
        if flight.stopping.is_none() {
            self.recall(&mut flight, author, End::Cancelled)?;
        }
        if !force {
            return self.write(&mut flight);
        }
        let node = &flight.job.assignment.node_name;
        let why = format!("given up without word from {node}, so the outcome is unknown");
        self.close(flight, Outcome::failed(Reason::OutcomeUnknown, why))
    }

    /// The executor's store was replaced. A result that survived there still comes home, and
    /// anything less ends the flight as `end`.
    pub(super) fn doubt(&mut self, mut flight: Flight, end: End) -> Result<()> {
        (flight.delivered, flight.expires_at) = (true, None);
        self.drop_incoming(&mut flight)?;
        flight.stage = Some(Stage::Away);
        self.recall(&mut flight, Author::Node, end)?;
        self.write(&mut flight)
    }

    /// Has the executor stop the flight and say how it ended. If the ask has not arrived yet, it
    /// never will.
    fn recall(&mut self, flight: &mut Flight, author: Author, end: End) -> Result<()> {
        flight.stopping = Some(end);
        self.withdraw(flight)?;
        self.post(&flight.executor, author, Entry::Cancel { flight: flight.id.clone() }, None)?;
        Ok(())
    }

    /// Ends the asks whose time is up and that never left. Only its executor can end the others.
    pub(crate) fn expire(&mut self) -> Result<()> {
        let sql = "SELECT id FROM flights WHERE expires_at <= ?";
        for id in self.rows(sql, [self.now], |row| row.get(0))? {
            let mut flight = self.known_flight(&id)?;
            if self.may_have_been_sent(&flight)? {
                flight.expires_at = None;
                self.write(&mut flight)?;
            } else {
                let outcome = expired(&flight.job);
                self.close(flight, outcome)?;
            }
        }
        Ok(())
    }

    pub(super) fn take_report(
        &mut self,
        mut flight: Flight,
        status: Status,
        answer: Text,
    ) -> Result<()> {
        if flight.stage != Some(Stage::Away) {
            // It has ended, but the asks that it made may go on.
            flight.status.descendants = status.descendants;
            // And a run that was given up may have changed something.
            let missed = !flight.is_open() && flight.status.changes.is_none();
            if let Some(changes) = status.changes.filter(|changes| missed && !changes.is_empty()) {
                self.want(&flight, Some(&changes))?;
            }
            return self.publish(&mut flight);
        }
        flight.delivered = true;
        flight.expires_at = None;
        if status.observed.session.is_some() {
            let native = status.observed.session.clone();
            self.change_session(&flight.job.session, |session| session.native = native)?;
        }
        if status.state != State::Queued && !status.state.is_final() {
            flight.started_at.get_or_insert(self.now);
        }
        match (&status.outcome, answer) {
            (None, _) => {
                flight.answered.retain(|id| status.approvals.iter().any(|open| open.id == *id));
                flight.status = status;
                self.publish(&mut flight)
            }
            (Some(_), Text::Inline(answer)) => {
                self.save_text(&flight.id, Part::Answer, &answer)?;
                flight.status.descendants.clone_from(&status.descendants);
                self.await_changes(flight, status)
            }
            (Some(_), Text::Apart(length)) if length > 2 * MAX_TEXT_BYTES as u64 => {
                self.give_up(flight, &Refusal::new("too_large", "the answer is too large to take"))
            }
            (Some(_), Text::Apart(length)) => {
                flight.status.descendants.clone_from(&status.descendants);
                self.effects.push(Effect::Stir(flight.executor.clone()));
                self.hold_report(
                    &mut flight,
                    Stage::AwaitingAnswer,
                    Incoming { length, report: Some(status) },
                )
            }
        }
    }

    /// The run has ended, and the flight stays open until the rest of its result is here.
    pub(super) fn hold_report(
        &mut self,
        flight: &mut Flight,
        stage: Stage,
        incoming: Incoming,
    ) -> Result<()> {
        (flight.stage, flight.incoming) = (Some(stage), Some(incoming));
        (flight.status.state, flight.status.note) = (State::Running, None);
        flight.status.approvals.clear();
        self.publish(flight)
    }

    /// The last piece of a long answer is here.
    pub(super) fn take_answer(&mut self, mut flight: Flight) -> Result<()> {
        let report = flight.incoming.take().and_then(|incoming| incoming.report);
        report.map_or(Ok(()), |report| self.await_changes(flight, report))
    }

    /// All that a final report announced is here, so it holds.
    pub(super) fn take_outcome(&mut self, mut flight: Flight, report: Status) -> Result<()> {
        let Some(outcome) = report.outcome.clone() else { return Ok(()) };
        let outcome = flight.settle(outcome);
        flight.status = Status { descendants: flight.status.descendants, ..report };
        self.close(flight, outcome)
    }

    pub(super) fn take_refusal(&mut self, peer: &Site, seq: u64, why: &str) -> Result<()> {
        let sql = "SELECT id FROM flights INDEXED BY flights_by_stage
                   WHERE stage = ? AND peer = ? AND record ->> 'entry' = ?";
        let params = rusqlite::params![Stage::Away as u8, peer, seq];
        match self.row(sql, params, |row| row.get(0))? {
            Some(id) => {
                let flight = self.known_flight(&id)?;
                let message = format!("{} refused the ask: {why}", flight.job.assignment.node_name);
                self.give_up(flight, &Refusal::new("refused", message))
            }
            None => Ok(()),
        }
    }

    fn send(&mut self, mut flight: Flight, author: Author, within_ms: u64) -> Result<()> {
        let ask = Entry::Ask {
            flight: flight.id.clone(),
            job: Box::new(flight.job.clone()),
            prompt: self.outgoing_text(&flight.id, Part::Prompt)?,
        };
        let due = self.now.saturating_add(within_ms).min(i64::MAX as u64);
        flight.expires_at = Some(due);
        flight.entry = Some(self.post(&flight.executor, author, ask, Some(due))?);
        self.effects.push(Effect::Due(due));
        self.publish(&mut flight)
    }

    /// A worker's ask that breaks a limit is recorded as failed, once, so that the user sees where
    /// the chain stopped. A worker that insists is refused.
    fn check_parent(&self, flight: &Flight) -> Result<Option<Outcome>> {
        let Some(parent) = flight.job.ancestry.last() else { return Ok(None) };
        let parent = self.known_flight(parent)?;
        if parent.stopping.is_some() {
            return Err(Refusal::new("stopping", "the flight that you work for is being stopped"));
        }
        let outcome = self.chain_limit(flight)?;
        let noted = parent
            .status
            .descendants
            .iter()
            .any(|child| child.parent == parent.id && child.reason == Some(Reason::ChainLimit));
        match outcome {
            Some(Outcome { end: End::Failed { message, .. }, .. }) if noted => {
                Err(Refusal::new("chain_limit", message))
            }
            outcome => Ok(outcome),
        }
    }
}

pub(super) fn expired(job: &Job) -> Outcome {
    let node = &job.assignment.node_name;
    let why = format!(
        "{node} could not be reached in time, so the ask never ran; see `scout mesh doctor`"
    );
    Outcome::failed(Reason::Expired, why)
}
