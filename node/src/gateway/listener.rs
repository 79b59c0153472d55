//! One TCP port, and the bounds on those who have shown no credential yet.

use std::{
    collections::VecDeque,
    convert::Infallible,
    future::poll_fn,
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::Poll,
    time::Duration,
};

use axum::{body::Body, extract::Request, response::Response};
use futures_util::future::BoxFuture;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use socket2::{Domain, SockRef, Socket, TcpKeepalive, Type};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::watch,
    task::AbortHandle,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;

use super::limiter::network_of;

/// Past either bound a stranger's oldest connection gives way, so silent ones keep nobody out.
const MAX_STRANGERS: usize = 256;
const MAX_PER_NETWORK: usize = 64;
/// Guests hold credentials too, and must not take the descriptors that the node needs.
const MAX_CONNECTIONS: usize = 1024;
const MAX_HEAD_BYTES: usize = 32 << 10;
/// For the handshake, for a request's head, and for a connection that is idle.
const PATIENCE: Duration = Duration::from_secs(30);
/// Lets the replies that say why the port closes go out.
const CLOSING: Duration = Duration::from_secs(2);

pub(super) type Handler =
    Arc<dyn Fn(Visitor, Request) -> BoxFuture<'static, Response> + Send + Sync>;

/// Taken out on a drop, so that the port can be bound again at once.
type Shared = Arc<Mutex<Option<TcpListener>>>;

/// Serves until it is dropped.
pub(super) struct Listener {
    pub(super) address: SocketAddr,
    socket: Shared,
    _open: watch::Sender<()>,
}

/// The other end of one connection.
#[derive(Clone)]
pub(super) struct Visitor {
    pub(super) ip: IpAddr,
    known: Arc<AtomicBool>,
}

impl Visitor {
    /// It has shown a credential.
    pub(super) fn welcome(&self) {
        self.known.store(true, Relaxed);
    }
}

impl Listener {
    pub(super) fn start(
        socket: TcpListener,
        tls: Option<TlsAcceptor>,
        handler: Handler,
    ) -> io::Result<Self> {
        let (address, (_open, open)) = (socket.local_addr()?, watch::channel(()));
        let socket = Arc::new(Mutex::new(Some(socket)));
        tokio::spawn(accept(socket.clone(), tls, handler, open));
        Ok(Self { address, socket, _open })
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.socket.lock().take();
    }
}

/// The unspecified IPv6 address takes IPv4 too, and stands for it on a host without IPv6.
pub(super) fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let everywhere = address.is_ipv6() && address.ip().is_unspecified();
    let socket = match Socket::new(Domain::for_address(address), Type::STREAM, None) {
        Err(_) if everywhere => return bind((Ipv4Addr::UNSPECIFIED, address.port()).into()),
        socket => socket?,
    };
    if everywhere {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(MAX_STRANGERS as i32)?;
    TcpListener::from_std(socket.into())
}

async fn accept(
    socket: Shared,
    tls: Option<TlsAcceptor>,
    handler: Handler,
    mut open: watch::Receiver<()>,
) {
    let mut connections = VecDeque::new();
    loop {
        let next =
            poll_fn(|cx| socket.lock().as_ref().map_or(Poll::Pending, |s| s.poll_accept(cx)));
        let accepted = tokio::select! {
            accepted = next => accepted,
            _ = open.changed() => return,
        };
        let Ok((stream, from)) = accepted else {
            // Out of descriptors, most likely.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let visitor = Visitor { ip: from.ip().to_canonical(), known: Arc::default() };
        make_room(&mut connections, visitor.ip);
        let serve = secure(stream, tls.clone(), visitor.clone(), handler.clone(), open.clone());
        connections.push_back((visitor, tokio::spawn(serve).abort_handle()));
    }
}

fn make_room(connections: &mut VecDeque<(Visitor, AbortHandle)>, newcomer: IpAddr) {
    connections.retain(|(_, task)| !task.is_finished());
    let is_stranger = |visitor: &Visitor| !visitor.known.load(Relaxed);
    let is_neighbour =
        |visitor: &Visitor| is_stranger(visitor) && network_of(visitor.ip) == network_of(newcomer);
    let bounds = [
        (&is_neighbour as &dyn Fn(&Visitor) -> bool, MAX_PER_NETWORK),
        (&is_stranger, MAX_STRANGERS),
        (&|_| true, MAX_CONNECTIONS),
    ];
    for (counts, most) in bounds {
        if connections.iter().filter(|(visitor, _)| counts(visitor)).count() >= most
            && let Some(oldest) = connections.iter().position(|(visitor, _)| counts(visitor))
            && let Some((_, task)) = connections.remove(oldest)
        {
            task.abort();
        }
    }
}

async fn secure(
    stream: TcpStream,
    tls: Option<TlsAcceptor>,
    visitor: Visitor,
    handler: Handler,
    open: watch::Receiver<()>,
) {
    let _ = stream.set_nodelay(true);
    // A phone leaves the network without a word.
    let _ = SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(PATIENCE));
    let Some(tls) = tls else { return converse(stream, visitor, handler, open).await };
    if let Ok(Ok(stream)) = timeout(PATIENCE, tls.accept(stream)).await {
        converse(stream, visitor, handler, open).await;
    }
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    visitor: Visitor,
    handler: Handler,
    mut open: watch::Receiver<()>,
) {
    let service = service_fn(|request: Request<Incoming>| {
        let response = handler(visitor.clone(), request.map(Body::new));
        async { Ok::<_, Infallible>(response.await) }
    });
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(PATIENCE)
            .max_buf_size(MAX_HEAD_BYTES)
            .serve_connection(TokioIo::new(stream), service)
    );
    tokio::select! {
        _ = &mut connection => {}
        _ = open.changed() => {
            connection.as_mut().graceful_shutdown();
            let _ = timeout(CLOSING, connection).await;
        }
    }
}
