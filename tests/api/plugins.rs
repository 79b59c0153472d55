//! The requests are those that pi-scout and claude-scout make, and the fields those that they read.

use serde_json::{Value, json};

use super::{WORKER, echo, get, host, post, request};
use crate::support::{Host, wait_for};

fn consult(target: Value, harness: &str, body: &str) -> Value {
    json!({
        "intent": "consult", "body": body, "target": target, "targetLabel": "shown only",
        "ensureAwake": true, "execution": { "harness": harness, "session": "new" },
        "projectAgent": { "persistence": "one_time" }, "labels": ["review"],
        "messageMetadata": { "source": "pi-scout" }, "invocationMetadata": { "source": "pi-scout" },
    })
}

fn label(label: &str) -> Value {
    json!({ "kind": "agent_label", "label": label })
}

#[track_caller]
fn deliver(host: &Host, request: &Value) -> Value {
    let (status, reply) = post(host, "/v1/deliver", request);
    assert_eq!((status, &reply["kind"]), (202, &json!("delivery")), "{reply:#}");
    reply
}

/// Waits as pi-scout does, for which a flight that is missing is an error.
fn polled(host: &Host, delivery: &Value) -> Value {
    let id = delivery["flight"]["id"].as_str().unwrap();
    wait_for("the snapshot shows the end", || {
        let flight = get(host, "/v1/snapshot")["flights"][id].take();
        assert!(flight.is_object());
        flight["completedAt"].is_u64().then_some(flight)
    })
}

#[test]
fn a_plugin_finds_an_agent_on_another_node_asks_it_and_reads_the_answer() {
    let (mini, laptop) = (host(), Host::new("laptop"));
    laptop.join(&mini);
    assert_eq!(get(&laptop, "/health")["ok"], true);
    assert_eq!(get(&laptop, "/v1/node"), json!({ "id": laptop.id(), "name": "laptop" }));

    let snapshot = get(&laptop, "/v1/snapshot");
    let (id, agent) = snapshot["agents"].as_object().unwrap().iter().next().unwrap();
    assert_eq!(
        (&agent["selector"], &agent["authorityNodeId"]),
        (&json!("@vox"), &json!(mini.id()))
    );
    let endpoint = snapshot["endpoints"].as_object().unwrap().values().next().unwrap();
    assert_eq!((&endpoint["agentId"], &endpoint["state"]), (&json!(id), &json!("registered")));

    let asked =
        deliver(&laptop, &consult(json!({ "kind": "agent_id", "agentId": id }), "echo", "hi"));
    let flight = polled(&laptop, &asked);
    assert_eq!((&flight["state"], &flight["output"]), (&json!("completed"), &json!("hi")));
    assert_eq!(
        (&flight["executor"]["name"], &flight["labels"]),
        (&json!("mini"), &json!(["review"]))
    );

    let invocation = flight["invocationId"].as_str().unwrap();
    for name in [invocation, &format!("ref%3A{}", asked["bindingRef"].as_str().unwrap())] {
        let report = get(&laptop, &format!("/v1/invocations/{name}"));
        assert_eq!(report["invocationId"], invocation);
        assert_eq!(report["invocation"]["targetAgentId"], flight["targetAgentId"]);
        assert_eq!(report["flight"]["output"], "hi");
    }
}

#[test]
fn each_kind_of_target_reaches_its_session_and_an_id_asks_once() {
    let host = host();
    let project = json!({ "kind": "project_path", "projectPath": host.path("dev/vox") });
    let mut request = consult(project, "echo", "one");
    request["id"] = json!("deliver-1");
    let first = deliver(&host, &request);
    assert_eq!(deliver(&host, &request)["flight"]["id"], first["flight"]["id"]);

    let session = &first["receipt"]["targetSessionId"];
    let continuations = [
        json!({ "target": { "kind": "session_id", "sessionId": session } }),
        json!({ "target": { "kind": "binding_ref", "ref": first["bindingRef"] } }),
        json!({ "targetSessionId": session, "targetLabel": "@vox" }),
    ];
    for mut request in continuations {
        (request["intent"], request["body"]) = (json!("consult"), json!("more"));
        request["execution"] = json!({ "session": "existing" });
        assert_eq!(&polled(&host, &deliver(&host, &request))["sessionId"], session);
    }
}

