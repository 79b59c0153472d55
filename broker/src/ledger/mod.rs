//! Every change to a flight or an outbox, as plain functions of a transaction and the time.
//!
//! Nothing here owns a clock, a socket, a thread or a process. What must happen after a commit is
//! returned as an [`Effect`], so the simulation drives the very code that the node does.

mod aliases;
mod approvals;
mod asking;
mod events;
mod hooks;
mod inbox;
mod lifecycle;
mod meeting;
mod outbox;
mod parcels;
mod posting;
mod pruning;
mod reading;
mod records;
mod running;
pub(crate) mod schema;
#[cfg(test)]
mod simulation;
#[cfg(test)]
mod tests;
mod texts;
mod usage;

use std::{
    collections::HashMap,
    ops::Deref,
    sync::{Arc, Weak, atomic::AtomicBool},
};

pub use aliases::Alias;
pub use asking::Ask;
pub use events::{Cause, Logged};
pub use inbox::Permit;
pub use meeting::Meeting;
pub(crate) use parcels::stranded;
pub use posting::Draft;
pub use reading::{Shelf, Window};
pub use records::{Among, Listing, Load};
use rusqlite::{Connection, OptionalExtension, Params, Row, types::FromSql};
pub use usage::{DailyTally, Tally};

use crate::{FlightId, Limits, Refusal, Site, wire::Lane};

pub(crate) type Result<T> = std::result::Result<T, Refusal>;

/// The one connection that writes, and what it knows that is not on disk.
pub(crate) struct Ledger {
    sql: Connection,
    memory: Memory,
}

struct Memory {
    limits: Limits,
    /// The newest contact with each peer. An older one can commit nothing more.
    contacts: HashMap<Site, Weak<Contact>>,
    /// The last flight that was in the store when it was opened.
    last_inherited: u64,
}

/// One connection's standing with the ledger, which lasts while the connection holds it.
#[derive(Debug)]
pub struct Contact {
    pub peer: Site,
    /// Set once both sides' marks agree.
    met: AtomicBool,
}

/// Work that a commit calls for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    Changed(FlightId),
    /// Launch the flight. It is the store's `run`th run.
    Start {
        flight: FlightId,
        run: u64,
    },
    /// An entry has joined this lane of the peer's outbox.
    Queued(Site, Lane),
    /// The peer has entries to be sent or a long text or code to be fetched, or its contact is void.
    Stir(Site),
    /// An ask expires at this time.
    Due(u64),
    /// The event log has grown.
    Logged,
    /// A message is new under this [`Shelf::topic`].
    Shelved(String),
}

impl Effect {
    pub(crate) fn run(&self) -> Option<u64> {
        match self {
            Self::Start { run, .. } => Some(*run),
            _ => None,
        }
    }
}

/// Queries, which any connection can run.
#[derive(Clone, Copy)]
pub struct Records<'a> {
    sql: &'a Connection,
}

/// One job's part of a transaction.
pub struct Tx<'a> {
    records: Records<'a>,
    now: u64,
    memory: &'a mut Memory,
    effects: &'a mut Vec<Effect>,
    /// A turn became ready while a worker may be free.
    dispatch_due: bool,
}

impl Ledger {
    pub(crate) fn new(sql: Connection, limits: Limits) -> Result<Self> {
        let last_inherited = Records::new(&sql).value("SELECT max(n) FROM flights", [])?;
        let memory = Memory {
            limits,
            contacts: HashMap::new(),
            last_inherited: Option::unwrap_or(last_inherited, 0),
        };
        Ok(Self { sql, memory })
    }

    /// Runs `work` as one transaction. Its effects are returned only if it is on disk.
    pub(crate) fn transact<T>(
        &mut self,
        now: u64,
        work: impl FnOnce(&mut Tx) -> Result<T>,
    ) -> Result<(T, Vec<Effect>)> {
        let mut effects = Vec::new();
        let records = Records::new(&self.sql);
        records.run("BEGIN IMMEDIATE", [])?;
        let memory = &mut self.memory;
        let mut tx = Tx { records, now, memory, effects: &mut effects, dispatch_due: false };
        let result = work(&mut tx).and_then(|value| {
            if tx.dispatch_due {
                tx.dispatch()?;
            }
            records.run("COMMIT", [])?;
            Ok(value)
        });
        if !self.sql.is_autocommit() {
            records.run("ROLLBACK", [])?;
        }
        result.map(|value| (value, effects))
    }
}

impl Tx<'_> {
    /// Runs `work` so that its failure undoes it alone. The outer error means that the whole
    /// transaction is lost, as it is when the disk is full.
    pub(crate) fn attempt<T>(
        &mut self,
        work: impl FnOnce(&mut Tx) -> Result<T>,
    ) -> Result<Result<T>> {
        let effects = self.effects.len();
        self.run("SAVEPOINT job", [])?;
        let result = work(self);
        if let Err(refusal) = &result {
            if self.sql.is_autocommit() {
                return Err(refusal.clone());
            }
            self.effects.truncate(effects);
            self.run("ROLLBACK TO job", [])?;
        }
        self.run("RELEASE job", [])?;
        Ok(result)
    }

    /// The same without a savepoint, which copies each page that `work` touches. If `work` fails
    /// after it has written, the whole transaction is lost.
    pub(crate) fn attempt_unguarded<T>(
        &mut self,
        work: impl FnOnce(&mut Tx) -> Result<T>,
    ) -> Result<Result<T>> {
        let before = self.sql.total_changes();
        match work(self) {
            Err(refusal) if self.sql.is_autocommit() || self.sql.total_changes() != before => {
                Err(refusal)
            }
            result => Ok(result),
        }
    }

    fn contact(&self, peer: &Site) -> Option<Arc<Contact>> {
        self.memory.contacts.get(peer)?.upgrade()
    }
}

impl<'a> Deref for Tx<'a> {
    type Target = Records<'a>;

    fn deref(&self) -> &Records<'a> {
        &self.records
    }
}

impl<'a> Records<'a> {
    pub(crate) fn new(sql: &'a Connection) -> Self {
        Self { sql }
    }

    fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.sql.prepare_cached(sql)?.execute(params)?)
    }

    fn value<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<T> {
        Ok(self.sql.prepare_cached(sql)?.query_row(params, |row| row.get(0))?)
    }

    fn row<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.sql.prepare_cached(sql)?.query_row(params, read).optional()?)
    }

    fn rows<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let mut statement = self.sql.prepare_cached(sql)?;
        Ok(statement.query_map(params, read)?.collect::<rusqlite::Result<_>>()?)
    }
}
