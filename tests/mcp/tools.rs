//! What each tool does.

use std::time::{Duration, Instant};

use scout_node::api::AskRequest;
use serde_json::{Value, json};

use super::{agent::Agent, host, text};
use crate::support::Host;

#[test]
fn the_list_is_small_and_needs_no_node() {
    let host = Host::on_loopback("mini");
    host.project("vox");
    std::fs::remove_file(host.path(".openscout/config.toml")).unwrap();
    let mut agent = Agent::start(&host, &["mcp"]);
    assert_eq!(agent.greeting["serverInfo"]["name"], "openscout");
    let listed = agent.request("tools/list", json!({}));
    assert!(listed.to_string().len() < 12_000, "{} bytes", listed.to_string().len());

    let tools = listed["result"]["tools"].as_array().unwrap();
    let names: Vec<_> = tools.iter().map(|tool| text(&tool["name"])).collect();
    let expected = "ask invocations_get invocations_wait invocations_cancel changes_diff \
                    changes_apply messages_send \
        messages_reply messages_inbox messages_channel notify_operator consult_operator whoami \
        agents_search agents_resolve hosts_list current_reply_context";
    assert_eq!(names.join(" "), expected);

    let mut request = json!(AskRequest::default());
    let wishes = request.as_object_mut().unwrap().remove("wishes").unwrap();
    for option in [request, wishes].iter().flat_map(|it| it.as_object().unwrap().keys()) {
        assert!(tools[0]["inputSchema"]["properties"][option]["type"].is_string(), "{option}");
    }
    assert_eq!(agent.refused("agents_search", json!({}))["code"], "not_set_up");
}

#[test]
fn a_long_ask_gives_a_handle_and_outlives_its_waits() {
    let host = host("mini");
    let mut agent = Agent::start(&host, &["mcp"]);
    let receipt = agent.call("ask", json!({"to": "vox", "harness": "gated", "body": "pnpm"}));
    assert!(receipt["state"] == "queued" && receipt["delivery"] == "none", "{receipt:#}");
    let flight = json!({"flightId": receipt["ids"]["flightId"], "timeoutSeconds": 300});

    let dropped =
        agent.begin("tools/call", json!({"name": "invocations_wait", "arguments": flight}));
    agent.write(json!({"method": "notifications/cancelled", "params": {"requestId": dropped}}));
    let start = Instant::now();
    let pending = agent.call("invocations_wait", flight.clone());
    assert!((Duration::from_secs(40)..Duration::from_secs(55)).contains(&start.elapsed()));
    assert!(pending["waitStatus"] == "pending" && pending["flight"]["state"] == "running");
    agent.begin("tools/call", json!({"name": "invocations_wait", "arguments": flight}));
    drop(agent);

    host.write("go", "");
    let done = Agent::start(&host, &["mcp"]).call("invocations_wait", flight);
    assert!(done["waitStatus"] == "completed" && done["output"] == "pnpm", "{done:#}");
}

#[test]
fn an_ask_takes_the_apis_options() {
    let host = host("mini");
    let mut agent = Agent::start(&host, &["mcp"]);
    let body = "é\n".to_owned() + &"a".repeat(16 << 20);
    let whole = agent.call("ask", json!({"harness": "echo", "body": body, "wait": true, "to": ""}));
    assert!(whole["output"] == body && whole["ids"]["targetAgentId"] == "vox.main.mini");

    let ask = json!({
        "targetSessionId": whole["ids"]["sessionId"], "body": "again", "replyMode": "inline",
        "labels": ["release"], "requestId": "once", "senderId": "reviewer", "model": null,
    });
    let (first, second) = (agent.call("ask", ask.clone()), agent.call("ask", ask));
    assert!(first["output"] == "again" && first["ids"] == second["ids"], "{first:#}");
    let flight = host.flight(text(&first["flightId"]));
    assert_eq!(flight["sessionId"], whole["ids"]["sessionId"]);
    assert!(flight["labels"] == json!(["release"]) && flight["requesterId"] == "reviewer");

    let late = json!({"to": "vox#gated", "body": "x", "deadlineMs": 50, "wait": true});
    let late = agent.call("ask", late);
    assert!(late["ok"] == false && late["error"]["code"] == "deadline_exceeded", "{late:#}");
}

