//! `scout providers usage`.

use clap::{Args, Subcommand};
use scout_broker::ids;
use scout_node::api::{Grouping, QuotaView, Spending, UsageReport, UsageRequest, rough};

use crate::{
    Context, Done,
    moment::Moment,
    output::{self, count},
};

const UNKNOWN: &str = "unknown";

#[derive(Subcommand)]
pub(crate) enum Providers {
    /// Show the tokens, cost and quota that asks have used on every node
    Usage(Usage),
}

#[derive(Args)]
pub(crate) struct Usage {
    /// What tells rows apart: any of day, harness, model and node
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = grouping)]
    #[arg(default_value = "harness,model,node")]
    by: Vec<Grouping>,
    /// From the UTC day of this time, such as 7d or 2027-01-31 [default: the last 30 days]
    #[arg(long, value_name = "TIME")]
    since: Option<Moment>,
    /// Ask the harnesses for their quota now, which spends no tokens (the default)
    #[arg(long, conflicts_with = "cached")]
    refresh: bool,
    /// Show the quota that they last reported, and start none
    #[arg(long)]
    cached: bool,
}

impl Providers {
    pub(crate) async fn run(self, context: &Context) -> Done {
        let Self::Usage(Usage { by, since, cached, .. }) = self;
        let request = UsageRequest { since: since.map(|since| since.0), by, refresh: !cached };
        let report = context.client().await?.call_through_restarts(&request).await?;
        let missing = report.missing.iter();
        let missing = missing.map(|it| format!("{} is not counted: {}", it.node.name, it.reason));
        output::warnings(missing.chain(report.warnings.iter().cloned()));
        context.print(&report, |report| {
            format!("{}\n\n{}", spending(report, &request.by), quotas(&report.quotas))
        })
    }
}

fn grouping(typed: &str) -> Result<Grouping, String> {
    serde_json::from_value(typed.trim().to_lowercase().into())
        .map_err(|_| "use day, harness, model or node".into())
}

fn spending(report: &UsageReport, by: &[Grouping]) -> String {
    let absent: Vec<_> = report.missing.iter().map(|it| &*it.node.name).collect();
    let without =
        if absent.is_empty() { String::new() } else { format!(", without {}", absent.join(", ")) };
    let span = format!("since {} (UTC){without}", Moment(report.since).day());
    if report.rows.is_empty() {
        return format!("No ask has run {span}.");
    }
    let groupings = [Grouping::Day, Grouping::Harness, Grouping::Model, Grouping::Node];
    let wanted = |cells: [&str; 4]| {
        let cells = cells.into_iter().zip(groupings).filter(|(_, it)| by.contains(it));
        cells.map(|(cell, _)| cell.to_owned()).collect::<Vec<_>>()
    };
    let mut header = wanted(["DAY", "HARNESS", "MODEL", "NODE"]);
    let mut total = vec![String::new(); header.len()];
    total[0] = "total".into();
    header.extend(["RUNS", "INPUT", "CACHED", "OUTPUT", "COST"].map(Into::into));
    let rows = report.rows.iter().map(|row| {
        let group = [&row.group.day, &row.group.harness, &row.group.model, &row.group.node];
        (wanted(group.map(|part| part.as_deref().unwrap_or("-"))), &row.spending)
    });
    let rows = rows.chain([(total, &report.total)]);
    let rows = rows.map(|(group, spending)| group.into_iter().chain(figures(spending)));
    let mut text = format!("Asks that ran {span}:\n{}", output::table(header, rows));
    let Spending { runs_without_tokens, runs_without_cost, .. } = report.total;
    if figures(&report.total).iter().any(|figure| figure.ends_with('+')) {
        text += &format!(
            "\n+ marks a lower bound: {} reported no cost, and {runs_without_tokens} no tokens.",
            count(runs_without_cost as usize, "run")
        );
    }
    text
}

fn figures(it: &Spending) -> [String; 5] {
    let figure = |known: Option<String>, unreported: u64| {
        known.map_or(UNKNOWN.into(), |known| known + if unreported > 0 { "+" } else { "" })
    };
    let tokens = |tokens: Option<u64>| figure(tokens.map(thousands), it.runs_without_tokens);
    let dollars = |cost: f64| format!("${cost:.*}", if cost < 1.0 { 4 } else { 2 });
    [
        thousands(it.runs),
        tokens(it.input_tokens),
        tokens(it.cached_input_tokens),
        tokens(it.output_tokens),
        figure(it.cost_usd.map(dollars), it.runs_without_cost),
    ]
}

fn thousands(number: u64) -> String {
    match number / 1000 {
        0 => number.to_string(),
        above => format!("{},{:03}", thousands(above), number % 1000),
    }
}

fn quotas(quotas: &[QuotaView]) -> String {
    if quotas.is_empty() {
        return "No harness has reported a quota. Claude Code and Codex do on a subscription."
            .into();
    }
    let rows = quotas.iter().map(|quota| {
        let resets = quota.resets_at.map(|at| match at.checked_sub(ids::now()) {
            Some(left) => format!("in {}", rough(left)),
            None => "has reset".into(),
        });
        [
            quota.harness.clone(),
            quota.node.clone(),
            quota.window.replace('_', " "),
            quota.used_percent.map_or(UNKNOWN.into(), |used| format!("{used}%")),
            resets.unwrap_or(UNKNOWN.into()),
            format!("{} ago", rough(quota.age_ms)),
        ]
    });
    output::table(["HARNESS", "NODE", "QUOTA", "USED", "RESETS", "REPORTED"], rows)
}
