//! The executor's side of a flight: the queue, the intent to run, and the result.

use std::path::PathBuf;

use rusqlite::params;

use super::{Effect, Result, Tx, asking::expired};
use crate::{
    FlightId, Limits, Refusal, SessionId, Site, boot,
    flight::{Flight, Incoming, Job, Stage, State, Status},
    turn::{End, MAX_TEXT_BYTES, Observed, Outcome},
    wire::{Author, Entry, Part, Text},
    worker::Progress,
};

/// With the settled answers, this keeps a report well inside one frame.
const MAX_SHOWN_APPROVAL_BYTES: usize = 2 << 20;

impl Tx<'_> {
    pub(crate) fn set_limits(&mut self, limits: Limits) -> Result<()> {
        self.memory.limits = limits;
        self.dispatch()
    }

    /// Records what the run says of itself. `None` is a harness that is still starting.
    pub(crate) fn progress(
        &mut self,
        id: &FlightId,
        folder: Option<PathBuf>,
        progress: Option<Progress>,
    ) -> Result<()> {
        let mut flight = self.known_flight(id)?;
        if flight.stage != Some(Stage::Started) {
            return Ok(());
        }
        if let Some(Progress { observed, note, mut approvals }) = progress {
            let status = &mut flight.status;
            approvals.retain(|open| status.settled.iter().all(|(id, _)| *id != open.id));
            // The rest show as these are settled.
            let mut room = MAX_SHOWN_APPROVAL_BYTES;
            approvals.retain(|open| {
                let texts = open.options.iter().chain([&open.title, &open.detail]);
                room = room.saturating_sub(texts.map(String::len).sum());
                room > 0
            });
            status.state = if approvals.is_empty() { State::Running } else { State::Waiting };
            status.approvals = approvals;
            status.note = if flight.stopping.is_some() { status.note.take() } else { note };
            self.observe(&mut flight, folder, observed)?;
        }
        self.publish(&mut flight)
    }

    pub(crate) fn finish(
        &mut self,
        id: &FlightId,
        folder: Option<PathBuf>,
        observed: Observed,
        outcome: Outcome,
        answer: &str,
    ) -> Result<()> {
        let mut flight = self.known_flight(id)?;
        if flight.stage != Some(Stage::Started) {
            return Ok(());
        }
        let outcome = flight.settle(outcome);
        self.observe(&mut flight, folder, observed)?;
        self.save_text(id, Part::Answer, answer)?;
        self.close(flight, outcome)?;
        self.dispatch()
    }

    pub(crate) fn stop_run(&mut self, id: &FlightId, end: End) -> Result<()> {
        self.stop_all(vec![id.clone()], |_| end.clone())
    }

    pub(super) fn take_ask(
        &mut self,
        peer: &Site,
        id: FlightId,
        job: Job,
        prompt: Text,
        time_left_ms: Option<u64>,
    ) -> Result<()> {
        if let Some(mut known) = self.flight(&id)? {
            return self.publish(&mut known);
        } else if self.report_if_pruned(peer, &id)? {
            return Ok(());
        }
        let mut flight = Flight::new(id, peer.clone(), Site::HERE, job, self.now);
        let (room, over_limit) = (self.check_room(&flight)?, self.chain_limit(&flight)?);
        self.insert(&flight)?;
        if let Err(refusal) = room {
            return self.give_up(flight, &refusal);
        }
        let late = (time_left_ms == Some(0)).then(|| expired(&flight.job));
        if let Some(outcome) = late.or(over_limit) {
            return self.close(flight, outcome);
        }
        match prompt {
            Text::Inline(prompt) => {
                self.save_text(&flight.id, Part::Prompt, &prompt)?;
                self.await_code(flight)
            }
            Text::Apart(length) if length > MAX_TEXT_BYTES as u64 => {
                self.give_up(flight, &Refusal::new("too_large", "the prompt is too large to take"))
            }
            Text::Apart(length) => {
                flight.stage = Some(Stage::AwaitingPrompt);
                flight.incoming = Some(Incoming { length, report: None });
                flight.status.note = Some("the prompt is on its way".into());
                self.effects.push(Effect::Stir(peer.clone()));
                self.publish(&mut flight)
            }
        }
    }

    pub(super) fn take_cancel(&mut self, peer: &Site, id: FlightId) -> Result<()> {
        match self.flight(&id)? {
            Some(mut flight) if flight.origin == *peer => {
                if !flight.is_open() {
                    // The asker may have missed the end, or doubt it.
                    self.publish(&mut flight)?;
                }
                self.cancel(&id, Author::Node, false)
            }
            Some(_) => Ok(()),
            None if self.report_if_pruned(peer, &id)? => Ok(()),
            // The ask was withdrawn before it arrived. The cursor is past it now, so it cannot run.
            None => {
                let mut status = Box::<Status>::default();
                status.end(Outcome::of(End::Cancelled));
                let report = Entry::Report { flight: id, status, answer: Text::Inline("".into()) };
                self.post(peer, Author::Node, report, None).map(drop)
            }
        }
    }

    /// Queues a flight whose prompt and code are here, and starts it in this same commit if it can start.
    pub(super) fn line_up(&mut self, mut flight: Flight) -> Result<()> {
        flight.incoming = None;
        let ahead = self.first_open(&flight.job.session)?.filter(|first| first.id != flight.id);
        if let Some(ahead) = ahead {
            flight.stage = Some(Stage::Held);
            flight.status.note = Some(format!(
                "runs as a later turn of its session, which is busy with ref:{}",
                ahead.id.short_ref()
            ));
            self.publish(&mut flight)?;
            return match ahead.stage == Some(Stage::Ready) && self.holds_up_a_worker(&ahead)? {
                true => self.start(ahead),
                false => Ok(()),
            };
        }
        if self.running(flight.job.ancestry.len())?.len() < self.memory.limits.workers {
            return self.start(flight);
        }
        self.wait_for_worker(flight)
    }

    /// Lets the next turn of a session join the queue.
    pub(super) fn release_next_turn(&mut self, session: &SessionId) -> Result<()> {
        match self.first_open(session)? {
            Some(next) if next.stage == Some(Stage::Held) => {
                if self.holds_up_a_worker(&next)? {
                    return self.start(next);
                }
                self.dispatch_due = true;
                self.wait_for_worker(next)
            }
            _ => Ok(()),
        }
    }

    /// Whether a deeper ask waits behind this turn. Its worker may hold the very slot that this
    /// turn needs, so the turn starts without one.
    fn holds_up_a_worker(&self, turn: &Flight) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM flights INDEXED BY flights_open_in_chains
                   WHERE session = ? AND stage IS NOT NULL AND root IS NOT NULL AND depth > ?)";
        self.value(sql, params![turn.job.session, turn.job.ancestry.len()])
    }

    fn wait_for_worker(&mut self, mut flight: Flight) -> Result<()> {
        flight.stage = Some(Stage::Ready);
        flight.status.note = Some("waits for a free worker".into());
        self.publish(&mut flight)
    }

    /// Fills the free slots, each for the node that has the fewest runs here, oldest ask first.
    pub(super) fn dispatch(&mut self) -> Result<()> {
        self.dispatch_due = false;
        let sql = "SELECT min(depth) FROM flights WHERE stage = ? AND depth >= ?";
        let mut from = 0;
        while let Some(depth) = self.value(sql, params![Stage::Ready as u8, from])? {
            let running = self.running(depth)?;
            let heads = match running.len() < self.memory.limits.workers {
                true => self.oldest_ready_of_each_node(depth)?,
                false => Vec::new(),
            };
            let share = |peer: &Site| running.iter().filter(|other| *other == peer).count();
            match heads.into_iter().min_by_key(|(peer, n, _)| (share(peer), *n)) {
                Some((_, _, id)) => self.start(self.known_flight(&id)?)?,
                None => from = depth + 1,
            }
        }
        Ok(())
    }

    /// Commits the intent to run. The asker hears of it with the run's first progress, which
    /// spares a quick run one report.
    fn start(&mut self, mut flight: Flight) -> Result<()> {
        flight.stage = Some(Stage::Started);
        flight.status.state = State::Waking;
        flight.status.note = None;
        flight.started_at = Some(self.now);
        flight.boot = boot::id().map(Into::into);
        self.run("UPDATE store SET runs = runs + 1", [])?;
        let run = self.runs()?;
        self.effects.push(Effect::Start { flight: flight.id.clone(), run });
        self.write(&mut flight)
    }

    /// The asker's node of each run at this depth.
    fn running(&self, depth: usize) -> Result<Vec<Site>> {
        let sql = "SELECT peer FROM flights WHERE stage = ? AND depth = ?";
        self.rows(sql, params![Stage::Started as u8, depth], |row| row.get(0))
    }

    /// One index seek for each node, however long its queue is.
    fn oldest_ready_of_each_node(&self, depth: usize) -> Result<Vec<(Site, u64, FlightId)>> {
        let sql = "SELECT peer, n, id FROM flights WHERE stage = ? AND depth = ? AND peer >= ?
                   ORDER BY peer, n LIMIT 1";
        let mut heads: Vec<(Site, u64, FlightId)> = Vec::new();
        loop {
            let from = heads.last().map_or(String::new(), |(peer, ..)| format!("{peer} "));
            let read = |row: &rusqlite::Row| Ok((row.get(0)?, row.get(1)?, row.get(2)?));
            match self.row(sql, params![Stage::Ready as u8, depth, from], read)? {
                Some(head) => heads.push(head),
                None => return Ok(heads),
            }
        }
    }

    fn observe(
        &mut self,
        flight: &mut Flight,
        folder: Option<PathBuf>,
        mut observed: Observed,
    ) -> Result<()> {
        self.note_quota(
            &flight.job.assignment.harness.value,
            &std::mem::take(&mut observed.quota),
        )?;
        let Some(native) = observed.session.clone() else { return Ok(()) };
        flight.status.observed = observed;
        self.change_session(&flight.job.session, |session| {
            session.native = Some(native);
            session.folder = folder.or(session.folder.take());
            session.blank = false;
        })
    }
}