#[test]
fn bad_calls_say_why_and_start_nothing() {
    let host = host("mini");
    let mut agent = Agent::start(&host, &["mcp"]);
    for (arguments, words) in [
        (json!({"to": "vox", "body": "x", "harnes": "echo"}), "did you mean harness?"),
        (json!({"to": "vox", "body": "x", "permissions": "root"}), "read-only"),
        (json!({"to": "vox", "body": 7}), "expected a string"),
        (json!({"to": "vox"}), "the prompt is empty"),
        (json!({"to": "vx", "body": "x"}), "no agent is named vx"),
        (json!({"to": "vox", "targetSessionId": "a", "body": "x"}), "disagree"),
    ] {
        let error = agent.refused("ask", arguments);
        assert!(text(&error["message"]).contains(words) && error["next"].is_string(), "{error:#}");
    }
    assert_eq!(agent.request("tools/call", json!({"name": "approve"}))["error"]["code"], -32602);
    assert_eq!(agent.call("invocations_get", json!({"flightId": "0123abcd"}))["found"], false);
    assert_eq!(host.json(&["status", "--all"])["work"], json!([]));
}

#[test]
fn an_ask_can_be_cancelled_or_announced() {
    let host = host("mini");
    let mut agent = Agent::start(&host, &["mcp", "--notifications"]);
    let doomed = agent.call("ask", json!({"to": "vox#gated", "body": "x"}));
    let cancelled = agent.call("invocations_cancel", json!({"flightId": doomed["flightId"]}));
    assert!(cancelled["flight"]["state"] == "cancelled" && cancelled["waitStatus"] == "terminal");

    let ask = json!({"to": "vox#gated", "body": "pnpm", "replyMode": "notify"});
    let receipt = agent.call("ask", ask.clone());
    assert_eq!(receipt["notification"]["status"], "scheduled");
    host.kill_node();
    host.write("go", "");
    let reply = agent.notification("notifications/scout/reply");
    assert!(reply["flightId"] == receipt["flightId"] && reply["output"] == "pnpm", "{reply:#}");
    let unflagged = Agent::start(&host, &["mcp"]).call("ask", ask);
    assert_eq!(unflagged["notification"]["status"], "not_scheduled");
}

#[test]
fn agents_and_hosts_are_found_across_nodes() {
    let (laptop, mini, rack) = (host("laptop"), host("mini"), host("rack"));
    for other in [&mini, &rack] {
        other.project("api");
        other.join(&laptop);
    }
    let mut agent = Agent::start(&laptop, &["mcp"]);
    let all = |list: &Value, field: &str| {
        let mut all: Vec<_> = list.as_array().unwrap().iter().map(|it| text(&it[field])).collect();
        all.sort_unstable();
        all.join(" ")
    };
    assert_eq!(all(&agent.call("hosts_list", json!({}))["hosts"], "name"), "laptop mini rack");
    let found = agent.call("agents_search", json!({"query": "@API Mini"}));
    assert_eq!(all(&found["candidates"], "label"), "api.node:mini");
    let name = agent.listed(&laptop);
    for (label, kind, ids) in [
        ("vox", "resolved", "vox.main.laptop"),
        ("api#echo.node:rack", "resolved", "api.main.rack"),
        (&name, "resolved", &format!("{name}.main.laptop")),
        ("api", "ambiguous", "api.main.mini api.main.rack"),
        ("nobody", "unresolved", ""),
    ] {
        let resolved = agent.call("agents_resolve", json!({"label": label}));
        assert_eq!(
            (text(&resolved["kind"]), &*all(&resolved["candidates"], "agentId")),
            (kind, ids)
        );
    }
}

