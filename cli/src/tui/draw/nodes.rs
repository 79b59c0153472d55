//! The nodes, as the header and as a table.

use ratatui::{
    Frame,
    layout::Rect,
    style::Style,
    text::{Line, Span, Text},
};
use scout_node::api::NodeOverview;

use crate::{
    moment::ago,
    output::count,
    tui::{
        app::App,
        text::{ACCENT, BAD, BOLD, FAINT, GOOD, PLAIN, URGENT, fit, visible},
    },
};

pub(super) fn header(frame: &mut Frame, area: Rect, app: &App) {
    let width = usize::from(area.width);
    let mut title = Line::from(Span::styled("scout", ACCENT.bold()));
    let below = if let Some((since, why)) = &app.disconnected {
        let text = format!(" Disconnected {}. What is shown may be out of date ", ago(*since));
        title.extend([Span::raw("  "), Span::styled(text, BAD.bold().reversed())]);
        Line::styled(fit(&why.sentence(), width), BAD)
    } else {
        let offline = app.nodes.iter().filter(|node| !node.online).count();
        let waiting = app.flights.iter().filter(|flight| !flight.approvals.is_empty()).count();
        let open = app.flights.iter().filter(|flight| !flight.state.is_final()).count();
        let more = if app.nodes.iter().any(|node| node.truncated) { "+" } else { "" };
        let counts = [
            (app.nodes.len(), count(app.nodes.len(), "node"), FAINT),
            (offline, format!("{offline} offline"), BAD),
            (open, format!("{open}{more} open"), FAINT),
            (waiting, format!("{waiting} waiting for you"), URGENT),
        ];
        let counts = counts.into_iter().filter(|(number, ..)| *number > 0);
        title.extend(counts.map(|(_, text, style)| Span::styled(format!("  {text}"), style)));
        strip(&app.nodes, width)
    };
    frame.render_widget(Text::from(vec![title, below]), area);
}

fn strip(nodes: &[NodeOverview], width: usize) -> Line<'static> {
    let mut line = Line::default();
    for (index, node) in nodes.iter().enumerate() {
        let (mark, style, state) = state(node);
        let brief = match node.load.filter(|_| node.current) {
            Some(load) => format!("{}/{}", load.running, load.slots),
            None => state.into(),
        };
        let entry = Line::from(vec![
            Span::styled(mark, style),
            Span::raw(format!(" {} ", visible(&node.name))),
            Span::styled(brief + "   ", if node.current { FAINT } else { style }),
        ]);
        let rest = format!("+{} more", nodes.len() - index);
        let reserved = if index + 1 < nodes.len() { rest.len() } else { 0 };
        if line.width() + entry.width() + reserved > width {
            line.push_span(Span::styled(rest, FAINT));
            break;
        }
        line.extend(entry);
    }
    line
}

pub(super) fn table(frame: &mut Frame, area: Rect, first: &mut usize, app: &App) {
    *first = (*first).min((app.nodes.len() + 1).saturating_sub(area.height.into()));
    let head = format!("  {:<20} {:<14} {:<11} LOAD", "NODE", "STATE", "ROUND TRIP");
    let rows = app.nodes.iter().skip(*first).map(|node| {
        let lost = app.disconnected.is_some();
        let (mark, style, state) = if lost { ("?", FAINT, "unknown") } else { state(node) };
        let trip = match node.rtt_ms.filter(|_| node.online) {
            _ if node.local => "this node".into(),
            Some(trip) => format!("{trip:.1} ms"),
            None => String::new(),
        };
        let load = match (node.load.filter(|_| node.current && !lost), node.last_seen) {
            (Some(it), _) => format!("{}/{} running, {} queued", it.running, it.slots, it.queued),
            (None, Some(seen)) if !node.online => format!("unknown; last seen {}", ago(seen)),
            (None, _) => "unknown".into(),
        };
        Line::from(vec![
            Span::styled(mark, style),
            Span::styled(format!(" {} ", fit(&node.name, 20)), BOLD),
            Span::styled(format!("{state:<15}"), style),
            Span::styled(format!("{trip:<12}{load}"), PLAIN),
        ])
    });
    frame.render_widget(Text::from_iter([Line::styled(head, FAINT)].into_iter().chain(rows)), area);
}

fn state(node: &NodeOverview) -> (&'static str, Style, &'static str) {
    match (node.online, node.current) {
        (true, true) => ("●", GOOD, "online"),
        (true, false) => ("◌", URGENT, "no answer yet"),
        (false, _) => ("○", BAD, "offline"),
    }
}
