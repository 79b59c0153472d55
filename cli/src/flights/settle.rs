//! `scout approve`, `deny`, `answer` and `cancel`.

use std::time::Duration;

use clap::Args;
use scout_broker::turn::Decision;
use scout_node::{
    Client, Refusal,
    api::{CancelRequest, DecideRequest, Decided, FlightRequest, FlightView},
};
use serde_json::json;
use tokio::time::Instant;

use super::render;
use crate::{
    Context, Done,
    output::{note, one_line},
};

/// How long to wait for a reachable executor's word. A process tree is gone in 10 s.
const CONFIRMATION_LIMIT: Duration = Duration::from_secs(15);

#[derive(Args)]
pub(crate) struct Request {
    /// The ask that waits
    #[arg(value_name = "REF")]
    handle: String,
    /// Which request [default: the one that `status` or `wait` last showed]
    #[arg(long, value_name = "ID")]
    request: Option<String>,
}

#[derive(Args)]
pub(crate) struct Answer {
    #[command(flatten)]
    request: Request,
    /// The answer
    #[arg(required = true)]
    text: Vec<String>,
}

impl Answer {
    pub(crate) async fn run(self, context: &Context) -> Done {
        self.request.decide(context, Decision::Answer(self.text.join(" "))).await
    }
}

impl Request {
    pub(crate) async fn approve(self, context: &Context) -> Done {
        self.decide(context, Decision::Allow).await
    }

    pub(crate) async fn deny(self, context: &Context) -> Done {
        self.decide(context, Decision::Deny).await
    }

    async fn decide(self, context: &Context, decision: Decision) -> Done {
        let mut client = context.client().await?;
        let call = DecideRequest { handle: self.handle, request: self.request, decision };
        let decided = match client.call(&call).await {
            Err(refusal) if refusal.code == "not_shown" => {
                let show =
                    FlightRequest { handle: call.handle, showing: true, ..Default::default() };
                let flight = client.call(&show).await?;
                flight.approvals.iter().for_each(|open| note(&render::request(&flight, open)));
                return Err(Refusal { next: render::next_action(&flight), ..refusal });
            }
            decided => decided?,
        };
        let (text, report) = verdict(&mut client, decided, &call.decision).await?;
        context.print(&report, |_| text)
    }
}

/// Waits to hear whether the executor took the answer, and says so as text and as JSON.
pub(crate) async fn verdict(
    client: &mut Client,
    Decided { request, flight }: Decided,
    decision: &Decision,
) -> Result<(String, serde_json::Value), Refusal> {
    let verb = match decision {
        Decision::Allow => "Approved",
        Decision::Deny => "Denied",
        Decision::Answer(_) => "Answered",
    };
    let taken = |flight: &FlightView| {
        flight.settled.iter().find(|done| done.id == request.id).map(|done| done.decision.clone())
    };
    let heard =
        |flight: &FlightView| taken(flight).is_some() || !flight.answered.contains(&request.id);
    let flight = confirm(client, flight, heard).await?;
    let what = one_line(if request.detail.is_empty() { &request.title } else { &request.detail });
    let text = match taken(&flight) {
        Some(taken) if taken == *decision => format!("{verb}: {what}"),
        None if !heard(&flight) && !flight.state.is_final() => {
            format!(
                "Your answer is saved, and goes to {} when it can be reached",
                flight.executor.name
            )
        }
        other => {
            let why = if other.is_some() { "another answer came first" } else { "it had ended" };
            return Err(Refusal::new("not_pending", format!("your answer was not taken: {why}"))
                .next(format!("run `scout status {}`", flight.binding_ref)));
        }
    };
    let report = json!({"settled": taken(&flight).is_some(), "request": request, "flight": flight});
    Ok((text, report))
}

#[derive(Args)]
pub(crate) struct Cancel {
    /// The ask to stop
    #[arg(value_name = "REF")]
    handle: String,
    /// Give up on a node that is gone: the ask fails now, with its outcome unknown
    #[arg(long)]
    force: bool,
}

impl Cancel {
    pub(crate) async fn run(self, context: &Context) -> Done {
        let mut client = context.client().await?;
        let mut call = CancelRequest { handle: self.handle, force: false };
        let flight = client.call_through_restarts(&call).await?;
        // Even with --force, the word of an executor that can give it is better than none.
        let mut flight = confirm(&mut client, flight, |_| false).await?;
        if self.force && !flight.state.is_final() {
            call.force = true;
            flight = client.call_through_restarts(&call).await?;
        }
        context.print(&json!({"flight": flight}), |_| cancelled(&flight))
    }
}

/// What came of a cancel.
pub(crate) fn cancelled(flight: &FlightView) -> String {
    let handle = &flight.binding_ref;
    match flight.state.name() {
        "cancelled" => format!("{handle} is cancelled"),
        "completed" => format!("{handle} had already completed"),
        "failed" => format!("{handle} has failed: {}", flight.summary),
        _ => format!(
            "{}\nIf {} is gone for good: scout cancel --force {handle}",
            render::pending(flight),
            flight.executor.name
        ),
    }
}

/// Waits until `heard` holds or the flight ends, as long as its executor can be reached.
pub(crate) async fn confirm(
    client: &mut Client,
    mut flight: FlightView,
    heard: impl Fn(&FlightView) -> bool,
) -> Result<FlightView, Refusal> {
    let deadline = Instant::now() + CONFIRMATION_LIMIT;
    while flight.reachable
        && !flight.state.is_final()
        && !heard(&flight)
        && Instant::now() < deadline
    {
        let request = FlightRequest {
            handle: flight.id.to_string(),
            wait_ms: deadline.saturating_duration_since(Instant::now()).as_millis() as u64 + 1,
            after_version: Some(flight.version),
            ..FlightRequest::default()
        };
        flight = client.call_through_restarts(&request).await?;
    }
    Ok(flight)
}
