//! pi, over its RPC mode.

use std::{io::Write, path::Path};

use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::process::Command;

use super::{
    Handshake, Json, Offer, Protocol, answers, edits::FreeEdits, fields, micro_usd, permission,
    provider_failure, question, retrying, status_in,
};
use crate::{
    harness::{Event, Failure, Launch, Request, TOOL_SERVER, ToolServer, link::Link, models},
    turn::{Approval, ApprovalKind, Decision, End, Observed, Output, Permissions, Usage},
};

const GATE: &str = include_str!("pi_gate.js");
const GATE_MARKER: &str = "scout-gate:";

pub(super) fn configure(
    launch: &Launch,
    command: &mut Command,
) -> Result<Box<dyn Protocol>, Failure> {
    command.args(["--mode", "rpc"]);
    if let Some(transcript) = &launch.resume {
        // Given a file that is not there, pi would quietly start afresh.
        if !Path::new(transcript).is_file() {
            return Err(launch.harness.session_lost("its transcript is gone"));
        }
        command.args(["--session", transcript]);
    }
    if launch.permissions == Permissions::ReadOnly {
        command.args(["--no-mcp", "--tools", "read,grep,find,ls"]);
    }
    let tools = ToolServer::of(launch).filter(|_| launch.permissions != Permissions::ReadOnly);
    let tools = tools.map(|server| {
        let mut entry = json!(server);
        entry["exposure"] = "direct".into();
        format!("export default (pi) => pi.registerMcpServer({TOOL_SERVER:?}, {entry});")
    });
    let gate = (launch.permissions != Permissions::Full).then_some(GATE);
    let mut extensions = Vec::new();
    for source in gate.into_iter().chain(tools.as_deref()) {
        let file = NamedTempFile::with_suffix(".js")
            .and_then(|mut file| file.write_all(source.as_bytes()).map(|()| file))
            .map_err(|error| {
                launch.harness.failed(format_args!("needs a temporary file: {error}"))
            })?;
        command.arg("--extension").arg(file.path());
        extensions.push(file);
    }
    Ok(Box::new(Pi { _extensions: extensions, free_edits: FreeEdits::of(launch), turn: None }))
}

struct Pi {
    /// pi reads them again whenever it reloads.
    _extensions: Vec<NamedTempFile>,
    free_edits: FreeEdits,
    turn: Option<Turn>,
}

#[derive(Default)]
struct Turn {
    /// The newest assistant message, which holds the answer or the error.
    last: Value,
    usage: Option<Usage>,
}

impl Protocol for Pi {
    fn open<'a>(&'a mut self, link: &'a mut Link, launch: &'a Launch) -> Handshake<'a, Observed> {
        Box::pin(async move {
            let listed = listed(link).await?;
            if listed.is_empty() {
                return Err(link.harness().logged_out("no provider is set up"));
            }
            let resolved = launch.model.as_ref().map(|typed| models::resolve(typed, &listed));
            if let Some(model) = &resolved {
                let (provider, id) = model.split_once('/').ok_or_else(|| {
                    link.harness()
                        .failed(format_args!("has no model {model}; `scout runtimes` lists them"))
                })?;
                call(link, json!({"type": "set_model", "provider": provider, "modelId": id}))
                    .await?;
            }
            if let Some(level) = &launch.effort {
                call(link, json!({"type": "set_thinking_level", "level": level})).await?;
            }
            let state = call(link, json!({"type": "get_state"})).await?;
            if launch.resume.is_some() && state["messageCount"].count() == 0 {
                return Err(link.harness().session_lost("its transcript is empty"));
            }
            Ok(Observed {
                session: state["sessionFile"].string(),
                resolved_model: resolved,
                model: model_id(&state["model"]),
                effort: state["thinkingLevel"].string(),
                quota: Vec::new(),
            })
        })
    }

    fn offer<'a>(&'a mut self, link: &'a mut Link, _: &'a Launch) -> Handshake<'a, Offer> {
        Box::pin(async move {
            let models = listed(link).await?;
            Ok(Offer { logged_in: Some(!models.is_empty()), models })
        })
    }

    fn prompt(&mut self, link: &mut Link, prompt: String) {
        link.send(&json!({"type": "prompt", "message": prompt}));
        self.turn = Some(Turn::default());
    }

    fn hear(&mut self, link: &mut Link, mut message: Value) {
        if message["type"] == "extension_ui_request" {
            return self.ask(link, message);
        }
        let Some(turn) = &mut self.turn else { return };
        match message["type"].text() {
            "response" if message["command"] == "prompt" => {
                if message["success"] != true {
                    link.end(provider_failure(link, message["error"].text()), String::new(), None);
                } else if message["data"]["disposition"] == "handled" {
                    let failure = link.harness().no_result("an extension took the prompt");
                    link.end(failure, String::new(), None);
                }
            }
            "message_update" if message["assistantMessageEvent"]["type"] == "text_delta" => {
                link.output(Output::Text(message["assistantMessageEvent"]["delta"].text().into()));
            }
            "message_end" if message["message"]["role"] == "assistant" => {
                turn.record(message["message"].take());
            }
            "tool_execution_start" => {
                let call = describe(message["toolName"].text(), &message["args"]);
                link.output(Output::ToolCall { name: call.title, input: call.detail });
            }
            "tool_execution_end" => {
                link.output(Output::ToolResult(message["result"]["content"].content()));
            }
            "auto_retry_start" => {
                let said = message["errorMessage"].text();
                link.emit(match status_in(said) {
                    Some(401) => Event::Hopeless(link.harness().logged_out(said)),
                    status => Event::Retrying(retrying(status, message["attempt"].count())),
                });
            }
            // `agent_end` comes before every retry too.
            "agent_settled" => {
                let Turn { last, usage } = self.turn.take().unwrap_or_default();
                let end = match last["stopReason"].text() {
                    "" => link.harness().no_result("it said nothing").into(),
                    "error" | "aborted" => {
                        provider_failure(link, last["errorMessage"].text()).into()
                    }
                    "length" => link.harness().failed("ran out of output tokens").into(),
                    _ => End::Completed,
                };
                link.end(end, last["content"].content(), usage);
            }
            _ => {}
        }
    }

    fn reply(&mut self, link: &mut Link, request: Request, decisions: &[Decision]) {
        let mut response = json!({"type": "extension_ui_response", "id": request.id});
        match answers(decisions).next() {
            Some(answer) => response["value"] = answer.into(),
            None if request.context == "confirm" => {
                response["confirmed"] = (decisions == [Decision::Allow]).into();
            }
            None => response["cancelled"] = true.into(),
        }
        link.send(&response);
    }

    fn interrupt(&mut self, link: &mut Link) {
        link.send(&json!({"type": "abort"}));
    }
}

