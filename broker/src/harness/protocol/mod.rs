//! The agents' protocols, each reduced to the same trait.

mod acp;
mod claude;
mod codex;
mod edits;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod pi;
mod quota;
mod rpc;

use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::process::Command;

use super::{Failure, Kind, Launch, Request, distrust, environment, link::Link};
use crate::turn::{Approval, ApprovalKind, Decision, Observed, QuotaWindow, Reason};

/// What the model is told about a denial.
const DENIED: &str = "The user did not allow this. Do not try it another way.";

/// One agent's side of a conversation. Only the handshakes wait; the rest is driven by `hear`.
pub(super) trait Protocol: Send {
    /// Starts a conversation, or resumes exactly `launch.resume`.
    fn open<'a>(&'a mut self, link: &'a mut Link, launch: &'a Launch) -> Handshake<'a, Observed>;

    /// Instead of `open`: asks about the login and the models.
    fn offer<'a>(&'a mut self, link: &'a mut Link, launch: &'a Launch) -> Handshake<'a, Offer>;

    /// Instead of `open`: asks about the subscription's quota.
    fn quota<'a>(&'a mut self, _: &'a mut Link) -> Handshake<'a, Vec<QuotaWindow>> {
        Box::pin(async { Ok(Vec::new()) })
    }

    fn prompt(&mut self, link: &mut Link, prompt: String);

    /// Turns a message from the agent into events on `link`.
    fn hear(&mut self, link: &mut Link, message: Value);

    /// Permissions get `Allow`, questions get `Answer`, or the whole request gets `Deny`.
    fn reply(&mut self, link: &mut Link, request: Request, decisions: &[Decision]);

    fn interrupt(&mut self, link: &mut Link);
}

type Handshake<'a, T> = BoxFuture<'a, Result<T, Failure>>;
type Configure = fn(&Launch, &mut Command) -> Result<Box<dyn Protocol>, Failure>;
type Spawned = (Link, Box<dyn Protocol>);

#[derive(Default)]
pub(super) struct Offer {
    pub(super) logged_in: Option<bool>,
    pub(super) models: Vec<String>,
}

/// `None` for a harness that is not an agent.
pub(super) fn spawn(launch: &Launch) -> Result<Option<Spawned>, Failure> {
    let Some(configure) = adapter(launch.harness.kind) else { return Ok(None) };
    let mut command = environment::command(launch)?;
    if launch.distrusts_project {
        distrust::configure(launch, &mut command)?;
    }
    let protocol = configure(launch, &mut command)?;
    Ok(Some((Link::spawn(launch, command)?, protocol)))
}

fn adapter(kind: Kind) -> Option<Configure> {
    match kind {
        Kind::Claude => Some(claude::configure),
        Kind::Codex => Some(codex::configure),
        Kind::Pi => Some(pi::configure),
        Kind::Acp => Some(acp::configure),
        Kind::Command | Kind::Echo => None,
    }
}

pub(super) async fn offer(launch: &Launch) -> Result<Offer, Failure> {
    match spawn(launch)? {
        Some((mut link, mut protocol)) => protocol.offer(&mut link, launch).await,
        None => Ok(Offer::default()),
    }
}

pub(super) async fn quota(launch: &Launch) -> Result<Vec<QuotaWindow>, Failure> {
    match spawn(launch)? {
        Some((mut link, mut protocol)) => protocol.quota(&mut link).await,
        None => Ok(Vec::new()),
    }
}

fn permission(kind: ApprovalKind, title: &str, detail: String) -> Approval {
    Approval { id: String::new(), kind, title: title.to_owned(), detail, options: Vec::new() }
}

/// A tool's whole input, with each text on its own lines so that an edit can be read.
fn fields(input: &Value) -> String {
    let entries: Vec<(String, &Value)> = match input {
        Value::Object(map) => map.iter().map(|(key, value)| (key.clone(), value)).collect(),
        Value::Array(items) => (1..).map(|number: usize| number.to_string()).zip(items).collect(),
        Value::String(text) => return text.clone(),
        other => return other.to_string(),
    };
    let entry = |(key, value): (String, &Value)| match fields(value) {
        text if !text.contains('\n') => format!("{key}: {text}"),
        text => text.split('\n').fold(format!("{key}:"), |all, line| all + "\n  " + line),
    };
    entries.into_iter().map(entry).collect::<Vec<_>>().join("\n")
}

/// Refuses an effort that the harness does not list for this model, before any prompt is sent.
fn check_effort(launch: &Launch, model: &str, offered: &[String]) -> Result<(), Failure> {
    match &launch.effort {
        Some(effort) if !offered.is_empty() && !offered.contains(effort) => {
            let offered = offered.join(", ");
            let message = format!(
                "{model} does not take the effort {effort}; give --effort one of {offered}"
            );
            Err(Failure::new(Reason::Refused, message))
        }
        _ => Ok(()),
    }
}

fn question(text: &str, options: Vec<String>) -> Approval {
    Approval { options, ..permission(ApprovalKind::Question, text, text.to_owned()) }
}

/// Claude Code and Codex shape a list of questions alike.
fn questions(asked: &Value) -> Vec<Approval> {
    let one = |it: &Value| question(it["question"].text(), it["options"].each("label"));
    asked.items().iter().map(one).collect()
}

fn answers(decisions: &[Decision]) -> impl Iterator<Item = &str> {
    decisions.iter().filter_map(|decision| match decision {
        Decision::Answer(text) => Some(text.as_str()),
        Decision::Allow | Decision::Deny => None,
    })
}

fn retrying(status: Option<u64>, attempt: u64) -> String {
    match status {
        Some(429) => format!("rate limited, retry {attempt}"),
        Some(status) => format!("the provider answered {status}, retry {attempt}"),
        None => format!("cannot reach the provider, retry {attempt}"),
    }
}

/// For agents that pass on a provider's error only as text.
fn provider_failure(link: &Link, said: &str) -> Failure {
    let lower = said.to_lowercase();
    let signs = ["unauthorized", "authentication", "api key", "api-key"];
    if status_in(said) == Some(401) || signs.iter().any(|sign| lower.contains(sign)) {
        link.harness().logged_out(said)
    } else {
        link.harness().failed(format_args!("failed: {said}"))
    }
}

/// The first word of `said` that is an HTTP error status.
fn status_in(said: &str) -> Option<u64> {
    let words =
        said.split_whitespace().map(|it| it.trim_matches(|c: char| c.is_ascii_punctuation()));
    words.filter_map(|word| word.parse().ok()).find(|status| (400..600).contains(status))
}

/// Lenient reading. Agents add and drop fields between releases, and none of that may end a turn.
trait Json {
    fn text(&self) -> &str;
    fn string(&self) -> Option<String>;
    fn count(&self) -> u64;
    fn items(&self) -> &[Value];
    /// One text field of every item in a list.
    fn each(&self, field: &str) -> Vec<String>;
    /// Message content, which is a string or a list of blocks.
    fn content(&self) -> String;
}

impl Json for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn string(&self) -> Option<String> {
        self.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
    }

    fn count(&self) -> u64 {
        self.as_u64().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn each(&self, field: &str) -> Vec<String> {
        self.items().iter().filter_map(|item| item[field].string()).collect()
    }

    fn content(&self) -> String {
        self.string().unwrap_or_else(|| self.each("text").join("\n"))
    }
}

fn micro_usd(dollars: f64) -> u64 {
    (dollars * 1e6).round() as u64
}
