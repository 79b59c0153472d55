//! Keeping the index up to date.

use std::{
    fs,
    os::unix::fs::{FileExt, PermissionsExt},
    time::{Duration, SystemTime},
};

use rusqlite::Connection;
use scout_node::api::SearchProgressRequest;

use super::{Say::*, append, found, hits, index, rewrite, session};
use crate::support::{Host, Run, wait_until};

const INDEX: &str = ".openscout/node/search/index.db";

fn is_on_disk(host: &Host, text: &str) -> bool {
    let files = fs::read_dir(host.path(INDEX).parent().unwrap()).unwrap();
    let mut contents = files.map(|file| fs::read(file.unwrap().path()).unwrap());
    contents.any(|bytes| bytes.windows(text.len()).any(|word| word == text.as_bytes()))
}

#[test]
fn the_index_follows_files_that_grow_shrink_change_and_go() {
    let host = Host::new("mini");
    let mut writer = session(&host, "claude", "one", &[User("walrus")]);
    host.scout(&["search", "query", "walrus"])
        .fails_with(&["no search index", "scout search index"]);
    assert!(host.scout(&["search", "status"]).ok().contains("no search index"));
    assert_eq!(index(&host, &[])["indexed"], 1);
    assert_eq!(index(&host, &[])["unchanged"], 1);
    assert_eq!(host.json(&["search", "status"])["nodes"][0]["transcripts"]["claude"], 1);
    for file in fs::read_dir(host.path(INDEX).parent().unwrap()).unwrap() {
        assert_eq!(file.unwrap().metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }

    let line = writer.say(Assistant("narwhal"));
    append(&host, &writer, &line[..line.len() - 9]);
    assert_eq!(index(&host, &[])["bytes"], 0);
    append(&host, &writer, &line[line.len() - 9..]);
    assert_eq!(found(&host, &["narwhal"]).len(), 0, "indexing is explicit");
    assert_eq!(index(&host, &[])["bytes"], "narwhal".len());
    assert_eq!(found(&host, &["narwhal"]), ["one"]);

    let mut before = "walrus";
    for word in ["orca", "seal", "manatee manatee manatee"] {
        rewrite(&host, &mut writer, &[User(word)]);
        index(&host, &[]);
        assert_eq!((found(&host, &[before]).len(), found(&host, &[word]).len()), (0, 1));
        before = word;
    }
    fs::remove_file(host.path(&writer.file())).unwrap();
    assert_eq!(index(&host, &[])["removed"], 1);
    assert_eq!(found(&host, &[before]).len(), 0);
}

#[test]
fn what_the_scope_leaves_out_is_counted_and_can_be_added() {
    let host = Host::new("mini");
    let old = session(&host, "codex", "old", &[User("walrus")]);
    let last_week = SystemTime::now() - Duration::from_secs(7 * 24 * 3600);
    fs::File::open(host.path(&old.file())).unwrap().set_modified(last_week).unwrap();
    session(&host, "pi", "new", &[User("walrus")]);
    assert_eq!(index(&host, &["--harness", "claude", "--source", "sessions"])["leftOut"], 2);
    assert_eq!(index(&host, &[])["leftOut"], 1);
    assert!(host.scout(&["search", "query", "walrus"]).ok().contains("1 left out"));
    assert_eq!(index(&host, &["--days", "8"])["indexed"], 1);
    assert_eq!(index(&host, &[])["unchanged"], 2);
    index(&host, &["--force", "--all", "--limit", "1"]);
    assert_eq!(found(&host, &["walrus"]), ["new"]);
}

#[test]
fn transcripts_are_found_where_the_config_or_the_shell_moves_them() {
    let host = Host::new("mini");
    session(&host, "claude", "configured", &[User("walrus")]);
    session(&host, "codex", "exported", &[User("narwhal")]);
    let (work, other) = (host.path("work claude"), host.path("other"));
    fs::rename(host.path(".claude"), &work).unwrap();
    fs::rename(host.path(".codex"), &other).unwrap();
    host.configure(&format!("[harness.claude]\nenv = {{ CLAUDE_CONFIG_DIR = {work:?} }}"));
    Run::from(host.command(&["search", "index"]).env("CODEX_HOME", &other).output().unwrap()).ok();
    index(&host, &[]);
    assert_eq!(super::tail_once(&host, &[]), ["user walrus"]);
    for (word, command) in [
        ("walrus", format!("CLAUDE_CONFIG_DIR='{}' claude --resume configured", work.display())),
        ("narwhal", format!("CODEX_HOME={} codex resume exported", other.display())),
    ] {
        let cwd = host.path("dev/vox");
        assert_eq!(hits(&host, &[word])[0]["resume"], format!("cd {} && {command}", cwd.display()));
    }
}

#[test]
fn a_pruned_ask_leaves_no_trace_in_the_index() {
    let host = Host::new("mini");
    host.project("vox");
    session(&host, "pi", "kept", &[User("walrus")]);
    host.scout(&["ask", "--to", "vox#echo", "xylograph"]).ok();
    index(&host, &[]);
    assert!(found(&host, &["xylograph"]).len() == 1 && is_on_disk(&host, "ylograph"));
    assert_eq!(host.json(&["prune", "--older-than", "0s"])["flights"], 1);
    assert!(found(&host, &["xylograph"]).is_empty() && !is_on_disk(&host, "ylograph"));
    assert_eq!(found(&host, &["walrus"]), ["kept"]);
}

#[test]
fn a_secret_that_is_deleted_or_edited_out_leaves_no_trace_in_the_index() {
    let host = Host::new("mini");
    let deleted = session(&host, "pi", "deleted", &[Output("xylograph")]);
    let mut edited = session(&host, "pi", "edited", &[Output("quagmir")]);
    index(&host, &[]);
    assert!(is_on_disk(&host, "ylograph") && is_on_disk(&host, "uagmir"));
    fs::remove_file(host.path(&deleted.file())).unwrap();
    index(&host, &[]);
    assert!(!is_on_disk(&host, "ylograph"));
    rewrite(&host, &mut edited, &[Output("redacted")]);
    index(&host, &[]);
    assert!(!is_on_disk(&host, "uagmir"));
}

#[test]
fn a_damaged_or_outdated_index_is_rebuilt() {
    let host = Host::new("mini");
    session(&host, "pi", "one", &[User("walrus")]);
    index(&host, &[]);
    let sql = |sql| Connection::open(host.path(INDEX)).unwrap().execute_batch(sql).unwrap();
    let overwrite = |at| {
        let file = fs::File::options().write(true).open(host.path(INDEX)).unwrap();
        file.write_all_at(&[7; 20_000], at).unwrap();
    };
    let faults: [&dyn Fn(); 4] =
        [&|| overwrite(0), &|| overwrite(8192), &|| sql("PRAGMA user_version = 99"), &|| {
            sql("DELETE FROM texts")
        }];
    for fault in faults {
        fault();
        host.scout(&["search", "query", "walrus"]).fails_with(&["damaged", "scout search index"]);
        assert_eq!(index(&host, &[])["rebuilt"], true);
        assert_eq!(found(&host, &["walrus"]), ["one"]);
    }
    overwrite(0);
    assert_eq!(index(&host, &[])["rebuilt"], true);
}

#[test]
fn a_run_that_is_killed_goes_on_from_where_it_was_and_the_node_answers_meanwhile() {
    const FILES: usize = 8;
    let host = Host::new("mini");
    let filler = "some filler to read ".repeat(5);
    for number in 0..FILES {
        session(&host, "pi", &format!("s{number}"), &[Assistant(&filler); 5000]);
    }
    let committed = || {
        let status = host.json(&["search", "status"]);
        status["nodes"][0]["transcripts"]["pi"].as_u64().unwrap_or(0)
    };
    let run = host.spawn(&["search", "index"]);
    wait_until("some are committed", || committed() > 0);
    drop(run);
    wait_until("the run has stopped", || host.call(&SearchProgressRequest {}).is_none());
    let again = index(&host, &[]);
    assert!(again["bytes"].as_u64().unwrap() < (FILES * 5000 * filler.len()) as u64, "{again}");
    let index = Connection::open(host.path(INDEX)).unwrap();
    let count = "SELECT count(*) FROM words WHERE words MATCH 'filler'";
    assert_eq!(index.query_row(count, [], |row| row.get(0)), Ok(FILES * 5000));

    let results = host.json(&["search", "query", "filler", "--limit", "2"]);
    assert_eq!(results["hits"].as_array().unwrap().len(), 2);
    assert_eq!(results["nodes"][0]["newestOnly"], true);
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "needs util-linux's script"]
fn a_terminal_gets_a_progress_bar_and_a_pipe_none() {
    let host = Host::new("mini");
    session(&host, "pi", "one", &[Assistant("some filler to read"); 40_000]);
    let command = format!("'{}' search index", env!("CARGO_BIN_EXE_scout"));
    let script = host.program("script").args(["-qec", &command, "/dev/null"]).output();
    let shown = Run::from(script.unwrap()).ok();
    assert!(shown.contains("\rIndexing [#") && shown.contains("indexed 1 transcript"), "{shown:?}");
    assert_eq!(host.scout(&["search", "index", "--force"]).stderr, "");
}
