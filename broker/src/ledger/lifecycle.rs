//! The steps that asker and executor share: saving a change, stopping and ending.

use super::{Result, Tx};
use crate::{
    FlightId, Refusal,
    flight::{Descendant, Flight, Stage},
    turn::{End, Outcome, Reason},
    wire::{Author, Entry, Part},
};

impl Tx<'_> {
    /// Saves a flight and tells all who follow it: its asker's node, and the flight that made it.
    pub(super) fn publish(&mut self, flight: &mut Flight) -> Result<()> {
        if !flight.origin.is_here() && !flight.orphaned {
            // Each report replaces the last, so an asker that is away gets only the newest.
            self.withdraw(flight)?;
            let report = Entry::Report {
                flight: flight.id.clone(),
                status: Box::new(flight.status.clone()),
                answer: self.outgoing_text(&flight.id, Part::Answer)?,
            };
            flight.entry = Some(self.post(&flight.origin, Author::Node, report, None)?);
        }
        self.write(flight)?;
        self.tell_parent(flight)
    }

    /// Ends an open flight for good.
    pub(super) fn close(&mut self, mut flight: Flight, outcome: Outcome) -> Result<()> {
        self.drop_incoming(&mut flight)?;
        if flight.stage == Some(Stage::AwaitingCode) {
            self.unwant(&flight)?;
        }
        if !flight.executor.is_here() {
            self.withdraw(&flight)?;
        }
        flight.status.end(outcome);
        flight.stage = None;
        flight.expires_at = None;
        flight.ended_at = Some(self.now);
        self.run("UPDATE store SET open_flights = open_flights - 1", [])?;
        self.publish(&mut flight)?;
        if flight.executor.is_here() {
            if flight.started_at.is_some() {
                self.tally(&flight)?;
            }
            self.release_next_turn(&flight.job.session)?;
        }
        Ok(())
    }

    /// Ends an open flight at once if it has no run here. A run is told to stop, and still decides
    /// its own outcome.
    pub(super) fn stop(&mut self, mut flight: Flight, end: End) -> Result<()> {
        if flight.stage != Some(Stage::Started) {
            return self.close(flight, Outcome::of(end));
        }
        flight.stopping.get_or_insert(end);
        flight.status.note = Some("stopping".into());
        self.publish(&mut flight)?;
        self.cancel_children(&flight)
    }

    pub(super) fn stop_all(
        &mut self,
        flights: Vec<FlightId>,
        end: impl Fn(&Flight) -> End,
    ) -> Result<()> {
        for id in flights {
            // Stopping one may have ended another.
            let flight = self.known_flight(&id)?;
            if flight.is_open() {
                let end = end(&flight);
                self.stop(flight, end)?;
            }
        }
        Ok(())
    }

    pub(super) fn give_up(&mut self, flight: Flight, refusal: &Refusal) -> Result<()> {
        self.close(flight, Outcome::failed(Reason::Refused, refusal.sentence()))
    }

    pub(super) fn cancel_children(&mut self, parent: &Flight) -> Result<()> {
        for child in self.children(parent)? {
            self.cancel(&child.id, Author::Node, false)?;
        }
        Ok(())
    }

    /// Why the chain that `flight` would join can take no more asks.
    pub(super) fn chain_limit(&self, flight: &Flight) -> Result<Option<Outcome>> {
        let limits = self.memory.limits;
        let Some(root) = flight.job.ancestry.first() else { return Ok(None) };
        let size: usize = self.value("SELECT count(*) FROM flights WHERE root = ?", [root])?;
        let (limit, key) = if flight.job.ancestry.len() >= limits.chain_depth {
            (format!("{} asks deep", limits.chain_depth), "chain_depth")
        } else if size >= limits.chain_size {
            (format!("{} asks", limits.chain_size), "chain_size")
        } else {
            return Ok(None);
        };
        let message = format!(
            "the chain of asks from ref:{} reached its limit of {limit} (workers.{key}); \
             answer with what you have",
            root.short_ref()
        );
        Ok(Some(Outcome::failed(Reason::ChainLimit, message)))
    }

    /// The inner error says why a new flight could not get its turn here.
    pub(super) fn check_room(&self, flight: &Flight) -> Result<Result<()>> {
        if !flight.job.ancestry.is_empty()
            && let Some(busy) = self.first_open(&flight.job.session)?
            && flight.job.ancestry.contains(&busy.id)
        {
            let short = busy.id.short_ref();
            let message =
                format!("that session is busy with ref:{short}, which this ask is part of");
            return Ok(Err(Refusal::new("would_deadlock", message)
                .next("put it in your answer, or start a new session with `scout ask --to`")));
        }
        let limit = self.memory.limits.open_flights;
        let open: u64 = self.value("SELECT open_flights FROM store", [])?;
        let full = || {
            Refusal::new("queue_full", format!("the node already has {limit} open flights"))
                .next("wait for some to end, or stop them with `scout cancel`")
        };
        Ok(if open < limit { Ok(()) } else { Err(full()) })
    }

    /// The asks that the worker of `parent` made.
    fn children(&self, parent: &Flight) -> Result<Vec<Flight>> {
        let mut chain = self.chain(parent.root())?;
        chain.retain(|f| f.origin.is_here() && f.job.ancestry.last() == Some(&parent.id));
        Ok(chain)
    }

    /// Each flight lists its descendants, so the first asker sees a chain that spans hosts.
    fn tell_parent(&mut self, child: &Flight) -> Result<()> {
        let Some(parent) = child.job.ancestry.last().filter(|_| child.origin.is_here()) else {
            return Ok(());
        };
        // It may have been pruned.
        let Some(mut parent) = self.flight(parent)? else { return Ok(()) };
        let mut descendants = Vec::new();
        for child in self.children(&parent)? {
            descendants.push(Descendant {
                flight: child.id,
                parent: parent.id.clone(),
                agent_id: child.job.assignment.agent_id,
                state: child.status.state,
                reason: child.status.reason(),
            });
            descendants.extend(child.status.descendants);
        }
        descendants.truncate(MAX_DESCENDANTS);
        if descendants == parent.status.descendants {
            return Ok(());
        }
        parent.status.descendants = descendants;
        self.publish(&mut parent)
    }
}

/// Keeps a report small whatever the members' limits on chains are.
const MAX_DESCENDANTS: usize = 256;
