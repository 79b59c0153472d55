//! Sessions that the user started: presence, mail and wakes.

use std::time::{Duration, Instant};

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{
    agent::{Agent, Inbox},
    host, live_sessions, text, wakeable_session,
};
use crate::support::{Host, is_running, signal, wait_for, wait_until};

fn send(host: &Host, to: &str, body: &str) -> String {
    text(&host.json(&["send", "--to", to, body])["messageId"]).to_owned()
}

fn unread(agent: &mut Agent) -> Vec<Value> {
    let inbox = agent.call("messages_inbox", json!({}));
    inbox["messages"].as_array().unwrap().iter().map(|message| message["body"].clone()).collect()
}

#[track_caller]
fn reaches(host: &Host, message: &str, delivery: &str) {
    let request = scout_node::api::MessageRequest { id: message.into() };
    wait_until(delivery, || json!(host.call(&request).delivery) == delivery);
}

#[test]
fn a_session_is_listed_everywhere_until_its_parent_is_killed() {
    let (laptop, mini) = (host("laptop"), host("mini"));
    mini.join(&laptop);
    // The test still holds the input open once this parent is dead.
    let parent = laptop.script("parent", "exec 3<&0; $SCOUT mcp <&3 & echo $! >~/pid; wait");
    let mut agent = Agent::of(&laptop, laptop.program(parent), "tester");
    let name = agent.listed(&mini);
    assert!(name.starts_with("vox-") && mini.scout(&["who"]).ok().contains("cannot be woken"));
    mini.scout(&["ask", "--to", &name, "hello"])
        .fails_with(&[&format!("scout send --to {name}"), "scout ask --to vox.node:laptop"]);

    laptop.scout(&["node", "restart"]).ok();
    assert_eq!(agent.listed(&mini), name);

    signal(agent.process.id().into(), Signal::KILL);
    let (killed, server) = (Instant::now(), laptop.read("pid").trim().parse().unwrap());
    wait_until("it is gone", || !is_running(server) && live_sessions(&mini).is_empty());
    assert!(killed.elapsed() < Duration::from_secs(5));
}

#[test]
fn the_end_of_the_input_ends_the_server_in_mid_wait_and_a_stopped_node_stays_stopped() {
    let host = host("mini");
    let mut agent = Agent::start(&host, &["mcp"]);
    let ask = json!({"to": "vox#gated", "body": "x", "wait": true});
    agent.begin("tools/call", json!({"name": "ask", "arguments": ask}));
    wait_until("it runs", || host.json(&["status", "--all"])["work"] != json!([]));
    let mut other = Agent::start(&host, &["mcp"]);
    other.listed(&host);

    let (closed, _) = (Instant::now(), agent.process.stdin.take().map(drop));
    wait_until("it is gone", || live_sessions(&host).len() == 1);
    assert!(closed.elapsed() < Duration::from_secs(5) && agent.process.wait().unwrap().success());

    host.scout(&["node", "stop"]).ok();
    std::thread::sleep(Duration::from_millis(2500));
    assert_eq!(host.node_pid(), None);
}

#[test]
fn messages_wake_once_in_order_and_the_reply_comes_back() {
    let (laptop, mini) = (host("laptop"), host("mini"));
    mini.join(&laptop);
    let inbox = Inbox::open(&laptop, "inbox");
    let mut claude = inbox.session(&laptop);
    let name = text(&wakeable_session(&mini)["address"]).to_owned();

    let first = send(&mini, &name, "one");
    mini.scout(&["broadcast", "for everyone"]).ok();
    send(&mini, &name, "two");
    reaches(&mini, &send(&mini, "vox.node:laptop", "three"), "consumed");
    laptop.kill_node();
    let last = send(&mini, &name, "four");
    assert_eq!(inbox.wakes_until("four"), ["one", "two", "three", "four"]);
    assert!(
        inbox.wakes()[0].starts_with(&format!("Scout: message from operator.node:mini ({first})"))
    );
    reaches(&mini, &last, "consumed");
    assert!(unread(&mut claude).is_empty());
    let posts = claude.call("messages_channel", json!({"channel": "shared"}));
    assert_eq!(posts["messages"][0]["body"], "for everyone");

    assert_eq!(claude.call("current_reply_context", json!({}))["context"]["messageId"], last);
    let reply = claude.call("messages_reply", json!({"body": "done"}));
    assert!(reply["senderId"] == name && reply["to"] == "operator.node:mini", "{reply:#}");
    reaches(&laptop, text(&reply["messageId"]), "stored");
    assert_eq!(claude.call("current_reply_context", json!({}))["active"], false);
}

#[test]
fn a_guest_wakes_nobody_even_by_answering_the_session_or_naming_it() {
    let host = host("mini");
    let inbox = Inbox::open(&host, "inbox");
    let _claude = inbox.session(&host);
    let name = text(&wakeable_session(&host)["address"]).to_owned();
    let said = host.json(&["send", "--as", &name, "--channel", "design", "hello"]);
    let guest = Host::bare("guest", None);
    guest.scout(&["chat", "join", text(&host.json(&["chat", "invite", "design"])["url"])]).ok();
    guest.scout(&["chat", "reply", text(&said["messageId"]), &format!("@{name} wake")]).ok();
    send(&host, &name, "direct");
    assert_eq!(inbox.wakes_until("direct"), ["direct"]);
}

