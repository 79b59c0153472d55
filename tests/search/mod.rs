//! `scout tail` with no ref, and `scout search`.

mod index;
mod opencode;
mod query;
#[cfg(target_os = "linux")]
mod real;
mod records;
mod tail;

use std::{fs::File, io::Write};

use records::{Say, Writer};
use serde_json::Value;

use crate::support::Host;

/// Writes a session in `~/dev/vox`.
fn session(host: &Host, harness: &'static str, id: &str, says: &[Say]) -> Writer {
    let cwd = host.path("dev/vox").to_str().unwrap().to_owned();
    let mut writer = Writer { harness, id: id.into(), cwd, at: scout_broker::ids::now() };
    rewrite(host, &mut writer, says);
    writer
}

fn rewrite(host: &Host, writer: &mut Writer, says: &[Say]) {
    let text = writer.header() + &says.iter().map(|say| writer.say(*say)).collect::<String>();
    host.write(&writer.file(), text);
}

fn append(host: &Host, writer: &Writer, bytes: impl AsRef<[u8]>) {
    let mut file = File::options().append(true).open(host.path(&writer.file())).unwrap();
    file.write_all(bytes.as_ref()).unwrap();
}

/// What the run did on this node.
#[track_caller]
fn index(host: &Host, flags: &[&str]) -> Value {
    host.json(&[&["search", "index"], flags].concat())["nodes"][0].take()
}

#[track_caller]
fn hits(host: &Host, args: &[&str]) -> Vec<Value> {
    let results = host.json(&[&["search", "query"], args].concat());
    results["hits"].as_array().unwrap().clone()
}

/// The ids of the sessions that match, the best first.
#[track_caller]
fn found(host: &Host, args: &[&str]) -> Vec<String> {
    hits(host, args).iter().map(|hit| hit["sessionId"].as_str().unwrap().to_owned()).collect()
}

/// "kind text" for each event that `tail --json` printed.
fn said(printed: &str) -> Vec<String> {
    let events = printed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let say = |event: Value| {
        format!("{} {}", event["kind"].as_str().unwrap(), event["text"].as_str().unwrap())
    };
    events.map(say).collect()
}

#[track_caller]
fn tail_once(host: &Host, flags: &[&str]) -> Vec<String> {
    said(&host.scout(&[&["tail", "--once", "--json"], flags].concat()).ok())
}
