//! Records in the shapes that the harnesses write, for sizes and faults that they cannot be led to.

use std::time::{Duration, UNIX_EPOCH};

use serde_json::{Value, json};

#[derive(Clone, Copy)]
pub(crate) enum Say<'a> {
    User(&'a str),
    Assistant(&'a str),
    Shell(&'a str),
    Output(&'a str),
}

/// One session of Claude Code, Codex or pi.
pub(crate) struct Writer {
    pub(crate) harness: &'static str,
    pub(crate) id: String,
    pub(crate) cwd: String,
    /// The time of the last record, in milliseconds since 1970.
    pub(crate) at: u64,
}

impl Writer {
    /// Under HOME.
    pub(crate) fn file(&self) -> String {
        let id = &self.id;
        match self.harness {
            "claude" => format!(".claude/projects/-dev/{id}.jsonl"),
            "codex" => format!(".codex/sessions/2027/01/02/rollout-2027-01-02T10-00-00-{id}.jsonl"),
            _ => format!(".pi/agent/sessions/--dev--/2027-01-02T10-00-00-000Z_{id}.jsonl"),
        }
    }

    pub(crate) fn header(&mut self) -> String {
        let (id, cwd) = (&self.id, &self.cwd);
        self.line(match self.harness {
            "claude" => json!({"type": "queue-operation", "operation": "enqueue", "sessionId": id}),
            "codex" => json!({"type": "session_meta", "payload": {"id": id, "cwd": cwd}}),
            _ => json!({"type": "session", "version": 3, "id": id, "cwd": cwd}),
        })
    }

    pub(crate) fn say(&mut self, say: Say) -> String {
        self.line(match self.harness {
            "claude" => self.claude(say),
            "codex" => codex(say),
            _ => pi(say),
        })
    }

    fn line(&mut self, mut record: Value) -> String {
        self.at += 10;
        let time = humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(self.at));
        record["timestamp"] = time.to_string().into();
        format!("{record}\n")
    }

    fn claude(&self, say: Say) -> Value {
        let (role, content) = match say {
            Say::User(text) => ("user", json!(text)),
            Say::Assistant(text) => ("assistant", json!([{"type": "text", "text": text}])),
            Say::Shell(command) => (
                "assistant",
                json!([{"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {"command": command}}]),
            ),
            Say::Output(text) => (
                "user",
                json!([{"type": "tool_result", "tool_use_id": "toolu_1", "content": text}]),
            ),
        };
        let mut record = json!({
            "parentUuid": self.id, "isSidechain": false, "type": role, "uuid": self.id,
            "message": {"role": role, "content": content}, "userType": "external",
            "cwd": self.cwd, "sessionId": self.id, "version": "2.1.358", "gitBranch": "main",
        });
        if let Say::Output(text) = say {
            record["toolUseResult"] = json!({"stdout": text, "stderr": "", "interrupted": false});
        }
        record
    }
}

fn codex(say: Say) -> Value {
    let message = |role, kind, text| json!({"type": "message", "role": role, "content": [{"type": kind, "text": text}]});
    let payload = match say {
        Say::User(text) => message("user", "input_text", text),
        Say::Assistant(text) => message("assistant", "output_text", text),
        Say::Shell(command) => {
            let arguments = json!({"cmd": command}).to_string();
            json!({"type": "function_call", "name": "exec_command", "arguments": arguments})
        }
        Say::Output(text) => json!({"type": "function_call_output", "output": text}),
    };
    json!({"type": "response_item", "payload": payload})
}

fn pi(say: Say) -> Value {
    let (role, block) = match say {
        Say::User(text) => ("user", json!({"type": "text", "text": text})),
        Say::Assistant(text) => ("assistant", json!({"type": "text", "text": text})),
        Say::Shell(command) => (
            "assistant",
            json!({"type": "toolCall", "name": "bash", "arguments": {"command": command}}),
        ),
        Say::Output(text) => ("toolResult", json!({"type": "text", "text": text})),
    };
    json!({"type": "message", "id": "1d8236c7", "message": {"role": role, "content": [block]}})
}
