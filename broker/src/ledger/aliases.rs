//! Names that the user gave to agents and sessions.

use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{
    Records, Result, Tx,
    records::{json, record},
};

const MAX_LISTED: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Alias {
    pub name: String,
    /// An address that names its node by key, or `session:ID`, so that a rename changes nothing.
    pub target: String,
    /// The target as people write it.
    pub shown: String,
    /// Rises with every change.
    pub revision: u64,
    pub expires_at: Option<u64>,
    pub unset: bool,
}

impl Alias {
    pub fn is_active(&self, now: u64) -> bool {
        !self.unset && self.expires_at.is_none_or(|end| now < end)
    }
}

impl Records<'_> {
    pub fn alias(&self, name: &str) -> Result<Option<Alias>> {
        self.row("SELECT record FROM aliases WHERE name = ?", [name], record)
    }

    pub fn aliases(&self) -> Result<Vec<Alias>> {
        self.rows("SELECT record FROM aliases ORDER BY name LIMIT ?", [MAX_LISTED], record)
    }
}

impl Tx<'_> {
    pub(crate) fn save_alias(&mut self, alias: &Alias) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO aliases VALUES (?, ?)";
        self.run(sql, params![alias.name, json(alias)?]).map(drop)
    }
}
