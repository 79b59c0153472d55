//! Codex, over its app server.

use std::{collections::VecDeque, fs::File, io::Read};

use serde_json::{Map, Value, json};
use tokio::process::Command;

use super::{
    Handshake, Json, Offer, Protocol, answers, check_effort, permission, questions, quota,
    retrying,
    rpc::{self, Message, Rpc},
};
use crate::{
    harness::{
        Event, Failure, Launch, Request, TOOL_SERVER, ToolServer, distrust, link::Link, models,
    },
    turn::{ApprovalKind, Decision, End, Observed, Output, Permissions, QuotaWindow, Usage},
};

const COMMAND_APPROVAL: &str = "item/commandExecution/requestApproval";
const EDIT_APPROVAL: &str = "item/fileChange/requestApproval";
const SANDBOX_APPROVAL: &str = "item/permissions/requestApproval";
const MCP_APPROVAL: &str = "mcpServer/elicitation/request";
const QUESTIONS: &str = "item/tool/requestUserInput";
const USAGE: &str = "thread/tokenUsage/updated";
const QUOTA: &str = "account/rateLimits/updated";
/// An edit's approval follows its announcement closely, so few need remembering.
const REMEMBERED_EDITS: usize = 16;

pub(super) fn configure(_: &Launch, command: &mut Command) -> Result<Box<dyn Protocol>, Failure> {
    command.arg("app-server");
    Ok(Box::<Codex>::default())
}

/// Laid over the user's config for this thread alone.
fn overrides(launch: &Launch) -> Map<String, Value> {
    let effort = launch.effort.as_ref().map(|it| ("model_reasoning_effort".into(), json!(it)));
    let tools = ToolServer::of(launch).map(|server| {
        let mut entry = json!(server);
        entry["default_tools_approval_mode"] = "approve".into();
        (format!("mcp_servers.{TOOL_SERVER}"), entry)
    });
    effort.into_iter().chain(tools).collect()
}

/// AGENTS.md, as much as Codex itself would read of it in a project that it trusts.
fn project_notes(launch: &Launch) -> Option<String> {
    let mut notes = Vec::new();
    for file in distrust::instructions(launch, "AGENTS.md") {
        File::open(file).ok()?.take(32 << 10).read_to_end(&mut notes).ok()?;
        notes.push(b'\n');
    }
    (!notes.is_empty()).then(|| format!("From AGENTS.md:\n{}", String::from_utf8_lossy(&notes)))
}

#[derive(Default)]
struct Codex {
    rpc: Rpc,
    thread: String,
    /// Codex repeats its last report of usage when nothing more was used.
    thread_tokens: u64,
    turn: Option<Turn>,
}

#[derive(Default)]
struct Turn {
    request: u64,
    /// Known once Codex has answered `turn/start`.
    id: Option<String>,
    interrupted: bool,
    answer: String,
    usage: Option<Usage>,
    retries: u64,
    /// The diffs of announced edits by item id, which the request to approve one leaves out.
    edits: VecDeque<(String, String)>,
}

