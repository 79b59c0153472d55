//! OpenCode's database. A session's parts are rows that change until they are complete.

use std::{fs, io, os::unix::ffi::OsStrExt, path::Path, sync::Arc, time::Duration};

use rusqlite::{Connection, OpenFlags, OptionalExtension, params};
use serde_json::Value;

use super::{
    BATCH_BYTES, Batch, EventKind, Position, Root, Said, Transcript, beside,
    content::{self, call, other, string, text},
    digest, finder, line,
};

/// SQLite hands a value over whole, so a larger part is not fetched.
const MAX_PART_BYTES: u64 = 32 << 20;

pub(super) fn sessions(root: &Arc<Root>, path: &Path) -> io::Result<Vec<Transcript>> {
    let sql = "SELECT id, time_updated, last, (SELECT time_updated FROM part WHERE rowid = last)
               FROM (SELECT id, time_updated,
                         (SELECT max(rowid) FROM part WHERE session_id = session.id) AS last
                     FROM session)";
    peek(path, |database| {
        let mut sessions = database.prepare(sql)?;
        let found = sessions.query_map([], |row| {
            let (updated, last, written): (u64, Option<u64>, Option<u64>) =
                (row.get(1)?, row.get(2)?, row.get(3)?);
            Ok(Transcript {
                root: root.clone(),
                path: path.to_owned(),
                row: Some(row.get(0)?),
                stamp: digest((updated, last, written)),
                modified: updated.max(written.unwrap_or(0)),
                end: last.unwrap_or(0),
            })
        })?;
        found.collect()
    })
}

pub(super) fn read(
    of: &Transcript,
    session: &str,
    position: &mut Position,
    raw: bool,
) -> io::Result<Batch> {
    let (batch, reached) = peek(&of.path, |database| {
        let (mut at, mut batch) = (position.clone(), Batch::default());
        if at.offset > 0 && fingerprint(database, session, at.offset)? != at.fingerprint {
            (at, batch.rewritten) = (Position::default(), true);
        }
        let sql = "SELECT directory FROM session WHERE id = ?";
        let cwd: Option<String> =
            database.query_row(sql, [session], |row| row.get(0)).optional()?;
        at.learn(None, cwd.as_deref());
        let ended = read_parts(database, of, session, &mut at, raw, &mut batch)?;
        at.stamp = ended.then_some(of.stamp);
        at.fingerprint = fingerprint(database, session, at.offset)?;
        Ok((batch, at))
    })?;
    *position = reached;
    Ok(batch)
}

pub(super) fn position_at(of: &Transcript, session: &str, offset: u64) -> io::Result<Position> {
    let fingerprint = peek(&of.path, |database| fingerprint(database, session, offset))?;
    Ok(Position { offset, fingerprint, ..Position::default() })
}

/// Returns whether it reached the end, and not a full batch or a part that is still changing.
fn read_parts(
    database: &Connection,
    of: &Transcript,
    session: &str,
    at: &mut Position,
    raw: bool,
    batch: &mut Batch,
) -> rusqlite::Result<bool> {
    // A message that a crash left unfinished is over once a later answer has begun.
    let sql = "SELECT part.rowid, part.time_created, octet_length(part.data),
                   iif(octet_length(part.data) <= ?3, part.data, ''),
                   message.data ->> 'role' IS 'user',
                   message.data ->> '$.time.completed' IS NOT NULL OR EXISTS (
                       SELECT 1 FROM message AS later
                       WHERE later.session_id = ?1 AND later.time_created > message.time_created
                           AND later.data ->> 'role' = 'assistant')
               FROM part CROSS JOIN message ON message.id = message_id
               WHERE part.session_id = ?1 AND part.rowid > ?2 ORDER BY part.rowid";
    let mut parts = database.prepare(sql)?;
    let (mut rows, mut bytes) = (parts.query(params![session, at.offset, MAX_PART_BYTES])?, 0);
    while let Some(row) = rows.next()? {
        let (length, by_user, over): (u64, bool, bool) = (row.get(2)?, row.get(4)?, row.get(5)?);
        let part = line::of(row.get_ref(3)?.as_bytes()?);
        let (mut said, complete) = match &part {
            Some(part) => said(part, by_user, over),
            None => (content::unreadable(length), true),
        };
        let called = !said.is_empty();
        said.drain(..said.len().min(at.called.into()));
        (at.at, at.called) = (row.get(1)?, called && !complete);
        of.events(said, at, part.as_ref().filter(|_| raw), batch);
        if !complete {
            return Ok(false);
        }
        (at.offset, bytes) = (row.get(0)?, bytes + length);
        if bytes >= BATCH_BYTES {
            batch.more = true;
            return Ok(false);
        }
    }
    Ok(true)
}

/// What a part says so far, and whether that is all.
fn said(part: &Value, by_user: bool, over: bool) -> (Said, bool) {
    let state = &part["state"];
    let kind = match string(&part["type"]) {
        "tool" => {
            let mut said = vec![call(&part["tool"], &state["input"])];
            match string(&state["status"]) {
                "pending" if !over => return (Vec::new(), false),
                "running" => return (said, over),
                "error" => said.push((EventKind::ToolResult, text(&state["error"]))),
                _ => said.push((EventKind::ToolResult, text(&state["output"]))),
            }
            return (said, true);
        }
        "text" if part["synthetic"] == true => EventKind::System,
        "text" if by_user => EventKind::User,
        "text" => EventKind::Assistant,
        "reasoning" => EventKind::Other,
        _ => return (vec![other(&part["type"])], true),
    };
    match by_user || over || part["time"]["end"].is_number() {
        true => (vec![(kind, text(&part["text"]))], true),
        false => (Vec::new(), false),
    }
}

/// Undoing a turn deletes its parts, and their row numbers are used again.
fn fingerprint(database: &Connection, session: &str, row: u64) -> rusqlite::Result<u64> {
    let sql = "SELECT id FROM part WHERE rowid = ? AND session_id = ?";
    let id = database.query_row(sql, params![row, session], |row| row.get::<_, String>(0));
    Ok(digest(id.optional()?))
}

/// Reads briefly and leaves no trace. An ordinary reader would make the side files of a database
/// that is closed, so that one is read as a plain file, and the result holds only if it stays so.
fn peek<T>(path: &Path, read: impl Fn(&Connection) -> rusqlite::Result<T>) -> io::Result<T> {
    let escaped: String =
        path.as_os_str().as_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
    for _ in 0..3 {
        let before = finder::stamp(&fs::metadata(path)?);
        let in_use = ["-wal", "-shm"].iter().all(|suffix| beside(path, suffix).exists());
        let uri = format!("file:{escaped}?{}=1", if in_use { "readonly_shm" } else { "immutable" });
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        let result = Connection::open_with_flags(uri, flags).and_then(|database| {
            database.busy_timeout(Duration::from_secs(2))?;
            read(&database)
        });
        if in_use || before == finder::stamp(&fs::metadata(path)?) {
            return result.map_err(io::Error::other);
        }
    }
    Err(io::Error::other("it kept changing while it was read"))
}
