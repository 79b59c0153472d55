//! `scout mcp`: Scout's tools for coding agents, over stdio.

mod install;
mod live;
mod seat;
mod server;
mod tools;

use std::env;

use clap::{Args, Subcommand};

use self::seat::{Push, Seat};
use crate::{Context, Done, agents::Here};

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Mcp {
    #[command(subcommand)]
    command: Option<Command>,
    /// Push answers and messages to the client as notifications
    #[arg(long)]
    notifications: bool,
    #[command(flatten)]
    here: Here,
}

#[derive(Subcommand)]
enum Command {
    /// Add Scout's tools to a coding agent's config
    Install(install::Install),
}

impl Mcp {
    pub(crate) async fn run(self, context: &Context) -> Done {
        if let Some(Command::Install(install)) = self.command {
            return install.run(context);
        }
        let by_variable = env::var("OPENSCOUT_MCP_ENABLE_NOTIFICATIONS").is_ok_and(|it| it == "1");
        let push = (self.notifications || by_variable).then_some(Push::Notifications);
        server::serve(Seat::new(&context.home, &self.here, push)?, tools::ALL).await
    }
}

/// Bare `scout channel`: the server behind Claude Code's `--channels`.
pub(crate) async fn serve_channel(context: &Context) -> Done {
    let seat = Seat::new(&context.home, &Here::default(), Some(Push::Channel))?;
    server::serve(seat, tools::CHANNEL).await
}
