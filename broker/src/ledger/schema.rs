//! Numbered migrations.

use rusqlite::{Connection, config::DbConfig};

use super::Result;
use crate::Refusal;

/// Released entries never change. The store's `user_version` counts those applied.
const MIGRATIONS: [&str; 1] = [include_str!("schema-1.sql")];

/// Has each statement compiled once. Otherwise SQLite plans again whenever a bound value changes.
pub(crate) fn tune(sql: &Connection) -> Result<()> {
    sql.set_prepared_statement_cache_capacity(96);
    sql.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    Ok(())
}

/// Refuses a store from a newer release, before anything is written to it.
pub(crate) fn version(sql: &Connection) -> Result<usize> {
    let version: usize = sql.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version > MIGRATIONS.len() {
        let message = format!(
            "the store has format {version}, from a newer Scout; this one reads up to {}",
            MIGRATIONS.len()
        );
        return Err(Refusal::new("store_too_new", message).next("install the newer Scout"));
    }
    Ok(version)
}

pub(crate) fn migrate(sql: &mut Connection, now: u64) -> Result<()> {
    let applied = version(sql)?;
    if applied == MIGRATIONS.len() {
        return Ok(());
    }
    let tx = sql.transaction()?;
    for migration in &MIGRATIONS[applied..] {
        tx.execute_batch(migration)?;
    }
    if applied == 0 {
        // The time is usually above the epoch of a store that this one replaces. If not, peers say so.
        tx.execute("INSERT INTO store VALUES (?, 0, 0)", [now.max(1)])?;
    }
    tx.pragma_update(None, "user_version", MIGRATIONS.len())?;
    Ok(tx.commit()?)
}
