//! `scout mesh discover`, `ping` and `doctor`.

use std::process::ExitCode;

use clap::Args;
use scout_node::{
    api::{DiscoverRequest, Finding, MeshDoctorRequest, PingRequest, Severity},
    config::Span,
};

use super::status::nearby_table;
use crate::{Context, Done, output};

#[derive(Args)]
pub(super) struct Discover {
    /// How long to listen, up to a minute
    #[arg(long, value_name = "TIME", default_value = "3s")]
    timeout: Span,
}

impl Discover {
    pub(super) async fn run(self, context: &Context) -> Done {
        let request = DiscoverRequest { listen_ms: self.timeout.0.as_millis() as u64 };
        let found = context.client().await?.call(&request).await?;
        context.print(&found, |found| match &found.nearby[..] {
            [] => "No unpaired node was heard. A node stays silent until `scout mesh invite`, `join` or `discover` is run on it.".into(),
            nearby => nearby_table(nearby),
        })
    }
}

#[derive(Args)]
pub(super) struct Ping {
    /// A member's name or the start of its id [default: every member]
    node: Option<String>,
}

impl Ping {
    pub(super) async fn run(self, context: &Context) -> Done {
        let pongs = context.client().await?.call(&PingRequest { node: self.node }).await?;
        context.print(&pongs, |pongs| pongs.iter().map(|pong| render(&pong.finding)).collect())?;
        Ok(exit_code(pongs.iter().all(|pong| pong.rtt_ms.is_some())))
    }
}

pub(super) async fn doctor(context: &Context) -> Done {
    let diagnosis = context.client().await?.call(&MeshDoctorRequest {}).await?;
    context.print(&diagnosis, |diagnosis| diagnosis.findings.iter().map(render).collect())?;
    Ok(exit_code(diagnosis.ok))
}

pub(crate) fn render(finding: &Finding) -> String {
    let mark = match finding.severity {
        Severity::Ok => "ok",
        Severity::Warning => "warn",
        Severity::Failure => "FAIL",
    };
    let next =
        finding.next.as_ref().map(|next| format!("      next: {}\n", output::one_line(next)));
    format!("{mark:<6}{}\n{}", output::one_line(&finding.message), next.unwrap_or_default())
}

fn exit_code(ok: bool) -> ExitCode {
    if ok { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
