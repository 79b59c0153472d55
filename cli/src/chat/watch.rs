//! `scout chat watch`.

use std::{process::ExitCode, time::Duration};

use clap::Args;
use scout_node::{
    config::Span,
    room::{MAX_WAIT_SECONDS, Said},
};
use serde_json::json;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::Room;
use crate::{Context, Done, output};

/// OpenScout's code for a watch in which nothing arrived.
const NOTHING_ARRIVED: u8 = 2;
/// How far past `--for` a reply that is under way may come.
const GRACE: Duration = Duration::from_secs(3);

#[derive(Args)]
#[command(after_help = "It exits with 2 if nothing arrived.")]
pub(crate) struct Watch {
    /// End after this long
    #[arg(long = "for", value_name = "TIME", default_value = "10m")]
    time: Span,
    /// End as soon as others have said something, and leave out your own messages
    #[arg(long)]
    once: bool,
    /// Leave out the time of each message
    #[arg(long)]
    compact: bool,
    /// Start from now, and pass over what has not been seen
    #[arg(long)]
    reset_cursor: bool,
    #[command(flatten)]
    room: Room,
}

impl Watch {
    pub(super) async fn run(self, context: &Context) -> Done {
        let (seat, deadline) = (self.room.seat(context)?, Instant::now() + self.time.0);
        if self.reset_cursor {
            seat.save_cursor(&seat.feed(None).await?.next_cursor.unwrap_or_default())?;
        }
        let (mut cursor, mut arrived, mut outage) = (seat.cursor()?, false, None);
        loop {
            let asked_at = Instant::now();
            let left = deadline.saturating_duration_since(asked_at).as_secs_f64().ceil() as u64;
            let poll = timeout_at(deadline + GRACE, seat.poll(&cursor, left.min(MAX_WAIT_SECONDS)));
            let pause_ms =
                match poll.await.unwrap_or_else(|_| Err(seat.host.away("it does not answer"))) {
                    Ok(page) => {
                        let shown = page
                            .messages
                            .iter()
                            .filter(|said| !self.once || said.actor_id != seat.actor_id);
                        arrived |= shown.map(|said| self.print(said)).count() > 0;
                        // After printing, so that a watch which is killed repeats and never skips.
                        if page.next_cursor != cursor {
                            cursor = page.next_cursor;
                            seat.save_cursor(&cursor)?;
                        }
                        outage = None;
                        if self.once && arrived {
                            break;
                        }
                        match page.has_more || !page.messages.is_empty() {
                            true => 0,
                            false => page
                                .recommended_poll_interval_ms
                                .unwrap_or(3_000)
                                .clamp(1_000, 30_000),
                        }
                    }
                    Err(refusal) if ["unreachable", "rate_limited"].contains(&&*refusal.code) => {
                        if outage.replace(refusal.clone()).is_none() {
                            output::note(&format!("{refusal}; trying again"));
                        }
                        1_000
                    }
                    Err(refusal) => return Err(refusal),
                };
            sleep_until(deadline.min(asked_at + Duration::from_millis(pause_ms))).await;
            if Instant::now() >= deadline {
                break;
            }
        }
        // A room that cannot be reached is not one in which nothing was said.
        outage.map_or(Ok(ExitCode::from(if arrived { 0 } else { NOTHING_ARRIVED })), Err)
    }

    fn print(&self, said: &Said) {
        let mut line = json!(said);
        if let Some(fields) = line.as_object_mut().filter(|_| self.compact) {
            fields.remove("createdAt");
        }
        output::json_line(&line);
    }
}
