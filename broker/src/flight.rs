//! A flight: one ask, and everything that has happened to it.
//!
//! `Job` and `Status` cross the mesh as postcard, so their fields are frozen. `Flight` and `Session`
//! are stored as JSON, so a new field needs a default.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    FlightId, SessionId, Site,
    code::{Changes, Snapshot, Tree},
    turn::{Approval, Decision, End, Observed, Outcome, Permissions, Reason},
};

/// What was asked, settled once by the asker's node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Job {
    pub session: SessionId,
    /// Whether the session must exist already.
    pub continues: bool,
    pub sender: String,
    pub origin_name: String,
    pub assignment: Assignment,
    /// The start of the prompt, for lists.
    pub title: String,
    /// How long the run may take.
    pub deadline_ms: Option<u64>,
    /// The flights whose workers led to this one, the first ask first.
    pub ancestry: Vec<FlightId>,
    pub labels: Vec<String>,
    /// The tree that a new session works in, in place of the executor's own checkout.
    pub code: Option<Snapshot>,
    /// The HEAD of that own checkout, as the asker last heard.
    pub revision: Option<String>,
}

/// Who does the work, and how.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Assignment {
    pub agent_id: String,
    pub project: String,
    pub workspace: Option<String>,
    pub node_name: String,
    pub harness: Choice,
    pub model: Option<Choice>,
    pub effort: Option<Choice>,
    pub permissions: Permissions,
    /// The harness cannot promise to keep to that mode.
    pub unenforced: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Choice {
    pub value: String,
    pub source: Source,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Flag,
    Literal,
    Profile,
    /// Carried over from the session.
    Endpoint,
    Config,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum State {
    #[default]
    Queued,
    Waking,
    Running,
    Waiting,
    Completed,
    Failed,
    Cancelled,
}

impl State {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Cancelled)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Waking => "waking",
            Self::Running => "running",
            Self::Waiting => "waiting",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }
}

/// The executor's whole account of a flight. Each report replaces the one before.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    pub state: State,
    pub note: Option<String>,
    pub observed: Observed,
    /// Requests that wait for an answer.
    pub approvals: Vec<Approval>,
    /// The latest answers that won, by request id.
    pub settled: Vec<(String, Decision)>,
    pub outcome: Option<Outcome>,
    /// The asks that its worker made, and theirs.
    pub descendants: Vec<Descendant>,
    /// The HEAD at which the run found the executor's own checkout.
    pub revision: Option<String>,
    /// How much of the snapshot had to travel.
    pub code_bytes: Option<u64>,
    /// Set with the outcome, for a run in a worktree.
    pub changes: Option<Changes>,
}

impl Status {
    pub fn reason(&self) -> Option<Reason> {
        self.failure().map(|(reason, _)| reason)
    }

    pub fn failure(&self) -> Option<(Reason, &str)> {
        match &self.outcome.as_ref()?.end {
            End::Failed { reason, message } => Some((*reason, message)),
            End::Completed | End::Cancelled => None,
        }
    }

