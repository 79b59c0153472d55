//! A launchd agent in the user's login session, where harnesses can reach the keychain.

use std::path::{Path, PathBuf};

use super::{RESTART_SECONDS, STOP_SECONDS, Service, tool, user_id};

pub(super) fn place(user: &Path, tag: &str) -> (String, PathBuf) {
    let label = format!("scout.node.{tag}");
    let file = user.join(format!("Library/LaunchAgents/{label}.plist"));
    (label, file)
}

/// `AbandonProcessGroup` leaves supervisors alive. `Interactive` keeps agents from being throttled.
pub(super) fn agent(label: &str, program: &str, home: &str) -> String {
    let [program, home] = [program, home]
        .map(|text| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"));
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
  <key>Label</key><string>{label}</string>
  <key>ProgramArguments</key>
  <array><string>{program}</string><string>node</string><string>run</string><string>--service</string></array>
  <key>EnvironmentVariables</key><dict><key>OPENSCOUT_HOME</key><string>{home}</string></dict>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
  <key>ThrottleInterval</key><integer>{RESTART_SECONDS}</integer>
  <key>ExitTimeOut</key><integer>{STOP_SECONDS}</integer>
  <key>AbandonProcessGroup</key><true/>
  <key>ProcessType</key><string>Interactive</string>
</dict>
</plist>
"#
    )
}

pub(super) async fn answers() -> Result<(), String> {
    tool("launchctl", &["print", &domain()]).await.map(drop)
}

pub(super) async fn enable(label: &str) -> Result<(), String> {
    tool("launchctl", &["enable", &target(label)]).await.map(drop)
}

pub(super) async fn start(service: &Service) -> Result<(), String> {
    // This fails if the agent is loaded already, which is as good.
    let _ = tool("launchctl", &["bootstrap", &domain(), &service.file.to_string_lossy()]).await;
    tool("launchctl", &["kickstart", &target(&service.name)]).await.map(drop)
}

/// Unloads it until the next start or login, at which the file is read again.
pub(super) async fn stop(label: &str) -> Result<(), String> {
    tool("launchctl", &["bootout", &target(label)]).await.map(drop)
}

pub(super) async fn pid(label: &str) -> Option<i32> {
    let printed = tool("launchctl", &["print", &target(label)]).await.ok()?;
    printed.lines().find_map(|line| line.trim().strip_prefix("pid = ")?.parse().ok())
}

fn domain() -> String {
    format!("gui/{}", user_id())
}

fn target(label: &str) -> String {
    format!("{}/{label}", domain())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_path_stays_text_in_the_agent() {
        let agent = super::agent("scout.node.0", "/R&D <x>/scout", "/a b/100% $HOME");
        assert!(agent.contains("<string>/R&amp;D &lt;x&gt;/scout</string>"));
        assert!(agent.contains("<string>/a b/100% $HOME</string>"));
    }
}
