//! The sending half of delivery: numbered entries that stay until the peer has committed them.

use std::sync::atomic::Ordering;

use rusqlite::params;

use super::{Contact, Effect, Records, Result, Tx};
use crate::{
    Refusal, Site,
    flight::Flight,
    wire::{Author, Batch, Entry, Envelope, Lane, Letter, Marks},
};

/// Large enough to share one sync among many entries, small enough to commit in milliseconds.
const BATCH_ENTRIES: usize = if cfg!(test) { 3 } else { 512 };
const BATCH_BYTES: usize = 1 << 20;

impl Records<'_> {
    /// The entries that follow `after`, of those whose sending is on disk.
    pub fn batch(&self, peer: &Site, lane: Lane, after: u64, now: u64) -> Result<Option<Batch>> {
        let mut statement = self.sql.prepare_cached(
            "SELECT seq, expires_at, letter FROM outbox WHERE site = ?1 AND lane = ?2 AND seq > ?3
             AND seq <= (SELECT sent FROM lanes WHERE site = ?1 AND lane = ?2) ORDER BY seq LIMIT ?4",
        )?;
        let mut rows = statement.query(params![peer, lane as u8, after, BATCH_ENTRIES])?;
        let (mut envelopes, mut bytes) = (Vec::new(), 0);
        while let Some(row) = rows.next()?
            && bytes < BATCH_BYTES
        {
            let time_left_ms = row.get::<_, Option<u64>>(1)?.map(|due| due.saturating_sub(now));
            let envelope = Envelope { seq: row.get(0)?, time_left_ms, letter: row.get(2)? };
            bytes += envelope.letter.len();
            envelopes.push(envelope);
        }
        Ok((!envelopes.is_empty()).then_some(Batch { after, envelopes }))
    }

    /// How many entries the peer has not acknowledged.
    pub fn queued_for(&self, peer: &Site) -> Result<u64> {
        self.value("SELECT count(*) FROM outbox WHERE site = ?", [peer])
    }

    /// While this is false, the asker's node may end the flight by itself.
    pub fn may_have_been_sent(&self, flight: &Flight) -> Result<bool> {
        let sent = self.marks(&flight.executor, Lane::Work)?.sent;
        Ok(flight.delivered || flight.entry.is_some_and(|seq| seq <= sent))
    }

    pub(super) fn marks(&self, peer: &Site, lane: Lane) -> Result<Marks> {
        let sql = "SELECT sent, acked, received FROM lanes WHERE site = ? AND lane = ?";
        let marks = self.row(sql, params![peer, lane as u8], |row| {
            Ok(Marks { sent: row.get(0)?, acked: row.get(1)?, received: row.get(2)? })
        })?;
        Ok(marks.unwrap_or_default())
    }
}

impl Tx<'_> {
    /// Drops the entries that the peer has committed.
    pub fn acknowledge(&mut self, contact: &Contact, lane: Lane, through: u64) -> Result<()> {
        self.check_met(contact)?;
        let through = through.min(self.marks(&contact.peer, lane)?.sent);
        let params = params![contact.peer, lane as u8, through];
        self.run("DELETE FROM outbox WHERE site = ? AND lane = ? AND seq <= ?", params)?;
        self.run(
            "UPDATE lanes SET acked = ?3 WHERE site = ?1 AND lane = ?2 AND acked < ?3",
            params,
        )?;
        Ok(())
    }

    /// Queues an entry. With the link up, this same commit records that it may have been sent.
    pub(super) fn post(
        &mut self,
        peer: &Site,
        author: Author,
        entry: Entry,
        expires_at: Option<u64>,
    ) -> Result<u64> {
        let lane = entry.lane();
        let linked = self.contact(peer).is_some_and(|contact| contact.met.load(Ordering::Relaxed));
        // RETURNING would do both at once, at several times the cost.
        self.run(
            "INSERT INTO lanes (site, lane, queued, sent) VALUES (?1, ?2, 1, ?3) ON CONFLICT
             DO UPDATE SET queued = queued + 1, sent = iif(?3, queued + 1, sent)",
            params![peer, lane as u8, linked],
        )?;
        let sql = "SELECT queued FROM lanes WHERE site = ? AND lane = ?";
        let seq: u64 = self.value(sql, params![peer, lane as u8])?;
        let subject = match &entry {
            Entry::Ask { flight, .. } => Some(flight.to_string()),
            Entry::Message { post, .. } => Some(post.id.to_string()),
            _ => None,
        };
        let letter = postcard::to_stdvec(&Letter { author, entry }).map_err(|error| {
            Refusal::new("internal", format!("cannot encode an entry: {error}"))
        })?;
        self.run(
            "INSERT INTO outbox VALUES (?, ?, ?, ?, ?, ?)",
            params![peer, lane as u8, seq, subject, expires_at, letter],
        )?;
        self.effects.push(Effect::Queued(peer.clone(), lane));
        Ok(seq)
    }

    /// Takes back the flight's ask or report, if it is still queued.
    pub(super) fn withdraw(&mut self, flight: &Flight) -> Result<()> {
        if let Some(seq) = flight.entry {
            let sql = "DELETE FROM outbox WHERE site = ? AND lane = ? AND seq = ?";
            self.run(sql, params![flight.peer(), Lane::Work as u8, seq])?;
        }
        Ok(())
    }
}
