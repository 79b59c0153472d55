//! `scout latest`: messages and asks together.

use std::{cmp::Reverse, collections::HashSet};

use clap::Args;
use scout_node::api::{FlightView, FlightsRequest, MessageView, MessagesRequest};
use serde::Serialize;

use crate::{Context, Done, flights, messages, moment::Moment, output};

#[derive(Args)]
pub(crate) struct Latest {
    /// Leave out the asks
    #[arg(long)]
    messages: bool,
    /// Only this channel's messages
    #[arg(long, value_name = "NAME", group = "filter")]
    channel: Option<String>,
    /// Only this conversation's messages
    #[arg(long, value_name = "ID", group = "filter")]
    conversation: Option<String>,
    /// Only what this name sent or was sent
    #[arg(long, value_name = "NAME", group = "filter")]
    agent: Option<String>,
    /// Only what this name sent
    #[arg(long, value_name = "NAME", group = "filter")]
    actor: Option<String>,
    /// Only what began since this time, such as 2h or 2027-01-31
    #[arg(long, value_name = "TIME")]
    since: Option<Moment>,
    /// How many to show
    #[arg(long, default_value_t = 12, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    limit: u16,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Activity {
    Message(Box<MessageView>),
    Flight(Box<FlightView>),
}

impl Latest {
    pub(crate) async fn run(self, context: &Context) -> Done {
        let mut client = context.client().await?;
        let limit = Some(self.limit.into());
        let with_flights = !self.messages && self.channel.is_none() && self.conversation.is_none();
        let sender = self.actor.or(self.agent.clone());
        let request = MessagesRequest {
            recipient: self.agent.clone(),
            sender: sender.clone(),
            channel: self.channel,
            conversation: self.conversation,
            limit,
            ..Default::default()
        };
        let messages = client.call(&request).await?.messages;
        let mut all: Vec<_> = messages.into_iter().map(|m| Activity::Message(m.into())).collect();
        if with_flights {
            let sent = FlightsRequest { sender, limit, ..Default::default() };
            let mut flights = client.call(&sent).await?;
            if self.agent.is_some() {
                let taken = FlightsRequest { project: self.agent, limit, ..Default::default() };
                flights.extend(client.call(&taken).await?);
            }
            let mut seen = HashSet::new();
            flights.retain(|flight| seen.insert(flight.id.clone()));
            all.extend(flights.into_iter().map(|flight| Activity::Flight(flight.into())));
            all.sort_by_key(|activity| Reverse(activity.time()));
            all.truncate(self.limit.into());
        }
        all.retain(|activity| self.since.is_none_or(|since| activity.time() >= since.0));
        context.print(&all, |all| match all.is_empty() {
            true => "Nothing yet".into(),
            false => all.iter().rev().map(Activity::render).collect::<Vec<_>>().join("\n"),
        })
    }
}

impl Activity {
    fn time(&self) -> u64 {
        match self {
            Self::Message(message) => message.created_at,
            Self::Flight(flight) => flight.created_at,
        }
    }

    fn render(&self) -> String {
        match self {
            Self::Message(message) => messages::render(message),
            Self::Flight(flight) => {
                format!("{}\n  {}", flights::headline(flight), output::one_line(&flight.title))
            }
        }
    }
}
