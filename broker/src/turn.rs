//! What one turn of a harness can report, whichever harness it is.
//!
//! These types cross the mesh and the spool as postcard: fields are frozen, variants are
//! append-only, and no serde attribute may skip or flatten anything.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The largest prompt or answer. Twice the 16 MiB that must pass whole.
pub const MAX_TEXT_BYTES: usize = 32 << 20;

/// How much a harness may do without asking, from least to most.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Permissions {
    ReadOnly,
    Ask,
    Edit,
    Full,
}

impl Permissions {
    pub const ALL: [Self; 4] = [Self::ReadOnly, Self::Ask, Self::Edit, Self::Full];

    pub fn name(self) -> &'static str {
        match self {
            Self::ReadOnly => "read-only",
            Self::Ask => "ask",
            Self::Edit => "edit",
            Self::Full => "full",
        }
    }
}

impl std::str::FromStr for Permissions {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let name = crate::address::normalise(typed);
        let found = Self::ALL.into_iter().find(|mode| mode.name() == name);
        found.ok_or_else(|| format!("{typed:?} is no mode; use read-only, ask, edit or full"))
    }
}

/// The runtime of a turn that has started.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Observed {
    /// What the harness needs to resume this session in a new process.
    pub session: Option<String>,
    /// The harness's own id for the model that was asked for.
    pub resolved_model: Option<String>,
    /// The model, as the harness itself reports it.
    pub model: Option<String>,
    /// The effort, as the harness itself reports it.
    pub effort: Option<String>,
    /// The executor's store takes these out, so a flight's status never holds any.
    #[serde(default)]
    pub quota: Vec<QuotaWindow>,
}

/// More than any plan has.
pub(crate) const MAX_QUOTA_WINDOWS: usize = 16;

/// How much of a subscription's allowance is used, as the harness itself reports it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct QuotaWindow {
    pub name: String,
    pub used_percent: Option<u32>,
    pub resets_at: Option<u64>,
    pub reported_at: u64,
}

/// A permission request or a question that holds up a turn.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    /// Never repeats within a flight, so an answer reaches only the request that was shown.
    pub id: String,
    pub kind: ApprovalKind,
    /// One line, such as the tool's name or the question.
    pub title: String,
    /// The exact command, edit or arguments.
    pub detail: String,
    /// The answers that a question offers.
    pub options: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalKind {
    Command,
    Edit,
    Tool,
    Question,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Allow,
    Deny,
    Answer(String),
}

/// A piece of a turn's live output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Output {
    Text(String),
    ToolCall {
        name: String,
        input: String,
    },
    ToolResult(String),
    /// Scout's own remark: a retry, a denial, output dropped from the spool.
    Notice(String),
}

/// What one turn used, where the harness reports it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Usage {
    pub input_tokens: u64,
    pub cached_input_tokens: u64,
    pub output_tokens: u64,
    pub cost_micro_usd: Option<u64>,
}

impl Usage {
    /// Counts one more model call.
    pub(crate) fn add(&mut self, call: Self) {
        self.input_tokens = self.input_tokens.saturating_add(call.input_tokens);
        self.cached_input_tokens =
            self.cached_input_tokens.saturating_add(call.cached_input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(call.output_tokens);
        if let Some(cost) = call.cost_micro_usd {
            self.cost_micro_usd = Some(self.cost_micro_usd.unwrap_or(0).saturating_add(cost));
        }
    }
}

/// How a turn ended, apart from its answer.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outcome {
    pub end: End,
    /// One line for each permission request that was denied.
    pub denials: Vec<String>,
    pub usage: Option<Usage>,
}

impl Outcome {
    pub fn of(end: End) -> Self {
        Self { end, denials: Vec::new(), usage: None }
    }

    pub fn failed(reason: Reason, message: impl Into<String>) -> Self {
        Self::of(End::failed(reason, message))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum End {
    Completed,
    Cancelled,
    /// The message names the cause and, where there is one, the command that cures it.
    Failed {
        reason: Reason,
        message: String,
    },
}

impl End {
    pub fn failed(reason: Reason, message: impl Into<String>) -> Self {
        Self::Failed { reason, message: message.into() }
    }
}

/// Why a flight failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// The harness reported an error or exited non-zero.
    HarnessFailed,
    HarnessMissing,
    LoggedOut,
    /// The harness ended without a result.
    NoResult,
    SessionLost,
    /// The run was cut off, as by a reboot, and was not started again.
    Interrupted,
    /// The executor will not run it: an unknown project, or a mode above its cap.
    Refused,
    /// Not delivered within `--deliver-within`.
    Expired,
    DeadlineExceeded,
    /// The executor is gone for good, so nobody can say whether or how it ran.
    OutcomeUnknown,
    /// The other node is no longer a member.
    Revoked,
    /// A store was lost or restored from an old copy.
    StoreReplaced,
    ChainLimit,
    /// The run has ended, but what it changed is still in its worktree.
    ChangesStranded,
}
