//! `scout chat`. A guest's commands need no node, and never start one.

mod guest;
mod host;
mod watch;

use clap::{Args, Subcommand};
use scout_node::{
    Refusal,
    room::{Seat, Seats},
};

use crate::{Context, Done};

#[derive(Subcommand)]
pub(crate) enum Chat {
    /// Make a link by which people and agents with no node join a channel
    Invite(host::Invite),
    /// List your invites and their guests
    Invites,
    /// Put out a guest, an invite with its guests, or a whole room
    Revoke(host::Revoke),
    /// Show where an invite leads, without using it
    Info(guest::Info),
    /// Join a room. It needs no setup
    Join(guest::Join),
    /// Post to the room
    Say(guest::Say),
    /// Answer a message in the room
    Reply(guest::Reply),
    /// Print the room's latest messages
    Read(guest::Read),
    /// Print new messages as JSON lines, from where the last watch stopped
    Watch(watch::Watch),
    /// Show which room this folder and session are in
    Status(Room),
}

#[derive(Args)]
pub(crate) struct Room {
    /// The room's name or id [default: the one that you joined last]
    #[arg(long, value_name = "ROOM")]
    channel: Option<String>,
}

impl Chat {
    pub(crate) async fn run(self, context: &Context) -> Done {
        match self {
            Self::Invite(invite) => invite.run(context).await,
            Self::Invites => host::invites(context).await,
            Self::Revoke(revoke) => revoke.run(context).await,
            Self::Info(info) => info.run(context).await,
            Self::Join(join) => join.run(context).await,
            Self::Say(say) => say.run(context, None).await,
            Self::Reply(reply) => reply.run(context).await,
            Self::Read(read) => read.run(context).await,
            Self::Watch(watch) => watch.run(context).await,
            Self::Status(room) => guest::status(context, &room.seat(context)?),
        }
    }
}

impl Room {
    fn seat(&self, context: &Context) -> Result<Seat, Refusal> {
        Seats::here(&context.home)?.pick(self.channel.as_deref())
    }
}
