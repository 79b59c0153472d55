//! `scout ask`.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
    time::Duration,
};

use clap::Args;
use scout_broker::{address::Target, ids, routing::Spread, turn::Permissions};
use scout_node::{
    Refusal,
    api::{Accepted, AskRequest, Call, FlightView, Wishes},
    config::Span,
};
use serde_json::json;

use super::{prompt, render, several, wait::Watch};
use crate::{Context, Done, agents::Here, output};

/// Under the 60 s that agents' shells and MCP clients allow a call.
const DEFAULT_WAIT: Duration = Duration::from_secs(30);

#[derive(Args)]
#[command(after_help = "Examples:
  scout ask --to vox.harness:codex.node:mini --notify \"Name the package manager.\"
  scout ask --project . --on mini \"Fix the failing test.\"
  scout ask --ref 7f3a9c21 \"And the test command?\"
  scout ask Opus high \"Review this folder.\"

Exit codes: 0 completed (or accepted, with --notify), 1 failed or cancelled, 124 still running.")]
pub(crate) struct Ask {
    /// The prompt. It may start with @AGENT, or with a profile or runtime and an effort
    #[arg(value_name = "TEXT")]
    words: Vec<String>,
    /// An agent's address, ref:REF, session:ID or target:NAME
    #[arg(long, value_name = "ADDRESS", group = "target")]
    to: Option<String>,
    /// Continue the session of an earlier ask
    #[arg(long = "ref", visible_alias = "continue", value_name = "REF", group = "target")]
    earlier: Option<String>,
    /// The project in this folder. With --on, its working tree goes to that node
    #[arg(long, value_name = "DIR", group = "target")]
    project: Option<PathBuf>,
    /// The node; `a,b` or `all` for an ask on each; or `any` for the best placed member
    #[arg(long, value_name = "NODE")]
    on: Option<String>,
    /// Work in a copy of the tree, as on another node, and bring the changes back
    #[arg(long)]
    worktree: bool,
    /// Send this new file although it looks like a secret; repeat it for several
    #[arg(long, value_name = "PATH")]
    include: Vec<PathBuf>,
    /// Read the prompt from a file, or from stdin with -
    #[arg(long, alias = "body-file", value_name = "FILE")]
    prompt_file: Option<PathBuf>,
    #[command(flatten)]
    runtime: RuntimeFlags,
    /// Return with the receipt and do not wait
    #[arg(long, alias = "no-wait", conflicts_with = "follow")]
    notify: bool,
    /// How long to wait for the answer; the ask goes on after it [default: 30s]
    #[arg(long, value_name = "TIME")]
    timeout: Option<Span>,
    /// Stream the text and tool calls while waiting
    #[arg(long)]
    follow: bool,
    /// Give up if its node cannot be reached within this time [default: 24h]
    #[arg(long, value_name = "TIME")]
    deliver_within: Option<Span>,
    /// Stop the run after this time
    #[arg(long, value_name = "TIME")]
    deadline: Option<Span>,
    /// Your own key for this ask: repeating it gives the same receipt, not a second run
    #[arg(long, value_name = "ID")]
    request_id: Option<String>,
    /// Group it with other asks; repeat it or use commas for several
    #[arg(long = "label", value_name = "LABEL")]
    labels: Vec<String>,
    /// The sender's name
    #[arg(long = "as", value_name = "NAME")]
    sender: Option<String>,
    #[command(flatten)]
    here: Here,
}

#[derive(Args)]
pub(crate) struct RuntimeFlags {
    /// claude, codex, or another from `scout runtimes`
    #[arg(long)]
    harness: Option<String>,
    /// A model that the harness offers
    #[arg(long)]
    model: Option<String>,
    /// How hard the model thinks, such as low or high
    #[arg(long, alias = "reasoning-effort")]
    effort: Option<String>,
    /// Harness, model and effort at once
    #[arg(long, value_name = "HARNESS[/MODEL[/EFFORT]]")]
    runtime: Option<String>,
    /// A named runtime: fable, opus, kimi, grok, or one from config.toml
    #[arg(long)]
    profile: Option<String>,
    /// What it may do unasked: read-only, ask, edit or full [default: ask]
    #[arg(long, value_name = "MODE")]
    permissions: Option<Permissions>,
}

impl RuntimeFlags {
    pub(crate) fn wishes(&self) -> Wishes {
        Wishes {
            harness: self.harness.clone(),
            model: self.model.clone(),
            effort: self.effort.clone(),
            runtime: self.runtime.clone(),
            profile: self.profile.clone(),
            permissions: self.permissions,
            ..Wishes::default()
        }
    }
}

impl Ask {
    pub(crate) async fn run(self, context: &Context) -> Done {
        let request = self.request(context)?;
        let is_several = match request.wishes.spread() {
            Spread::Named(nodes) => nodes.len() > 1,
            spread => spread == Spread::All,
        };
        if is_several && self.follow {
            return Err(several::cannot_follow());
        }
        let mut client = context.client().await?;
        let spinner = output::Spinner::new(!context.json && !request.wait().is_zero());
        let accepted = spinner.during("packing", client.call_through_restarts(&request)).await?;
        drop(request);
        if accepted.flight.permissions_unenforced {
            output::note("warning: this harness passes on what it asks, but may also act unasked");
        }
        let limit = self.timeout.map_or(DEFAULT_WAIT, |span| span.0);
        if !accepted.others.is_empty() {
            return self.see_to_several(context, accepted, limit).await;
        }
        if self.notify {
            let failed = !accepted.receipt.ok && !context.json;
            let report = with(&accepted, json!({"replyMode": "notify"}));
            context.print(&report, |_| render::receipt(&accepted.flight))?;
            return Ok(ExitCode::from(u8::from(failed)));
        }
        output::note(&render::asked(&accepted.flight));
        let mut watch = Watch::new(context, client, self.follow);
        let flight = watch.until_end(accepted.flight, limit).await?;
        if context.json {
            let text = render::answer_or_state(&flight);
            let extra = json!({"output": text, "timedOut": !flight.state.is_final()});
            watch.print_json(&with(&Accepted::new(flight, accepted.request_id), extra));
            return Ok(ExitCode::SUCCESS);
        }
        print_result(&flight, &watch);
        Ok(render::exit_code(&flight))
    }