impl Protocol for Codex {
    fn open<'a>(&'a mut self, link: &'a mut Link, launch: &'a Launch) -> Handshake<'a, Observed> {
        Box::pin(async move {
            let account = self.greet(link).await?;
            let listed = match launch.model.is_some() || launch.effort.is_some() {
                true => self.models(link).await?,
                false => Value::Null,
            };
            let resolve = |typed: &String| models::resolve(typed, &listed.each("model"));
            let resolved_model = launch.model.as_ref().map(resolve);
            let (approval, sandbox) = match launch.permissions {
                Permissions::ReadOnly => ("never", "read-only"),
                Permissions::Ask => ("untrusted", "workspace-write"),
                Permissions::Edit => ("on-request", "workspace-write"),
                Permissions::Full => ("never", "danger-full-access"),
            };
            let mut params = json!({
                "cwd": launch.cwd.to_string_lossy(),
                "model": resolved_model,
                "approvalPolicy": approval,
                "approvalsReviewer": "user",
                "sandbox": sandbox,
                "config": overrides(launch),
            });
            if let Some(notes) = launch.distrusts_project.then(|| project_notes(launch)).flatten() {
                params["developerInstructions"] = notes.into();
            }
            let opening = if let Some(thread) = &launch.resume {
                params["threadId"] = thread.as_str().into();
                params["excludeTurns"] = true.into();
                self.rpc.request(link, "thread/resume", params)
            } else {
                self.rpc.request(link, "thread/start", params)
            };
            // Only now, so that Codex does both at once. A thread with no turn leaves no trace.
            if self.is_logged_in(link, account).await? == Some(false) {
                return Err(link.harness().logged_out("it has no account"));
            }
            let opened = self.rpc.response(link, opening).await?;
            let opened = opened.map_err(|refusal| match launch.resume {
                Some(_) => link.harness().session_lost(&refusal.message),
                None => refusal.failure(link),
            })?;
            self.thread = opened["thread"]["id"].text().to_owned();
            let (model, effort) = (opened["model"].string(), opened["reasoningEffort"].string());
            if let Some(entry) = listed.items().iter().find(|it| it["model"] == opened["model"]) {
                let efforts = entry["supportedReasoningEfforts"].each("reasoningEffort");
                check_effort(launch, entry["model"].text(), &efforts)?;
            }
            Ok(Observed {
                session: Some(self.thread.clone()),
                resolved_model,
                model,
                effort,
                quota: Vec::new(),
            })
        })
    }

    fn offer<'a>(&'a mut self, link: &'a mut Link, _: &'a Launch) -> Handshake<'a, Offer> {
        Box::pin(async move {
            let account = self.greet(link).await?;
            let logged_in = self.is_logged_in(link, account).await?;
            Ok(Offer { logged_in, models: self.models(link).await?.each("model") })
        })
    }

    fn quota<'a>(&'a mut self, link: &'a mut Link) -> Handshake<'a, Vec<QuotaWindow>> {
        Box::pin(async move {
            self.greet(link).await?;
            match self.rpc.call(link, "account/rateLimits/read", Map::new()).await? {
                Ok(report) => Ok(quota::of_codex(&report)),
                // It has an API key or no login, and so no quota.
                Err(refusal) if refusal.code == rpc::INVALID_REQUEST => Ok(Vec::new()),
                Err(refusal) => Err(refusal.failure(link)),
            }
        })
    }

    fn prompt(&mut self, link: &mut Link, prompt: String) {
        let params = json!({"threadId": self.thread, "input": [{"type": "text", "text": prompt}]});
        let request = self.rpc.request(link, "turn/start", params);
        self.turn = Some(Turn { request, ..Turn::default() });
    }

    fn hear(&mut self, link: &mut Link, message: Value) {
        match (Message::from(message), &mut self.turn) {
            (Message::Request { id, method, params }, Some(turn)) => {
                turn.ask(link, id, &method, &params);
            }
            (Message::Request { id, .. }, None) => rpc::decline(link, &id),
            (Message::Response { id, result }, Some(turn)) if id == Some(turn.request) => {
                match result {
                    Ok(started) => turn.id = started["turn"]["id"].string(),
                    Err(refusal) => link.end(refusal.failure(link), String::new(), None),
                }
                if turn.interrupted {
                    self.interrupt(link);
                }
            }
            (Message::Notification { method, params }, _) if method == "serverRequest/resolved" => {
                link.emit(Event::Withdrawn(params["requestId"].clone()));
            }
            (Message::Notification { method, params }, _) if method == QUOTA => {
                link.emit(quota::event(quota::of_codex(&params)));
            }
            // Sub-agents report on the same connection, under threads of their own.
            (Message::Notification { method, params }, Some(turn))
                if params["threadId"] == self.thread =>
            {
                if method == USAGE {
                    let total = params["tokenUsage"]["total"]["totalTokens"].count();
                    if std::mem::replace(&mut self.thread_tokens, total) == total {
                        return;
                    }
                }
                if method != "turn/completed" {
                    turn.note(link, &method, &params);
                } else if let Some(turn) = self.turn.take_if(|it| it.is(&params["turn"]["id"])) {
                    turn.finish(link, &params["turn"]);
                }
            }
            _ => {}
        }
    }

    fn reply(&mut self, link: &mut Link, request: Request, decisions: &[Decision]) {
        let Request { id, context, .. } = request;
        let allowed = !decisions.contains(&Decision::Deny);
        let verdict = if allowed { "accept" } else { "decline" };
        let result = match context["method"].text() {
            QUESTIONS => {
                let given = answers(decisions).map(|answer| json!({"answers": [answer]}));
                let asked = context["params"]["questions"].each("id").into_iter();
                json!({"answers": asked.zip(given).collect::<Map<_, _>>()})
            }
            SANDBOX_APPROVAL if allowed => json!({"permissions": context["params"]["permissions"]}),
            SANDBOX_APPROVAL => json!({"permissions": {}}),
            MCP_APPROVAL => json!({"action": verdict, "content": allowed.then(Map::new)}),
            _ => json!({"decision": verdict}),
        };
        rpc::respond(link, &id, result);
    }

    fn interrupt(&mut self, link: &mut Link) {
        let Some(turn) = &mut self.turn else { return };
        turn.interrupted = true;
        if let Some(id) = &turn.id {
            self.rpc.request(
                link,
                "turn/interrupt",
                json!({"threadId": self.thread, "turnId": id}),
            );
        }
    }
}

