//! The UDP socket: dialling, and taking in handshakes from anyone at a bounded cost.

use std::{
    collections::VecDeque,
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket},
    sync::Arc,
    time::Duration,
};

use quinn::{ConnectionId, ConnectionIdGenerator};
use ring::hmac;
use socket2::{Domain, Socket, Type};
use tokio::{task::AbortHandle, time::timeout};

use super::{
    connection::{CloseCode, Connection, Protocol},
    frame::MAX_STRANGER_FRAME_BYTES,
    tls::Tls,
};
use crate::{NodeId, NodeKey, interfaces::needs_scope};

pub(crate) const DEFAULT_PORT: u16 = 43140;
/// QUIC restarts the idle timer at the first unanswered keep-alive, so silence shows within their
/// sum, 11 s.
pub(crate) const IDLE_TIMEOUT: Duration = Duration::from_secs(8);
const KEEP_ALIVE: Duration = Duration::from_secs(3);
/// Long enough for five tries at a first packet. A fresh dial then beats waiting for a sixth.
pub(crate) const DIAL_TIMEOUT: Duration = Duration::from_secs(4);
/// The default of 333 ms would make one lost packet cost a second on a LAN.
const INITIAL_RTT: Duration = Duration::from_millis(40);
/// A link-local address cannot be passed to other members, so any other should win the race.
const LINK_LOCAL_HANDICAP: Duration = Duration::from_millis(250);
/// Past this the oldest newcomer is dropped, so a flood cannot lock members out.
const MAX_NEWCOMERS: usize = 128;
/// Past this a dialer must first show that it receives at its address.
const MAX_UNPROVEN_NEWCOMERS: usize = 32;
const NEWCOMER_DEADLINE: Duration = Duration::from_secs(10);
/// Room for bursts from many peers while the runtime is busy. The system may grant less.
const SOCKET_BUFFER_BYTES: usize = 2 << 20;

/// Why there is no connection to a node.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreachable {
    #[error("no address is known for it")]
    NoAddress,
    #[error("it does not answer")]
    Silent,
    #[error("this host refuses to send to it ({0})")]
    SendFailed(io::ErrorKind),
    #[error("a node with another key answers at {0}")]
    WrongKey(SocketAddr, NodeId),
    #[error("it speaks protocol version {0} and this node speaks {own}", own = crate::PROTOCOL_VERSION)]
    Version(u16),
    #[error("it does not count this node as a member")]
    NotPaired,
    #[error("it has no invite open")]
    NoInvite,
    #[error("it sees this node's key on two machines")]
    ThisNodeCloned,
    #[error("its key is in use on two machines")]
    PeerCloned,
}

pub(crate) struct Endpoint {
    quic: quinn::Endpoint,
    bound: SocketAddr,
    version: u16,
    member: quinn::ClientConfig,
    pairing: quinn::ClientConfig,
}

impl Endpoint {
    /// Without a fixed port in `listen`, tries `last_port` first so that saved addresses stay good.
    pub(crate) fn bind(
        key: &NodeKey,
        version: u16,
        listen: Option<SocketAddr>,
        last_port: Option<u16>,
    ) -> io::Result<Self> {
        let socket = match listen {
            Some(address) if address.port() != 0 => bind(address),
            Some(address) => bind_any_port(address.ip(), &[last_port]),
            None => {
                let ports = [last_port, Some(DEFAULT_PORT)];
                bind_any_port(Ipv6Addr::UNSPECIFIED.into(), &ports)
                    .or_else(|_| bind_any_port(Ipv4Addr::UNSPECIFIED.into(), &ports))
            }
        }?;

        let (tls, transport) = (Tls::new(key), Arc::new(transport_config()));
        let (member, pairing) = (Protocol::Member.alpn(version), Protocol::Pairing.alpn(version));
        let mismatch = Protocol::MISMATCH_ALPN.to_vec();
        let client = |alpn: &[u8]| {
            let mut config = tls.client(vec![alpn.to_vec(), mismatch.clone()]);
            config.transport_config(transport.clone());
            config
        };
        let mut server = tls.server(vec![member.clone(), pairing.clone(), mismatch.clone()]);
        server
            .transport_config(transport.clone())
            .max_incoming(MAX_NEWCOMERS)
            .incoming_buffer_size(MAX_STRANGER_FRAME_BYTES as u64);

        let bound = socket.local_addr()?;
        let runtime = Arc::new(quinn::TokioRuntime);
        let quic = quinn::Endpoint::new(endpoint_config(key), Some(server), socket, runtime)?;
        Ok(Self { quic, bound, version, member: client(&member), pairing: client(&pairing) })
    }

