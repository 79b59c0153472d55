//! `scout prune`.

use std::time::Duration;

use clap::Args;
use scout_broker::code::size;
use scout_node::api::PruneRequest;

use crate::{
    Context, Done,
    output::{Spinner, count},
};

#[derive(Args)]
#[command(
    after_help = "Open asks, undelivered results and messages, and unread direct messages always stay."
)]
pub(crate) struct Prune {
    /// An age with its unit, such as 12h, 30d or 6months
    #[arg(long, value_name = "AGE", value_parser = age)]
    older_than: Duration,
    /// Say what would go, and delete nothing
    #[arg(long)]
    dry_run: bool,
}

impl Prune {
    pub(crate) async fn run(self, context: &Context) -> Done {
        let older_than_ms = self.older_than.as_millis().try_into().unwrap_or(u64::MAX);
        let request = PruneRequest { older_than_ms, dry_run: self.dry_run };
        let mut client = context.client().await?;
        let pruned = Spinner::new(!context.json).during("pruning", client.call(&request)).await?;
        let both = |flights: u64, messages: u64| {
            format!(
                "{} and {}",
                count(flights as usize, "ask"),
                count(messages as usize, "message")
            )
        };
        let mut report = serde_json::json!(pruned);
        report["dryRun"] = self.dry_run.into();
        context.print(&report, |_| {
            let verb = if self.dry_run { "Would delete" } else { "Deleted" };
            let (gone, bytes) = (both(pruned.flights, pruned.messages), size(pruned.bytes));
            let mut said = format!("{verb} {gone} ({bytes})");
            if pruned.kept_flights + pruned.kept_messages > 0 {
                let kept = both(pruned.kept_flights, pruned.kept_messages);
                said += &format!("\nStill open, undelivered or unread, and so kept: {kept}");
            }
            said
        })
    }
}

/// Stricter than other times: `30` read as seconds, or `6m` as minutes, would delete everything.
fn age(typed: &str) -> Result<Duration, String> {
    let text = typed.trim().to_ascii_lowercase();
    if text.split(|c: char| !c.is_ascii_alphabetic()).any(|unit| unit == "m") {
        return Err("m could be minutes or months; write it like 6min or 6months".into());
    }
    humantime::parse_duration(&text)
        .map_err(|_| "write a number and its unit, like 12h, 30d or 6months".into())
}
