//! `scout node`.

use std::{
    fs::File,
    io::{Read, Seek, SeekFrom},
    process::ExitCode,
    time::Duration,
};

use clap::Subcommand;
use scout_node::{Client, Refusal, VERSION, api::HealthRequest, control, daemon};
use serde_json::json;

use crate::{Context, Done, output};

/// How far back `logs` looks for its lines.
const LOG_WINDOW_BYTES: u64 = 8 << 20;
const HEALTH_LIMIT: Duration = Duration::from_secs(5);

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run the node in the foreground
    Run {
        #[arg(long, hide = true)]
        detached: bool,
    },
    /// Start the node in the background
    Start,
    /// Stop the node; running agents go on
    Stop,
    /// Stop the node and start it again
    Restart,
    /// Say whether the node is running, without starting it
    Status,
    /// Print the end of the node's log
    Logs {
        /// How many lines
        #[arg(long, short = 'n', default_value_t = 100)]
        lines: usize,
    },
}

impl Command {
    pub(crate) async fn run(self, context: &Context) -> Done {
        let home = &context.home;
        match self {
            Self::Run { detached: true } => control::run_detached(home.clone()).await?,
            Self::Run { detached: false } => daemon::run(home.clone(), || {}).await?,
            Self::Start => {
                control::start(home).await?;
                return status(context).await;
            }
            Self::Stop => {
                let stopped = control::stop(home).await?;
                let said =
                    if stopped { "The node has stopped" } else { "The node was not running" };
                return context
                    .print(&json!({"running": false, "stopped": stopped}), |_| said.into());
            }
            Self::Restart => {
                // A node that works is not given up for one that cannot start.
                home.config()?;
                control::stop(home).await?;
                control::start(home).await?;
                return status(context).await;
            }
            Self::Status => return status(context).await,
            Self::Logs { lines } => return logs(context, lines),
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn status(context: &Context) -> Done {
    let home = &context.home;
    let health = match Client::connect_if_running(home).await? {
        Some(mut client) => {
            tokio::time::timeout(HEALTH_LIMIT, client.call(&HealthRequest {})).await.ok()
        }
        None => None,
    };
    let health = health.and_then(Result::ok);
    let pid = control::pid(home);
    let mut warnings = health.as_ref().map(|health| health.warnings.clone()).unwrap_or_default();
    if let Some(health) = health.as_ref().filter(|health| health.version != VERSION) {
        let old = &health.version;
        warnings.push(format!("the node is Scout {old}, not {VERSION}; run `scout node restart`"));
    }
    let text = match (&health, pid, home.check_set_up()) {
        (Some(health), ..) => format!(
            "Node {} is running (pid {}), with {} of {} online",
            health.node.name,
            health.pid,
            health.members_online,
            output::count(health.members, "peer"),
        ),
        (None, Some(pid), _) => {
            format!("The node is running (pid {pid}) but does not answer\nNext: scout node restart")
        }
        (None, None, Ok(())) => "The node is not running\nNext: scout node start".into(),
        (None, None, Err(refusal)) => refusal.sentence(),
    };
    let report = json!({
        "running": pid.is_some() || health.is_some(),
        "healthy": health.is_some(),
        "pid": pid,
        "node": health.as_ref().map(|health| &health.node),
        "version": health.as_ref().map(|health| &health.version),
        "home": home.dir(),
        "socket": home.socket(),
        "warnings": warnings,
    });
    warnings.iter().for_each(|warning| output::note(&format!("warning: {warning}")));
    context.print(&report, |_| text)
}

fn logs(context: &Context, count: usize) -> Done {
    let path = context.home.log_file();
    let read = || {
        let (mut file, mut bytes) = (File::open(&path)?, Vec::new());
        file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(LOG_WINDOW_BYTES)))?;
        file.read_to_end(&mut bytes).map(|_| bytes)
    };
    let bytes = read().map_err(|error| {
        Refusal::new("no_log", format!("cannot read {}: {error}", path.display()))
            .next("a node that `scout node start` starts writes it")
    })?;
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<_> = text.lines().collect();
    let lines = &lines[lines.len().saturating_sub(count)..];
    context.print(&json!({"path": path, "lines": lines}), |_| lines.join("\n"))
}