impl Codex {
    /// Returns the id of a request for its account.
    async fn greet(&mut self, link: &mut Link) -> Result<u64, Failure> {
        let client = json!({"clientInfo": {"name": "scout", "version": env!("CARGO_PKG_VERSION")}});
        self.rpc
            .call(link, "initialize", client)
            .await?
            .map_err(|refusal| refusal.failure(link))?;
        rpc::notify(link, "initialized", Map::new());
        Ok(self.rpc.request(link, "account/read", Map::new()))
    }

    async fn is_logged_in(&mut self, link: &mut Link, asked: u64) -> Result<Option<bool>, Failure> {
        let account = self.rpc.response(link, asked).await?.ok();
        Ok(account.map(|it| !it["account"].is_null() || it["requiresOpenaiAuth"] != true))
    }

    async fn models(&mut self, link: &mut Link) -> Result<Value, Failure> {
        let listed = self.rpc.call(link, "model/list", Map::new()).await?;
        Ok(listed.map(|page| page["data"].clone()).unwrap_or_default())
    }
}

impl Turn {
    /// Whether `id` can be this turn's. A resumed thread first reports on its previous turn.
    fn is(&self, id: &Value) -> bool {
        self.id.as_deref().is_some_and(|own| id == own)
    }

    fn note(&mut self, link: &mut Link, method: &str, params: &Value) {
        match method {
            "turn/started" if self.id.is_none() => self.id = params["turn"]["id"].string(),
            _ if !self.is(&params["turnId"]) => {}
            "item/agentMessage/delta" => link.output(Output::Text(params["delta"].text().into())),
            "item/started" => self.item_started(link, &params["item"]),
            "item/completed" => self.item_completed(link, &params["item"]),
            USAGE => {
                let call = &params["tokenUsage"]["last"];
                self.usage.get_or_insert_default().add(Usage {
                    input_tokens: call["inputTokens"].count(),
                    cached_input_tokens: call["cachedInputTokens"].count(),
                    output_tokens: call["outputTokens"].count(),
                    cost_micro_usd: None,
                });
            }
            "model/rerouted" => {
                let model = params["toModel"].string();
                link.emit(Event::Observed(Observed { model, ..Observed::default() }));
            }
            "error" if params["willRetry"] == true => {
                self.retries += 1;
                link.emit(match status(&params["error"]) {
                    Some(401) => Event::Hopeless(failure(link, &params["error"])),
                    status => Event::Retrying(retrying(status, self.retries)),
                });
            }
            _ => {}
        }
    }

