//! Claude Code's records.

use serde_json::Value;

use super::{
    EventKind, Position, Said,
    content::{blocks, other, string, text, unmask},
};

const CONTEXT: &[&str] = &["<local-command-", "<task-notification>"];

pub(super) fn said(record: &Value, position: &mut Position) -> Said {
    position.learn(None, record["cwd"].as_str());
    let (content, attachment) = (&record["message"]["content"], &record["attachment"]);
    match string(&record["type"]) {
        "user" if record["isMeta"] == true || record["isCompactSummary"] == true => {
            blocks(content, EventKind::System)
        }
        "user" => unmask(blocks(content, EventKind::User), CONTEXT),
        "assistant" => blocks(content, EventKind::Assistant),
        // What the user typed while a turn ran.
        "attachment" if attachment["type"] == "queued_command" => {
            unmask(blocks(&attachment["prompt"], EventKind::User), CONTEXT)
        }
        "system" if record["content"].is_string() => {
            vec![(EventKind::System, text(&record["content"]))]
        }
        "summary" => vec![(EventKind::System, text(&record["summary"]))],
        _ => vec![other(&record["type"])],
    }
}
