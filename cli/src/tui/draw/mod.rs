//! The screen, from top to bottom: the mesh, the work or a dialog, a notice and the help line.

mod dialogs;
mod nodes;
mod work;

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Margin, Rect},
    style::Style,
    text::{Line, Span, Text},
};

use super::{
    app::App,
    text::{ACCENT, FAINT, wrap},
};

const MIN_SIZE: (u16, u16) = (40, 12);
const MAX_NOTICE_ROWS: usize = 3;

/// Keys and what they do, the most useful first.
type Hints = Vec<(&'static str, &'static str)>;

pub(super) fn all(frame: &mut Frame, app: &mut App) {
    let area = frame.area();
    if area.width < MIN_SIZE.0 || area.height < MIN_SIZE.1 {
        let needs = format!("Scout needs a window of {}x{} or more", MIN_SIZE.0, MIN_SIZE.1);
        return frame.render_widget(rows(&needs, FAINT, area.width, usize::MAX), area);
    }
    let notice = app.notice.as_ref().map_or_else(Text::default, |(style, text)| {
        rows(text, *style, area.width - 2, MAX_NOTICE_ROWS)
    });
    let [mesh, body, said, help] = area.layout(&Layout::vertical([
        Constraint::Length(2),
        Constraint::Fill(1),
        Constraint::Length(notice.height() as u16),
        Constraint::Length(1),
    ]));
    nodes::header(frame, inset(mesh), app);
    let hints = match app.dialog.take() {
        Some(mut dialog) => {
            let hints = dialogs::draw(frame, body, &mut dialog, app);
            app.dialog = Some(dialog);
            hints
        }
        None => work::draw(frame, body, app),
    };
    frame.render_widget(notice, inset(said));
    frame.render_widget(help_line(hints, inset(help).width.into()), inset(help));
}

/// A narrow screen loses hints from the end, apart from the last.
fn help_line(mut hints: Hints, width: usize) -> Line<'static> {
    loop {
        let spans = hints.iter().flat_map(|(key, action)| {
            [Span::styled(*key, ACCENT.bold()), Span::styled(format!(" {action}  "), FAINT)]
        });
        let line = Line::from_iter(spans);
        if line.width() <= width + 2 || hints.len() < 2 {
            return line;
        }
        hints.remove(hints.len() - 2);
    }
}

fn rows(text: &str, style: Style, width: u16, most: usize) -> Text<'static> {
    let rows = text.lines().take(most).flat_map(|line| wrap(line, width.into()));
    Text::from_iter(rows.take(most).map(|row| Line::styled(row, style)))
}

fn inset(area: Rect) -> Rect {
    area.inner(Margin::new(1, 0))
}

/// Splits off the first `height` rows.
fn split(area: Rect, height: usize) -> [Rect; 2] {
    let height = height.min(area.height.into()) as u16;
    [Rect { height, ..area }, Rect { y: area.y + height, height: area.height - height, ..area }]
}
