//! `scout who`, `whoami` and `runtimes`.

use std::{
    env,
    path::{self, Path, PathBuf},
};

use clap::Args;
use scout_broker::{
    ids,
    message::{OPERATOR, mailbox_name},
    projects::Project,
};
use scout_node::{
    Refusal,
    api::{self, AgentView, RuntimesRequest, WhoRequest, rough},
    expand_tilde,
};
use serde_json::json;

use crate::{Context, Done, output};

/// Variables that show which coding agent's shell this is.
const AGENT_HOSTS: [(&str, &str); 7] = [
    ("CLAUDECODE", "claude"),
    ("CLAUDE_CODE_SESSION_ID", "claude"),
    ("CODEX_THREAD_ID", "codex"),
    ("CODEX_SANDBOX", "codex"),
    ("CURSOR_AGENT", "cursor"),
    ("OPENCODE", "opencode"),
    ("PI_CODING_AGENT", "pi"),
];

#[derive(Args)]
pub(crate) struct Who {
    /// Only this node's agents
    #[arg(long, value_name = "NODE", alias = "machine")]
    on: Option<String>,
}

impl Who {
    pub(crate) async fn run(self, context: &Context) -> Done {
        let who = context.client().await?.call(&WhoRequest { on: self.on }).await?;
        output::warnings(&who.warnings);
        context.print(&who.agents, |agents| {
            if agents.is_empty() {
                return "No agents yet. Add projects with `scout setup --source-root DIR`, or pair \
                        with another machine with `scout mesh invite`."
                    .into();
            }
            output::table(["AGENT", "NODE", "STATE", "BRANCH", "HARNESSES"], agents.iter().map(row))
        })
    }
}

fn row(agent: &AgentView) -> [String; 5] {
    let state = match (agent.local, agent.reachable, agent.last_seen) {
        _ if agent.wakeable == Some(true) => "live".into(),
        _ if agent.wakeable == Some(false) => "live, cannot be woken".into(),
        (true, ..) => "here".into(),
        (_, true, _) => "online".into(),
        (_, _, Some(time)) => format!("offline for {}", rough(ids::now().saturating_sub(time))),
        _ => "offline".into(),
    };
    let mark = |name: &String| match *name == agent.default_harness && agent.wakeable.is_none() {
        true => format!("{name} (default)"),
        false => name.clone(),
    };
    [
        agent.address.clone(),
        agent.node.name.clone(),
        state,
        agent.workspace.clone().unwrap_or_default(),
        agent.harnesses.iter().map(mark).collect::<Vec<_>>().join(", "),
    ]
}

// The folder that a command speaks from.
#[derive(Args, Default)]
pub(crate) struct Here {
    /// Act as if run in this folder
    #[arg(long, value_name = "DIR")]
    context_root: Option<PathBuf>,
}

impl Here {
    pub(crate) fn dir(&self) -> Result<PathBuf, Refusal> {
        let set =
            self.context_root.clone().or_else(|| variable("OPENSCOUT_SETUP_CWD").map(Into::into));
        let dir = set.unwrap_or_else(|| ".".into());
        full_path(&dir).map_err(|error| {
            Refusal::new("invalid_request", format!("cannot tell which folder this is: {error}"))
                .next("change to a folder that exists, then run `scout` again")
        })
    }

    /// `typed` as a full path.
    pub(crate) fn resolve(&self, typed: &Path) -> Result<PathBuf, Refusal> {
        let path = expand_tilde(typed).unwrap_or_else(|| typed.to_owned());
        if path.is_absolute() { Ok(path) } else { Ok(self.dir()?.join(path)) }
    }

    /// Who an ask comes from: an agent when run from one's shell, and otherwise the operator.
    pub(crate) fn asker(&self) -> Option<String> {
        variable("OPENSCOUT_AGENT")
            .or_else(|| agent_host().and_then(|_| Some(self.project()?.name)))
    }

    /// Who a message comes from.
    pub(crate) fn sender(&self) -> String {
        let user = || variable("USER").filter(|user| mailbox_name(user).is_ok());
        variable("OPENSCOUT_AGENT")
            .or_else(|| Some(self.project()?.name))
            .or_else(|| variable("OPENSCOUT_OPERATOR_NAME"))
            .or_else(user)
            .unwrap_or_else(|| OPERATOR.into())
    }

    fn project(&self) -> Option<Project> {
        Self::project_in(&self.dir().ok()?)
    }

    /// A project's name, from that name or from a path such as `.`.
    pub(crate) fn project_named(typed: String) -> Result<String, Refusal> {
        if !typed.contains('/') && !matches!(typed.trim(), "." | ".." | "~") {
            return Ok(typed);
        }
        let dir = Self::default().resolve(typed.trim().as_ref())?.canonicalize().ok();
        let project = dir.and_then(|dir| Self::project_in(&dir).or(Project::at(&dir).ok()));
        project.map(|project| project.name).ok_or_else(|| {
            Refusal::new("invalid_request", format!("--project: there is no folder {typed}"))
                .next("give a project's folder, or its name from `scout who`")
        })
    }

