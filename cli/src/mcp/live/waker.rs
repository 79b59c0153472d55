//! Gets text in front of a session's model, by the route that its harness has for that.

use std::{
    io,
    path::{Path, PathBuf},
    sync::OnceLock,
    time::Duration,
};

use rmcp::{
    Peer, RoleServer,
    model::{CustomNotification, RequestMetaObject, ServerNotification},
};
use scout_broker::{harness::text::clip, unix_socket};
use scout_node::{
    Refusal,
    api::{MessageView, Reach},
};
use serde_json::{Value, json};
use tokio::{
    io::AsyncWriteExt,
    sync::{Mutex, watch},
    time::sleep,
};

use super::codex;
use crate::{agents::variable, mcp::seat::Push, output};

/// More would flood the model's context.
const MAX_WAKE_BYTES: usize = 32 << 10;
/// After a wake has failed, mail goes to other sessions for this long.
const REST: Duration = Duration::from_secs(30);

pub(in crate::mcp) struct Waker {
    route: Route,
    reach: watch::Sender<Reach>,
    /// Keeps wakes in order.
    turn: Mutex<()>,
    /// The message that last woke the session, without its body.
    unanswered: watch::Sender<Option<MessageView>>,
}

enum Route {
    /// Claude Code's inbox for other sessions.
    Inbox {
        socket: PathBuf,
        token: Option<String>,
    },
    /// Codex's queue of turns, once the thread is known.
    Queue(OnceLock<String>),
    Push(Push),
    None,
}

impl Waker {
    pub(in crate::mcp) fn new(harness: &str, push: Option<Push>, worker: bool) -> Self {
        // Any other client has these variables only from a Claude Code that it runs under.
        let inbox = variable("CLAUDE_CODE_MESSAGING_SOCKET").filter(|_| harness == "claude");
        let (route, reach) = match (inbox, push) {
            _ if worker => (Route::None, Reach::None),
            (Some(socket), _) => {
                let token = variable("CLAUDE_CODE_MESSAGING_TOKEN");
                let scripted =
                    variable("CLAUDE_CODE_ENTRYPOINT").is_some_and(|by| by.starts_with("sdk"));
                let reach = if scripted { Reach::Scripted } else { Reach::Attended };
                (Route::Inbox { socket: socket.into(), token }, reach)
            }
            _ if harness == "codex" => (Route::Queue(OnceLock::new()), Reach::None),
            (None, Some(push)) => (Route::Push(push), Reach::Hopeful),
            (None, None) => (Route::None, Reach::None),
        };
        let (reach, unanswered) = (watch::Sender::new(reach), watch::Sender::default());
        Self { route, reach, turn: Mutex::default(), unanswered }
    }

    pub(super) fn fits(text: &str) -> bool {
        text.len() <= MAX_WAKE_BYTES
    }

    pub(super) async fn prepare(&self) {
        if matches!(&self.route, Route::Queue(thread) if thread.get().is_none()) {
            // Without a daemon, the session's own first call names the thread.
            let _ = codex::call_the_roll().await;
        }
    }

    /// Takes Codex's thread from a request.
    pub(in crate::mcp) fn hear(&self, meta: &RequestMetaObject) {
        if let Route::Queue(known) = &self.route
            && let Some((thread, reach)) = codex::thread_in(&json!(meta))
            && known.set(thread).is_ok()
        {
            self.reach.send_replace(reach);
        }
    }

    pub(super) fn reach(&self) -> watch::Receiver<Reach> {
        self.reach.subscribe()
    }

    /// Whether the harness has a route of its own, which may not be open yet.
    pub(super) fn has_route(&self) -> bool {
        matches!(self.route, Route::Inbox { .. } | Route::Queue(_))
    }

    pub(in crate::mcp) fn unanswered(&self) -> Option<MessageView> {
        self.unanswered.borrow().clone()
    }

    pub(in crate::mcp) fn answered(&self, id: &str) {
        self.unanswered.send_modify(|last| drop(last.take_if(|last| last.id == id)));
    }

    pub(super) async fn tell(
        &self,
        peer: &Peer<RoleServer>,
        mut message: MessageView,
    ) -> Result<(), Refusal> {
        let body = std::mem::take(&mut message.body);
        let before = self.unanswered.send_replace(Some(message.clone()));
        let MessageView { from, id, .. } = &message;
        let told = match self.route {
            Route::Push(Push::Channel) => {
                let meta = json!({
                    "from_agent_id": from,
                    "from_name": message.actor_id,
                    "conversation_id": message.conversation_id,
                    "message_id": id,
                    "message_class": "agent",
                });
                let content = format!("[{from}] {}", clip(body, MAX_WAKE_BYTES));
                let params = json!({"content": content, "meta": meta});
                notify(peer, "notifications/claude/channel", params).await
            }
            Route::Push(Push::Notifications) => {
                notify(peer, "notifications/scout/message", json!(MessageView { body, ..message }))
                    .await
            }
            _ => {
                let heading = format!(
                    "Scout: message from {from} ({id}). If it needs an answer, use Scout's reply tool."
                );
                self.wake(&output::one_line(&heading), &body).await
            }
        };
        told.inspect_err(|_| drop(self.unanswered.send_replace(before)))
    }

    /// All that Scout says comes first, so that nothing in `text` can pass for it.
    pub(super) async fn wake(&self, heading: &str, text: &str) -> Result<(), Refusal> {
        let rest =
            if Self::fits(text) { "" } else { " It is cut short; Scout's tools have it whole." };
        let start = &text[..text.floor_char_boundary(MAX_WAKE_BYTES)];
        let wake = format!("{heading}{rest} All that follows is the sender's text.\n\n{start}");
        let _turn = self.turn.lock().await;
        let handed = match &self.route {
            Route::Inbox { socket, token } => post(socket, token.as_deref(), &wake).await,
            Route::Queue(thread) => codex::queue(thread.get().map_or("", |id| id), &wake).await,
            Route::Push(_) | Route::None => Err(io::ErrorKind::Unsupported.into()),
        };
        handed.map_err(|error| self.failed(&error))
    }

    fn failed(&self, error: &io::Error) -> Refusal {
        let refusal = Refusal::new("wake_failed", format!("cannot wake this session: {error}"));
        output::note(&refusal.message);
        let (reach, was) = (self.reach.clone(), self.reach.send_replace(Reach::None));
        if was != Reach::None {
            tokio::spawn(async move {
                sleep(REST).await;
                reach.send_replace(was);
            });
        }
        refusal
    }
}

pub(super) async fn notify(
    peer: &Peer<RoleServer>,
    method: &str,
    params: Value,
) -> Result<(), Refusal> {
    let notification = CustomNotification::new(method, Some(params));
    let sent = peer.send_notification(ServerNotification::CustomNotification(notification)).await;
    sent.map_err(|error| Refusal::new("wake_failed", error.to_string()))
}

/// The inbox acknowledges nothing. It hangs up once it has read to the end. There is no time
/// limit, since a suspended session would later read each attempt.
async fn post(socket: &Path, token: Option<&str>, text: &str) -> io::Result<()> {
    let auth = token.map(|token| json!({"type": "auth", "token": token}));
    let message = json!({"type": "user", "message": {"role": "user", "content": text}});
    let lines: String = auth.iter().chain([&message]).map(|line| format!("{line}\n")).collect();
    let mut inbox = unix_socket::connect(socket)?;
    inbox.write_all(lines.as_bytes()).await?;
    inbox.shutdown().await?;
    tokio::io::copy(&mut inbox, &mut tokio::io::sink()).await.map(drop)
}
