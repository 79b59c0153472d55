//! The calls to the node, each on a task of its own so that no key waits for one.

use std::{io, time::Duration};

use ratatui::crossterm::event::Event as Input;
use scout_broker::FlightId;
use scout_node::{
    Client, Home, Refusal,
    api::{
        AskRequest, Call, CancelRequest, DecideRequest, FlightRequest, FlightView, OutputItem,
        OutputRequest, Overview, OverviewRequest, Who, WhoRequest,
    },
};
use tokio::{sync::mpsc::Sender, task::JoinSet, time::sleep};

use crate::flights;

/// A quiet long poll is repeated this often, which also refreshes the round trips.
const WAIT_MS: u64 = 30_000;
/// Between replies, so that a busy mesh costs 20 frames a second and a held key fetches nothing.
const GAP: Duration = Duration::from_millis(50);
const RETRY_GAP: Duration = Duration::from_millis(500);

pub(super) enum Event {
    Input(io::Result<Input>),
    Overview(Result<Overview, Refusal>),
    /// The selected flight, with its prompt and, once it has ended, its answer.
    Flight(Box<FlightView>),
    Output(FlightId, Vec<OutputItem>),
    Agents(Result<Who, Refusal>),
    /// The end of the ask with this request id.
    Asked(String, Result<Box<FlightView>, Refusal>),
    /// What came of an answer or a cancel.
    Told(Result<String, Refusal>),
}

#[derive(Clone)]
pub(super) struct Feed {
    home: Home,
    events: Sender<Event>,
}

impl Feed {
    /// Starts to follow the overview.
    pub(super) fn new(home: Home, events: Sender<Event>) -> Self {
        let feed = Self { home, events };
        tokio::spawn(feed.clone().overviews());
        feed
    }

    /// Follows one flight until the tasks are dropped.
    pub(super) fn follow(&self, id: &FlightId) -> JoinSet<()> {
        let mut tasks = JoinSet::new();
        tasks.spawn(self.clone().states(id.clone()));
        tasks.spawn(self.clone().output(id.clone()));
        tasks
    }

    pub(super) fn list_agents(&self) {
        self.act(
            Event::Agents,
            |mut client| async move { client.call(&WhoRequest::default()).await },
        );
    }

    pub(super) fn ask(&self, request: AskRequest) {
        let id = request.request_id.clone().unwrap_or_default();
        self.act(
            |asked| Event::Asked(id, asked),
            |mut client| async move { Ok(client.call_through_restarts(&request).await?.flight.into()) },
        );
    }

    pub(super) fn decide(&self, call: DecideRequest) {
        self.act(Event::Told, |mut client| async move {
            let decided = client.call(&call).await?;
            Ok(flights::verdict(&mut client, decided, &call.decision).await?.0)
        });
    }

    pub(super) fn cancel(&self, id: &FlightId) {
        let call = CancelRequest { handle: id.to_string(), force: false };
        self.act(Event::Told, |mut client| async move {
            let flight = client.call_through_restarts(&call).await?;
            Ok(flights::cancelled(&flights::confirm(&mut client, flight, |_| false).await?))
        });
    }

    fn act<T: Send, Work: Future<Output = Result<T, Refusal>> + Send>(
        &self,
        event: impl FnOnce(Result<T, Refusal>) -> Event + Send + 'static,
        work: impl FnOnce(Client) -> Work + Send + 'static,
    ) {
        let feed = self.clone();
        tokio::spawn(async move {
            let result = async { work(feed.connect().await?).await }.await;
            feed.send(event(result)).await;
        });
    }

    async fn overviews(self) {
        let mut cursor = None;
        loop {
            let reply = self.call(&OverviewRequest { cursor, wait_ms: WAIT_MS }).await;
            cursor = reply.as_ref().ok().map(|overview| overview.cursor.clone());
            self.send(Event::Overview(reply)).await;
            sleep(if cursor.is_some() { GAP } else { RETRY_GAP }).await;
            // A crash leaves the socket behind, and then the node is started. A stop is respected.
            if cursor.is_none()
                && self.home.socket().exists()
                && let Err(refusal) = Client::connect(&self.home).await
            {
                self.send(Event::Overview(Err(refusal))).await;
                sleep(10 * RETRY_GAP).await;
            }
        }
    }

    async fn states(self, id: FlightId) {
        let mut call = FlightRequest {
            handle: id.to_string(),
            with_output: true,
            with_prompt: true,
            ..FlightRequest::default()
        };
        loop {
            let flight = self.insist(&call).await;
            let ended = flight.state.is_final();
            call.with_prompt &= flight.prompt.is_none();
            (call.after_version, call.wait_ms) = (Some(flight.version), WAIT_MS);
            self.send(Event::Flight(flight.into())).await;
            if ended {
                return;
            }
        }
    }

    async fn output(self, id: FlightId) {
        let mut call = OutputRequest { handle: id.to_string(), cursor: 0, wait_ms: WAIT_MS };
        loop {
            let page = self.insist(&call).await;
            call.cursor = page.cursor;
            self.send(Event::Output(id.clone(), page.items)).await;
            if page.ended {
                return;
            }
        }
    }

    /// Outlasts a node that is away, which the overview reports.
    async fn insist<C: Call>(&self, call: &C) -> C::Reply {
        sleep(GAP).await;
        loop {
            if let Ok(reply) = self.call(call).await {
                return reply;
            }
            sleep(RETRY_GAP).await;
        }
    }

    async fn call<C: Call>(&self, call: &C) -> Result<C::Reply, Refusal> {
        self.connect().await?.call(call).await
    }

    async fn connect(&self) -> Result<Client, Refusal> {
        Client::connect_if_running(&self.home).await?.ok_or_else(|| {
            Refusal::new("node_stopped", "the node is not running").next("run `scout node start`")
        })
    }

    async fn send(&self, event: Event) {
        let _ = self.events.send(event).await;
    }
}
