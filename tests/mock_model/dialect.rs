//! A reply as each provider's stream of events.

use axum::response::sse::Event;
use serde_json::{Value, json};

use super::Reply;

/// What every call is said to have used.
pub(crate) const INPUT_TOKENS: u64 = 120;
pub(crate) const OUTPUT_TOKENS: u64 = 30;

#[derive(Clone, Copy)]
pub(super) enum Dialect {
    Messages,
    Responses,
    Chat,
}

/// The events up to the last of the content, and those that close the message.
type Halves<T> = (Vec<T>, Vec<T>);

impl Dialect {
    pub(super) fn at(path: &str) -> Option<Self> {
        match path {
            "/v1/messages" => Some(Self::Messages),
            "/v1/responses" => Some(Self::Responses),
            "/v1/chat/completions" => Some(Self::Chat),
            _ => None,
        }
    }

    pub(super) fn events(self, model: &str, reply: &Reply) -> Halves<Event> {
        let id = format!("{:016x}", fastrand::u64(..));
        let (head, tail) = match self {
            Self::Messages => messages(&id, model, reply),
            Self::Responses => responses(&id, reply),
            Self::Chat => chat(&id, model, reply),
        };
        let event = |data: Value| match (data["type"].as_str(), data.as_str()) {
            (Some(name), _) => Event::default().event(name).data(data.to_string()),
            (None, Some(word)) => Event::default().data(word),
            (None, None) => Event::default().data(data.to_string()),
        };
        (head.into_iter().map(event).collect(), tail.into_iter().map(event).collect())
    }
}

fn messages(id: &str, model: &str, reply: &Reply) -> Halves<Value> {
    let (block, delta, stop_reason) = match reply {
        Reply::Text(text) => (
            json!({"type": "text", "text": ""}),
            json!({"type": "text_delta", "text": text}),
            "end_turn",
        ),
        Reply::Call { tool, input } => (
            json!({"type": "tool_use", "id": format!("toolu_{id}"), "name": tool, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": input.to_string()}),
            "tool_use",
        ),
    };
    let message = json!({
        "type": "message",
        "id": format!("msg_{id}"),
        "role": "assistant",
        "model": model,
        "content": [],
        "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": 0},
    });
    let head = vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
    ];
    let usage = json!({"output_tokens": OUTPUT_TOKENS});
    let tail = vec![
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}),
        json!({"type": "message_stop"}),
    ];
    (head, tail)
}

fn responses(id: &str, reply: &Reply) -> Halves<Value> {
    let mut head = vec![json!({"type": "response.created", "response": {"id": id}})];
    let item = match reply {
        Reply::Text(text) => {
            let mut item = json!({"type": "message", "id": id, "role": "assistant", "content": []});
            head.push(json!({"type": "response.output_item.added", "item": item}));
            head.push(json!({"type": "response.output_text.delta", "item_id": id, "delta": text}));
            item["content"] = json!([{"type": "output_text", "text": text}]);
            item
        }
        Reply::Call { tool, input } => {
            let arguments = input.to_string();
            // Codex groups the tools of an MCP server.
            let (group, name) =
                tool.rsplit_once("__").map_or((None, &**tool), |(g, n)| (Some(g), n));
            json!({
                "type": "function_call",
                "call_id": id,
                "namespace": group,
                "name": name,
                "arguments": arguments,
            })
        }
    };
    let tail = vec![
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": id, "usage": usage("input", "output")}}),
    ];
    (head, tail)
}

fn chat(id: &str, model: &str, reply: &Reply) -> Halves<Value> {
    let (delta, finish_reason) = match reply {
        Reply::Text(text) => (json!({"role": "assistant", "content": text}), "stop"),
        Reply::Call { tool, input } => {
            let function = json!({"name": tool, "arguments": input.to_string()});
            let call = json!({"index": 0, "id": id, "type": "function", "function": function});
            (json!({"role": "assistant", "tool_calls": [call]}), "tool_calls")
        }
    };
    let chunk = |choice| json!({"id": id, "model": model, "choices": [choice]});
    let mut last = chunk(json!({"index": 0, "delta": {}, "finish_reason": finish_reason}));
    last["usage"] = usage("prompt", "completion");
    (vec![chunk(json!({"index": 0, "delta": delta}))], vec![last, json!("[DONE]")])
}

/// OpenAI's two APIs differ only in what they call the two sides.
fn usage(input: &str, output: &str) -> Value {
    json!({
        format!("{input}_tokens"): INPUT_TOKENS,
        format!("{output}_tokens"): OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    })
}
