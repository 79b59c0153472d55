//! Text on its way into and out of FTS5.

use std::borrow::Cow;

/// What FTS5 is told to put around a match.
pub(super) const OPEN: &str = "\u{1}";
pub(super) const CLOSE: &str = "\u{2}";
/// Parts characters that are written with no space between words.
const GAP: char = '\u{1f}';
/// Each word of a query costs memory and time, and more than these add nothing.
const MAX_QUERY_WORDS: usize = 64;
pub(super) const MAX_QUERY_BYTES: usize = 8 << 10;
const PASSAGE_BYTES: usize = 16 << 10;
const SNIPPET_BEFORE_BYTES: usize = 60;
const SNIPPET_BYTES: usize = 220;

/// A query in FTS5's language, in which nothing that was typed is an operator.
pub(super) struct Expression {
    pub(super) text: String,
    pub(super) terms: usize,
    /// The end of the query was left out.
    pub(super) shortened: bool,
}

/// Splits a long text, between words where it can.
pub(super) fn passages(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let mut end = text.floor_char_boundary(PASSAGE_BYTES);
        if end < text.len() {
            let late = |at: &usize| *at > PASSAGE_BYTES / 2;
            let (start, is_break) = (&text[..end], |c: char| !c.is_alphanumeric());
            let line = start.rfind('\n').filter(late);
            let word = || start.rfind(char::is_whitespace).filter(late);
            end = line.or_else(word).or_else(|| start.rfind(is_break).filter(late)).unwrap_or(end);
        }
        let passage;
        (passage, text) = text.split_at(end);
        (!passage.is_empty()).then_some(passage)
    })
}

/// Makes each Chinese, Japanese, Korean or Thai character a word, so that any run of them is found
/// as a phrase. Control characters go, and with them whatever could pass for a mark.
pub(super) fn stored(text: &str) -> Cow<'_, str> {
    let is_hidden = |c: char| c.is_control() && !c.is_whitespace();
    if !text.contains(|c| is_hidden(c) || is_unspaced(c)) {
        return text.into();
    }
    let (mut stored, mut chars) = (String::with_capacity(text.len()), text.chars());
    while let Some(c) = chars.next() {
        match c {
            // The end of a colour code would stick to the word after it.
            '\u{1b}' if chars.as_str().starts_with('[') => {
                let code = chars.as_str()[1..].trim_start_matches(|c| matches!(c, '0'..='?'));
                chars =
                    code.strip_prefix(|c: char| c.is_ascii_alphabetic()).unwrap_or(code).chars();
            }
            c if is_hidden(c) => stored.push(' '),
            c if is_unspaced(c) => {
                stored.extend((!stored.ends_with(GAP)).then_some(GAP));
                stored.extend([c, GAP]);
            }
            c => stored.push(c),
        }
    }
    stored.into()
}

fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17ff}'
        | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}'
        | '\u{f900}'..='\u{faff}' | '\u{ff66}'..='\u{ff9f}' | '\u{20000}'..='\u{3ffff}')
}

/// Every word must occur, and those in double quotes must be in that order.
pub(super) fn expression(typed: &str) -> Expression {
    let start = &typed[..typed.floor_char_boundary(MAX_QUERY_BYTES)];
    let (text, mut in_word) = (stored(start), false);
    let mut word_starts = text.char_indices().filter(|(_, c)| {
        let was_in_word = std::mem::replace(&mut in_word, c.is_alphanumeric());
        in_word && !was_in_word
    });
    let cut = word_starts.nth(MAX_QUERY_WORDS).map(|(at, _)| at);
    let parts: Vec<_> = text[..cut.unwrap_or(text.len())].split(['"', '“', '”']).collect();
    let mut terms = Vec::new();
    for (number, part) in parts.iter().enumerate() {
        match number % 2 == 1 && number + 1 < parts.len() {
            true => terms.push(*part),
            false => terms.extend(part.split_whitespace()),
        }
    }
    terms.retain(|term| term.contains(char::is_alphanumeric));
    Expression {
        text: terms.iter().map(|term| format!("\"{term}\"")).collect::<Vec<_>>().join(" "),
        terms: terms.len(),
        shortened: cut.is_some() || start.len() < typed.len(),
    }
}

/// Where the most matches stand side by side in a marked text, and how many they are.
pub(super) fn longest_run(marked: &str) -> (usize, usize) {
    let (mut best, mut run) = ((0, 0), (0, 0));
    for (at, _) in marked.match_indices(OPEN) {
        let before = marked[..at].trim_end_matches([' ', '\n', '\t']);
        run = if before.ends_with(CLOSE) { (run.0, run.1 + 1) } else { (at, 1) };
        if run.1 > best.1 {
            best = run;
        }
    }
    best
}

/// One line from around the byte `at` of a marked text.
pub(super) fn snippet(marked: &str, at: usize) -> String {
    let start = marked.floor_char_boundary(at.saturating_sub(SNIPPET_BEFORE_BYTES));
    let start = match marked[start..at].find(char::is_whitespace) {
        Some(space) if start > 0 => start + space,
        _ => start,
    };
    let end = marked.floor_char_boundary(start + SNIPPET_BYTES);
    let plain = marked[start..end].replace(['\u{1}', '\u{2}', GAP], "");
    let dots = |cut: bool| if cut { "…" } else { "" };
    let line = plain.split_whitespace().collect::<Vec<_>>().join(" ");
    format!("{}{line}{}", dots(start > 0), dots(end < marked.len()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_long_text_is_split_between_words_and_loses_nothing() {
        let text = "wörter ".repeat(10_000);
        assert_eq!(passages(&text).collect::<String>(), text);
        assert!(passages(&text).flat_map(str::split_whitespace).all(|word| word == "wörter"));
    }

    proptest! {
        #[test]
        fn fts5_accepts_whatever_is_typed(typed in r#"(["*^():{}+\x00\x1b\[ -]|NEAR|OR|語|\PC)*"#) {
            let sql = rusqlite::Connection::open_in_memory().unwrap();
            sql.execute_batch(include_str!("schema.sql")).unwrap();
            let expression = expression(&typed);
            let count = "SELECT count(*) FROM words WHERE words MATCH ?";
            let found = sql.query_row(count, [&expression.text], |row| row.get::<_, u64>(0));
            prop_assert!(expression.terms == 0 || found.is_ok(), "{found:?}");
        }
    }
}
