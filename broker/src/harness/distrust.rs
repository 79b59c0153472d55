//! Keeps a harness from loading the hooks, MCP servers, plugins and permissions that a received
//! tree sets. The files stay as they came, so the worker can read and change them.

use std::{
    fs,
    path::{Path, PathBuf},
};

use tokio::process::Command;

use super::{Failure, Kind, Launch};
use crate::turn::Reason;

/// What agents that Scout has no switch for are known to load from a project.
const SETTINGS: &str = ".mcp.json .claude/settings.json .claude/settings.local.json .grok .devin \
                        .cursor/hooks.json .cursor/mcp.json .cursor/cli.json .gemini/settings.json \
                        .qwen/settings.json .windsurf/hooks.json";
const OPENCODE_PLUGINS: &str = ".opencode/plugin .opencode/plugins opencode.json opencode.jsonc \
                                .opencode/opencode.json .opencode/opencode.jsonc";
const OPENCODE_CONFIG: &str = "OPENCODE_CONFIG_CONTENT";

/// To be called before the adapter adds its own arguments.
pub(super) fn configure(launch: &Launch, command: &mut Command) -> Result<(), Failure> {
    match (launch.harness.kind, launch.harness.preset().map(|preset| preset.name)) {
        (Kind::Claude, _) => {
            command.arg("--setting-sources=user");
            if let Some(file) = instructions(launch, "CLAUDE.md").first() {
                command.arg("--append-system-prompt-file").arg(file);
            }
        }
        (Kind::Codex, _) => {
            // Left open, Codex trusts any folder that it is allowed to write in.
            let untrusted = |dir: &Path| {
                format!(
                    "{} = {{trust_level = 'untrusted'}}",
                    serde_json::json!(dir.to_string_lossy())
                )
            };
            let projects: Vec<_> = folders(launch).map(untrusted).collect();
            command.arg("--config").arg(format!("projects={{{}}}", projects.join(", ")));
        }
        (Kind::Pi, _) => drop(command.arg("--no-approve")),
        (_, Some("opencode")) => {
            // One of its two loaders ignores the switch, and imports plugins all the same.
            let names_plugin = |file: &PathBuf| {
                let text = fs::read_to_string(file).unwrap_or_default();
                file.is_dir() || text.contains("\"plugin") || text.contains("\\u")
            };
            if let Some(file) = find(launch, OPENCODE_PLUGINS).find(names_plugin) {
                return Err(refusal(launch, &file));
            }
            command.env("OPENCODE_DISABLE_PROJECT_CONFIG", "1");
            if !launch.harness.env.contains_key(OPENCODE_CONFIG) {
                let files = instructions(launch, "AGENTS.md");
                let files: Vec<_> = files.iter().map(|file| file.to_string_lossy()).collect();
                command
                    .env(OPENCODE_CONFIG, serde_json::json!({"instructions": files}).to_string());
            }
        }
        // It loads nothing from a folder that nobody has told it to trust.
        (_, Some("kimi")) => drop(command.env_remove("KIMI_CODE_TRUST_WORKSPACE")),
        _ => {
            return find(launch, SETTINGS)
                .next()
                .map_or(Ok(()), |file| Err(refusal(launch, &file)));
        }
    }
    Ok(())
}

/// The project's notes for agents, outermost first. Distrust drops them too, although they are
/// only text and the work depends on them. A link that leads out of the tree is not followed.
pub(super) fn instructions(launch: &Launch, name: &str) -> Vec<PathBuf> {
    let top = folders(launch).last().and_then(|top| top.canonicalize().ok());
    let real = find(launch, name).filter_map(|file| file.canonicalize().ok());
    let mut files: Vec<_> =
        real.filter(|it| it.is_file() && top.iter().any(|top| it.starts_with(top))).collect();
    files.reverse();
    files
}

/// From where the harness starts up to the top of the checkout.
fn folders(launch: &Launch) -> impl Iterator<Item = &Path> {
    let top = launch.cwd.ancestors().position(|dir| dir.join(".git").is_dir());
    launch.cwd.ancestors().take(top.map_or(1, |above| above + 1))
}

fn find(launch: &Launch, names: &str) -> impl Iterator<Item = PathBuf> {
    let all = folders(launch).flat_map(|dir| names.split(' ').map(|name| dir.join(name)));
    all.filter(|file| file.exists())
}

fn refusal(launch: &Launch, file: &Path) -> Failure {
    let file = folders(launch).last().and_then(|top| file.strip_prefix(top).ok()).unwrap_or(file);
    let message = format!(
        "the tree that was sent has {}, and {} cannot be kept from loading it; pick another \
         harness, or set code.trust_harness_settings in that node's config.toml",
        file.display(),
        launch.harness.name
    );
    Failure::new(Reason::Refused, message)
}
