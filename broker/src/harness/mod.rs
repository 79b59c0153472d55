//! The coding agents that Scout can drive, and an adapter for each one's protocol.
//!
//! [`catalog`] lists them. A supervisor starts one as a `Session` and hears the same `Event`s
//! whichever it is.

mod catalog;
mod child;
mod command;
mod distrust;
mod environment;
mod link;
mod models;
pub(crate) mod protocol;
mod session;
pub mod text;
mod tool_server;

use std::{
    collections::BTreeMap,
    fmt::Display,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};

use self::{catalog::Preset, child::Child, tool_server::ToolServer};
pub use self::{
    catalog::{CatalogError, HarnessConfig, catalog},
    environment::inherited_environment,
    tool_server::TOOL_SERVER,
};
pub(crate) use self::{
    session::{Ending, Event, Request, Session},
    tool_server::PROGRAM_VARIABLE,
};
use crate::turn::{End, Permissions, QuotaWindow, Reason};
pub use environment::is_listed;

/// OpenCode, the slowest, has taken 17 s to start on a busy machine.
const PROBE_TIMEOUT: Duration = Duration::from_secs(25);

/// A program that takes prompts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Harness {
    pub name: String,
    pub kind: Kind,
    /// The program and its first arguments. The adapter adds the rest.
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
}

/// The protocol that a harness speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Claude,
    Codex,
    Pi,
    Acp,
    Command,
    Echo,
}

/// How to start a harness.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub harness: Harness,
    pub cwd: PathBuf,
    /// The hooks, MCP servers and permissions that the project sets must not be loaded.
    pub distrusts_project: bool,
    /// The `PATH` saved at setup.
    pub path: String,
    /// Added to the environment, over the harness's own table.
    pub env: BTreeMap<String, String>,
    /// As typed. It is resolved against the harness's own list, and passed on if it is not there.
    pub model: Option<String>,
    pub effort: Option<String>,
    pub permissions: Permissions,
    /// `Observed::session` of an earlier turn. Exactly that is resumed, or the session is lost.
    pub resume: Option<String>,
    /// The supervisor and the harness exit after this long without a turn.
    pub idle: Duration,
    /// An approval that nobody answers for this long is denied.
    pub approval_timeout: Duration,
}

/// What a harness says about itself. `None` means that it does not say.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Probe {
    pub binary: Option<String>,
    /// Whether it holds credentials, which does not prove that they work.
    pub logged_in: Option<bool>,
    pub login_command: Option<String>,
    pub models: Vec<String>,
    /// Why it is missing or did not answer.
    pub detail: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("{name} is not installed: cannot find `{program}`; {cure}")]
pub struct NotInstalled {
    name: String,
    program: String,
    cure: String,
}

impl Harness {
    /// Finds the program on `path` without starting it. `echo` needs none and is always found.
    pub fn locate(&self, path: &str) -> Result<PathBuf, NotInstalled> {
        if self.kind == Kind::Echo {
            return Ok("built in".into());
        }
        let program = self.command.first().cloned().unwrap_or_default();
        let path = self.env.get("PATH").map_or(path, String::as_str);
        which::which_in(&program, Some(path), "/").map_err(|_| {
            let cure = match self.preset() {
                Some(preset) if !program.contains('/') => format!(
                    "install it {}, then run `scout setup` to save your PATH",
                    preset.install
                ),
                _ => format!(
                    "correct `command` under [harness.{}] in config.toml, or run `scout setup` to \
                     save your PATH",
                    self.name
                ),
            };
            NotInstalled { name: self.name.clone(), program, cure }
        })
    }

    pub fn takes_model(&self) -> bool {
        self.is_agent()
    }

