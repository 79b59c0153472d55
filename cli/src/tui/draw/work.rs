//! The list of work, and the selected flight below it.

use ratatui::{
    Frame,
    layout::Rect,
    style::Style,
    text::{Line, Span, Text},
    widgets::{Block, Borders},
};
use scout_broker::{flight::State, ids};
use scout_node::api::{FlightView, rough};

use super::{Hints, inset, rows, split};
use crate::{
    flights::{brief, runtime},
    tui::{
        app::App,
        reading::Reading,
        text::{ACCENT, BAD, BOLD, FAINT, GOOD, PLAIN, URGENT, fit, visible},
    },
};

pub(super) fn draw(frame: &mut Frame, mut area: Rect, app: &mut App) -> Hints {
    if !app.zoomed {
        let fitting = app.flights.len().min(usize::from(area.height) * 2 / 5);
        let top;
        [top, area] = split(area, 1 + if app.flights.is_empty() { 4 } else { fitting });
        list(frame, top, app);
    }
    let mut hints = Hints::new();
    if app.flights.iter().any(|flight| !flight.approvals.is_empty()) {
        hints.push(("r", "review"));
    }
    hints.push(("a", "ask"));
    if let Some(reading) = &mut app.reading {
        selected(frame, area, reading);
        hints.push(("f", "follow up"));
        hints.push(match (reading.flight.state.is_final(), reading.shows_answer()) {
            (false, _) => ("c", "cancel"),
            (true, true) => ("tab", "output"),
            (true, false) => ("tab", "answer"),
        });
        hints.extend(match app.zoomed {
            true => [("esc", "back"), ("↑↓", "scroll")],
            false => [("enter", "open"), ("↑↓", "select")],
        });
    }
    hints.extend([("q", "quit"), ("n", "nodes"), ("?", "keys")]);
    hints
}

fn list(frame: &mut Frame, area: Rect, app: &mut App) {
    let mut block = rule("Work");
    let inner = block.inner(area);
    let Some(selected) = app.selected() else {
        frame.render_widget(block, area);
        return frame.render_widget(rows(&nothing(app), FAINT, inner.width - 2, 4), inset(inner));
    };
    let height = usize::from(inner.height).max(1);
    if app.flights.len() > height {
        block = block.title(corner(format!("{} of {}", selected + 1, app.flights.len())));
    }
    let latest = selected.min(app.flights.len().saturating_sub(height));
    app.list_offset = app.list_offset.min(latest).max((selected + 1).saturating_sub(height));
    let shown = app.flights.iter().enumerate().skip(app.list_offset).take(height);
    let lines = shown.map(|(index, flight)| {
        let line = row(flight, inner.width.into());
        match index == selected {
            // Reversed colours would make a patchwork.
            true => Line::styled(line.to_string(), PLAIN.reversed()),
            false => line,
        }
    });
    frame.render_widget(block, area);
    frame.render_widget(Text::from_iter(lines), inner);
}

/// Never claims that a node which has not answered has no work.
fn nothing(app: &App) -> String {
    let unheard: Vec<_> = app.nodes.iter().filter(|it| !it.current).map(|it| &*it.name).collect();
    match unheard.is_empty() {
        _ if app.nodes.is_empty() => "Loading…".into(),
        true => "No work yet. Press a to ask an agent.".into(),
        false => {
            format!("The work on {} is unknown. The other nodes have none.", unheard.join(", "))
        }
    }
}

fn row(flight: &FlightView, width: usize) -> Line<'static> {
    let (state, style) = state(flight);
    let age = rough(ids::now().saturating_sub(flight.created_at));
    let agent = flight.target_agent_id.split('.').next().unwrap_or_default();
    let harness = flight.execution_resolution.harness.resolved.as_deref().unwrap_or_default();
    let mut line = Line::from(Span::styled(format!(" {}", fit(state, 14)), style));
    line.push_span(Span::raw(fit(agent, width / 7) + " "));
    line.push_span(Span::raw(fit(&flight.executor.name, width / 9) + " "));
    if width >= 70 {
        line.push_span(Span::styled(fit(harness, 8) + " ", FAINT));
    }
    line.push_span(Span::raw(fit(&flight.title, width.saturating_sub(line.width() + 6))));
    line.push_span(Span::styled(format!("{age:>5} "), FAINT));
    line
}

fn state(flight: &FlightView) -> (&'static str, Style) {
    match flight.state {
        State::Completed => ("✓ completed", GOOD),
        State::Failed => ("✗ failed", BAD),
        State::Cancelled => ("- cancelled", FAINT),
        _ if !flight.reachable => ("? unreachable", BAD),
        _ if !flight.approvals.is_empty() => ("! needs you", URGENT),
        State::Queued => ("· queued", PLAIN),
        State::Waking => ("● starting", ACCENT),
        State::Waiting => ("● answered", ACCENT),
        State::Running => ("● running", ACCENT),
    }
}

fn selected(frame: &mut Frame, area: Rect, reading: &mut Reading) {
    let flight = &reading.flight;
    let view = if reading.shows_answer() { "Answer" } else { "Output" };
    let mut block = rule(view).title(Span::styled(
        visible(&format!(
            " {}  {}  {} ",
            flight.binding_ref,
            flight.target_agent_id,
            runtime(flight)
        )),
        PLAIN.not_dim(),
    ));
    let inner = inset(block.inner(area));
    let summary = if flight.error.is_some() { "failed" } else { &flight.summary };
    let mut head = rows(summary, state(flight).1, inner.width, 2);
    if let Some(request) = flight.approvals.first() {
        let detail = fit(&brief(&request.detail, 1000), usize::from(inner.width) - 2);
        head.push_line(Line::from(vec![Span::styled("│ ", URGENT), Span::raw(detail)]));
    }
    let [top, rest] = split(inner, head.height() + 1);
    if let Some(percent) = reading.pager().draw(frame, rest) {
        block = block.title(corner(format!("{percent}%")));
    }
    frame.render_widget(block, area);
    frame.render_widget(head, top);
}

fn rule(title: &str) -> Block<'static> {
    let title = vec![Span::raw("─"), Span::styled(format!(" {title} "), BOLD.not_dim())];
    Block::new().borders(Borders::TOP).border_style(FAINT).title(title)
}

fn corner(text: String) -> Line<'static> {
    Line::from(format!(" {text} ─")).right_aligned()
}
