//! The node as a unit of a real `systemd --user`, which the test starts in namespaces of its own.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use super::doctor::doctor;
use crate::{
    asks::GATED,
    support::{Background, Host, Run, is_running, wait_for, wait_until},
};

/// Every character that means something in a unit.
const AWKWARD: &str = r#"my 100%h $HOME ${X} "o'n\e" ; dir"#;
/// It gets a `/run` and a network of its own, so it can reach nothing of the machine's.
const MANAGER: &str = r#"echo $$ > "$0/cgroup.procs"; exec unshare --mount --net --cgroup sh -ec '
mount -t tmpfs none /run; mkdir -p /run/systemd/system; mount -t cgroup2 none /sys/fs/cgroup
exec /lib/systemd/systemd --user --log-target=console'"#;
/// Lingering belongs to the machine's own logind, so this stands in for it.
const LOGINCTL: &str = r#"case "$*" in
*enable-linger*) [ -e ~/may-linger ] && touch ~/lingers ;;
*) [ -e ~/lingers ] && echo yes ;;
esac"#;

struct Manager {
    process: Option<Background>,
    cgroup: PathBuf,
}

impl Manager {
    fn start(host: &Host) -> Self {
        let mut roots = ["/sys/fs/cgroup/unified", "/sys/fs/cgroup"].map(Path::new).into_iter();
        let root = roots.find(|root| root.join("cgroup.controllers").exists()).unwrap();
        let cgroup = root.join(host.path("").file_name().unwrap());
        fs::create_dir(&cgroup).expect("this test needs root");
        let _ = fs::remove_dir_all(host.path("run"));
        fs::create_dir(host.path("run")).unwrap();
        let mut command = host.program("sh");
        command.args(["-ec", MANAGER]).arg(&cgroup).env_remove("ANTHROPIC_API_KEY");
        command.env_remove("OPENSCOUT_HOME");
        let process = Background::start(command);
        let inside = format!("exec nsenter -m -t {} /usr/bin/systemctl \"$@\"", process.pid());
        let manager = Self { process: Some(process), cgroup };
        wait_until("systemd listens", || host.path("run/systemd/private").exists());
        host.script("systemctl", &inside);
        wait_until("systemd is up", || {
            systemctl(host, &["is-active", "default.target"]).code == Some(0)
        });
        manager
    }
}

impl Drop for Manager {
    /// Like a power cut.
    fn drop(&mut self) {
        fs::write(self.cgroup.join("cgroup.kill"), "1").unwrap();
        self.process.take();
        wait_until("its groups are gone", || {
            let mut find = Command::new("/usr/bin/find");
            find.env_clear().arg(&self.cgroup).args(["-type", "d", "-delete"]).output().unwrap();
            !self.cgroup.exists()
        });
    }
}

fn systemctl(host: &Host, args: &[&str]) -> Run {
    host.program(host.path("bin/systemctl")).arg("--user").args(args).output().unwrap().into()
}

fn host() -> Host {
    let mut host = Host::on_loopback("mini");
    host.set_env("XDG_RUNTIME_DIR", host.path("run").to_str().unwrap());
    host.script("loginctl", LOGINCTL);
    host.project("vox");
    host.harness("gated", GATED);
    host
}

/// The node's pid, once the manager runs it.
fn managed(host: &Host) -> u64 {
    wait_for("the service runs the node", || {
        let status = host.json(&["node", "status"]);
        status["pid"].as_u64().filter(|_| status["managed"] == true && status["healthy"] == true)
    })
}

fn units(host: &Host) -> Vec<PathBuf> {
    let files = fs::read_dir(host.path(".config/systemd/user")).into_iter().flatten();
    files.map(|file| file.unwrap().path()).filter(|file| file.is_file()).collect()
}

#[test]
fn with_no_manager_setup_runs_a_plain_process_and_says_so() {
    let host = host();
    host.script("systemctl", "echo 'Failed to connect to bus' >&2; exit 1");
    let said = host.scout(&["setup", "--source-root", "dev"]).ok();
    assert!(said.contains("plain background process") && said.contains("connect to bus"), "{said}");
    assert_eq!(said.matches("Next: scout ").count(), 1);
    let pid = host.node_pid();
    host.scout(&["node", "install"]).fails_with(&["no service manager answers", "next: "]);
    assert!(pid.is_some() && host.node_pid() == pid && !host.path(".config").exists());
}

