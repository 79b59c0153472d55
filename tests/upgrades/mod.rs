//! The homes that each release wrote, which every later one must open.
//!
//! `VERSION.tar.gz` holds `laptop` and `mini` as [`writing`] left them. Their keys were made for it
//! and guard nothing.

mod archive;
#[cfg(target_os = "linux")]
mod writing;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    gateway::client::{Phone, Site},
    harnesses::fakes,
    support::{Host, Run, wait_until},
};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/upgrades");
/// Answers with the arguments that it was started with, which name the session that it resumes.
const TURN: &str = r#"
echo '{"type":"rate_limit_event","rate_limit_info":{"rateLimitType":"five_hour","utilization":0.42}}'
say live
result "$(tail -1 ~/starts | grep -o 'resume=.*' || echo fresh)" ',"usage":{"input_tokens":1000,"output_tokens":20}'"#;
/// Fields of a reply that are wording, or tell of the moment.
const NOT_STORED: [&str; 4] = ["summary", "next", "reachable", "generatedAt"];

/// What the writing release knew, beside what its homes hold.
#[derive(Default, Serialize, Deserialize)]
struct Notes {
    /// Refs and message ids, by the part that they play.
    handles: BTreeMap<String, String>,
    /// A host, a command and what it printed as JSON.
    replies: Vec<(String, Vec<String>, Value)>,
    /// The ids of `laptop`, `mini` and a revoked node.
    keys: [String; 3],
    /// Those on which the nodes listened.
    ports: Vec<u16>,
    phone: PhoneNotes,
}

#[derive(Default, Serialize, Deserialize)]
struct PhoneNotes {
    link: String,
    id: String,
    key: Vec<u8>,
}

#[test]
fn the_homes_of_every_release_open_and_their_work_goes_on() {
    assert!(this_release().exists(), "this release has no fixture; see CONTRIBUTING.md");
    for file in fs::read_dir(FOLDER).unwrap().map(|entry| entry.unwrap().path()) {
        if file.extension().is_some_and(|extension| extension == "gz") {
            eprintln!("opening {}", file.display());
            check(&file);
        }
    }
}

fn this_release() -> PathBuf {
    Path::new(FOLDER).join(concat!(env!("CARGO_PKG_VERSION"), ".tar.gz"))
}

fn check(fixture: &Path) {
    let hosts = archive::hosts();
    let notes = archive::unpack(fixture, &hosts);
    let [laptop, mini] = &hosts;
    fakes::claude(mini, TURN);
    let handle = |part: &str| &*notes.handles[part];

    // Without its peer, all that the laptop shows comes from its own home.
    same_replies(laptop, &notes);
    assert_eq!(laptop.flight(handle("unsent"))["state"], "queued");
    assert_eq!(laptop.json(&["status", handle("to mini")])["delivery"], "queued");
    same_replies(mini, &notes);
    laptop.sees(mini, "online");
    for (host, key) in hosts.iter().zip(&notes.keys) {
        assert_eq!((&host.id(), host.members().len()), (key, 1));
        assert_eq!(host.mesh()["revoked"][0]["id"], notes.keys[2]);
    }

    open_work_ends_once(laptop, mini, &notes);
    old_work_can_be_built_on(laptop, mini, &notes);
    others_keep_their_access(laptop, &notes);
    assert_eq!(laptop.scout(&["ask", "--to", "review", "new"]).ok(), "new\n");
    assert_eq!(mini.scout(&["ask", "--to", "arc#echo", "back"]).ok(), "back\n");
    for host in &hosts {
        host.scout(&["doctor", "--detail"]).ok();
    }
}

fn same_replies(host: &Host, notes: &Notes) {
    let replies: Vec<_> = notes.replies.iter().filter(|(name, ..)| *name == host.name).collect();
    assert!(!replies.is_empty());
    let changed = replies.into_iter().flat_map(|(_, args, then)| {
        let args: Vec<_> = args.iter().map(String::as_str).collect();
        changes(&host.json(&args), then, &args.join(" "))
    });
    assert_eq!(changed.collect::<Vec<_>>(), [""; 0], "on {}", host.name);
}

