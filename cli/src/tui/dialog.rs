//! What can be open over the work. Each holds its own copy of what it acts on, so that nothing
//! changes under a key.

use std::time::{Duration, Instant};

use scout_broker::turn::{Approval, ApprovalKind, Permissions};
use scout_node::api::{AgentView, FlightView, Wishes};

use super::{
    editor::Editor,
    pager::Pager,
    text::{ACCENT, BOLD, FAINT, PLAIN},
};
use crate::{flights::own_request_id, output::one_line};

/// A key that comes sooner was typed before the request could be read.
const GLANCE: Duration = Duration::from_millis(300);

pub(super) enum Dialog {
    Agents(Picker),
    Runtimes(Box<AgentView>, Picker),
    Prompt(Box<Prompt>),
    Request(Box<Request>),
    Cancel(Box<FlightView>),
    Help(Pager),
    /// The first that is on screen.
    Nodes(usize),
}

/// A list that typing narrows.
#[derive(Default)]
pub(super) struct Picker {
    pub(super) filter: Editor,
    pub(super) index: usize,
}

impl Picker {
    pub(super) fn agents<'a>(&self, all: &'a [AgentView]) -> Vec<&'a AgentView> {
        let fits =
            |agent: &&AgentView| self.fits(&format!("{} {}", agent.address, agent.node.name));
        let mut agents: Vec<_> = all.iter().filter(fits).collect();
        agents.sort_by_key(|agent| !agent.address.eq_ignore_ascii_case(self.filter.text().trim()));
        agents
    }

    /// The default first. What names no harness is offered as typed, for a model and an effort.
    pub(super) fn runtimes(&self, agent: &AgentView) -> Vec<String> {
        let typed = self.filter.text().trim();
        let mut names: Vec<_> =
            agent.harnesses.iter().filter(|it| self.fits(it)).cloned().collect();
        names.sort_by_key(|name| (name != typed, *name != agent.default_harness));
        if names.is_empty() && !typed.is_empty() {
            names.push(typed.to_owned());
        }
        names
    }

    fn fits(&self, text: &str) -> bool {
        let text = text.to_lowercase();
        self.filter.text().to_lowercase().split_whitespace().all(|word| text.contains(word))
    }
}

pub(super) struct Prompt {
    pub(super) title: String,
    pub(super) wishes: Wishes,
    /// One for the dialog, so that sending again after a broken connection starts no second run.
    pub(super) request_id: String,
    pub(super) sending: bool,
}

impl Prompt {
    pub(super) fn open(title: String, to: String, runtime: Option<String>) -> Dialog {
        let wishes = Wishes { to: Some(to), runtime, ..Wishes::default() };
        let request_id = own_request_id();
        Dialog::Prompt(Box::new(Self { title, wishes, request_id, sending: false }))
    }

    /// Steps through the modes, and back to the default.
    pub(super) fn next_mode(&mut self) {
        let mode = &mut self.wishes.permissions;
        *mode = Permissions::ALL.into_iter().find(|next| Some(*next) > *mode);
    }
}

pub(super) struct Request {
    pub(super) flight: FlightView,
    pub(super) approval: Approval,
    pub(super) pager: Pager,
    pub(super) answer: Editor,
    /// When its last line first reached the screen.
    pub(super) seen: Option<Instant>,
}

impl Request {
    pub(super) fn open(flight: &FlightView) -> Option<Dialog> {
        let approval = flight.approvals.first()?.clone();
        let mut pager = Pager::from_the_top();
        pager.paragraph(FAINT, &format!("For: {}\n\n", flight.title));
        if approval.title != approval.detail {
            pager.paragraph(BOLD, &approval.title);
        }
        pager.paragraph(PLAIN, &approval.detail);
        for (number, option) in (1..).zip(&approval.options) {
            pager.paragraph(ACCENT, &format!("{number}. {}", one_line(option)));
        }
        let (flight, answer) = (flight.clone(), Editor::default());
        Some(Dialog::Request(Box::new(Self { flight, approval, pager, answer, seen: None })))
    }

    pub(super) fn is_question(&self) -> bool {
        self.approval.kind == ApprovalKind::Question
    }

    pub(super) fn was_read(&self) -> bool {
        self.seen.is_some_and(|seen| seen.elapsed() >= GLANCE)
    }

    pub(super) fn is_open(&self, flights: &[FlightView]) -> bool {
        flights.iter().any(|it| it.id == self.flight.id && it.approvals.contains(&self.approval))
    }
}
