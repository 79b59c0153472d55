//! OpenCode's database, in states that the real one passes through too quickly to test.

use std::fs;

use rusqlite::{Connection, params};
use serde_json::{Value, json};

use super::{found, index, said, tail_once};
use crate::support::Host;

const FOLDER: &str = ".local/share/opencode";

fn open(host: &Host) -> Connection {
    fs::create_dir_all(host.path(FOLDER)).unwrap();
    let database = Connection::open(host.path(FOLDER).join("opencode.db")).unwrap();
    let schema = r#"PRAGMA journal_mode = WAL;
        CREATE TABLE IF NOT EXISTS session (id text PRIMARY KEY, directory text, time_updated integer);
        CREATE TABLE IF NOT EXISTS message (id text PRIMARY KEY, session_id text, time_created integer, data text);
        CREATE TABLE IF NOT EXISTS part (id text PRIMARY KEY, message_id text, session_id text,
            time_created integer, time_updated integer, data text);
        INSERT OR IGNORE INTO session VALUES ('ses_1', '/dev/vox', 1);
        INSERT OR IGNORE INTO message VALUES
            ('user', 'ses_1', 1, '{"role":"user"}'), ('assistant', 'ses_1', 2, '{"role":"assistant"}');"#;
    database.execute_batch(schema).unwrap();
    database
}

fn put(database: &Connection, id: &str, message: &str, part: Value) {
    let sql = "INSERT INTO part VALUES (?1, ?2, 'ses_1', ?3, ?3, ?4)
               ON CONFLICT DO UPDATE SET time_updated = ?3, data = ?4";
    database
        .execute(sql, params![id, message, scout_broker::ids::now(), part.to_string()])
        .unwrap();
}

#[test]
fn parts_show_once_they_are_complete_and_the_database_is_left_as_it_was() {
    let host = Host::new("mini");
    put(&open(&host), "1", "user", json!({"type": "text", "text": "walrus"}));
    let files = || {
        let entries = fs::read_dir(host.path(FOLDER)).unwrap().map(|entry| entry.unwrap().path());
        entries.map(|path| (fs::read(&path).unwrap(), path)).collect::<Vec<_>>()
    };
    let closed = files();
    assert_eq!(tail_once(&host, &[]), ["user walrus"]);
    assert_eq!(index(&host, &[])["indexed"], 1);
    assert!(closed.len() == 1 && files() == closed);

    let (database, tail) = (open(&host), host.spawn(&["tail", "--json"]));
    let tool = |status, output| {
        let state = json!({"status": status, "input": {"command": "make"}, "output": output});
        json!({"type": "tool", "tool": "bash", "state": state})
    };
    put(&database, "2", "assistant", tool("running", ""));
    tail.wait_for_text("make");
    put(&database, "2", "assistant", tool("completed", "built"));
    put(&database, "3", "assistant", json!({"type": "text", "text": "nar", "time": {"start": 1}}));
    tail.wait_for_text("built");
    index(&host, &[]);
    put(
        &database,
        "3",
        "assistant",
        json!({"type": "text", "text": "narwhal", "time": {"end": 2}}),
    );
    tail.wait_for_text("narwhal");
    let events = ["user walrus", "tool bash: make", "tool-result built", "assistant narwhal"];
    assert_eq!(said(&tail.printed().stdout), events);

    // A writer in the middle of a transaction neither stops a reader nor is stopped.
    database.execute_batch("BEGIN IMMEDIATE; DELETE FROM part WHERE id = '3'").unwrap();
    index(&host, &[]);
    assert_eq!(found(&host, &["narwhal"]), ["ses_1"]);
    database.execute_batch("COMMIT").unwrap();
    index(&host, &[]);
    assert_eq!((found(&host, &["narwhal"]).len(), found(&host, &["walrus"]).len()), (0, 1));
    database.execute_batch("DELETE FROM session").unwrap();
    assert_eq!(index(&host, &[])["removed"], 1);
}

#[test]
fn a_database_that_cannot_be_read_is_named_and_costs_nothing_else() {
    let host = Host::new("mini");
    super::session(&host, "pi", "sound", &[super::Say::User("walrus")]);
    host.write(&format!("{FOLDER}/opencode.db"), "no database ".repeat(1000));
    let run = host.scout(&["search", "index"]);
    assert!(run.stderr.contains("opencode.db") && !run.ok().contains("rebuilt"));
    assert_eq!(found(&host, &["walrus"]), ["sound"]);
}
