//! A running harness of any kind, and the events that it is reduced to.

use std::{mem, time::Duration};

use serde_json::Value;

use super::{
    Failure, Kind, Launch,
    command::Filter,
    link::Link,
    protocol::{self, Protocol},
};
use crate::turn::{Approval, Decision, End, Observed, Output, Usage};

pub(crate) enum Event {
    /// The agent said something that Scout has no use for, which still shows that it is alive.
    Alive,
    /// Fields that are `None` keep their value.
    Observed(Observed),
    Output(Output),
    /// Why the turn is held up, until the next output.
    Retrying(String),
    Asked(Request),
    /// The agent no longer waits on the request with this id.
    Withdrawn(Value),
    /// The agent's own rules refused something without asking.
    Denied(String),
    /// The agent would go on trying, but cannot succeed.
    Hopeless(Failure),
    Ended(Ending),
}

/// Something that an agent waits on: one permission, or a set of questions.
pub(crate) struct Request {
    /// The agent's id for it.
    pub(crate) id: Value,
    /// Whatever else the adapter needs in order to reply.
    pub(crate) context: Value,
    /// The supervisor gives them their ids.
    pub(crate) approvals: Vec<Approval>,
}

pub(crate) struct Ending {
    pub(crate) end: End,
    pub(crate) answer: String,
    pub(crate) usage: Option<Usage>,
}

impl Ending {
    pub(crate) fn of(end: impl Into<End>) -> Self {
        Self { end: end.into(), answer: String::new(), usage: None }
    }
}

pub(crate) struct Session {
    launch: Launch,
    state: State,
}

enum State {
    Unstarted,
    Agent(Box<Link>, Box<dyn Protocol>),
    Command(Box<Filter>),
    Echo { prompt: String, shown: bool },
}

impl Session {
    /// Spawns an agent. A command is not spawned until it has its prompt.
    pub(crate) fn spawn(launch: Launch) -> Result<Self, Failure> {
        let state = match protocol::spawn(&launch)? {
            Some((link, protocol)) => State::Agent(Box::new(link), protocol),
            None => {
                launch.harness.program(&launch.path)?;
                State::Unstarted
            }
        };
        Ok(Self { launch, state })
    }

    pub(crate) fn launch(&self) -> &Launch {
        &self.launch
    }

    /// `None` if it has no process, or that has been reaped.
    pub(crate) fn pid(&self) -> Option<u32> {
        match &self.state {
            State::Agent(link, _) => link.child.pid(),
            State::Command(filter) => filter.child.pid(),
            State::Unstarted | State::Echo { .. } => None,
        }
    }

    /// Starts or resumes the conversation, and returns once it can take a prompt.
    pub(crate) async fn open(&mut self) -> Result<Observed, Failure> {
        match &mut self.state {
            State::Agent(link, protocol) => protocol.open(link, &self.launch).await,
            _ => Ok(Observed::default()),
        }
    }

    pub(crate) fn prompt(&mut self, prompt: String) -> Result<(), Failure> {
        match &mut self.state {
            State::Agent(link, protocol) => protocol.prompt(link, prompt),
            state if self.launch.harness.kind == Kind::Echo => {
                *state = State::Echo { prompt, shown: false };
            }
            state => *state = State::Command(Box::new(Filter::start(&self.launch, prompt)?)),
        }
        Ok(())
    }

    /// Cancel-safe. Once the process is gone this is always `Ended`.
    pub(crate) async fn next(&mut self) -> Event {
        match &mut self.state {
            State::Unstarted => std::future::pending().await,
            State::Agent(link, protocol) => {
                if link.events.is_empty() {
                    match link.receive().await {
                        Ok(message) => protocol.hear(link, message),
                        Err(failure) => return Event::Ended(Ending::of(failure)),
                    }
                }
                link.events.pop_front().unwrap_or(Event::Alive)
            }
            State::Command(filter) => filter.next().await,
            State::Echo { prompt, shown: shown @ false } => {
                *shown = true;
                Event::Output(Output::Text(prompt.clone()))
            }
            State::Echo { prompt, .. } => {
                Event::Ended(Ending { answer: mem::take(prompt), ..Ending::of(End::Completed) })
            }
        }
    }

    /// `decisions` has one entry for each of the request's approvals.
    pub(crate) fn reply(&mut self, request: Request, decisions: &[Decision]) {
        if let State::Agent(link, protocol) = &mut self.state {
            protocol.reply(link, request, decisions);
        }
    }

    pub(crate) fn refuse(&mut self, request: Request) {
        let decisions = vec![Decision::Deny; request.approvals.len()];
        self.reply(request, &decisions);
    }

    /// Closes an agent's stdin and gives it `grace` to exit.
    pub(crate) async fn hang_up(&mut self, grace: Duration) {
        if let State::Agent(link, _) = &mut self.state {
            link.child.hang_up(grace).await;
        }
    }

    /// Asks for the turn to end. Returns false if the harness has no way to be asked.
    pub(crate) fn interrupt(&mut self) -> bool {
        let State::Agent(link, protocol) = &mut self.state else { return false };
        protocol.interrupt(link);
        true
    }
}
