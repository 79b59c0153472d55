//! Flights as lines of text.

use std::{collections::HashSet, process::ExitCode};

use scout_broker::{
    FlightId,
    flight::State,
    turn::{Approval, ApprovalKind, Reason},
};
use scout_node::api::{ChainLink, FlightView};

use crate::moment::ago;
use crate::output::{count, one_line};

/// What `timeout(1)` uses.
const STILL_RUNNING: u8 = 124;
const COMMIT_DIGITS: usize = 12;

pub(super) fn exit_code(flight: &FlightView) -> ExitCode {
    match flight.state {
        State::Completed => ExitCode::SUCCESS,
        State::Failed | State::Cancelled => ExitCode::FAILURE,
        _ => ExitCode::from(STILL_RUNNING),
    }
}

pub(super) fn asked(flight: &FlightView) -> String {
    let (agent, runtime) = (&flight.target_agent_id, runtime(flight));
    let head =
        format!("Asked {agent} ({runtime}) as {}, {}", flight.binding_ref, flight.invocation_id);
    [head].into_iter().chain(whereabouts(flight)).collect::<Vec<_>>().join("\n")
}

/// The receipt of an ask that made several flights, which share their code and their placement.
pub(super) fn asked_several(flights: &[FlightView]) -> String {
    let mut lines: Vec<_> = flights
        .iter()
        .map(asked)
        .collect::<Vec<_>>()
        .join("\n")
        .lines()
        .map(str::to_owned)
        .rev()
        .collect();
    let mut seen = HashSet::new();
    lines.retain(|line| seen.insert(line.clone()));
    lines.reverse();
    lines.join("\n")
}

/// Which node was chosen, and which code its worker gets.
fn whereabouts(flight: &FlightView) -> impl Iterator<Item = String> {
    let short = |commit: &str| commit.chars().take(COMMIT_DIGITS).collect::<String>();
    let placement = flight.placement.iter().map(|why| format!("Placement: {why}"));
    let sent = flight.code.iter().map(move |code| {
        let head = code.head.as_deref().map_or("no commit".into(), short);
        format!("Code: {head} and {}", count(code.uncommitted as usize, "uncommitted file"))
    });
    let withheld = flight.code.iter().flat_map(|code| &code.withheld);
    let withheld =
        withheld.map(|path| format!("Withheld: {path} looks like a secret; --include sends it"));
    let own = flight.checkout.iter().filter(|_| flight.origin != flight.executor).map(move |own| {
        let at = if own.confirmed { "at" } else { "last seen at" };
        format!("Code: {}'s own checkout, {at} {}", flight.executor.name, short(&own.revision))
    });
    placement.chain(sent).chain(withheld).chain(own).map(|line| one_line(&line))
}

/// What came home, and what could not.
pub(super) fn changes(flight: &FlightView) -> Vec<String> {
    let Some(changes) = &flight.changes else { return Vec::new() };
    let (handle, node) = (&flight.binding_ref, &flight.executor.name);
    let head = match (changes.files, changes.committed) {
        (0, false) => "Changes: none".to_owned(),
        (0, true) => format!("Changes: commits only; run `scout apply {handle} --branch NAME`"),
        (files, _) => format!(
            "Changes: {}; run `scout diff {handle}` or `scout apply {handle}`",
            count(files as usize, "file")
        ),
    };
    let left =
        changes.left.iter().map(|path| one_line(&format!("Left on {node}: {path} cannot travel")));
    [head].into_iter().chain(left).collect()
}

/// What a result adds to its receipt about the code.
pub(super) fn code_notes(flight: &FlightView) -> Vec<String> {
    let found =
        flight.checkout.is_some().then(|| whereabouts(flight).filter(|it| it.starts_with("Code")));
    found.into_iter().flatten().chain(changes(flight)).collect()
}

/// One line for a list of mixed activity.
pub(crate) fn headline(flight: &FlightView) -> String {
    let FlightView { requester_id, target_agent_id, binding_ref, summary, .. } = flight;
    let (when, state) = (ago(flight.created_at), flight.state.name());
    let detail = summary.strip_prefix(state).map_or(format!(": {summary}"), Into::into);
    one_line(&format!(
        "{requester_id} asked {target_agent_id}, {when}, {state}{detail} ({binding_ref})"
    ))
}

pub(super) fn receipt(flight: &FlightView) -> String {
    format!("{}\n{}", asked(flight), pending(flight))
}

pub(super) fn pending(flight: &FlightView) -> String {
    let (state, summary) = (flight.state.name(), one_line(&flight.summary));
    format!("State: {state} ({summary})\nFollow: scout wait {}", flight.binding_ref)
}

pub(super) fn answer_or_state(flight: &FlightView) -> &str {
    match (flight.state, &flight.output) {
        (State::Completed, Some(answer)) => answer,
        _ => &flight.summary,
    }
}

