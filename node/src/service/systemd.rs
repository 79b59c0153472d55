//! A systemd user unit.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use super::{RESTART_SECONDS, STOP_SECONDS, Service, tool, user_id};

pub(super) fn place(user: &Path, tag: &str) -> (String, PathBuf) {
    let chosen = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
    let name = format!("scout-{tag}.service");
    let file = chosen.unwrap_or_else(|| user.join(".config")).join("systemd/user").join(&name);
    (name, file)
}

/// The program is an argument of `sh` because systemd takes no quote or backslash in a command's
/// own name. `$` is expanded in arguments only, and `%` everywhere.
pub(super) fn unit(program: &str, home: &str) -> String {
    let program = quoted(program).replace('$', "$$");
    let home = quoted(&format!("OPENSCOUT_HOME={home}"));
    format!(
        "\
# Written by `scout node install`. Put changes of your own in a drop-in: `systemctl --user edit`.
[Unit]
Description=Scout node
StartLimitIntervalSec=0

[Service]
ExecStart=/bin/sh -c 'exec \"$$0\" node run --service' {program}
Environment={home}
Restart=on-failure
RestartSec={RESTART_SECONDS}
TimeoutStopSec={STOP_SECONDS}
# Running agents outlive the node, and the node outlives an agent that runs out of memory.
KillMode=process
OOMPolicy=continue

[Install]
WantedBy=default.target
"
    )
}

pub(super) async fn answers() -> Result<(), String> {
    systemctl(&["show", "--property=Version"]).await.map(drop)
}

pub(super) async fn reload() -> Result<(), String> {
    systemctl(&["daemon-reload"]).await.map(drop)
}

/// This reloads the manager too.
pub(super) async fn enable(name: &str) -> Result<(), String> {
    systemctl(&["enable", name]).await.map(drop)
}

/// The link is removed by hand where no manager answers.
pub(super) async fn disable(service: &Service) {
    if systemctl(&["disable", &service.name]).await.is_err() {
        let _ = fs::remove_file(
            service.file.with_file_name("default.target.wants").join(&service.name),
        );
    }
}

pub(super) async fn is_enabled(name: &str) -> bool {
    systemctl(&["is-enabled", name]).await.is_ok()
}

pub(super) async fn start(name: &str) -> Result<(), String> {
    systemctl(&["start", name]).await.map(drop)
}

pub(super) async fn stop(name: &str) -> Result<(), String> {
    systemctl(&["stop", name]).await.map(drop)
}

pub(super) async fn pid(name: &str) -> Option<i32> {
    let shown = systemctl(&["show", "--property=MainPID", "--value", name]).await.ok()?;
    shown.parse().ok().filter(|pid| *pid != 0)
}

/// Without lingering, the user's manager starts at login and ends every worker at logout.
pub(super) async fn enable_lingering() -> bool {
    let arguments = ["--no-ask-password", "enable-linger", &user_id().to_string()];
    lingers().await || tool("loginctl", &arguments).await.is_ok()
}

pub(super) async fn lingers() -> bool {
    let arguments = ["show-user", &user_id().to_string(), "--property=Linger", "--value"];
    tool("loginctl", &arguments).await.is_ok_and(|shown| shown == "yes")
}

async fn systemctl(arguments: &[&str]) -> Result<String, String> {
    tool("systemctl", &[&["--user"], arguments].concat()).await
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%"))
}
