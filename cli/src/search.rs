//! `scout search`.

use std::{
    ffi::OsString,
    io::{self, IsTerminal},
    time::Duration,
};

use clap::{Args, Subcommand};
use scout_broker::{
    address::normalise,
    code::size,
    refusal::suggestion,
    search::{Contents, Coverage, Hit, Indexed, MAX_HITS, Progress, Query, Scope},
    transcripts::{self, Format},
};
use scout_node::{
    Refusal,
    api::{
        ByNode, OnNode, SearchIndexRequest, SearchProgressRequest, SearchRequest, SearchResults,
        SearchStatusRequest,
    },
};

use crate::{Context, Done, agents::Here, moment::ago, output};

const HOUR_MS: u64 = 60 * 60 * 1000;
const DEFAULT_INDEX_DAYS: u64 = 3;
const REDRAW_EVERY: Duration = Duration::from_millis(100);
const BAR_WIDTH: usize = 30;

#[derive(Args)]
pub(crate) struct Search {
    #[command(subcommand)]
    command: Command,
    /// Do it on this node, on several as a,b, or on all
    #[arg(long, global = true, value_name = "NODE|all")]
    on: Option<String>,
}

#[derive(Subcommand)]
enum Command {
    /// Add the last 3 days' sessions to the index, and update those that it has
    Index {
        #[command(flatten)]
        window: Window,
        /// Add every session, however old
        #[arg(long, conflicts_with_all = ["days", "hours"])]
        all: bool,
        /// Add only this harness's sessions: claude, codex, opencode or pi
        #[arg(long)]
        harness: Option<Format>,
        /// Add only this many of the newest sessions
        #[arg(long)]
        limit: Option<usize>,
        /// Throw the index away first
        #[arg(long)]
        force: bool,
        /// OpenScout's flag for what is always done here
        #[arg(long, hide = true, value_parser = ["sessions"])]
        source: Option<String>,
    },
    /// Show what the index holds
    Status,
    /// Find sessions by their words
    Query {
        /// Words that must all be in one message; put a phrase in double quotes
        #[arg(required = true, allow_negative_numbers = true)]
        text: Vec<OsString>,
        #[command(flatten)]
        window: Window,
        /// Only this harness's sessions
        #[arg(long)]
        harness: Option<String>,
        /// Only sessions in this project
        #[arg(long, value_name = "NAME")]
        project: Option<String>,
        /// How many sessions [default: 10]
        #[arg(long, short = 'n', value_parser = clap::value_parser!(u8).range(1..=MAX_HITS as i64))]
        limit: Option<u8>,
    },
}

#[derive(Args)]
struct Window {
    /// Only the last so many days
    #[arg(long, conflicts_with = "hours")]
    days: Option<u32>,
    /// Only the last so many hours
    #[arg(long)]
    hours: Option<u32>,
}

impl Search {
    pub(crate) async fn run(self, context: &Context) -> Done {
        let (mut client, on) = (context.client().await?, self.on);
        match self.command {
            Command::Index { window, all, harness, limit, force, source: _ } => {
                let usual = (!all).then_some(DEFAULT_INDEX_DAYS * 24 * HOUR_MS);
                let scope = Scope { within_ms: window.ms().or(usual), harness, limit, force };
                let request = SearchIndexRequest { scope, variables: transcripts::variables(), on };
                let done = tokio::select! {
                    done = client.call_through_restarts(&request) => done,
                    never = show_progress(context) => match never {},
                };
                output::status_line("");
                let done = done?;
                warn_of_missing(&done)?;
                output::warnings(done.nodes.iter().flat_map(|node| &node.value.problems));
                context.print(&done, |done| lines(&done.nodes, indexed))
            }
            Command::Status => {
                let status = client.call(&SearchStatusRequest { on }).await?;
                context.print(&status, |status| {
                    lines(&status.nodes, contents) + &lines(&status.missing, Refusal::sentence)
                })
            }
            Command::Query { text, window, harness, project, limit } => {
                let words: Vec<_> = text.iter().map(|word| word.to_string_lossy()).collect();
                let (text, limit) = (words.join(" "), limit.map(usize::from));
                let project = project.map(Here::project_named).transpose()?;
                if let Some(harness) = harness.as_deref().filter(|_| on.is_none()) {
                    check_harness(context, harness)?;
                }
                let query = Query { text, harness, project, within_ms: window.ms(), limit };
                let results = client.call(&SearchRequest { query, on }).await?;
                warn_of_missing(&results.searched)?;
                context.print(&results, found)
            }
        }
    }
}

