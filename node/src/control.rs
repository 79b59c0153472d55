//! Starts and stops the node as a background process.

use std::{
    env,
    fs::{self, File, OpenOptions},
    io::Write,
    os::unix::fs::OpenOptionsExt,
    process::Stdio,
    time::Duration,
};

use rustix::process::{Flock, FlockType, Pid, Signal, fcntl_getlk, kill_process};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
    time::{Instant, sleep, timeout},
};

use crate::{Client, Home, Refusal, daemon, home::file_error};

const START_LIMIT: Duration = Duration::from_secs(30);
/// A node that ignores SIGTERM for this long is killed, which loses nothing.
const STOP_LIMIT: Duration = Duration::from_secs(10);
const MAX_LOG_BYTES: u64 = 8 << 20;

/// The process that holds the home's lock.
pub fn pid(home: &Home) -> Option<i32> {
    holder(home).map(Pid::as_raw_nonzero).map(i32::from)
}

/// Returns once a node answers in this home, whoever started it.
pub async fn start(home: &Home) -> Result<Client, Refusal> {
    home.check_set_up()?;
    let deadline = Instant::now() + START_LIMIT;
    while Instant::now() < deadline {
        if let Some(client) = Client::connect_if_running(home).await? {
            return Ok(client);
        }
        match holder(home) {
            // Another process is on its way up or down.
            Some(_) => sleep(Duration::from_millis(5)).await,
            None => match timeout(START_LIMIT, spawn(home)).await {
                Ok(Err(refusal)) if refusal.code != "already_running" => return Err(refusal),
                _ => {}
            },
        }
    }
    Err(Refusal::new("broker_unreachable", "the node is running but does not answer")
        .next("run `scout node restart`, and `scout node logs` to see why"))
}

/// Returns whether a node was running. Its workers go on.
pub async fn stop(home: &Home) -> Result<bool, Refusal> {
    let Some(pid) = holder(home) else { return Ok(false) };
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

/// The body of the process that `start` spawns. Its one line on stdout says how the start went.
pub async fn run_detached(home: Home) -> Result<(), Refusal> {
    let _ = rustix::process::setsid();
    let report = |result: Result<(), &Refusal>| {
        let _ = writeln!(std::io::stdout(), "{}", serde_json::json!(result));
    };
    daemon::run(home, || report(Ok(()))).await.inspect_err(|refusal| report(Err(refusal)))
}

async fn spawn(home: &Home) -> Result<(), Refusal> {
    let failed = |why: &dyn std::fmt::Display| {
        Refusal::new("start_failed", format!("the node did not start: {why}"))
            .next("run `scout node logs`, or `scout node run` to watch it start")
    };
    // A pipe of the caller's that the node inherited would never reach its end.
    close_fds::set_fds_cloexec_threadsafe(3, &[]);
    let mut node = Command::new(env::current_exe().map_err(|error| failed(&error))?)
        .args(["node", "run", "--detached"])
        .env("OPENSCOUT_HOME", home.dir())
        .env_remove("OPENSCOUT_WORKER")
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(open_log(home)?)
        .spawn()
        .map_err(|error| failed(&error))?;
    let mut line = String::new();
    if let Some(stdout) = node.stdout.take() {
        BufReader::new(stdout).read_line(&mut line).await.map_err(|error| failed(&error))?;
    }
    match serde_json::from_str(&line) {
        Ok(result) => result,
        Err(_) => Err(failed(&node.wait().await.map_err(|error| failed(&error))?)),
    }
}

fn open_log(home: &Home) -> Result<File, Refusal> {
    home.create()?;
    let path = home.log_file();
    if fs::metadata(&path).is_ok_and(|log| log.len() > MAX_LOG_BYTES) {
        let _ = fs::rename(&path, path.with_extension("log.1"));
    }
    let log = OpenOptions::new().create(true).append(true).mode(0o600).open(&path);
    log.map_err(|error| file_error("write", &path, error))
}

/// Must not run in the node itself: closing the file would release its lock.
fn holder(home: &Home) -> Option<Pid> {
    let file = File::open(home.lock_file()).ok()?;
    fcntl_getlk(&file, &Flock::from(FlockType::WriteLock)).ok()??.pid
}
