//! One machine: a ledger that can crash, and workers that outlive it as supervisors do.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::{Connection, backup::Backup};

use crate::{
    FlightId, Limits, Refusal,
    flight::{Stage, State},
    ledger::{Effect, Ledger, Records, Result, Tx, schema},
    wire::Part,
};

const LIMITS: Limits = Limits { workers: 2, chain_depth: 5, chain_size: 64, open_flights: 1000 };

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Crash {
    BeforeCommit,
    AfterCommit,
}

pub(super) struct Host {
    ledger: Ledger,
    /// How far its clock is from the others'.
    pub skew: u64,
    /// The prompt of each run that a supervisor has.
    pub spool: BTreeMap<FlightId, String>,
    /// Every launch there ever was, as the workers' own log would show it.
    pub launches: Vec<(FlightId, String)>,
    /// The flights whose code or changes it has fetched.
    pub depot: BTreeSet<FlightId>,
    backup: Option<(Connection, BTreeMap<FlightId, String>)>,
}

impl Host {
    pub(super) fn new(skew: u64) -> Self {
        let ledger = Ledger::new(fresh_store(skew), LIMITS).unwrap();
        Self {
            ledger,
            skew,
            spool: BTreeMap::new(),
            launches: Vec::new(),
            depot: BTreeSet::new(),
            backup: None,
        }
    }

    pub(super) fn records(&self) -> Records<'_> {
        Records::new(&self.ledger.sql)
    }

    /// `None` if the process died, so that nobody heard the result.
    pub(super) fn commit<T>(
        &mut self,
        now: u64,
        crash: Option<Crash>,
        work: impl FnOnce(&mut Tx) -> Result<T>,
    ) -> Option<Result<T>> {
        let result = self.ledger.transact(now + self.skew, |tx| match (work(tx), crash) {
            (_, Some(Crash::BeforeCommit)) => Err(Refusal::new("crash", "")),
            (result, _) => result,
        });
        if crash.is_some() {
            self.restart(now, false);
            return None;
        }
        Some(result.map(|(value, effects)| {
            for effect in effects {
                if let Effect::Start { flight, .. } = effect {
                    self.launch(&flight);
                }
            }
            value
        }))
    }

    pub(super) fn back_up(&mut self) {
        self.backup = Some((copy(&self.ledger.sql), self.spool.clone()));
    }

    /// Puts the backup, or an empty store, in place. `noticed` is the witness file's verdict.
    pub(super) fn replace_store(&mut self, now: u64, lost: bool, noticed: bool) {
        (self.ledger.sql, self.spool) = match self.backup.as_ref().filter(|_| !lost) {
            Some((store, spool)) => (copy(store), spool.clone()),
            // With its clock gone too, its first epoch is below the one that peers remember.
            None => (fresh_store(1 + now), BTreeMap::new()),
        };
        self.restart(now, noticed);
    }

    /// Does what `Store::open` and `Broker::open` do.
    fn restart(&mut self, now: u64, replaced: bool) {
        let sql = std::mem::replace(&mut self.ledger.sql, Connection::open_in_memory().unwrap());
        self.ledger = Ledger::new(sql, LIMITS).unwrap();
        if replaced {
            self.ledger.transact(now + self.skew, |tx| tx.take_new_epoch(0)).unwrap();
        }
        for flight in self.records().at_stage(Stage::Started).unwrap() {
            self.launch(&flight);
        }
        self.commit(now, None, |tx| tx.set_limits(LIMITS)).unwrap().unwrap();
    }

    /// Does what the runner and a supervisor do between them.
    fn launch(&mut self, id: &FlightId) {
        let flight = self.records().known_flight(id).unwrap();
        let may_start = flight.stopping.is_none() && flight.status.state == State::Waking;
        if may_start && !self.spool.contains_key(id) {
            let is_sent = flight.job.code.is_some() && !flight.origin.is_here();
            assert!(!is_sent || self.depot.contains(id), "{id} starts without its code");
            let prompt = self.records().text(id, Part::Prompt).unwrap();
            self.spool.insert(id.clone(), prompt.clone());
            self.launches.push((id.clone(), prompt));
        }
    }
}

fn fresh_store(now: u64) -> Connection {
    thread_local!(static EMPTY: Connection = {
        let mut sql = Connection::open_in_memory().unwrap();
        schema::migrate(&mut sql, 1).unwrap();
        sql
    });
    let sql = EMPTY.with(copy);
    sql.execute("UPDATE store SET epoch = ?", [now.max(1)]).unwrap();
    sql
}

fn copy(from: &Connection) -> Connection {
    let mut to = Connection::open_in_memory().unwrap();
    Backup::new(from, &mut to).unwrap().step(-1).unwrap();
    schema::tune(&to).unwrap();
    to
}