#[test]
fn a_tell_is_a_message_and_never_work() {
    let host = host();
    let caller = json!({ "actorId": "pi.1a2b", "displayName": "pi", "currentDirectory": "/" });
    let mut tell = json!({ "intent": "tell", "body": "fyi", "caller": caller, "target": label("@vox"), "channel": "" });
    let direct = deliver(&host, &tell);
    tell["channel"] = json!("builds");
    let posted = deliver(&host, &tell);
    let to_all = json!({ "intent": "tell", "body": "all", "target": { "kind": "broadcast" } });
    let kinds = [&direct, &posted, &deliver(&host, &to_all)].map(|sent| sent["routeKind"].clone());
    assert_eq!(kinds, ["dm", "channel", "broadcast"]);

    for (shelf, sent) in
        [(json!({ "mailboxes": ["vox"] }), direct), (json!({ "channel": "builds" }), posted)]
    {
        let stored = post(&host, "/v1/messages", &shelf).1["messages"].take();
        assert_eq!(stored.as_array().unwrap().len(), 1);
        for field in ["id", "conversationId", "actorId", "originNodeId", "body"] {
            assert_eq!(stored[0][field], sent["message"][field]);
        }
        assert_eq!((&stored[0]["actorId"], &stored[0]["body"]), (&json!("pi"), &json!("fyi")));
    }
    assert_eq!(get(&host, "/v1/snapshot")["flights"], json!({}));
}

#[test]
fn a_refusal_has_the_shape_that_plugins_read() {
    let host = host();
    for parent in ["work", "home"] {
        host.project(&format!("{parent}/site"));
    }
    let with = |execution| json!({ "intent": "consult", "body": "x", "targetLabel": "vox", "execution": execution });
    let rejected = [
        (consult(label("@vax"), "echo", "x"), "unknown_target", "vax"),
        (consult(label("@site"), "echo", "x"), "ambiguous_target", "work-site"),
        (json!({ "intent": "tell", "body": "x" }), "missing_target", "nobody"),
        (json!({ "intent": "consult", "body": "x" }), "missing_target", "--to"),
        (with(json!({ "session": "fork" })), "invalid_target", "forked"),
        (with(json!({ "session": "existing" })), "invalid_target", "continue"),
        (with(json!({ "permissionProfile": "observe" })), "invalid_target", "read-only"),
    ];
    for (request, reason, cause) in rejected {
        let (status, reply) = post(&host, "/v1/deliver", &request);
        let got = json!([status, reply["kind"], reply["accepted"], reply["reason"]]);
        assert_eq!(got, json!([422, "rejected", false, reason]), "{reply:#}");
        assert!(reply["remediation"]["detail"].as_str().unwrap().contains(cause), "{reply:#}");
    }
    let (status, reply) = post(&host, "/v1/deliver", &with(json!({ "harness": "codex" })));
    assert_eq!((status, &reply["kind"]), (409, &json!("question")), "{reply:#}");
    assert!(reply["remediation"]["detail"].as_str().unwrap().contains("codex"));

    let (status, reply) = post(&host, "/v1/deliver", &with(json!({ "harnes": "echo" })));
    assert!(status == 400 && reply.to_string().contains("`execution.harnes`"), "{reply}");

    // The adapter keeps its caller: a worker with no flight cannot ask.
    let body = with(json!({ "harness": "echo" })).to_string();
    let (_, reply) = request(&host, "/v1/deliver", &["-d", &body, "-H", WORKER], "");
    assert_eq!(reply["error"]["code"], "no_flight", "{reply}");
    assert_eq!(get(&host, "/v1/snapshot")["flights"], json!({}));
}

#[test]
fn the_snapshot_is_bounded_and_keeps_a_long_flight_that_many_overtook() {
    let host = host();
    let long = deliver(&host, &consult(label("vox"), "held", "x"));
    let session = echo(&host, "first");
    let last = host.ask_many(&session, 1, &vec!["x".to_owned(); 210]).pop().unwrap();
    host.ended(&last);
    let flights = get(&host, "/v1/snapshot")["flights"].take();
    assert_eq!(flights.as_object().unwrap().len(), 201);

    host.write("go", "");
    assert_eq!(polled(&host, &long)["output"].as_str().unwrap().trim(), "released");

    let big = deliver(&host, &consult(label("vox"), "echo", &"x".repeat(2 << 20)));
    let note = polled(&host, &big)["output"].take();
    assert!(note.as_str().unwrap().starts_with("[2097152 bytes are left out"), "{note}");
    let whole = get(&host, &format!("/v1/invocations/{}", big["bindingRef"].as_str().unwrap()));
    assert_eq!(whole["flight"]["output"].as_str().unwrap().len(), 2 << 20);
}
