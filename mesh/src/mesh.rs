use std::{
    io,
    net::SocketAddr,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::{StreamExt, future::join_all, stream::FuturesUnordered};
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};

use crate::{
    Authority, Connection, HostPort, Link, Neighbour, NodeId, NodeKey, PROTOCOL_VERSION, Presence,
    Settings, Source, Unreachable,
    discovery::Announcer,
    interfaces::is_dialable,
    peers::{self, Peer, Peers, SavedFile},
    transport::{CloseCode, Endpoint, Protocol},
};

const MIN_SAVE_GAP: Duration = Duration::from_secs(1);
/// How stale "last seen" can be after a crash.
const MAX_SAVE_GAP: Duration = Duration::from_secs(300);
/// A closed connection lingers for three probe timeouts, and quinn does not say when it is gone.
const MAX_RELEASE_TIME: Duration = Duration::from_secs(5);
const RELEASE_CHECK: Duration = Duration::from_millis(10);
const MAX_WAITING_JOINERS: usize = 16;

#[derive(Debug, thiserror::Error)]
#[error("cannot open the mesh's UDP port ({0}); check `listen` under [mesh] in config.toml")]
pub struct OpenError(io::Error);

/// This node's presence on the network. Dropping it stops its tasks.
pub struct Mesh {
    peers: Arc<Peers>,
    announcer: Arc<Announcer>,
    saved: Arc<SavedFile>,
}

impl Mesh {
    /// Opens the UDP port and starts looking for members. Each new link to one is sent to `links`,
    /// after the older link to it has closed. The receiver yields those who come to pair.
    pub fn open(
        key: &NodeKey,
        settings: &Settings,
        addresses_file: PathBuf,
        authority: Arc<dyn Authority>,
        links: mpsc::Sender<Link>,
    ) -> Result<(Self, mpsc::Receiver<Connection>), OpenError> {
        let file = Arc::new(SavedFile::new(addresses_file));
        let saved = file.load();
        let endpoint = Endpoint::bind(key, PROTOCOL_VERSION, settings.listen, saved.port)
            .map_err(OpenError)?;
        tracing::info!(address = %endpoint.bound(), "the mesh is open");
        let peers = Peers::new(key.id(), endpoint, authority, links);
        peers.trust_changed();
        saved.restore(&peers);

        let announcer = Announcer::start(key.clone(), settings, &peers);
        let (joiners, joiners_rx) = mpsc::channel(MAX_WAITING_JOINERS);
        peers.spawn(serve(peers.clone(), announcer.clone(), joiners));
        peers.spawn(keep_saved(peers.clone(), file.clone()));
        Ok((Self { peers, announcer, saved: file }, joiners_rx))
    }

    /// Acts on the authority's present view before it returns.
    pub fn trust_changed(&self) {
        self.peers.trust_changed();
    }

    /// Sends the trust records now, and returns the members that did not confirm them.
    pub async fn spread_records(&self) -> Vec<NodeId> {
        let confirm = async |peer: Arc<Peer>| (!peer.confirm_records().await).then_some(peer.id);
        join_all(self.peers.members().into_iter().map(confirm))
            .await
            .into_iter()
            .flatten()
            .collect()
    }

    /// Where others can dial this node.
    pub fn addresses(&self) -> Vec<SocketAddr> {
        crate::interfaces::Interfaces::scan(self.peers.endpoint.bound()).addresses()
    }

    /// Never waits. A node that is not a member is offline.
    pub fn presence(&self, peer: NodeId) -> Presence {
        self.peers.member(peer).map(|peer| peer.presence()).unwrap_or_default()
    }

    /// Times a round trip to a member, or finds out within a few seconds why there is none.
    pub async fn probe(&self, peer: NodeId) -> Result<Duration, Unreachable> {
        self.peers.member(peer).ok_or(Unreachable::NotPaired)?.probe(&self.peers).await
    }

    /// Saves an address that the user typed for a member, and tries it.
    pub async fn add_address(&self, peer: NodeId, host: HostPort) -> io::Result<()> {
        if let Some(peer) = self.peers.member(peer) {
            peer.book.lock().add_typed(host);
            peer.nudge();
        }
        save(&self.peers, &self.saved).await
    }

    /// Forgets a typed address, and says whether the member had it.
    pub async fn remove_address(&self, peer: NodeId, host: &HostPort) -> io::Result<bool> {
        let known = self.peers.member(peer).is_some_and(|peer| peer.book.lock().remove_typed(host));
        save(&self.peers, &self.saved).await.map(|()| known)
    }