    pub(crate) fn end(&mut self, outcome: Outcome) {
        self.state = match outcome.end {
            End::Completed => State::Completed,
            End::Cancelled => State::Cancelled,
            End::Failed { .. } => State::Failed,
        };
        self.note = None;
        self.approvals.clear();
        self.outcome = Some(outcome);
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Descendant {
    pub flight: FlightId,
    pub parent: FlightId,
    pub agent_id: String,
    pub state: State,
    pub reason: Option<Reason>,
}

/// Where an open flight stands on this node. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// Another node executes it.
    Away = 1,
    /// It has ended there, and its long answer is on the way here.
    AwaitingAnswer = 2,
    /// It runs here once its long prompt has arrived.
    AwaitingPrompt = 3,
    /// It runs here once its code has arrived.
    AwaitingCode = 4,
    /// An earlier turn of its session is still open.
    Held = 5,
    /// It waits for a free worker.
    Ready = 6,
    /// The intent to run it is on disk.
    Started = 7,
    /// It has ended there, and its changes are on the way here.
    AwaitingChanges = 8,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flight {
    pub id: FlightId,
    pub origin: Site,
    pub executor: Site,
    pub job: Job,
    pub status: Status,
    /// `None` once it has ended.
    pub stage: Option<Stage>,
    /// Counts the changes, so that a client can wait for the next.
    pub version: u64,
    pub request: Option<Request>,
    /// The outbox entry that carries its ask, or its latest report.
    pub entry: Option<u64>,
    /// Whether the executor has reported on it.
    pub delivered: bool,
    /// The long text that is on its way here.
    pub incoming: Option<Incoming>,
    /// Set once it was told to stop: the end to record if the run obeys.
    pub stopping: Option<End>,
    /// Its asker is no longer a member, so it is reported to nobody.
    pub orphaned: bool,
    /// Requests that a person has seen, which they may answer without naming them.
    pub shown: Vec<String>,
    /// Requests whose answer from this node is on its way to the executor.
    pub answered: Vec<String>,
    pub logged: Logged,
    /// Why it went to its node, or not to others, where the asker left that open.
    pub placement: Option<String>,
    pub created_at: u64,
    pub updated_at: u64,
    pub expires_at: Option<u64>,
    pub started_at: Option<u64>,
    /// The boot of this machine in which its run here was started.
    pub boot: Option<String>,
    pub ended_at: Option<u64>,
}

/// What the event log has been told, so that it hears of each thing once.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Logged {
    pub requests: Vec<String>,
    pub end: bool,
}

/// The caller's own key for an ask, and a digest of what it asked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub id: String,
    pub digest: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Incoming {
    pub length: u64,
    /// The final report, which holds only once the answer and the changes are here.
    pub report: Option<Status>,
}

impl Flight {
    pub(crate) fn new(id: FlightId, origin: Site, executor: Site, job: Job, now: u64) -> Self {
        Self {
            id,
            origin,
            executor,
            job,
            status: Status::default(),
            stage: Some(Stage::Away),
            version: 0,
            request: None,
            entry: None,
            delivered: false,
            incoming: None,
            stopping: None,
            orphaned: false,
            shown: Vec::new(),
            answered: Vec::new(),
            logged: Logged::default(),
            placement: None,
            created_at: now,
            updated_at: now,
            expires_at: None,
            started_at: None,
            boot: None,
            ended_at: None,
        }
    }

    pub fn is_open(&self) -> bool {
        self.stage.is_some()
    }

    /// The other node that takes part in it, or this one.
    pub fn peer(&self) -> &Site {
        if self.origin.is_here() { &self.executor } else { &self.origin }
    }

    /// A run that was told to stop and did so ends for the reason that it was told. One that
    /// reached its own end first keeps that.
    pub(crate) fn settle(&self, outcome: Outcome) -> Outcome {
        let cut_short = match outcome.end {
            End::Completed => false,
            End::Cancelled => true,
            // Whether a cancel came before a loss cannot be known, so it does not explain one.
            End::Failed { reason: Reason::Interrupted | Reason::StoreReplaced, .. } => {
                self.executor.is_here() || self.stopping != Some(End::Cancelled)
            }
            End::Failed { .. } => false,
        };
        match self.stopping.clone().filter(|_| cut_short) {
            Some(end) => Outcome { end, ..outcome },
            None => outcome,
        }
    }

    /// The first ask of its chain.
    pub fn root(&self) -> &FlightId {
        self.job.ancestry.first().unwrap_or(&self.id)
    }
}

/// A conversation with one harness in one folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Session {
    pub id: SessionId,
    pub executor: Site,
    pub assignment: Assignment,
    /// What `target:` calls it.
    pub name: Option<String>,
    /// The harness's own id for it.
    pub native: Option<String>,
    /// Where it runs. Only the executor knows.
    pub folder: Option<PathBuf>,
    /// Started by `scout up` and not yet used, so there is nothing to resume.
    pub blank: bool,
    /// Set if it works in a worktree of its own.
    #[schemars(skip)]
    pub tree: Option<Tree>,
}

impl Session {
    pub fn new(id: SessionId, executor: Site, assignment: Assignment) -> Self {
        Self {
            id,
            executor,
            assignment,
            name: None,
            native: None,
            folder: None,
            blank: false,
            tree: None,
        }
    }

    /// As another node may see it.
    pub fn without_paths(self) -> Self {
        Self { folder: None, tree: None, ..self }
    }
}
