//! Keeping a harness's text within bounds, and valid whatever its encoding.

use std::mem;

use crate::turn::MAX_TEXT_BYTES;

/// Enough for an error with a short trace.
pub(crate) const MAX_MESSAGE_BYTES: usize = 4096;
const MAX_LINE_BYTES: usize = 400;
const TRUNCATED: &str = "\n[truncated by Scout]";

/// Cuts `text` to at most `limit` bytes, the mark included.
pub fn clip(mut text: String, limit: usize) -> String {
    if text.len() > limit {
        text.truncate(text.floor_char_boundary(limit - TRUNCATED.len()));
        text.push_str(TRUNCATED);
        text.shrink_to_fit();
    }
    text
}

/// The start of `text` as one short line.
pub(crate) fn one_line(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(MAX_LINE_BYTES)];
    let line = start.split_whitespace().collect::<Vec<_>>().join(" ");
    if start.len() < text.len() { line + "…" } else { line }
}

/// An answer that arrives in pieces.
#[derive(Default)]
pub(super) struct Answer(String);

impl Answer {
    /// Stops growing just past the cap, so that `clip` still sees that it was passed.
    pub(super) fn push(&mut self, piece: &str) {
        let room = (MAX_TEXT_BYTES + 1).saturating_sub(self.0.len());
        self.0.push_str(&piece[..piece.ceil_char_boundary(room)]);
    }

    pub(super) fn take(&mut self) -> String {
        mem::take(&mut self.0)
    }
}

/// Takes the text out of `bytes`, leaving only a character whose end has yet to arrive.
pub(super) fn take_text(bytes: &mut Vec<u8>) -> String {
    let unfinished = bytes.utf8_chunks().last().map_or(0, |chunk| {
        let cut_short = str::from_utf8(chunk.invalid()).is_err_and(|e| e.error_len().is_none());
        if cut_short { chunk.invalid().len() } else { 0 }
    });
    let whole = bytes.len() - unfinished;
    let text = String::from_utf8_lossy(&bytes[..whole]).into_owned();
    bytes.drain(..whole);
    text
}

/// JavaScript cuts strings in the middle of a character and writes the half as an escape, which is
/// not valid Unicode. Dropping such a line could drop the result.
pub(crate) fn mend_surrogates(mut json: &str) -> String {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut mended = String::with_capacity(json.len());
    while let Some(at) = json.find('\\') {
        mended.push_str(&json[..at]);
        json = &json[at..];
        let (length, valid) = match (unit(json), json.get(6..).and_then(unit)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => (12, true),
            (Some(0xd800..=0xdfff), _) => (6, false),
            _ => (json.ceil_char_boundary(2), true),
        };
        mended.push_str(if valid { &json[..length] } else { "\u{fffd}" });
        json = &json[length..];
    }
    mended + json
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn an_answer_is_whole_up_to_the_cap_and_marked_past_it() {
        for (extra, marked) in [("", false), ("é", true)] {
            let mut answer = Answer::default();
            answer.push(&"é".repeat(MAX_TEXT_BYTES / 2));
            answer.push(extra);
            answer.push(extra);
            let text = clip(answer.take(), MAX_TEXT_BYTES);
            assert!((MAX_TEXT_BYTES - 1..=MAX_TEXT_BYTES).contains(&text.len()));
            assert_eq!(text.ends_with(TRUNCATED), marked);
        }
    }

    proptest! {
        #[test]
        fn where_reads_fall_does_not_change_the_text(reads: Vec<Vec<u8>>) {
            let (mut pending, mut text) = (Vec::new(), String::new());
            for read in &reads {
                pending.extend(read);
                text += &take_text(&mut pending);
                prop_assert!(pending.len() < 4);
            }
            text += &String::from_utf8_lossy(&pending);
            let whole = reads.concat();
            prop_assert_eq!(text, String::from_utf8_lossy(&whole));
        }
    }
}
