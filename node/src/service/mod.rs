//! The node as a service of the user's own: a systemd user unit, or a launchd agent.

mod environment;
mod launchd;
mod systemd;

use std::{
    env, fs,
    os::unix::{ffi::OsStrExt, process::CommandExt},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use data_encoding::HEXLOWER;
pub use environment::Variables;
use ring::digest::{SHA256, digest};
use scout_mesh::private_file;
use serde::Serialize;
use tokio::{process::Command, time::timeout};

use crate::{Home, Refusal, control, home::file_error, program};

/// Longer than the manager waits for a node to stop.
const MANAGER_LIMIT: Duration = Duration::from_secs(20);
/// How soon the manager starts a node that died, and how long it lets one take to stop.
const RESTART_SECONDS: u32 = 2;
const STOP_SECONDS: u32 = 10;

/// The service of one home, whether or not it is installed.
#[derive(Clone, Debug, Serialize)]
pub struct Service {
    pub manager: Manager,
    pub name: String,
    pub file: PathBuf,
    #[serde(skip)]
    home: Home,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Manager {
    Systemd,
    Launchd,
}

/// What an install came to.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Installed {
    #[serde(flatten)]
    pub service: Service,
    /// The names of the shell's variables that were saved for harnesses.
    pub variables: Vec<String>,
    /// Whether it runs while the user is logged out.
    pub outlives_login: bool,
}

impl Service {
    pub fn of(home: &Home) -> Result<Self, Refusal> {
        let user = env::home_dir().ok_or_else(|| unavailable("HOME is not set"))?;
        // Even the usual home is named by its path: with another HOME it is another node.
        let path = home.dir().canonicalize().unwrap_or_else(|_| home.dir().to_owned());
        let tag = HEXLOWER.encode(&digest(&SHA256, path.as_os_str().as_bytes()).as_ref()[..4]);
        let (manager, (name, file)) = match cfg!(target_os = "macos") {
            true => (Manager::Launchd, launchd::place(&user, &tag)),
            false => (Manager::Systemd, systemd::place(&user, &tag)),
        };
        Ok(Self { manager, name, file, home: home.clone() })
    }

    /// Asks no manager, so it costs a home without a service nothing.
    pub fn installed(home: &Home) -> Option<Self> {
        Self::of(home).ok().filter(|service| service.file.exists())
    }

    /// Returns once the manager runs the node and the node answers. A service that is already as
    /// it should be is left running. If a new one cannot start, nothing of it remains.
    pub async fn install(self, variables: Variables) -> Result<Installed, Refusal> {
        self.home.check_set_up()?;
        self.home.config()?;
        self.check_manager().await?;
        let was_installed = self.file.exists();
        let result = self.put_in_place(variables).await;
        if result.is_err() && !was_installed {
            let _ = self.uninstall().await;
        }
        let variables = result?;
        let outlives_login = self.manager == Manager::Systemd && systemd::enable_lingering().await;
        Ok(Installed { service: self, variables, outlives_login })
    }

    /// Stops the node if the manager runs it. Its workers go on.
    pub async fn uninstall(&self) -> Result<(), Refusal> {
        self.stop().await;
        if self.manager == Manager::Systemd {
            systemd::disable(self).await;
        }
        environment::forget(&self.home);
        if self.file.exists() {
            fs::remove_file(&self.file).map_err(|e| file_error("remove", &self.file, e))?;
        }
        if self.manager == Manager::Systemd {
            let _ = systemd::reload().await;
        }
        Ok(())
    }

    pub(crate) async fn check_manager(&self) -> Result<(), Refusal> {
        match self.manager {
            Manager::Systemd => systemd::answers().await,
            Manager::Launchd => launchd::answers().await,
        }
        .map_err(|why| unavailable(&format!("no service manager answers ({why})")))
    }

    /// Whether the file runs this very program.
    pub fn is_current(&self) -> bool {
        self.definition().is_ok_and(|text| fs::read_to_string(&self.file).is_ok_and(|t| t == text))
    }

    pub async fn runs_the_node(&self) -> bool {
        self.pid().await.is_some_and(|pid| control::pid(&self.home) == Some(pid))
    }

    pub(crate) async fn is_enabled(&self) -> bool {
        self.manager == Manager::Launchd || systemd::is_enabled(&self.name).await
    }

    pub(crate) async fn outlives_login(&self) -> bool {
        self.manager == Manager::Systemd && systemd::lingers().await
    }

    /// What a service that stops at logout should be told, where that can be mended.
    pub fn lingering_advice(&self) -> Option<(&'static str, String)> {
        (self.manager == Manager::Systemd).then(|| {
            let cure = format!("run `sudo loginctl enable-linger {}`", user_id());
            ("the node runs only while you are logged in, because lingering is off", cure)
        })
    }

    pub(crate) async fn pid(&self) -> Option<i32> {
        match self.manager {
            Manager::Systemd => systemd::pid(&self.name).await,
            Manager::Launchd => launchd::pid(&self.name).await,
        }
    }

    pub(crate) async fn start(&self) -> Result<(), String> {
        match self.manager {
            Manager::Systemd => systemd::start(&self.name).await,
            Manager::Launchd => launchd::start(self).await,
        }
    }

    /// Also calls off a restart that the manager has planned.
    pub(crate) async fn stop(&self) {
        let _ = match self.manager {
            Manager::Systemd => systemd::stop(&self.name).await,
            Manager::Launchd => launchd::stop(&self.name).await,
        };
    }

    async fn put_in_place(&self, variables: Variables) -> Result<Vec<String>, Refusal> {
        let (names, new_variables) = environment::save(&self.home, variables)?;
        let changed = new_variables || !self.is_current();
        if changed {
            let text = self.definition()?;
            let write = || {
                self.file.parent().map_or(Ok(()), fs::create_dir_all)?;
                private_file::write(&self.file, text.as_bytes())
            };
            write().map_err(|e| unavailable(&format!("cannot write {:?}: {e}", self.file)))?;
        }
        match self.manager {
            Manager::Systemd => systemd::enable(&self.name).await,
            Manager::Launchd => launchd::enable(&self.name).await,
        }
        .map_err(|why| unavailable(&format!("the service was not accepted ({why})")))?;
        if changed || !self.runs_the_node().await {
            control::stop(&self.home).await?;
            control::start(&self.home).await?;
        }
        match self.runs_the_node().await {
            true => Ok(names),
            false => Err(unavailable("the service did not start the node")),
        }
    }

    fn definition(&self) -> Result<String, Refusal> {
        let program = program::lasting_path()
            .map_err(|error| unavailable(&format!("cannot find this program: {error}")))?;
        let (program, home) = (plain(&program)?, plain(self.home.dir())?);
        Ok(match self.manager {
            Manager::Systemd => systemd::unit(program, home),
            Manager::Launchd => launchd::agent(&self.name, program, home),
        })
    }
}

/// What the manager runs. It becomes the node, with the saved variables and the log. It returns
/// `Ok` where trying again would be of no use, since the manager retries any failure.
pub fn become_node(home: &Home) -> Result<(), Refusal> {
    let gone = home.check_set_up().is_err_and(|refusal| refusal.code == "not_set_up");
    if gone || control::pid(home).is_some() {
        return Ok(());
    }
    let mut node = control::node_command(home)?;
    let error = node.envs(environment::saved(home)).stdout(Stdio::null()).exec();
    Err(control::start_failed(&error))
}

fn plain(path: &Path) -> Result<&str, Refusal> {
    let text = path.to_str().filter(|text| !text.contains(char::is_control));
    text.ok_or_else(|| unavailable(&format!("a service cannot name the path {path:?}")))
}

fn unavailable(why: &str) -> Refusal {
    Refusal::new("service_unavailable", why)
        .next("run `scout node start` at login, or `scout node run` under a supervisor of your own")
}

fn user_id() -> u32 {
    rustix::process::getuid().as_raw()
}

/// What a manager's tool printed, or the first line of its complaint.
async fn tool(program: &str, arguments: &[&str]) -> Result<String, String> {
    let mut command = Command::new(program);
    let run = command.args(arguments).stdin(Stdio::null()).kill_on_drop(true).output();
    let output = match timeout(MANAGER_LIMIT, run).await {
        Ok(output) => output.map_err(|error| format!("{program}: {error}"))?,
        Err(_) => return Err(format!("{program} hangs")),
    };
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned());
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    let first = complaint.lines().next().map_or(output.status.to_string(), str::to_owned);
    Err(format!("{program}: {first}"))
}
