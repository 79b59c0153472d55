//! The process that reads transcripts for the node: a job on stdin, and lines of JSON on stdout.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    process::{self, ExitCode, Stdio},
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::{LatestEvents, Progress, Scope, failed, indexer};
use crate::{
    Refusal,
    transcripts::{Filter, Root, Tail},
};

/// The node holds a reply in memory, so older events are dropped past this.
const MAX_REPLY_BYTES: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
pub(super) enum Job {
    Index { dir: PathBuf, roots: Vec<Root>, scope: Scope },
    Forget { dir: PathBuf },
    Latest { roots: Vec<Root>, filter: Filter, limit: usize },
}

#[derive(Serialize, Deserialize)]
enum Report<T> {
    Progress(Progress),
    Done(Result<T, Refusal>),
}

pub(super) async fn run<T: DeserializeOwned>(
    program: &Path,
    job: &Job,
    mut progress: impl FnMut(Progress),
) -> Result<T, Refusal> {
    let mut command = tokio::process::Command::new(program);
    command.arg("read-transcripts").stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
    let mut child = command.spawn().map_err(failed)?;
    if let (Some(mut stdin), Some(stdout)) = (child.stdin.take(), child.stdout.take()) {
        stdin.write_all(&serde_json::to_vec(job).map_err(failed)?).await.map_err(failed)?;
        drop(stdin);
        let mut lines = BufReader::new(stdout).lines();
        while let Some(line) = lines.next_line().await.map_err(failed)? {
            match serde_json::from_str(&line).map_err(failed)? {
                Report::Progress(made) => progress(made),
                Report::Done(result) => return child.wait().await.map_err(failed).and(result),
            }
        }
    }
    Err(failed(format_args!("its process ended with {}", child.wait().await.map_err(failed)?)))
}

/// The helper's `main`.
pub fn help() -> ExitCode {
    match serde_json::from_reader(io::stdin().lock()) {
        Ok(Job::Index { dir, roots, scope }) => {
            let progress = |progress| report::<()>(&Report::Progress(progress));
            report(&Report::Done(indexer::index(&dir, &roots, &scope, &progress)));
        }
        Ok(Job::Forget { dir }) => report(&Report::Done(indexer::forget(&dir))),
        Ok(Job::Latest { roots, filter, limit }) => {
            let (mut tail, mut events) = Tail::start(roots, filter, limit);
            let mut bytes = 0;
            let too_old = events.iter().rposition(|event| {
                bytes += serde_json::to_vec(event).map_or(0, |json| json.len());
                bytes > MAX_REPLY_BYTES
            });
            events.drain(..too_old.map_or(0, |last| last + 1));
            report(&Report::Done(Ok(LatestEvents { events, problems: tail.take_problems() })));
        }
        Err(error) => {
            let refusal = failed(error).next("after an upgrade, run `scout node restart`");
            report::<()>(&Report::Done(Err(refusal)));
        }
    }
    ExitCode::SUCCESS
}

/// Ends the process if the node has gone.
fn report<T: Serialize>(report: &Report<T>) {
    let line = serde_json::to_string(report).unwrap_or_default();
    if writeln!(io::stdout(), "{line}").is_err() {
        process::exit(1);
    }
}