    /// The nodes heard on the local network, members included.
    pub fn nearby(&self) -> Vec<Neighbour> {
        self.peers.nearby.lock().list(Instant::now()).cloned().collect()
    }

    /// Asks every node on the local network to advertise itself now.
    pub fn search(&self) {
        self.announcer.search();
    }

    /// Why a way of discovery that is turned on could not start.
    pub fn discovery_failures(&self) -> &[String] {
        &self.announcer.failures
    }

    /// Advertises the open invites. Strangers are heard only while there is one.
    pub fn set_invites(&self, numbers: Vec<u16>) {
        self.announcer.set_invites(numbers);
    }

    /// Connects to an inviter at whichever of its addresses answers first.
    pub async fn dial_inviter(
        &self,
        inviter: NodeId,
        addresses: &[SocketAddr],
    ) -> Result<Connection, Unreachable> {
        let endpoint = &self.peers.endpoint;
        let addresses: Vec<_> = addresses.iter().copied().filter(|at| is_dialable(*at)).collect();
        let mut attempts: FuturesUnordered<_> =
            addresses.iter().map(|at| endpoint.dial(Protocol::Pairing, inviter, *at)).collect();
        let mut failure = Unreachable::NoAddress;
        while let Some(attempt) = attempts.next().await {
            match attempt {
                Ok(connection) => return Ok(connection),
                Err(mismatch @ Unreachable::Version(_)) => return Err(mismatch),
                Err(other) => failure = other,
            }
        }
        let blocked = addresses.first().filter(|_| failure == Unreachable::Silent);
        Err(blocked
            .and_then(|at| endpoint.send_error(*at))
            .map_or(failure, Unreachable::SendFailed))
    }

    /// Takes in a member that has just paired over `connection`, and saves where it is.
    pub async fn paired(&self, connection: &Connection) {
        self.trust_changed();
        if let Some(peer) = self.peers.member(connection.peer()) {
            peer.book.lock().prove(connection.address(), Source::Invite);
            peer.nudge();
        }
        save_or_warn(&self.peers, &self.saved).await;
    }

    /// Resolves once the mesh has been closed and dropped and its last connection has let go of the
    /// port, so that the next mesh in this process gets the same one.
    pub fn released(&self) -> impl Future<Output = ()> + Send + use<> {
        let bound = self.peers.endpoint.bound();
        async move {
            let deadline = Instant::now() + MAX_RELEASE_TIME;
            while std::net::UdpSocket::bind(bound).is_err() && Instant::now() < deadline {
                sleep(RELEASE_CHECK).await;
            }
        }
    }

    /// Tells the peers, so that they show this node as offline at once.
    pub async fn close(&self) {
        save_or_warn(&self.peers, &self.saved).await;
        self.peers.stop.cancel();
        self.announcer.stop();
        self.peers.endpoint.close().await;
    }
}

impl Drop for Mesh {
    fn drop(&mut self) {
        self.peers.stop.cancel();
    }
}

async fn serve(peers: Arc<Peers>, announcer: Arc<Announcer>, joiners: mpsc::Sender<Connection>) {
    let shared = peers.clone();
    let receive = move |protocol, connection: Connection| async move {
        match protocol {
            Protocol::Member => {
                if let Err(error) = peers::receive(shared, connection).await {
                    tracing::debug!(%error, "a dialer left without a greeting");
                }
            }
            Protocol::Pairing if announcer.has_invites() => _ = joiners.try_send(connection),
            Protocol::Pairing => connection.close(CloseCode::NoInvite),
        }
    };
    peers.endpoint.serve(receive).await;
}

async fn keep_saved(peers: Arc<Peers>, file: Arc<SavedFile>) {
    let mut changes = peers.changes.subscribe();
    loop {
        save_or_warn(&peers, &file).await;
        sleep(MIN_SAVE_GAP).await;
        let _ = timeout(MAX_SAVE_GAP, changes.changed()).await;
    }
}

async fn save(peers: &Arc<Peers>, file: &Arc<SavedFile>) -> io::Result<()> {
    let (peers, file) = (peers.clone(), file.clone());
    tokio::task::spawn_blocking(move || file.save(&peers)).await?
}

async fn save_or_warn(peers: &Arc<Peers>, file: &Arc<SavedFile>) {
    if let Err(error) = save(peers, file).await {
        tracing::warn!(%error, "cannot save the members' addresses");
    }
}