/// A typo would otherwise pass for a search that found nothing.
fn check_harness(context: &Context, typed: &str) -> Result<(), Refusal> {
    let (name, known) = (normalise(typed), context.home.config()?.broker.harnesses);
    if known.contains_key(&name) {
        return Ok(());
    }
    let hint = suggestion(&name, known.keys().map(String::as_str));
    Err(Refusal::new("unknown_harness", format!("there is no harness {name}{hint}"))
        .next("give --harness one name from `scout runtimes`"))
}

impl Window {
    fn ms(&self) -> Option<u64> {
        let hours = self.days.map(|days| u64::from(days) * 24).or(self.hours.map(u64::from));
        hours.map(|hours| hours * HOUR_MS)
    }
}

/// Draws a bar for as long as it is polled, if there is a terminal to draw on.
async fn show_progress(context: &Context) -> std::convert::Infallible {
    if io::stderr().is_terminal()
        && let Ok(mut client) = context.client().await
    {
        while let Ok(progress) = client.call(&SearchProgressRequest {}).await {
            output::status_line(&progress.map_or_else(|| "Indexing".into(), bar));
            tokio::time::sleep(REDRAW_EVERY).await;
        }
    }
    std::future::pending().await
}

fn bar(Progress { done, total }: Progress) -> String {
    let percent = (done * 100).checked_div(total).map_or(100, |percent| percent.min(100)) as usize;
    let filled = "#".repeat(BAR_WIDTH * percent / 100);
    format!("Indexing [{filled:BAR_WIDTH$}] {percent:3}% of {}", size(total))
}

/// Names the nodes that gave nothing. It is an error if none gave anything.
fn warn_of_missing<T>(all: &ByNode<T>) -> Result<(), Refusal> {
    if let ([], [only]) = (&all.nodes[..], &all.missing[..]) {
        let message = format!("{}: {}", only.node.name, only.value.message);
        return Err(Refusal { message, ..only.value.clone() });
    }
    output::warnings(lines(&all.missing, Refusal::sentence).lines());
    match all.nodes.is_empty() {
        true => Err(Refusal::new("unavailable", "no node could do it")),
        false => Ok(()),
    }
}

fn lines<T>(nodes: &[OnNode<T>], say: impl Fn(&T) -> String) -> String {
    let line = |on: &OnNode<T>| output::one_line(&format!("{}: {}", on.node.name, say(&on.value)));
    nodes.iter().map(|node| line(node) + "\n").collect()
}

fn indexed(done: &Indexed) -> String {
    format!(
        "{}indexed {} and {}; {} unchanged, {} removed{}",
        if done.rebuilt { "the index was damaged or outdated, so it was rebuilt; " } else { "" },
        output::count(done.indexed, "transcript"),
        output::count(done.asks, "ask"),
        done.unchanged,
        done.removed,
        left_out(done.left_out),
    )
}

fn contents(contents: &Contents) -> String {
    let each =
        contents.transcripts.iter().map(|(harness, count)| format!("{count} of {harness}, "));
    format!(
        "{}, {}{}, {}; {}{}",
        output::count(contents.transcripts.values().sum(), "transcript"),
        each.collect::<String>(),
        output::count(contents.asks, "ask"),
        size(contents.bytes),
        freshness(contents.indexed_at),
        left_out(contents.left_out),
    )
}

fn found(results: &SearchResults) -> String {
    let hits: Vec<_> = results.hits.iter().map(hit).collect();
    let hits = if hits.is_empty() { "No matches\n".into() } else { hits.join("\n") };
    format!("{hits}\n{}", lines(&results.searched.nodes, coverage))
}

fn hit(OnNode { node, local, value: hit }: &OnNode<Hit>) -> String {
    let (project, kind) = (hit.project.as_deref().unwrap_or("-"), hit.kind.name());
    let there = if *local { String::new() } else { format!(" on {}", node.name) };
    let mut lines = vec![
        format!("{project}, {}{there}, {}", hit.harness, ago(hit.at)),
        format!("  {kind}: {}", hit.snippet),
    ];
    let prompt = if *local { "" } else { &node.name };
    lines.extend(hit.resume.iter().map(|resume| format!("  {prompt}$ {resume}")));
    lines.iter().map(|line| output::one_line(line) + "\n").collect()
}

fn coverage(coverage: &Coverage) -> String {
    format!(
        "{}{}{}{}",
        freshness(coverage.indexed_at),
        if coverage.newest_only { "; only the newest of many matches were ranked" } else { "" },
        if coverage.shortened { "; only the query's first 64 words were used" } else { "" },
        left_out(coverage.left_out),
    )
}

fn freshness(indexed_at: Option<u64>) -> String {
    let unfinished = || "indexing is under way or was cut short".into();
    indexed_at.map_or_else(unfinished, |at| format!("indexed {}", ago(at)))
}

fn left_out(count: usize) -> String {
    match count {
        0 => String::new(),
        _ => format!("; {count} left out, which `scout search index --all` adds"),
    }
}
