//! Code that is on its way here: a snapshot to the executor, or changes to the asker. The ledger
//! knows only what is wanted, and is told once that is on disk.

use rusqlite::params;

use super::{
    Effect, Records, Result, Tx,
    records::{json, record},
};
use crate::{
    FlightId, Refusal, SessionId, Site,
    code::{Changes, Tree},
    flight::{Flight, Incoming, Stage, Status},
    turn::{End, Reason},
    wire::{Author, Entry, Part},
};

impl Records<'_> {
    /// The flights whose code is still to come from `peer`, oldest first.
    pub fn wanted_from(&self, peer: &Site, limit: usize) -> Result<Vec<FlightId>> {
        let sql = "SELECT flight FROM parcels WHERE peer = ? ORDER BY rowid LIMIT ?";
        self.rows(sql, params![peer, limit], |row| row.get(0))
    }

    /// `Some` while the flight's code is to come. Inside are its changes, if those are what comes.
    pub(crate) fn wanted(&self, flight: &FlightId) -> Result<Option<Option<Changes>>> {
        self.row("SELECT changes FROM parcels WHERE flight = ?", [flight], record)
    }

    /// Whether the flight is open, or its changes have yet to come home.
    pub(crate) fn may_travel(&self, flight: &Flight) -> Result<bool> {
        let awaited = self.tree(&flight.job.session)?.and_then(|tree| tree.awaited);
        Ok(flight.is_open()
            || awaited.as_ref() == Some(&flight.id)
            || self.wanted(&flight.id)?.is_some())
    }

    pub fn tree(&self, session: &SessionId) -> Result<Option<Tree>> {
        Ok(self.session(session)?.and_then(|session| session.tree))
    }
}

impl Tx<'_> {
    /// The wanted code is on disk, having cost this many bytes, or it will never be.
    pub(crate) fn take_parcel(&mut self, id: &FlightId, arrival: Result<u64>) -> Result<()> {
        let Some(changes) = self.wanted(id)? else { return Ok(()) };
        let mut flight = self.known_flight(id)?;
        self.unwant(&flight)?;
        let Some(changes) = changes else {
            return match arrival {
                Ok(bytes) => {
                    flight.status.code_bytes = Some(bytes);
                    self.line_up(flight)
                }
                Err(refusal) => self.give_up(flight, &refusal),
            };
        };
        if arrival.is_ok() {
            self.post(
                &flight.executor,
                Author::Node,
                Entry::Collected { flight: id.clone() },
                None,
            )?;
        }
        if flight.stage != Some(Stage::AwaitingChanges) {
            // It was given up, and its changes have come all the same.
            flight.status.changes = arrival.is_ok().then_some(changes);
            return self.write(&mut flight);
        }
        let Some(mut report) = flight.incoming.take().and_then(|it| it.report) else {
            return Ok(());
        };
        if let (Err(refusal), Some(outcome)) = (arrival, &mut report.outcome) {
            (outcome.end, report.changes) = (stranded(&flight, &refusal), None);
        }
        self.take_outcome(flight, report)
    }

    /// Records what a run has changed, just before it is finished.
    pub(crate) fn note_changes(&mut self, id: &FlightId, changes: Option<Changes>) -> Result<()> {
        let mut flight = self.known_flight(id)?;
        if flight.stage != Some(Stage::Started) {
            return Ok(());
        }
        let home = changes.as_ref().is_some_and(|it| it.is_empty() || flight.origin.is_here());
        self.change_tree(&flight.job.session, |tree| {
            tree.awaited = (!home).then(|| id.clone());
            tree.latest = changes.as_ref().map(|it| it.after.clone()).or(tree.latest.take());
        })?;
        flight.status.changes = changes;
        self.write_quietly(&flight)
    }

    /// Records the commit at which a run found the node's own checkout.
    pub(crate) fn note_revision(&mut self, id: &FlightId, revision: String) -> Result<()> {
        let mut flight = self.known_flight(id)?;
        flight.status.revision.get_or_insert(revision);
        self.write_quietly(&flight)
    }

    pub(crate) fn change_tree(
        &mut self,
        id: &SessionId,
        change: impl FnOnce(&mut Tree),
    ) -> Result<()> {
        self.change_session(id, |session| session.tree.iter_mut().next().map_or((), change))
    }

    pub(super) fn take_collected(&mut self, flight: &Flight) -> Result<()> {
        self.change_tree(&flight.job.session, |tree| {
            tree.awaited.take_if(|awaited| *awaited == flight.id);
        })
    }

    /// The prompt is here. A flight that brings code waits for that too.
    pub(super) fn await_code(&mut self, mut flight: Flight) -> Result<()> {
        if flight.job.code.is_none() {
            return self.line_up(flight);
        }
        (flight.stage, flight.incoming) = (Some(Stage::AwaitingCode), None);
        flight.status.note = Some("the code is on its way".into());
        self.want(&flight, None)?;
        self.publish(&mut flight)
    }

    /// The answer is here. The final report holds once the changes that it names are, too.
    pub(super) fn await_changes(&mut self, mut flight: Flight, report: Status) -> Result<()> {
        let Some(changes) = report.changes.as_ref().filter(|changes| !changes.is_empty()) else {
            return self.take_outcome(flight, report);
        };
        self.want(&flight, Some(changes))?;
        let length = self.text_length(&flight.id, Part::Answer)?;
        self.hold_report(
            &mut flight,
            Stage::AwaitingChanges,
            Incoming { length, report: Some(report) },
        )
    }

    pub(super) fn want(&mut self, flight: &Flight, changes: Option<&Changes>) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO parcels VALUES (?, ?, ?)";
        self.run(sql, params![flight.id, flight.peer(), json(&changes)?])?;
        self.effects.push(Effect::Stir(flight.peer().clone()));
        Ok(())
    }

    pub(super) fn unwant(&mut self, flight: &Flight) -> Result<()> {
        self.run("DELETE FROM parcels WHERE flight = ?", [&flight.id])?;
        self.effects.push(Effect::Stir(flight.peer().clone()));
        Ok(())
    }
}

/// The end of a run whose changes are still where it made them.
pub(crate) fn stranded(flight: &Flight, why: &Refusal) -> End {
    let (node, session) = (&flight.job.assignment.node_name, &flight.job.session);
    let message = format!(
        "the run has ended, but its changes cannot come home: {}. They stay on {node}, in the \
         worktree {session}, where `scout ask --ref {}` goes on",
        why.message,
        flight.id.short_ref()
    );
    End::failed(Reason::ChangesStranded, message)
}
