//! `scout inbox`, `channel` and `watch`.

use std::process::ExitCode;

use clap::Args;
use scout_broker::message::{SHARED_CHANNEL, channel_name};
use scout_node::{
    Client, Refusal,
    api::{
        ChannelsRequest, ConsumeRequest, MAX_WAIT, MarkReadRequest, MessagePage, MessageView,
        MessagesRequest,
    },
};

use super::{Identity, render};
use crate::{Context, Done, moment::Moment, output};

const DEFAULT_LATEST: u16 = 10;
const WATCHED_AT_ONCE: usize = 500;

#[derive(Args)]
struct Reading {
    /// How many of the newest to show [default: 10]
    #[arg(long, alias = "limit", value_name = "N", value_parser = clap::value_parser!(u16).range(1..=10_000))]
    latest: Option<u16>,
    /// Only those since this time, such as 2h or 2027-01-31
    #[arg(long, value_name = "TIME")]
    since: Option<Moment>,
    /// Only the unread, starting with the oldest
    #[arg(long)]
    unread: bool,
    /// Mark what is shown as read
    #[arg(long, alias = "clear")]
    mark_read: bool,
    #[command(flatten)]
    identity: Identity,
}

impl Reading {
    /// Prints the page, and returns it. JSON is newest first, and a terminal ends with the newest.
    async fn show(
        &self,
        context: &Context,
        client: &mut Client,
        place: MessagesRequest,
        none: &str,
    ) -> Result<MessagePage, Refusal> {
        let request = MessagesRequest {
            unread: self.unread,
            after: self.unread.then_some(0),
            reader: Some(self.identity.name()),
            since: self.since.map(|since| since.0),
            limit: Some(self.latest.unwrap_or(DEFAULT_LATEST).into()),
            ..place
        };
        let mut page = client.call(&request).await?;
        page.messages.sort_by_key(|message| std::cmp::Reverse(message.cursor));
        context.print(&page.messages, |messages| match messages.is_empty() {
            true => none.into(),
            false => messages.iter().rev().map(render).collect::<Vec<_>>().join("\n"),
        })?;
        if page.more {
            output::note("There are more; --latest N shows them.");
        }
        Ok(page)
    }
}

#[derive(Args)]
pub(crate) struct Inbox {
    #[command(flatten)]
    reading: Reading,
}

impl Inbox {
    pub(crate) async fn run(self, context: &Context) -> Done {
        let mut client = context.client().await?;
        let mailboxes = self.reading.identity.mailboxes();
        let unread = if self.reading.unread { "unread " } else { "" };
        let none = format!("No {unread}messages for {}", mailboxes[0]);
        let place = MessagesRequest { mailboxes, ..Default::default() };
        let page = self.reading.show(context, &mut client, place, &none).await?;
        if self.reading.mark_read {
            consume(&mut client, &page.messages).await?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(Args)]
#[command(after_help = "With no arguments at all, this is the channel server for Claude Code.")]
pub(crate) struct Channel {
    /// The channel [default: shared]
    name: Option<String>,
    /// List the channels
    #[arg(long, conflicts_with = "name")]
    list: bool,
    #[command(flatten)]
    reading: Reading,
}

impl Channel {
    pub(crate) async fn run(self, context: &Context) -> Done {
        if std::env::args_os().len() == 2 {
            return crate::mcp::serve_channel(context).await;
        }
        let mut client = context.client().await?;
        if self.list {
            return context.print(&client.call(&ChannelsRequest {}).await?, |names| {
                if names.is_empty() { "No channels yet".into() } else { names.join("\n") }
            });
        }
        let channel = channel_name(self.name.as_deref().unwrap_or(SHARED_CHANNEL))?;
        let unread = if self.reading.unread { "unread " } else { "" };
        let none = format!("No {unread}messages in #{channel}");
        let place = MessagesRequest { channel: Some(channel.clone()), ..Default::default() };
        let page = self.reading.show(context, &mut client, place, &none).await?;
        if self.reading.mark_read {
            let reader = Some(self.reading.identity.name());
            client.call(&MarkReadRequest { channel, reader, through: page.cursor }).await?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(Args)]
#[command(
    after_help = "With neither --channel nor --conversation, it follows #shared and your inbox."
)]
pub(crate) struct Watch {
    /// Follow this channel
    #[arg(long, value_name = "NAME", conflicts_with = "conversation")]
    channel: Option<String>,
    /// Follow this conversation
    #[arg(long, value_name = "ID")]
    conversation: Option<String>,
    /// Start at this time, such as 2h or 2027-01-31
    #[arg(long, value_name = "TIME")]
    since: Option<Moment>,
    /// End after this many messages
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    /// End after the first message
    #[arg(long, conflicts_with = "limit")]
    once: bool,
    /// Mark direct messages as read once they are printed
    #[arg(long)]
    mark_read: bool,
    #[command(flatten)]
    identity: Identity,
}

impl Watch {
    pub(crate) async fn run(self, context: &Context) -> Done {
        let mut client = context.client().await?;
        let Self { channel, conversation, .. } = self;
        let mut request = MessagesRequest { channel, conversation, ..Default::default() };
        if request.channel.is_none() && request.conversation.is_none() {
            request.channel = Some(SHARED_CHANNEL.into());
            request.mailboxes = self.identity.mailboxes();
        }
        let now = client.call(&MessagesRequest { limit: Some(0), ..request.clone() }).await?.cursor;
        request.after = Some(if self.since.is_some() { 0 } else { now });
        request.since = self.since.map(|since| since.0);
        request.wait_ms = MAX_WAIT.as_millis() as u64;
        output::note("Watching for messages; Ctrl-C ends it.");
        let mut left = if self.once { 1 } else { self.limit.map_or(usize::MAX, |n| n as usize) };
        while left > 0 {
            request.limit = Some(left.min(WATCHED_AT_ONCE));
            let page = client.call_through_restarts(&request).await?;
            for message in &page.messages {
                if context.json {
                    output::json_line(message)
                } else {
                    output::text(&render(message))
                }
            }
            if self.mark_read {
                consume(&mut client, &page.messages).await?;
            }
            left -= page.messages.len();
            (request.after, request.since) = (Some(page.cursor), None);
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn consume(client: &mut Client, messages: &[MessageView]) -> Result<(), Refusal> {
    let unread = messages.iter().filter(|message| message.unread);
    let ids: Vec<_> = unread.map(|message| message.id.clone()).collect();
    if !ids.is_empty() {
        client.call_through_restarts(&ConsumeRequest { ids }).await?;
    }
    Ok(())
}
