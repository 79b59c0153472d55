//! The store as a file, for work that needs no node: checking, copying and restoring it.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use rusqlite::{Connection, OpenFlags};

use super::{connect, witness::Witness};
use crate::{
    Refusal, ids,
    ledger::{Cause, Result, schema},
};

/// The store in a folder. Its node may be running.
#[derive(Clone)]
pub struct StoreFile(PathBuf);

/// How much of the store a check reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// Its format and its list of tables.
    Header,
    /// Every page, and whether each index agrees with its table.
    Whole,
}

impl StoreFile {
    pub const NAME: &str = "store.db";
    /// What belongs to it and must move with it.
    pub const SIDE_FILES: [&str; 2] = ["store.db-wal", "store.db-shm"];

    pub fn in_dir(dir: &Path) -> Self {
        Self(dir.join(Self::NAME))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// With its log.
    pub fn bytes(&self) -> u64 {
        let files = [self.0.clone(), self.0.with_file_name(Self::SIDE_FILES[0])];
        files.iter().flat_map(|file| file.metadata()).map(|file| file.len()).sum()
    }

    pub fn check(&self, depth: Depth) -> Result<()> {
        let sql = self.open()?;
        let query = match depth {
            Depth::Header => "SELECT 'ok' FROM store",
            Depth::Whole => "PRAGMA integrity_check(1)",
        };
        match sql.query_row(query, [], |row| row.get::<_, String>(0))? {
            verdict if verdict == "ok" => Ok(()),
            fault => Err(Refusal::new("store_failed", format!("the store is damaged: {fault}"))),
        }
    }

    /// Copies the store as it is at one moment. The node's writer is not held up.
    pub fn copy_to(&self, copy: &Self) -> Result<()> {
        self.open()?.execute("VACUUM INTO CAST(? AS TEXT)", [copy.path_bytes()])?;
        Ok(())
    }

    /// Has the next node in this folder take its store for an old copy, and end its open flights.
    pub fn mark_as_restored(&self) -> std::io::Result<()> {
        Witness::accuse(&self.0.with_file_name(Witness::DIR))
    }

    /// Notes in an old copy which asks and request ids the `newer` store has seen since.
    pub fn remember_asks_of(&self, newer: &Self) -> Result<()> {
        let sql = self.open()?;
        sql.execute("ATTACH CAST(? AS TEXT) AS newer", [newer.path_bytes()])?;
        Ok(sql.execute_batch(
            "INSERT OR IGNORE INTO main.pruned SELECT id, request FROM newer.flights
                 WHERE id NOT IN (SELECT id FROM main.flights);
             INSERT OR IGNORE INTO main.pruned SELECT id, request FROM newer.pruned
                 WHERE id NOT IN (SELECT id FROM main.flights UNION ALL SELECT id FROM main.messages);
             INSERT OR IGNORE INTO main.pruned SELECT id, request FROM newer.messages
                 WHERE request IS NOT NULL AND id NOT IN (SELECT id FROM main.messages);",
        )?)
    }

    /// Moves an old copy's event ids past any that were given out since, or a reader who comes back
    /// with one of those would miss events. The clock in microseconds is ahead of any count.
    pub fn skip_event_ids(&self) -> Result<()> {
        let marker = "INSERT INTO events SELECT max(coalesce(max(n), 0) + 1, ?1 * 1000), ?1, ?2, '' FROM events";
        self.open()?.execute(marker, (ids::now(), Cause::Changed as u8))?;
        Ok(())
    }

    /// Waits for nobody. With a reader or the writer in the way, a later commit does it.
    pub(super) fn empty_log(&self) -> Result<()> {
        let sql = self.open()?;
        sql.busy_timeout(Duration::ZERO)?;
        Ok(sql.execute_batch("PRAGMA wal_checkpoint(PASSIVE); PRAGMA wal_checkpoint(TRUNCATE)")?)
    }

    fn path_bytes(&self) -> &[u8] {
        self.0.as_os_str().as_encoded_bytes()
    }

    /// For writing, since only such a connection clears the side files away when it is the last.
    fn open(&self) -> Result<Connection> {
        let sql = connect(&self.0, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        schema::version(&sql)?;
        Ok(sql)
    }
}
