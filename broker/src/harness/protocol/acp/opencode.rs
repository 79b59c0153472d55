//! The safeguards that OpenCode needs. Left alone, it opens a port without a password, runs
//! commands without asking, and falls back on a free hosted model.

use std::{env, fs, path::PathBuf};

use serde_json::Value;
use tokio::process::Command;

use crate::{
    harness::{Failure, Launch},
    turn::Permissions,
};

const HOSTED_PROVIDER: &str = "opencode";
/// Laid over the user's rules. `*_*` matches the tools of MCP servers, and a later rule wins.
const ASK_FIRST: &str =
    r#"{"bash": "ask", "edit": "ask", "webfetch": "ask", "*_*": "ask", "scout_*": "allow"}"#;

pub(super) fn is(launch: &Launch) -> bool {
    launch.harness.preset().is_some_and(|preset| preset.name == "opencode")
}

pub(super) fn configure(launch: &Launch, command: &mut Command) {
    command.env("OPENCODE_SERVER_PASSWORD", uuid::Uuid::new_v4().to_string());
    if launch.permissions != Permissions::Full {
        command.env("OPENCODE_PERMISSION", ASK_FIRST);
    }
}

/// Whether `model` is hosted by OpenCode's own service, for which the user has no account.
pub(super) fn is_unchosen(launch: &Launch, model: &str) -> bool {
    is(launch) && model.split('/').next() == Some(HOSTED_PROVIDER) && !has_account(launch)
}

pub(super) fn no_default_model(launch: &Launch) -> Failure {
    launch.harness.failed(
        "would send the prompt to a free hosted model that you have not set up; pass --model with \
         one from `scout runtimes`, or set `model` in opencode.json",
    )
}

fn has_account(launch: &Launch) -> bool {
    let variable = |name: &str| {
        let value = launch.harness.env.get(name).cloned().or_else(|| env::var(name).ok());
        value.filter(|value| !value.is_empty()).map(PathBuf::from)
    };
    let stored = || {
        let data = variable("XDG_DATA_HOME").or(Some(variable("HOME")?.join(".local/share")))?;
        let logins = fs::read(data.join("opencode/auth.json")).ok()?;
        serde_json::from_slice::<Value>(&logins).ok()?.get(HOSTED_PROVIDER).map(drop)
    };
    variable("OPENCODE_API_KEY").is_some() || stored().is_some()
}
