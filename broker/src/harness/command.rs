//! The `command` adapter: the prompt goes to stdin, and stdout is the answer.

use super::{
    Child, Ending, Event, Failure, Launch, environment,
    text::{self, Answer},
};
use crate::turn::{End, Output};

pub(super) struct Filter {
    pub(super) child: Child,
    undecoded: Vec<u8>,
    answer: Answer,
}

impl Filter {
    pub(super) fn start(launch: &Launch, prompt: String) -> Result<Self, Failure> {
        let mut child = Child::spawn(&launch.harness, environment::command(launch)?)?;
        child.write(prompt.into_bytes());
        child.close_stdin();
        Ok(Self { child, undecoded: Vec::new(), answer: Answer::default() })
    }

    pub(super) async fn next(&mut self) -> Event {
        let piece = if self.child.read(&mut self.undecoded).await {
            text::take_text(&mut self.undecoded)
        } else if !self.undecoded.is_empty() {
            self.undecoded.clear();
            char::REPLACEMENT_CHARACTER.into()
        } else {
            let answer = self.answer.take();
            let end = if self.child.succeeded() && !answer.is_empty() {
                End::Completed
            } else {
                self.child.exit_failure().into()
            };
            return Event::Ended(Ending { end, answer, usage: None });
        };
        self.answer.push(&piece);
        Event::Output(Output::Text(piece))
    }
}
