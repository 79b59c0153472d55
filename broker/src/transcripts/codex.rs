//! Codex's records. Its `event_msg`s repeat the `response_item`s, so only those are conversation.

use serde_json::Value;

use super::{
    EventKind, Position, Said,
    content::{blocks, call, other, string, text, unmask},
    line,
};

const CONTEXT: &[&str] = &[
    "<environment_context>",
    "<user_instructions>",
    "<turn_aborted>",
    "<skill>",
    "# AGENTS.md instructions",
];

pub(super) fn said(record: &Value, position: &mut Position) -> Said {
    let payload = &record["payload"];
    let event = match (string(&record["type"]), string(&payload["type"])) {
        ("session_meta", _) => {
            position.learn(payload["id"].as_str(), payload["cwd"].as_str());
            other(&record["type"])
        }
        ("response_item", "message") => {
            let speaker = match string(&payload["role"]) {
                "user" => EventKind::User,
                "assistant" => EventKind::Assistant,
                _ => EventKind::System,
            };
            return unmask(blocks(&payload["content"], speaker), CONTEXT);
        }
        ("response_item", "function_call") => {
            let arguments = &payload["arguments"];
            let parsed = line::of(string(arguments).as_bytes());
            call(&payload["name"], parsed.as_ref().unwrap_or(arguments))
        }
        ("response_item", "custom_tool_call") => call(&payload["name"], &payload["input"]),
        ("response_item", "local_shell_call" | "web_search_call") => {
            call(&payload["type"], &payload["action"])
        }
        ("response_item", "function_call_output" | "custom_tool_call_output") => {
            (EventKind::ToolResult, text(&payload["output"]))
        }
        ("response_item", "reasoning") => (EventKind::Other, text(&payload["summary"])),
        ("compacted", _) | ("event_msg", "error") => (EventKind::System, text(&payload["message"])),
        (_, "") => other(&record["type"]),
        _ => other(&payload["type"]),
    };
    vec![event]
}
