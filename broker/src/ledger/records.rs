//! Flights, sessions and directories as rows.

use rusqlite::{Row, params, types::Type};
use schemars::JsonSchema;
use serde::{Serialize, de::DeserializeOwned};

use super::{Effect, Records, Result, Tx};
use crate::{
    Directory, FlightId, Handle, Refusal, SessionId, Site,
    address::normalise,
    code::Tree,
    flight::{Assignment, Flight, Session, Stage},
    message::first_part,
};

/// Which flights to list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, serde::Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Listing {
    #[default]
    All,
    /// Those that wait for an approval or an answer.
    Blocked,
    Failed,
    /// Those that have not ended.
    Open,
}

/// Narrows a listing to the flights that one index holds in order.
#[derive(Clone, Copy, Debug)]
pub enum Among<'a> {
    All,
    Label(&'a str),
    SentBy(&'a str),
    Project(&'a str),
}

/// The work that a node executes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, serde::Deserialize, JsonSchema)]
pub struct Load {
    /// Workers' own asks have further slots, so this can exceed `slots`.
    pub running: u64,
    pub queued: u64,
    pub slots: usize,
}

impl Records<'_> {
    pub fn flight(&self, id: &FlightId) -> Result<Option<Flight>> {
        self.row("SELECT record FROM flights WHERE id = ?", [id], record)
    }

    pub fn has_flight(&self, id: &str) -> Result<bool> {
        self.value("SELECT EXISTS (SELECT 1 FROM flights WHERE id = ?)", [id])
    }

    pub(crate) fn flight_ids(&self, after: &str, limit: usize) -> Result<Vec<FlightId>> {
        let sql = "SELECT id FROM flights WHERE id > ? ORDER BY id LIMIT ?";
        self.rows(sql, params![after, limit], |row| row.get(0))
    }

    /// For a flight whose id came from this store.
    pub fn known_flight(&self, id: &FlightId) -> Result<Flight> {
        self.flight(id)?.ok_or_else(|| rusqlite::Error::QueryReturnedNoRows.into())
    }

    /// This node's own flights win a clash, so the refs that it issued always work here.
    pub fn find(&self, handle: &Handle) -> Result<Option<Flight>> {
        let sql = "SELECT record FROM flights WHERE ref = ? LIMIT 64";
        let mut found: Vec<Flight> = self.rows(sql, [handle.short_ref()], record)?;
        found.retain(|flight| handle.matches(&flight.id));
        if found.iter().any(|flight| flight.origin.is_here()) {
            found.retain(|flight| flight.origin.is_here());
        }
        match found.len() {
            0 | 1 => Ok(found.pop()),
            _ => Err(handle.ambiguous(found.into_iter().map(|flight| flight.id))),
        }
    }

    /// Newest first.
    pub fn list(&self, listing: Listing, among: Among, limit: usize) -> Result<Vec<Flight>> {
        let state = match listing {
            Listing::All => "true",
            Listing::Blocked => "state = 'waiting'",
            Listing::Failed => "state = 'failed'",
            Listing::Open => "stage IS NOT NULL",
        };
        let (from, key, order) = match among {
            Among::All => ("flights WHERE ?1 = ''", "", "n"),
            // Few are open, however many have had the label.
            Among::Label(label) if matches!(listing, Listing::Open | Listing::Blocked) => {
                ("flights CROSS JOIN labels ON flight = n WHERE label = ?1", label, "n")
            }
            Among::Label(label) => {
                ("labels CROSS JOIN flights ON n = flight WHERE label = ?1", label, "flight")
            }
            Among::SentBy(name) => ("flights WHERE sender = ?1", name, "n"),
            Among::Project(name) => ("flights WHERE project = ?1", name, "n"),
        };
        let sql = format!("SELECT record FROM {from} AND {state} ORDER BY {order} DESC LIMIT ?2");
        self.rows(&sql, params![key, limit], record)
    }

    /// The flights that hold a worker here.
    pub fn started(&self, limit: usize) -> Result<Vec<Flight>> {
        let sql = "SELECT record FROM flights WHERE stage = ? LIMIT ?";
        self.rows(sql, params![Stage::Started as u8, limit], record)
    }

    pub fn load(&self, slots: usize) -> Result<Load> {
        let count = |first: Stage, last: Stage| {
            let sql = "SELECT count(*) FROM flights WHERE stage BETWEEN ? AND ?";
            self.value(sql, [first as u8, last as u8])
        };
        let running = count(Stage::Started, Stage::Started)?;
        Ok(Load { running, queued: count(Stage::AwaitingPrompt, Stage::Ready)?, slots })
    }

    /// The flight that `request_id` made earlier, if it asked for the same.
    pub fn repeat(&self, request: &crate::flight::Request) -> Result<Option<Flight>> {
        let sql = "SELECT record FROM flights WHERE request = ?";
        match self.row::<Flight>(sql, [&request.id], record)? {
            Some(flight) if flight.request.as_ref() != Some(request) => {
                let (id, short) = (&request.id, flight.id.short_ref());
                let message = format!("request id {id:?} belongs to a different ask, ref:{short}");
                Err(Refusal::new("request_conflict", message)
                    .next(format!("use a new --request-id, or see `scout status ref:{short}`")))
            }
            None => self.check_unspent(request, "flt").map(|()| None),
            found => Ok(found),
        }
    }

    /// The oldest open flight of a session, which is the one that runs.
    pub fn first_open(&self, session: &SessionId) -> Result<Option<Flight>> {
        let sql = "SELECT record FROM flights WHERE session = ? AND stage IS NOT NULL
                   ORDER BY n LIMIT 1";
        self.row(sql, [session], record)
    }

    pub fn open_in(&self, session: &SessionId) -> Result<Vec<FlightId>> {
        let sql = "SELECT id FROM flights WHERE session = ? AND stage IS NOT NULL ORDER BY n";
        self.rows(sql, [session], |row| row.get(0))
    }

    pub(crate) fn at_stage(&self, stage: Stage) -> Result<Vec<FlightId>> {
        self.rows("SELECT id FROM flights WHERE stage = ?", [stage as u8], |row| row.get(0))
    }

    /// Open flights with their row numbers, newest first.
    pub(super) fn open_flights(&self, peer: Option<&Site>) -> Result<Vec<(u64, FlightId)>> {
        let sql = "SELECT n, id FROM flights INDEXED BY flights_by_stage
                   WHERE stage IS NOT NULL AND (?1 IS NULL OR peer = ?1) ORDER BY n DESC";
        self.rows(sql, [peer], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// Every flight here that descends from `root`.
    pub(super) fn chain(&self, root: &FlightId) -> Result<Vec<Flight>> {
        self.rows("SELECT record FROM flights WHERE root = ? ORDER BY n", [root], record)
    }

    pub fn session(&self, id: &SessionId) -> Result<Option<Session>> {
        self.row("SELECT record FROM sessions WHERE id = ?", [id], record)
    }

    pub fn session_named(&self, name: &str) -> Result<Option<Session>> {
        self.row("SELECT record FROM sessions WHERE name = ?", [name], record)
    }

    pub(crate) fn named_sessions(&self, limit: usize) -> Result<Vec<Session>> {
        let sql = "SELECT record FROM sessions WHERE name IS NOT NULL ORDER BY name LIMIT ?";
        self.rows(sql, [limit], record)
    }

    pub fn session_of_harness(&self, native: &str) -> Result<Option<Session>> {
        self.row("SELECT record FROM sessions WHERE native = ? LIMIT 1", [native], record)
    }

    pub(crate) fn directories(&self) -> Result<Vec<(Site, Directory)>> {
        let sql = "SELECT directory, site FROM peers WHERE directory IS NOT NULL";
        self.rows(sql, [], |row| Ok((row.get(1)?, record(row)?)))
    }

    pub(crate) fn runs(&self) -> Result<u64> {
        self.value("SELECT runs FROM store", [])
    }
}

impl Tx<'_> {
    /// Adds an open flight, and its session if that is new here.
    pub(super) fn insert(&mut self, flight: &Flight) -> Result<()> {
        let job = &flight.job;
        let sender = normalise(first_part(&job.sender));
        self.run(
            "INSERT INTO flights (id, ref, peer, session, root, depth, request, sender, project,
             state, record) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, '', '')",
            params![
                flight.id,
                flight.id.short_ref(),
                flight.peer(),
                job.session,
                job.ancestry.first(),
                job.ancestry.len(),
                flight.request.as_ref().map(|request| &request.id),
                sender,
                job.assignment.project,
            ],
        )?;
        let n = self.sql.last_insert_rowid();
        for label in &job.labels {
            self.run("INSERT OR IGNORE INTO labels VALUES (?, ?)", params![label, n])?;
        }
        self.note_mailbox(&sender, &flight.origin)?;
        self.run("UPDATE store SET open_flights = open_flights + 1", [])?;
        let session = match self.session(&job.session)? {
            Some(session) => {
                // A higher mode holds for its own turn only.
                let permissions = session.assignment.permissions.min(job.assignment.permissions);
                Session {
                    assignment: Assignment { permissions, ..job.assignment.clone() },
                    ..session
                }
            }
            None => Session {
                tree: job.code.clone().map(Tree::new),
                ..Session::new(job.session.clone(), flight.executor.clone(), job.assignment.clone())
            },
        };
        self.save_session(&session)
    }

    pub(super) fn write(&mut self, flight: &mut Flight) -> Result<()> {
        flight.version += 1;
        flight.updated_at = self.now;
        self.effects.push(Effect::Changed(flight.id.clone()));
        self.log_change(flight)?;
        self.write_quietly(flight)
    }

    /// For a change that no waiting client cares about.
    pub(super) fn write_quietly(&mut self, flight: &Flight) -> Result<()> {
        self.run(
            "UPDATE flights SET state = ?, stage = ?, expires_at = ?, record = ? WHERE id = ?",
            params![
                flight.status.state.name(),
                flight.stage.map(|stage| stage as u8),
                flight.expires_at,
                json(flight)?,
                flight.id,
            ],
        )?;
        Ok(())
    }

    pub(crate) fn save_session(&mut self, session: &Session) -> Result<()> {
        self.run(
            "INSERT INTO sessions VALUES (?1, ?2, ?3, ?4)
             ON CONFLICT (id) DO UPDATE SET name = ?2, native = ?3, record = ?4",
            params![session.id, session.name, session.native, json(session)?],
        )?;
        Ok(())
    }

    pub(crate) fn change_session(
        &mut self,
        id: &SessionId,
        change: impl FnOnce(&mut Session),
    ) -> Result<()> {
        let Some(before) = self.session(id)? else { return Ok(()) };
        let mut after = before.clone();
        change(&mut after);
        if after == before { Ok(()) } else { self.save_session(&after) }
    }

    pub(crate) fn save_directory(&mut self, peer: &Site, directory: &Directory) -> Result<()> {
        self.run("UPDATE peers SET directory = ? WHERE site = ?", params![json(directory)?, peer])?;
        Ok(())
    }
}

pub(super) fn record<T: DeserializeOwned>(row: &Row) -> rusqlite::Result<T> {
    serde_json::from_str(row.get_ref(0)?.as_str()?)
        .map_err(|error| rusqlite::Error::FromSqlConversionFailure(0, Type::Text, error.into()))
}

pub(super) fn json(value: &impl Serialize) -> rusqlite::Result<String> {
    serde_json::to_string(value)
        .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
}
