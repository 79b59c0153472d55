//! The environment of a harness: the node's, less whatever marks the process that started it.

use std::{env, ffi::OsString, process::Stdio};

use tokio::process::Command;

use super::{Failure, Launch};

/// Left in, these make a worker pass for the shell, agent or service that started the node. Each
/// entry lists names for one source; a trailing `*` stands for any ending. Settings and keys stay.
const MARKERS: &[&str] = &[
    "AGENT AI_AGENT CI",
    "CLAUDECODE CLAUDE_PID CLAUDE_EFFORT CLAUDE_PROJECT_DIR CLAUDE_ENV_FILE CLAUDE_PLUGIN_*",
    "CLAUDE_CODE_SESSION_* CLAUDE_CODE_CHILD_* CLAUDE_CODE_MESSAGING_* CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_EXECPATH CLAUDE_CODE_SSE_PORT",
    "CODEX_THREAD_ID CODEX_SESSION_ID CODEX_TOOL_CALL_ID CODEX_CI CODEX_VERSION",
    "CODEX_SANDBOX* CODEX_MANAGED_*",
    "OPENCODE OPENCODE_PID OPENCODE_CLIENT OPENCODE_CONFIG_CONTENT",
    "PI_CODING_AGENT PI_SESSION_* PI_PROVIDER PI_MODEL PI_REASONING_LEVEL PI_OFFLINE",
    "KIMI_CODE_SESSION_ID KIMI_CODE_WORKSPACE_ID GROK_SESSION_ID GROK_AGENT CURSOR_AGENT",
    "OPENSCOUT_*",
    "_ OLDPWD SHLVL STY TMUX TMUX_PANE ZELLIJ* WINDOWID TERM_SESSION_ID ITERM_SESSION_ID SSH_TTY",
    "GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_PREFIX",
    "INVOCATION_ID JOURNAL_STREAM NOTIFY_SOCKET",
];

/// The harness's command, piped and in a process group of its own, for an adapter to add to.
pub(super) fn command(launch: &Launch) -> Result<Command, Failure> {
    let harness = &launch.harness;
    let program = harness.program(&launch.path)?;
    if !launch.cwd.is_dir() {
        let cwd = launch.cwd.display();
        return Err(harness.failed(format_args!("cannot work in {cwd}: there is no such folder")));
    }
    let mut command = Command::new(program);
    command
        .args(harness.command.iter().skip(1))
        .current_dir(&launch.cwd)
        .env_clear()
        .envs(inherited_environment())
        .env("PATH", &launch.path)
        .env("PWD", &launch.cwd)
        .envs(&harness.env)
        .envs(&launch.env)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0);
    Ok(command)
}

/// The node's variables that a process which it starts may have.
pub fn inherited_environment() -> impl Iterator<Item = (OsString, OsString)> {
    env::vars_os().filter(|(name, _)| !name.to_str().is_some_and(is_marker))
}

fn is_marker(name: &str) -> bool {
    is_listed(MARKERS, name)
}

/// Whether a variable is in a list that is written like [`MARKERS`].
pub fn is_listed(list: &[&str], name: &str) -> bool {
    list.iter().flat_map(|names| names.split(' ')).any(|marker| match marker.strip_suffix('*') {
        Some(prefix) => name.starts_with(prefix),
        None => name == marker,
    })
}

#[cfg(test)]
mod tests {
    use super::is_marker;

    #[test]
    fn markers_go_and_settings_stay() {
        for marker in ["CLAUDECODE", "CLAUDE_CODE_MESSAGING_TOKEN", "CODEX_THREAD_ID", "TMUX"] {
            assert!(is_marker(marker), "{marker}");
        }
        for kept in ["CLAUDE_CODE_OAUTH_TOKEN", "CODEX_HOME", "PI_CODING_AGENT_DIR", "HOME"] {
            assert!(!is_marker(kept), "{kept}");
        }
    }
}