impl Pi {
    fn ask(&mut self, link: &mut Link, mut dialog: Value) {
        let (id, context) = (dialog["id"].take(), dialog["method"].take());
        let (title, body) = (dialog["title"].text(), dialog["message"].text());
        let mut free = false;
        let approval = match (context.text(), title.strip_prefix(GATE_MARKER)) {
            ("confirm", Some(tool)) => {
                let input = serde_json::from_str(body).unwrap_or_else(|_| Value::from(body));
                let approval = describe(tool, &input);
                free = ToolServer::owns(tool)
                    || self.free_edits.cover(&approval, input["path"].as_str().map(Path::new));
                approval
            }
            ("confirm", None) => permission(ApprovalKind::Tool, title, body.to_owned()),
            ("select" | "input" | "editor", _) => {
                question(title, dialog["options"].items().iter().filter_map(Json::string).collect())
            }
            // The rest only decorate a terminal, and wait for nothing.
            _ => return,
        };
        let request = Request { id, context, approvals: vec![approval] };
        if free {
            self.reply(link, request, &[Decision::Allow]);
        } else {
            link.emit(Event::Asked(request));
        }
    }
}

impl Turn {
    fn record(&mut self, message: Value) {
        let [input, cache_read, cache_write, output] =
            ["input", "cacheRead", "cacheWrite", "output"].map(|it| message["usage"][it].count());
        let call = Usage {
            input_tokens: input.saturating_add(cache_read).saturating_add(cache_write),
            cached_input_tokens: cache_read,
            output_tokens: output,
            // pi gives zero for a model that it has no price for.
            cost_micro_usd: message["usage"]["cost"]["total"]
                .as_f64()
                .filter(|cost| *cost > 0.0)
                .map(micro_usd),
        };
        self.usage.get_or_insert_default().add(call);
        self.last = message;
    }
}

async fn call(link: &mut Link, command: Value) -> Result<Value, Failure> {
    link.send(&command);
    loop {
        let mut message = link.receive().await?;
        if message["type"] == "extension_ui_request" {
            link.send(
                &json!({"type": "extension_ui_response", "id": message["id"], "cancelled": true}),
            );
        } else if message["type"] == "response" && message["command"] == command["type"] {
            return match message["error"].as_str() {
                Some(error) => Err(link.harness().failed(format_args!("failed: {error}"))),
                None => Ok(message["data"].take()),
            };
        }
    }
}

/// Only models whose provider has credentials are listed.
async fn listed(link: &mut Link) -> Result<Vec<String>, Failure> {
    let available = call(link, json!({"type": "get_available_models"})).await?;
    Ok(available["models"].items().iter().filter_map(model_id).collect())
}

fn model_id(model: &Value) -> Option<String> {
    Some(format!("{}/{}", model["provider"].as_str()?, model["id"].as_str()?))
}

fn describe(tool: &str, input: &Value) -> Approval {
    match (tool, input["command"].string()) {
        ("bash", Some(command)) => permission(ApprovalKind::Command, tool, command),
        ("edit" | "write", _) => permission(ApprovalKind::Edit, tool, fields(input)),
        _ => permission(ApprovalKind::Tool, tool, input.to_string()),
    }
}
