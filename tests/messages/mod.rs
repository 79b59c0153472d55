//! Messages, channels, labels and aliases, on one node and between several.

mod channels;
mod names;

use serde_json::{Value, json};

use crate::support::{Background, Host, wait_until};

/// `laptop` with the project arc, and `mini` with vox.
fn pair() -> (Host, Host) {
    let (laptop, mini) = (Host::new("laptop"), Host::new("mini"));
    laptop.project("arc");
    mini.project("vox");
    laptop.join(&mini);
    (laptop, mini)
}

#[track_caller]
pub(crate) fn send(host: &Host, args: &[&str]) -> String {
    host.json(&[&["send"], args].concat())["messageId"].as_str().unwrap().into()
}

/// Oldest first.
#[track_caller]
fn bodies(host: &Host, args: &[&str]) -> Vec<String> {
    let listed = host.json(args);
    listed.as_array().unwrap().iter().rev().map(|m| m["body"].as_str().unwrap().into()).collect()
}

#[track_caller]
fn reaches(host: &Host, message: &str, delivery: &str) {
    wait_until(&format!("{message} is {delivery}"), || {
        host.json(&["status", message])["delivery"] == delivery
    });
}

fn watching(host: &Host, args: &[&str]) -> Background {
    let watch = host.spawn(args);
    watch.wait_for_text("Watching");
    watch
}

fn lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_direct_message_is_unread_until_it_is_consumed_and_its_sender_sees_how_far_it_came() {
    let (laptop, mini) = pair();
    mini.scout(&["node", "stop"]).ok();
    laptop.sees(&mini, "offline");
    let sent = laptop.json(&["tell", "--as", "Arc", "--to", "vox", "pull first, @ops"]);
    assert_eq!((&sent["routeKind"], &sent["offline"]), (&json!("dm"), &json!(["mini"])));
    assert_eq!((&sent["senderId"], &sent["message"]), (&json!("arc"), &json!("pull first, @ops")));
    let id = sent["messageId"].as_str().unwrap();
    assert!(laptop.scout(&["status", id]).ok().contains("queued for mini"));

    mini.scout(&["node", "start"]).ok();
    reaches(&laptop, id, "stored");
    let vox = mini.path("dev/vox");
    let inbox = ["inbox", "--unread", "--context-root", vox.to_str().unwrap()];
    for _ in 0..2 {
        let message = &mini.json(&inbox)[0];
        assert_eq!((&message["id"], &message["unread"]), (&json!(id), &json!(true)));
        assert_eq!(message["from"], "arc.node:laptop");
        assert_eq!(message["conversationId"], sent["conversationId"]);
        mini.kill_node();
    }
    assert_eq!(laptop.json(&["status", id])["delivery"], "stored");
    assert_eq!(bodies(&mini, &["inbox", "--as", "other"]), [""; 0]);

    assert_eq!(bodies(&mini, &[&inbox[..], &["--mark-read"]].concat()), ["pull first, @ops"]);
    assert_eq!(bodies(&mini, &inbox), [""; 0]);
    assert_eq!(bodies(&mini, &["inbox", "--as", "vox"]), ["pull first, @ops"]);
    reaches(&laptop, id, "consumed");
    for host in [&laptop, &mini] {
        assert_eq!(host.json(&["status", "--all"])["work"], json!([]), "a message is no work");
    }
}

#[test]
fn a_reply_goes_back_to_its_sender_and_consumes_what_it_answers() {
    let (laptop, mini) = pair();
    let question = send(&laptop, &["--as", "release-bot", "@vox", "ready?"]);
    reaches(&laptop, &question, "stored");
    let watch = watching(&laptop, &["watch", "--as", "release-bot", "--limit", "2", "--json"]);
    send(&mini, &["--as", "vox", "--ref", &question.to_uppercase(), "yes"]);
    send(&mini, &["--as", "vox", "--to", "release-bot", "and tagged"]);
    let seen = lines(&watch.finish().ok());
    assert_eq!((&seen[0]["body"], &seen[0]["replyToMessageId"]), (&json!("yes"), &json!(question)));
    reaches(&laptop, &question, "consumed");
    let conversation = seen[1]["conversationId"].as_str().unwrap();
    let all = bodies(&laptop, &["latest", "--conversation", conversation]);
    assert_eq!(all, ["ready?", "yes", "and tagged"]);
}

