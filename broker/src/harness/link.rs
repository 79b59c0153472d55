//! One JSON object a line, which is how every agent talks.

use std::collections::VecDeque;

use serde::Serialize;
use serde_json::Value;
use tokio::process::Command;

use super::{Child, Ending, Event, Failure, Harness, Launch, text::mend_surrogates};
use crate::turn::{End, MAX_TEXT_BYTES, Output, Usage};

/// Room for the largest answer with every byte escaped, and its envelope.
const MAX_LINE_BYTES: usize = 3 * MAX_TEXT_BYTES;
/// A buffer that grew past this for one long line is given back.
const KEPT_BUFFER_BYTES: usize = 256 << 10;

/// An adapter's two ways out: messages to the agent, and events to the supervisor.
pub(super) struct Link {
    pub(super) child: Child,
    pub(super) events: VecDeque<Event>,
    buffer: Vec<u8>,
    /// Where the next line starts, and how far it has been searched for its end.
    start: usize,
    searched: usize,
}

impl Link {
    pub(super) fn spawn(launch: &Launch, command: Command) -> Result<Self, Failure> {
        let child = Child::spawn(&launch.harness, command)?;
        Ok(Self { child, events: VecDeque::new(), buffer: Vec::new(), start: 0, searched: 0 })
    }

    /// As if the agent had written this and nothing else.
    #[cfg(feature = "fuzzing")]
    pub(super) fn preload(&mut self, stream: &[u8]) {
        (self.buffer, self.start, self.searched) = (stream.to_vec(), 0, 0);
    }

    pub(super) fn harness(&self) -> &Harness {
        &self.child.harness
    }

    pub(super) fn send(&self, message: &impl Serialize) {
        if let Ok(mut line) = serde_json::to_vec(message) {
            line.push(b'\n');
            self.child.write(line);
        }
    }

    /// The next message, skipping banners and log lines. Cancel-safe.
    pub(super) async fn receive(&mut self) -> Result<Value, Failure> {
        loop {
            while let Some(at) = self.buffer[self.searched..].iter().position(|&b| b == b'\n') {
                let message = parse(&self.buffer[self.start..self.searched + at]);
                self.start = self.searched + at + 1;
                self.searched = self.start;
                if let Some(message) = message {
                    return Ok(message);
                }
            }
            if self.start > 0 {
                self.buffer.drain(..self.start);
                self.buffer.shrink_to(KEPT_BUFFER_BYTES);
            }
            (self.start, self.searched) = (0, self.buffer.len());
            if self.buffer.len() > MAX_LINE_BYTES {
                let cap = MAX_LINE_BYTES >> 20;
                return Err(self.harness().failed(format_args!("wrote a line of over {cap} MiB")));
            }
            if !self.child.read(&mut self.buffer).await {
                if self.buffer.is_empty() {
                    return Err(self.child.exit_failure());
                }
                self.buffer.push(b'\n');
            }
        }
    }

    pub(super) fn emit(&mut self, event: Event) {
        self.events.push_back(event);
    }

    pub(super) fn output(&mut self, output: Output) {
        self.emit(Event::Output(output));
    }

    pub(super) fn end(&mut self, end: impl Into<End>, answer: String, usage: Option<Usage>) {
        self.emit(Event::Ended(Ending { end: end.into(), answer, usage }));
    }
}

fn parse(line: &[u8]) -> Option<Value> {
    if !line.trim_ascii_start().starts_with(b"{") {
        return None;
    }
    serde_json::from_slice(line)
        .or_else(|_| serde_json::from_str(&mend_surrogates(&String::from_utf8_lossy(line))))
        .ok()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn broken_text_does_not_lose_the_message() {
        let halves = br#"{"text": "\ud83d\ude00 \ud83d \\ud83d \ude00"}"#;
        assert_eq!(parse(halves).unwrap()["text"], "😀 \u{fffd} \\ud83d \u{fffd}");
        assert_eq!(parse(b"{\"text\": \"caf\xe9\"}").unwrap()["text"], "caf\u{fffd}");
        assert_eq!(parse(b"Update available"), None);
    }

    proptest! {
        #[test]
        fn mending_never_lengthens_a_line(line in r"(\\|u|d8|dc|00|é){0,24}") {
            prop_assert!(mend_surrogates(&line).len() <= line.len());
        }
    }
}
