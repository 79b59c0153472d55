//! A flight's live output, read from its supervisor's spool on demand.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::Broker;
use crate::{FlightId, flight::State, ledger::Result, turn::Output};

/// Once there is something to return, more is awaited only this long.
const LINGER: Duration = Duration::from_millis(10);
const MAX_ITEMS: usize = 512;

#[derive(Debug, Default)]
pub struct LiveOutput {
    pub items: Vec<Output>,
    /// Where the next read starts.
    pub cursor: u64,
    /// The flight has ended and nothing follows these items.
    pub ended: bool,
}

impl Broker {
    /// The output after `cursor` of a flight that runs here, waiting up to `limit` for some.
    pub async fn output(&self, id: &FlightId, cursor: u64, limit: Duration) -> Result<LiveOutput> {
        let mut deadline = Instant::now() + limit.max(LINGER);
        let begun = |state| !matches!(state, State::Queued | State::Waking);
        let flight = self.wait(id, limit, |flight| begun(flight.status.state)).await?;
        let mut output = LiveOutput { cursor, ..LiveOutput::default() };
        if !begun(flight.status.state) {
            return Ok(output);
        }
        let mut follow =
            self.workers.follow(flight.job.session.as_str(), id.as_str(), cursor).await;
        while output.items.len() < MAX_ITEMS {
            match timeout_at(deadline, follow.next()).await {
                Ok(Some((cursor, item))) => {
                    output.cursor = cursor;
                    output.items.push(item);
                    deadline = deadline.min(Instant::now() + LINGER);
                }
                Ok(None) => {
                    let left = deadline.saturating_duration_since(Instant::now());
                    output.ended = !flight.is_open();
                    self.wait(id, left, |now| !now.is_open() || now.version > flight.version)
                        .await?;
                    break;
                }
                Err(_) => break,
            }
        }
        Ok(output)
    }
}
