//! JSON-RPC over a link, for Codex and ACP.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use super::Json;
use crate::harness::{Failure, link::Link};

pub(super) const INVALID_REQUEST: i64 = -32600;
const METHOD_NOT_FOUND: i32 = -32601;

#[derive(Default)]
pub(super) struct Rpc {
    last_id: u64,
    /// Responses that came while another was awaited.
    early: BTreeMap<u64, Result<Value, Refusal>>,
}

pub(super) enum Message {
    Request { id: Value, method: String, params: Value },
    Notification { method: String, params: Value },
    Response { id: Option<u64>, result: Result<Value, Refusal> },
}

/// An error response.
pub(super) struct Refusal {
    pub(super) code: i64,
    pub(super) message: String,
}

impl Rpc {
    pub(super) fn request(&mut self, link: &Link, method: &str, params: impl Serialize) -> u64 {
        self.last_id += 1;
        link.send(
            &json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}),
        );
        self.last_id
    }

    pub(super) async fn call(
        &mut self,
        link: &mut Link,
        method: &str,
        params: impl Serialize,
    ) -> Result<Result<Value, Refusal>, Failure> {
        let sent = self.request(link, method, params);
        self.response(link, sent).await
    }

    /// For handshakes: what the agent says meanwhile of its own accord is dropped or declined.
    pub(super) async fn response(
        &mut self,
        link: &mut Link,
        sent: u64,
    ) -> Result<Result<Value, Refusal>, Failure> {
        loop {
            if let Some(result) = self.early.remove(&sent) {
                return Ok(result);
            }
            match Message::from(link.receive().await?) {
                Message::Response { id: Some(id), result } if id <= self.last_id => {
                    self.early.insert(id, result);
                }
                Message::Request { id, .. } => decline(link, &id),
                _ => {}
            }
        }
    }
}

impl From<Value> for Message {
    /// Both sides number their requests from the start, so only `method` tells them apart.
    fn from(mut message: Value) -> Self {
        let (id, params) = (message["id"].take(), message["params"].take());
        match message["method"].string() {
            Some(method) if id.is_null() => Self::Notification { method, params },
            Some(method) => Self::Request { id, method, params },
            None if message["error"].is_null() => {
                Self::Response { id: id.as_u64(), result: Ok(message["result"].take()) }
            }
            None => Self::Response { id: id.as_u64(), result: Err(Refusal::of(&message["error"])) },
        }
    }
}

impl Refusal {
    fn of(error: &Value) -> Self {
        let message = match &error["data"] {
            Value::Null => error["message"].text().to_owned(),
            data => format!("{} {data}", error["message"].text()),
        };
        Self { code: error["code"].as_i64().unwrap_or_default(), message }
    }

    pub(super) fn failure(&self, link: &Link) -> Failure {
        link.harness().failed(format_args!("failed: {}", self.message))
    }
}

pub(super) fn notify(link: &Link, method: &str, params: impl Serialize) {
    link.send(&json!({"jsonrpc": "2.0", "method": method, "params": params}));
}

pub(super) fn respond(link: &Link, id: &Value, result: impl Serialize) {
    link.send(&json!({"jsonrpc": "2.0", "id": id, "result": result}));
}

/// An agent would wait for ever on a request that got no response.
pub(super) fn decline(link: &Link, id: &Value) {
    let error = json!({"code": METHOD_NOT_FOUND, "message": "not supported by Scout"});
    link.send(&json!({"jsonrpc": "2.0", "id": id, "error": error}));
}
