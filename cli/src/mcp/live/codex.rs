//! Finding a Codex session's thread, and queueing a turn in it.

use std::{io, process::Stdio, time::Duration};

use futures_util::{SinkExt, StreamExt};
use scout_broker::harness::TOOL_SERVER;
use scout_node::{VERSION, api::Reach};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    process::Command,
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
    let mut proxy = codex(&["app-server", "proxy"]);
    let mut proxy = proxy.stdin(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let (output, input) =
        proxy.stdout.take().zip(proxy.stdin.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    timeout(ROLL_CALL_LIMIT, async {
        // The address only fills the handshake. The bytes go through the proxy's pipes.
        let connected = client_async("ws://localhost/", tokio::io::join(output, input)).await;
        let mut daemon = Daemon { socket: connected.map_err(io::Error::other)?.0, calls: 0 };
        daemon
            .call("initialize", json!({"clientInfo": {"name": "scout", "version": VERSION}}))
            .await?;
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

pub(super) async fn queue(thread: &str, text: &str) -> io::Result<()> {
    let message = format!("--message={}", text.replace('\0', "\u{fffd}"));
    let mut command = codex(&["queue", &format!("--thread={thread}"), &message]);
    let queued = timeout(QUEUE_LIMIT, command.output()).await??;
    match queued.status.success() {
        true => Ok(()),
        false => Err(io::Error::other(String::from_utf8_lossy(&queued.stderr).trim())),
    }
}

fn codex(args: &[&str]) -> Command {
    let mut command = Command::new("codex");
    command.args(args).stdin(Stdio::null()).stdout(Stdio::piped()).kill_on_drop(true);
    command
}

struct Daemon<S> {
    socket: WebSocketStream<S>,
    calls: u64,
}

impl<S: AsyncRead + AsyncWrite + Unpin> Daemon<S> {
    /// The result, which is null if the call was refused.
    async fn call(&mut self, method: &str, params: Value) -> io::Result<Value> {
        self.calls += 1;
        let request = json!({"id": self.calls, "method": method, "params": params});
        self.socket.send(Message::text(request.to_string())).await.map_err(io::Error::other)?;
        while let Some(frame) = self.socket.next().await {
            let frame = frame.map_err(io::Error::other)?.into_data();
            let mut reply: Value = serde_json::from_slice(&frame).unwrap_or_default();
            if reply["id"] == self.calls && reply["method"].is_null() {
                return Ok(reply["result"].take());
            }
        }
        Err(io::ErrorKind::UnexpectedEof.into())
    }
}
