//! A stand-in for the model providers, so that real harnesses run with no account or network.
//!
//! It streams the Messages, Responses and Chat Completions APIs. A test says what the model does
//! by giving a [`Cue`] as the prompt.

mod dialect;
mod request;

use std::{
    convert::Infallible,
    net::TcpListener,
    sync::{Arc, Mutex},
    thread,
};

use axum::{
    Json, Router,
    body::Bytes,
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response, Sse},
    serve::ListenerExt,
};
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::{oneshot, watch};

use self::dialect::Dialect;
pub(crate) use self::{
    dialect::{INPUT_TOKENS, OUTPUT_TOKENS},
    request::Request,
};

/// The only key that is accepted.
pub(crate) const KEY: &str = "dummy-key";
/// A subscription that has used 42% of five hours and 7% of a week, in each provider's headers.
const QUOTA: [(&str, &str); 9] = [
    ("anthropic-ratelimit-unified-status", "allowed"),
    ("anthropic-ratelimit-unified-5h-utilization", "0.42"),
    ("anthropic-ratelimit-unified-5h-reset", "RESET"),
    ("anthropic-ratelimit-unified-7d-utilization", "0.07"),
    ("anthropic-ratelimit-unified-7d-reset", "RESET"),
    ("x-codex-primary-used-percent", "42"),
    ("x-codex-primary-window-minutes", "300"),
    ("x-codex-secondary-used-percent", "7"),
    ("x-codex-secondary-window-minutes", "10080"),
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Cue {
    Say(String),
    /// Streams the text, and ends the message only after [`MockModel::release`].
    Hold(String),
    /// Answers with the text of every earlier `Say` that the harness sent along.
    Recall,
    /// Calls the harness's shell tool, and then answers with the result.
    Shell(String),
    /// The same with any tool.
    Tool(String, Value),
    /// Fails with this HTTP status.
    Refuse(u16),
}

impl Cue {
    const OPEN: &str = "<cue>";
    const CLOSE: &str = "</cue>";

    pub(crate) fn prompt(&self) -> String {
        // A tool's input may hold a cue for another model.
        let cue = json!(self).to_string().replace('<', "\\u003c");
        format!("{}{cue}{}", Self::OPEN, Self::CLOSE)
    }

    fn all_in(text: &str) -> impl Iterator<Item = Self> {
        let cues = text.split(Self::OPEN).filter_map(|rest| rest.split_once(Self::CLOSE));
        cues.filter_map(|(cue, _)| serde_json::from_str(cue).ok())
    }
}

/// Serves until it is dropped.
pub(crate) struct MockModel {
    url: String,
    shared: Arc<Shared>,
    _running: oneshot::Sender<()>,
}

#[derive(Default)]
struct Shared {
    requests: Mutex<Vec<Request>>,
    released: watch::Sender<bool>,
}

enum Reply {
    Text(String),
    Call { tool: String, input: Value },
}

impl MockModel {
    /// The caller binds `listener`, so that it can be in another network namespace.
    pub(crate) fn serve(listener: TcpListener) -> Self {
        let url = format!("http://{}", listener.local_addr().unwrap());
        let shared = Arc::<Shared>::default();
        let router = Router::new().fallback(answer).layer(DefaultBodyLimit::disable());
        let router = router.with_state(shared.clone());
        let (running, dropped) = oneshot::channel();
        listener.set_nonblocking(true).unwrap();
        thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.unwrap().block_on(async {
                let listener = tokio::net::TcpListener::from_std(listener).unwrap();
                let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
                tokio::select! {
                    served = axum::serve(listener, router) => served.unwrap(),
                    _ = dropped => {}
                }
            });
        });
        Self { url, shared, _running: running }
    }

    /// With no path. The OpenAI APIs are under `/v1`.
    pub(crate) fn url(&self) -> &str {
        &self.url
    }

    /// The calls so far that carried on a conversation, and not those for titles and the like.
    pub(crate) fn requests(&self) -> Vec<Request> {
        self.shared.requests.lock().unwrap().clone()
    }

    pub(crate) fn release(&self) {
        self.shared.released.send_replace(true);
    }
}

async fn answer(
    State(shared): State<Arc<Shared>>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    if uri.path() == "/api/codex/usage" {
        let window = json!({"used_percent": 55, "limit_window_seconds": 18_000, "reset_after_seconds": 60, "reset_at": 2_000_000_000});
        let limit = json!({"allowed": true, "limit_reached": false, "primary_window": window});
        return Json(json!({"plan_type": "plus", "rate_limit": limit})).into_response();
    }
    let (Some(dialect), Ok(body)) = (Dialect::at(uri.path()), serde_json::from_slice(&body)) else {
        return refusal(404);
    };
    let mut keys = ["x-api-key", "authorization"].iter().filter_map(|&name| headers.get(name));
    if !keys.any(|key| key.as_bytes().ends_with(KEY.as_bytes())) {
        return refusal(401);
    }
    let request = Request { body };
    let cue = request.is_conversation().then(|| request.cue()).flatten();
    if request.is_conversation() {
        shared.requests.lock().unwrap().push(request.clone());
    }
    let held = matches!(cue, Some(Cue::Hold(_)));
    let reply = match cue {
        Some(Cue::Refuse(status)) => return refusal(status),
        Some(Cue::Say(text) | Cue::Hold(text)) => Reply::Text(text),
        Some(Cue::Recall) => Reply::Text(format!("recalled: {}", request.sayings().join(", "))),
        Some(Cue::Shell(command)) => request.shell(&command),
        Some(Cue::Tool(tool, input)) => Reply::Call { tool, input },
        None => Reply::Text(format!("result: {}", request.tool_result())),
    };
    let (head, tail) = dialect.events(request.model(), &reply);
    let mut released = shared.released.subscribe();
    let tail = stream::once(async move {
        let _ = released.wait_for(|&released| released || !held).await;
        stream::iter(tail)
    });
    let in_an_hour = (scout_broker::ids::now() / 1000 + 3600).to_string();
    let quota = QUOTA.map(|(name, value)| (name, value.replace("RESET", &in_an_hour)));
    (quota, Sse::new(stream::iter(head).chain(tail.flatten()).map(Ok::<_, Infallible>)))
        .into_response()
}

fn refusal(status: u16) -> Response {
    let status = StatusCode::from_u16(status).unwrap();
    let kind = match status {
        StatusCode::UNAUTHORIZED => "authentication_error",
        StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
        _ => "invalid_request_error",
    };
    let error = json!({"type": "error", "error": {"type": kind, "message": status.to_string()}});
    (status, Json(error)).into_response()
}
