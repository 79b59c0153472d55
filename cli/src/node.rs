//! `scout node`.

use std::{process::ExitCode, time::Duration};

use clap::Subcommand;
use scout_node::{
    Client, Home, Refusal, VERSION,
    api::{Health, HealthRequest},
    control, daemon, log,
    service::{self, Installed, Service, Variables},
};
use serde_json::json;
use toml_edit::{Item, Table, value};

use crate::{Context, Done, output};

const HEALTH_LIMIT: Duration = Duration::from_secs(5);

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Run the node in the foreground
    Run {
        #[arg(long, hide = true)]
        detached: bool,
        #[arg(long, hide = true)]
        service: bool,
    },
    /// Start the node in the background
    Start,
    /// Stop the node; running agents go on
    Stop,
    /// Stop the node and start it again
    Restart,
    /// Run the node as a systemd user unit or a launchd agent, so that it survives a reboot
    Install,
    /// Remove that service; a running node goes on as a plain process
    Uninstall,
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
            Self::Run { service: true, .. } => service::become_node(home)?,
            Self::Run { detached: true, .. } => control::run_detached(home.clone()).await?,
            Self::Run { .. } => daemon::run(home.clone(), || {}).await?,
            Self::Start => {
                let is_new = control::pid(home).is_none();
                control::start(home).await?;
                return status(context, is_new).await;
            }
            Self::Stop => {
                let stopped = control::stop(home).await?;
                let said =
                    if stopped { "The node has stopped" } else { "The node was not running" };
                return context
                    .print(&json!({"running": false, "stopped": stopped}), |_| said.into());
            }
            Self::Restart => {
                control::restart(home).await?;
                return status(context, true).await;
            }
            Self::Install => return install(context).await,
            Self::Uninstall => return uninstall(context).await,
            Self::Status => return status(context, false).await,
            Self::Logs { lines } => {
                let lines = log::last_lines(home, lines)?;
                let report = json!({"path": home.log_file(), "lines": lines});
                return context.print(&report, |_| lines.join("\n"));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// `None` if no node answers in time. It starts none.
pub(crate) async fn health(home: &Home) -> Result<Option<(Client, Health)>, Refusal> {
    let Some(mut client) = Client::connect_if_running(home).await? else { return Ok(None) };
    let health = tokio::time::timeout(HEALTH_LIMIT, client.call(&HealthRequest {})).await;
    Ok(health.ok().and_then(Result::ok).map(|health| (client, health)))
}

/// What an install did, and a warning if the node will stop at logout.
pub(crate) fn describe(installed: &Installed) -> (String, Option<String>) {
    let Installed { service, variables, outlives_login } = installed;
    let when = if *outlives_login { "boot" } else { "login" };
    let mut said = format!("It starts at {when}, as {}", service.name);
    if !variables.is_empty() {
        said += &format!("\nSaved from your shell for its harnesses: {}", variables.join(", "));
    }
    let advice = service.lingering_advice().filter(|_| !outlives_login);
    (said, advice.map(|(message, cure)| format!("{message}; {cure}")))
}

/// Records the choice, so that a later `scout setup` respects it.
fn want_service(home: &Home, wanted: bool) -> Result<(), Refusal> {
    if home.config()?.service != wanted {
        home.edit_config(|document| {
            document.entry("node").or_insert(Item::Table(Table::new()))["service"] = value(wanted);
        })?;
    }
    Ok(())
}

async fn install(context: &Context) -> Done {
    let home = &context.home;
    home.refuse_worker()?;
    let installed = Service::of(home)?.install(Variables::Replace).await?;
    want_service(home, true)?;
    let (said, warning) = describe(&installed);
    output::warnings(warning);
    context.print(&installed, |_| format!("The node is running as a service\n{said}"))
}

async fn uninstall(context: &Context) -> Done {
    let home = &context.home;
    home.refuse_worker()?;
    let Some(service) = Service::installed(home) else {
        return context.print(&json!({"removed": null}), |_| "No service is installed".into());
    };
    let was_running = control::pid(home).is_some();
    service.uninstall().await?;
    if home.check_set_up().is_ok() {
        want_service(home, false)?;
    }
    if was_running {
        control::start(home).await?;
    }
    context.print(&json!({"removed": service}), |_| format!("Removed {}", service.file.display()))
}

async fn status(context: &Context, is_new: bool) -> Done {
    let home = &context.home;
    let health = health(home).await?.map(|(_, health)| health);
    let service = Service::installed(home);
    let managed = match &service {
        Some(service) => service.runs_the_node().await,
        None => false,
    };
    let pid = control::pid(home);
    let mut warnings = health.as_ref().map(|health| health.warnings.clone()).unwrap_or_default();
    if let Some(health) = health.as_ref().filter(|health| health.version != VERSION) {
        let old = &health.version;
        warnings.push(format!("the node is Scout {old}, not {VERSION}; run `scout node restart`"));
    }
    let mut text = match (&health, pid, home.check_set_up()) {
        (Some(Health { node, pid, members, members_online, .. }), ..) => {
            let peers = output::count(*members, "peer");
            let links = match is_new && members_online < members {
                // No link has had time to come up, so a count would say nothing.
                true => format!("and is connecting to {peers}\nNext: scout mesh status"),
                false => format!("with {members_online} of {peers} online"),
            };
            format!("Node {} is running (pid {pid}), {links}", node.name)
        }
        (None, Some(pid), _) => {
            format!("The node is running (pid {pid}) but does not answer\nNext: scout node restart")
        }
        (None, None, Ok(())) => "The node is not running\nNext: scout node start".into(),
        (None, None, Err(refusal)) => refusal.sentence(),
    };
    if let Some(Service { name, .. }) = service.as_ref().filter(|_| health.is_some()) {
        match managed {
            true => text += &format!("\nService: {name}"),
            false => warnings.push(format!("the node runs outside {name}; run `scout doctor`")),
        }
    }
    let report = json!({
        "running": pid.is_some() || health.is_some(),
        "healthy": health.is_some(),
        "pid": pid,
        "node": health.as_ref().map(|health| &health.node),
        "version": health.as_ref().map(|health| &health.version),
        "home": home.dir(),
        "socket": home.socket(),
        "service": service,
        "managed": managed,
        "warnings": warnings,
    });
    output::warnings(&warnings);
    context.print(&report, |_| text)
}
