//! pi's records.

use serde_json::Value;

use super::{
    EventKind, Position, Said,
    content::{blocks, call, other, string, text},
};

pub(super) fn said(record: &Value, position: &mut Position) -> Said {
    let message = &record["message"];
    match (string(&record["type"]), string(&message["role"])) {
        ("session", _) => {
            position.learn(record["id"].as_str(), record["cwd"].as_str());
            vec![other(&record["type"])]
        }
        ("message", "user") => blocks(&message["content"], EventKind::User),
        ("message", "assistant") => {
            let mut said = blocks(&message["content"], EventKind::Assistant);
            said.push((EventKind::System, text(&message["errorMessage"])));
            said
        }
        ("message", "toolResult") => vec![(EventKind::ToolResult, text(&message["content"]))],
        // A command that the user ran with `!`.
        ("message", "bashExecution") => vec![
            call(&"bash".into(), &message["command"]),
            (EventKind::ToolResult, text(&message["output"])),
        ],
        ("message", _) => blocks(&message["content"], EventKind::System),
        ("compaction" | "branch_summary", _) => vec![(EventKind::System, text(&record["summary"]))],
        _ => vec![other(&record["type"])],
    }
}