#[test]
fn a_worker_has_a_workers_rights_and_reaches_the_operator_who_began_the_chain() {
    let (laptop, mini, rack) = (host("laptop"), host("mini"), host("rack"));
    mini.join(&laptop);
    rack.join(&laptop);
    mini.sees(&rack, "online");
    let calls = [
        ("current_reply_context", json!({})),
        ("consult_operator", json!({"question": "Which?", "defaultAction": "red"})),
        ("ask", json!({"projectPath": "~", "harness": "echo", "body": "x"})),
    ];
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let lines = calls.iter().enumerate().map(|(id, (name, arguments))| {
        let params = json!({"name": name, "arguments": arguments, "_meta": meta});
        format!(
            "{}\n",
            json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params})
        )
    });
    rack.write("calls", lines.collect::<String>());
    rack.harness(
        "caller",
        ": >~/replies; (cat ~/calls; until [ $(wc -l <~/replies) = 3 ]; do sleep 0.02; done) \
         | $SCOUT mcp >>~/replies; echo done",
    );
    mini.harness("relay", "$SCOUT ask --timeout 60 --to 'vox#caller.node:rack' go");
    let flight = laptop.ended(&laptop.ask(&["--to", "vox#relay.node:mini", "go"]));
    assert_eq!(flight["state"], "completed", "{flight:#}");

    let replies = rack.read("replies");
    let mut replies: Vec<Value> =
        replies.lines().map(|it| serde_json::from_str(it).unwrap()).collect();
    replies.sort_by_key(|reply| reply["id"].as_u64());
    let result = |id: usize| &replies[id]["result"]["structuredContent"];
    assert_eq!(result(0)["context"]["replyPath"], "final_response");
    assert_eq!(result(0)["context"]["fromAgentId"], "vox.main.mini");
    assert!(result(1)["status"] == "recorded" && result(1)["to"] == "operator.node:laptop");
    assert_eq!(result(2)["error"]["code"], "forbidden");
    let note = crate::support::wait_for("the operator has it", || {
        let inbox =
            Agent::start(&laptop, &["mcp"]).call("messages_inbox", json!({"senderId": "operator"}));
        inbox["messages"].get(0).cloned()
    });
    assert!(note["from"] == "vox.node:rack" && note["body"] == "Which?\n\nUnless you answer: red");
}

/// Root may open any socket, so there the command runs as nobody.
#[test]
fn a_blocked_socket_points_to_mcp() {
    use std::{
        fs,
        os::unix::{fs::PermissionsExt, process::CommandExt},
    };

    let host = host("mini");
    let pid = host.node_pid();
    let socket = host.path(".openscout/control-plane/runtime/broker.sock");
    fs::set_permissions(&socket, fs::Permissions::from_mode(0o000)).unwrap();
    let mut who = host.command(&["who"]);
    if rustix::process::geteuid().is_root() {
        // The binary may lie where only root can reach it.
        let copy = host.script("scout", "");
        assert!(
            host.program("cp")
                .arg(env!("CARGO_BIN_EXE_scout"))
                .arg(&copy)
                .status()
                .unwrap()
                .success()
        );
        fs::set_permissions(host.path(""), fs::Permissions::from_mode(0o755)).unwrap();
        who = host.program(copy);
        who.arg("who").uid(65534);
    }
    crate::support::Run::from(who.output().unwrap()).fails_with(&["sandbox", "scout mcp install"]);
    fs::set_permissions(&socket, fs::Permissions::from_mode(0o600)).unwrap();
    assert_eq!(host.node_pid(), pid);
}

#[test]
fn an_agent_sends_its_tree_and_reads_and_applies_what_comes_back() {
    let (laptop, mini) = (host("laptop"), host("mini"));
    for host in [&laptop, &mini] {
        host.harness("edit", "ls -A | xargs; echo $OPENSCOUT_AGENT > by");
    }
    laptop.join(&mini);
    for file in [".env", "id_rsa", "new"] {
        laptop.write(&format!("dev/vox/{file}"), "1\n");
    }
    let mut agent = Agent::start(&laptop, &["mcp"]);
    let ask = json!({"on": "mini,laptop", "harness": "edit", "include": [".env"], "body": "x", "wait": true});
    let result = agent.call("ask", ask);
    assert_eq!(
        (&result["output"], &result["others"][0]["output"]),
        (&json!(".env .git new\n"), &result["output"])
    );
    assert_eq!(
        (&result["code"]["withheld"], &result["changes"]["paths"]),
        (&json!(["id_rsa"]), &json!(["by"]))
    );

    let flight = json!({"flightId": result["flightId"]});
    assert!(
        text(&agent.call("changes_diff", flight.clone())["patch"]).ends_with("+vox.main.mini\n")
    );
    assert_eq!(agent.call("changes_apply", flight)["paths"], json!(["by"]));
    let conflict =
        agent.refused("changes_apply", json!({"flightId": result["others"][0]["flightId"]}));
    assert_eq!(
        (&conflict["candidates"], &*laptop.read("dev/vox/by")),
        (&json!(["by"]), "vox.main.mini\n")
    );
}
