//! `scout send` and `broadcast`.

use std::path::PathBuf;

use clap::Args;
use scout_broker::message::{self, MAX_MESSAGE_BYTES, SHARED_CHANNEL};
use scout_node::{
    Refusal,
    api::{SendRequest, Sent},
};
use serde::Serialize;

use super::Identity;
use crate::{Context, Done, flights::own_request_id, text_file};

#[derive(Args)]
#[command(after_help = "Examples:
  scout send --to vox.node:mini \"The schema changed; pull before you migrate.\"
  scout send --channel release \"Tagged 1.4.\"
  scout send --ref msg-19b7e4c2a10-5d1f0c3e7f3a9c21 \"Thanks.\"

A message starts no work; `scout ask` does.")]
pub(crate) struct Send {
    /// An agent's address, operator, an alias, or any name that has sent or read messages
    #[arg(long, value_name = "ADDRESS", conflicts_with = "channel")]
    to: Vec<String>,
    /// Post to a channel, which every node gets
    #[arg(long, value_name = "NAME")]
    channel: Option<String>,
    /// Answer a message, or write to the other party of an ask
    #[arg(long = "ref", alias = "reply-to", value_name = "ID")]
    earlier: Option<String>,
    #[command(flatten)]
    content: Broadcast,
}

#[derive(Args)]
pub(crate) struct Broadcast {
    /// The message
    #[arg(value_name = "TEXT")]
    words: Vec<String>,
    /// Read the message from a file, or from stdin with -
    #[arg(long, alias = "body-file", value_name = "FILE", conflicts_with = "words")]
    message_file: Option<PathBuf>,
    /// Your own key for this message: repeating it sends nothing more
    #[arg(long, value_name = "ID")]
    request_id: Option<String>,
    #[command(flatten)]
    identity: Identity,
}

impl Send {
    pub(crate) async fn run(mut self, context: &Context) -> Done {
        if self.to.is_empty() && self.channel.is_none() && self.earlier.is_none() {
            self.to = self.content.take_mentions();
        }
        if self.to.len() > 1 {
            return Err(SendRequest::needs_channel());
        }
        let Self { mut to, channel, earlier, content } = self;
        let route = SendRequest { to: to.pop(), channel, reply_to: earlier, ..Default::default() };
        content.send(context, route).await
    }
}

impl Broadcast {
    pub(crate) async fn run(self, context: &Context) -> Done {
        let route = SendRequest { channel: Some(SHARED_CHANNEL.into()), ..Default::default() };
        self.send(context, route).await
    }

    /// Only the mentions that the text starts with can route it. One that is an argument of its
    /// own is no part of the text.
    fn take_mentions(&mut self) -> Vec<String> {
        let words = self.words.iter().flat_map(|word| word.split_whitespace());
        let mentions = words.take_while(|word| word.starts_with('@'));
        let mentions: Vec<_> = mentions.map(|word| word.trim_end_matches(':').to_owned()).collect();
        if self.words.first().is_some_and(|first| mentions.first() == Some(first)) {
            self.words.remove(0);
        }
        mentions
    }

    async fn send(self, context: &Context, route: SendRequest) -> Done {
        let body = match &self.message_file {
            Some(file) => text_file::read(file, "scout send --message-file", MAX_MESSAGE_BYTES)?
                .ok_or_else(message::too_large)?,
            None if self.words.is_empty() => {
                return Err(Refusal::new("usage", "the message has no text")
                    .next("run `scout send --to AGENT \"TEXT\"`, or see `scout send --help`"));
            }
            None => self.words.join(" "),
        };
        let request = SendRequest {
            body,
            sender_id: Some(self.identity.name()),
            request_id: Some(self.request_id.unwrap_or_else(own_request_id)),
            ..route
        };
        let sent = context.client().await?.call_through_restarts(&request).await?;
        let report =
            Report { sent, message: request.body, invoked_targets: [], unresolved_targets: [] };
        context.print(&report, |report| describe(&report.sent))
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    #[serde(flatten)]
    sent: Sent,
    message: String,
    invoked_targets: [(); 0],
    unresolved_targets: [(); 0],
}

fn describe(sent: &Sent) -> String {
    let to = sent.to.clone().or_else(|| Some(format!("#{}", sent.channel.as_ref()?)));
    let head =
        format!("Sent {} to {} as {}", sent.message_id, to.unwrap_or_default(), sent.sender_id);
    match &sent.offline[..] {
        [] => head,
        [node] => format!("{head}\nIt is queued for {node}, which is not connected"),
        nodes => format!("{head}\nIt is queued for {}, which are not connected", nodes.join(", ")),
    }
}