    pub(crate) fn bound(&self) -> SocketAddr {
        self.bound
    }

    /// Connects to `peer`, and to no other key. Nothing is sent on the connection before the check.
    pub(crate) async fn dial(
        &self,
        protocol: Protocol,
        peer: NodeId,
        address: SocketAddr,
    ) -> Result<Connection, Unreachable> {
        if self.bound.ip().is_loopback() && !address.ip().is_loopback() {
            return Err(Unreachable::NoAddress);
        }
        if needs_scope(address.ip()) {
            tokio::time::sleep(LINK_LOCAL_HANDICAP).await;
        }
        let config = match protocol {
            Protocol::Member => self.member.clone(),
            Protocol::Pairing => self.pairing.clone(),
        };
        let handshake = async {
            let quic = self.quic.connect_with(config, address, "scout").ok()?.await.ok()?;
            Connection::new(quic)
        };
        let connection = timeout(DIAL_TIMEOUT, handshake).await.ok().flatten();
        let connection = connection.ok_or(Unreachable::Silent)?;
        if connection.peer() != peer {
            return Err(Unreachable::WrongKey(address, connection.peer()));
        }
        if connection.protocol(self.version) != Some(protocol) {
            let _ = timeout(DIAL_TIMEOUT, connection.closed()).await;
            return Err(connection.refusal().unwrap_or(Unreachable::Silent));
        }
        Ok(connection)
    }

    /// quinn hides send errors, so this asks the system with an empty datagram of its own.
    pub(crate) fn send_error(&self, address: SocketAddr) -> Option<io::ErrorKind> {
        let from = match address {
            _ if !self.bound.ip().is_unspecified() => self.bound.ip(),
            SocketAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
            SocketAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
        };
        let sent = UdpSocket::bind((from, 0)).and_then(|socket| socket.send_to(&[], address));
        sent.err().map(|error| error.kind())
    }

    /// Runs `receive` on each new connection, under a deadline, until the endpoint closes.
    pub(crate) async fn serve<F: Future<Output = ()> + Send>(
        &self,
        receive: impl FnOnce(Protocol, Connection) -> F + Clone + Send + 'static,
    ) {
        let mut newcomers = VecDeque::<AbortHandle>::new();
        while let Some(incoming) = self.quic.accept().await {
            newcomers.retain(|task| !task.is_finished());
            if newcomers.len() >= MAX_UNPROVEN_NEWCOMERS && !incoming.remote_address_validated() {
                let _ = incoming.retry();
                continue;
            }
            if newcomers.len() >= MAX_NEWCOMERS
                && let Some(oldest) = newcomers.pop_front()
            {
                oldest.abort();
            }
            let (receive, version) = (receive.clone(), self.version);
            let task = tokio::spawn(timeout(NEWCOMER_DEADLINE, async move {
                let Some(connection) = incoming.await.ok().and_then(Connection::new) else {
                    return;
                };
                match connection.protocol(version) {
                    Some(protocol) => receive(protocol, connection).await,
                    None => connection.close_for_version(version),
                }
            }));
            newcomers.push_back(task.abort_handle());
        }
    }

    /// Tells every peer, and waits briefly for the news to leave.
    pub(crate) async fn close(&self) {
        self.quic.close((CloseCode::Done as u32).into(), &[]);
        let _ = timeout(Duration::from_millis(100), self.quic.wait_idle()).await;
    }
}

/// An unbound, non-blocking socket for `address`'s family. An IPv6 one takes IPv4 too.
pub(crate) fn udp_socket(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::DGRAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_nonblocking(true)?;
    Ok(socket)
}