/// The labelled lines of `wait` and `status`.
pub(super) fn report(flight: &FlightView, answer: &str) -> String {
    let mut lines = vec![
        format!("Invocation: {}", flight.invocation_id),
        format!("Flight: {}", flight.id),
        format!("State: {}", flight.state.name()),
        format!("Ref: {}", flight.binding_ref),
        format!("Agent: {} ({})", flight.target_agent_id, runtime(flight)),
    ];
    match &flight.error {
        Some(error) => lines.push(format!("Error: {}", error.replace('\n', "\n  "))),
        None => lines.push(format!("Summary: {}", one_line(&flight.summary))),
    }
    if !flight.labels.is_empty() {
        lines.push(format!("Labels: {}", one_line(&flight.labels.join(", "))));
    }
    lines.extend(flight.usage.as_ref().map(|usage| {
        let cost = usage.cost_usd.map(|cost| format!(", ${cost:.4}")).unwrap_or_default();
        format!("Usage: {} tokens in, {} out{cost}", usage.input_tokens, usage.output_tokens)
    }));
    lines.extend(whereabouts(flight).chain(changes(flight)));
    lines.extend(denials(flight));
    lines.extend(flight.approvals.iter().map(|open| request(flight, open)));
    if !flight.ancestry.is_empty() || !flight.descendants.is_empty() {
        lines.push(chain(flight));
    }
    lines.extend(next_action(flight).map(|next| format!("Next: {next}")));
    if !answer.is_empty() {
        lines.push(format!("Output:\n{answer}"));
    }
    lines.join("\n")
}

pub(super) fn denials(flight: &FlightView) -> impl Iterator<Item = String> {
    flight.denials.iter().map(|denial| format!("Denied: {}", one_line(denial)))
}

/// A request in full. Its lines are marked, so that none can pass for one of ours.
pub(super) fn request(flight: &FlightView, request: &Approval) -> String {
    let kind = if request.kind == ApprovalKind::Question { "Question" } else { "Request" };
    let head = format!("{kind} {} from {}: {}", request.id, flight.target_agent_id, request.title);
    let detail = request.detail.lines().map(|line| format!("  | {line}"));
    let options =
        (1..).zip(&request.options).map(|(n, option)| format!("  {n}. {}", one_line(option)));
    [one_line(&head)].into_iter().chain(detail).chain(options).collect::<Vec<_>>().join("\n")
}

pub(super) fn next_action(flight: &FlightView) -> Option<String> {
    let handle = &flight.binding_ref;
    let resumable = matches!(flight.reason, Some(Reason::Interrupted | Reason::DeadlineExceeded));
    match flight.approvals.first() {
        Some(open) => {
            let which = format!(" --request {}", open.id);
            Some(match open.kind {
                ApprovalKind::Question => format!("scout answer {handle}{which} TEXT"),
                _ => format!("scout approve {handle}{which}, or scout deny {handle}{which}"),
            })
        }
        None if !flight.state.is_final() => Some(format!("scout wait {handle}")),
        None => resumable.then(|| format!("scout ask --ref {} \"Go on.\"", flight.id.short_ref())),
    }
}

/// `harness/model/effort`, as far as they are known.
pub(crate) fn runtime(flight: &FlightView) -> String {
    let parts = &flight.execution_resolution;
    let parts = [&parts.harness, &parts.model, &parts.reasoning_effort];
    let known = parts.iter().filter_map(|part| part.observed.as_ref().or(part.resolved.as_ref()));
    one_line(&known.cloned().collect::<Vec<_>>().join("/"))
}

fn chain(flight: &FlightView) -> String {
    let mut lines = vec!["Chain:".to_owned()];
    let mut indent = "  ".to_owned();
    for ancestor in &flight.ancestry {
        lines.push(format!("{indent}ref:{}", ancestor.short_ref()));
        indent = " ".repeat(indent.chars().count()) + "└ ";
    }
    lines.push(format!("{indent}{} {} (this ask)", flight.binding_ref, flight.target_agent_id));
    let mut rest: Vec<_> = flight.descendants.iter().collect();
    draw_children(&flight.id, &" ".repeat(indent.chars().count()), &mut rest, &mut lines);
    lines.join("\n")
}

/// Takes each link out of `rest` as it is drawn, so a loop in a peer's report ends.
fn draw_children(
    parent: &FlightId,
    indent: &str,
    rest: &mut Vec<&ChainLink>,
    lines: &mut Vec<String>,
) {
    let children: Vec<_> = rest.extract_if(.., |link| link.parent_id == *parent).collect();
    for (index, child) in children.iter().enumerate() {
        let (branch, below) =
            if index + 1 == children.len() { ("└ ", "  ") } else { ("├ ", "│ ") };
        let stopped =
            if child.reason == Some(Reason::ChainLimit) { " at the chain's limit" } else { "" };
        let (short, agent, state) =
            (child.flight_id.short_ref(), one_line(&child.agent_id), child.state.name());
        lines.push(format!("{indent}{branch}ref:{short} {agent}: {state}{stopped}"));
        draw_children(&child.flight_id, &format!("{indent}{below}"), rest, lines);
    }
}
