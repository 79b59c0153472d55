//! Deleting what is old and settled, a page at a time.
//!
//! The id and the request id of whatever goes stay in `pruned`, so that it is never taken for new.

use rusqlite::{Row, params};

use super::{Records, Result, Tx, records::record};
use crate::{
    FlightId, Refusal, Site,
    flight::{Flight, Request, Status},
    message::{Message, MessageId},
    turn::{Outcome, Reason},
    wire::{Author, Entry, Lane, MAX_INLINE_BYTES, Part, Text},
};

/// A page is deleted in a few milliseconds, which is how long an ask may wait behind it.
const PAGE_ROWS: u64 = 256;
const PAGE_BYTES: u64 = 8 << 20;
/// Database pages that one commit gives back to the disk.
const SHRINK_STEP: u64 = 1024;

/// Rows of one table that are old enough.
pub(crate) struct Page<T> {
    /// Those that may go, each with its size.
    pub(crate) due: Vec<(T, u64)>,
    /// How many are still needed.
    pub(crate) kept: u64,
    /// Where the next page starts, or `None` after the last.
    pub(crate) next: Option<u64>,
}

impl Records<'_> {
    /// `time`, or just before the oldest end that a hook has yet to hear of.
    pub(crate) fn prunable_until(&self, time: u64) -> Result<u64> {
        let sql = "SELECT at FROM events INDEXED BY events_of_ends
                   WHERE cause = 3 AND n > (SELECT min(cursor) FROM hooks) ORDER BY n LIMIT 1";
        let unheard = self.row::<u64>(sql, [], |row| row.get(0))?;
        Ok(unheard.map_or(time, |at| time.min(at.saturating_sub(1))))
    }

    pub(crate) fn old_flights(&self, after: u64, until: u64) -> Result<Page<Flight>> {
        let sql = "SELECT record, n, length(record) FROM flights WHERE n > ? ORDER BY n LIMIT ?";
        self.page(sql, after, |flight: &Flight| {
            if flight.ended_at.unwrap_or(flight.created_at) > until {
                return Ok(Verdict::Young);
            } else if self.is_needed(flight)? {
                return Ok(Verdict::Needed);
            }
            let length = |part| self.text_length(&flight.id, part);
            Ok(Verdict::Due(length(Part::Prompt)? + length(Part::Answer)?))
        })
    }

    /// A page of all flights, each with its number.
    pub(crate) fn flights_after(&self, after: u64) -> Result<Vec<(u64, Flight)>> {
        let sql = "SELECT record, n FROM flights WHERE n > ? ORDER BY n LIMIT ?";
        self.rows(sql, [after, PAGE_ROWS], |row| Ok((row.get(1)?, record(row)?)))
    }

    pub(crate) fn old_messages(&self, after: u64, until: u64) -> Result<Page<Message>> {
        let sql = "SELECT record, n, length(record) + octet_length(body) FROM messages
                   WHERE n > ? ORDER BY n LIMIT ?";
        self.page(sql, after, |message: &Message| {
            if message.created_at > until {
                return Ok(Verdict::Young);
            }
            let is_direct = message.post.channel().is_none();
            let mut needed =
                is_direct && message.consumed_at.is_none() && message.failure.is_none();
            for (peer, seq) in &message.entries {
                needed = needed || self.is_queued(peer, Lane::Messages, *seq)?;
            }
            Ok(if needed { Verdict::Needed } else { Verdict::Due(0) })
        })
    }

    /// A long answer is fetched after its report is acknowledged, so only the asker can say that
    /// it has come home.
    pub(crate) fn may_be_fetched(&self, flight: &Flight) -> Result<bool> {
        Ok(!flight.origin.is_here()
            && self.text_length(&flight.id, Part::Answer)? > MAX_INLINE_BYTES as u64
            && self.peers()?.contains(&flight.origin))
    }

    pub(super) fn was_pruned(&self, id: &str) -> Result<bool> {
        self.value("SELECT EXISTS (SELECT 1 FROM pruned WHERE id = ?)", [id])
    }

    /// Refuses a request id whose flight (`flt`) or message (`msg`) is gone.
    pub(super) fn check_unspent(&self, request: &Request, kind: &str) -> Result<()> {
        let sql = "SELECT id FROM pruned WHERE request = ? AND substr(id, 1, 3) = ?";
        let Some(id) = self.row::<String>(sql, [&request.id, kind], |row| row.get(0))? else {
            return Ok(());
        };
        let message = format!(
            "request id {:?} was used for {id}, which a prune or a restore has removed; it is not \
             done again",
            request.id
        );
        Err(Refusal::new("request_conflict", message).next("use a new --request-id"))
    }

    /// Whether it is open, has a report or changes under way, or belongs to a chain that goes on.
    fn is_needed(&self, flight: &Flight) -> Result<bool> {
        let in_open_chain =
            "SELECT EXISTS (SELECT 1 FROM flights WHERE root = ?1 AND stage IS NOT NULL)
                             OR EXISTS (SELECT 1 FROM flights WHERE id = ?1 AND stage IS NOT NULL)";
        let is_queued = |seq| self.is_queued(flight.peer(), Lane::Work, seq);
        Ok(self.may_travel(flight)?
            || flight.status.descendants.iter().any(|child| !child.state.is_final())
            || flight.entry.map_or(Ok(false), is_queued)?
            || self.value(in_open_chain, [flight.root()])?)
    }

    fn is_queued(&self, peer: &Site, lane: Lane, seq: u64) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM outbox WHERE site = ? AND lane = ? AND seq = ?)";
        self.value(sql, params![peer, lane as u8, seq])
    }

    /// `sql` gives each row's record, number and size.
    fn page<T: serde::de::DeserializeOwned>(
        &self,
        sql: &str,
        after: u64,
        judge: impl Fn(&T) -> Result<Verdict>,
    ) -> Result<Page<T>> {
        let read = |row: &Row| Ok((record(row)?, row.get(1)?, row.get::<_, u64>(2)?));
        let (mut page, mut bytes) = (Page { due: Vec::new(), kept: 0, next: None }, 0);
        for (item, n, size) in self.rows(sql, [after, PAGE_ROWS], read)? {
            page.next = Some(n);
            match judge(&item)? {
                Verdict::Young => {}
                Verdict::Needed => page.kept += 1,
                Verdict::Due(more) => {
                    bytes += size + more;
                    page.due.push((item, size + more));
                }
            }
            if bytes > PAGE_BYTES {
                break;
            }
        }
        Ok(page)
    }
}

