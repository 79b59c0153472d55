//! Queries, on one node and on several.

use std::fs;

use scout_broker::search::Query;
use scout_node::api::SearchRequest;

use super::{Say::*, found, hits, index, rewrite, session};
use crate::support::{Host, Run};

#[test]
fn hits_are_ranked_sessions_with_a_snippet() {
    let host = Host::new("mini");
    let padding = "line of a log ".repeat(300);
    session(&host, "claude", "asked", &[User("Why do the flaky tests fail?"), User("flaky tests")]);
    session(&host, "codex", "apart", &[User("The tests pass but the network is flaky")]);
    session(&host, "pi", "logged", &[Output(&format!("{padding}one flaky test {padding}"))]);
    let mut old = session(&host, "pi", "old", &[]);
    old.at -= 5 * 3_600_000;
    rewrite(&host, &mut old, &[User("only flaky")]);
    index(&host, &[]);
    assert_eq!(found(&host, &["flaky", "test"]), ["asked", "apart", "logged"]);
    assert_eq!(found(&host, &["\"FLAKY tests\""]), ["asked", "logged"]);
    assert_eq!(found(&host, &["flaky test", "--limit", "1"]), ["asked"]);
    assert_eq!(found(&host, &["flaky", "--harness", "Codex", "--project", "vox"]), ["apart"]);
    assert_eq!(found(&host, &["flaky", "--project", "other"]).len(), 0);
    host.scout(&["search", "query", "flaky", "--harness", "claud"]).fails_with(&["mean claude"]);
    host.scout(&["search", "query", "flaky", "--project", "./nope"]).fails_with(&["no folder"]);
    assert_eq!(found(&host, &["only", "--hours", "4"]).len(), 0);
    assert_eq!(found(&host, &["only", "--days", "1"]), ["old"]);
    let snippet = hits(&host, &["one flaky"])[0]["snippet"].as_str().unwrap().to_owned();
    assert!(snippet.starts_with('…') && snippet.contains("log one flaky test line"), "{snippet}");
    assert!(snippet.len() < 240);
}

#[test]
fn any_text_is_a_query() {
    let host = Host::new("mini");
    let texts = [
        ("cjk", "请修复数据库连接的问题 데이터베이스를", "数据库"),
        ("korean", "연결을 고쳐", "연결"),
        ("accents", "Le Café de Zoë", "cafe\u{301} ZOE"),
        ("operators", "NOT this AND that NEAR(y) col:umn", "NOT AND NEAR( col:umn* ^\""),
        ("code", "\u{1b}[31mfailed\u{1b}[0m in parse_header()\0 -x", "failed\0parse_header() -x"),
    ];
    for (id, text, _) in texts {
        session(&host, "claude", id, &[User(text)]);
    }
    index(&host, &[]);
    let ask = |text: &str| {
        let query = Query { text: text.into(), ..Query::default() };
        host.call(&SearchRequest { query, on: None })
    };
    for (id, _, typed) in texts {
        let ids: Vec<_> = ask(typed).hits.into_iter().map(|hit| hit.value.session_id).collect();
        assert_eq!(ids, [id]);
    }
    assert_eq!(ask("数据库").hits[0].value.snippet, texts[0].1);
    for nothing in
        ["", " ", "\"", "*", "\0", "'; DROP TABLE words; --", "据数", &"x".repeat(1 << 20)]
    {
        assert_eq!(ask(nothing).hits.len(), 0);
    }
    let long = ask(&"café ".repeat(100_000));
    assert!(long.hits.len() == 1 && long.searched.nodes[0].value.shortened);
    assert_eq!(found(&host, &["--", "-x"]), ["code"]);
}

#[test]
fn the_command_of_a_hit_survives_any_folder_name() {
    let host = Host::new("mini");
    let dir = host.path("dev/it's a $(touch oops); \"folder\"");
    fs::create_dir(&dir).unwrap();
    let mut writer = session(&host, "claude", "a b'c", &[]);
    writer.cwd = dir.to_str().unwrap().into();
    rewrite(&host, &mut writer, &[User("walrus")]);
    host.script("claude", r#"printf '%s|' "$PWD" "$@""#);
    index(&host, &[]);
    let shown = host.scout(&["search", "query", "walrus"]).ok();
    let command = shown.lines().find_map(|line| line.strip_prefix("  $ ")).unwrap();
    let run = Run::from(host.program("sh").args(["-c", command]).output().unwrap());
    assert_eq!(run.ok(), format!("{}|--resume|a b'c|", dir.display()));
}

#[test]
fn members_are_searched_where_their_data_lies_and_the_silent_are_named() {
    let [laptop, mini, tower] = ["laptop", "mini", "tower"].map(Host::new);
    mini.project("vox");
    mini.harness("shout", "cat >/dev/null; echo narwhal");
    mini.join(&laptop);
    tower.join(&laptop);
    session(&laptop, "pi", "near", &[Output("walrus")]);
    session(&mini, "claude", "far", &[User("walrus")]);
    let handle = laptop.ask(&["--to", "vox.harness:shout.node:mini", "about an orca"]);
    laptop.ended(&handle);
    index(&laptop, &[]);
    assert_eq!(index(&laptop, &["--on", "mini"])["asks"], 1);

    assert_eq!(found(&laptop, &["walrus"]), ["near"]);
    assert_eq!(found(&laptop, &["walrus", "--on", "Mini"]), ["far"]);
    assert_eq!(found(&laptop, &["walrus", "--on", "all"]), ["far", "near"]);
    assert_eq!(found(&laptop, &["walrus", "--on", "mini, laptop,mini"]), ["far", "near"]);
    for word in ["orca", "narwhal"] {
        let hits = hits(&laptop, &[word, "--on", "all"]);
        assert_eq!(hits.len(), 1, "{hits:#?}");
        assert_eq!(hits[0]["resume"], format!("scout ask --ref {handle}"));
    }
    let run = laptop.scout(&["search", "query", "walrus", "--on", "all"]);
    assert!(run.stderr.contains("tower: there is no search index"), "{run:#?}");
    assert!(run.stderr.contains("`scout search index --on tower`"), "{run:#?}");
    assert!(run.ok().contains("mini$ cd "));

    mini.scout(&["node", "stop"]).ok();
    laptop.sees(&mini, "offline");
    let run = laptop.scout(&["search", "query", "walrus", "--on", "all"]);
    assert!(run.stderr.contains("mini cannot be reached") && run.ok().contains("walrus"));
    laptop.scout(&["search", "query", "x", "--on", "mini"]).fails_with(&["cannot be reached"]);
    laptop.scout(&["search", "query", "x", "--on", "mnii"]).fails_with(&["did you mean mini?"]);
}

#[test]
fn a_worker_may_search() {
    let host = Host::new("mini");
    host.project("vox");
    session(&host, "pi", "one", &[User("walrus")]);
    host.harness("seek", r#""$SCOUT" search index >/dev/null && "$SCOUT" search query walrus"#);
    assert!(host.scout(&["ask", "--to", "vox#seek", "go"]).ok().contains("user: walrus"));
}
