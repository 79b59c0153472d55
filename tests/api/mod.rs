//! The API as other programs use it, through curl, and the hooks that call other programs.

mod hooks;
mod overview;
mod plugins;
mod receiver;
mod stream;
mod webhooks;

use std::{
    io::Write,
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use crate::support::{Host, Run};

/// Where pi-scout looks, from HOME.
const SOCKET: &str = ".openscout/control-plane/runtime/broker.sock";
const WORKER: &str = "scout-worker: 0123456789abcdef0123456789abcdef";

/// A running node with the project `vox`, and a harness `held` that answers once `~/go` exists.
fn host() -> Host {
    let host = Host::new("mini");
    host.project("vox");
    host.harness("held", "until [ -e ~/go ]; do sleep 0.02; done; echo released");
    host
}

/// Runs an ask to its end and returns its ref.
fn echo(host: &Host, prompt: &str) -> String {
    let ask = host.ask(&["--to", "vox", "--harness", "echo", prompt]);
    host.ended(&ask);
    ask
}

fn curl(host: &Host, path: &str, args: &[&str]) -> Command {
    let mut curl = host.program("curl");
    curl.args(["-sSN", "--unix-socket", SOCKET]).args(args).arg(format!("http://scout{path}"));
    curl
}

/// The status and the JSON of the reply.
fn request(host: &Host, path: &str, args: &[&str], input: &str) -> (u16, Value) {
    let mut curl = curl(host, path, &[args, &["-w", "\n%{http_code}"]].concat());
    let mut curl = curl.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    curl.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let printed = Run::from(curl.wait_with_output().unwrap()).ok();
    let (body, status) = printed.rsplit_once('\n').unwrap();
    (status.parse().unwrap(), serde_json::from_str(body).unwrap())
}

#[track_caller]
fn get(host: &Host, path: &str) -> Value {
    let (status, body) = request(host, path, &[], "");
    assert_eq!(status, 200, "{body:#}");
    body
}

fn post(host: &Host, path: &str, body: &Value) -> (u16, Value) {
    request(host, path, &["--data-binary", "@-"], &body.to_string())
}

#[test]
fn the_example_in_the_manual_runs() {
    let manual = include_str!("../../docs/api.md");
    let example = manual.split("```sh\n").nth(1).unwrap().split("```").next().unwrap();
    let host = host();
    let printed = Run::from(host.program("sh").args(["-ec", example]).output().unwrap()).ok();
    let replies = serde_json::Deserializer::from_str(&printed).into_iter::<Value>();
    let [health, flight] = &replies.map(Result::unwrap).collect::<Vec<_>>()[..] else {
        panic!("{printed}");
    };
    assert_eq!(health["ok"], true);
    assert_eq!((&flight["state"], &flight["output"]), (&json!("completed"), &json!("hello")));
}

#[test]
fn a_bad_call_gets_its_status_and_its_cause() {
    let host = host();
    let huge = "Content-Length: 999999999999";
    let cases: [(&str, &[&str], u16, &str); 12] = [
        ("/v1/flights/cancel", &["-d", r#"{"handle":"a","forse":true}"#], 400, "field `forse`"),
        ("/v1/sessions/down", &["-d", r#"{"nmae":"vox"}"#], 400, "field `nmae`"),
        ("/v1/asks", &["-d", "{"], 400, "EOF"),
        ("/v1/flights", &["-d", "{} {}"], 400, "trailing"),
        ("/v1/events/stream?after=x", &[], 400, "whole number"),
        ("/v1/events/stream", &["-H", "Last-Event-ID: -1"], 400, "whole number"),
        ("/v1/sessions/restart", &["-d", "", "-H", WORKER], 403, "may not"),
        ("/v1/agent-cards", &[], 404, "no route"),
        ("/v1/invocations/inv-mb3k2-x9z0aa", &[], 404, "no ref or flight id"),
        ("/v1/mesh/leave", &[], 405, "takes a POST"),
        ("/v1/snapshot", &["-X", "DELETE"], 405, "takes a GET"),
        ("/v1/asks", &["-d", "", "-H", huge], 413, "MiB"),
    ];
    for (path, args, status, cause) in cases {
        let (got, body) = request(&host, path, args, "");
        let message = body["error"]["message"].as_str().unwrap_or_default();
        assert!(got == status && message.contains(cause), "{path}: {got} {body}");
    }
}
