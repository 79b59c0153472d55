//! `scout status`.

use std::env;

use clap::Args;
use scout_broker::{flight::State, ids};
use scout_node::api::{FlightRequest, FlightView, FlightsRequest, Listing, MessageRequest, rough};
use serde_json::{Value, json};

use super::render;
use crate::{Context, Done, messages, output};

const TITLE_CHARS: usize = 40;

#[derive(Args)]
pub(crate) struct Status {
    /// A ref, or a flight, invocation or message id
    #[arg(conflicts_with_all = ["all", "blocked", "failed", "label"])]
    handle: Option<String>,
    /// List the asks that this node made or ran, newest first
    #[arg(long)]
    all: bool,
    /// List those that wait for an approval or an answer
    #[arg(long, conflicts_with = "failed")]
    blocked: bool,
    /// List those that failed
    #[arg(long)]
    failed: bool,
    /// List those with this label
    #[arg(long)]
    label: Option<String>,
    /// How many to list
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    limit: u16,
}

impl Status {
    pub(crate) async fn run(self, context: &Context) -> Done {
        if let Some(handle) = self.handle {
            let mut client = context.client().await?;
            if handle.trim().to_ascii_lowercase().starts_with("msg-")
                && let Ok(message) = client.call(&MessageRequest { id: handle.clone() }).await
            {
                return context.print(&message, messages::render);
            }
            let request =
                FlightRequest { handle, with_output: true, showing: true, ..Default::default() };
            let flight = client.call(&request).await?;
            let answer = flight.output.as_deref().unwrap_or_default();
            let report = snapshot(context, std::slice::from_ref(&flight), "exact");
            return context.print(&report, |_| render::report(&flight, answer));
        }
        let listing = match (self.all, self.blocked, self.failed) {
            (_, true, _) => Listing::Blocked,
            (_, _, true) => Listing::Failed,
            (all, ..) if all || self.label.is_some() => Listing::All,
            _ => return orientation(context),
        };
        let limit = usize::from(self.limit);
        let request = FlightsRequest {
            listing,
            limit: Some(limit),
            showing: self.blocked,
            label: self.label,
            ..Default::default()
        };
        let flights = context.client().await?.call(&request).await?;
        let cut = flights.len() == limit;
        if cut {
            output::note(&format!("These are the newest {limit}; --limit shows more."));
        }
        let report = snapshot(context, &flights, if cut { "newest" } else { "complete" });
        context.print(&report, |_| match listing {
            Listing::Blocked if flights.is_empty() => "Nothing waits for you".into(),
            Listing::Blocked => flights.iter().map(blocked).collect::<Vec<_>>().join("\n\n"),
            _ if flights.is_empty() => "No asks to list".into(),
            _ => table(&flights),
        })
    }
}

/// Needs no node, so it starts none.
fn orientation(context: &Context) -> Done {
    let commands = [
        ("health", "scout node status"),
        ("agents", "scout who"),
        ("work", "scout status --all"),
        ("blocked", "scout status --blocked"),
    ];
    let report = json!({
        "scope": "orientation",
        "instance": instance(context),
        "currentDirectory": env::current_dir().ok().map(|dir| dir.display().to_string()),
        "health": "not_checked",
        "commands": Value::from_iter(commands),
    });
    context.print(&report, |_| {
        let rows = commands.map(|(topic, command)| [topic.to_owned(), command.to_owned()]);
        format!("Home: {}\n{}", context.home.dir().display(), output::table(["FOR", "RUN"], rows))
    })
}

fn snapshot(context: &Context, flights: &[FlightView], coverage: &str) -> Value {
    json!({
        "scope": "broker_snapshot",
        "instance": instance(context),
        "liveRemotePoll": false,
        "coverage": coverage,
        "work": flights.iter().map(work).collect::<Vec<_>>(),
    })
}

fn instance(context: &Context) -> Value {
    json!({"name": "default", "root": context.home.dir().to_string_lossy()})
}

fn work(flight: &FlightView) -> Value {
    let runtime = &flight.execution_resolution;
    let blocked = flight.state == State::Waiting;
    json!({
        "id": flight.id,
        "kind": "flight",
        "state": flight.state,
        "blocked": blocked,
        "summary": flight.summary,
        "reason": flight.reason,
        "answer": flight.output,
        "assignee": {
            "harness": runtime.harness.resolved,
            "model": runtime.model.observed.as_ref().or(runtime.model.resolved.as_ref()),
            "sessionId": flight.session_id,
        },
        "nextActor": match flight.state {
            _ if blocked => Some("operator"),
            state if state.is_final() => None,
            _ => Some(flight.target_agent_id.as_str()),
        },
        "agentId": flight.target_agent_id,
        "updatedAt": flight.updated_at,
        "conversationId": format!("chn-{}", flight.session_id),
        "handles": [flight.binding_ref, flight.id, flight.invocation_id, flight.id.message()],
        "nextAction": render::next_action(flight),
        "flight": flight,
    })
}

fn blocked(flight: &FlightView) -> String {
    let head = output::one_line(&format!("{} {}", flight.binding_ref, flight.summary));
    let requests = flight.approvals.iter().map(|open| render::request(flight, open));
    let next = render::next_action(flight).map(|next| format!("Next: {next}"));
    [head].into_iter().chain(requests).chain(next).collect::<Vec<_>>().join("\n")
}

pub(super) fn table<'a>(flights: impl IntoIterator<Item = &'a FlightView>) -> String {
    output::table(
        ["REF", "STATE", "AGENT", "AGE", "PROMPT", "DETAIL"],
        flights.into_iter().map(row),
    )
}

fn row(flight: &FlightView) -> [String; 6] {
    let plain = flight.state.is_final() && flight.error.is_none() && flight.denials.is_empty();
    [
        flight.id.short_ref().to_owned(),
        flight.state.name().to_owned(),
        flight.target_agent_id.clone(),
        rough(ids::now().saturating_sub(flight.created_at)),
        flight.title.chars().take(TITLE_CHARS).collect(),
        if plain { "" } else { flight.summary.lines().next().unwrap_or_default() }.to_owned(),
    ]
}
