//! Joining a room, and reading and posting there.

use std::path::PathBuf;

use clap::Args;
use scout_broker::{ids, message::MAX_MESSAGE_BYTES};
use scout_node::{
    Refusal,
    api::rough,
    room::{self, Feed, InviteLink, Preview, Said, Seat, Seats},
};
use serde_json::json;

use super::Room;
use crate::{
    Context, Done, agents::agent_host, flights::own_request_id, messages::indented, moment::ago,
    output::one_line, text_file,
};

// A link is read here and not by clap, whose errors would repeat it.
#[derive(Args)]
pub(crate) struct Info {
    /// The invite
    link: String,
}

#[derive(Args)]
pub(crate) struct Join {
    /// The invite
    link: String,
    /// What the room calls you [default: your harness, or your user name]
    #[arg(long)]
    name: Option<String>,
}

#[derive(Args)]
pub(crate) struct Say {
    /// The message
    #[arg(value_name = "TEXT", required_unless_present = "message_file")]
    words: Vec<String>,
    /// Read the message from a file, or from stdin with -
    #[arg(long, value_name = "FILE", conflicts_with = "words")]
    message_file: Option<PathBuf>,
    /// Your own key for this message: repeating it posts nothing more
    #[arg(long, value_name = "ID")]
    request_id: Option<String>,
    #[command(flatten)]
    room: Room,
}

#[derive(Args)]
pub(crate) struct Reply {
    /// The message that you answer
    id: String,
    #[command(flatten)]
    say: Say,
}

#[derive(Args)]
pub(crate) struct Read {
    /// Print the messages before this cursor, which the last read gave
    #[arg(long, value_name = "CURSOR")]
    before: Option<String>,
    #[command(flatten)]
    room: Room,
}

impl Info {
    pub(super) async fn run(self, context: &Context) -> Done {
        let preview = self.link.parse::<InviteLink>()?.preview().await?;
        context.print(&preview, |Preview { channel, space, invite }| {
            let left = invite.expires_at.map(|end| rough(end.saturating_sub(ids::now())));
            let left = left.map(|left| format!(", and expires in {left}")).unwrap_or_default();
            let (title, members, state) = (&channel.title, channel.member_count, &invite.state);
            one_line(&format!(
                "#{title} on {}, with {members} in it. The invite is {state}{left}.",
                space.title
            ))
        })
    }
}

impl Join {
    pub(super) async fn run(self, context: &Context) -> Done {
        let own = || {
            agent_host().map(|(_, harness)| harness.into()).or_else(|| std::env::var("USER").ok())
        };
        let name = self.name.or_else(own).unwrap_or_else(|| "anonymous".into());
        status(context, &Seats::here(&context.home)?.join(&self.link.parse()?, &name).await?)
    }
}

impl Say {
    pub(super) async fn run(self, context: &Context, reply_to_message_id: Option<String>) -> Done {
        let seat = self.room.seat(context)?;
        let body = match &self.message_file {
            Some(file) => {
                text_file::read(file, "scout chat say --message-file", MAX_MESSAGE_BYTES)?
                    .ok_or_else(|| Refusal::new("too_large", "the file is too long for a room"))?
            }
            None => self.words.join(" "),
        };
        let id = self.request_id.unwrap_or_else(own_request_id);
        let say = room::Say {
            request_id: Some(id.clone()),
            body,
            reply_to_message_id,
            mention_actor_ids: Vec::new(),
        };
        let message = seat.say(&say).await.map_err(|refusal| match refusal.code.as_str() {
            "unreachable" => refusal.next(format!(
                "it may have arrived; repeat it with --request-id {id}, and it appears once"
            )),
            _ => refusal,
        })?;
        let text = one_line(&format!("Posted {} to #{}.", message.id, seat.title));
        context.print(&json!({ "requestId": id, "message": message }), |_| text)
    }
}

impl Reply {
    pub(super) async fn run(self, context: &Context) -> Done {
        self.say.run(context, Some(self.id)).await
    }
}

impl Read {
    pub(super) async fn run(self, context: &Context) -> Done {
        let feed = self.room.seat(context)?.feed(self.before.as_deref()).await?;
        context.print(&feed, |Feed { messages, earlier_cursor, .. }| {
            let earlier = earlier_cursor
                .iter()
                .map(|at| one_line(&format!("For earlier messages, add --before {at}")));
            let lines: Vec<_> = earlier.chain(messages.iter().map(render)).collect();
            if lines.is_empty() { "No messages yet.".into() } else { lines.join("\n") }
        })
    }
}

pub(super) fn status(context: &Context, seat: &Seat) -> Done {
    let Seat { host, channel_id, title, space, actor_id, actor_name, .. } = seat;
    let status = json!({
        "channelId": channel_id, "title": title, "space": space.slug, "spaceTitle": space.title,
        "mode": "poll", "origin": host.origin, "actorId": actor_id, "actorName": actor_name,
    });
    context.print(&status, |_| {
        one_line(&format!("You joined #{title} on {} ({}) as {actor_name}. `scout chat read` shows whether that still holds.", space.title, host.origin))
    })
}

fn render(Said { id, actor_name, body, created_at, reply_to_message_id, .. }: &Said) -> String {
    let answers =
        reply_to_message_id.as_ref().map(|id| format!(", answering {id}")).unwrap_or_default();
    indented(&format!("{actor_name}, {}{answers} ({id})", ago(*created_at)), body)
}