#[test]
fn a_setup_whose_node_cannot_start_says_that_it_failed() {
    let host = host();
    host.write(super::STORE, [7; 8192]);
    let run = host.scout(&["setup", "--no-service", "--json"]).fails_with(&["not a database"]);
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&run.stdout).unwrap()["outcome"],
        "failed"
    );
}

#[test]
#[ignore = "needs root and systemd"]
fn the_service_brings_the_node_back_and_leaves_agents_running() {
    let mut host = host();
    host.harness("key", "echo $ANTHROPIC_API_KEY");
    host.set_env("ANTHROPIC_API_KEY", "dummy");
    let manager = Manager::start(&host);
    let report = host.json(&["setup", "--source-root", "dev", "--default-harness", "echo"]);
    assert!(report["warnings"][0].as_str().unwrap().contains("enable-linger"), "{report:#}");
    assert_eq!(doctor(&host, &[]).1, ["warning lingering"]);
    let (unit, first) = (report["service"]["name"].as_str().unwrap(), managed(&host));
    host.write("may-linger", "");
    assert!(host.scout(&["setup"]).ok().contains("It starts at boot"));
    assert_eq!(managed(&host), first);

    assert_eq!(host.scout(&["ask", "--to", "vox#key", "?"]).ok(), "dummy\n");
    assert!(!fs::read_to_string(&units(&host)[0]).unwrap().contains("dummy"));
    let saved = host.path(".openscout/node/environment.json").metadata().unwrap();
    assert_eq!(saved.permissions().mode() & 0o777, 0o600);

    let handle = host.ask(&["--to", "vox#gated", "once"]);
    host.reaches(&handle, "running");
    host.kill_node();
    let second = managed(&host);
    assert_eq!(host.json(&["node", "restart"])["managed"], true);
    assert!(!is_running(second));
    assert_eq!(host.json(&["node", "stop"])["stopped"], true);
    assert_eq!(systemctl(&host, &["is-active", unit]).stdout, "inactive\n");
    host.scout(&["who"]).ok();
    assert_eq!(host.json(&["node", "status"])["managed"], true);
    host.write("go", "");
    assert_eq!(host.ended(&handle)["output"], "done once\n");
    assert_eq!(host.read("runs"), "once\n");

    drop(manager);
    assert_eq!(host.node_pid(), None);
    let _manager = Manager::start(&host);
    managed(&host);
    assert!(host.scout(&["node", "logs"]).ok().matches("started").count() >= 5);

    host.scout(&["node", "uninstall"]).ok();
    host.scout(&["setup"]).ok();
    assert!(units(&host).is_empty() && host.node_pid().is_some());
    assert_ne!(systemctl(&host, &["is-enabled", unit]).code, Some(0));
    assert!(!host.path(".openscout/node/environment.json").exists());
}

#[test]
#[ignore = "needs root and systemd"]
fn each_home_has_its_own_unit_whatever_its_path() {
    let mut host = host();
    let _manager = Manager::start(&host);
    host.scout(&["setup"]).ok();
    let usual = managed(&host);

    let config = host.read(super::CONFIG);
    host.write(&format!("{AWKWARD}/home/config.toml"), config);
    host.set_env("OPENSCOUT_HOME", host.path(AWKWARD).join("home").to_str().unwrap());
    let link = host.path(AWKWARD).join("scout");
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_scout"), &link).unwrap();
    let path =
        format!("{}:{}:/usr/bin:/bin", host.path(AWKWARD).display(), host.path("bin").display());
    host.set_env("PATH", &path);
    let installed = host.json(&["node", "install"]);
    assert!(managed(&host) != usual && is_running(usual));
    let file = installed["file"].as_str().unwrap();
    assert_eq!(fs::read_to_string(file).unwrap().matches("100%%h").count(), 2);
    assert_eq!(units(&host).len(), 2);

    // The program has moved, so the unit cannot start. Commands work all the same.
    fs::remove_file(link).unwrap();
    assert_eq!(host.json(&["node", "restart"])["managed"], false);
    assert!(doctor(&host, &[]).1.contains(&"warning service_stale".into()));
    assert_eq!(doctor(&host, &["--fix"]).0["fixed"][0], "installed the service again");
    managed(&host);

    host.scout(&["backup", "copy"]).ok();
    host.scout(&["restore", "copy"]).ok();
    assert_eq!(host.json(&["node", "status"])["managed"], true);
    host.scout(&["node", "stop"]).ok();
    host.write(&format!("{AWKWARD}/home/config.toml"), "[wrokers]");
    host.scout(&["who"]).fails_with(&["config.toml is broken"]);
}
