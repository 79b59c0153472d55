//! The index's file and its rows.

use std::{
    fs::{self, DirBuilder, File},
    io,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, Params, Result, ffi, params};

use super::{Contents, failed, words};
use crate::{
    Refusal,
    transcripts::{EventKind, beside},
};

/// Raised by any change to the schema or to what is indexed. Another version is rebuilt.
const VERSION: u32 = 1;
/// A passage's id is its hour and then this many bits.
const ID_BITS: u32 = 24;
const HOUR_MS: u64 = 60 * 60 * 1000;
/// Keeps a nonsensical time within an id.
const LAST_TIME: u64 = 1 << 48;
/// Left by a query that found damage, which a run with nothing to add would not come across.
const DAMAGED: &str = "-damaged";

pub(super) struct Index {
    pub(super) sql: Connection,
    path: PathBuf,
}

/// What a hit says of where it came from.
pub(super) struct Source<'a> {
    pub(super) key: &'a str,
    pub(super) path: Option<&'a str>,
    pub(super) harness: &'a str,
    pub(super) session: &'a str,
    pub(super) project: Option<&'a str>,
    pub(super) cwd: Option<&'a str>,
    pub(super) resume: Option<&'a str>,
    pub(super) position: &'a str,
}

impl Index {
    pub(super) fn path(dir: &Path) -> PathBuf {
        dir.join("search/index.db")
    }

    pub(super) fn read<T>(dir: &Path, read: impl FnOnce(&Self) -> Result<T>) -> Result<T, Refusal> {
        let path = Self::path(dir);
        let missing = |code, why: &str| Refusal::new(code, why).next("run `scout search index`");
        let result = match path.exists() {
            true => Self::connect(&path, OpenFlags::SQLITE_OPEN_READ_ONLY),
            false => Ok(None),
        };
        let result = result.and_then(|index| {
            let Some(index) = index else { return Ok(None) };
            index.sql.execute_batch("PRAGMA cache_size = -256; BEGIN")?;
            read(&index).map(Some)
        });
        match result {
            Ok(found) => found.ok_or_else(|| missing("no_index", "there is no search index yet")),
            Err(error) if is_damage(&error) => {
                let _ = private(&beside(&path, DAMAGED));
                Err(missing("index_damaged", "the search index is damaged or from another release"))
            }
            Err(error) => Err(failed(error)),
        }
    }

    /// Waits for any other writer, and runs `write` in a transaction. If the index proves damaged,
    /// it is thrown away and `write` runs again. It is told whether that has happened.
    pub(super) fn write<T>(
        dir: &Path,
        afresh: bool,
        write: impl Fn(&Self, bool) -> Result<T>,
    ) -> Result<T, Refusal> {
        let path = Self::path(dir);
        let lock = || {
            DirBuilder::new().recursive(true).mode(0o700).create(path.with_file_name(""))?;
            let lock = private(&path.with_file_name("lock"))?;
            lock.lock().map(|()| lock)
        };
        let _lock = lock().map_err(failed)?;
        let mut damaged = beside(&path, DAMAGED).exists();
        loop {
            if afresh || damaged || !path.exists() {
                replace(&path).map_err(failed)?;
            }
            let result = Self::open_to_write(&path).and_then(|index| {
                let result = write(&index, damaged)?;
                index.sql.execute_batch("COMMIT; PRAGMA wal_checkpoint(TRUNCATE)")?;
                Ok(result)
            });
            match result {
                Err(error) if is_damage(&error) && !damaged => damaged = true,
                result => return result.map_err(failed),
            }
        }
    }