    async fn see_to_several(&self, context: &Context, accepted: Accepted, limit: Duration) -> Done {
        let flights: Vec<_> =
            [&accepted.flight].into_iter().chain(&accepted.others).cloned().collect();
        if self.notify {
            let handles: Vec<_> = flights.iter().map(|flight| &*flight.binding_ref).collect();
            return context.print(&with(&accepted, json!({"replyMode": "notify"})), |_| {
                format!(
                    "{}\nFollow: scout wait {}",
                    render::asked_several(&flights),
                    handles.join(" ")
                )
            });
        }
        output::note(&render::asked_several(&flights));
        let mut flights = several::until_all_end(context, flights, limit).await?;
        if !context.json {
            return Ok(several::report(&flights));
        }
        let timed_out = flights.iter().any(|flight| !flight.state.is_final());
        let extra = json!({"output": render::answer_or_state(&flights[0]), "timedOut": timed_out});
        let first = Accepted::new(flights.remove(0), accepted.request_id);
        output::json(&with(&Accepted { others: flights, ..first }, extra));
        Ok(ExitCode::SUCCESS)
    }

    /// From here if it is there, as a shell completes it. Otherwise the node looks in the project.
    fn included(&self, typed: &Path, project: Option<&Path>) -> Result<PathBuf, Refusal> {
        let in_project = project.is_some_and(|project| project.join(typed).exists());
        let from_here = self.here.resolve(typed)?;
        Ok(if !in_project && from_here.exists() { from_here } else { typed.to_owned() })
    }

    fn request(&self, context: &Context) -> Result<AskRequest, Refusal> {
        let mut wishes = Wishes { on: self.on.clone(), ..self.runtime.wishes() };
        wishes.to = self.to.clone().or_else(|| self.earlier.as_deref().map(as_ref));
        let mut project = self.project.clone();
        if let Some(Ok(Target::Project(path))) = wishes.to.as_deref().map(str::parse) {
            (wishes.to, project) = (None, Some(path));
        }
        let mut words = &self.words[..];
        if wishes.to.is_none() {
            let file = self.prompt_file.is_some();
            words = prompt::take_lead(words, &mut wishes, project.is_some(), file, &context.home)?;
        }
        let Wishes { to, harness, runtime, profile, on, .. } = &wishes;
        let means_here = [harness, runtime, profile, on].iter().any(|wish| wish.is_some());
        if to.is_none() && (means_here || self.worktree) {
            project.get_or_insert(".".into());
        }
        wishes.project_path = project.map(|path| self.here.resolve(&path)).transpose()?;
        let milliseconds = |span: Span| span.0.as_millis() as u64;
        let include =
            self.include.iter().map(|it| self.included(it, wishes.project_path.as_deref()));
        Ok(AskRequest {
            include: include.collect::<Result<_, _>>()?,
            worktree: self.worktree,
            body: prompt::body(words, self.prompt_file.as_deref())?,
            wishes,
            sender_id: self.sender.clone().or_else(|| self.here.asker()),
            request_id: Some(self.request_id.clone().unwrap_or_else(own_request_id)),
            deliver_within_ms: self.deliver_within.map(milliseconds),
            deadline_ms: self.deadline.map(milliseconds),
            labels: self.labels.clone(),
        })
    }
}

/// With an id of its own, a call can be repeated when the node dies before it answers.
pub(crate) fn own_request_id() -> String {
    format!("req-{:x}-{:016x}", ids::now(), ids::random() as u64)
}

/// Stdout gets the answer alone, so that it can be piped.
fn print_result(flight: &FlightView, watch: &Watch) {
    if !flight.state.is_final() {
        flight.approvals.iter().for_each(|open| output::text(&render::request(flight, open)));
        return output::report(&render::pending(flight));
    }
    output::text(watch.unseen_answer(flight));
    render::code_notes(flight)
        .into_iter()
        .chain(render::denials(flight))
        .for_each(|line| output::note(&line));
    match flight.state.name() {
        "completed" => {}
        "cancelled" => output::note(&format!("error: {} was cancelled", flight.binding_ref)),
        _ => output::note(&format!("error: {}", flight.summary)),
    }
}

fn as_ref(typed: &str) -> String {
    match typed.parse() {
        Ok(Target::Ref(_)) => typed.to_owned(),
        _ => format!("ref:{}", typed.trim()),
    }
}

/// The receipt with more fields beside its own.
fn with(accepted: &Accepted, extra: serde_json::Value) -> impl serde::Serialize {
    #[derive(serde::Serialize)]
    struct Both<'a> {
        #[serde(flatten)]
        accepted: &'a Accepted,
        #[serde(flatten)]
        extra: serde_json::Value,
    }
    Both { accepted, extra }
}
