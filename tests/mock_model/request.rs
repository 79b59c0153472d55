//! Reading a call to the model, in whichever API it came.

use serde_json::{Value, json};

use super::{Cue, Reply};

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) body: Value,
}

impl Request {
    pub(crate) fn model(&self) -> &str {
        self.body["model"].as_str().unwrap_or_default()
    }

    /// Harnesses also send the prompt off for a title, but offer no tools then.
    pub(super) fn is_conversation(&self) -> bool {
        !list(&self.body["tools"]).is_empty()
    }

    /// The newest cue, unless the model has acted on it already.
    pub(super) fn cue(&self) -> Option<Cue> {
        let unanswered = self.items().iter().rev().take_while(|item| !is_from_model(item));
        unanswered.filter_map(|item| Cue::all_in(&text(&item["content"])).last()).next()
    }

    pub(super) fn sayings(&self) -> Vec<String> {
        let prompts = self.items().iter().filter(|item| item["role"] == "user");
        let all: String = prompts.map(|item| text(&item["content"])).collect();
        let said = |cue| if let Cue::Say(text) = cue { Some(text) } else { None };
        Cue::all_in(&all).filter_map(said).collect()
    }

    pub(super) fn tool_result(&self) -> String {
        let result = |item: &Value| match (item["role"].as_str(), item["type"].as_str()) {
            (Some("tool"), _) => Some(text(&item["content"])),
            (_, Some("function_call_output")) => Some(text(&item["output"])),
            _ => {
                let block = list(&item["content"]).iter().find(|it| it["type"] == "tool_result")?;
                Some(text(&block["content"]))
            }
        };
        self.items().iter().rev().find_map(result).unwrap_or_default()
    }

    pub(super) fn shell(&self, command: &str) -> Reply {
        let name = |tool: &Value| {
            let name = tool.get("function").unwrap_or(tool)["name"].as_str()?;
            ["Bash", "bash", "exec_command"].into_iter().find(|&shell| shell == name)
        };
        match list(&self.body["tools"]).iter().find_map(name) {
            Some(tool) => {
                let field = if tool == "exec_command" { "cmd" } else { "command" };
                Reply::Call { tool: tool.into(), input: json!({field: command}) }
            }
            None => Reply::Text("I have no shell".into()),
        }
    }

    fn items(&self) -> &[Value] {
        list(self.body.get("messages").unwrap_or(&self.body["input"]))
    }
}

fn is_from_model(item: &Value) -> bool {
    item["role"] == "assistant" || item["type"] == "function_call"
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(content: &Value) -> String {
    let blocks = || list(content).iter().filter_map(|block| block["text"].as_str()).collect();
    content.as_str().map_or_else(blocks, str::to_owned)
}
