//! One JSON record of any length, in bounded memory.

use std::io::{self, BufRead, Read};

use serde_json::Value;

use crate::harness::text::mend_surrogates;

/// A line up to this long is parsed as it is.
const PLAIN_BYTES: u64 = 256 << 10;
/// In a longer one each string is cut to this, so that an image costs no text beside it.
const MAX_STRING_BYTES: usize = 1 << 20;
/// Past either of these after the cuts, the record is given up.
const MAX_KEPT_BYTES: usize = 8 << 20;
const MAX_VALUES: usize = 100_000;

pub(super) struct Line {
    /// As it lies in the file.
    pub(super) length: u64,
    pub(super) ended: bool,
    pub(super) blank: bool,
    /// `None` if it is no JSON object, or too large.
    pub(super) record: Option<Value>,
}

/// Copies JSON, leaving out the ends of long strings.
#[derive(Default)]
struct Shortener {
    kept: Vec<u8>,
    values: usize,
    /// The length so far of the string that is open.
    string: Option<usize>,
    /// How many bytes of an escape are still to come.
    escape: u8,
    cutting: bool,
}

pub(super) fn read(reader: &mut impl BufRead) -> io::Result<Line> {
    let (mut piece, mut length, mut long) = (Vec::new(), 0, None::<Shortener>);
    loop {
        piece.clear();
        let count = reader.by_ref().take(PLAIN_BYTES).read_until(b'\n', &mut piece)? as u64;
        length += count;
        let ended = piece.ends_with(b"\n");
        let last = ended || count < PLAIN_BYTES;
        if !last || long.is_some() {
            long.get_or_insert_default().push(&piece);
        }
        if last {
            let blank = long.is_none() && piece.trim_ascii().is_empty();
            let record = long.map_or_else(|| parse(&piece), Shortener::record);
            return Ok(Line { length, ended, blank, record });
        }
    }
}

/// The record in `json`, which may span lines.
pub(super) fn of(json: &[u8]) -> Option<Value> {
    if json.len() as u64 <= PLAIN_BYTES {
        return parse(json);
    }
    let mut long = Shortener::default();
    long.push(json);
    long.record()
}

impl Shortener {
    fn record(self) -> Option<Value> {
        if self.is_full() { None } else { parse(&self.kept) }
    }

    fn push(&mut self, piece: &[u8]) {
        for &byte in piece {
            if self.is_full() {
                return;
            }
            match (self.string, byte) {
                (None, b'"') => self.string = Some(0),
                (None, b',' | b'{' | b'[') => self.values += 1,
                (None, _) => {}
                // The `u` of `\u` is the only one that an escape can hold.
                (Some(_), b'u') if self.escape == 1 => self.escape = 4,
                (Some(_), _) if self.escape > 0 => self.escape -= 1,
                (Some(_), b'"') => (self.string, self.cutting) = (None, false),
                (Some(length), _) => {
                    self.cutting |= length >= MAX_STRING_BYTES;
                    self.escape = u8::from(byte == b'\\');
                }
            }
            if !self.cutting {
                self.kept.push(byte);
                self.string = self.string.map(|length| length + 1);
            }
        }
    }

    fn is_full(&self) -> bool {
        self.kept.len() > MAX_KEPT_BYTES || self.values > MAX_VALUES
    }
}

fn parse(bytes: &[u8]) -> Option<Value> {
    let mended = || {
        let text = String::from_utf8_lossy(bytes);
        serde_json::from_str(&mend_surrogates(text.trim_start_matches('\u{feff}'))).ok()
    };
    serde_json::from_slice(bytes).ok().or_else(mended).filter(Value::is_object)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn record(line: impl AsRef<[u8]>) -> Option<Value> {
        read(&mut line.as_ref()).unwrap().record
    }

    #[test]
    fn a_long_string_is_cut_wherever_an_escape_falls_and_the_rest_is_kept() {
        for shift in 0..20 {
            let start = "x".repeat(MAX_STRING_BYTES - shift);
            let line = format!(r#"{{"a":"{start}\ud83d\ude00\"é\\\u0041 and on\"","b":"kept"}}"#);
            let record = record(line).unwrap();
            assert!(record["a"].as_str().unwrap().len() < MAX_STRING_BYTES + 8);
            assert_eq!(record["b"], "kept");
        }
    }

    #[test]
    fn broken_text_is_mended_and_a_vast_tree_is_given_up() {
        let line = b"\xef\xbb\xbf{\"a\":\"\\ud83d \xff \\ud83d\\ude00 \\\\ud83d\"}\r\n";
        assert_eq!(record(line).unwrap()["a"], "\u{fffd} \u{fffd} 😀 \\ud83d");
        assert_eq!(record(format!("{{\"a\":[{}0]}}", "{},".repeat(MAX_VALUES))), None);
    }

    proptest! {
        #[test]
        fn any_line_is_consumed_whole(line in r#"([{}":,é]|\\u?|d83d|dc00)*"#) {
            prop_assert_eq!(read(&mut line.as_bytes()).unwrap().length, line.len() as u64);
        }
    }
}
