//! `scout wait`, and the waiting that `scout ask` does.

use std::{collections::HashSet, process::ExitCode, time::Duration};

use clap::Args;
use scout_broker::turn::Decision;
use scout_node::{
    Client, Refusal,
    api::{DecideRequest, FlightRequest, FlightView, FlightsRequest},
    config::Span,
};
use serde_json::json;
use tokio::time::{Instant, timeout};

use super::{render, several, tail::Stream};
use crate::{
    Context, Done,
    output::{self, Spinner},
    terminal,
};

/// How long the last of the live output may trail the result.
const STREAM_GRACE: Duration = Duration::from_secs(2);
const MAX_LABELLED: usize = 5_000;

#[derive(Args)]
#[command(after_help = "Exit codes: 0 completed, 1 failed or cancelled, 124 still running.")]
pub(crate) struct Wait {
    /// Refs, or flight, invocation or message ids
    #[arg(value_name = "HANDLE", required_unless_present = "label")]
    handles: Vec<String>,
    /// Wait for every ask with this label
    #[arg(long)]
    label: Option<String>,
    /// How long to wait; the ask goes on after it
    #[arg(long, value_name = "TIME", default_value = "600")]
    timeout: Span,
    /// Stream the text and tool calls while waiting
    #[arg(long)]
    follow: bool,
}

impl Wait {
    pub(crate) async fn run(self, context: &Context) -> Done {
        let mut client = context.client().await?;
        let mut flights = self.find(&mut client).await?;
        if self.label.is_some() || self.handles.len() > 1 {
            if self.follow {
                return Err(several::cannot_follow());
            }
            let flights = several::until_all_end(context, flights, self.timeout.0).await?;
            if !context.json {
                return Ok(several::report(&flights));
            }
            let timed_out = flights.iter().any(|flight| !flight.state.is_final());
            let results: Vec<_> = flights.iter().map(|it| result(&it.binding_ref, it)).collect();
            output::json(&json!({"timedOut": timed_out, "results": results}));
            return Ok(ExitCode::SUCCESS);
        }
        let flight = flights.remove(0);
        let mut watch = Watch::new(context, client, self.follow);
        let flight = watch.until_end(flight, self.timeout.0).await?;
        if !context.json {
            output::report(&render::report(&flight, watch.unseen_answer(&flight)));
            return Ok(render::exit_code(&flight));
        }
        watch.print_json(&result(&self.handles[0], &flight));
        Ok(ExitCode::SUCCESS)
    }

    /// Those named, and then those with the label from the oldest on. Each is there once.
    async fn find(&self, client: &mut Client) -> Result<Vec<FlightView>, Refusal> {
        let mut flights = Vec::new();
        for handle in self.handles.iter().cloned() {
            let request = FlightRequest { handle, ..Default::default() };
            flights.push(client.call_through_restarts(&request).await?);
        }
        if let Some(label) = &self.label {
            let (label, limit) = (Some(label.clone()), Some(MAX_LABELLED + 1));
            let request = FlightsRequest { label, limit, ..Default::default() };
            let labelled = client.call_through_restarts(&request).await?;
            if !(1..=MAX_LABELLED).contains(&labelled.len()) {
                let how_many = if labelled.is_empty() {
                    "no ask has".into()
                } else {
                    format!("over {MAX_LABELLED} asks have")
                };
                return Err(Refusal::new("unknown_handle", format!("{how_many} that label"))
                    .next("`scout status --all` lists the asks, whose refs `scout wait` takes"));
            }
            flights.extend(labelled.into_iter().rev());
        }
        let mut seen = HashSet::new();
        flights.retain(|flight| seen.insert(flight.id.clone()));
        Ok(flights)
    }
}

fn result(input: &str, flight: &FlightView) -> serde_json::Value {
    json!({
        "input": input,
        "found": true,
        "timedOut": !flight.state.is_final(),
        "resolution": {
            "found": true,
            "input": input,
            "kind": "flight",
            "invocationId": flight.invocation_id,
            "flightId": flight.id,
            "messageId": flight.id.message(),
            "bindingRef": flight.binding_ref,
        },
        "invocationId": flight.invocation_id,
        "flight": flight,
        "output": flight.output,
        "summary": flight.summary,
        "error": flight.error,
        "nextAction": render::next_action(flight),
    })
}

/// Follows one flight: its requests, its live output if asked, and its end.
pub(super) struct Watch<'a> {
    context: &'a Context,
    client: Client,
    stream: Option<Stream>,
}

impl<'a> Watch<'a> {
    pub(super) fn new(context: &'a Context, client: Client, follow: bool) -> Self {
        Self { context, client, stream: follow.then(Stream::default) }
    }