/// A later release may add fields.
fn changes(now: &Value, then: &Value, place: &str) -> Vec<String> {
    match (now, then) {
        (Value::Object(_), Value::Object(fields)) => (fields.iter())
            .filter(|(key, _)| !NOT_STORED.contains(&key.as_str()))
            .flat_map(|(key, then)| changes(&now[key], then, &format!("{place} .{key}")))
            .collect(),
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).flat_map(|(now, then)| changes(now, then, place)).collect()
        }
        _ if now == then => Vec::new(),
        _ => vec![format!("{place} was {then} and is {now}")],
    }
}

fn open_work_ends_once(laptop: &Host, mini: &Host, notes: &Notes) {
    for part in ["spooled", "in line", "unsent"] {
        let flight = laptop.ended(&notes.handles[part]);
        assert_eq!(flight["output"], format!("done {part}\n"), "{flight:#}");
    }
    assert_eq!(mini.read("runs"), "spooled\nin line\nunsent\n");
    for (from, to, part) in [(laptop, mini, "to mini"), (mini, laptop, "to laptop")] {
        let status = ["status", &notes.handles[part]];
        wait_until(part, || from.json(&status)["delivery"] == "stored");
        let inbox = to.json(&["inbox", "--as", "operator", "--unread"]);
        assert_eq!((&inbox[0]["body"], &inbox[1]), (&json!(part), &Value::Null));
    }
    // The hook goes on from its cursor.
    wait_until("the hook hears of the last", || laptop.read("heard").contains("done unsent"));
    let heard = laptop.read("heard");
    assert!(heard.contains("done spooled") && !heard.contains("fresh"), "{heard}");
}

fn old_work_can_be_built_on(laptop: &Host, mini: &Host, notes: &Notes) {
    let handle = |part: &str| &*notes.handles[part];
    let repeated = laptop.ask(&["--to", "vox#echo", "--request-id", "kept", "kept"]);
    assert_eq!(repeated, handle("repeatable"));
    let pruned = ["ask", "--to", "vox#echo", "--request-id", "pruned", "pruned"];
    laptop.scout(&pruned).fails_with(&["not done again"]);

    assert!(laptop.scout(&["tail", handle("completed")]).ok().contains("live"));
    let usage = mini.json(&["providers", "usage", "--cached"]).to_string();
    assert!(usage.contains(":1000") && usage.contains("five_hour"), "{usage}");
    let found = mini.json(&["search", "query", "zebra"]).to_string();
    assert!(found.contains(&handle("completed")["ref:".len()..]), "{found}");
    assert_eq!(laptop.scout(&["ask", "--to", "target:saved", "more"]).ok(), "resume=first\n");

    laptop.scout(&["apply", handle("changed")]).ok();
    assert_eq!(laptop.read("dev/arc/notes.txt"), "committed\nsent\nadded\n");
    let follow_up = laptop.ask(&["--ref", handle("changed"), "cat notes.txt"]);
    assert_eq!(laptop.ended(&follow_up)["output"], "committed\nsent\nadded\n");
    assert_eq!(laptop.scout(&["greet"]).ok(), "hello\n");
}

fn others_keep_their_access(laptop: &Host, notes: &Notes) {
    let mut phone = Phone::with_key(Site::of(&notes.phone.link), &notes.phone.key);
    phone.id.clone_from(&notes.phone.id);
    phone.sign_in();
    as_guest(laptop, &["say", "still here"]).ok();
    assert_eq!(laptop.json(&["channel", "design"])[0]["body"], "still here");
}

/// A guest's seat belongs to a folder, and this one is the same everywhere.
fn as_guest(host: &Host, args: &[&str]) -> Run {
    host.command(&["chat"]).args(args).current_dir("/").output().unwrap().into()
}
