//! The receiving half of delivery: an entry's effect and the cursor commit together.

use rusqlite::params;

use super::{Contact, Result, Tx};
use crate::{
    Refusal, Site,
    wire::{Author, Batch, Entry, Envelope, Lane, Letter},
};

/// Says whether a member may send this letter.
pub type Permit = fn(&Letter) -> bool;

impl Tx<'_> {
    /// Applies what is new in `batch`, and returns the number to acknowledge.
    pub fn receive(
        &mut self,
        contact: &Contact,
        lane: Lane,
        batch: Batch,
        permit: Permit,
    ) -> Result<u64> {
        self.check_met(contact)?;
        let peer = &contact.peer;
        let mut received = self.marks(peer, lane)?.received;
        if batch.after > received {
            return Err(Refusal::new("out_of_order", "a batch arrived before the one it follows"));
        }
        for envelope in batch.envelopes {
            if envelope.seq <= received {
                continue;
            }
            received = envelope.seq;
            if let Some(why) = self.open_envelope(peer, envelope, permit)? {
                self.post(peer, Author::Node, Entry::Refused { lane, seq: received, why }, None)?;
            }
        }
        self.run(
            "INSERT INTO lanes (site, lane, received) VALUES (?1, ?2, ?3)
             ON CONFLICT DO UPDATE SET received = ?3",
            params![peer, lane as u8, received],
        )?;
        Ok(received)
    }

    /// Returns why the entry is refused, if it is.
    fn open_envelope(
        &mut self,
        peer: &Site,
        envelope: Envelope,
        permit: Permit,
    ) -> Result<Option<String>> {
        let Ok(letter) = postcard::from_bytes::<Letter>(&envelope.letter) else {
            return Ok(Some("that node does not understand it; upgrade Scout there".into()));
        };
        if !permit(&letter) {
            return Ok(Some("its sender may not do that".into()));
        }
        match letter.entry {
            Entry::Ask { flight, job, prompt } => {
                if self.flight(&flight)?.is_some_and(|known| known.origin != *peer) {
                    return Ok(Some("its id belongs to another flight".into()));
                }
                self.take_ask(peer, flight, *job, prompt, envelope.time_left_ms)?;
            }
            Entry::Report { status, .. } if status.state.is_final() && status.outcome.is_none() => {
                return Ok(Some("it reports an end with no outcome".into()));
            }
            Entry::Report { flight, status, answer } => {
                if let Some(flight) = self.flight(&flight)?.filter(|f| f.executor == *peer) {
                    self.take_report(flight, *status, answer)?;
                }
            }
            Entry::Cancel { flight } => self.take_cancel(peer, flight)?,
            Entry::Decide { flight, approval, decision } => {
                if let Some(flight) = self.flight(&flight)?.filter(|f| f.origin == *peer) {
                    self.settle(flight, approval, decision)?;
                }
            }
            // No entry has such a number, and SQLite would fail the whole batch on it.
            Entry::Refused { seq, .. } if i64::try_from(seq).is_err() => {}
            Entry::Refused { lane: Lane::Work, seq, why } => self.take_refusal(peer, seq, &why)?,
            Entry::Refused { lane: Lane::Messages, seq, why } => {
                self.take_message_refusal(peer, seq, &why)?;
            }
            Entry::Message { post, body } => return self.take_message(peer, *post, &body),
            Entry::Collected { flight } => {
                if let Some(flight) = self.flight(&flight)?.filter(|f| f.origin == *peer) {
                    self.take_collected(&flight)?;
                }
            }
            Entry::Consumed { message } => self.take_consumed(peer, &message)?,
        }
        Ok(None)
    }
}
