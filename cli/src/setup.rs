//! `scout setup`.

use std::{env, path::PathBuf};

use clap::Args;
use scout_broker::{address::normalise, refusal::suggestion};
use scout_node::{
    Client, Refusal, VERSION,
    api::{AgentView, Health, HealthRequest, WhoRequest},
    config::{self, Config},
    control,
    service::{Installed, Service, Variables},
};
use serde_json::json;
use toml_edit::{Array, Item, Table, value};

use crate::{Context, Done, agents::full_path, node, output};

const SCHEMA: &str = "scout.setup.v2";
/// How many projects the summary names.
const NAMED_PROJECTS: usize = 8;

#[derive(Args)]
pub(crate) struct Setup {
    /// This machine's name in addresses [default: its host name]
    #[arg(long, value_name = "NAME", value_parser = config::node_name)]
    node_name: Option<String>,
    /// A folder that holds projects; repeat it for more
    #[arg(long = "source-root", value_name = "DIR")]
    source_roots: Vec<PathBuf>,
    /// The harness for an ask that names none [default: claude, or codex if only that is installed]
    #[arg(long, value_name = "HARNESS")]
    default_harness: Option<String>,
    /// Install no service, now or at a rerun: the node is a plain background process
    #[arg(long)]
    no_service: bool,
}

impl Setup {
    pub(crate) async fn run(self, context: &Context) -> Done {
        let home = &context.home;
        home.refuse_worker()?;
        let before = home.config()?;
        let roots = self.source_roots(&before)?;
        let path = merged_path(&before.broker.path);
        let harness = self.default_harness.as_deref().map(|name| known_harness(name, &before));
        let harness = harness.transpose()?;
        let config = home.edit_config(|document| {
            let node = document.entry("node").or_insert(Item::Table(Table::new()));
            if node.get("name").is_none() || self.node_name.is_some() {
                node["name"] = value(self.node_name.as_ref().unwrap_or(&before.name));
            }
            let listed = node["source_roots"].or_insert(value(Array::new()));
            if let Some(listed) = listed.as_array_mut() {
                listed.extend(&roots);
            }
            let first_choice = || only_codex(&before, &path).then(|| "codex".to_owned());
            let unset = node.get("default_harness").is_none();
            if let Some(harness) = harness.or_else(|| first_choice().filter(|_| unset)) {
                node["default_harness"] = value(harness);
            }
            if node.get("path").and_then(Item::as_str) != Some(&path) {
                node["path"] = value(&path);
            }
            if self.no_service && before.service {
                node["service"] = value(false);
            }
        })?;
        let (service, how, warning) = self.service(context, &config).await;
        let (mut client, health) = healthy_node(context, &config).await.inspect_err(|refusal| {
            if context.json {
                output::json(&json!({
                    "schema": SCHEMA,
                    "outcome": "failed",
                    "headline": refusal.message,
                    "nextStep": "scout doctor",
                    "error": refusal,
                }));
            }
        })?;
        let who = client.call(&WhoRequest { on: Some(health.node.id.clone()) }).await?;
        let mut warnings = who.warnings;
        warnings.extend(warning);
        let default = &config.broker.default_harness;
        if let Err(missing) = config.broker.harnesses[default].locate(&path) {
            warnings.push(format!("the default harness cannot run here yet: {missing}"));
        }
        let headline = headline(&health, &who.agents);
        let next = next_step(&health, &who.agents);
        let report = json!({
            "schema": SCHEMA,
            "outcome": "ready",
            "headline": headline,
            "nextStep": next,
            "currentDirectory": env::current_dir().ok(),
            "setup": {
                "home": home.dir(),
                "nodeName": config.name,
                "sourceRoots": config.broker.source_roots,
                "defaultHarness": default,
                "agents": who.agents,
            },
            "broker": { "running": true, "pid": health.pid, "node": health.node },
            "service": service,
            "brokerWarning": service.is_none().then_some(&how),
            "warnings": warnings,
        });
        output::warnings(&warnings);
        context.print(&report, |_| format!("{headline}\n{how}\nNext: {next}"))
    }

