//! Starts and stops the node in the background, through its service where one is installed.

use std::{
    fmt::Display,
    fs::File,
    io::Write,
    os::unix::process::ExitStatusExt,
    process::{self, Stdio},
    time::Duration,
};

use rustix::process::{Flock, FlockType, Pid, Signal, fcntl_getlk, kill_process};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
    time::{Instant, sleep, timeout},
};

use crate::{Client, Home, Refusal, daemon, log, program, service::Service};

const START_LIMIT: Duration = Duration::from_secs(30);
/// A kill from outside says nothing of whether the next node can start, unless it keeps coming.
const MAX_KILLED_STARTS: u32 = 8;
/// A node that ignores SIGTERM for this long is killed, which loses nothing.
const STOP_LIMIT: Duration = Duration::from_secs(10);
/// How often the manager is asked whether a node that does not answer yet is still alive.
const SERVICE_CHECK: Duration = Duration::from_millis(250);

/// The process that holds the home's lock.
pub fn pid(home: &Home) -> Option<i32> {
    holder(home).map(Pid::as_raw_nonzero).map(i32::from)
}

/// Returns once a node answers in this home, whoever started it.
pub async fn start(home: &Home) -> Result<Client, Refusal> {
    home.check_set_up()?;
    let mut service = Service::installed(home);
    let (deadline, mut kills) = (Instant::now() + START_LIMIT, 0);
    while Instant::now() < deadline {
        if let Some(client) = Client::connect_if_running(home).await? {
            return Ok(client);
        }
        if holder(home).is_some() {
            // Another process is on its way up or down.
            sleep(Duration::from_millis(5)).await;
        } else if let Some(service) = service.take() {
            // If this fails, a plain process either works or tells us why no node can.
            start_service(home, &service).await;
        } else if let Ok(Err(refusal)) = timeout(START_LIMIT, spawn(home, &mut kills)).await
            && refusal.code != "already_running"
        {
            return Err(refusal);
        }
    }
    Err(Refusal::new("broker_unreachable", "the node is running but does not answer")
        .next("run `scout node restart`, and `scout node logs` to see why"))
}

/// Returns whether a node was running. Its workers go on.
pub async fn stop(home: &Home) -> Result<bool, Refusal> {
    let running = holder(home);
    if let Some(service) = Service::installed(home) {
        service.stop().await;
    }
    let Some(pid) = running else { return Ok(false) };
    if holder(home) != running {
        return Ok(true);
    }
    for signal in [Signal::TERM, Signal::KILL] {
        let sent = kill_process(pid, signal);
        let deadline = Instant::now() + if sent.is_ok() { STOP_LIMIT } else { Duration::ZERO };
        while holder(home) == Some(pid) && Instant::now() < deadline {
            sleep(Duration::from_millis(2)).await;
        }
        if holder(home) != Some(pid) {
            return Ok(true);
        }
    }
    let pid = pid.as_raw_nonzero();
    Err(Refusal::new("stop_failed", format!("the node (pid {pid}) cannot be stopped from here"))
        .next("run `scout node stop` as its user, outside any sandbox"))
}

/// A node that works is not given up for one that cannot start.
pub async fn restart(home: &Home) -> Result<Client, Refusal> {
    home.config()?;
    stop(home).await?;
    start(home).await
}

/// The body of the process that `start` spawns. Its one line on stdout says how the start went.
pub async fn run_detached(home: Home) -> Result<(), Refusal> {
    let _ = rustix::process::setsid();
    let report = |result: Result<(), &Refusal>| {
        let _ = writeln!(std::io::stdout(), "{}", serde_json::json!(result));
    };
    daemon::run(home, || report(Ok(()))).await.inspect_err(|refusal| report(Err(refusal)))
}

/// The node as a background process, with its log as stderr.
pub(crate) fn node_command(home: &Home) -> Result<process::Command, Refusal> {
    let mut node = process::Command::new(program::path().map_err(|e| start_failed(&e))?);
    // A node that fails before its log starts would otherwise fill it, one retry after another.
    log::rotate(&home.log_file());
    node.args(["node", "run", "--detached"])
        .env("OPENSCOUT_HOME", home.dir())
        .env_remove("OPENSCOUT_WORKER")
        .current_dir("/")
        .stdin(Stdio::null())
        .stderr(log::open(home)?);
    if home.worker().is_some() {
        // One harness's keys and addresses must not become those of all.
        for harness in home.config()?.broker.harnesses.values() {
            harness.env.keys().for_each(|name| _ = node.env_remove(name));
        }
    }
    Ok(node)
}

pub(crate) fn start_failed(why: &dyn Display) -> Refusal {
    Refusal::new("start_failed", format!("the node did not start: {why}"))
        .next("run `scout node logs`, or `scout node run` to watch it start")
}

/// Returns once the service's process has the home's lock, or has died.
async fn start_service(home: &Home, service: &Service) {
    let deadline = Instant::now() + START_LIMIT / 2;
    let mut is_alive = service.start().await.is_ok();
    let mut next_check = Instant::now() + SERVICE_CHECK;
    while is_alive && holder(home).is_none() && Instant::now() < deadline {
        sleep(Duration::from_millis(5)).await;
        if Instant::now() >= next_check {
            is_alive = service.pid().await.is_some();
            next_check = Instant::now() + SERVICE_CHECK;
        }
    }
}

/// Returns once the process is up or gone.
async fn spawn(home: &Home, kills: &mut u32) -> Result<(), Refusal> {
    // A pipe of the caller's that the node inherited would never reach its end.
    close_fds::set_fds_cloexec_threadsafe(3, &[]);
    let node = Command::from(node_command(home)?).stdout(Stdio::piped()).spawn();
    let mut node = node.map_err(|error| start_failed(&error))?;
    let mut line = String::new();
    if let Some(stdout) = node.stdout.take() {
        BufReader::new(stdout).read_line(&mut line).await.map_err(|error| start_failed(&error))?;
    }
    if let Ok(result) = serde_json::from_str(&line) {
        return result;
    }
    let exit = node.wait().await.map_err(|error| start_failed(&error))?;
    if exit.signal() != Some(Signal::KILL.as_raw()) || *kills == MAX_KILLED_STARTS {
        return Err(start_failed(&exit));
    }
    *kills += 1;
    Ok(())
}

/// Must not run in the node itself: closing the file would release its lock.
fn holder(home: &Home) -> Option<Pid> {
    let file = File::open(home.lock_file()).ok()?;
    fcntl_getlk(&file, &Flock::from(FlockType::WriteLock)).ok()??.pid
}