fn bind(address: SocketAddr) -> io::Result<UdpSocket> {
    let socket = udp_socket(address)?;
    let _ = socket.set_recv_buffer_size(SOCKET_BUFFER_BYTES);
    socket.bind(&address.into())?;
    Ok(socket.into())
}

fn bind_any_port(ip: IpAddr, preferred: &[Option<u16>]) -> io::Result<UdpSocket> {
    let bound = preferred.iter().flatten().find_map(|port| bind((ip, *port).into()).ok());
    bound.map_or_else(|| bind((ip, 0).into()), Ok)
}

/// A stranger's limits. [`Connection::trust`] raises them.
fn transport_config() -> quinn::TransportConfig {
    let mut config = quinn::TransportConfig::default();
    config
        .max_concurrent_bidi_streams(1u32.into())
        .max_concurrent_uni_streams(0u32.into())
        .datagram_receive_buffer_size(None)
        .receive_window((2 * MAX_STRANGER_FRAME_BYTES as u32).into())
        .keep_alive_interval(Some(KEEP_ALIVE))
        .max_idle_timeout(IDLE_TIMEOUT.try_into().ok())
        .initial_rtt(INITIAL_RTT);
    config
}

/// Derives the stateless-reset key from the node key, so that a node restarted after a crash ends
/// its peers' dead connections at their next packet.
fn endpoint_config(key: &NodeKey) -> quinn::EndpointConfig {
    let secret = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key.seed()), b"scout reset key");
    let reset_key = hmac::Key::new(hmac::HMAC_SHA256, secret.as_ref());
    let mut config = quinn::EndpointConfig::new(Arc::new(reset_key));
    config.cid_generator(|| Box::new(RandomIds));
    config
}

/// quinn's own generator ignores the ids of an earlier process, which would get no reset.
struct RandomIds;

impl RandomIds {
    const BYTES: usize = 8;
}

impl ConnectionIdGenerator for RandomIds {
    fn generate_cid(&mut self) -> ConnectionId {
        ConnectionId::new(&crate::random::<{ Self::BYTES }>())
    }

    fn cid_len(&self) -> usize {
        Self::BYTES
    }

    fn cid_lifetime(&self) -> Option<Duration> {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Settings;

    fn serving(version: u16) -> (NodeId, Arc<Endpoint>) {
        let key = NodeKey::generate();
        let listen = Settings::loopback().listen;
        let endpoint = Arc::new(Endpoint::bind(&key, version, listen, None).unwrap());
        let server = endpoint.clone();
        tokio::spawn(async move {
            server.serve(|_, connection| async move { connection.closed().await }).await;
        });
        (key.id(), endpoint)
    }

    #[tokio::test]
    async fn a_dial_reaches_the_expected_key_only() {
        let ((id, server), (other, client)) = (serving(1), serving(1));
        let connection = client.dial(Protocol::Member, id, server.bound).await.unwrap();
        assert_eq!(connection.peer(), id);
        let impostor = client.dial(Protocol::Member, other, server.bound).await;
        assert_eq!(impostor.err(), Some(Unreachable::WrongKey(server.bound, id)));
    }

    #[tokio::test]
    async fn each_side_of_a_version_mismatch_learns_the_others_version() {
        let ((old_id, old), (new_id, new)) = (serving(1), serving(2));
        let up = old.dial(Protocol::Member, new_id, new.bound).await;
        assert_eq!(up.err(), Some(Unreachable::Version(2)));
        let down = new.dial(Protocol::Pairing, old_id, old.bound).await;
        assert_eq!(down.err(), Some(Unreachable::Version(1)));
    }

    #[tokio::test]
    async fn silent_strangers_are_dropped_oldest_first() {
        let ((id, server), (_, client)) = (serving(1), serving(1));
        let mut strangers = Vec::new();
        for _ in 0..MAX_NEWCOMERS + 10 {
            strangers.push(client.dial(Protocol::Member, id, server.bound).await.unwrap());
        }
        timeout(NEWCOMER_DEADLINE / 2, strangers[9].closed()).await.unwrap();
        assert!(strangers.last().unwrap().is_open());
    }
}