enum Verdict {
    Young,
    Needed,
    /// With the bytes that it has outside its row.
    Due(u64),
}

impl Tx<'_> {
    /// Returns false, and keeps it, if it has come to be needed since it was read.
    pub(crate) fn prune_flight(&mut self, id: &FlightId) -> Result<bool> {
        let Some(flight) = self.flight(id)? else { return Ok(false) };
        if self.is_needed(&flight)? {
            return Ok(false);
        }
        self.run(
            "INSERT OR IGNORE INTO pruned SELECT id, request FROM flights WHERE id = ?",
            [id],
        )?;
        let n: u64 = self.value("DELETE FROM flights WHERE id = ? RETURNING n", [id])?;
        for label in &flight.job.labels {
            self.run("DELETE FROM labels WHERE label = ? AND flight = ?", params![label, n])?;
        }
        self.run("DELETE FROM texts WHERE flight = ?", [id])?;
        // A new flight takes the number after the highest that is left.
        let highest = self.value("SELECT coalesce(max(n), 0) FROM flights", [])?;
        self.memory.last_inherited = self.memory.last_inherited.min(highest);
        Ok(true)
    }

    /// A message that was due stays due, since none becomes unread or is queued again.
    pub(crate) fn prune_message(&mut self, id: &MessageId) -> Result<()> {
        let keep = "INSERT OR IGNORE INTO pruned SELECT id, request FROM messages WHERE id = ?";
        self.run(keep, [id.as_str()])?;
        self.run("DELETE FROM messages WHERE id = ?", [id.as_str()]).map(drop)
    }

    /// Deletes one page of the events whose subject is gone, and returns where the next starts.
    /// The newest event stays, so that no id is given out twice.
    pub(crate) fn prune_events(&mut self, after: u64) -> Result<Option<u64>> {
        let end = "SELECT max(n) FROM (SELECT n FROM events
                   WHERE n > ? AND n < (SELECT max(n) FROM events) ORDER BY n LIMIT ?)";
        let end: Option<u64> = self.value(end, [after, 4 * PAGE_ROWS])?;
        let sql = "DELETE FROM events WHERE n > ? AND n <= ?
                   AND EXISTS (SELECT 1 FROM pruned WHERE id = subject)";
        self.run(sql, params![after, end])?;
        Ok(end)
    }

    /// Gives some free pages back to the disk. Returns whether there may be more.
    pub(crate) fn shrink(&mut self) -> Result<bool> {
        // It frees one page for each row that is read.
        let freed =
            self.rows(&format!("PRAGMA incremental_vacuum({SHRINK_STEP})"), [], |_| Ok(()))?;
        Ok(freed.len() as u64 == SHRINK_STEP)
    }

    /// Answers an asker that speaks of a pruned flight. Returns whether it was one.
    pub(super) fn report_if_pruned(&mut self, peer: &Site, flight: &FlightId) -> Result<bool> {
        if !self.was_pruned(flight.as_str())? {
            return Ok(false);
        }
        let why =
            "its node took this ask earlier and no longer has the result; it was not run again";
        let mut status = Box::<Status>::default();
        status.end(Outcome::failed(Reason::OutcomeUnknown, why));
        let report =
            Entry::Report { flight: flight.clone(), status, answer: Text::Inline("".into()) };
        self.post(peer, Author::Node, report, None).map(|_| true)
    }
}
