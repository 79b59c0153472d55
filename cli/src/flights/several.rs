//! Waiting for several flights at once.

use std::{process::ExitCode, time::Duration};

use futures_util::{StreamExt, TryStreamExt, stream};
use scout_broker::flight::State;
use scout_node::{Refusal, api::FlightView};
use tokio::time::Instant;

use super::{render, wait::track};
use crate::{Context, output, output::Spinner};

/// Each holds a connection to the node.
const WATCHED_AT_ONCE: usize = 64;

/// The flights with their answers once all have ended, or as they stand after `limit`.
pub(super) async fn until_all_end(
    context: &Context,
    flights: Vec<FlightView>,
    limit: Duration,
) -> Result<Vec<FlightView>, Refusal> {
    let deadline = Instant::now() + limit;
    let watch = async |flight| {
        track(context, &mut context.client().await?, flight, deadline, false, Spinner::new(false))
            .await
    };
    stream::iter(flights).map(watch).buffered(WATCHED_AT_ONCE).try_collect().await
}

/// Prints each one's report. A flight that is still open counts for more than one that failed.
pub(super) fn report(flights: &[FlightView]) -> ExitCode {
    let report = |flight: &FlightView| {
        render::report(flight, flight.output.as_deref().unwrap_or_default().trim_end())
    };
    output::text(&flights.iter().map(report).collect::<Vec<_>>().join("\n\n"));
    let worst =
        flights.iter().max_by_key(|it| (!it.state.is_final(), it.state != State::Completed));
    worst.map_or(ExitCode::SUCCESS, render::exit_code)
}

pub(super) fn cannot_follow() -> Refusal {
    Refusal::new("usage", "--follow streams one ask, and these are several")
        .next("leave it out, and run `scout tail REF` for one of them")
}
