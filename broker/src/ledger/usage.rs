//! What the runs on this node have used, tallied by day, and the quotas that harnesses reported.

use rusqlite::{Row, params};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Records, Result, Tx,
    records::{json, record},
};
use crate::{
    flight::Flight,
    turn::{QuotaWindow, Usage},
};

const DAY_MS: u64 = 86_400_000;
/// A window that nobody has reported for longer than any window lasts belongs to an old plan.
const QUOTA_LIFE_MS: u64 = 32 * DAY_MS;
const MAX_QUOTAS: usize = 256;

/// The sum of some runs.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Tally {
    pub runs: u64,
    /// Those whose harness reported tokens.
    pub counted: u64,
    /// Those whose harness reported a cost.
    pub priced: u64,
    pub usage: Usage,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct DailyTally {
    /// In UTC, as `2027-01-31`.
    pub day: String,
    pub harness: String,
    /// Empty where none is known.
    pub model: String,
    pub tally: Tally,
}

impl Tally {
    pub fn add(&mut self, other: Self) {
        self.runs = self.runs.saturating_add(other.runs);
        self.counted = self.counted.saturating_add(other.counted);
        self.priced = self.priced.saturating_add(other.priced);
        self.usage.add(other.usage);
    }

    fn of(usage: Option<Usage>) -> Self {
        let priced = usage.is_some_and(|usage| usage.cost_micro_usd.is_some());
        let counted = usage.is_some().into();
        Self { runs: 1, counted, priced: priced.into(), usage: usage.unwrap_or_default() }
    }
}

impl Records<'_> {
    /// From the day that holds `since`.
    pub fn tallies(&self, since: u64, limit: usize) -> Result<Vec<DailyTally>> {
        let sql = "SELECT record, ifnull(date(day * 86400, 'unixepoch'), ''), harness, model
                   FROM tallies WHERE day >= ? LIMIT ?";
        let read = |row: &Row| {
            let (day, harness, model) = (row.get(1)?, row.get(2)?, row.get(3)?);
            Ok(DailyTally { day, harness, model, tally: record(row)? })
        };
        self.rows(sql, params![since / DAY_MS, limit], read)
    }

    /// Each window with its harness.
    pub fn quotas(&self) -> Result<Vec<(String, QuotaWindow)>> {
        let sql = "SELECT record, harness FROM quotas ORDER BY harness, name LIMIT ?";
        self.rows(sql, [MAX_QUOTAS], |row| Ok((row.get(1)?, record(row)?)))
    }
}

impl Tx<'_> {
    /// Keeps the latest report of each window, in whatever order sessions bring them.
    pub fn note_quota(&mut self, harness: &str, windows: &[QuotaWindow]) -> Result<()> {
        for window in windows {
            let sql = "INSERT INTO quotas VALUES (?1, ?2, ?3, ?4)
                       ON CONFLICT DO UPDATE SET reported_at = ?3, record = ?4
                       WHERE reported_at < ?3 OR reported_at > ?5";
            let QuotaWindow { name, reported_at, .. } = window;
            self.run(sql, params![harness, name, reported_at, json(window)?, self.now])?;
        }
        if !windows.is_empty() {
            let oldest = self.now.saturating_sub(QUOTA_LIFE_MS);
            self.run("DELETE FROM quotas WHERE reported_at < ?", [oldest])?;
        }
        Ok(())
    }

    /// Only the executor counts a run, in the commit that ends it, so the mesh counts it once.
    pub(super) fn tally(&mut self, flight: &Flight) -> Result<()> {
        let (work, seen) = (&flight.job.assignment, &flight.status.observed);
        let asked = work.model.as_ref().map(|choice| &choice.value);
        let model = seen.model.as_ref().or(seen.resolved_model.as_ref()).or(asked);
        let (day, harness, model) =
            (self.now / DAY_MS, &work.harness.value, model.map_or("", |it| it));
        let sql = "SELECT record FROM tallies WHERE day = ? AND harness = ? AND model = ?";
        let mut tally: Tally =
            self.row(sql, params![day, harness, model], record)?.unwrap_or_default();
        tally.add(Tally::of(flight.status.outcome.as_ref().and_then(|outcome| outcome.usage)));
        let sql = "INSERT OR REPLACE INTO tallies VALUES (?, ?, ?, ?)";
        self.run(sql, params![day, harness, model, json(&tally)?]).map(drop)
    }
}
