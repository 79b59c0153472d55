//! Claude Code, over stream-json.

use std::collections::HashSet;

use serde_json::{Map, Value, json};
use tokio::process::Command;

use super::{
    DENIED, Handshake, Json, Offer, Protocol, answers, check_effort, fields, micro_usd, permission,
    questions, quota, retrying,
};
use crate::{
    harness::{Event, Failure, Launch, Request, TOOL_SERVER, ToolServer, link::Link, models},
    turn::{
        Approval, ApprovalKind, Decision, End, Observed, Output, Permissions, QuotaWindow, Usage,
    },
};

const STREAM_JSON: &str = "-p --input-format stream-json --output-format stream-json --verbose \
                           --include-partial-messages --permission-prompt-tool stdio";
/// Read-only mode takes the other tools away, because the user's settings may pre-approve them.
const READING_TOOLS: &str = "Read,Glob,Grep,WebFetch,WebSearch,AskUserQuestion";
const AUTHENTICATION_FAILED: &str = "authentication_failed";
/// Past this, a denial is listed twice rather than remembered.
const MAX_REMEMBERED_DENIALS: usize = 1000;

pub(super) fn configure(
    launch: &Launch,
    command: &mut Command,
) -> Result<Box<dyn Protocol>, Failure> {
    command.args(STREAM_JSON.split(' '));
    if let Some(server) = ToolServer::of(launch) {
        command.arg(format!("--mcp-config={}", json!({"mcpServers": {TOOL_SERVER: server}})));
        command.arg(format!("--allowedTools=mcp__{TOOL_SERVER}"));
    }
    command.arg("--permission-mode");
    match launch.permissions {
        Permissions::ReadOnly => {
            command.args(["manual", "--strict-mcp-config", "--tools", READING_TOOLS])
        }
        // `bypassPermissions` is refused to root, so under `full` the supervisor allows each ask.
        Permissions::Ask | Permissions::Full => command.arg("manual"),
        Permissions::Edit => command.arg("acceptEdits"),
    };
    for (flag, value) in
        [("model", &launch.model), ("effort", &launch.effort), ("resume", &launch.resume)]
    {
        command.args(value.iter().map(|value| format!("--{flag}={value}")));
    }
    if launch.effort.is_some() {
        // It would win over the flag.
        command.env_remove("CLAUDE_CODE_EFFORT_LEVEL");
    }
    Ok(Box::new(Claude { resumed: launch.resume.clone(), ..Claude::default() }))
}

#[derive(Default)]
struct Claude {
    resumed: Option<String>,
    turn: Option<Turn>,
}

#[derive(Default)]
struct Turn {
    prompt_id: String,
    logged_out: bool,
    /// Tool calls that the supervisor denied, and so has listed already.
    denied: HashSet<String>,
}