    fn item_started(&mut self, link: &mut Link, item: &Value) {
        let (name, input) = match item["type"].text() {
            "commandExecution" => ("shell", item["command"].text().to_owned()),
            "fileChange" => {
                let change = |it: &Value| format!("{}\n{}", it["path"].text(), it["diff"].text());
                let diff =
                    item["changes"].items().iter().map(change).collect::<Vec<_>>().join("\n");
                self.edits.truncate(REMEMBERED_EDITS - 1);
                self.edits.push_front((item["id"].text().to_owned(), diff.clone()));
                ("edit", diff)
            }
            "mcpToolCall" => (item["tool"].text(), item["arguments"].to_string()),
            "webSearch" => ("web search", item["query"].text().to_owned()),
            _ => return,
        };
        link.output(Output::ToolCall { name: name.to_owned(), input });
    }

    fn item_completed(&mut self, link: &mut Link, item: &Value) {
        let result = match item["type"].text() {
            "agentMessage" => return item["text"].text().clone_into(&mut self.answer),
            "commandExecution" => item["aggregatedOutput"].text().to_owned(),
            "mcpToolCall" => item["result"]["content"].content(),
            _ => return,
        };
        link.output(Output::ToolResult(result));
    }

    fn ask(&self, link: &mut Link, id: Value, method: &str, params: &Value) {
        let one = |kind, title, detail| vec![permission(kind, title, detail)];
        let whole = || params.to_string();
        let approvals = match method {
            COMMAND_APPROVAL => one(
                ApprovalKind::Command,
                "shell",
                params["command"].string().unwrap_or_else(whole),
            ),
            EDIT_APPROVAL => {
                let edit = self.edits.iter().find(|(item, _)| params["itemId"] == *item);
                one(ApprovalKind::Edit, "edit", edit.map_or_else(whole, |(_, diff)| diff.clone()))
            }
            SANDBOX_APPROVAL => {
                one(ApprovalKind::Tool, "widen the sandbox", params["permissions"].to_string())
            }
            // Other elicitations are forms, which a yes cannot fill in.
            MCP_APPROVAL if !params["_meta"]["codex_approval_kind"].is_null() => {
                let arguments = params["_meta"]["tool_params"].to_string();
                one(ApprovalKind::Tool, params["message"].text(), arguments)
            }
            QUESTIONS => questions(&params["questions"]),
            _ => return rpc::decline(link, &id),
        };
        let context = json!({"method": method, "params": params});
        link.emit(Event::Asked(Request { id, context, approvals }));
    }

    fn finish(self, link: &mut Link, turn: &Value) {
        let end = match turn["status"].text() {
            "completed" => End::Completed,
            "interrupted" => link.harness().failed("interrupted the turn").into(),
            _ => failure(link, &turn["error"]).into(),
        };
        link.end(end, self.answer, self.usage);
    }
}

fn status(error: &Value) -> Option<u64> {
    match &error["codexErrorInfo"] {
        Value::Object(kind) => kind.values().find_map(|it| it["httpStatusCode"].as_u64()),
        kind if kind == "unauthorized" => Some(401),
        kind if kind == "rateLimitExceeded" => Some(429),
        _ => None,
    }
}

fn failure(link: &Link, error: &Value) -> Failure {
    let said = error["additionalDetails"].as_str().unwrap_or(error["message"].text());
    match status(error) {
        Some(401) => link.harness().logged_out(said),
        _ => link.harness().failed(format_args!("failed: {said}")),
    }
}
