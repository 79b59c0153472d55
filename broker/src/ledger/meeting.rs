//! What two stores settle before they exchange entries, and what happens when one of them is not
//! the store that the other remembers.

use std::sync::{Arc, atomic::Ordering};

use rusqlite::params;

use super::{Contact, Effect, Records, Result, Tx};
use crate::{
    Refusal, Site,
    turn::{End, Reason},
    wire::{Hello, Lane, Marks},
};

#[derive(Debug, PartialEq, Eq)]
pub enum Meeting {
    /// Entries may flow, in each lane from after this number.
    Agreed([u64; 2]),
    /// One side is taking a new epoch. Greet again.
    Again,
}

impl Records<'_> {
    /// Every peer that the store holds anything for.
    pub fn peers(&self) -> Result<Vec<Site>> {
        self.rows("SELECT site FROM peers UNION SELECT site FROM lanes", [], |row| row.get(0))
    }

    fn hello(&self, peer: &Site) -> Result<Hello> {
        let known = self.row("SELECT epoch FROM peers WHERE site = ?", [peer], |row| row.get(0))?;
        Ok(Hello {
            epoch: self.value("SELECT epoch FROM store", [])?,
            peer_epoch: known.unwrap_or(0),
            marks: [self.marks(peer, Lane::Work)?, self.marks(peer, Lane::Messages)?],
        })
    }
}