    /// The service, if there is one now; a line on how the node runs; and any warning.
    async fn service(
        &self,
        context: &Context,
        config: &Config,
    ) -> (Option<Installed>, String, Option<String>) {
        let plain = "It is a plain background process, so nothing starts it after a reboot";
        if !config.service {
            let failure = match Service::installed(&context.home) {
                Some(service) => service.uninstall().await.err(),
                None => None,
            };
            return (None, plain.into(), failure.as_ref().map(Refusal::sentence));
        }
        match async { Service::of(&context.home)?.install(Variables::Add).await }.await {
            Ok(installed) => {
                let (how, warning) = node::describe(&installed);
                (Some(installed), how, warning)
            }
            Err(refusal) => match Service::installed(&context.home) {
                Some(Service { name, .. }) => {
                    (None, format!("Its service, {name}, was not checked: {refusal}"), None)
                }
                None => (None, format!("{plain}: {refusal}"), None),
            },
        }
    }

    /// The roots that are new, as full paths.
    fn source_roots(&self, before: &Config) -> Result<Vec<String>, Refusal> {
        let mut known: Vec<_> =
            before.broker.source_roots.iter().flat_map(|r| r.canonicalize()).collect();
        let mut roots = Vec::new();
        for typed in &self.source_roots {
            let unusable = |why: &dyn std::fmt::Display| {
                Refusal::new("invalid_request", format!("cannot use {}: {why}", typed.display()))
                    .next("run `scout setup --source-root DIR` with the folder that holds your projects")
            };
            let real = full_path(typed)
                .and_then(|full| full.canonicalize())
                .map_err(|error| unusable(&error))?;
            real.read_dir().map_err(|error| unusable(&error))?;
            if !known.contains(&real) {
                roots.push(
                    real.to_str().ok_or_else(|| unusable(&"its name is not UTF-8"))?.to_owned(),
                );
                known.push(real);
            }
        }
        Ok(roots)
    }
}

/// Keeps the running node unless it has another name or is another release.
async fn healthy_node(context: &Context, config: &Config) -> Result<(Client, Health), Refusal> {
    context.client().await?;
    match node::health(&context.home).await? {
        Some((client, health)) if health.version == VERSION && health.node.name == config.name => {
            Ok((client, health))
        }
        _ => {
            let mut client = control::restart(&context.home).await?;
            let health = client.call(&HealthRequest {}).await?;
            Ok((client, health))
        }
    }
}

fn known_harness(typed: &str, config: &Config) -> Result<String, Refusal> {
    let (name, known) = (normalise(typed), &config.broker.harnesses);
    if known.contains_key(&name) {
        return Ok(name);
    }
    let hint = suggestion(&name, known.keys().map(String::as_str));
    Err(Refusal::new("unsupported_harness", format!("no harness is named {typed}{hint}"))
        .candidates(known.keys().cloned())
        .next("run `scout setup --default-harness` with one of these"))
}

fn only_codex(config: &Config, path: &str) -> bool {
    let installed = |name: &str| config.broker.harnesses[name].locate(path).is_ok();
    !installed("claude") && installed("codex")
}

/// This shell's PATH and then what is left of the saved one, so that a rerun from a barer shell
/// loses no harness. A relative entry would let a project supply its own `claude`.
fn merged_path(saved: &str) -> String {
    let current = env::var("PATH").unwrap_or_default();
    let mut merged = Vec::new();
    for dir in current.split(':').chain(saved.split(':')) {
        if dir.starts_with('/') && !merged.contains(&dir) {
            merged.push(dir);
        }
    }
    merged.join(":")
}

fn headline(health: &Health, agents: &[AgentView]) -> String {
    let mut names: Vec<_> = agents.iter().take(NAMED_PROJECTS).map(|a| &*a.definition_id).collect();
    if agents.len() > NAMED_PROJECTS {
        names.push("…");
    }
    let found = match agents.len() {
        0 => "no projects; add some with `scout setup --source-root DIR`".to_owned(),
        number => format!("{}: {}", output::count(number, "project"), names.join(", ")),
    };
    format!("Node {} is running, with {found}", health.node.name)
}

fn next_step(health: &Health, agents: &[AgentView]) -> String {
    match (agents.first(), health.members) {
        (Some(agent), _) => {
            format!("scout ask --to {} \"What does this project do?\"", agent.address)
        }
        (None, 0) => "scout mesh invite".into(),
        (None, _) => "scout who".into(),
    }
}
