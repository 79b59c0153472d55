//! Others' text as cells of the screen.

use ratatui::style::Style;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::output::one_line;

pub(super) const PLAIN: Style = Style::new();
pub(super) const BOLD: Style = Style::new().bold();
pub(super) const FAINT: Style = Style::new().dim();
pub(super) const ACCENT: Style = Style::new().cyan();
pub(super) const GOOD: Style = Style::new().green();
pub(super) const URGENT: Style = Style::new().yellow().bold();
pub(super) const BAD: Style = Style::new().red();

/// One line in which everything can be seen: what a terminal would obey or hide is spelled out.
pub(super) fn visible(line: &str) -> String {
    let mut shown = String::new();
    for grapheme in one_line(&line.replace('\t', "    ")).graphemes(true) {
        match grapheme.width() {
            0 => shown.extend(grapheme.escape_unicode()),
            _ => shown.push_str(grapheme),
        }
    }
    shown
}

/// The rows of a line, broken after spaces where it has any. Joined, they are `visible(line)`.
pub(super) fn wrap(line: &str, width: usize) -> Vec<String> {
    let line = visible(line);
    let mut rows = Vec::new();
    let (mut start, mut word, mut used) = (0, 0, 0);
    for (at, grapheme) in line.grapheme_indices(true) {
        while used + grapheme.width() > width && at > start {
            let end = if word > start { word } else { at };
            rows.push(line[start..end].to_owned());
            (start, used) = (end, line[end..at].width());
        }
        used += grapheme.width();
        if grapheme == " " {
            word = at + 1;
        }
    }
    rows.push(line[start..].to_owned());
    rows
}

/// Exactly `width` cells, padded or cut with a mark.
pub(super) fn fit(line: &str, width: usize) -> String {
    let mut line = visible(line);
    if line.width() > width {
        let mut used = 0;
        let fits = |grapheme: &&str| {
            used += grapheme.width();
            used < width
        };
        line = line.graphemes(true).take_while(fits).chain((width > 0).then_some("…")).collect();
    }
    let padding = width.saturating_sub(line.width());
    line + &" ".repeat(padding)
}
