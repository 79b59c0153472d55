//! Server-sent events.

use std::{
    io::{BufRead, BufReader, Write},
    os::unix::net::UnixStream,
};

use serde_json::{Value, json};

use super::{SOCKET, curl, echo, host, post};
use crate::support::{Background, Host, PATIENCE, ps, wait_for};

fn follow(host: &Host, query: &str, args: &[&str]) -> Background {
    let reader = Background::start(curl(host, &format!("/v1/events/stream{query}"), args));
    reader.wait_for_text("retry: ");
    reader
}

/// The events up to and with the message `last`.
fn events_through(reader: &Background, last: &str) -> Vec<Value> {
    wait_for(&format!("the stream has {last}"), || {
        let text = reader.printed().stdout;
        let frames = text.split_inclusive("\n\n").filter(|frame| frame.ends_with("\n\n"));
        let events: Vec<_> = frames
            .filter_map(|frame| frame.split_once("data: "))
            .map(|(head, data)| {
                let event: Value = serde_json::from_str(data).unwrap();
                let kind = event["kind"].as_str().unwrap();
                assert_eq!(head, format!("id: {}\nevent: {kind}\n", event["id"]));
                event
            })
            .collect();
        (body(events.last()?) == last).then_some(events)
    })
}

fn body(event: &Value) -> &Value {
    &event["payload"]["message"]["body"]
}

fn send(host: &Host, body: &str) {
    assert_eq!(post(host, "/v1/messages/send", &json!({ "channel": "a", "body": body })).0, 200);
}

#[test]
fn a_stream_starts_now_and_shows_messages_and_each_end_once() {
    let host = host();
    send(&host, "before");
    let live = follow(&host, "", &[]);
    let ask = host.ask(&["--to", "vox", "--harness", "held", "x"]);
    live.wait_for_text("\"state\":\"running\"");
    host.write("go", "");
    host.ended(&ask);
    echo(&host, "quick");
    let tricky = "one\n\ndata: two\r\nid: 9";
    send(&host, tricky);

    let replayed = follow(&host, "?after=1", &[]);
    for reader in [live, replayed] {
        let events = events_through(&reader, tricky);
        let flights = events.iter().map(|event| &event["payload"]["flight"]);
        let ended = flights.filter(|flight| flight["state"] == "completed");
        let answers: Vec<_> =
            ended.map(|flight| flight["output"].as_str().unwrap().trim()).collect();
        assert_eq!(answers, ["released", "quick"]);
        let (message, others) = events.split_last().unwrap();
        assert_eq!(message["kind"], "message.posted");
        assert!(others.iter().all(|event| event["kind"] == "flight.updated"));
    }
}

#[test]
fn a_stream_resumes_by_id_across_a_crash() {
    let host = host();
    let first = follow(&host, "", &[]);
    send(&host, "one");
    let seen = events_through(&first, "one")[0]["id"].take();
    send(&host, "two");
    host.kill_node();
    first.finish();
    host.scout(&["node", "start"]).ok();
    send(&host, "three");

    let by_header = follow(&host, "?after=0", &["-H", &format!("Last-Event-ID: {seen}")]);
    let by_query = follow(&host, &format!("?after={seen}"), &[]);
    send(&host, "four");
    for reader in [by_header, by_query] {
        let events = events_through(&reader, "four");
        assert_eq!(events.iter().map(body).collect::<Vec<_>>(), ["two", "three", "four"]);
    }
}

#[test]
fn a_reader_that_stalls_holds_nobody_up_costs_little_and_misses_nothing() {
    const MESSAGES: usize = 96;
    let host = host();
    let mut stalled = UnixStream::connect(host.path(SOCKET)).unwrap();
    stalled.set_read_timeout(Some(PATIENCE)).unwrap();
    stalled.write_all(b"GET /v1/events/stream?after=0 HTTP/1.0\r\n\r\n").unwrap();
    let memory_kib = || ps(host.node_pid().unwrap(), "rss").parse::<usize>().unwrap();
    let text = "x".repeat(512 << 10);
    let flood =
        |range: std::ops::Range<usize>| range.for_each(|n| send(&host, &format!("{n} {text}")));
    flood(0..MESSAGES / 4);
    let before = memory_kib();
    flood(MESSAGES / 4..MESSAGES);
    let grown = memory_kib().saturating_sub(before);
    assert!(grown < 18 << 10, "36 MiB of backlog took {grown} KiB");

    let quick = follow(&host, "", &[]);
    send(&host, "last");
    assert_eq!(events_through(&quick, "last").len(), 1);

    let lines = BufReader::new(stalled).lines().map(Result::unwrap);
    let numbers = lines.filter_map(|line| {
        line.split_once("\"body\":\"")?.1[..3].split(' ').next()?.parse::<usize>().ok()
    });
    assert!(numbers.take(MESSAGES).eq(0..MESSAGES));
}

#[test]
fn an_idle_stream_is_kept_alive() {
    let host = host();
    follow(&host, "", &[]).wait_for_text("\n\n: keep-alive\n\n");
}