    pub(crate) fn project_in(dir: &Path) -> Option<Project> {
        let config = || scout_node::Home::from_env()?.config();
        let source_roots = || config().map(|it| it.broker.source_roots).unwrap_or_default();
        Project::at(Project::root_around(dir, source_roots)?).ok()
    }
}

#[derive(Args)]
pub(crate) struct Whoami {
    #[command(flatten)]
    here: Here,
}

impl Whoami {
    pub(crate) fn run(self, context: &Context) -> Done {
        let project = self.here.project();
        let sender = self.here.sender();
        let asker = self.here.asker().unwrap_or_else(|| "operator".into());
        let config =
            context.home.check_set_up().ok().map(|()| context.home.config()).transpose()?;
        let node = config.map(|config| config.name);
        let root = project.map(|project| project.root);
        let report = json!({
            "defaultSenderId": sender,
            "askSenderId": asker,
            "envAgent": variable("OPENSCOUT_AGENT"),
            "codingAgentHost": agent_host().map(|(signal, harness)| json!({"harness": harness, "signal": signal})),
            "currentDirectory": self.here.dir()?.to_string_lossy(),
            "projectRoot": root.as_ref().map(|root| root.to_string_lossy()),
            "nodeName": node,
            "socket": context.home.socket().to_string_lossy(),
        });
        context.print(&report, |_| {
            let project = root.map_or("none".into(), |root| root.display().to_string());
            let node = node.unwrap_or_else(|| "not set up; run `scout setup`".into());
            format!("Sender: {sender}\nAsks as: {asker}\nProject: {project}\nNode: {node}")
        })
    }
}

#[derive(Args)]
pub(crate) struct Runtimes {
    /// Look at this node instead
    #[arg(long, value_name = "NODE")]
    on: Option<String>,
}

impl Runtimes {
    pub(crate) async fn run(self, context: &Context) -> Done {
        let found = context.client().await?.call(&RuntimesRequest { on: self.on }).await?;
        let entries = &found.entries;
        let offered = |list: fn(&api::Runtime) -> &[String]| {
            let mut all: Vec<_> = entries.iter().flat_map(list).collect();
            all.sort();
            all.dedup();
            let entry = |id: &String| {
                let with = entries.iter().filter(|entry| list(entry).contains(id));
                json!({"id": id, "label": id, "harnesses": with.map(|e| &e.name).collect::<Vec<_>>()})
            };
            all.into_iter().map(entry).collect::<Vec<_>>()
        };
        let harnesses = entries.iter().map(|entry| {
            let api::Readiness { state, ready, .. } = &entry.readiness_report;
            json!({"id": entry.name, "label": entry.name, "state": state, "ready": ready})
        });
        let report = json!({
            "node": found.node,
            "catalog": { "generatedAt": ids::now(), "entries": entries },
            "runtimeCapabilities": {
                "schemaVersion": "openscout.runtime-capabilities.v1",
                "harnesses": harnesses.collect::<Vec<_>>(),
                "models": offered(|entry| &entry.models),
                "efforts": offered(|entry| &entry.efforts),
                "defaults": { "harness": found.default_harness },
                "maxPermissions": found.max_permissions,
            },
        });
        context.print(&report, |_| {
            let (node, most) = (&found.node.name, found.max_permissions.name());
            let head =
                format!("On {node} (default {}, at most the {most} mode):", found.default_harness);
            [head].into_iter().chain(entries.iter().map(describe)).collect::<Vec<_>>().join("\n")
        })
    }
}

fn describe(runtime: &api::Runtime) -> String {
    let report = &runtime.readiness_report;
    let login = report.login_command.as_ref().map(|command| format!("; log in with `{command}`"));
    let state = match report.state.as_str() {
        "ready" => "ready".to_owned(),
        "installed" => format!("logged out{}", login.unwrap_or_default()),
        "configured" => format!("installed, login not checked{}", login.unwrap_or_default()),
        _ => "not installed".to_owned(),
    };
    let mut text = format!("{:<10}{state}", format!("{} ", runtime.name));
    let modes: Vec<_> = runtime.permissions.iter().map(|mode| mode.name().to_owned()).collect();
    let detail: Vec<_> = report.detail.iter().cloned().collect();
    let lists = [
        ("note", &detail),
        ("models", &runtime.models),
        ("efforts", &runtime.efforts),
        ("modes", &modes),
    ];
    for (label, list) in lists.into_iter().filter(|(_, list)| report.installed && !list.is_empty())
    {
        text += &format!("\n{:10}{label}: {}", "", output::one_line(&list.join(", ")));
    }
    text
}

/// For a path that no shell may have expanded, as after `=`.
pub(crate) fn full_path(typed: &Path) -> std::io::Result<PathBuf> {
    path::absolute(expand_tilde(typed).unwrap_or_else(|| typed.to_owned()))
}

pub(crate) fn agent_host() -> Option<(&'static str, &'static str)> {
    AGENT_HOSTS.into_iter().find(|(name, _)| variable(name).is_some())
}

pub(crate) fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}
