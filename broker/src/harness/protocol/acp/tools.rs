//! Tool calls and the requests to permit them.

use std::{collections::VecDeque, path::PathBuf};

use agent_client_protocol::v1::schema::{
    ContentBlock, PermissionOption, PermissionOptionKind, RequestPermissionOutcome,
    RequestPermissionRequest, RequestPermissionResponse, SelectedPermissionOutcome, ToolCall,
    ToolCallContent, ToolCallStatus, ToolCallUpdate, ToolKind,
};
use serde_json::{Value, json};

use crate::{
    harness::{
        Request,
        link::Link,
        protocol::{Json, fields, permission, question},
    },
    turn::{Approval, ApprovalKind, Decision, Output},
};

/// More calls than an agent runs side by side.
const REMEMBERED_CALLS: usize = 32;

/// The calls in progress. An agent describes each in pieces, and a request to permit one repeats
/// only some of them.
#[derive(Default)]
pub(super) struct Calls(VecDeque<Call>);

struct Call {
    known: ToolCall,
    /// Its first title, which is the tool's name.
    name: String,
    shown: bool,
}

impl Calls {
    pub(super) fn update(&mut self, link: &mut Link, update: ToolCallUpdate) {
        let mut call = self.take(&update);
        let ended = matches!(
            update.fields.status,
            Some(ToolCallStatus::Completed | ToolCallStatus::Failed)
        );
        let result = update.fields.content.as_deref().filter(|_| ended).map(text);
        if result.is_none() || call.known.raw_input.is_none() {
            call.known.update(update.fields);
        }
        // While it is pending, its input is still arriving.
        if !call.shown && (ended || call.known.status != ToolCallStatus::Pending) {
            let Approval { title: name, detail: input, .. } = call.describe();
            link.output(Output::ToolCall { name, input });
            call.shown = true;
        }
        if ended {
            link.output(Output::ToolResult(result.unwrap_or_default()));
        } else {
            self.0.truncate(REMEMBERED_CALLS - 1);
            self.0.push_front(call);
        }
    }

    /// The request, and the files that it would touch.
    pub(super) fn request(
        &mut self,
        id: Value,
        asked: RequestPermissionRequest,
    ) -> (Request, Vec<PathBuf>) {
        let mut call = self.take(&asked.tool_call);
        // Kimi gives the arguments only as the text of its first announcement.
        if call.known.raw_input.is_none() {
            call.known.raw_input = serde_json::from_str(&text(&call.known.content)).ok();
        }
        call.known.update(asked.tool_call.fields);
        // Several ways to say yes make it a multiple-choice question.
        let choices = asked.options.iter().filter(|it| it.kind == PermissionOptionKind::AllowOnce);
        let choices: Vec<_> = choices.map(|choice| choice.name.clone()).collect();
        let approval = match choices.len() {
            0 | 1 => call.describe(),
            _ if call.describe().kind != ApprovalKind::Tool => call.describe(),
            _ => question(&text(&call.known.content), choices),
        };
        let diffs = call.known.content.iter().filter_map(|content| match content {
            ToolCallContent::Diff(diff) => Some(diff.path.clone()),
            _ => None,
        });
        let paths = call.known.locations.iter().map(|it| it.path.clone()).chain(diffs).collect();
        self.0.truncate(REMEMBERED_CALLS - 1);
        self.0.push_front(call);
        (Request { id, context: json!(asked.options), approvals: vec![approval] }, paths)
    }

    fn take(&mut self, update: &ToolCallUpdate) -> Call {
        let at = self.0.iter().position(|call| call.known.tool_call_id == update.tool_call_id);
        at.and_then(|at| self.0.remove(at)).unwrap_or_else(|| {
            let name = update.fields.title.clone().unwrap_or_else(|| "tool".to_owned());
            Call { known: ToolCall::new(update.tool_call_id.clone(), &name), name, shown: false }
        })
    }
}

impl Call {
    fn describe(&self) -> Approval {
        let input = self.known.raw_input.as_ref().filter(|input| **input != json!({}));
        let whole = || match (input, text(&self.known.content)) {
            (Some(input), _) => input.to_string(),
            (None, text) if text.is_empty() => self.known.title.clone(),
            (None, text) => text,
        };
        let command = input.and_then(|input| input["command"].string());
        let (kind, detail) = match self.known.kind {
            ToolKind::Execute => (ApprovalKind::Command, command.unwrap_or_else(whole)),
            ToolKind::Edit => (ApprovalKind::Edit, input.map_or_else(whole, fields)),
            _ => (ApprovalKind::Tool, whole()),
        };
        permission(kind, &self.name, detail)
    }
}

/// Never picks an option that lasts: an answer applies only to the request that was shown.
pub(super) fn reply(options: Value, decisions: &[Decision]) -> RequestPermissionResponse {
    let options: Vec<PermissionOption> = serde_json::from_value(options).unwrap_or_default();
    let once = |kind| options.iter().filter(move |option| option.kind == kind);
    let granted = once(PermissionOptionKind::AllowOnce).find(|option| match decisions {
        [Decision::Allow] => true,
        [Decision::Answer(answer)] => option.name.eq_ignore_ascii_case(answer.trim()),
        _ => false,
    });
    RequestPermissionResponse::new(
        match granted.or(once(PermissionOptionKind::RejectOnce).next()) {
            Some(option) => {
                let selected = SelectedPermissionOutcome::new(option.option_id.clone());
                RequestPermissionOutcome::Selected(selected)
            }
            None => RequestPermissionOutcome::Cancelled,
        },
    )
}

fn text(content: &[ToolCallContent]) -> String {
    let part = |content: &ToolCallContent| match content {
        ToolCallContent::Content(content) => match &content.content {
            ContentBlock::Text(block) => Some(block.text.clone()),
            _ => None,
        },
        ToolCallContent::Diff(diff) => serde_json::to_value(diff).ok().map(|diff| fields(&diff)),
        _ => None,
    };
    content.iter().filter_map(part).collect::<Vec<_>>().join("\n")
}