    pub fn efforts(&self) -> &'static [&'static str] {
        self.preset().map_or(&[], |preset| preset.efforts)
    }

    /// The modes that it can be held to. An agent that Scout does not know may act without asking,
    /// so only `full` can be promised of it; what it does ask is still passed on.
    pub fn permissions(&self) -> &'static [Permissions] {
        match self.preset() {
            Some(preset) => preset.permissions,
            None if self.is_agent() => &[Permissions::Full],
            None => &[],
        }
    }

    /// Starts the harness to ask about its login and models. It is sent no prompt.
    pub async fn probe(&self, path: &str) -> Probe {
        let binary = match self.locate(path) {
            Ok(binary) => Some(binary.display().to_string()),
            Err(error) => return Probe { detail: Some(error.to_string()), ..Probe::default() },
        };
        let login_command = self.preset().map(|preset| preset.login.to_owned());
        let mut probe = Probe { binary, login_command, ..Probe::default() };
        if !self.is_agent() {
            return probe;
        }
        match tokio::time::timeout(PROBE_TIMEOUT, self.offer(path)).await {
            Ok(Ok(offer)) => (probe.logged_in, probe.models) = (offer.logged_in, offer.models),
            Ok(Err(Failure { reason: Reason::LoggedOut, .. })) => probe.logged_in = Some(false),
            Ok(Err(failure)) => probe.detail = Some(failure.message),
            Err(_) => probe.detail = Some(format!("no answer within {PROBE_TIMEOUT:?}")),
        }
        probe
    }

    /// Starts the harness, if it is one that knows its quota, to ask for that. It is sent no prompt.
    pub async fn quota(&self, path: &str) -> Result<Vec<QuotaWindow>, String> {
        if !matches!(self.kind, Kind::Claude | Kind::Codex) || self.locate(path).is_err() {
            return Ok(Vec::new());
        }
        let asked = async {
            let cwd = self.empty_folder()?;
            protocol::quota(&Launch::plain(self, cwd.path(), path)).await
        };
        asked.await.map_err(|failure| failure.message)
    }

    /// Whether it keeps a conversation, as opposed to running once for each prompt.
    pub(crate) fn is_agent(&self) -> bool {
        !matches!(self.kind, Kind::Command | Kind::Echo)
    }

    async fn offer(&self, path: &str) -> Result<protocol::Offer, Failure> {
        let cwd = self.empty_folder()?;
        protocol::offer(&Launch::plain(self, cwd.path(), path)).await
    }

    /// To start it in, so that no project's hooks or plugins run.
    fn empty_folder(&self) -> Result<tempfile::TempDir, Failure> {
        tempfile::tempdir()
            .map_err(|error| self.failed(format_args!("needs a temporary folder: {error}")))
    }

    fn program(&self, path: &str) -> Result<PathBuf, Failure> {
        self.locate(path).map_err(|error| Failure::new(Reason::HarnessMissing, error.to_string()))
    }

    /// The built-in harness that it is, under whatever name.
    pub(crate) fn family(&self) -> Option<&'static str> {
        self.preset().map(|preset| preset.name)
    }

    fn preset(&self) -> Option<&'static Preset> {
        catalog::preset(self)
    }

    fn failed(&self, what: impl Display) -> Failure {
        Failure::new(Reason::HarnessFailed, format!("{} {what}", self.name))
    }

    fn no_result(&self, why: impl Display) -> Failure {
        Failure::new(Reason::NoResult, format!("{} gave no result: {why}", self.name))
    }

    fn logged_out(&self, said: &str) -> Failure {
        let cure = match self.preset() {
            Some(preset) => format!("run `{}`", preset.login),
            None => "log in to it".to_owned(),
        };
        let (name, said) = (&self.name, text::one_line(said));
        let message = format!(
            "{name} is not logged in ({said}); {cure} on the node that runs it. If it reads a key \
             from a variable, set that with `env` under [harness.{name}] in config.toml there"
        );
        Failure::new(Reason::LoggedOut, message)
    }

    fn session_lost(&self, said: &str) -> Failure {
        let (name, said) = (&self.name, text::one_line(said));
        let message = format!(
            "session lost: {name} cannot resume it ({said}); run `scout ask` without --ref to \
             start afresh"
        );
        Failure::new(Reason::SessionLost, message)
    }
}

impl Launch {
    /// Whether a process started from `self` is set up as `next` asks.
    pub(crate) fn suits(&self, next: &Self) -> bool {
        (&self.harness, &self.cwd, &self.path, &self.env)
            == (&next.harness, &next.cwd, &next.path, &next.env)
            && (&self.model, &self.effort, self.permissions)
                == (&next.model, &next.effort, next.permissions)
            && self.distrusts_project == next.distrusts_project
    }

    fn plain(harness: &Harness, cwd: &Path, path: &str) -> Self {
        Self {
            harness: harness.clone(),
            cwd: cwd.to_owned(),
            distrusts_project: false,
            path: path.to_owned(),
            env: BTreeMap::new(),
            model: None,
            effort: None,
            permissions: Permissions::Ask,
            resume: None,
            idle: Duration::ZERO,
            approval_timeout: Duration::ZERO,
        }
    }
}

/// Why a harness did not start or a turn did not complete.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub(crate) struct Failure {
    reason: Reason,
    message: String,
}

impl Failure {
    pub(crate) fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: text::clip(message.into(), text::MAX_MESSAGE_BYTES) }
    }
}

impl From<Failure> for End {
    fn from(Failure { reason, message }: Failure) -> Self {
        Self::Failed { reason, message }
    }
}
