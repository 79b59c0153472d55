//! Scout's own MCP server, which each worker gets for as long as it runs.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Launch;

/// Its name in every harness.
pub const TOOL_SERVER: &str = "scout";
/// The variable of a launch that holds the `scout` binary.
pub(crate) const PROGRAM_VARIABLE: &str = "OPENSCOUT_CLI_BIN";

/// An entry as Claude Code, Codex and pi take it.
#[derive(Serialize)]
pub(super) struct ToolServer<'a> {
    pub(super) command: &'a str,
    pub(super) args: [&'static str; 1],
    /// Spelt out, since some harnesses give their servers little of their own environment.
    pub(super) env: &'a BTreeMap<String, String>,
}

impl<'a> ToolServer<'a> {
    /// `None` for a harness that is only being probed.
    pub(super) fn of(launch: &'a Launch) -> Option<Self> {
        Some(Self { command: launch.env.get(PROGRAM_VARIABLE)?, args: ["mcp"], env: &launch.env })
    }

    /// Whether a harness's name for a tool is one of this server's. They need no approval: the node
    /// holds a worker to its own mode.
    pub(super) fn owns(tool: &str) -> bool {
        let rest = tool.strip_prefix("mcp__").and_then(|rest| rest.strip_prefix(TOOL_SERVER));
        rest.is_some_and(|rest| rest.starts_with("__"))
    }
}
