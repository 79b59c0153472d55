//! Corners of the protocols that the real harnesses cannot be made to reach on demand.

use serde_json::{Value, json};

use super::{answer, assert_failed, assert_holds, fakes, host};
use crate::support::{Host, wait_until};

/// The results that the ACP agent got for its requests.
fn responses(host: &Host) -> Vec<Value> {
    let heard = host.read("heard");
    let messages = heard.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    messages.filter(|message| message["id"] == "r").map(|mut it| it["result"].take()).collect()
}

#[test]
fn a_result_that_answers_someone_else_does_not_end_the_turn() {
    let host = host();
    let others =
        r#"result Peer ',"origin":{"kind":"peer"}'; result Old ',"user_message_uuids":["u"]'"#;
    fakes::claude(&host, &format!("{others}; result Ours"));
    assert_eq!(answer(&host.ended(&host.ask(&["--to", "vox", "x"]))), "Ours");
}

#[test]
fn a_list_of_models_that_is_no_object_is_taken_for_empty() {
    let host = host();
    let codex = r#"while read -r line; do
        case $line in
        *model/list*) reply='"result":7' ;;
        *thread/start*) reply='"error":{"message":"no thread today"}' ;;
        *) reply='"result":{}' ;;
        esac
        printf '%s\n' "$line" | sed -n 's/.*\("id":[0-9]*\).*/{\1,'"$reply}/p"
    done"#;
    host.script("codex", codex);
    let flight = host.ended(&host.ask(&["--to", "vox#codex?5.5", "x"]));
    assert_failed(&flight, "harness_failed", "no thread today");
}

#[test]
fn a_withdrawn_request_stops_waiting() {
    let host = host();
    let withdraw = r#"echo '{"type":"control_cancel_request","request_id":"a"}'"#;
    fakes::claude(&host, &format!("ask a ls; until [ -e ~/go ]; do sleep 0.02; done; {withdraw}"));
    let ask = host.ask(&["--to", "vox", "x"]);
    host.reaches(&ask, "waiting");
    host.write("go", "");
    assert_eq!(host.reaches(&ask, "running")["approvals"], json!([]));
}

#[test]
fn a_rate_limit_is_shown_and_a_retried_401_fails_at_once() {
    let host = host();
    let retry = r#"echo '{"type":"system","subtype":"api_retry","attempt":3,"error_status":'$(field content)}"#;
    fakes::claude(&host, retry);
    let limited = host.ask(&["--to", "vox", "429"]);
    wait_until("the retry is shown", || {
        host.flight(&limited)["summary"].as_str().unwrap().contains("rate limited, retry 3")
    });
    let refused = host.ended(&host.ask(&["--to", "vox", "401"]));
    assert_failed(&refused, "logged_out", "claude auth login");
}

#[test]
fn a_change_of_runtime_restarts_the_harness_in_the_same_session() {
    let host = host();
    fakes::claude(&host, "result Done");
    let first = host.ask(&["--to", "vox", "x"]);
    for flags in [&[][..], &["--effort", "high", "--permissions", "edit"]] {
        answer(&host.ended(&host.ask(&[&["--ref", &first, "x"], flags].concat())));
    }
    let starts = host.read("starts");
    let starts: Vec<_> = starts.lines().collect();
    assert_eq!(starts.len(), 2, "{starts:#?}");
    assert!(starts[1].ends_with("acceptEdits --effort=high --resume=first"), "{starts:#?}");
}

#[test]
fn any_acp_agent_takes_three_lines_of_config_and_resumes() {
    let host = host();
    fakes::acp(&host, "say Hello; say ' there'; stop end_turn");
    let first = host.ask(&["--to", "vox#other", "--model", "Large-2-5", "x"]);
    let flight = host.ended(&first);
    assert_eq!(answer(&flight), "Hello there");
    assert_eq!(flight["executionResolution"]["model"]["resolved"], "large-2.5");

    host.scout(&["down", &first]).ok();
    assert_eq!(answer(&host.ended(&host.ask(&["--ref", &first, "x"]))), "Hello there");
    let heard = host.read("heard");
    assert_eq!(["session/new", "session/load"].map(|it| heard.matches(it).count()), [1, 1]);
    host.scout(&["ask", "--to", "vox#other", "--permissions", "read-only", "x"])
        .fails_with(&["other", "read-only"]);
}

#[test]
fn an_acp_turn_that_stops_short_is_not_completed() {
    let host = host();
    fakes::acp(&host, "say Half; stop max_tokens");
    let flight = host.ended(&host.ask(&["--to", "vox#other", "x"]));
    assert_failed(&flight, "harness_failed", "ran out of output tokens");
}

#[test]
fn an_acp_approval_is_never_made_to_last() {
    let host = host();
    let options = ["allow_always", "allow_once", "reject_once"]
        .map(|kind| json!({"optionId": kind, "name": kind, "kind": kind}));
    let call = json!({"toolCallId": "c", "kind": "execute", "rawInput": {"command": "make"}});
    let params = json!({"sessionId": "s1", "toolCall": call, "options": options});
    fakes::acp(&host, &format!("request session/request_permission '{params}'; stop end_turn"));
    let ask = host.ask(&["--to", "vox#other", "x"]);
    assert_eq!(host.reaches(&ask, "waiting")["approvals"][0]["detail"], "make");
    host.scout(&["approve", &ask]).ok();
    answer(&host.ended(&ask));
    assert_eq!(responses(&host)[0]["outcome"]["optionId"], "allow_once");
}

#[test]
fn cursors_own_requests_are_answered_and_unknown_ones_declined() {
    let host = host();
    let options = json!([{"id": "o1", "label": "Red"}, {"id": "o2", "label": "Blue"}]);
    let questions = json!({"questions": [{"id": "q", "prompt": "Which?", "options": options}]});
    let turn = format!(
        "request cursor/ask_question '{questions}'; request cursor/create_plan '{}'
         request unheard/of {{}}; stop end_turn",
        json!({"plan": "Paint it"})
    );
    fakes::acp(&host, &turn);
    let ask = host.ask(&["--to", "vox#other", "x"]);
    assert_eq!(host.reaches(&ask, "waiting")["approvals"][0]["options"], json!(["Red", "Blue"]));
    host.scout(&["answer", &ask, "blue"]).ok();
    wait_until("the plan is shown", || host.flight(&ask)["approvals"][0]["detail"] == "Paint it");
    host.scout(&["deny", &ask]).ok();
    assert_holds(&host.ended(&ask)["denials"][0], "Paint it");

    let chosen = json!([{"questionId": "q", "selectedOptionIds": ["o2"]}]);
    let outcomes =
        [json!({"outcome": "answered", "answers": chosen}), json!({"outcome": "rejected"})];
    let [answered, rejected] = outcomes.map(|outcome| json!({"outcome": outcome}));
    assert_eq!(responses(&host), [answered, rejected, Value::Null]);
}
