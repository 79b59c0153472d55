//! What a node tells other members about itself. It holds names, never paths.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Profile, Settings, flight::Session, projects::Project, turn::Permissions};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Directory {
    pub agents: Vec<Agent>,
    pub harnesses: BTreeMap<String, Offer>,
    pub default_harness: String,
    pub profiles: BTreeMap<String, Profile>,
    pub max_permissions: Permissions,
    /// The newest names under which somebody has sent or read there.
    #[serde(default)]
    pub mailboxes: Vec<String>,
    /// Those that `scout up` named, so that an ask for one can queue while the node is away.
    #[serde(default)]
    #[schemars(skip)]
    pub sessions: Vec<Session>,
    #[serde(default)]
    pub live: Vec<Live>,
}

/// A session that the user started by hand, and that has Scout's tools.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Live {
    /// Also its mailbox.
    pub name: String,
    pub project: Option<String>,
    pub branch: Option<String>,
    pub harness: String,
    pub reach: Reach,
}

/// How surely a message gets in front of a live session's model, from least to most.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Reach {
    /// It sees mail only when it looks.
    None,
    /// By a notification, which its client may discard.
    Hopeful,
    /// By its harness's own route. A script drives it, so its project's mail is left for others.
    Scripted,
    Attended,
}

/// A project, as others address it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Agent {
    /// Unique on its node.
    pub name: String,
    /// The name that it would have if no other project wanted it too.
    pub contested: Option<String>,
    pub branch: Option<String>,
    /// The branches of its other worktrees.
    pub worktrees: Vec<String>,
    /// The commit that is checked out.
    pub revision: Option<String>,
}

/// What one harness can do on that node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Offer {
    /// Why it cannot run there, with the cure.
    pub missing: Option<String>,
    pub takes_model: bool,
    pub efforts: Vec<String>,
    pub permissions: Vec<Permissions>,
}

impl Directory {
    pub fn of(settings: &Settings, projects: &[Project]) -> Self {
        let mut directory = Self::as_configured(settings);
        directory.agents = projects.iter().map(Project::agent).collect();
        for name in settings.harnesses.keys() {
            directory.look_for(name, settings);
        }
        directory
    }

    /// With no agents and no harness missing, since it does not touch the disk.
    pub(crate) fn as_configured(settings: &Settings) -> Self {
        let harnesses = settings.harnesses.iter().map(|(name, harness)| {
            let offer = Offer {
                missing: None,
                takes_model: harness.takes_model(),
                efforts: harness.efforts().iter().map(|&effort| effort.to_owned()).collect(),
                permissions: harness.permissions().to_vec(),
            };
            (name.clone(), offer)
        });
        Self {
            agents: Vec::new(),
            harnesses: harnesses.collect(),
            default_harness: settings.default_harness.clone(),
            profiles: settings.profiles.clone(),
            max_permissions: settings.max_permissions,
            mailboxes: Vec::new(),
            sessions: Vec::new(),
            live: Vec::new(),
        }
    }

    /// Whether an agent there takes messages under this name.
    pub fn has_mailbox(&self, name: &str) -> bool {
        self.agents.iter().any(|agent| agent.name == name)
            || self.live.iter().any(|live| live.name == name)
    }

    /// Finds out whether one harness is installed.
    pub(crate) fn look_for(&mut self, name: &str, settings: &Settings) {
        if let Some((offer, harness)) =
            self.harnesses.get_mut(name).zip(settings.harnesses.get(name))
        {
            offer.missing = harness.locate(&settings.path).err().map(|error| error.to_string());
        }
    }
}

impl Offer {
    /// Whether it has modes, and this is not one of them.
    pub(crate) fn lacks(&self, mode: Permissions) -> bool {
        !self.permissions.is_empty() && !self.permissions.contains(&mode)
    }
}

impl Live {
    pub fn agent(&self) -> Agent {
        let (name, branch) = (self.name.clone(), self.branch.clone());
        Agent { name, contested: None, branch, worktrees: Vec::new(), revision: None }
    }
}

impl Agent {
    pub fn answers_to(&self, name: &str) -> bool {
        self.name == name || self.contested.as_deref() == Some(name)
    }

    pub fn has_workspace(&self, workspace: &str) -> bool {
        self.branch.iter().chain(&self.worktrees).any(|branch| branch == workspace)
    }

    /// `name.branch.node`, without the branch where there is none.
    pub fn id(&self, workspace: Option<&str>, node: &str) -> String {
        match workspace.or(self.branch.as_deref()) {
            Some(branch) => format!("{}.{branch}.{node}", self.name),
            None => format!("{}.{node}", self.name),
        }
    }
}
