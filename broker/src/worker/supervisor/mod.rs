//! The supervisor process. Its connections queue jobs, and its runner does them one at a time.

mod approvals;
mod connection;
mod runner;
mod ticket;
mod turn;

use std::{
    io::{self, BufRead, BufReader},
    os::{fd::AsFd, unix::net},
    path::Path,
    process::ExitCode,
    rc::Rc,
    time::Duration,
};

use tokio::{
    net::{UnixListener, UnixStream},
    runtime,
    signal::unix::{SignalKind, signal},
    sync::{mpsc, watch},
    task::{LocalSet, spawn_local},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use self::{connection::Desk, runner::Runner};
use super::{lock, spool::Spool, tree::Tree};
use crate::{harness::Failure, turn::Reason, unix_socket};

/// How long an exiting supervisor waits for its last reports to be read. They are in the spool too.
const FAREWELL: Duration = Duration::from_millis(200);
/// Accepting fails when descriptors run out, and trying again at once would spin.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// The body of `scout supervise DIR`. Standard input is a connection from the node, whose first
/// line names the session's folder in `dir`.
pub fn supervise(dir: &Path) -> ExitCode {
    // Out of the node's session, so that neither its terminal nor its group's signals reach here.
    let _ = rustix::process::setsid();
    let runtime = runtime::Builder::new_current_thread().enable_all().build();
    match runtime.and_then(|it| LocalSet::new().block_on(&it, serve(dir))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("cannot supervise {}: {error}", dir.display());
            ExitCode::FAILURE
        }
    }
}

/// The end of a turn whose supervisor did not live to see it through.
pub(super) fn interrupted() -> Failure {
    Failure::new(
        Reason::Interrupted,
        "the run was cut off, as by a reboot or a stop, and was not started again; run \
         `scout ask --ref` with its ref to continue the session, or ask afresh if it had not begun",
    )
}

async fn serve(dir: &Path) -> io::Result<()> {
    let first = net::UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    first.local_addr().map_err(|_| io::Error::other("only a node can start a supervisor"))?;
    // The node says no more until it is greeted, so the buffer takes nothing else.
    let Some(name) = BufReader::new(&first).lines().next().transpose()? else { return Ok(()) };
    let spool = Spool::at(dir.join(name));
    first.set_nonblocking(true)?;

    let stopping = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()] {
        let (mut signal, stopping) = (signal(kind)?, stopping.clone());
        spawn_local(async move { signal.recv().await.inspect(|()| stopping.cancel()) });
    }

    // Whoever lost the race leaves, and the node that spawned it connects to the winner.
    let Some(lock) = lock::take(&spool.lock())? else { return Ok(()) };
    let tree = Tree::new(spool.clone());
    if spool.may_have_processes() {
        tree.stop_all().await;
    }
    lock.set_len(1)?;

    let (jobs, queue) = mpsc::unbounded_channel();
    let connections = watch::Sender::new(());
    let desk = Rc::new(Desk::new(spool.clone(), jobs, connections.clone()));
    let listening = spawn_local(accept(unix_socket::listen(&spool.socket())?, desk.clone()));
    desk.serve(UnixStream::from_std(first)?);

    Runner::new(spool.session(), tree, stopping)?.work(queue, &connections).await;
    listening.abort();
    let _ = timeout(FAREWELL, connections.closed()).await;
    // The node may not have taken the last result, whose own sync is still to come.
    spool.open_turns().for_each(|flight| drop(spool.sync(&flight)));
    lock.set_len(0)
}

async fn accept(listener: UnixListener, desk: Rc<Desk>) {
    loop {
        match listener.accept().await {
            Ok((stream, _)) => desk.serve(stream),
            Err(_) => sleep(ACCEPT_RETRY).await,
        }
    }
}