impl Protocol for Claude {
    fn open<'a>(&'a mut self, link: &'a mut Link, launch: &'a Launch) -> Handshake<'a, Observed> {
        Box::pin(async move {
            if launch.model.is_none() && launch.resume.is_none() {
                // There is nothing to resolve or to check, and the prompt can wait in the pipe.
                return Ok(Observed::default());
            }
            let hello = self.call(link, json!({"subtype": "initialize"})).await?;
            let Some(typed) = &launch.model else { return Ok(Observed::default()) };
            let (model, alias) = resolve(typed, &hello);
            if let Some(entry) = hello["models"].items().iter().find(|it| it["value"] == alias) {
                let levels = entry["supportedEffortLevels"].items().iter().filter_map(Json::string);
                check_effort(launch, &model, &levels.collect::<Vec<_>>())?;
            }
            if alias != *typed {
                self.call(link, json!({"subtype": "set_model", "model": alias})).await?;
            }
            Ok(Observed { resolved_model: Some(model), ..Observed::default() })
        })
    }

    fn offer<'a>(&'a mut self, link: &'a mut Link, _: &'a Launch) -> Handshake<'a, Offer> {
        Box::pin(async move {
            let hello = self.call(link, json!({"subtype": "initialize"})).await?;
            let account = &hello["account"];
            let logged_out = account["tokenSource"] == "none"
                && matches!(account["apiKeySource"].text(), "" | "none")
                && matches!(account["apiProvider"].text(), "" | "firstParty");
            Ok(Offer { logged_in: Some(!logged_out), models: listed(&hello) })
        })
    }

    fn quota<'a>(&'a mut self, link: &'a mut Link) -> Handshake<'a, Vec<QuotaWindow>> {
        Box::pin(async move {
            // Otherwise it also reads the week's transcripts.
            let request = json!({"subtype": "get_usage", "skip_behaviors": true});
            Ok(quota::of_claude_reply(&self.call(link, request).await?["rate_limits"]))
        })
    }

    fn prompt(&mut self, link: &mut Link, prompt: String) {
        let prompt_id = uuid::Uuid::new_v4().to_string();
        control(link, json!({"subtype": "get_settings"}));
        let mut message = json!({"type": "user", "uuid": prompt_id, "message": {"role": "user"}});
        message["message"]["content"] = prompt.into();
        link.send(&message);
        self.turn = Some(Turn { prompt_id, ..Turn::default() });
    }

    fn hear(&mut self, link: &mut Link, mut message: Value) {
        match (message["type"].text(), message["subtype"].text()) {
            ("control_request", _) => ask(link, message),
            ("control_cancel_request", _) => {
                link.emit(Event::Withdrawn(message["request_id"].take()));
            }
            ("control_response", _) => {
                let applied = &message["response"]["response"]["applied"];
                let (model, effort) = (applied["model"].string(), applied["effort"].string());
                link.emit(Event::Observed(Observed { model, effort, ..Observed::default() }));
            }
            ("system", "init") => {
                let (session, model) = (message["session_id"].string(), message["model"].string());
                if self.resumed.take().is_some_and(|resumed| Some(resumed) != session) {
                    let lost = link.harness().session_lost("it started another session");
                    return link.emit(Event::Hopeless(lost));
                }
                link.emit(Event::Observed(Observed { session, model, ..Observed::default() }));
            }
            ("system", "api_retry") => link.emit(match message["error_status"].as_u64() {
                Some(401) => Event::Hopeless(link.harness().logged_out("401 from the provider")),
                status => Event::Retrying(retrying(status, message["attempt"].count())),
            }),
            ("rate_limit_event", _) => {
                link.emit(quota::event(quota::of_claude_event(&message["rate_limit_info"])));
            }
            ("stream_event", _) if message["parent_tool_use_id"].is_null() => {
                if let Some(text) = message["event"]["delta"]["text"].string() {
                    link.output(Output::Text(text));
                }
            }
            ("assistant" | "user", _) => {
                if let Some(turn) = &mut self.turn {
                    turn.logged_out |= message["error"] == AUTHENTICATION_FAILED;
                }
                tool_traffic(link, &message["message"]["content"]);
            }
            ("result", _) => {
                if let Some(turn) = self.turn.take_if(|turn| turn.ends_with(&message)) {
                    turn.finish(link, message);
                }
            }
            _ => {}
        }
    }

    fn reply(&mut self, link: &mut Link, request: Request, decisions: &[Decision]) {
        let Request { id, mut context, .. } = request;
        let response = if decisions.contains(&Decision::Deny) {
            if let Some(turn) = &mut self.turn
                && turn.denied.len() < MAX_REMEMBERED_DENIALS
            {
                turn.denied.extend(context["tool_use_id"].string());
            }
            json!({"behavior": "deny", "message": DENIED})
        } else {
            let mut input = context["input"].take();
            let asked = input["questions"].each("question").into_iter();
            let given: Map<_, _> = asked.zip(answers(decisions).map(Value::from)).collect();
            if !given.is_empty() {
                input["answers"] = given.into();
            }
            json!({"behavior": "allow", "updatedInput": input})
        };
        let response = json!({"subtype": "success", "request_id": id, "response": response});
        link.send(&json!({"type": "control_response", "response": response}));
    }

    fn interrupt(&mut self, link: &mut Link) {
        control(link, json!({"subtype": "interrupt"}));
    }
}

impl Claude {
    async fn call(&self, link: &mut Link, request: Value) -> Result<Value, Failure> {
        let id = control(link, request);
        loop {
            let mut message = link.receive().await?;
            if message["type"] == "result" {
                let said = complaint(&message);
                return Err(match self.resumed {
                    Some(_) => link.harness().session_lost(&said),
                    None => link.harness().failed(format_args!("did not start: {said}")),
                });
            }
            if message["response"]["request_id"] == id {
                let response = &mut message["response"];
                return match response["error"].as_str() {
                    Some(error) => Err(link.harness().failed(format_args!("failed: {error}"))),
                    None => Ok(response["response"].take()),
                };
            }
        }
    }
}

impl Turn {
    /// A background task or another session can also start a turn, with a result of its own.
    fn ends_with(&self, result: &Value) -> bool {
        match result["user_message_uuids"].items() {
            [] => result["origin"].is_null(),
            prompts => prompts.iter().any(|id| *id == self.prompt_id),
        }
    }

