//! The shapes that the harnesses' records share.

use std::time::UNIX_EPOCH;

use serde_json::Value;

use super::{EventKind, Said};

/// Empty unless it is a string.
pub(super) fn string(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A string, or the text of a list of blocks.
pub(super) fn text(content: &Value) -> String {
    match content.as_array() {
        Some(blocks) => {
            let texts: Vec<_> = blocks.iter().filter_map(|block| block["text"].as_str()).collect();
            texts.join("\n")
        }
        None => string(content).to_owned(),
    }
}

/// A message's content, block by block. Plain text is of the kind `speaker`.
pub(super) fn blocks(content: &Value, speaker: EventKind) -> Said {
    let Some(blocks) = content.as_array() else { return vec![(speaker, text(content))] };
    let said = |block: &Value| match string(&block["type"]) {
        "text" | "input_text" | "output_text" => (speaker, text(&block["text"])),
        "tool_use" | "server_tool_use" => call(&block["name"], &block["input"]),
        "toolCall" => call(&block["name"], &block["arguments"]),
        "tool_result" => (EventKind::ToolResult, text(&block["content"])),
        "thinking" => (EventKind::Other, text(&block["thinking"])),
        _ => other(&block["type"]),
    };
    blocks.iter().map(said).collect()
}

/// The tool's name and the values that it was given, free of JSON's escapes.
pub(super) fn call(name: &Value, input: &Value) -> (EventKind, String) {
    fn add(value: &Value, text: &mut String) {
        match value {
            Value::Null | Value::Bool(_) => {}
            Value::Number(number) => text.extend([" ", &number.to_string()]),
            Value::String(string) => text.extend([" ", string]),
            Value::Array(values) => values.iter().for_each(|value| add(value, text)),
            Value::Object(fields) => fields.values().for_each(|value| add(value, text)),
        }
    }
    let mut text = format!("{}:", string(name));
    add(input, &mut text);
    (EventKind::Tool, text)
}

/// A record that is known by its type alone.
pub(super) fn other(name: &Value) -> (EventKind, String) {
    (EventKind::Other, name.as_str().unwrap_or("a record with no type").to_owned())
}

pub(super) fn unreadable(bytes: u64) -> Said {
    vec![(EventKind::Other, format!("a record of {bytes} bytes that cannot be read"))]
}

/// Harnesses hand the model some context in the user's name. It starts with one of `marks`.
pub(super) fn unmask(mut said: Said, marks: &[&str]) -> Said {
    for (kind, text) in &mut said {
        if *kind == EventKind::User && marks.iter().any(|mark| text.starts_with(mark)) {
            *kind = EventKind::System;
        }
    }
    said
}

pub(super) fn time(value: &Value) -> Option<u64> {
    let time = humantime::parse_rfc3339_weak(value.as_str()?).ok()?;
    Some(time.duration_since(UNIX_EPOCH).ok()?.as_millis() as u64)
}