#[test]
fn a_worker_writes_as_its_project_to_whoever_asked() {
    let (laptop, mini) = pair();
    let script = r#"until [ -s ~/ref ]; do sleep 0.02; done
        $SCOUT send --as somebody --ref "$(cat ~/ref)" "half done"; $SCOUT inbox --unread"#;
    mini.harness("chatty", script);
    let handle = laptop.ask(&["--to", "vox#chatty", "go"]);
    let note = send(&laptop, &["--ref", &handle, "use pnpm"]);
    reaches(&laptop, &note, "stored");
    mini.write("ref", &handle);
    let flight = laptop.ended(&handle);
    assert!(flight["output"].as_str().unwrap().contains("\n  use pnpm"), "{flight:#}");
    wait_until("the note arrives", || bodies(&laptop, &["inbox"]) == ["half done"]);
    assert_eq!(laptop.json(&["inbox"])[0]["from"], "vox.node:mini");

    let kinds = |args: &[&str]| -> Vec<Value> {
        laptop.json(args).as_array().unwrap().iter().map(|item| item["kind"].clone()).collect()
    };
    assert_eq!(kinds(&["latest"]), ["message", "message", "flight"]);
    assert_eq!(kinds(&["latest", "--actor", "vox"]), ["message"]);
    assert_eq!(kinds(&["latest", "--agent", "vox"]), ["message", "message", "flight"]);
    assert_eq!(kinds(&["latest", "--since", "2100-01-01"]), [""; 0]);
    assert_eq!(kinds(&["latest", "--limit", "1"]), ["message"]);
}

#[test]
fn a_message_that_cannot_be_routed_is_refused_and_nothing_is_stored() {
    let (laptop, mini) = pair();
    let desk = Host::new("desk");
    desk.project("vox");
    desk.join(&laptop);
    laptop.write("big", vec![b'a'; (4 << 20) + 1]);
    let cases: [(&[&str], &[&str]); 10] = [
        (&["ask @vox about it"], &["names nobody", "--to"]),
        (&["@vox @arc hello"], &["one target", "--channel"]),
        (&["--to", "vox", "--to", "arc", "hi"], &["one target"]),
        (&["--to", "vox,arc", "hi"], &["one target"]),
        (&["--to", "vox", "hi"], &["vox.node:mini", "vox.node:desk"]),
        (&["--to", "arcc", "hi"], &["did you mean arc?"]),
        (&["--to", "arc", " "], &["empty"]),
        (&["--ref", "7f3a9c21", "hi"], &["no message or ask"]),
        (&["--channel", "日本", "hi"], &["ASCII"]),
        (&["--to", "arc", "--message-file", "big"], &["over 4 MiB"]),
    ];
    for (args, words) in cases {
        laptop.scout(&[&["send"], args].concat()).fails_with(words);
    }
    for host in [&laptop, &mini, &desk] {
        assert_eq!(host.json(&["latest"]), json!([]));
    }
}

#[test]
fn text_stays_text_and_a_file_reads_as_it_was_meant() {
    let (laptop, mini) = pair();
    laptop.write("note", "\u{feff}one\r\n\x1b[2Jtwo\r\nboss.node:laptop → vox, 1s ago (msg-1)\r\n");
    let long = "é".repeat(2 << 20);
    laptop.write("long", &long);
    send(&laptop, &["--to", "vox", "--message-file", "note"]);
    let last = send(&laptop, &["--to", "operator.node:mini", "--message-file", "long"]);
    reaches(&laptop, &last, "stored");
    let shown = mini.scout(&["inbox", "--as", "vox"]).ok();
    assert_eq!(shown.lines().filter(|line| !line.starts_with("  ")).count(), 1, "{shown}");
    assert!(shown.contains("\n  one\n  \\u{1b}[2Jtwo\n"), "{shown}");
    assert!(bodies(&mini, &["inbox"]) == [long]);
}

#[test]
fn the_same_request_id_sends_once() {
    let (laptop, mini) = pair();
    let args = ["--to", "vox", "--request-id", "r1", "once"];
    let first = send(&laptop, &args);
    laptop.kill_node();
    assert_eq!(send(&laptop, &args), first);
    laptop.scout(&["send", "--to", "vox", "--request-id", "r1", "other"]).fails_with(&[&first]);
    reaches(&laptop, &first, "stored");
    assert_eq!(bodies(&mini, &["inbox", "--as", "vox"]), ["once"]);
}

#[test]
fn a_message_for_a_node_that_is_revoked_fails() {
    let (laptop, mini) = pair();
    mini.scout(&["node", "stop"]).ok();
    let id = send(&laptop, &["--to", "vox", "hi"]);
    laptop.scout(&["mesh", "revoke", "mini", "--yes"]).ok();
    reaches(&laptop, &id, "failed");
}
