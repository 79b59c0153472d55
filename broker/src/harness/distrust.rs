//! Keeps a harness from loading the hooks, MCP servers, plugins and permissions that a received
//! tree sets. The files stay as they came, so the worker can read and change them.

use std::path::Path;

use tokio::process::Command;

use super::{Failure, Kind, Launch};
use crate::turn::Reason;

/// What agents that Scout has no switch for are known to load from a project.
const SETTINGS: &str = ".mcp.json .claude/settings.json .claude/settings.local.json .grok .devin \
                        .cursor/hooks.json .cursor/mcp.json .cursor/cli.json .gemini/settings.json \
                        .qwen/settings.json .windsurf/hooks.json";

/// To be called before the adapter adds its own arguments.
pub(super) fn configure(launch: &Launch, command: &mut Command) -> Result<(), Failure> {
    let root = launch.cwd.ancestors().position(|dir| dir.join(".git").exists());
    let folders = launch.cwd.ancestors().take(root.map_or(1, |above| above + 1));
    match (launch.harness.kind, launch.harness.preset().map(|preset| preset.name)) {
        (Kind::Claude, _) => {
            command.arg("--setting-sources=user");
            // That also drops CLAUDE.md, which is only text and which the work depends on.
            let notes = folders.map(|dir| dir.join("CLAUDE.md")).find(|file| is_plain_file(file));
            notes.map(|file| command.arg("--append-system-prompt-file").arg(file));
        }
        (Kind::Codex, _) => {
            // Left open, Codex trusts any folder that it is allowed to write in.
            let untrusted = |dir: &Path| {
                format!(
                    "{} = {{trust_level = 'untrusted'}}",
                    serde_json::json!(dir.to_string_lossy())
                )
            };
            let projects: Vec<_> = folders.map(untrusted).collect();
            command.arg("--config").arg(format!("projects={{{}}}", projects.join(", ")));
        }
        (Kind::Pi, _) => drop(command.arg("--no-approve")),
        (_, Some("opencode")) => drop(command.env("OPENCODE_DISABLE_PROJECT_CONFIG", "1")),
        // It loads nothing from a folder that nobody has told it to trust.
        (_, Some("kimi")) => drop(command.env_remove("KIMI_CODE_TRUST_WORKSPACE")),
        _ => {
            let is_there = |name: &&str| folders.clone().any(|dir| dir.join(name).exists());
            if let Some(file) = SETTINGS.split(' ').find(is_there) {
                let message = format!(
                    "the tree that was sent has {file}, and {} cannot be kept from loading it; \
                     pick another harness, or set code.trust_harness_settings in that node's \
                     config.toml",
                    launch.harness.name
                );
                return Err(Failure::new(Reason::Refused, message));
            }
        }
    }
    Ok(())
}

/// A link could lead out of the tree.
fn is_plain_file(file: &Path) -> bool {
    file.symlink_metadata().is_ok_and(|found| found.is_file())
}
