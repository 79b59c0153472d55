//! One query against one text, through the real FTS5.

use rusqlite::{Connection, OptionalExtension, Result, params};

use super::words;

thread_local!(static INDEX: Connection = {
    let sql = Connection::open_in_memory().expect("there is memory");
    sql.execute_batch(include_str!("schema.sql")).expect("the schema is sound");
    sql
});

/// The snippet, if `typed` finds `text`.
pub fn search(text: &str, typed: &str) -> Result<Option<String>> {
    let expression = words::expression(typed);
    if expression.terms == 0 {
        return Ok(None);
    }
    let marked: Option<String> = INDEX.with(|sql| {
        let rolled_back = sql.unchecked_transaction()?;
        for insert in ["INSERT INTO texts (id, text)", "INSERT INTO words (rowid, text)"] {
            let mut insert = rolled_back.prepare_cached(&format!("{insert} VALUES (1, ?)"))?;
            insert.execute([words::stored(text)])?;
        }
        let find = "SELECT highlight(words, 0, ?, ?) FROM words WHERE words MATCH ?";
        let params = params![words::OPEN, words::CLOSE, expression.text];
        rolled_back.prepare_cached(find)?.query_row(params, |row| row.get(0)).optional()
    })?;
    Ok(marked.map(|marked| words::snippet(&marked, words::longest_run(&marked).0)))
}
