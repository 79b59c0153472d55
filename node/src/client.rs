//! Calls the API over the node's Unix socket.

use std::{io::ErrorKind, time::Duration};

use http_body_util::{BodyExt, Full};
use hyper::{Request, body::Bytes, client::conn::http1, header};
use hyper_util::rt::TokioIo;
use scout_broker::unix_socket;
use tokio::time::{Instant, sleep, timeout};

use crate::{
    Home, Refusal,
    api::{self, Call},
    control,
};

/// How long a call waits for a node that was stopped on purpose, in case it is a restart.
const RESTART_GRACE: Duration = Duration::from_secs(5);
/// What any call may take beyond the time that it asks to wait.
const ANSWER_LIMIT: Duration = Duration::from_secs(90);
const UNREACHABLE: &str = "broker_unreachable";

pub struct Client {
    home: Home,
    connection: http1::SendRequest<Full<Bytes>>,
}

impl Client {
    /// Starts the node if it is set up but not running.
    pub async fn connect(home: &Home) -> Result<Self, Refusal> {
        match Self::connect_if_running(home).await? {
            Some(client) => Ok(client),
            None => control::start(home).await,
        }
    }

    pub async fn connect_if_running(home: &Home) -> Result<Option<Self>, Refusal> {
        let socket = home.socket();
        let stream = match unix_socket::connect(&socket) {
            Ok(stream) => stream,
            Err(error) => {
                let cannot = format!("cannot connect to {}: {error}", socket.display());
                return match error.kind() {
                    ErrorKind::NotFound
                    | ErrorKind::NotADirectory
                    | ErrorKind::ConnectionRefused => Ok(None),
                    ErrorKind::PermissionDenied => {
                        let message =
                            format!("{cannot}; a sandbox, or another user's home, blocks it");
                        Err(Refusal::new("socket_denied", message).next(
                            "use Scout's MCP tools, which run outside the sandbox (`scout mcp \
                             install` adds them), or let the sandbox reach that socket",
                        ))
                    }
                    _ => Err(Refusal::new(UNREACHABLE, cannot)
                        .next("check OPENSCOUT_HOME, then run `scout node restart`")),
                };
            }
        };
        let (connection, driver) = http1::handshake(TokioIo::new(stream)).await.map_err(lost)?;
        tokio::spawn(driver);
        Ok(Some(Self { home: home.clone(), connection }))
    }

    pub async fn call<C: Call>(&mut self, call: &C) -> Result<C::Reply, Refusal> {
        let body = serde_json::to_vec(call).map_err(api::unreadable)?;
        let mut request = Request::post(C::PATH)
            .header(header::HOST, "scout")
            .header(header::CONTENT_TYPE, "application/json");
        if let Some(worker) = self.home.worker() {
            request = request.header(api::WORKER_HEADER, worker);
        }
        let request = request.body(Full::from(body)).map_err(api::unreadable)?;
        let exchange = async {
            self.connection.ready().await?;
            let response = self.connection.send_request(request).await?;
            let accepted = response.status().is_success();
            Ok::<_, hyper::Error>((accepted, response.into_body().collect().await?.to_bytes()))
        };
        let (accepted, body) = timeout(call.wait() + ANSWER_LIMIT, exchange)
            .await
            .map_err(|_| {
                Refusal::new("no_answer", "the node does not answer")
                    .next("run `scout node restart`")
            })?
            .map_err(lost)?;
        api::decode(accepted, &body)
    }

    /// For a call that is safe to repeat: it outlives a crash or a restart of the node.
    pub async fn call_through_restarts<C: Call>(&mut self, call: &C) -> Result<C::Reply, Refusal> {
        let mut crashes_left = 3;
        loop {
            match self.call(call).await {
                Err(refusal) if [UNREACHABLE, "node_stopping"].contains(&&*refusal.code) => {
                    crashes_left -= 1;
                    if crashes_left < 0 {
                        return Err(refusal);
                    }
                    *self = self.reconnect().await?;
                }
                result => return result,
            }
        }
    }

    /// A crash leaves the socket behind, and then the node is started again. A stop is respected.
    async fn reconnect(&self) -> Result<Self, Refusal> {
        let deadline = Instant::now() + RESTART_GRACE;
        while Instant::now() < deadline {
            sleep(Duration::from_millis(20)).await;
            if self.home.socket().exists() {
                return Self::connect(&self.home).await;
            }
        }
        Err(Refusal::new("node_stopped", "the node was stopped; accepted asks are kept")
            .next("run `scout status --all`, which starts it again"))
    }
}

fn lost(error: hyper::Error) -> Refusal {
    Refusal::new(UNREACHABLE, format!("the connection to the node broke: {error}"))
        .next("run `scout node logs` to see why")
}
