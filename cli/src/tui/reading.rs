//! The selected flight: its live output and its answer.

use scout_node::api::{FlightView, OutputItem};
use tokio::task::JoinSet;

use super::{
    feed::Feed,
    pager::Pager,
    text::{ACCENT, BAD, BOLD, FAINT, PLAIN, URGENT},
};
use crate::flights::{aside, brief};

/// Twice what a spool keeps.
const MAX_OUTPUT_BYTES: usize = 16 << 20;
/// A longer prompt would push the answer off the first screen.
const PROMPT_CHARS: usize = 400;

pub(super) struct Reading {
    pub(super) flight: FlightView,
    prompt: Option<String>,
    output: Pager,
    answer: Option<Pager>,
    wants_output: bool,
    _following: JoinSet<()>,
}

impl Reading {
    pub(super) fn new(flight: FlightView, feed: &Feed) -> Self {
        Self {
            _following: feed.follow(&flight.id),
            flight,
            prompt: None,
            output: Pager::default(),
            answer: None,
            wants_output: false,
        }
    }

    pub(super) fn hear_of(&mut self, flight: &mut FlightView) {
        self.prompt = self.prompt.take().or(flight.prompt.take());
        let Some(answer) = flight.output.take() else { return };
        let prompt = self.prompt.as_deref().unwrap_or(&flight.title).trim();
        let mut pager = Pager::from_the_top();
        pager.paragraph(BOLD, &format!("{}: {}", flight.requester_id, brief(prompt, PROMPT_CHARS)));
        pager.paragraph(PLAIN, "");
        for denial in &flight.denials {
            pager.paragraph(URGENT, &format!("Denied: {denial}"));
        }
        if let Some(error) = &flight.error {
            pager.paragraph(BAD, error);
        }
        pager.paragraph(PLAIN, &answer);
        // Somebody who has scrolled back is not interrupted.
        self.wants_output = !self.output.follows() || answer.is_empty() && flight.error.is_none();
        self.answer = Some(pager);
    }

    pub(super) fn add_output(&mut self, items: Vec<OutputItem>) {
        for item in items {
            match &item {
                OutputItem::Assistant { text } => self.output.append(PLAIN, text),
                OutputItem::Tool { .. } => self.output.paragraph(ACCENT, &aside(&item)),
                _ => self.output.paragraph(FAINT, &aside(&item)),
            }
        }
        self.output.keep_within(MAX_OUTPUT_BYTES);
    }

    pub(super) fn shows_answer(&self) -> bool {
        self.answer.is_some() && !self.wants_output
    }

    pub(super) fn turn_over(&mut self) {
        self.wants_output = self.shows_answer();
    }

    pub(super) fn pager(&mut self) -> &mut Pager {
        self.answer.as_mut().filter(|_| !self.wants_output).unwrap_or(&mut self.output)
    }
}
