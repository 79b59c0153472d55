//! `scout pair`.

use std::process::ExitCode;

use clap::{Args, Subcommand};
use scout_node::{
    Client, Refusal,
    api::{
        DeviceView, DevicesRequest, MAX_WAIT, PairRequest, PairingLink, PairingView,
        PairingsRequest, RevokeDeviceRequest, SettlePairingRequest,
    },
};

use tokio::signal::unix::{SignalKind, signal};

use super::qr;
use crate::{Context, Done, moment::ago, output, terminal};

const RISK: &str = "A browser cannot verify this gateway's own certificate. With control, someone who \
                    intercepts\nyour network could take over the page and run agents on your machines.";

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Pair {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    rights: Rights,
    /// Make a link for an app that pins the gateway's key. No browser opens it
    #[arg(long)]
    app: bool,
    /// The address by which the phone reaches this machine
    #[arg(long, value_name = "ADDRESS")]
    host: Option<String>,
}

#[derive(Args)]
struct Rights {
    /// Let it ask, send and approve, even if it cannot verify the certificate
    #[arg(long)]
    control: bool,
    /// Let it only read, deny and cancel
    #[arg(long, conflicts_with = "control")]
    no_control: bool,
}

#[derive(Subcommand)]
enum Command {
    /// List the paired devices
    List,
    /// Lock a device out, and end what it has open
    Revoke {
        /// Its name, or the start of its id
        #[arg(required_unless_present = "all")]
        device: Option<String>,
        /// Every device, and every link that is still open
        #[arg(long, conflicts_with = "device")]
        all: bool,
    },
    /// Confirm devices from another terminal or a script
    Requests {
        #[command(subcommand)]
        command: Option<Requests>,
    },
}

#[derive(Subcommand)]
enum Requests {
    /// List the devices that wait, with their codes (the default)
    List,
    /// Pair a device that waits
    Approve {
        /// The code that the device shows, or the request's id
        code: String,
        #[command(flatten)]
        rights: Rights,
    },
    /// Turn a device away
    Deny {
        /// The code that the device shows, or the request's id
        code: String,
    },
}

impl Rights {
    fn control(&self) -> Option<bool> {
        (self.control || self.no_control).then_some(self.control)
    }
}

impl Pair {
    pub(crate) async fn run(self, context: &Context) -> Done {
        let mut client = context.client().await?;
        match self.command {
            None => self.start(context, client).await,
            Some(Command::List) => {
                context.print(&client.call(&DevicesRequest {}).await?, |all| list(all))
            }
            Some(Command::Revoke { device, all }) => {
                let revoked = client.call(&RevokeDeviceRequest { device, all }).await?;
                context.print(&revoked, |revoked| match revoked.is_empty() {
                    true => "No device was paired, and no link is open now.".into(),
                    false => {
                        revoked.iter().map(|gone| format!("Revoked {}.\n", label(gone))).collect()
                    }
                })
            }
            Some(Command::Requests { command }) => {
                let (id, approve, control) = match command.unwrap_or(Requests::List) {
                    Requests::List => {
                        let waiting = client.call(&PairingsRequest::default()).await?;
                        return context.print(&waiting, |waiting| list_requests(waiting));
                    }
                    Requests::Approve { code, rights } => (code, true, rights.control()),
                    Requests::Deny { code } => (code, false, None),
                };
                let settled = client.call(&SettlePairingRequest { id, approve, control }).await?;
                context.print(&settled, |settled| {
                    settled.as_ref().map_or("The link no longer works.".into(), outcome)
                })
            }
        }
    }

