//! Uses two nodes until their homes hold some of everything, and stops them with work under way.

use std::{env, fs, os::unix::fs::PermissionsExt};

use serde_json::json;

use super::{Notes, PhoneNotes, TURN, archive, as_guest, check, this_release};
use crate::{
    asks::GATED,
    faults::fake_time,
    gateway::{
        admit,
        client::{Phone, Site},
        link,
    },
    harnesses::fakes,
    messages::send,
    support::{Host, is_running, wait_until},
};

#[test]
#[ignore = "needs libfaketime"]
fn this_release_opens_the_homes_that_it_writes() {
    let mut hosts = archive::hosts();
    for host in &mut hosts {
        // So that no queued ask, device or guest expires before the fixture is read.
        fake_time(host);
        host.set_env("FAKETIME", "+50y");
        // Leaves git's sample hooks out.
        host.set_env("GIT_TEMPLATE_DIR", "");
        host.keep_to_loopback();
        host.set_up();
    }
    let ([laptop, mini], mut notes) = (&hosts, Notes::default());
    settle_in(laptop, mini, &mut notes);
    ask(laptop, mini, &mut notes);
    talk(laptop, mini, &mut notes);
    let_others_in(laptop, &mut notes);
    record_replies(laptop, mini, &mut notes);
    leave_work_open(laptop, mini, &mut notes);

    let draft = tempfile::NamedTempFile::new().unwrap();
    archive::pack(&hosts, &notes, draft.path());
    drop(hosts);
    if env::var_os("SCOUT_UPDATE").is_some() {
        fs::write(this_release(), fs::read(draft.path()).unwrap()).unwrap();
    }
    check(draft.path());
}

