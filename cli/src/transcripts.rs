//! `scout tail` with no ref: every session on this machine. It reads the transcripts itself, so it
//! needs no node and sees this shell's variables.

use std::{path::PathBuf, process::ExitCode, thread, time::Duration};

use clap::Args;
use scout_broker::ids;
use scout_broker::transcripts::{
    self, EventKind, Filter, Format, MAX_EVENTS, Tail, TranscriptEvent, Variables,
};
use scout_node::{Refusal, api::DEFAULT_EVENTS};

use crate::{
    Context, Done,
    agents::{Here, full_path},
    moment::Moment,
    output,
};

const LOOK_EVERY: Duration = Duration::from_millis(250);
const LINE_BYTES: usize = 200;

#[derive(Args)]
#[group(id = "observe", conflicts_with = "handle")]
pub(crate) struct Observe {
    /// Only these harnesses: claude, codex, opencode, pi
    #[arg(long, visible_alias = "harness", value_name = "HARNESS", value_delimiter = ',')]
    source: Vec<Format>,
    /// Only these kinds: user, assistant, tool, tool-result, system, other
    #[arg(long, value_delimiter = ',')]
    kind: Vec<EventKind>,
    /// Only the session whose id starts with this
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Only sessions in this project
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
    /// Only sessions in this folder or below it
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
    /// Only events that hold this text
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    query: Option<String>,
    /// How many past events to show first [default: 80]
    #[arg(long, short = 'n', value_parser = clap::value_parser!(u16).range(..=MAX_EVENTS as i64))]
    limit: Option<u16>,
    /// Only events after this, like 10m or 2027-01-31
    #[arg(long, value_name = "TIME")]
    since: Option<Moment>,
    /// Print the past events and stop
    #[arg(long)]
    once: bool,
    /// Print each event's whole text
    #[arg(long)]
    verbose: bool,
    /// Print JSON, with the harness's own record in each event
    #[arg(long)]
    raw: bool,
    /// OpenScout's flag for what is always done here
    #[arg(long, hide = true)]
    transcripts: bool,
}

impl Observe {
    pub(crate) fn run(self, context: &Context) -> Done {
        let cwd =
            self.cwd.map(|typed| full_path(&typed).map(|dir| dir.canonicalize().unwrap_or(dir)));
        let filter = Filter {
            sources: self.source,
            kinds: self.kind,
            session: self.session,
            project: self.project.map(Here::project_named).transpose()?,
            cwd: cwd.transpose().map_err(|e| Refusal::new("usage", format!("--cwd: {e}")))?,
            query: self.query,
            since: self.since.map_or(0, |since| since.0),
            raw: self.raw,
        };
        let show = |event: TranscriptEvent| match context.json || self.raw {
            true => output::json_line(&event),
            false => output::text(&line(&event, self.verbose)),
        };
        let roots = transcripts::roots(&context.home.config()?.broker.harnesses, &Variables::new());
        let limit = self.limit.map_or(DEFAULT_EVENTS, usize::from);
        let (mut tail, latest) = Tail::start(roots, filter, limit);
        if latest.is_empty() {
            output::note(if self.once { "No events" } else { "Waiting for events" });
        }
        latest.into_iter().for_each(show);
        loop {
            output::warnings(tail.take_problems());
            if self.once {
                return Ok(ExitCode::SUCCESS);
            }
            thread::sleep(LOOK_EVERY);
            tail.poll(show);
        }
    }
}

fn line(event: &TranscriptEvent, whole: bool) -> String {
    let seconds = event.at / 1000;
    let (day, today) = (Moment(event.at).day(), Moment(ids::now()).day());
    let day = if day == today { String::new() } else { day + "T" };
    let (hour, minute) = (seconds / 3600 % 24, seconds / 60 % 60);
    let time = format!("{day}{hour:02}:{minute:02}:{:02}Z", seconds % 60);
    let session: String = event.session_id.chars().take(13).collect();
    let (project, kind) = (event.project.as_deref().unwrap_or("-"), event.kind.name());
    let head = format!("{time} {:8} {session:13} {project} {kind:11}", event.source.name());
    let (head, text) = (output::one_line(&head), event.text.trim());
    if whole {
        // Indented, so that no line of it can pass for an event.
        return format!("{head} {}", text.replace('\n', "\n    "));
    }
    let start = &text[..text.floor_char_boundary(LINE_BYTES)];
    format!("{head} {}{}", output::one_line(start), if start.len() < text.len() { "…" } else { "" })
}