impl Tx<'_> {
    /// Starts a contact. It voids the one before, so the marks in the hello hold until `meet`.
    pub fn greet(&mut self, peer: &Site) -> Result<(Arc<Contact>, Hello)> {
        let contact = Arc::new(Contact { peer: peer.clone(), met: false.into() });
        self.void_contact(peer);
        self.memory.contacts.insert(peer.clone(), Arc::downgrade(&contact));
        Ok((contact, self.hello(peer)?))
    }

    /// Compares the peer's hello with what this store remembers. Both sides reach one verdict.
    pub fn meet(&mut self, contact: &Contact, theirs: &Hello) -> Result<Meeting> {
        let peer = &contact.peer;
        if !self.contact(peer).is_some_and(|current| std::ptr::eq(&*current, contact)) {
            return Ok(Meeting::Again);
        }
        let mut mine = self.hello(peer)?;
        if theirs.peer_epoch > mine.epoch {
            self.take_new_epoch(theirs.peer_epoch)?;
            return Ok(Meeting::Again);
        }
        if theirs.epoch < mine.peer_epoch {
            return Ok(Meeting::Again);
        }
        if theirs.epoch > mine.peer_epoch {
            self.adopt_epoch(peer, theirs.epoch, mine.peer_epoch != 0)?;
            mine.marks = Default::default();
        }
        // The peer is about to forget marks that belong to an older epoch of ours.
        let their_marks =
            if theirs.peer_epoch == mine.epoch { theirs.marks } else { Default::default() };
        if went_backwards(&mine.marks, &their_marks) {
            self.take_new_epoch(0)?;
            return Ok(Meeting::Again);
        }
        if went_backwards(&their_marks, &mine.marks) {
            return Ok(Meeting::Again);
        }
        self.expire()?;
        self.run("UPDATE lanes SET sent = queued WHERE site = ? AND sent < queued", [peer])?;
        contact.met.store(true, Ordering::Relaxed);
        for lane in Lane::ALL {
            self.acknowledge(contact, lane, their_marks[lane as usize].received)?;
        }
        Ok(Meeting::Agreed(their_marks.map(|marks| marks.received)))
    }

    /// Ends everything shared with a node that is no longer a member.
    pub fn sever(&mut self, peer: &Site) -> Result<()> {
        self.void_contact(peer);
        for (_, id) in self.open_flights(Some(peer))? {
            let mut flight = self.known_flight(&id)?;
            flight.orphaned = true;
            let end = if flight.executor.is_here() {
                let asker = &flight.job.origin_name;
                End::failed(
                    Reason::Revoked,
                    format!("this node is no longer paired with {asker}, which asked"),
                )
            } else {
                let executor = &flight.job.assignment.node_name;
                let gone = format!("this node is no longer paired with {executor}");
                match self.may_have_been_sent(&flight)? {
                    true => {
                        End::failed(Reason::OutcomeUnknown, gone + ", so the outcome is unknown")
                    }
                    false => End::failed(Reason::Revoked, gone + "; the ask was never sent"),
                }
            };
            self.stop(flight, end)?;
        }
        self.fail_unconfirmed_messages(peer)?;
        for table in ["outbox", "lanes", "peers"] {
            self.run(&format!("DELETE FROM {table} WHERE site = ?"), [peer])?;
        }
        self.run("DELETE FROM parcels WHERE peer = ?", [peer])?;
        Ok(())
    }

    /// This store is an old copy. Whatever it shows as open may have run, ended or been cancelled
    /// since, so none of it goes on.
    pub(crate) fn take_new_epoch(&mut self, above: u64) -> Result<()> {
        let sql = "UPDATE store SET epoch = max(epoch + 1, ?, ?)";
        self.run(sql, [above.saturating_add(1), self.now])?;
        for peer in self.memory.contacts.keys().cloned().collect::<Vec<_>>() {
            self.void_contact(&peer);
        }
        let mut suspect = Vec::new();
        for (n, id) in self.open_flights(None)? {
            let flight = self.known_flight(&id)?;
            let ours_alone = flight.peer().is_here()
                || !flight.executor.is_here() && !self.may_have_been_sent(&flight)?;
            if n <= self.memory.last_inherited || !ours_alone {
                suspect.push(id);
            }
        }
        let why = "this node's store was restored or copied while the flight was open, so it may \
                   or may not have run; it was not started again";
        self.stop_all(suspect, |_| End::failed(Reason::StoreReplaced, why))?;
        self.run("UPDATE lanes SET sent = 0, acked = 0, received = 0", [])?;
        Ok(())
    }

    fn adopt_epoch(&mut self, peer: &Site, epoch: u64, met_before: bool) -> Result<()> {
        let shared = if met_before { self.open_flights(Some(peer))? } else { Vec::new() };
        for (_, id) in shared {
            let flight = self.known_flight(&id)?;
            let lost = |node| format!("the store on {node} was lost or restored from an old copy");
            if flight.executor.is_here() && flight.is_open() {
                let end = End::failed(Reason::StoreReplaced, lost(&flight.job.origin_name));
                self.stop(flight, end)?;
            } else if flight.is_open() && self.may_have_been_sent(&flight)? {
                let why = lost(&flight.job.assignment.node_name) + ", so the outcome is unknown";
                self.doubt(flight, End::failed(Reason::OutcomeUnknown, why))?;
            }
        }
        self.run("UPDATE lanes SET sent = 0, acked = 0, received = 0 WHERE site = ?", [peer])?;
        self.run(
            "INSERT INTO peers (site, epoch) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET epoch = ?2",
            params![peer, epoch],
        )?;
        Ok(())
    }

    pub(super) fn check_met(&self, contact: &Contact) -> Result<()> {
        match contact.is_met() {
            true => Ok(()),
            false => Err(Refusal::new("stale_contact", "a newer connection replaced this one")),
        }
    }

    fn void_contact(&mut self, peer: &Site) {
        if let Some(contact) = self.memory.contacts.remove(peer).and_then(|weak| weak.upgrade()) {
            contact.met.store(false, Ordering::Relaxed);
            self.effects.push(Effect::Stir(peer.clone()));
        }
    }
}

impl Contact {
    /// Whether entries may flow. Once this turns false, the connection must greet again.
    pub fn is_met(&self) -> bool {
        self.met.load(Ordering::Relaxed)
    }
}

/// Whether one side has forgotten something that the other saw it do.
fn went_backwards(side: &[Marks; 2], witness: &[Marks; 2]) -> bool {
    side.iter()
        .zip(witness)
        .any(|(own, seen)| own.sent < seen.received || own.received < seen.acked)
}
