//! The commands that send and read messages.

mod read;
mod send;

use clap::Args;
pub(crate) use read::{Channel, Inbox, Watch};
use scout_broker::message::OPERATOR;
use scout_node::api::{Delivery, MessageView};
pub(crate) use send::{Broadcast, Send};

use crate::{
    agents::{Here, agent_host},
    moment::ago,
    output::one_line,
};

// Who sends or reads.
#[derive(Args)]
struct Identity {
    /// Your name [default: this folder's project, or else the user]
    #[arg(long = "as", value_name = "NAME")]
    sender: Option<String>,
    #[command(flatten)]
    here: Here,
}

impl Identity {
    fn name(&self) -> String {
        self.sender.clone().unwrap_or_else(|| self.here.sender())
    }

    /// A person is the operator in whichever folder they stand.
    fn mailboxes(&self) -> Vec<String> {
        let is_person =
            self.sender.is_none() && self.here.asker().is_none() && agent_host().is_none();
        [self.name()].into_iter().chain(is_person.then(|| OPERATOR.into())).collect()
    }
}

pub(crate) fn render(message: &MessageView) -> String {
    let to = match (&message.channel, &message.to) {
        (Some(channel), _) => format!("#{channel}"),
        (None, to) => to.clone().unwrap_or_default(),
    };
    let state = match message.delivery {
        _ if message.unread => ", unread".into(),
        Delivery::Queued => format!(", queued for {}", message.waiting_for.join(", ")),
        Delivery::Failed => format!(", failed: {}", message.error.as_deref().unwrap_or_default()),
        Delivery::Stored if message.channel.is_some() => String::new(),
        Delivery::Stored => ", stored and not yet read".into(),
        Delivery::Consumed => ", read".into(),
    };
    let (from, when, id) = (&message.from, ago(message.created_at), &message.id);
    indented(&format!("{from} → {to}, {when}{state} ({id})"), &message.body)
}

/// None of the body's lines can pass for another message.
pub(crate) fn indented(head: &str, body: &str) -> String {
    body.lines().fold(one_line(head), |text, line| text + "\n  " + line)
}