    /// `None` if it is blank.
    fn connect(path: &Path, mode: OpenFlags) -> Result<Option<Self>> {
        let sql = Connection::open_with_flags(path, mode | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        match sql.pragma_query_value(None, "user_version", |row| row.get(0))? {
            0 => Ok(None),
            VERSION => Ok(Some(Self { sql, path: path.to_owned() })),
            _ => Err(rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_NOTADB), None)),
        }
    }

    fn open_to_write(path: &Path) -> Result<Self> {
        loop {
            if let Some(index) = Self::connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)? {
                index.sql.execute_batch(
                    "PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;
                     PRAGMA cache_size = -16384; BEGIN IMMEDIATE",
                )?;
                return Ok(index);
            }
            let schema = include_str!("schema.sql");
            Connection::open(path)?.execute_batch(&format!(
                "PRAGMA journal_mode = WAL; BEGIN; {schema} PRAGMA user_version = {VERSION}; COMMIT"
            ))?;
        }
    }

    pub(super) fn commit(&self) -> Result<()> {
        self.sql.execute_batch("COMMIT; BEGIN IMMEDIATE")
    }

    pub(super) fn run(&self, sql: &str, params: impl Params) -> Result<()> {
        self.sql.prepare_cached(sql)?.execute(params).map(drop)
    }

    /// A source's id and how far it has been read.
    pub(super) fn find(&self, key: &str) -> Result<Option<(u64, String)>> {
        let mut find = self.sql.prepare_cached("SELECT id, position FROM sources WHERE key = ?")?;
        find.query_row([key], |row| row.try_into()).optional()
    }

    pub(super) fn save(&self, source: &Source) -> Result<u64> {
        let Source { key, path, harness, session, project, cwd, resume, position } = source;
        // No upsert, whose savepoint would make FTS5 write out a segment.
        let known = self.find(key)?.map(|(id, _)| id);
        if let Some(id) = known {
            self.run("DELETE FROM sources WHERE id = ?", [id])?;
        }
        self.run(
            "INSERT INTO sources VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![known, key, path, harness, session, project, cwd, resume, position],
        )?;
        Ok(self.sql.last_insert_rowid() as u64)
    }

    pub(super) fn add(&self, source: u64, kind: EventKind, at: u64, text: &str) -> Result<()> {
        let (at, first) = (at.min(LAST_TIME), first_id_of(at));
        let sql = "SELECT coalesce(max(id) + 1, ?1) FROM passages WHERE id >= ?1 AND id < ?2";
        let range = [first, first + (1 << ID_BITS)];
        let next: u64 = self.sql.prepare_cached(sql)?.query_row(range, |row| row.get(0))?;
        for (id, passage) in (next..).zip(words::passages(text)) {
            let (row, text) =
                (params![id, source, kind as u8, at, passage.len()], words::stored(passage));
            self.run("INSERT INTO passages VALUES (?, ?, ?, ?, ?)", row)?;
            self.run("INSERT INTO texts VALUES (?, ?)", params![id, text])?;
            self.run("INSERT INTO words (rowid, text) VALUES (?, ?)", params![id, text])?;
        }
        Ok(())
    }

    /// Takes out a source's text.
    pub(super) fn empty(&self, source: u64) -> Result<()> {
        let sql = "SELECT id FROM passages WHERE source = ? ORDER BY id";
        let mut passages = self.sql.prepare_cached(sql)?;
        for id in passages.query_map([source], |row| row.get(0))?.collect::<Result<Vec<u64>>>()? {
            self.run("DELETE FROM words WHERE rowid = ?", [id])?;
            self.run("DELETE FROM texts WHERE id = ?", [id])?;
            self.run("DELETE FROM passages WHERE id = ?", [id])?;
        }
        Ok(())
    }

    /// Removes the sources for which `is_gone(key, path)` holds, and counts them.
    pub(super) fn remove(&self, is_gone: impl Fn(&str, Option<&str>) -> bool) -> Result<usize> {
        let (mut sources, mut gone) =
            (self.sql.prepare("SELECT id, key, path FROM sources")?, Vec::<u64>::new());
        let mut rows = sources.query([])?;
        while let Some(row) = rows.next()? {
            if is_gone(row.get_ref(1)?.as_str()?, row.get_ref(2)?.as_str_or_null()?) {
                gone.push(row.get(0)?);
            }
        }
        for &source in &gone {
            self.empty(source)?;
            self.run("DELETE FROM sources WHERE id = ?", [source])?;
        }
        Ok(gone.len())
    }

    /// Merges the word lists into one, which is the fastest to query and holds no deleted word.
    pub(super) fn compact(&self) -> Result<()> {
        self.run("INSERT INTO words (words) VALUES ('optimize')", [])
    }

    pub(super) fn bytes(&self) -> u64 {
        let files = ["", "-wal"].map(|suffix| fs::metadata(beside(&self.path, suffix)));
        files.iter().flatten().map(fs::Metadata::len).sum()
    }

    pub(super) fn last_run(&self) -> Result<(Option<u64>, usize)> {
        self.sql.query_row("SELECT ended_at, left_out FROM last_run", [], |row| row.try_into())
    }

    pub(super) fn contents(&self) -> Result<Contents> {
        let sql = "SELECT harness, count(*) FROM sources WHERE path IS NOT NULL GROUP BY harness";
        let mut counts = self.sql.prepare(sql)?;
        let transcripts = counts.query_map([], |row| <(String, usize)>::try_from(row))?;
        let asks = "SELECT count(*) FROM sources WHERE path IS NULL";
        let (indexed_at, left_out) = self.last_run()?;
        Ok(Contents {
            path: self.path.clone(),
            bytes: self.bytes(),
            transcripts: transcripts.collect::<Result<_>>()?,
            asks: self.sql.query_row(asks, [], |row| row.get(0))?,
            left_out,
            indexed_at,
        })
    }
}

/// No passage from `time` on has a lower id.
pub(super) fn first_id_of(time: u64) -> u64 {
    (time.min(LAST_TIME) / HOUR_MS) << ID_BITS
}

/// Everything but a fault of the machine, since the statements are fixed.
fn is_damage(error: &rusqlite::Error) -> bool {
    use ErrorCode::*;
    matches!(
        error.sqlite_error_code(),
        None | Some(DatabaseCorrupt | NotADatabase | Unknown | ConstraintViolation)
    )
}

/// Leaves an empty file, whose mode SQLite gives to its side files.
fn replace(path: &Path) -> io::Result<()> {
    for suffix in ["", "-wal", "-shm", DAMAGED] {
        match fs::remove_file(beside(path, suffix)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
    }
    private(path).map(drop)
}

fn private(path: &Path) -> io::Result<File> {
    File::options().create(true).append(true).mode(0o600).open(path)
}
