//! A cold turn of a real harness through Scout, against the same harness driven directly.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, Stdio},
};

use serde_json::{Value, json};

use crate::{
    harnesses::real::Rig,
    measure::{Samples, against_target, installed, resident_mib},
    mock_model::{Cue, KEY},
};

const RUNS: usize = 60;
const ANSWER: &str = "pnpm";

/// The last argument is an MCP server to give the harness.
type Driver = fn(&Rig, &str, Option<&Value>) -> Direct;

enum Way {
    Direct,
    Equipped,
    Scout,
}

pub(crate) fn cold_against_direct() {
    let programs = installed("harnesses");
    let drivers: [(&str, Driver); 2] = [("claude", claude), ("codex", codex)];
    for (harness, drive) in drivers {
        let rig = Rig::installed_in(&programs, harness, Some(KEY));
        let prompt = Cue::Say(ANSWER.into()).prompt();
        let home = rig.host.path(".openscout");
        let worker =
            json!({"OPENSCOUT_HOME": home, "OPENSCOUT_WORKER_HOME": home, "OPENSCOUT_WORKER": ""});
        let tools = json!({"command": env!("CARGO_BIN_EXE_scout"), "args": ["mcp"], "env": worker});
        let [mut direct, mut equipped, mut scout] = [(); 3].map(|()| Samples::default());
        let mut supervisor = 0.0_f64;
        // The first start of a harness also fills its home.
        drive(&rig, &prompt, None).end();
        // A run is slower after a pause, and Codex takes two seconds to exit if it has tools.
        let mut order: Vec<_> =
            (0..RUNS).flat_map(|_| [Way::Direct, Way::Equipped, Way::Scout]).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut order);
        for way in order {
            match way {
                Way::Direct => direct.time(|| drive(&rig, &prompt, None)).end(),
                Way::Equipped => equipped.time(|| drive(&rig, &prompt, Some(&tools))).end(),
                Way::Scout => {
                    let ask = rig.host.command(&["ask", "--to", "vox", &prompt]);
                    assert_eq!(scout.time_process(ask).trim(), ANSWER);
                    let pid = rig.host.json(&["ps"])[0]["pid"].as_u64().unwrap();
                    supervisor = supervisor.max(resident_mib(pid));
                    rig.host.scout(&["down", "--all"]).ok();
                }
            }
        }
        let direct = direct.report(&format!("{harness}, driven directly until its result"));
        let equipped = equipped.report(&format!("{harness}, the same with Scout's MCP tools"));
        let scout = scout.report(&format!("{harness}, scout ask until the answer is printed"));
        against_target("added by Scout", 100.0 * (scout / direct - 1.0), 5.0, "%");
        against_target(
            "added, with the tools on both sides",
            100.0 * (scout / equipped - 1.0),
            5.0,
            "%",
        );
        against_target("idle supervisor, resident", supervisor, 8.0, " MiB");
    }
}

/// A harness that is sent the least that its protocol allows.
struct Direct {
    child: Child,
    lines: std::io::Lines<BufReader<std::process::ChildStdout>>,
}

impl Direct {
    fn start(rig: &Rig, args: &str, more: Option<String>) -> Self {
        let mut command = rig.host.program(rig.host.path("bin").join(rig.harness));
        command.args(args.split(' ')).args(more).current_dir(rig.host.path("dev/vox"));
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        Self { child, lines }
    }

    fn send(&mut self, message: Value) {
        self.child.stdin.as_mut().unwrap().write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    fn until(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        let mut messages =
            self.lines.by_ref().map(|line| serde_json::from_str(&line.unwrap()).unwrap());
        messages.find(wanted).unwrap()
    }

    fn end(mut self) {
        drop(self.child.stdin.take());
        self.lines.for_each(drop);
        self.child.wait().unwrap();
    }
}

fn claude(rig: &Rig, prompt: &str, tools: Option<&Value>) -> Direct {
    let args = "-p --input-format stream-json --output-format stream-json --verbose \
                --include-partial-messages --permission-prompt-tool stdio --permission-mode manual";
    let config = tools.map(|it| format!("--mcp-config={}", json!({"mcpServers": {"scout": it}})));
    let mut claude = Direct::start(rig, args, config);
    claude.send(json!({"type": "user", "message": {"role": "user", "content": prompt}}));
    assert_eq!(claude.until(|message| message["type"] == "result")["result"], ANSWER);
    claude
}

fn codex(rig: &Rig, prompt: &str, tools: Option<&Value>) -> Direct {
    let mut codex = Direct::start(rig, "app-server", None);
    codex.send(json!({"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "bench", "version": "0"}}}));
    codex.until(|message| message["id"] == 1);
    codex.send(json!({"method": "initialized"}));
    let config = tools.map(|it| json!({"mcp_servers.scout": it}));
    let thread = json!({"cwd": rig.host.path("dev/vox"), "approvalPolicy": "untrusted", "sandbox": "workspace-write", "config": config});
    codex.send(json!({"id": 2, "method": "thread/start", "params": thread}));
    let thread = codex.until(|message| message["id"] == 2)["result"]["thread"]["id"].take();
    let turn = json!({"threadId": thread, "input": [{"type": "text", "text": prompt}]});
    codex.send(json!({"id": 3, "method": "turn/start", "params": turn}));
    assert_eq!(
        codex.until(|message| message["method"] == "turn/completed")["params"]["turn"]["status"],
        "completed"
    );
    codex
}
