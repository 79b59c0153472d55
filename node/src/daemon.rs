//! The node's process, from taking the lock to a clean stop.

use std::{
    fs::{self, File, OpenOptions},
    os::unix::fs::OpenOptionsExt,
};

use rustix::{
    fs::{FlockOperation, fcntl_lock},
    io::Errno,
    process::{Resource, Rlimit, getrlimit, setrlimit},
};
use scout_broker::unix_socket;
use tokio::signal::unix::{SignalKind, signal};

use crate::{Home, Refusal, VERSION, api, control, home::file_error, log, node::Node};

/// Each waiting client holds a descriptor, and macOS starts with 256. Its ceiling is this.
const WANTED_DESCRIPTORS: u64 = 10_240;

/// Runs the node until it is told to stop. Calls `ready` once the API answers.
pub async fn run(home: Home, ready: impl FnOnce()) -> Result<(), Refusal> {
    home.check_set_up()?;
    let config = home.config()?;
    home.create()?;
    let _lock = lock(&home)?;
    raise_descriptor_limit();
    log::start(&home);
    let listen = |kind| signal(kind).map_err(|e| Refusal::new("internal", format!("signals: {e}")));
    let (mut terminate, mut interrupt) =
        (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    let socket = home.socket();
    let node = Node::open(home, config).await?;
    let listener = unix_socket::listen(&socket).map_err(|e| file_error("listen on", &socket, e))?;
    tracing::info!("node {} started, Scout {VERSION}", node.roster().name);
    ready();
    tokio::select! {
        () = api::serve(node.clone(), listener) => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    // A socket that is gone tells waiting clients that the stop was meant.
    let _ = fs::remove_file(socket);
    node.close().await;
    tracing::info!("node stopped");
    Ok(())
}

/// A record lock, because the system then names its holder and no child inherits it.
pub(crate) fn lock(home: &Home) -> Result<File, Refusal> {
    let path = home.lock_file();
    let file = OpenOptions::new().create(true).append(true).mode(0o600).open(&path);
    let file = file.map_err(|error| file_error("open", &path, error))?;
    match fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive) {
        Ok(()) => Ok(file),
        Err(Errno::AGAIN | Errno::ACCESS) => {
            let pid = control::pid(home).map(|pid| format!(" (pid {pid})")).unwrap_or_default();
            let message = format!("a node is already running in {}{pid}", home.dir().display());
            Err(Refusal::new("already_running", message)
                .next("run `scout node stop` first, or set OPENSCOUT_HOME for a second node"))
        }
        Err(error) => Err(file_error("lock", &path, error)),
    }
}

fn raise_descriptor_limit() {
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.map_or(WANTED_DESCRIPTORS, |most| most.min(WANTED_DESCRIPTORS));
    if limit.current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit });
    }
}
