//! The sessions that hold a process on this node.

use std::{path::PathBuf, sync::Arc};

use schemars::JsonSchema;
use scout_broker::{SessionId, flight::Session, routing::Wishes};
use scout_pairing::access::Action;
use serde::{Deserialize, Serialize};

use super::{Answer, Call, Caller, asks::sender};
use crate::{Refusal, node::Node};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SessionView {
    pub session_id: SessionId,
    /// What `target:` calls it.
    pub name: Option<String>,
    pub agent_id: String,
    pub harness: String,
    pub model: Option<String>,
    pub cwd: Option<PathBuf>,
}

impl From<Session> for SessionView {
    fn from(session: Session) -> Self {
        Self {
            session_id: session.id,
            name: session.name,
            agent_id: session.assignment.agent_id,
            harness: session.assignment.harness.value,
            model: session.assignment.model.map(|choice| choice.value),
            cwd: session.folder,
        }
    }
}

/// Lists the sessions that hold a process on this node.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct SessionsRequest {}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProcessView {
    #[serde(flatten)]
    pub session: SessionView,
    /// Its supervisor's.
    pub pid: u32,
    /// `idle`, or the state of its flight.
    pub state: String,
    pub binding_ref: Option<String>,
}

impl Call for SessionsRequest {
    const PATH: &str = "/v1/sessions";
    const ACTION: Action = Action::Read;
    type Reply = Vec<ProcessView>;
}

impl Answer for SessionsRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<Self::Reply, Refusal> {
        let views = node.broker.live_sessions()?.into_iter().map(|live| ProcessView {
            session: live.session.into(),
            pid: live.pid,
            state: live.flight.as_ref().map_or("idle", |flight| flight.status.state.name()).into(),
            binding_ref: live.flight.map(|flight| format!("ref:{}", flight.id.short_ref())),
        });
        Ok(views.collect())
    }
}

/// Starts a session ahead of its first ask.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct UpRequest {
    pub wishes: Wishes,
    pub name: Option<String>,
}

impl Call for UpRequest {
    const PATH: &str = "/v1/sessions/up";
    const ACTION: Action = Action::Configure;
    type Reply = SessionView;
}

impl Answer for UpRequest {
    async fn answer(self, node: &Arc<Node>, caller: &Caller) -> Result<SessionView, Refusal> {
        node.reload_config()?;
        Ok(node.broker.up(&self.wishes, self.name.as_deref(), &sender(node, caller)).await?.into())
    }
}

/// Stops sessions' processes.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct DownRequest {
    /// A session's name, id or ref, or an agent. Without it, every session.
    pub name: Option<String>,
}

impl Call for DownRequest {
    const PATH: &str = "/v1/sessions/down";
    const ACTION: Action = Action::Configure;
    type Reply = Vec<SessionView>;
}

impl Answer for DownRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<Self::Reply, Refusal> {
        Ok(views(node.broker.down(self.name.as_deref()).await?))
    }
}

/// Restarts the processes of idle sessions.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct RestartRequest {}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Restarted {
    pub restarted: Vec<SessionView>,
    /// Left alone, since they are running a turn.
    pub busy: Vec<SessionView>,
}

impl Call for RestartRequest {
    const PATH: &str = "/v1/sessions/restart";
    const ACTION: Action = Action::Configure;
    type Reply = Restarted;
}

impl Answer for RestartRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<Restarted, Refusal> {
        node.reload_config()?;
        let (restarted, busy) = node.broker.restart().await?;
        Ok(Restarted { restarted: views(restarted), busy: views(busy) })
    }
}

fn views(sessions: Vec<Session>) -> Vec<SessionView> {
    sessions.into_iter().map(SessionView::from).collect()
}
