//! The code that went with an ask, and the changes that came home.

use std::{path::PathBuf, sync::Arc, time::Duration};

use data_encoding::BASE64;
use schemars::JsonSchema;
pub use scout_broker::{
    Transfer,
    code::{Applied, FileChange},
};
use scout_broker::{
    flight::Flight,
    turn::{MAX_TEXT_BYTES, Permissions},
};
use scout_pairing::access::Action;
use serde::{Deserialize, Serialize};

use super::{
    Answer, Call, Caller,
    flights::{Located, locate},
};
use crate::{Refusal, federation, node::Node};

const DEFAULT_PATCH_BYTES: u64 = 1 << 20;
pub const MAX_PATCH_BYTES: u64 = MAX_TEXT_BYTES as u64;
/// What git may take over the largest tree, on a slow disk.
pub(super) const GIT_WAIT: Duration = Duration::from_secs(15 * 60);

/// The snapshot that an ask took along.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CodeView {
    /// The commit that was checked out. Null if there was none.
    pub head: Option<String>,
    /// How many files differed from it.
    pub uncommitted: u64,
    /// New files that look like secrets, and stayed home.
    pub withheld: Vec<String>,
    /// How much had to travel, once it has arrived.
    pub sent_bytes: Option<u64>,
}

/// The executor's own checkout, for an ask that took no code along.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct CheckoutView {
    /// Its HEAD. The checkout may also hold uncommitted work.
    pub revision: String,
    /// False while this is only what that node last published, and not what the run found.
    pub confirmed: bool,
}

/// What the session's worker has changed since the snapshot. It is on this node's disk.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ChangesView {
    pub files: u64,
    /// The first 50 of them, a renamed one by its new path.
    pub paths: Vec<String>,
    /// The worker has moved HEAD.
    pub committed: bool,
    /// What could not travel and stays in the worktree, such as a stash or a nested repository.
    pub left: Vec<String>,
}

impl CodeView {
    pub(super) fn of(node: &Node, flight: &Flight) -> Option<Self> {
        let snapshot = flight.job.code.as_ref()?;
        let tree = node.broker.store().read(|records| records.tree(&flight.job.session));
        let source = tree.ok().flatten().and_then(|tree| tree.source);
        Some(Self {
            head: snapshot.parcel.head.as_ref().map(ToString::to_string),
            uncommitted: snapshot.uncommitted,
            withheld: source.map(|source| source.withheld).unwrap_or_default(),
            sent_bytes: flight.status.code_bytes,
        })
    }
}

impl CheckoutView {
    pub(super) fn of(flight: &Flight) -> Option<Self> {
        let found = flight.status.revision.as_ref();
        let expected = flight.job.revision.as_ref().filter(|_| flight.is_open());
        Some(Self { revision: found.or(expected)?.clone(), confirmed: found.is_some() })
    }
}

impl ChangesView {
    pub(super) fn of(flight: &Flight) -> Option<Self> {
        let changes = flight.status.changes.as_ref()?;
        Some(Self {
            files: changes.files,
            paths: changes.paths.clone(),
            committed: changes.before.head != changes.after.head,
            left: changes.left.clone(),
        })
    }
}

/// Shows what a flight's worker changed, over all turns of its session up to that one. The node
/// that ran it need not be online.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct DiffRequest {
    pub handle: String,
    /// Only these files and folders, from the top of the repository.
    pub paths: Vec<String>,
    /// The most bytes of patch: 1 MiB unless given, and 32 MiB at most. Zero lists the files only.
    pub max_bytes: Option<u64>,
    /// Gives the patch as base64 of its exact bytes, with binary files, as `git apply` takes it.
    pub exact: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DiffView {
    /// Up to 10,000.
    pub files: Vec<FileChange>,
    pub more_files: bool,
    /// A unified diff.
    pub patch: String,
    /// The patch ends early, after a whole line.
    pub truncated: bool,
}

impl Call for DiffRequest {
    const PATH: &str = "/v1/flights/diff";
    const ACTION: Action = Action::Read;
    type Reply = DiffView;

    fn wait(&self) -> Duration {
        GIT_WAIT
    }
}

impl Answer for DiffRequest {
    async fn answer(self, node: &Arc<Node>, caller: &Caller) -> Result<DiffView, Refusal> {
        let flight = match locate(node, caller, &self.handle).await? {
            Located::Here(flight) => flight,
            Located::At(peer, id) => {
                return federation::call(node, peer, &Self { handle: id.to_string(), ..self })
                    .await;
            }
        };
        let limit = self.max_bytes.unwrap_or(DEFAULT_PATCH_BYTES).min(MAX_PATCH_BYTES);
        let diff = node.broker.diff(&flight, self.paths, limit, self.exact).await?;
        let patch = match self.exact {
            true => BASE64.encode(&diff.patch),
            false => String::from_utf8_lossy(&diff.patch).into_owned(),
        };
        Ok(DiffView { files: diff.files, more_files: diff.more_files, patch, truncated: diff.cut })
    }
}

/// Merges a flight's changes three ways into a checkout's files. On a conflict nothing changes,
/// and the error's candidates are the files.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ApplyRequest {
    pub handle: String,
    /// The checkout, as an absolute path on this node.
    pub project_path: Option<PathBuf>,
    /// Without `projectPath`, the checkout around this folder is used if it is of the same
    /// repository, and otherwise the one that was sent.
    pub current_directory: Option<PathBuf>,
    /// Makes this branch instead, and leaves the files alone.
    pub branch: Option<String>,
}

impl Call for ApplyRequest {
    const PATH: &str = "/v1/flights/apply";
    const ACTION: Action = Action::NameFolder;
    type Reply = Applied;

    fn wait(&self) -> Duration {
        GIT_WAIT
    }
}

impl Answer for ApplyRequest {
    async fn answer(self, node: &Arc<Node>, caller: &Caller) -> Result<Applied, Refusal> {
        let Located::Here(flight) = locate(node, caller, &self.handle).await? else {
            return Err(Refusal::new(
                "unknown_handle",
                "only another node holds that ask's changes: it was made there, or pruned here",
            )
            .next("pipe `scout diff` to `git apply`"));
        };
        if let Caller::Worker(session) = caller {
            // A worker may take what it asked for, if it may change files unasked.
            let own = node.broker.flight_of(session)?.job.assignment;
            let settings = node.broker.settings();
            let has_modes = settings
                .harnesses
                .get(&own.harness.value)
                .is_none_or(|it| !it.permissions().is_empty());
            if has_modes && own.permissions < Permissions::Edit
                || !super::flights::is_asked_by(node, &flight, session)
            {
                return Err(caller.forbidden());
            }
        }
        node.broker.apply(&flight, self.project_path, self.current_directory, self.branch).await
    }
}