    /// The flight with its answer once it has ended, or as it stands after `limit`.
    pub(super) async fn until_end(
        &mut self,
        flight: FlightView,
        limit: Duration,
    ) -> Result<FlightView, Refusal> {
        let handle = flight.id.to_string();
        if terminal::is_attended() {
            tokio::spawn(explain_interrupt(flight.binding_ref.clone()));
        }
        let spinner = Spinner::new(!self.context.json && self.stream.is_none());
        let ending =
            track(self.context, &mut self.client, flight, Instant::now() + limit, true, spinner);
        let Some(stream) = &mut self.stream else { return ending.await };
        let streaming = stream.print(self.context, &handle);
        tokio::pin!(ending, streaming);
        let flight = tokio::select! {
            flight = &mut ending => flight?,
            _ = &mut streaming => return ending.await,
        };
        if flight.state.is_final() {
            let _ = timeout(STREAM_GRACE, streaming).await;
        }
        Ok(flight)
    }

    /// The answer, unless the stream has just shown it.
    pub(super) fn unseen_answer<'b>(&self, flight: &'b FlightView) -> &'b str {
        let answer = flight.output.as_deref().unwrap_or_default();
        match &self.stream {
            Some(stream) if stream.finish_showing(answer) => "",
            _ => answer,
        }
    }

    /// After a stream of objects, the result is one more line.
    pub(super) fn print_json(&self, document: &impl serde::Serialize) {
        if self.stream.is_some() { output::json_line(document) } else { output::json(document) }
    }
}

/// With `alone`, this flight has the terminal to itself.
pub(super) async fn track(
    context: &Context,
    client: &mut Client,
    mut flight: FlightView,
    mut deadline: Instant,
    alone: bool,
    spinner: Spinner,
) -> Result<FlightView, Refusal> {
    let interactive = alone && !context.json && terminal::is_attended();
    let mut announced = Vec::new();
    let mut question = None;
    loop {
        // The clock stands still while a person is being asked.
        let left = deadline.saturating_duration_since(Instant::now());
        if flight.output.is_some() {
            return Ok(flight);
        }
        if left.is_zero() && !flight.state.is_final() && question.is_none() {
            if flight.approvals.is_empty() {
                return Ok(flight);
            }
            // Only a result counts as showing a request. What scrolls by may have no reader.
            let handle = flight.id.to_string();
            let show =
                FlightRequest { handle, with_output: true, showing: true, ..Default::default() };
            return client.call_through_restarts(&show).await;
        }
        // At a terminal, requests come one at a time, so that each answer has one meaning.
        for open in flight.approvals.iter().take(if interactive { 1 } else { usize::MAX }) {
            if !announced.contains(&open.id) {
                announced.push(open.id.clone());
                output::note(&render::request(&flight, open));
                match interactive {
                    true => {
                        question = Some((open.id.clone(), Box::pin(terminal::decide(open.clone()))))
                    }
                    false => render::next_action(&flight)
                        .iter()
                        .for_each(|next| output::note(&format!("Next: {next}"))),
                }
            }
        }
        let request = FlightRequest {
            handle: flight.id.to_string(),
            wait_ms: left.max(if question.is_some() { STREAM_GRACE } else { left }).as_millis()
                as u64
                + 1,
            after_version: Some(flight.version),
            with_output: true,
            with_prompt: false,
            showing: false,
        };
        let bar = flight.transfer.filter(|_| alone).and_then(terminal::Bar::draw);
        let changed = next_change(client, request, flight.clone());
        tokio::pin!(changed);
        if let Some((id, asking)) = &mut question {
            tokio::select! {
                now = &mut changed => {
                    (flight, deadline) = (now?, Instant::now() + left);
                    if flight.approvals.iter().all(|open| open.id != *id) {
                        output::note("\nThat request was settled elsewhere, or it expired.");
                        question = None;
                    }
                    continue;
                }
                decision = asking => send(context, &flight, id, decision).await,
            }
            (question, deadline) = (None, Instant::now() + left.max(STREAM_GRACE));
        }
        let label = if flight.reachable { flight.state.name() } else { "out of reach" };
        flight =
            if bar.is_some() { changed.await? } else { spinner.during(label, changed).await? };
    }
}

/// People expect Ctrl-C to stop the work, and it only stops the wait.
async fn explain_interrupt(handle: String) {
    if tokio::signal::ctrl_c().await.is_ok() {
        output::note(&format!(
            "\nThe ask goes on. Run `scout wait {handle}` or `scout cancel {handle}`."
        ));
        std::process::exit(130);
    }
}

/// Between two other nodes, a flight is out of sight while they are away. That ends no wait.
async fn next_change(
    client: &mut Client,
    request: FlightRequest,
    last: FlightView,
) -> Result<FlightView, Refusal> {
    match client.call_through_restarts(&request).await {
        Err(refusal) if !last.state.is_final() && super::outwaited(&refusal).await => {
            let summary = format!("{} cannot be reached", last.executor.name);
            Ok(FlightView { reachable: false, summary, version: 0, ..last })
        }
        result => result,
    }
}

async fn send(context: &Context, flight: &FlightView, id: &str, decision: Option<Decision>) {
    let Some(decision) = decision else {
        let next = render::next_action(flight).unwrap_or_default();
        return output::note(&format!("\nThe request stays open.\nNext: {next}"));
    };
    let request =
        DecideRequest { handle: flight.id.to_string(), request: Some(id.into()), decision };
    if let Err(refusal) = async { context.client().await?.call(&request).await }.await {
        output::refusal(&refusal);
    }
}
