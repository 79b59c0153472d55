//! `scout label`: the asks that share a label.

use std::process::ExitCode;

use clap::{Args, Subcommand};
use scout_node::{
    Refusal,
    api::{Event, EventsRequest, FlightView, FlightsRequest, Listing, MAX_WAIT, Payload},
};
use serde_json::json;

use super::{render, status};
use crate::{Context, Done, moment::Moment, output};

#[derive(Subcommand)]
pub(crate) enum Label {
    /// Show what is under way and what ended last
    Brief(Selection),
    /// List the asks in the order of their last change
    Feed(Selection),
    /// Print each change of state as it happens
    Watch {
        label: String,
        /// Start at this time, such as 2h or 2027-01-31
        #[arg(long, value_name = "TIME")]
        since: Option<Moment>,
        /// End after the first change
        #[arg(long)]
        once: bool,
    },
}

#[derive(Args)]
pub(crate) struct Selection {
    label: String,
    /// Only those that changed since this time, such as 2h or 2027-01-31
    #[arg(long, value_name = "TIME")]
    since: Option<Moment>,
    /// How many of the newest to show
    #[arg(long, default_value_t = 50, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    limit: u16,
}

impl Label {
    pub(crate) async fn run(self, context: &Context) -> Done {
        match self {
            Self::Brief(selection) => selection.brief(context).await,
            Self::Feed(selection) => selection.feed(context).await,
            Self::Watch { label, since, once } => watch(context, label, since, once).await,
        }
    }
}

impl Selection {
    async fn brief(self, context: &Context) -> Done {
        let mut recent = self.flights(context, Listing::All).await?;
        recent.retain(|flight| flight.state.is_final());
        let mut active = self.flights(context, Listing::Open).await?;
        active.retain(|flight| recent.iter().all(|ended| ended.id != flight.id));
        let report = json!({"label": self.label, "activeFlights": active, "recentFlights": recent});
        context.print(&report, |_| match (active.len(), recent.len()) {
            (0, 0) => self.none(),
            (open, ended) => {
                let table = status::table(active.iter().chain(&recent));
                format!("{}: {open} under way, {ended} ended\n{table}", self.label)
            }
        })
    }

    async fn feed(self, context: &Context) -> Done {
        let mut flights = self.flights(context, Listing::All).await?;
        flights.sort_by_key(|flight| flight.updated_at);
        let event = |flight: &FlightView| json!({"at": flight.updated_at, "kind": "flight.updated", "payload": {"flight": flight}});
        let report = json!({
            "label": self.label,
            "events": flights.iter().map(event).collect::<Vec<_>>(),
            "cursor": flights.last().map(|flight| flight.updated_at + 1),
        });
        context.print(&report, |_| match flights.is_empty() {
            true => self.none(),
            false => flights.iter().map(render::headline).collect::<Vec<_>>().join("\n"),
        })
    }

    async fn flights(
        &self,
        context: &Context,
        listing: Listing,
    ) -> Result<Vec<FlightView>, Refusal> {
        let (label, limit) = (Some(self.label.clone()), Some(self.limit.into()));
        let request = FlightsRequest { listing, label, limit, ..Default::default() };
        let mut flights = context.client().await?.call(&request).await?;
        flights.retain(|flight| self.since.is_none_or(|since| flight.updated_at >= since.0));
        Ok(flights)
    }

    fn none(&self) -> String {
        format!("No asks to list with the label {}; `scout ask --label` gives one", self.label)
    }
}

async fn watch(context: &Context, label: String, since: Option<Moment>, once: bool) -> Done {
    let mut client = context.client().await?;
    let start = EventsRequest { since: since.map(|s| s.0), limit: Some(0), ..Default::default() };
    let mut request = EventsRequest {
        after: Some(client.call(&start).await?.cursor),
        label: Some(label),
        wait_ms: MAX_WAIT.as_millis() as u64,
        ..Default::default()
    };
    output::note("Watching for changes; Ctrl-C ends it.");
    // Each event carries the flight as it stands, so several can say the same.
    let mut shown = std::collections::HashMap::new();
    loop {
        let page = client.call_through_restarts(&request).await?;
        request.after = Some(page.cursor);
        for event in &page.events {
            let Event { payload: Payload::Flight(flight), .. } = event else { continue };
            if shown.insert(flight.id.clone(), flight.summary.clone()).as_ref()
                == Some(&flight.summary)
            {
                continue;
            }
            if context.json {
                output::json_line(event)
            } else {
                output::text(&render::headline(flight))
            }
            if once {
                return Ok(ExitCode::SUCCESS);
            }
        }
    }
}