fn settle_in(laptop: &Host, mini: &Host, notes: &mut Notes) {
    let arc = laptop.project("arc");
    laptop.write("dev/arc/notes.txt", "committed\n");
    laptop.git(&arc, &["add", "."]);
    laptop.git(&arc, &["commit", "-qm", "Start"]);
    laptop.write("dev/arc/notes.txt", "committed\nsent\n");
    laptop.configure("[hook.log]\ncommand = [\"sh\", \"-c\", \"cat >> ~/heard\"]");
    laptop.configure("[profile.quick]\nharness = \"echo\"");
    let manifest = json!({"api": 1, "command": "run", "version": "1.0.0"});
    laptop.write("bin/greet/extension.json", manifest.to_string());
    let run = laptop.write("bin/greet/run", "#!/bin/sh\necho hello\n");
    fs::set_permissions(run, fs::Permissions::from_mode(0o755)).unwrap();
    laptop.scout(&["extensions", "install", "greet", "bin/greet"]).ok();

    mini.project("vox");
    mini.configure("[workers]\nmax = 1");
    for (name, body) in [("gated", GATED), ("sh", r#"eval "$(cat)""#)] {
        let command = json!(["sh", "-c", body]);
        mini.configure(&format!("[harness.{name}]\nkind = \"command\"\ncommand = {command}"));
    }
    fakes::claude(mini, TURN);

    laptop.join(mini);
    let stolen = Host::new("stolen");
    stolen.join(mini);
    laptop.sees(&stolen, "online");
    notes.keys = [laptop, mini, &stolen].map(Host::id);
    laptop.scout(&["mesh", "revoke", "stolen", "--yes"]).ok();
    wait_until("mini hears of it", || mini.members() == ["laptop"]);
    for host in [laptop, mini] {
        let saved = host.read(".openscout/node/addresses.json");
        let saved: serde_json::Value = serde_json::from_str(&saved).unwrap();
        notes.ports.push(saved["port"].as_u64().unwrap() as u16);
    }
    laptop.scout(&["mesh", "add-address", "mini", &format!("127.0.0.1:{}", notes.ports[1])]).ok();
}

fn ask(laptop: &Host, mini: &Host, notes: &mut Notes) {
    laptop.scout(&["ask", "--to", "vox#echo", "--request-id", "pruned", "pruned"]).ok();
    wait_until("it is pruned", || laptop.json(&["prune", "--older-than", "0s"])["flights"] == 1);

    let in_arc = ["--project", "dev/arc", "--on", "mini", "--harness", "sh"];
    let asks: [(&str, &[&str], &str); 6] = [
        ("completed", &["--to", "vox#claude", "--label", "release", "a zebra, café"], "completed"),
        ("failed", &["--to", "vox#sh", "--label", "release", "echo broken >&2; exit 3"], "failed"),
        ("long", &["--to", "vox#sh", "yes | head -n 40000"], "completed"),
        ("repeatable", &["--to", "vox#echo", "--request-id", "kept", "kept"], "completed"),
        ("local", &["--to", "arc#echo", "here"], "completed"),
        ("changed", &[&in_arc[..], &["echo added | tee -a notes.txt"]].concat(), "completed"),
    ];
    for (part, args, state) in asks {
        let handle = laptop.ask(args);
        assert_eq!(laptop.ended(&handle)["state"], state, "{part}");
        notes.handles.insert(part.into(), handle);
    }
    let cancelled = laptop.ask(&["--to", "vox#sh", "sleep 600"]);
    laptop.reaches(&cancelled, "running");
    laptop.scout(&["cancel", &cancelled]).ok();
    assert_eq!(laptop.ended(&cancelled)["state"], "cancelled");
    notes.handles.insert("cancelled".into(), cancelled);

    laptop.scout(&["alias", "set", "review", "--to", "vox#echo"]).ok();
    laptop.scout(&["alias", "set", "saved", "--to", &notes.handles["completed"]]).ok();
    mini.scout(&["search", "index"]).ok();
}

fn talk(laptop: &Host, mini: &Host, notes: &mut Notes) {
    let read = send(laptop, &["--as", "arc", "--to", "vox", "read"]);
    wait_until("it arrives", || laptop.json(&["status", &read])["delivery"] == "stored");
    let answer = send(mini, &["--as", "vox", "--ref", &read, "answer"]);
    let unread = send(laptop, &["--as", "arc", "--to", "vox", "unread"]);
    let seen = send(mini, &["--channel", "ops", "seen"]);
    mini.scout(&["channel", "ops", "--as", "vox", "--unread", "--mark-read"]).ok();
    let unseen = send(laptop, &["--channel", "ops", "unseen"]);
    let sent = [
        (laptop, "read", read, "consumed"),
        (mini, "answer", answer, "stored"),
        (laptop, "unread", unread, "stored"),
        (mini, "seen", seen, "stored"),
        (laptop, "unseen", unseen, "stored"),
    ];
    for (from, part, id, delivery) in sent {
        wait_until(part, || from.json(&["status", &id])["delivery"] == delivery);
        notes.handles.insert(part.into(), id);
    }
}

fn let_others_in(laptop: &Host, notes: &mut Notes) {
    let (pairing, key) = (link(laptop, &["pair"]), Phone::new_key());
    let id = admit(laptop, Phone::with_key(Site::of(&pairing), &key), &pairing, "phone").id;
    let room = link(laptop, &["chat", "invite", "design"]);
    as_guest(laptop, &["join", &room, "--name", "guest"]).ok();
    let port = |link| Site::of(link).authority.parse::<std::net::SocketAddr>().unwrap().port();
    notes.ports.extend([port(&pairing), port(&room)]);
    notes.phone = PhoneNotes { link: pairing, id, key };
}

/// Only of what the open work does not change.
fn record_replies(laptop: &Host, mini: &Host, notes: &mut Notes) {
    let mut record = |host: &Host, args: &[&str]| {
        let words = args.iter().map(|&word| word.into()).collect();
        notes.replies.push((host.name.clone(), words, host.json(args)));
    };
    for host in [laptop, mini] {
        for (_, handle) in notes.handles.iter().filter(|(part, _)| *part != "local") {
            record(host, &[if handle.starts_with("ref:") { "wait" } else { "status" }, handle]);
        }
        record(host, &["label", "brief", "release"]);
        record(host, &["channel", "ops"]);
    }
    record(laptop, &["wait", &notes.handles["local"]]);
    record(laptop, &["diff", &notes.handles["changed"]]);
    record(laptop, &["inbox", "--as", "arc"]);
    record(laptop, &["alias", "list"]);
    record(laptop, &["config", "get", "profile.quick.harness"]);
    record(laptop, &["pair", "list"]);
    record(laptop, &["chat", "invites"]);
    record(mini, &["inbox", "--as", "vox", "--unread"]);
    record(mini, &["channel", "ops", "--as", "vox", "--unread"]);
    record(mini, &["config", "get", "workers.max"]);
}

/// A result that only the spool has, an ask that waits for a worker, and something in each outbox.
fn leave_work_open(laptop: &Host, mini: &Host, notes: &mut Notes) {
    let mut note = |part: &str, handle| notes.handles.insert(part.into(), handle);
    mini.scout(&["down", "--all"]).ok();
    let spooled = laptop.ask(&["--to", "vox#gated", "spooled"]);
    wait_until("the run starts", || mini.read("runs") == "spooled\n");
    let supervisor = mini.json(&["ps"])[0]["pid"].as_u64().unwrap();
    let in_line = laptop.ask(&["--to", "vox#gated", "in line"]);
    wait_until("it arrives", || {
        laptop.flight(&in_line)["summary"].to_string().contains("free worker")
    });
    note("spooled", spooled);
    note("in line", in_line);

    laptop.scout(&["node", "stop"]).ok();
    note("to laptop", send(mini, &["--to", "operator.node:laptop", "to laptop"]));
    mini.scout(&["node", "stop"]).ok();
    mini.write("go", "");
    wait_until("the supervisor has left", || !is_running(supervisor));
    note("unsent", laptop.ask(&["--to", "vox#gated", "unsent"]));
    note("to mini", send(laptop, &["--to", "operator.node:mini", "to mini"]));
    laptop.scout(&["node", "stop"]).ok();
}
