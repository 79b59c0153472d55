//! A small MCP client, and a stand-in for the inbox of a Claude Code session.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    os::unix::net::UnixListener,
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
    thread,
};

use serde_json::{Value, json};

use super::{live_sessions, text};
use crate::support::{Host, wait_for, wait_until};

type Lines = Arc<Mutex<Vec<Value>>>;

pub(super) struct Agent {
    pub(super) process: Child,
    pub(super) greeting: Value,
    heard: Lines,
    calls: u64,
}

impl Agent {
    /// In the project `vox`.
    pub(super) fn start(host: &Host, args: &[&str]) -> Self {
        Self::of(host, host.command(args), "tester")
    }

    pub(super) fn of(host: &Host, mut command: Command, client: &str) -> Self {
        command.current_dir(host.path("dev/vox")).stdin(Stdio::piped()).stdout(Stdio::piped());
        let (mut process, heard) = (command.spawn().unwrap(), Lines::default());
        let (output, lines) = (process.stdout.take().unwrap(), heard.clone());
        thread::spawn(move || collect(output, &lines));
        let mut agent = Self { process, greeting: Value::Null, heard, calls: 0 };
        let info = json!({"name": client, "version": "1"});
        let hello =
            json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": info});
        agent.greeting = agent.request("initialize", hello)["result"].take();
        agent.write(json!({"method": "notifications/initialized"}));
        agent
    }

    /// Its name, once `who` lists it.
    #[track_caller]
    pub(super) fn listed(&mut self, host: &Host) -> String {
        let name = text(&self.call("whoami", json!({}))["defaultSenderId"]).to_owned();
        wait_until("it is listed", || live_sessions(host).iter().any(|it| it["address"] == name));
        name
    }

    pub(super) fn write(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let input = self.process.stdin.as_mut().unwrap();
        input.write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    /// Returns the request's id.
    pub(super) fn begin(&mut self, method: &str, params: Value) -> u64 {
        self.calls += 1;
        self.write(json!({"id": self.calls, "method": method, "params": params}));
        self.calls
    }

    #[track_caller]
    pub(super) fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params);
        self.hears("the reply", |message| message["id"] == id)
    }

    #[track_caller]
    pub(super) fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.result(tool, arguments, false)
    }

    /// The error of a call that must fail.
    #[track_caller]
    pub(super) fn refused(&mut self, tool: &str, arguments: Value) -> Value {
        self.result(tool, arguments, true)["error"].take()
    }

    #[track_caller]
    pub(super) fn notification(&self, method: &str) -> Value {
        self.hears(method, |message| message["method"] == method)["params"].take()
    }

    #[track_caller]
    fn result(&mut self, tool: &str, arguments: Value, failed: bool) -> Value {
        let mut reply = self.request("tools/call", json!({"name": tool, "arguments": arguments}));
        assert_eq!(reply["result"]["isError"], failed, "{reply:#}");
        reply["result"]["structuredContent"].take()
    }

    #[track_caller]
    fn hears(&self, what: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        wait_for(what, || self.heard.lock().unwrap().iter().find(|it| wanted(it)).cloned())
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub(super) struct Inbox {
    socket: PathBuf,
    lines: Lines,
}

impl Inbox {
    pub(super) fn open(host: &Host, name: &str) -> Self {
        let (socket, lines) = (host.path(name), Lines::default());
        let (listener, heard) = (UnixListener::bind(&socket).unwrap(), lines.clone());
        thread::spawn(move || listener.incoming().for_each(|it| collect(it.unwrap(), &heard)));
        Self { socket, lines }
    }

    /// A server as Claude Code starts it. The inbox's name is the session's id.
    pub(super) fn server(&self, host: &Host, verb: &str) -> Command {
        let mut command = host.command(&[verb]);
        command.env("CLAUDE_CODE_MESSAGING_SOCKET", &self.socket);
        command.env("CLAUDE_CODE_SESSION_ID", &self.socket);
        command
    }

    pub(super) fn session(&self, host: &Host) -> Agent {
        Agent::of(host, self.server(host, "mcp"), "claude-code")
    }

    pub(super) fn break_down(&self) {
        fs::remove_file(&self.socket).unwrap();
    }

    pub(super) fn wakes(&self) -> Vec<String> {
        let lines = self.lines.lock().unwrap();
        lines.iter().map(|line| text(&line["message"]["content"]).to_owned()).collect()
    }

    /// The last line of each wake, once one of them is `last`.
    #[track_caller]
    pub(super) fn wakes_until(&self, last: &str) -> Vec<String> {
        wait_for(&format!("a wake says {last}"), || {
            let endings = self.wakes().into_iter().map(|it| it.lines().last().unwrap().to_owned());
            Some(endings.collect::<Vec<_>>()).filter(|all| all.iter().any(|it| it == last))
        })
    }
}

fn collect(source: impl std::io::Read, into: &Lines) {
    for line in BufReader::new(source).lines().map_while(Result::ok) {
        let message = serde_json::from_str(&line).unwrap();
        into.lock().unwrap().push(message);
    }
}
