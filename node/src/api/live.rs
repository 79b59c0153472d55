//! What `scout mcp` needs for the session that it serves: its identity, its presence and its mail.

use std::{future::pending, path::PathBuf, sync::Arc, time::Duration};

use schemars::JsonSchema;
pub use scout_broker::directory::Reach;
use scout_broker::{Site, directory::Live, message::mailbox_name};
use scout_pairing::access::Action;
use serde::{Deserialize, Serialize};

use super::{Answer, Call, Caller, FlightView, MessageView, NodeRef, capped_wait};
use crate::{Refusal, node::Node};

const TAG_DIGITS: usize = 6;
const MAX_STEM_BYTES: usize = 64;
/// With its own and its project's, as many mailboxes as one listing takes.
const MAX_INHERITED: usize = 14;
const FOR_EVER: Duration = Duration::from_secs(10 * 365 * 24 * 60 * 60);

/// A live session's name, such as `vox-3f2a9c`.
pub fn live_name(stem: &str, tag: u64) -> String {
    let (stem, tag) = (&stem[..stem.floor_char_boundary(MAX_STEM_BYTES)], format!("{tag:016x}"));
    format!("{}-{}", stem.trim_end_matches('-'), &tag[..TAG_DIGITS])
}

/// Who the caller is, given the folder that it works in and the name that it goes by.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct IdentityRequest {
    pub folder: PathBuf,
    pub name: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Identity {
    /// The name that its messages carry.
    pub name: String,
    pub node: NodeRef,
    pub project: Option<String>,
    /// Its own, its project's, and those in which the project's ended sessions left mail unread.
    pub mailboxes: Vec<String>,
    /// What a worker is running.
    pub flight: Option<FlightView>,
}

impl Call for IdentityRequest {
    const PATH: &str = "/v1/live/identity";
    const PUBLIC: bool = false;
    const ACTION: Action = Action::NameFolder;
    type Reply = Identity;
}

impl Answer for IdentityRequest {
    async fn answer(self, node: &Arc<Node>, caller: &Caller) -> Result<Identity, Refusal> {
        let (broker, here) = (&node.broker, NodeRef::of(node, &Site::HERE, ""));
        if let Caller::Worker(session) = caller {
            let name = broker.mailbox_of(session)?;
            let flight = Some(FlightView::of(node, broker.flight_of(session)?));
            let (project, mailboxes) = (Some(name.clone()), vec![name.clone()]);
            return Ok(Identity { name, node: here, project, mailboxes, flight });
        }
        let name = mailbox_name(&self.name)?;
        let project = broker.project_around(&self.folder).await.map(|project| project.name);
        let mut mailboxes = Vec::new();
        if let Some((stem, _)) = name.rsplit_once('-') {
            let pattern = format!("{stem}-{}", "[0-9a-f]".repeat(TAG_DIGITS));
            mailboxes =
                broker.store().read(|it| it.unread_mailboxes(stem, &pattern, MAX_INHERITED))?;
            let (live, catalog) = (broker.attending(), broker.catalog(false).await);
            mailboxes.retain(|mailbox| {
                !live.iter().any(|session| session.name == *mailbox)
                    && !catalog.projects.iter().any(|project| project.name == *mailbox)
            });
        }
        mailboxes.extend(project.iter().chain([&name]).cloned());
        Ok(Identity { name, node: here, project, mailboxes, flight: None })
    }
}

/// Lists a session until the caller hangs up. It is never answered, unless it is refused.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct AttendRequest {
    /// New for each call.
    pub ticket: String,
    pub name: String,
    pub folder: PathBuf,
    pub harness: String,
    pub reach: Reach,
    /// When the session began.
    pub since: u64,
}

impl Call for AttendRequest {
    const PATH: &str = "/v1/live/attend";
    const PUBLIC: bool = false;
    const ACTION: Action = Action::Configure;
    type Reply = ();

    fn wait(&self) -> Duration {
        FOR_EVER
    }
}

impl Answer for AttendRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<(), Refusal> {
        let agent = node.broker.project_around(&self.folder).await.map(|project| project.agent());
        let (project, branch) = agent.map(|agent| (agent.name, agent.branch)).unzip();
        let live = Live {
            name: mailbox_name(&self.name)?,
            project,
            branch: branch.flatten(),
            harness: mailbox_name(&self.harness)?,
            reach: self.reach,
        };
        let _attendance = node.broker.attend(self.ticket, live, self.since)?;
        pending().await
    }
}

/// The next message that should wake the session which attends with this ticket.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NextMailRequest {
    pub ticket: String,
    pub wait_ms: u64,
}

impl Call for NextMailRequest {
    const PATH: &str = "/v1/live/mail";
    const PUBLIC: bool = false;
    const ACTION: Action = Action::Configure;
    type Reply = Option<MessageView>;

    fn wait(&self) -> Duration {
        capped_wait(self.wait_ms)
    }
}

impl Answer for NextMailRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<Self::Reply, Refusal> {
        let Some(cursor) = node.broker.next_mail(&self.ticket, self.wait()).await? else {
            return Ok(None);
        };
        node.broker.store().read(|records| MessageView::at(node, records, cursor))
    }
}
