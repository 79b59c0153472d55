//! `scout flight`: the verbs for one ask, with the flight itself as their JSON.

use std::process::ExitCode;

use clap::Subcommand;
use scout_node::{api::FlightRequest, config::Span};

use super::{Cancel, render, wait::Watch};
use crate::{Context, Done};

#[derive(Subcommand)]
pub(crate) enum Flight {
    /// Show an ask as it stands
    Get {
        /// A ref, or a flight, invocation or message id
        handle: String,
    },
    /// Wait for an ask to end, with the exit codes of `scout wait`
    Wait {
        /// A ref, or a flight, invocation or message id
        handle: String,
        /// How long to wait; the ask goes on after it
        #[arg(long, value_name = "TIME", default_value = "30")]
        timeout: Span,
    },
    /// The same as `scout cancel`
    Cancel(Cancel),
}

impl Flight {
    pub(crate) async fn run(self, context: &Context) -> Done {
        let (handle, timeout) = match self {
            Self::Get { handle } => (handle, None),
            Self::Wait { handle, timeout } => (handle, Some(timeout.0)),
            Self::Cancel(cancel) => return cancel.run(context).await,
        };
        let mut client = context.client().await?;
        let showing = timeout.is_none();
        let request = FlightRequest { handle, with_output: true, showing, ..Default::default() };
        let mut flight = client.call(&request).await?;
        if let Some(limit) = timeout {
            flight = Watch::new(context, client, false).until_end(flight, limit).await?;
        }
        let answer = flight.output.as_deref().unwrap_or_default();
        context.print(&flight, |flight| render::report(flight, answer))?;
        Ok(if showing || context.json { ExitCode::SUCCESS } else { render::exit_code(&flight) })
    }
}
