//! The agent that one server process serves: who it is, and its way to the node.

use std::{
    env,
    hash::{DefaultHasher, Hash, Hasher},
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use rmcp::{Peer, RoleServer, service::RequestContext};
use scout_broker::{ids, message::mailbox_name};
use scout_node::{
    Client, Home, Refusal,
    api::{Call, Identity, IdentityRequest, live_name},
};

use super::live::{self, Asks, Waker};
use crate::agents::{Here, variable};

/// The notifications that the client was started to receive.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Push {
    Notifications,
    Channel,
}

pub(super) struct Seat {
    pub(super) home: Home,
    pub(super) folder: PathBuf,
    pub(super) push: Option<Push>,
    pub(super) asks: Asks,
    client: OnceLock<Attendee>,
}

/// What is known once the client has spoken.
pub(super) struct Attendee {
    /// The name that it sends as, and its mailbox.
    pub(super) name: String,
    pub(super) harness: String,
    pub(super) peer: Peer<RoleServer>,
    pub(super) waker: Waker,
}

impl Seat {
    pub(super) fn new(home: &Home, here: &Here, push: Option<Push>) -> Result<Arc<Self>, Refusal> {
        let (home, folder) = (home.clone(), here.dir()?);
        Ok(Arc::new(Self { home, folder, push, asks: Asks::default(), client: OnceLock::new() }))
    }

    /// Learns who the client is from the first message that says so. Unless Scout started it, it
    /// is a live session from then on.
    pub(super) fn meet(self: &Arc<Self>, client: Option<String>, peer: &Peer<RoleServer>) {
        let mut first = false;
        self.client.get_or_init(|| {
            first = true;
            let harness = harness(client.as_deref().unwrap_or_default());
            let waker = Waker::new(&harness, self.push, self.is_worker());
            Attendee { name: self.name_for(&harness), harness, peer: peer.clone(), waker }
        });
        if first && !self.is_worker() {
            tokio::spawn(live::attend(self.clone()));
        }
    }

    pub(super) fn meet_in(self: &Arc<Self>, request: &RequestContext<RoleServer>) {
        self.meet(request.client_info().map(|info| info.name), &request.peer);
        self.attendee().waker.hear(&request.meta);
    }

    pub(super) fn attendee(&self) -> &Attendee {
        self.client.get().expect("every request starts with `meet`")
    }

    pub(super) fn is_worker(&self) -> bool {
        self.home.worker().is_some()
    }

    /// On a connection of its own, since tools run side by side. The call must be safe to repeat.
    pub(super) async fn call<C: Call>(&self, call: &C) -> Result<C::Reply, Refusal> {
        Client::connect(&self.home).await?.call_through_restarts(call).await
    }

    pub(super) async fn identity(&self) -> Result<Identity, Refusal> {
        let name = self.attendee().name.clone();
        self.call(&IdentityRequest { folder: self.folder.clone(), name }).await
    }

    fn name_for(&self, harness: &str) -> String {
        let given = variable("OPENSCOUT_AGENT").and_then(|name| mailbox_name(&name).ok());
        given.unwrap_or_else(|| {
            // A Claude Code session keeps its name when it is resumed, and has one for both servers.
            let mut tag = DefaultHasher::new();
            match env::var("CLAUDE_CODE_SESSION_ID") {
                Ok(session) if harness == "claude" => session.hash(&mut tag),
                _ => ids::random().hash(&mut tag),
            }
            let project = Here::project_in(&self.folder).map(|project| project.name);
            live_name(project.as_deref().unwrap_or(harness), tag.finish())
        })
    }
}

fn harness(client: &str) -> String {
    match client {
        "claude-code" => "claude".into(),
        "codex-mcp-client" => "codex".into(),
        other => mailbox_name(other).unwrap_or_else(|_| "mcp".into()),
    }
}
