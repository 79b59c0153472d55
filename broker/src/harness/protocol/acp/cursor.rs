//! Cursor's two requests beyond the protocol, on which it blocks.

use serde_json::{Value, json};

use crate::{
    harness::{
        Event, Request,
        link::Link,
        protocol::{Json, answers, permission, question, rpc},
    },
    turn::{ApprovalKind, Decision},
};

const QUESTIONS: &str = "cursor/ask_question";
const PLAN: &str = "cursor/create_plan";

/// Declines any other request.
pub(super) fn ask(link: &mut Link, id: Value, method: &str, params: Value) {
    let approvals = match method {
        QUESTIONS => {
            let one = |it: &Value| question(it["prompt"].text(), it["options"].each("label"));
            params["questions"].items().iter().map(one).collect()
        }
        PLAN => vec![permission(ApprovalKind::Tool, "plan", params["plan"].text().to_owned())],
        _ => return rpc::decline(link, &id),
    };
    let context = json!({"method": method, "params": params});
    link.emit(Event::Asked(Request { id, context, approvals }));
}

/// `None` if the request was not one of these.
pub(super) fn reply(context: &Value, decisions: &[Decision]) -> Option<Value> {
    let outcome = match (context["method"].text(), decisions.contains(&Decision::Deny)) {
        (PLAN, false) => json!({"outcome": "accepted"}),
        (PLAN, true) => json!({"outcome": "rejected"}),
        (QUESTIONS, true) => json!({"outcome": "skipped"}),
        (QUESTIONS, false) => {
            let asked = context["params"]["questions"].items().iter();
            match asked.zip(answers(decisions)).map(choose).collect::<Option<Vec<_>>>() {
                Some(chosen) => json!({"outcome": "answered", "answers": chosen}),
                // Cursor takes only its own options, so other text goes as the reason.
                None => {
                    let said = answers(decisions).collect::<Vec<_>>().join("; ");
                    json!({"outcome": "skipped", "reason": format!("The user answered: {said}")})
                }
            }
        }
        _ => return None,
    };
    Some(json!({"outcome": outcome}))
}

fn choose((question, answer): (&Value, &str)) -> Option<Value> {
    let mut options = question["options"].items().iter();
    let chosen = options.find(|it| it["label"].text().eq_ignore_ascii_case(answer.trim()))?;
    Some(json!({"questionId": question["id"], "selectedOptionIds": [chosen["id"]]}))
}
