//! What the screen shows, and how the node's replies change it.

use std::{io, time::Duration};

use ratatui::style::Style;
use scout_broker::ids;
use scout_node::{
    Refusal,
    api::{AgentView, FlightView, NodeOverview},
};

use super::{
    dialog::Dialog,
    editor::Editor,
    feed::{Event, Feed},
    reading::Reading,
    text::{BAD, GOOD, URGENT},
};

pub(super) struct App {
    pub(super) feed: Feed,
    /// Empty until the first reply.
    pub(super) nodes: Vec<NodeOverview>,
    /// Those that need a person, then the open ones, then the rest, each newest first.
    pub(super) flights: Vec<FlightView>,
    /// The first of them that is on screen.
    pub(super) list_offset: usize,
    pub(super) reading: Option<Reading>,
    /// The selected flight has the whole screen.
    pub(super) zoomed: bool,
    /// Since when, and why, this machine's node has not answered.
    pub(super) disconnected: Option<(u64, Refusal)>,
    pub(super) agents: Option<Vec<AgentView>>,
    pub(super) dialog: Option<Dialog>,
    /// Kept until a node has accepted it.
    pub(super) draft: Editor,
    /// Shown until the next key.
    pub(super) notice: Option<(Style, String)>,
}

pub(super) enum Leave {
    Quit,
    Suspend,
}

impl App {
    pub(super) fn new(feed: Feed) -> Self {
        Self {
            feed,
            nodes: Vec::new(),
            flights: Vec::new(),
            list_offset: 0,
            reading: None,
            zoomed: false,
            disconnected: None,
            agents: None,
            dialog: None,
            draft: Editor::default(),
            notice: None,
        }
    }

    pub(super) fn hear(&mut self, event: Event) -> io::Result<Option<Leave>> {
        match event {
            Event::Input(input) => return Ok(self.input(&input?)),
            Event::Overview(Ok(overview)) => {
                (self.nodes, self.flights) = (overview.nodes, overview.flights);
                self.disconnected = None;
                self.arrange();
            }
            Event::Overview(Err(why)) => {
                let since = self.disconnected.take().map_or_else(ids::now, |(since, _)| since);
                self.disconnected = Some((since, why));
            }
            Event::Flight(mut flight) => {
                if let Some(reading) = self.reading.as_mut().filter(|it| it.flight.id == flight.id)
                {
                    reading.hear_of(&mut flight);
                    self.hear_of_selected(*flight);
                }
            }
            Event::Output(id, items) => {
                if let Some(reading) = self.reading.as_mut().filter(|it| it.flight.id == id) {
                    reading.add_output(items);
                }
            }
            Event::Agents(Ok(mut who)) => {
                who.agents.retain(|agent| agent.wakeable.is_none());
                who.agents.sort_by_key(|agent| !agent.reachable);
                // A list that is being chosen from stays as it is.
                self.agents.get_or_insert(who.agents);
                if !who.warnings.is_empty() {
                    self.notice = Some((URGENT, who.warnings.join("; ")));
                }
            }
            Event::Asked(request_id, asked) => self.asked(&request_id, asked),
            Event::Told(Ok(text)) => self.notice = Some((GOOD, text)),
            Event::Agents(Err(why)) | Event::Told(Err(why)) => self.complain(&why),
        }
        Ok(None)
    }

    pub(super) fn complain(&mut self, refusal: &Refusal) {
        self.notice = Some((BAD, refusal.sentence()));
    }

    pub(super) fn selected(&self) -> Option<usize> {
        let id = &self.reading.as_ref()?.flight.id;
        self.flights.iter().position(|flight| flight.id == *id)
    }

    pub(super) fn selected_flight(&self) -> Option<&FlightView> {
        self.flights.get(self.selected()?)
    }

    pub(super) fn select(&mut self, index: usize) {
        if let Some(flight) = self.flights.get(index).filter(|_| Some(index) != self.selected()) {
            self.reading = Some(Reading::new(flight.clone(), &self.feed));
        }
    }

    /// An age is shown in seconds only during its first minute.
    pub(super) fn until_ages_change(&self) -> Duration {
        let asked = self.flights.iter().map(|flight| flight.created_at);
        let seen = self.nodes.iter().filter(|node| !node.online).filter_map(|node| node.last_seen);
        let newest =
            asked.chain(seen).chain(self.disconnected.iter().map(|(since, _)| *since)).max();
        let young = newest.is_some_and(|newest| ids::now().saturating_sub(newest) < 61_000);
        Duration::from_secs(if young { 1 } else { 20 })
    }

    /// The selection is a flight and not a row. It stays even when the overview has moved on.
    fn arrange(&mut self) {
        match (self.selected(), &mut self.reading) {
            (Some(index), Some(reading)) => reading.flight = self.flights[index].clone(),
            (None, Some(reading)) => self.flights.push(reading.flight.clone()),
            (_, None) => {}
        }
        self.flights.sort_by_key(|it| {
            (it.approvals.is_empty(), it.state.is_final(), std::cmp::Reverse(it.created_at))
        });
        if self.reading.is_none() {
            self.select(0);
        }
    }

    /// This is the only news of a selected flight that the overview no longer lists.
    fn hear_of_selected(&mut self, flight: FlightView) {
        if let Some(index) = self.selected()
            && (flight.state.is_final() || flight.updated_at > self.flights[index].updated_at)
        {
            self.flights[index] = flight;
            self.arrange();
        }
    }

    fn asked(&mut self, request_id: &str, asked: Result<Box<FlightView>, Refusal>) {
        let prompt = match &mut self.dialog {
            Some(Dialog::Prompt(prompt)) if prompt.request_id == request_id => Some(prompt),
            _ => None,
        };
        let flight = match asked {
            Ok(flight) => *flight,
            Err(why) => {
                prompt.into_iter().for_each(|prompt| prompt.sending = false);
                return self.complain(&why);
            }
        };
        let asked = format!("Asked {} as {}", flight.target_agent_id, flight.binding_ref);
        self.notice = Some(match flight.permissions_unenforced {
            true => (URGENT, asked + "; this harness may also act unasked"),
            false => (GOOD, asked),
        });
        if prompt.is_some() {
            self.dialog = None;
        }
        if self.dialog.is_none() {
            self.draft = Editor::default();
            self.reading = Some(Reading::new(flight, &self.feed));
            self.arrange();
        }
    }
}
