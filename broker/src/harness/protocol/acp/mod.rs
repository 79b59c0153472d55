//! Any agent that speaks the Agent Client Protocol.
//!
//! The messages are the official crate's. They travel over the same bounded link as every other
//! agent's, rather than over the crate's own connection.

mod cursor;
mod handshake;
mod opencode;
mod tools;

use agent_client_protocol::{
    JsonRpcMessage,
    v1::schema::{
        CancelNotification, ContentBlock, ErrorCode, PromptRequest, PromptResponse,
        RequestPermissionRequest, SessionId, SessionNotification, SessionUpdate, StopReason,
    },
};
use serde_json::Value;
use tokio::process::Command;

use self::{handshake::Opening, tools::Calls};
use super::{
    Handshake, Offer, Protocol,
    edits::FreeEdits,
    provider_failure,
    rpc::{self, Message, Refusal, Rpc},
};
use crate::{
    harness::{Event, Failure, Launch, Request, ToolServer, link::Link, text::Answer},
    turn::{ApprovalKind, Decision, End, Observed, Output, Usage},
};

pub(super) fn configure(
    launch: &Launch,
    command: &mut Command,
) -> Result<Box<dyn Protocol>, Failure> {
    if opencode::is(launch) {
        opencode::configure(launch, command);
    }
    let (rpc, session, free_edits) = (Rpc::default(), SessionId::new(""), FreeEdits::of(launch));
    Ok(Box::new(Acp { rpc, session, free_edits, turn: None }))
}

struct Acp {
    rpc: Rpc,
    session: SessionId,
    free_edits: FreeEdits,
    turn: Option<Turn>,
}

#[derive(Default)]
struct Turn {
    request: u64,
    /// The protocol has no final message, so this is all that the agent said.
    answer: Answer,
    spoke: bool,
    /// A tool call came after the last text, so the next text is a new paragraph.
    paragraph: bool,
    refused: bool,
    calls: Calls,
}

impl Protocol for Acp {
    fn open<'a>(&'a mut self, link: &'a mut Link, launch: &'a Launch) -> Handshake<'a, Observed> {
        Box::pin(async move {
            let mut opening = Opening::begin(&mut self.rpc, link, launch).await?;
            let observed = opening.configure().await?;
            self.session = opening.session;
            Ok(observed)
        })
    }

    fn offer<'a>(&'a mut self, link: &'a mut Link, launch: &'a Launch) -> Handshake<'a, Offer> {
        Box::pin(async move {
            let models = Opening::begin(&mut self.rpc, link, launch).await?.usable_models()?;
            Ok(Offer { logged_in: Some(true), models })
        })
    }

    fn prompt(&mut self, link: &mut Link, prompt: String) {
        let prompt = PromptRequest::new(self.session.clone(), vec![prompt.into()]);
        let request = self.rpc.request(link, prompt.method(), &prompt);
        self.turn = Some(Turn { request, ..Turn::default() });
    }

    fn hear(&mut self, link: &mut Link, message: Value) {
        match (Message::from(message), &mut self.turn) {
            (Message::Request { id, method, params }, Some(turn)) => {
                let Ok(asked) = RequestPermissionRequest::parse_message(&method, &params) else {
                    return cursor::ask(link, id, &method, params);
                };
                let (request, paths) = turn.calls.request(id, asked);
                let paths = paths.iter().map(AsRef::as_ref);
                let approval = &request.approvals[0];
                let own = approval.kind == ApprovalKind::Tool && ToolServer::owns(&approval.title);
                if own || self.free_edits.cover(approval, paths) {
                    self.reply(link, request, &[Decision::Allow]);
                } else {
                    link.emit(Event::Asked(request));
                }
            }
            (Message::Request { id, .. }, None) => rpc::decline(link, &id),
            (Message::Notification { method, params }, Some(turn)) => {
                if let Ok(news) = SessionNotification::parse_message(&method, &params)
                    && news.session_id == self.session
                {
                    turn.note(link, news.update);
                }
            }
            (Message::Response { id, result }, turn) => {
                if let Some(turn) = turn.take_if(|turn| id == Some(turn.request)) {
                    turn.finish(link, result);
                }
            }
            (Message::Notification { .. }, None) => {}
        }
    }

    fn reply(&mut self, link: &mut Link, request: Request, decisions: &[Decision]) {
        if let Some(turn) = &mut self.turn {
            turn.refused |= decisions.contains(&Decision::Deny);
        }
        match cursor::reply(&request.context, decisions) {
            Some(reply) => rpc::respond(link, &request.id, reply),
            None => rpc::respond(link, &request.id, tools::reply(request.context, decisions)),
        }
    }

    fn interrupt(&mut self, link: &mut Link) {
        let cancel = CancelNotification::new(self.session.clone());
        rpc::notify(link, cancel.method(), &cancel);
    }
}

impl Turn {
    fn note(&mut self, link: &mut Link, update: SessionUpdate) {
        match update {
            SessionUpdate::AgentMessageChunk(chunk) => {
                let ContentBlock::Text(said) = chunk.content else { return };
                if std::mem::take(&mut self.paragraph) {
                    self.answer.push("\n\n");
                }
                self.answer.push(&said.text);
                self.spoke = true;
                link.output(Output::Text(said.text));
            }
            SessionUpdate::ToolCall(call) => {
                self.paragraph = self.spoke;
                self.calls.update(link, call.into());
            }
            SessionUpdate::ToolCallUpdate(update) => self.calls.update(link, update),
            SessionUpdate::Notice(notice) => {
                let parts: Vec<_> = [notice.title].into_iter().chain(notice.description).collect();
                link.emit(Event::Retrying(parts.join(": ")));
            }
            _ => {}
        }
    }

    fn finish(mut self, link: &mut Link, result: Result<Value, Refusal>) {
        let response = result.map_err(|refusal| failure(link, &refusal)).and_then(|response| {
            serde_json::from_value::<PromptResponse>(response)
                .map_err(|error| link.harness().no_result(format_args!("its reply has {error}")))
        });
        let response = match response {
            Ok(response) => response,
            Err(failure) => return link.end(failure, self.answer.take(), None),
        };
        let stopped = |why| link.harness().failed(why).into();
        let end = match response.stop_reason {
            StopReason::EndTurn => End::Completed,
            // Some agents end the turn this way after a denial, which the outcome lists.
            StopReason::Cancelled if self.refused => End::Completed,
            StopReason::Refusal => stopped("refused the prompt"),
            StopReason::MaxTokens => stopped("ran out of output tokens"),
            StopReason::MaxTurnRequests => stopped("reached its limit of steps"),
            _ => stopped("stopped the turn"),
        };
        let usage = response.usage.map(|usage| {
            let cached_input_tokens = usage.cached_read_tokens.unwrap_or_default();
            let uncached =
                usage.input_tokens.saturating_add(usage.cached_write_tokens.unwrap_or(0));
            Usage {
                input_tokens: uncached.saturating_add(cached_input_tokens),
                cached_input_tokens,
                output_tokens: usage.output_tokens,
                cost_micro_usd: None,
            }
        });
        link.end(end, self.answer.take(), usage);
    }
}

fn needs_login(refusal: &Refusal) -> bool {
    refusal.code == i64::from(i32::from(ErrorCode::AuthRequired))
}

fn failure(link: &Link, refusal: &Refusal) -> Failure {
    if needs_login(refusal) {
        link.harness().logged_out(&refusal.message)
    } else {
        provider_failure(link, &refusal.message)
    }
}
