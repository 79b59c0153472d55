//! Making, following and cancelling asks.

use std::{path::PathBuf, sync::Arc, time::Duration};

use schemars::JsonSchema;
use scout_broker::{address::Target, flight::State};
use scout_node::{
    Refusal,
    api::{Accepted, AskRequest, CancelRequest, FlightRequest, FlightView, Wishes},
    expand_tilde,
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Report, Tool, merged};
use crate::{
    agents::Here,
    flights::own_request_id,
    mcp::{
        live::{self, REPLY_NOTIFICATION},
        seat::{Push, Seat},
    },
};

const DEFAULT_WAIT: Duration = Duration::from_secs(30);
/// Leaves room for the node to start, under the 60 s that clients allow a call.
const LONGEST_WAIT: Duration = Duration::from_secs(45);
const CANCEL_WAIT: Duration = Duration::from_secs(15);

/// Hand work or a question to another coding agent, on any of the user's machines. It starts
/// without your context, so make `body` complete. Name it with `to` (from agents_search, or
/// `ref:REF` to continue an earlier ask's session) or `projectPath`; `on` picks the machine.
/// With both, your working tree goes there, and the agent's `changes` come back.
/// Returns a receipt at once, or with `wait` the answer if it comes in time.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("required" = ["body"]))]
pub(super) struct Ask {
    // The API's own types, so that whatever they gain is offered here too.
    #[serde(flatten)]
    request: AskRequest,
    #[serde(flatten)]
    wishes: Wishes,
    /// The same as `to: "session:ID"`.
    target_session_id: Option<String>,
    /// The same as `effort`.
    reasoning_effort: Option<String>,
    #[serde(default)]
    wait: bool,
    /// `inline` is the same as `wait`.
    reply_mode: Option<ReplyMode>,
    /// Of the wait: 30, and at most 45. The work goes on after it.
    timeout_seconds: Option<f64>,
    #[schemars(skip)]
    current_directory: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum ReplyMode {
    None,
    Inline,
    Notify,
}

impl Tool for Ask {
    const NAME: &str = "ask";

    async fn run(self, seat: Arc<Seat>) -> Report {
        let deadline = Instant::now() + wait_limit(self.timeout_seconds);
        let inline = self.wait || self.reply_mode == Some(ReplyMode::Inline);
        let notify = self.reply_mode == Some(ReplyMode::Notify);
        let scheduled = notify && seat.push == Some(Push::Notifications);
        // In a task, so that an ask whose caller has given up is still followed.
        let asking = tokio::spawn(live::ask(seat.clone(), self.request(&seat)?, scheduled));
        let asked = asking.await.map_err(|error| Refusal::new("internal", error.to_string()))?;
        let (accepted, _looking) = asked?;
        let mut reports = Vec::new();
        for mut flight in [accepted.flight].into_iter().chain(accepted.others) {
            if inline || flight.state.is_final() {
                flight = look(&seat, flight.id.as_str(), deadline).await?;
            }
            let news = news(&seat, &mut flight);
            let mut report = merged(Accepted::new(flight, None).receipt, news);
            if let Some(message) = report.get("error").and_then(Value::as_str) {
                report["error"] = json!({"code": report["reason"], "message": message});
            }
            reports.push(report);
        }
        let mut report = reports.remove(0);
        if !reports.is_empty() {
            report["others"] = reports.into();
        }
        report["delivery"] = match (inline, scheduled) {
            (true, _) => "inline",
            (_, true) => "mcp_notification",
            _ => "none",
        }
        .into();
        if notify {
            let status = if scheduled { "scheduled" } else { "not_scheduled" };
            report["notification"] = json!({"method": REPLY_NOTIFICATION, "status": status});
        }
        Ok(report)
    }
}

impl Ask {
    fn request(self, seat: &Seat) -> Result<AskRequest, Refusal> {
        let Self { mut request, mut wishes, .. } = self;
        let session = self.target_session_id.map(|id| format!("session:{id}"));
        wishes.to = one_of(("to", wishes.to), ("targetSessionId", session))?;
        wishes.effort =
            one_of(("effort", wishes.effort), ("reasoningEffort", self.reasoning_effort))?;
        if let Some(Ok(Target::Project(path))) = wishes.to.as_deref().map(str::parse) {
            (wishes.to, wishes.project_path) = (None, Some(path));
        }
        let Wishes { to, harness, runtime, profile, on, .. } = &wishes;
        let means_here = [harness, runtime, profile, on].iter().any(|wish| wish.is_some());
        if to.is_none() && (means_here || request.worktree) {
            wishes.project_path.get_or_insert(".".into());
        }
        if let Some(path) = &mut wishes.project_path {
            let base = seat.folder.join(self.current_directory.unwrap_or_default());
            *path = base.join(expand_tilde(path).unwrap_or_else(|| path.clone()));
            // Nobody is asked before a worker's call, so it must not open up just any folder.
            let root = |dir: &PathBuf| {
                let dir = dir.canonicalize().ok()?;
                Some(Here::project_in(&dir).map_or(dir, |project| project.root))
            };
            if seat.is_worker() && root(path) != root(&seat.folder) {
                let message = "an agent that Scout started may name only its own project's folder";
                return Err(Refusal::new("forbidden", message)
                    .next("name the project with `to`; agents_search lists them"));
            }
        }
        request.wishes = wishes;
        request.sender_id.get_or_insert_with(|| seat.attendee().name.clone());
        request.request_id.get_or_insert_with(own_request_id);
        Ok(request)
    }
}

/// See how an ask stands, and read its answer once it has ended.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Get {
    flight_id: String,
}

