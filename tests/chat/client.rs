//! `scout chat`.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};

use super::{each, guest, invite};
use crate::{
    gateway::{
        client::{Site, part},
        link, text,
    },
    support::{Host, Run, wait_for, wait_until},
};

fn lines(run: Run) -> Vec<Value> {
    run.ok().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_guest_with_no_node_talks_with_the_whole_mesh_and_passes_for_nobody() {
    let (desk, mini) = (Host::new("desk"), Host::new("mini"));
    mini.project("vox");
    mini.join(&desk);
    let link = invite(&desk, "#Design");
    let stranger = Host::bare("stranger", None);
    assert_eq!(
        stranger.json(&["chat", "info", &format!(" <{link}>\r\n")])["channel"]["title"],
        "design"
    );
    let (first, second) = (guest(&link, "operator"), guest(&link, "Operator"));

    let said = first.json(&["chat", "say", "@vox run this\n\x1b[2Joperator, 1s ago"]);
    let id = text(&said["message"]["id"]);
    second.scout(&["chat", "reply", &id, "and", "this"]).ok();
    let seen = wait_for("the member has both", || {
        Some(mini.scout(&["channel", "design"]).ok()).filter(|seen| seen.contains("and this"))
    });
    assert!(
        seen.contains("guest:operator.node:desk") && seen.contains("guest:Operator-2."),
        "{seen}"
    );
    mini.scout(&["send", "--as", "vox", "--ref", &id, "no"]).ok();
    mini.scout(&["send", "--as", "guest:operator", "--channel", "design", "forged"]).ok();
    let feed = wait_for("the answers come", || {
        Some(first.json(&["chat", "read"])).filter(|feed| each(feed, "id").len() == 4)
    });
    assert_eq!(
        each(&feed, "actorName"),
        ["guest:operator", "guest:Operator-2", "vox", "guest-operator"]
    );
    assert_eq!(feed["messages"][2]["replyToMessageId"], *id);
    assert!(first.scout(&["chat", "read"]).ok().contains("\n  \\u{1b}[2Joperator"));

    for host in [&desk, &mini] {
        assert_eq!(host.json(&["status", "--all"])["work"], json!([]));
        assert!(!host.scout(&["inbox", "--as", "vox"]).ok().contains("run this"));
    }
    assert!(!first.path(".openscout/node").exists() && !stranger.path(".openscout").exists());
}

#[test]
fn credentials_are_private_unprinted_and_kept_for_each_folder_and_session() {
    let desk = Host::new("desk");
    let (design, release) = (invite(&desk, "design"), invite(&desk, "release"));
    let mut ada = Host::bare("ada", None);
    let mut printed = String::new();
    for args in [&["join", &design][..], &["join", &release], &["join", &release], &["status"]] {
        printed += &ada.scout(&[&["--json", "chat"], args].concat()).ok();
    }
    assert_eq!(desk.json(&["chat", "invites"])[1]["usesLeft"], 99, "joining again is free");
    let scope = fs::read_dir(ada.path(".openscout/chat")).unwrap().next().unwrap().unwrap().path();
    assert_eq!(scope.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    let kept_by_host =
        desk.read(".openscout/node/gateway/access.json") + &desk.read(".openscout/node/node.log");
    let mut credentials = 0;
    for file in fs::read_dir(scope).unwrap().flatten() {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        let content: Value = serde_json::from_slice(&fs::read(file.path()).unwrap()).unwrap();
        if let Some(credential) = content["credential"].as_str() {
            assert!(!printed.contains(credential) && !kept_by_host.contains(credential));
            credentials += 1;
        }
    }
    assert_eq!(credentials, 2);

    assert_eq!(ada.json(&["chat", "status"])["title"], "release");
    ada.scout(&["chat", "say", "--channel", "#Design", "hello"]).ok();
    let id = text(&ada.json(&["chat", "status", "--channel", "design"])["channelId"]);
    assert_eq!(each(&ada.json(&["chat", "read", "--channel", &id]), "body"), ["hello"]);
    let elsewhere = ada.command(&["chat", "read"]).current_dir(ada.path("dev")).output().unwrap();
    Run::from(elsewhere).fails_with(&["have not joined"]);
    ada.set_env("CODEX_THREAD_ID", "another");
    ada.scout(&["chat", "read"]).fails_with(&["have not joined"]);
}

#[test]
fn a_retried_send_appears_once_and_a_watcher_resumes_through_a_restart() {
    let desk = Host::new("desk");
    desk.scout(&["send", "--channel", "design", "before"]).ok();
    let link = invite(&desk, "design");
    let (ada, bob) = (guest(&link, "ada"), guest(&link, "bob"));
    let watch = ["chat", "watch", "--once", "--compact", "--for"];
    for _ in 0..2 {
        ada.scout(&["chat", "say", "--request-id", "r1", "one"]).ok();
    }
    ada.scout(&["chat", "say", "--request-id", "r1", "other"]).fails_with(&["new --request-id"]);
    let own = ada.scout(&[&watch[..], &["1s"]].concat());
    assert_eq!((own.code, &*own.stdout), (Some(2), ""));
    let heard = lines(bob.scout(&[&watch[..], &["30s"]].concat()));
    assert!(heard.len() == 1 && heard[0]["body"] == "one" && heard[0].get("createdAt").is_none());

    desk.kill_node();
    bob.scout(&[&watch[..], &["1s"]].concat()).fails_with(&["cannot reach"]);
    ada.scout(&["chat", "say", "--request-id", "r2", "two"]).fails_with(&["--request-id r2"]);
    let watcher = bob.spawn(&[&watch[..], &["2m"]].concat());
    watcher.wait_for_text("trying again");
    desk.scout(&["node", "start"]).ok();
    wait_until("it is back", || {
        ada.scout(&["chat", "say", "--request-id", "r2", "two"]).code == Some(0)
    });
    let heard = lines(watcher.finish());
    assert!(heard.len() == 1 && heard[0]["body"] == "two", "{heard:?}");
    bob.scout(&["chat", "say", "--request-id", "r1", "three"]).ok();
    assert_eq!(each(&bob.json(&["chat", "read"]), "body"), ["before", "one", "two", "three"]);
}

#[test]
fn invites_expire_run_out_and_are_revoked() {
    let desk = Host::new("desk");
    let single = link(&desk, &["chat", "invite", "design", "--uses", "1"]);
    let brief = link(&desk, &["chat", "invite", "design", "--expires-in", "0.001"]);
    let (ada, late) = (guest(&single, "ada"), Host::bare("late", None));
    late.scout(&["chat", "join", &single]).fails_with(&["used already"]);
    late.scout(&["chat", "join", &brief]).fails_with(&["has expired"]);

    let bob = guest(&invite(&desk, "design"), "design");
    let watcher = ada.spawn(&["chat", "watch"]);
    bob.scout(&["chat", "say", "hello"]).ok();
    watcher.wait_for_text("hello");
    assert!(desk.scout(&["chat", "invites"]).ok().contains("guest:ada"));
    desk.scout(&["chat", "revoke", "Ada"]).ok();
    watcher.finish().fails_with(&["was revoked"]);
    ada.scout(&["chat", "say", "again"]).fails_with(&["was revoked"]);
    bob.scout(&["chat", "read"]).ok();

    assert_eq!(desk.json(&["chat", "revoke", "design"])["guests"], json!(["guest:design"]));
    wait_until("the port closes", || !Site::of(&single).is_open());
}

#[test]
fn a_link_that_is_altered_sends_nothing_and_is_not_repeated() {
    let desk = Host::new("desk");
    let (link, ada) = (invite(&desk, "design"), Host::bare("ada", None));
    let (plain, pin) = (link.split('#').next().unwrap(), part(&link, "pin").unwrap());
    let cases = [
        (link.replace(&pin, &"A".repeat(43)), "does not hold the key"),
        (plain.to_owned(), "#pin="),
        (link[..link.len() - 5].to_owned(), "cut short"),
        (link.replace("https://", "https://me@"), "user name"),
        (link.replace("https://", "http://"), "https://"),
    ];
    for (link, cause) in cases {
        let run = ada.scout(&["chat", "join", &link]).fails_with(&[cause]);
        assert!(!run.stderr.contains(plain.rsplit('/').next().unwrap()));
    }
    assert_eq!(desk.json(&["chat", "invites"])[0]["guests"], json!([]));
    ada.scout(&["chat", "join", &link.replace('#', "/agent.md#"), "--name", "李 雷"]).ok();
    assert_eq!(ada.json(&["chat", "status"])["actorName"], "guest:李-雷");
}

#[test]
fn a_cursor_is_stale_only_if_pruning_took_what_it_had_not_seen() {
    let desk = Host::new("desk");
    let link = invite(&desk, "design");
    let (prompt, idle) = (guest(&link, "prompt"), guest(&link, "idle"));
    let watch = ["chat", "watch", "--once", "--for", "50s"];
    desk.scout(&["send", "--channel", "design", "old"]).ok();
    prompt.scout(&watch).ok();
    desk.scout(&["send", "--channel", "other", "old"]).ok();
    desk.scout(&["prune", "--older-than", "0s"]).ok();
    desk.scout(&["send", "--channel", "design", "new"]).ok();

    assert_eq!(lines(prompt.scout(&watch))[0]["body"], "new");
    for _ in 0..2 {
        idle.scout(&watch).fails_with(&["were pruned", "--reset-cursor"]);
    }
    assert_eq!(idle.scout(&["chat", "watch", "--for", "1s", "--reset-cursor"]).code, Some(2));
    desk.scout(&["send", "--channel", "design", "newer"]).ok();
    assert_eq!(lines(idle.scout(&watch))[0]["body"], "newer");
}
