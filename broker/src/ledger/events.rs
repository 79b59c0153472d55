//! The log of what happened on this node, in order, from which every stream resumes.

use rusqlite::params;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Effect, Records, Result, Tx};
use crate::flight::Flight;

/// Why an event was logged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    /// A flight is new here.
    Asked,
    Changed,
    /// A flight has a new request for a person.
    Waiting,
    /// Logged once for each flight.
    Ended,
    /// A message is new here.
    Posted,
    /// A message was consumed, or could not be delivered.
    Settled,
}

pub struct Logged {
    pub id: u64,
    pub at: u64,
    pub cause: Cause,
    /// The id of a flight or a message.
    pub subject: String,
}

impl Cause {
    /// In the order of the numbers that are stored.
    const ALL: [Self; 6] =
        [Self::Asked, Self::Changed, Self::Waiting, Self::Ended, Self::Posted, Self::Settled];
}

impl Records<'_> {
    /// The id of the newest event, or zero.
    pub fn last_event(&self) -> Result<u64> {
        self.value("SELECT coalesce(max(n), 0) FROM events", [])
    }

    /// Oldest first.
    pub fn events(&self, after: u64, limit: usize) -> Result<Vec<Logged>> {
        let sql = "SELECT n, at, cause, subject FROM events WHERE n > ? ORDER BY n LIMIT ?";
        self.rows(sql, params![after, limit], |row| {
            let cause = Cause::ALL.get(row.get::<_, usize>(2)?).copied().unwrap_or(Cause::Changed);
            Ok(Logged { id: row.get(0)?, at: row.get(1)?, cause, subject: row.get(3)? })
        })
    }

    /// The flights that ended last, the latest first.
    pub fn last_ended(&self, limit: usize) -> Result<Vec<Flight>> {
        const _: () = assert!(Cause::Ended as u8 == 3, "the index and the query spell it out");
        let sql = "SELECT record FROM events INDEXED BY events_of_ends CROSS JOIN flights
                   ON id = subject WHERE cause = 3 ORDER BY events.n DESC LIMIT ?";
        self.rows(sql, [limit], super::records::record)
    }

    /// The cursor that the events from `time` on follow.
    pub fn cursor_at(&self, time: u64) -> Result<u64> {
        let (mut low, mut high) = (0, self.last_event()?);
        while low < high {
            let middle = low.midpoint(high);
            match self.events(middle, 1)?.first() {
                Some(event) if event.at < time => low = middle + 1,
                _ => high = middle,
            }
        }
        Ok(low)
    }
}

impl Tx<'_> {
    pub(super) fn log(&mut self, cause: Cause, subject: &str) -> Result<u64> {
        let sql = "INSERT INTO events (at, cause, subject) VALUES (?, ?, ?)";
        self.run(sql, params![self.now, cause as u8, subject])?;
        self.effects.push(Effect::Logged);
        Ok(self.sql.last_insert_rowid() as u64)
    }

    pub(super) fn log_change(&mut self, flight: &mut Flight) -> Result<()> {
        let requests: Vec<_> = flight.status.approvals.iter().map(|open| open.id.clone()).collect();
        let cause = if !flight.is_open() && !flight.logged.end {
            Cause::Ended
        } else if requests.iter().any(|id| !flight.logged.requests.contains(id)) {
            Cause::Waiting
        } else if flight.version == 1 {
            Cause::Asked
        } else {
            Cause::Changed
        };
        (flight.logged.end, flight.logged.requests) = (!flight.is_open(), requests);
        self.log(cause, flight.id.as_str()).map(drop)
    }
}