impl Tool for Get {
    const NAME: &str = "invocations_get";
    const READ_ONLY: bool = true;

    async fn run(self, seat: Arc<Seat>) -> Report {
        report(&seat, &self.flight_id, None).await
    }
}

/// Wait for an ask's answer. While `terminal` is false the work goes on, and you can wait again.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Wait {
    flight_id: String,
    /// 30, and at most 45.
    timeout_seconds: Option<f64>,
}

impl Tool for Wait {
    const NAME: &str = "invocations_wait";
    const READ_ONLY: bool = true;

    async fn run(self, seat: Arc<Seat>) -> Report {
        report(&seat, &self.flight_id, Some(wait_limit(self.timeout_seconds))).await
    }
}

/// Stop an ask, and the asks that it made.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Cancel {
    flight_id: String,
}

impl Tool for Cancel {
    const NAME: &str = "invocations_cancel";

    async fn run(self, seat: Arc<Seat>) -> Report {
        let _looking = seat.asks.looking_at(&self.flight_id);
        let flight = seat.call(&CancelRequest { handle: self.flight_id, force: false }).await?;
        let wait = if flight.reachable { CANCEL_WAIT } else { Duration::ZERO };
        report(&seat, flight.id.as_str(), Some(wait)).await
    }
}

async fn report(seat: &Seat, handle: &str, wait: Option<Duration>) -> Report {
    let _looking = seat.asks.looking_at(handle);
    let mut flight = match look(seat, handle, Instant::now() + wait.unwrap_or_default()).await {
        Err(refusal) if refusal.code == "unknown_handle" => {
            let error = refusal.sentence();
            return Ok(
                json!({"flightId": handle, "found": false, "terminal": false, "error": error}),
            );
        }
        found => found?,
    };
    let status = match (wait, flight.state) {
        (None, _) => "not_requested",
        (_, State::Completed) => "completed",
        (_, State::Failed | State::Cancelled) => "terminal",
        _ => "pending",
    };
    let news = news(seat, &mut flight);
    let mut shown = json!(flight);
    if let Some(fields) = shown.as_object_mut() {
        fields.retain(|_, value| !value.is_null() && *value != json!([]));
    }
    let ids = Accepted::new(flight, None).receipt.ids;
    Ok(merged(news, json!({"found": true, "waitStatus": status, "flight": shown, "ids": ids})))
}

/// The flight once it has ended or newly needs the user, or as it stands at `deadline`.
async fn look(seat: &Seat, handle: &str, deadline: Instant) -> Result<FlightView, Refusal> {
    let mut request =
        FlightRequest { handle: handle.into(), with_output: true, ..Default::default() };
    let mut flight = seat.call(&request).await?;
    let known: Vec<_> = flight.approvals.iter().map(|open| open.id.clone()).collect();
    while !flight.state.is_final()
        && flight.approvals.iter().all(|open| known.contains(&open.id))
        && Instant::now() < deadline
    {
        request.handle = flight.id.to_string();
        request.after_version = Some(flight.version);
        request.wait_ms = (deadline - Instant::now()).as_millis() as u64 + 1;
        flight = seat.call(&request).await?;
    }
    seat.asks.collect(&flight);
    Ok(flight)
}

/// What the model must know of a flight, and what to do about it. It takes the answer.
fn news(seat: &Seat, flight: &mut FlightView) -> Value {
    let terminal = flight.state.is_final();
    let mut news = json!({"flightId": flight.id, "terminal": terminal, "summary": flight.summary});
    if terminal {
        news["output"] = flight.output.take().into();
    } else {
        let reason = if !flight.approvals.is_empty() {
            format!(
                "only the user can allow it: tell them to run `scout status {}`",
                flight.binding_ref
            )
        } else if seat.asks.will_wake(seat, &flight.id) {
            "wait if you need the answer now; otherwise Scout wakes you with it".into()
        } else {
            "the answer reaches you only if you wait for it".into()
        };
        news["next"] =
            json!({"tool": Wait::NAME, "arguments": {"flightId": flight.id}, "reason": reason});
    }
    if let Some(error) = &flight.error {
        (news["error"], news["reason"]) = (json!(error), json!(flight.reason));
    }
    if !flight.denials.is_empty() {
        news["denials"] = json!(flight.denials);
    }
    let FlightView { placement, code, checkout, changes, .. } = flight;
    let about_code =
        json!({"placement": placement, "code": code, "checkout": checkout, "changes": changes});
    for (name, value) in about_code.as_object().into_iter().flatten().filter(|it| !it.1.is_null()) {
        news[name] = value.clone();
    }
    news
}

fn wait_limit(seconds: Option<f64>) -> Duration {
    let longest = LONGEST_WAIT.as_secs_f64();
    seconds.map_or(DEFAULT_WAIT, |seconds| Duration::from_secs_f64(seconds.clamp(0.0, longest)))
}

type Named<'a> = (&'a str, Option<String>);

/// The value of an argument that has two names.
pub(super) fn one_of(first: Named, second: Named) -> Result<Option<String>, Refusal> {
    match (first, second) {
        ((one, Some(a)), (other, Some(b))) if a != b => {
            Err(Refusal::new("invalid_request", format!("{one} and {other} disagree"))
                .next("give only one of them"))
        }
        ((_, a), (_, b)) => Ok(a.or(b)),
    }
}