    async fn start(self, context: &Context, mut client: Client) -> Done {
        let control = self.rights.control();
        let link = client.call(&PairRequest { control, app: self.app, host: self.host }).await?;
        if context.json {
            return context.print(&link, |_| String::new());
        }
        output::text(&instructions(&link, self.app));
        qr::draw(&link.url)?;
        // Below the code, which fills a small terminal.
        link.notes.iter().for_each(|note| output::text(note));
        if !terminal::is_attended() {
            output::text(
                "Then confirm with `scout pair requests approve CODE`, with the code that it shows.",
            );
            return Ok(ExitCode::SUCCESS);
        }
        // Before the user is told to wait, so that no Ctrl-C leaves the link open.
        let mut interrupt = signal(SignalKind::interrupt())
            .map_err(|error| Refusal::new("internal", error.to_string()))?;
        output::prompt("Waiting for the device; Ctrl-C takes the link back. ");
        let settled = tokio::select! {
            settled = confirm(context, &mut client, &link.id, control.is_none()) => settled?,
            _ = interrupt.recv() => {
                let deny = SettlePairingRequest { id: link.id, approve: false, control: None };
                context.client().await?.call(&deny).await?;
                output::note("\nThe link no longer works.");
                return Ok(ExitCode::from(130));
            }
        };
        output::text(&outcome(&settled));
        Ok(if settled.state == "approved" { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

/// Waits for a device, and for an answer here or from another terminal.
async fn confirm(
    context: &Context,
    client: &mut Client,
    id: &str,
    may_offer_control: bool,
) -> Result<PairingView, Refusal> {
    let request = wait(client, id, false).await?;
    let ask = async {
        let PairingView { device, code, address, verified, .. } = &request;
        output::note(&format!("\n\"{}\" at {address} wants to {}.", device.name, rights(device)));
        if device.control && !verified {
            output::note(RISK);
        }
        terminal::forget_typed();
        let approve = terminal::confirm(&format!("Does it show {code}?")).await;
        let mut control = None;
        if approve && !device.control && may_offer_control {
            output::note(RISK);
            control = Some(terminal::confirm("Let it ask and approve too?").await);
        }
        SettlePairingRequest { id: id.into(), approve, control }
    };
    let answer = tokio::select! {
        biased;
        settled = wait(client, id, true) => return settled,
        answer = ask => answer,
    };
    Ok(context.client().await?.call(&answer).await?.unwrap_or(request))
}

async fn wait(client: &mut Client, id: &str, settled: bool) -> Result<PairingView, Refusal> {
    let call =
        PairingsRequest { id: Some(id.into()), wait_ms: MAX_WAIT.as_millis() as u64, settled };
    loop {
        if let Some(request) = client.call_through_restarts(&call).await?.pop() {
            return Ok(request);
        }
    }
}

/// The code comes after it, so that it is what stays on a small screen.
fn instructions(link: &PairingLink, app: bool) -> String {
    let mut lines = Vec::new();
    if !link.trusted && !app {
        lines.push(
            "The browser will warn that it does not know the certificate; go on past that.".into(),
        );
    }
    if let Some(fingerprint) = link.fingerprint.as_ref().filter(|_| !link.trusted || app) {
        lines.push(format!("Fingerprint of the gateway's key (SHA-256):\n  {fingerprint}"));
    }
    lines.push(format!(
        "Scan the code, or open this link. It works once, for 5 minutes.\n  {}",
        link.url
    ));
    lines.join("\n")
}

fn outcome(PairingView { state, device, .. }: &PairingView) -> String {
    match state.as_str() {
        "approved" => format!("Paired {}. It may {}.", label(device), rights(device)),
        _ => format!("Denied {}.", label(device)),
    }
}

fn list(devices: &[DeviceView]) -> String {
    if devices.is_empty() {
        return "No device is paired. `scout pair` pairs one.".into();
    }
    let row = |d: &DeviceView| {
        [format!("{:.8}", d.id), d.name.clone(), rights(d).into(), d.via.clone(), ago(d.paired_at)]
    };
    output::table(["ID", "NAME", "MAY", "VIA", "PAIRED"], devices.iter().map(row))
}

fn list_requests(waiting: &[PairingView]) -> String {
    if waiting.is_empty() {
        return "No device waits.".into();
    }
    let row = |PairingView { code, device, address, .. }: &PairingView| {
        [code.clone(), device.name.clone(), address.clone(), rights(device).into()]
    };
    output::table(["CODE", "NAME", "FROM", "WOULD BE ABLE TO"], waiting.iter().map(row))
}

fn rights(device: &DeviceView) -> &'static str {
    if device.control { "read, ask and approve" } else { "read, deny and cancel" }
}

fn label(device: &DeviceView) -> String {
    format!("{} ({:.8})", device.name, device.id)
}