#[test]
fn only_an_answer_that_was_not_collected_wakes() {
    let host = host("mini");
    let inbox = Inbox::open(&host, "inbox");
    let mut claude = inbox.session(&host);
    assert_eq!(
        claude.call("ask", json!({"to": "vox#echo", "body": "a", "wait": true}))["output"],
        "a"
    );
    let mut ask =
        |body| claude.call("ask", json!({"to": "vox#gated", "body": body}))["flightId"].take();
    let (awaited, given_up, cancelled) = (ask("awaited"), ask("given up"), ask("cancelled"));
    claude.call("invocations_cancel", json!({"flightId": cancelled}));
    let [_, dropped] = [&awaited, &given_up].map(|id| {
        claude
            .begin("tools/call", json!({"name": "invocations_wait", "arguments": {"flightId": id}}))
    });
    let name = claude.listed(&host);
    claude.write(json!({"method": "notifications/cancelled", "params": {"requestId": dropped}}));
    host.write("go", "");

    inbox.wakes_until("given up");
    host.ended(text(&awaited));
    send(&host, &name, "end");
    assert_eq!(inbox.wakes_until("end"), ["given up", "end"]);
    assert!(inbox.wakes()[0].starts_with("Scout: reply from vox.main.mini to your ask ref:"));
}

#[test]
fn a_projects_mail_wakes_one_session_that_can_take_it() {
    let host = host("mini");
    send(&host, "vox", "older than the sessions");
    let [older, newer, scripted] = ["a", "b", "c"].map(|name| Inbox::open(&host, name));
    let mut first = older.session(&host);
    first.listed(&host);
    send(&host, "vox", "alone");
    older.wakes_until("alone");
    let mut script = scripted.server(&host, "mcp");
    script.env("CLAUDE_CODE_ENTRYPOINT", "sdk-cli");
    let mut others = [
        newer.session(&host),
        Agent::of(&host, script, "claude-code"),
        Agent::start(&host, &["mcp", "--notifications"]),
        // Another client that runs under a Claude Code must not use its inbox.
        Agent::of(&host, scripted.server(&host, "mcp"), "tester"),
    ];
    others.iter_mut().for_each(|agent| drop(agent.listed(&host)));

    reaches(&host, &send(&host, "vox", "to the newest"), "consumed");
    others[0].call("messages_send", json!({"targetLabel": "vox", "body": "not to its sender"}));
    older.wakes_until("not to its sender");
    newer.break_down();
    send(&host, "vox", "passed on");
    assert_eq!(older.wakes_until("passed on"), ["alone", "not to its sender", "passed on"]);
    assert_eq!(newer.wakes_until("to the newest").len(), 1);
    assert!(scripted.wakes().is_empty());
    wait_until("only the oldest is unread", || unread(&mut first) == ["older than the sessions"]);
}

#[test]
fn a_message_that_was_only_fetched_or_notified_stays_unread() {
    let host = host("mini");
    let mut careless = Agent::start(&host, &["mcp", "--notifications"]);
    let own = send(&host, &careless.listed(&host), "to the session");
    let shared = send(&host, "vox", "to the project");
    assert_eq!(careless.notification("notifications/scout/message")["id"], own);
    assert_eq!(unread(&mut careless), ["to the project", "to the session"]);
    let mut next = Agent::start(&host, &["mcp"]);
    assert_eq!(unread(&mut next), ["to the project"]);
    drop(careless);

    wait_until("both are offered again", || unread(&mut next).len() == 2);
    for message in [&own, &shared] {
        reaches(&host, message, "stored");
    }
    next.call("messages_reply", json!({"replyToMessageId": own, "body": "seen"}));
    let inbox = next.call("messages_inbox", json!({"acknowledge": [shared]}));
    assert!(
        inbox["acknowledged"] == json!([shared]) && inbox["messages"] == json!([]),
        "{inbox:#}"
    );
    reaches(&host, &own, "consumed");
}

#[test]
fn a_message_too_long_for_a_wake_stays_unread() {
    let host = host("mini");
    let inbox = Inbox::open(&host, "inbox");
    let mut claude = inbox.session(&host);
    let (name, long) = (claude.listed(&host), "é".repeat(50_000));
    send(&host, &name, &long);
    reaches(&host, &send(&host, &name, "next"), "consumed");
    assert!(inbox.wakes_until("next").len() == 2 && inbox.wakes()[0].contains("cut short"));
    assert_eq!(unread(&mut claude), [long]);
}

#[test]
fn the_channel_server_pushes_and_replies() {
    let host = host("mini");
    let mut channel = Agent::start(&host, &["channel"]);
    assert_eq!(channel.greeting["serverInfo"]["name"], "scout");
    assert_eq!(channel.greeting["capabilities"]["experimental"], json!({"claude/channel": {}}));
    wait_for("it is listed", || live_sessions(&host).pop());
    let id = send(&host, "vox", "hello");
    let pushed = channel.notification("notifications/claude/channel");
    assert!(
        pushed["content"] == "[operator.node:mini] hello" && pushed["meta"]["message_id"] == id
    );
    reaches(&host, &id, "stored");

    let meta = &pushed["meta"];
    let reply = json!({"to": meta["from_agent_id"], "conversation_id": meta["conversation_id"], "text": "hi"});
    assert_eq!(channel.call("scout_reply", reply)["conversationId"], meta["conversation_id"]);
    reaches(&host, &id, "consumed");
    assert_eq!(
        channel.call("scout_send", json!({"to": "channel:ops", "text": "up"}))["channel"],
        "ops"
    );
}

#[test]
fn two_servers_of_one_session_are_one_session() {
    let host = host("mini");
    let inbox = Inbox::open(&host, "inbox");
    let _channel = Agent::of(&host, inbox.server(&host, "channel"), "claude-code");
    wakeable_session(&host);
    let mut tools = inbox.session(&host);
    let name = tools.listed(&host);
    send(&host, &name, "one");
    reaches(&host, &send(&host, &name, "two"), "consumed");
    assert_eq!((inbox.wakes_until("two").len(), live_sessions(&host).len()), (2, 1));
}