    fn finish(self, link: &mut Link, result: Value) {
        for denial in result["permission_denials"].items() {
            if !self.denied.contains(denial["tool_use_id"].text()) {
                let call = describe(denial["tool_name"].text(), &denial["tool_input"]);
                link.emit(Event::Denied(format!("{}: {}", call.title, call.detail)));
            }
        }
        // `subtype` says "success" even when the provider failed.
        let usage = usage(&result);
        if result["is_error"] != true {
            return link.end(End::Completed, result["result"].text().to_owned(), usage);
        }
        let said = complaint(&result);
        let failure = if self.logged_out {
            link.harness().logged_out(&said)
        } else {
            link.harness().failed(format_args!("failed: {said}"))
        };
        link.end(failure, String::new(), usage);
    }
}

/// Sends a control request and returns its id.
fn control(link: &Link, request: Value) -> String {
    let id = uuid::Uuid::new_v4().to_string();
    link.send(&json!({"type": "control_request", "request_id": id, "request": request}));
    id
}

/// The model that `typed` means, and the name to select it by. That is its alias where it has one,
/// because Claude Code checks any other name with a paid request.
fn resolve(typed: &str, hello: &Value) -> (String, String) {
    let entries = hello["models"].items();
    let named = entries.iter().find(|entry| entry["value"] == typed);
    let named = named.and_then(|entry| entry["resolvedModel"].string());
    // The list takes in whatever `--model` named, so finding that there proves nothing.
    if let Some(model) = named.filter(|model| model != typed) {
        return (model, typed.to_owned());
    }
    let others: Vec<_> = listed(hello).into_iter().filter(|model| model != typed).collect();
    let model = models::resolve(typed, &others);
    let entry = entries.iter().rfind(|entry| model != typed && entry["resolvedModel"] == model);
    let alias = entry.and_then(|entry| entry["value"].string()).unwrap_or_else(|| model.clone());
    (model, alias)
}

fn listed(hello: &Value) -> Vec<String> {
    let mut seen = HashSet::new();
    let id = |model: &Value| model["resolvedModel"].string().or_else(|| model["value"].string());
    hello["models"].items().iter().filter_map(id).filter(|id| seen.insert(id.clone())).collect()
}

fn ask(link: &mut Link, mut message: Value) {
    let (id, context) = (message["request_id"].take(), message["request"].take());
    if context["subtype"] != "can_use_tool" {
        let response = json!({"subtype": "error", "request_id": id, "error": "not supported"});
        return link.send(&json!({"type": "control_response", "response": response}));
    }
    let approvals = match context["tool_name"].text() {
        "AskUserQuestion" => questions(&context["input"]["questions"]),
        tool => vec![describe(tool, &context["input"])],
    };
    link.emit(Event::Asked(Request { id, context, approvals }));
}

fn describe(tool: &str, input: &Value) -> Approval {
    match (tool, input["command"].string()) {
        ("Bash" | "PowerShell", Some(command)) => permission(ApprovalKind::Command, tool, command),
        ("Edit" | "Write" | "NotebookEdit", _) => {
            permission(ApprovalKind::Edit, tool, fields(input))
        }
        _ => permission(ApprovalKind::Tool, tool, input.to_string()),
    }
}

fn tool_traffic(link: &mut Link, content: &Value) {
    for block in content.items() {
        match block["type"].text() {
            "tool_use" => {
                let call = describe(block["name"].text(), &block["input"]);
                link.output(Output::ToolCall { name: call.title, input: call.detail });
            }
            "tool_result" => link.output(Output::ToolResult(block["content"].content())),
            _ => {}
        }
    }
}

fn complaint(result: &Value) -> String {
    let first = result["result"].string().or_else(|| result["errors"][0].string());
    first.unwrap_or_else(|| result["subtype"].text().to_owned())
}

/// `total_cost_usd` covers the whole session, so the turn's cost comes from its models.
fn usage(result: &Value) -> Option<Usage> {
    let usage = result.get("usage")?;
    let cached_input_tokens = usage["cache_read_input_tokens"].count();
    let uncached = ["input_tokens", "cache_creation_input_tokens"].map(|it| usage[it].count());
    let models = result["model_usage_since_last_result"].as_object();
    let cost = models.map(|all| all.values().filter_map(|it| it["costUSD"].as_f64()).sum());
    Some(Usage {
        input_tokens: uncached.into_iter().fold(cached_input_tokens, u64::saturating_add),
        cached_input_tokens,
        output_tokens: usage["output_tokens"].count(),
        cost_micro_usd: cost.map(micro_usd),
    })
}
