//! The dialogs. Each takes the place of the work, and returns its own help line.

use std::time::Instant;

use ratatui::{
    Frame,
    layout::{Margin, Rect},
    style::Style,
    text::{Line, Span},
    widgets::{Block, BorderType, List, ListState, Padding},
};

use super::{Hints, nodes, rows, split};
use crate::tui::{
    app::App,
    dialog::{Dialog, Picker, Request},
    text::{ACCENT, BAD, BOLD, FAINT, PLAIN, URGENT, fit, visible},
};

const CLOSE: (&str, &str) = ("esc", "close");
const SCROLL: (&str, &str) = ("↑↓", "scroll");

pub(super) fn draw(frame: &mut Frame, area: Rect, dialog: &mut Dialog, app: &App) -> Hints {
    match dialog {
        Dialog::Agents(picker) => {
            let inner = boxed(frame, area, "Ask which agent?", ACCENT);
            let agents = picker.agents(app.agents.as_deref().unwrap_or_default());
            let lines = agents.iter().map(|agent| {
                let away = if agent.reachable { "" } else { "offline; the ask will wait" };
                format!("{} {} {away}", fit(&agent.definition_id, 24), fit(&agent.node.name, 18))
            });
            let none = match app.agents.as_deref() {
                None => "Loading…",
                Some([]) => "No node has a project. Run `scout setup --source-root DIR`.",
                Some(_) => "No agent matches.",
            };
            pick(frame, inner, picker, lines.collect(), none)
        }
        Dialog::Runtimes(agent, picker) => {
            let title =
                format!("Ask {} on {} with which runtime?", agent.definition_id, agent.node.name);
            let inner = boxed(frame, area, &title, ACCENT);
            let [inner, foot] = split(inner, usize::from(inner.height).saturating_sub(1));
            frame.render_widget(Line::styled("Or type harness/model/effort.", FAINT), foot);
            let lines = picker.runtimes(agent).into_iter().map(|name| {
                visible(&name) + if name == agent.default_harness { " (default)" } else { "" }
            });
            let lines = lines.collect();
            pick(frame, inner, picker, lines, "No harness is installed there.")
        }
        Dialog::Prompt(prompt) => {
            let inner = boxed(frame, area, &prompt.title, ACCENT);
            let [inner, foot] = split(inner, usize::from(inner.height).saturating_sub(1));
            app.draft.draw(frame, inner);
            let mode = prompt.wishes.permissions.map_or("default", |mode| mode.name());
            let status =
                if prompt.sending { "Sending…".into() } else { format!("Permissions: {mode}") };
            frame.render_widget(Line::styled(status, FAINT), foot);
            vec![("enter", "send"), ("alt-enter", "new line"), ("tab", "permissions"), CLOSE]
        }
        Dialog::Request(request) => review(frame, area, request, app),
        Dialog::Cancel(flight) => {
            let [area, _] = split(area, 8);
            let inner = boxed(frame, area, &format!("Cancel {}?", flight.binding_ref), BAD);
            let mut text = rows(&flight.title, BOLD, inner.width, 2);
            let effect = format!(
                "\nThis stops {}, its processes and the asks that it made.",
                flight.target_agent_id
            );
            text.extend(rows(&effect, PLAIN, inner.width, 4));
            frame.render_widget(text, inner);
            vec![("y", "cancel it"), ("n", "let it run")]
        }
        Dialog::Help(pager) => {
            let inner = boxed(frame, area, "Keys", ACCENT);
            pager.draw(frame, inner);
            vec![SCROLL, CLOSE]
        }
        Dialog::Nodes(first) => {
            let inner = boxed(frame, area, "Nodes", ACCENT);
            nodes::table(frame, inner, first, app);
            vec![SCROLL, CLOSE]
        }
    }
}

fn review(frame: &mut Frame, area: Rect, request: &mut Request, app: &App) -> Hints {
    let (flight, question) = (&request.flight, request.is_question());
    let kind = if question { "Question" } else { "Request" };
    let title = format!(
        "{kind} {} from {} ({})",
        request.approval.id, flight.target_agent_id, flight.binding_ref
    );
    let foot_rows = if question { 4 } else { 1 };
    // Two borders, and a blank row above the foot.
    let height = request.pager.height_in(area.inner(Margin::new(2, 0))) + 3 + foot_rows;
    let inner = boxed(frame, split(area, height)[0], &title, URGENT);
    let [text, foot] = split(inner, usize::from(inner.height).saturating_sub(foot_rows));
    let [status, answer] = split(foot, 1);
    let unseen = request.pager.draw(frame, text);
    if unseen.is_none() {
        request.seen.get_or_insert_with(Instant::now);
    }
    let (said, hints) = match (question, request.seen) {
        _ if !request.is_open(&app.flights) => {
            ("It was answered elsewhere, or is no longer open.", vec![CLOSE])
        }
        (true, _) => {
            request.answer.draw(frame, answer);
            let said = match request.approval.options.is_empty() {
                true => "Your answer:",
                false => "Your answer, or an option's number:",
            };
            (said, vec![("enter", "answer"), ("ctrl-d", "decline"), SCROLL, CLOSE])
        }
        (false, Some(_)) => ("Allow this?", vec![("y", "allow"), ("n", "deny"), SCROLL, CLOSE]),
        (false, None) => (
            "Scroll to its end to allow it.",
            vec![("space", "next page"), ("n", "deny"), SCROLL, CLOSE],
        ),
    };
    let more = unseen.map(|percent| format!("{percent}% ↓  ")).unwrap_or_default();
    frame.render_widget(Line::styled(more + said, URGENT), status);
    hints
}

fn pick(
    frame: &mut Frame,
    area: Rect,
    picker: &mut Picker,
    lines: Vec<String>,
    none: &str,
) -> Hints {
    let [top, rest] = split(area, 2);
    frame.render_widget(Span::styled("›", ACCENT), top);
    picker.filter.draw(frame, Rect { x: top.x + 2, width: top.width - 2, height: 1, ..top });
    picker.index = picker.index.min(lines.len().saturating_sub(1));
    if lines.is_empty() {
        frame.render_widget(rows(none, FAINT, rest.width, 2), rest);
    }
    let list = List::new(lines).highlight_style(PLAIN.reversed());
    let mut state = ListState::default().with_selected(Some(picker.index));
    frame.render_stateful_widget(list, rest, &mut state);
    vec![("enter", "choose"), ("↑↓", "select"), ("type", "to filter"), CLOSE]
}

/// Draws a box and returns the room in it.
fn boxed(frame: &mut Frame, area: Rect, title: &str, style: Style) -> Rect {
    let block = Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(style)
        .padding(Padding::horizontal(1))
        .title(Span::styled(format!(" {} ", visible(title)), BOLD));
    let inner = block.inner(area);
    frame.render_widget(block, area);
    inner
}
