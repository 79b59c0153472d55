//! Finding a Codex session's thread, and queueing a turn in it.

use std::{io, process::Stdio, time::Duration};

use futures_util::{SinkExt, StreamExt};
use scout_broker::{harness::TOOL_SERVER, ids};
use scout_node::{VERSION, api::Reach};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Join},
    process::{Child, ChildStdin, ChildStdout, Command},
    time::timeout,
};
use tokio_tungstenite::{WebSocketStream, client_async, tungstenite::Message};

/// The session is listed only after the roll call, so a stuck daemon must not hold it for long.
const ROLL_CALL_LIMIT: Duration = Duration::from_secs(4);
const QUEUE_LIMIT: Duration = Duration::from_secs(60);

/// The thread that a request's `_meta` names, and whether a person is at it.
pub(super) fn thread_in(meta: &Value) -> Option<(String, Reach)> {
    let turn = &meta["x-codex-turn-metadata"];
    let thread = meta["threadId"].as_str().or(turn["thread_id"].as_str())?;
    // What is queued for a sub-agent or for `codex exec` is never read.
    let unread = turn["turn_trigger"] == "exec"
        || turn["thread_source"].as_str().is_some_and(|source| source != "user");
    (!unread).then(|| (thread.to_owned(), Reach::Attended))
}

/// Codex names a server's thread only in a tool call. So this has its daemon call `whoami` in each
/// open session, and one of those calls arrives at this process.
pub(super) async fn call_the_roll() -> io::Result<()> {
    timeout(ROLL_CALL_LIMIT, async {
        let mut daemon = Server::shared().await?;
        let loaded = daemon.call("thread/loaded/list", json!({})).await?;
        let mut threads: Vec<_> =
            loaded["data"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
        // Ids start with their time, and this session's is among the newest.
        threads.sort_unstable();
        for id in threads.into_iter().rev() {
            let thread = &daemon.call("thread/read", json!({"threadId": id})).await?["thread"];
            if thread["parentThreadId"].is_null() && thread["ephemeral"] != true {
                let call = json!({"threadId": id, "server": TOOL_SERVER, "tool": "whoami"});
                daemon.call("mcpServer/tool/call", call).await?;
            }
        }
        Ok(())
    })
    .await?
}

/// Does what `codex queue` does, whose argument would show the text to every user of the machine.
pub(super) async fn queue(thread: &str, text: &str) -> io::Result<()> {
    timeout(QUEUE_LIMIT, async {
        // A session that runs without the daemon finds the queue by itself, some seconds later.
        let mut server = match Server::shared().await {
            Ok(daemon) => daemon,
            Err(_) => Server::private().await?,
        };
        let (id, input) =
            (format!("{:032x}", ids::random()), json!([{"type": "text", "text": text}]));
        let add = json!({"threadId": thread, "clientUserMessageId": id, "input": input});
        match server.call("thread/queue/add", add).await? {
            Value::Null => Err(io::Error::other("Codex refused to queue it")),
            _ => Ok(()),
        }
    })
    .await?
}

struct Server {
    wire: Wire,
    calls: u64,
    _process: Child,
}

enum Wire {
    Frames(Box<WebSocketStream<Pipes>>),
    Lines(BufReader<Pipes>),
}

type Pipes = Join<ChildStdout, ChildStdin>;

impl Server {
    async fn shared() -> io::Result<Self> {
        let (process, pipes) = spawn(&["app-server", "proxy"])?;
        // The address only fills the handshake. The bytes go through the proxy's pipes.
        let (socket, _) = client_async("ws://localhost/", pipes).await.map_err(io::Error::other)?;
        Self::greet(process, Wire::Frames(socket.into())).await
    }

    async fn private() -> io::Result<Self> {
        let (process, pipes) = spawn(&["app-server"])?;
        Self::greet(process, Wire::Lines(BufReader::new(pipes))).await
    }

    async fn greet(process: Child, wire: Wire) -> io::Result<Self> {
        let mut server = Self { wire, calls: 0, _process: process };
        let client = json!({"name": "scout", "version": VERSION});
        let hello = json!({"clientInfo": client, "capabilities": {"experimentalApi": true}});
        server.call("initialize", hello).await?;
        Ok(server)
    }

    /// The result, which is null if the call was refused.
    async fn call(&mut self, method: &str, params: Value) -> io::Result<Value> {
        self.calls += 1;
        self.wire.send(json!({"id": self.calls, "method": method, "params": params})).await?;
        loop {
            let mut reply: Value =
                serde_json::from_slice(&self.wire.next().await?).unwrap_or_default();
            if reply["id"] == self.calls && reply["method"].is_null() {
                return Ok(reply["result"].take());
            }
        }
    }
}

impl Wire {
    async fn send(&mut self, message: Value) -> io::Result<()> {
        match self {
            Self::Frames(socket) => {
                socket.send(Message::text(message.to_string())).await.map_err(io::Error::other)
            }
            Self::Lines(pipes) => pipes.write_all(format!("{message}\n").as_bytes()).await,
        }
    }

    async fn next(&mut self) -> io::Result<Vec<u8>> {
        let message = match self {
            Self::Frames(socket) => {
                let frame = socket.next().await.transpose().map_err(io::Error::other)?;
                frame.map(|frame| frame.into_data().into())
            }
            Self::Lines(pipes) => pipes.split(b'\n').next_segment().await?,
        };
        message.ok_or(io::ErrorKind::UnexpectedEof.into())
    }
}

fn spawn(args: &[&str]) -> io::Result<(Child, Pipes)> {
    let mut command = Command::new("codex");
    command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut process = command.kill_on_drop(true).spawn()?;
    let pipes = process.stdout.take().zip(process.stdin.take());
    let (output, input) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
    Ok((process, tokio::io::join(output, input)))
}
