//! The box that a prompt, an answer or a filter is typed in.

use ratatui::{
    Frame,
    crossterm::event::{Event, KeyCode, KeyModifiers},
    layout::Rect,
    text::Text,
};
use scout_node::Refusal;
use tui_input::{Input, backend::crossterm::EventHandler};
use unicode_width::UnicodeWidthStr;

use super::text::{visible, wrap};

/// Each key costs time in proportion to the text.
const MAX_BYTES: usize = 1 << 20;
/// Only this much on either side of the cursor is laid out.
const WINDOW_BYTES: usize = 8 << 10;

#[derive(Default)]
pub(super) struct Editor(Input);

impl Editor {
    pub(super) fn text(&self) -> &str {
        self.0.value()
    }

    pub(super) fn hear(&mut self, event: &Event) -> Result<(), Refusal> {
        match event {
            // Terminals paste a line break as a carriage return.
            Event::Paste(text) => self.insert(&text.replace("\r\n", "\n").replace('\r', "\n")),
            Event::Key(key)
                if matches!(
                    (key.code, key.modifiers),
                    (KeyCode::Enter, KeyModifiers::ALT)
                        | (KeyCode::Char('j'), KeyModifiers::CONTROL)
                ) =>
            {
                self.insert("\n")
            }
            _ => {
                self.0.handle_event(event);
                Ok(())
            }
        }
    }

    pub(super) fn draw(&self, frame: &mut Frame, area: Rect) {
        let (before, after) = self.halves();
        let before =
            &before[before.floor_char_boundary(before.len().saturating_sub(WINDOW_BYTES))..];
        let window = [before, &after[..after.floor_char_boundary(WINDOW_BYTES)]].concat();
        // The last column is left for the cursor.
        let width = usize::from(area.width.saturating_sub(1));
        let cursor_line = before.matches('\n').count();
        let mut left = visible(before.rsplit('\n').next().unwrap_or_default()).len();
        let (mut rows, mut x, mut y) = (Vec::new(), 0, 0);
        for (number, line) in window.split('\n').enumerate() {
            let wrapped = wrap(line, width);
            for (index, row) in wrapped.iter().enumerate().filter(|_| number == cursor_line) {
                (x, y) = (row[..row.floor_char_boundary(left)].width(), rows.len() + index);
                let Some(rest) = left.checked_sub(row.len()) else { break };
                left = rest;
            }
            rows.extend(wrapped);
        }
        let first = (y + 1).saturating_sub(area.height.max(1).into());
        frame.render_widget(Text::from_iter(rows.drain(first..)), area);
        frame.set_cursor_position((area.x + x as u16, area.y + (y - first) as u16));
    }

    fn insert(&mut self, text: &str) -> Result<(), Refusal> {
        if self.text().len() + text.len() > MAX_BYTES {
            let message = format!("nothing was pasted: the box takes {} MiB", MAX_BYTES >> 20);
            return Err(Refusal::new("too_large", message).next("run `scout ask --prompt-file`"));
        }
        let (before, after) = self.halves();
        let cursor = self.0.cursor() + text.chars().count();
        self.0 = Input::new([before, text, after].concat()).with_cursor(cursor);
        Ok(())
    }

    fn halves(&self) -> (&str, &str) {
        let text = self.text();
        text.split_at(text.char_indices().nth(self.0.cursor()).map_or(text.len(), |(at, _)| at))
    }
}
