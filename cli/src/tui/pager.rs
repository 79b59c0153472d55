//! Scrolling text. Only the lines on screen are laid out, so its length costs a frame nothing.

use ratatui::{Frame, layout::Rect, style::Style};

use super::text::wrap;

/// A longer line is broken as it arrives, which bounds the work of laying one out.
const MAX_LINE_BYTES: usize = 8 << 10;

/// The offset of a line, and a row of that line.
type Position = (usize, usize);

#[derive(Default)]
pub(super) struct Pager {
    text: String,
    /// The offsets at which the style changes.
    styles: Vec<(usize, Style)>,
    /// `None` keeps the end in view.
    top: Option<Position>,
    area: Rect,
}

impl Pager {
    pub(super) fn from_the_top() -> Self {
        Self { top: Some((0, 0)), ..Self::default() }
    }

    /// Continues the last line if that has the same style.
    pub(super) fn append(&mut self, style: Style, mut text: &str) {
        if self.styles.last().is_none_or(|(_, last)| *last != style) {
            self.end_line();
            self.styles.push((self.text.len(), style));
        }
        loop {
            let room = MAX_LINE_BYTES - (self.text.len() - self.line_start(self.text.len()));
            if text.len() <= room {
                return self.text.push_str(text);
            }
            let head = &text[..text.floor_char_boundary(room)];
            let end = head.rfind('\n').or_else(|| head.rfind(' ')).map_or(head.len(), |at| at + 1);
            self.text.push_str(&head[..end]);
            self.end_line();
            text = &text[end..];
        }
    }

    /// Text on lines of its own.
    pub(super) fn paragraph(&mut self, style: Style, text: &str) {
        self.end_line();
        self.append(style, text);
        if text.is_empty() {
            self.text.push('\n');
        }
        self.end_line();
    }

    /// Past `limit` bytes, forgets the older half.
    pub(super) fn keep_within(&mut self, limit: usize) {
        if self.text.len() <= limit {
            return;
        }
        let cut = self.line_start(self.text.floor_char_boundary(self.text.len() - limit / 2));
        self.text.drain(..cut);
        self.styles.drain(..self.style_index(cut));
        self.styles.iter_mut().for_each(|(at, _)| *at = at.saturating_sub(cut));
        self.top = self.top.map(|(at, row)| at.checked_sub(cut).map_or((0, 0), |at| (at, row)));
    }

    pub(super) fn scroll(&mut self, rows: isize) {
        let last = self.last_top();
        let top = self.top.map_or(last, |top| top.min(last));
        let top = match usize::try_from(rows) {
            Ok(rows) => self.rows_from(top).nth(rows).map_or(last, |(position, _)| position),
            Err(_) => self.back(top, rows.unsigned_abs()),
        };
        self.top = (top < last).then_some(top);
    }

    pub(super) fn page(&mut self, pages: isize) {
        self.scroll(pages * (self.area.height as isize - 1).max(1));
    }

    pub(super) fn go_to_start(&mut self) {
        self.top = Some((0, 0));
    }

    pub(super) fn go_to_end(&mut self) {
        self.top = None;
    }

    pub(super) fn follows(&self) -> bool {
        self.top.is_none()
    }

    /// How many rows of `area` it fills.
    pub(super) fn height_in(&mut self, area: Rect) -> usize {
        self.area = area;
        self.rows_from((0, 0)).take(area.height.into()).count()
    }

    /// Returns the percentage that ends on screen, or `None` if its end is there.
    pub(super) fn draw(&mut self, frame: &mut Frame, area: Rect) -> Option<usize> {
        self.area = area;
        let last = self.last_top();
        let mut rows = self.rows_from(self.top.map_or(last, |top| top.min(last)));
        for (y, ((at, _), row)) in (area.top()..area.bottom()).zip(&mut rows) {
            let style = self.styles[self.style_index(at)].1;
            frame.buffer_mut().set_stringn(area.x, y, row, area.width.into(), style);
        }
        rows.next().map(|((at, _), _)| (at as u64 * 100 / self.text.len() as u64) as usize)
    }

    fn rows_from(&self, (start, skipped): Position) -> impl Iterator<Item = (Position, String)> {
        let lines = self.text[start..]
            .split_inclusive('\n')
            .scan(start, |next, line| Some(std::mem::replace(next, *next + line.len())));
        lines.flat_map(move |at| {
            let rows = self.rows_of(at);
            // A wider screen gives a line fewer rows.
            let skipped = if at == start { skipped.min(rows.len() - 1) } else { 0 };
            rows.into_iter().enumerate().skip(skipped).map(move |(row, text)| ((at, row), text))
        })
    }

    fn rows_of(&self, start: usize) -> Vec<String> {
        wrap(self.text[start..].lines().next().unwrap_or_default(), self.area.width.into())
    }

    fn last_top(&self) -> Position {
        self.back((self.text.len(), 0), self.area.height.into())
    }

    fn back(&self, (mut at, mut row): Position, mut rows: usize) -> Position {
        while rows > row && at > 0 {
            rows -= row;
            at = self.line_start(self.text.floor_char_boundary(at - 1));
            row = self.rows_of(at).len();
        }
        (at, row.saturating_sub(rows))
    }

    fn line_start(&self, within: usize) -> usize {
        self.text[..within].rfind('\n').map_or(0, |at| at + 1)
    }

    fn style_index(&self, offset: usize) -> usize {
        self.styles.partition_point(|(at, _)| *at <= offset).saturating_sub(1)
    }

    fn end_line(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with('\n') {
            self.text.push('\n');
        }
    }
}
