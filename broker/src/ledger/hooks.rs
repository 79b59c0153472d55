//! How far each hook has come in the event log.

use rusqlite::params;

use super::{Records, Result, Tx, records::json};

impl Records<'_> {
    pub fn hook_cursor(&self, name: &str) -> Result<Option<u64>> {
        self.row("SELECT cursor FROM hooks WHERE name = ?", [name], |row| row.get(0))
    }
}

impl Tx<'_> {
    /// Forgets every other hook, and starts a new one with the events from `since` on.
    pub fn keep_hooks(&mut self, names: &[String], since: u64) -> Result<()> {
        let sql = "DELETE FROM hooks WHERE name NOT IN (SELECT value FROM json_each(?))";
        self.run(sql, [json(&names)?])?;
        for name in names {
            let cursor = self.cursor_at(since)?;
            self.run("INSERT OR IGNORE INTO hooks VALUES (?, ?)", params![name, cursor])?;
        }
        Ok(())
    }

    pub fn advance_hook(&mut self, name: &str, cursor: u64) -> Result<()> {
        self.run("UPDATE hooks SET cursor = ? WHERE name = ?", params![cursor, name]).map(drop)
    }
}
