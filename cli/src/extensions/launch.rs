//! Running an extension.

use std::{
    env,
    ffi::OsString,
    io,
    os::unix::process::ExitStatusExt,
    path::Path,
    process::{ExitCode, Stdio},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use scout_node::{Home, Refusal};
use serde_json::json;
use tokio::{
    io::AsyncReadExt,
    process::{Child, Command},
    signal::unix::{SignalKind, signal},
    time::timeout,
};

use super::{
    manifest::{API, MAX_WORDS},
    shelf::{Installed, Shelf},
};
use crate::{Context, Done, output};

/// `EX_UNAVAILABLE`.
const UNAVAILABLE: u8 = 69;
const COMPLETE_LIMIT: Duration = Duration::from_millis(500);
const MAX_COMPLETE_BYTES: u64 = 16 << 10;
/// Without these, a worker's calls through an extension would pass for the user's.
const KEPT_VARIABLES: [&str; 2] = ["OPENSCOUT_WORKER", "OPENSCOUT_WORKER_HOME"];

pub(crate) async fn launch(verb: &str, arguments: &[OsString], context: &Context) -> Done {
    let options = arguments.iter().take_while(|argument| *argument != "--");
    let json = context.json || options.into_iter().any(|option| option == "--json");
    let found = Shelf::of(&context.home).find(verb);
    let why = match found.unwrap_or_else(|| Err(Refusal::new("missing", "it is not installed"))) {
        Ok(Installed { dir, manifest }) => {
            let program = dir.join(manifest.command.unwrap_or_default());
            match attend(command(&context.home, verb, &program, json).args(arguments)).await {
                Ok(code) => return Ok(code),
                Err(error) => Refusal::new(
                    "corrupt",
                    format!(
                        "cannot start {}, or what its #! line names: {error}",
                        program.display()
                    ),
                ),
            }
        }
        Err(why) => why,
    };
    if json {
        let report = json!({
            "schema": "scout.cli.command-unavailable/v1",
            "error": "command_unavailable",
            "command": verb,
            "reason": why.code,
        });
        output::note(&report.to_string());
    } else {
        let cure = if why.code == "tombstoned" { "install" } else { "update" };
        let message = format!("the extension {verb} cannot run: {}", why.message);
        let next = format!("run `scout extensions {cure} {verb} DIR`");
        output::refusal(&Refusal { message, ..why }.next(next));
    }
    Ok(ExitCode::from(UNAVAILABLE))
}

/// Only words that mean nothing to a shell, since they become part of its script.
pub(super) async fn words(home: &Home, verb: &str, installed: &Installed) -> Vec<String> {
    let mut words = installed.manifest.completion.clone().unwrap_or_default();
    if let Some(program) = &installed.manifest.complete {
        let printed = printed_by(command(home, verb, &installed.dir.join(program), false)).await;
        words.extend(printed.iter().flat_map(|text| text.split_whitespace()).map(Into::into));
    }
    words.retain(|word| word.chars().all(|c| c.is_alphanumeric() || "-_./+@=".contains(c)));
    words.truncate(MAX_WORDS);
    words
}

async fn printed_by(mut command: Command) -> Option<String> {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).process_group(0);
    let mut child = command.spawn().ok()?;
    let (mut text, mut stdout) = (String::new(), child.stdout.take()?.take(MAX_COMPLETE_BYTES + 1));
    let read = timeout(COMPLETE_LIMIT, stdout.read_to_string(&mut text)).await;
    let _ = kill_process_group(pid(&child)?, Signal::KILL);
    (read.ok()?.ok()? as u64 <= MAX_COMPLETE_BYTES).then_some(text)
}

fn command(home: &Home, verb: &str, program: &Path, json: bool) -> Command {
    let mut command = Command::new(program);
    for name in env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        let ours = name.starts_with("SCOUT_") || name.starts_with("OPENSCOUT_");
        if ours && !KEPT_VARIABLES.contains(&&*name) {
            command.env_remove(name);
        }
    }
    command
        .env("SCOUT_EXTENSION_API", API.to_string())
        .env("SCOUT_EXTENSION_NAME", verb)
        .env("SCOUT_CLI_VERSION", scout_node::VERSION)
        .env("SCOUT_OUTPUT", if json { "json" } else { "plain" })
        .env("OPENSCOUT_HOME", home.dir())
        .env("OPENSCOUT_BROKER_SOCKET_PATH", home.socket())
        .env("OPENSCOUT_BROKER_URL", format!("unix://{}", home.socket().display()))
        .envs(env::current_exe().map(|scout| ("OPENSCOUT_CLI_BIN", scout)));
    command
}

/// Runs it to its end. What the keyboard sends reaches it anyway; other signals are passed on.
async fn attend(command: &mut Command) -> io::Result<ExitCode> {
    let _ignored = (signal(SignalKind::interrupt())?, signal(SignalKind::quit())?);
    let (mut hangup, mut terminate) =
        (signal(SignalKind::hangup())?, signal(SignalKind::terminate())?);
    let mut child = command.spawn()?;
    loop {
        let passed_on = tokio::select! {
            status = child.wait() => {
                let status = status?;
                let code = status.code().or(status.signal().map(|signal| 128 + signal));
                return Ok(ExitCode::from(code.unwrap_or(1) as u8));
            }
            _ = hangup.recv() => Signal::HUP,
            _ = terminate.recv() => Signal::TERM,
        };
        if let Some(pid) = pid(&child) {
            let _ = kill_process(pid, passed_on);
        }
    }
}

fn pid(child: &Child) -> Option<Pid> {
    Pid::from_raw(child.id()? as i32)
}
