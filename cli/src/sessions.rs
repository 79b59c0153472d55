//! `scout up`, `down`, `ps` and `restart`.

use clap::Args;
use scout_node::api::{
    DownRequest, RestartRequest, SessionView, SessionsRequest, UpRequest, Wishes,
};

use crate::{Context, Done, agents::Here, flights::RuntimeFlags, output};

#[derive(Args)]
pub(crate) struct Up {
    /// An agent on this node, a project's folder, or ref:REF to name that ask's session
    #[arg(value_name = "AGENT|DIR")]
    target: String,
    /// What `--to target:NAME` calls the session [default: the agent's name]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    runtime: RuntimeFlags,
    #[command(flatten)]
    here: Here,
}

impl Up {
    pub(crate) async fn run(self, context: &Context) -> Done {
        let typed = self.target.trim();
        let is_path =
            typed.starts_with(['.', '/', '~']) || typed.contains('/') && !typed.contains(':');
        let wishes = Wishes {
            to: (!is_path).then(|| typed.to_owned()),
            project_path: is_path.then(|| self.here.resolve(typed.as_ref())).transpose()?,
            ..self.runtime.wishes()
        };
        let session = context.client().await?.call(&UpRequest { wishes, name: self.name }).await?;
        context.print(&session, |session| {
            let (agent, harness, target) = (&session.agent_id, &session.harness, address(session));
            format!("{agent} is up on {harness}\nNext: scout ask --to {target} \"…\"")
        })
    }
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub(crate) struct Down {
    /// A session's name, session:ID or ref:REF, or an agent
    name: Option<String>,
    /// Every session on this node
    #[arg(long)]
    all: bool,
}

impl Down {
    pub(crate) async fn run(self, context: &Context) -> Done {
        let stopped = context.client().await?.call(&DownRequest { name: self.name }).await?;
        context.print(&stopped, |stopped| {
            format!("Stopped {}", output::count(stopped.len(), "session"))
        })
    }
}

pub(crate) async fn ps(context: &Context) -> Done {
    let processes = context.client().await?.call(&SessionsRequest {}).await?;
    context.print(&processes, |processes| {
        if processes.is_empty() {
            return "No session holds a process here".into();
        }
        let rows = processes.iter().map(|process| {
            [
                address(&process.session),
                process.session.agent_id.clone(),
                process.session.harness.clone(),
                process.state.clone(),
                process.binding_ref.clone().unwrap_or_default(),
                process.pid.to_string(),
            ]
        });
        output::table(["SESSION", "AGENT", "HARNESS", "STATE", "ASK", "PID"], rows)
    })
}

pub(crate) async fn restart(context: &Context) -> Done {
    let done = context.client().await?.call(&RestartRequest {}).await?;
    context.print(&done, |done| {
        let restarted = format!("Restarted {}", output::count(done.restarted.len(), "session"));
        match done.busy.len() {
            0 => restarted,
            busy => format!("{restarted}, and left {busy} in mid-turn; `scout ps` lists them"),
        }
    })
}

fn address(session: &SessionView) -> String {
    let by_id = || format!("session:{}", session.session_id);
    session.name.as_ref().map_or_else(by_id, |name| format!("target:{name}"))
}
