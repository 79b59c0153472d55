//! The Unix socket, whose file mode is the credential.

use std::{convert::Infallible, future, sync::Arc, time::Duration};

use axum::{body::Body, extract::Request, http::request::Parts};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use rustix::process::{Resource, getrlimit};
use scout_broker::SessionId;
use tokio::{
    net::{UnixListener, UnixStream},
    sync::Semaphore,
    time::{sleep, timeout},
};

use super::{
    Caller,
    http::{Gate, respond},
};
use crate::{Refusal, node::Node};

/// Holds the session of the worker that calls. Without it, the caller is the user, since only
/// the user can open the socket.
pub(crate) const WORKER_HEADER: &str = "scout-worker";
/// Clients that can be told at once that there is no room, and how long each has to ask.
const TURNED_AWAY: usize = 16;
const TURN_AWAY_LIMIT: Duration = Duration::from_millis(250);
/// Accepting fails when descriptors run out, and trying again at once would spin.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

#[derive(Clone)]
enum Socket {
    Open,
    /// This many clients are connected already.
    Full(usize),
}

impl Gate for Socket {
    fn admit(&self, head: &Parts) -> Result<Caller, Refusal> {
        if let Self::Full(clients) = self {
            let message = format!("the node already serves {clients} clients, which is its limit");
            return Err(Refusal::new("queue_full", message)
                .next("end some waits, or raise `ulimit -n` and run `scout node restart`"));
        }
        let Some(session) = head.headers.get(WORKER_HEADER) else { return Ok(Caller::Operator) };
        session.to_str().ok().and_then(SessionId::parse).map(Caller::Worker).ok_or_else(|| {
            Refusal::new("forbidden", "OPENSCOUT_WORKER names no session")
                .next("unset it, then run `scout` again")
        })
    }

    fn revoked(&self, _: &Caller) -> impl Future<Output = ()> + Send {
        future::pending()
    }
}

/// Clients get half of the descriptors, so that the store, the mesh and workers never lack one.
pub(crate) async fn serve(node: Arc<Node>, listener: UnixListener) {
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u32::MAX.into());
    let clients = (descriptors / 2).min(u32::MAX.into()) as usize;
    let (seats, door) = (Arc::new(Semaphore::new(clients)), Arc::new(Semaphore::new(TURNED_AWAY)));
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            sleep(ACCEPT_RETRY).await;
            continue;
        };
        let node = node.clone();
        match seats.clone().try_acquire_owned() {
            Ok(seat) => tokio::spawn(async move {
                converse(node, Socket::Open, stream).await;
                drop(seat);
            }),
            Err(_) => {
                let place = door.clone().acquire_owned().await;
                tokio::spawn(async move {
                    let _ = timeout(TURN_AWAY_LIMIT, converse(node, Socket::Full(clients), stream))
                        .await;
                    drop(place);
                })
            }
        };
    }
}

async fn converse(node: Arc<Node>, gate: Socket, stream: UnixStream) {
    let service = service_fn(|request: Request<Incoming>| {
        let reply = respond(node.clone(), gate.clone(), request.map(Body::new));
        async { Ok::<_, Infallible>(reply.await) }
    });
    let mut http = http1::Builder::new();
    let _ = http.auto_date_header(false).serve_connection(TokioIo::new(stream), service).await;
}
