//! Labels and aliases.

use serde_json::json;

use super::{bodies, pair, reaches, send, watching};
use crate::asks::GATED;

#[test]
fn a_label_groups_asks_on_both_nodes() {
    let (laptop, mini) = pair();
    mini.harness("gated", GATED);
    let done =
        laptop.ask(&["--to", "vox#echo", "--label", "Release, docs", "--label", "docs", "a"]);
    assert_eq!(laptop.ended(&done)["labels"], json!(["release", "docs"]));
    let open = laptop.ask(&["--to", "vox#gated", "--label", "release", "b"]);
    laptop.reaches(&open, "running");
    let watch = watching(&laptop, &["label", "watch", "release"]);
    laptop.ended(&laptop.ask(&["--to", "vox#echo", "unlabelled"]));
    for host in [&laptop, &mini] {
        let brief = host.json(&["label", "brief", "RELEASE"]);
        let refs =
            |key: &str| brief[key].as_array().unwrap().iter().map(|f| f["bindingRef"].clone());
        assert!(refs("activeFlights").eq([json!(open)]) && refs("recentFlights").eq([json!(done)]));
    }
    assert_eq!(laptop.scout(&["flight", "wait", &open, "--timeout", "0.1"]).code, Some(124));
    mini.write("go", "");
    assert_eq!(laptop.json(&["flight", "wait", &open])["state"], "completed");
    watch.wait_for_text(&format!("completed on mini ({open})"));
    assert!(watch.printed().stdout.lines().all(|line| line.contains(&open)));
    assert_eq!(laptop.json(&["label", "feed", "docs"])["events"].as_array().unwrap().len(), 1);
    assert_eq!(laptop.json(&["flight", "get", &done])["output"], "a");
    assert!(laptop.scout(&["status", "--label", "docs"]).ok().contains(&done[4..]));
}

#[test]
fn an_alias_reaches_its_agent_through_a_rename_and_is_never_overwritten_by_accident() {
    let (laptop, mini) = pair();
    let set = laptop.json(&["alias", "set", "Review", "--to", "vox#echo"]);
    assert_eq!(set["target"], json!({"kind": "agent", "address": "@vox.harness:echo.node:mini"}));
    mini.scout(&["mesh", "rename", "studio"]).ok();
    for to in ["review", "alias:REVIEW", "target:review", "⌖review"] {
        let flight = laptop.ended(&laptop.ask(&["--to", to, "hi"]));
        assert_eq!(
            (&flight["output"], &flight["executor"]["id"]),
            (&json!("hi"), &json!(mini.id()))
        );
    }
    reaches(&laptop, &send(&laptop, &["--to", "review", "note"]), "stored");
    assert_eq!(bodies(&mini, &["inbox", "--as", "vox"]), ["note"]);

    let alias = |args: &[&str]| laptop.scout(&[&["alias"], args].concat());
    alias(&["set", "review", "--to", "arc"]).fails_with(&["already points to", "repoint"]);
    alias(&["set", "vox", "--to", "arc"]).fails_with(&["an agent is named vox"]);
    alias(&["set", "other", "--to", "nobody"]).fails_with(&["no agent is named nobody"]);
    alias(&["repoint", "other", "--to", "arc"]).fails_with(&["no alias is named other"]);
    alias(&["repoint", "review", "--to", "arc", "--if-revision", "7"]).fails_with(&["revision 1"]);
    alias(&["repoint", "review", "--to", "arc", "--if-revision", "1"]).ok();
    assert!(alias(&["resolve", "review"]).ok().contains("@arc.node:laptop"));
    alias(&["unset", "review"]).ok();
    alias(&["set", "brief", "--to", "arc", "--expires-in", "0"]).ok();
    assert_eq!(laptop.json(&["alias", "list"]), json!([]));
    let all = laptop.json(&["alias", "list", "--include-inactive"]);
    assert_eq!((&all[0]["state"], &all[1]["state"]), (&json!("expired"), &json!("unset")));
    laptop.scout(&["ask", "--to", "brief", "hi"]).fails_with(&["no agent is named brief"]);
}

#[test]
fn a_saved_handle_continues_its_session_on_another_node() {
    let (laptop, _mini) = pair();
    let first = laptop.ask(&["--to", "vox#echo", "one"]);
    laptop.scout(&["alias", "set", "migration", "--to", &first]).ok();
    laptop.kill_node();
    let second = laptop.ended(&laptop.ask(&["--to", "target:migration", "two"]));
    assert_eq!(second["sessionId"], laptop.ended(&first)["sessionId"]);
    laptop.scout(&["ask", "--to", "migration#codex", "hi"]).fails_with(&["names a session"]);
}
