use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Deref,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use scout_mesh::{Link, Mesh, NodeId, NodeKey, OpenError, Presence, Settings};
use tokio::sync::{mpsc, watch};

use crate::{
    Invitation, JoinError, Roster, Ticket, TrustError,
    invite::{Inviter, PendingJoin},
    trust::Ledger,
};

const ADDRESSES_FILE: &str = "addresses.json";
const MAX_WAITING_LINKS: usize = 64;

#[derive(Debug, thiserror::Error)]
pub enum MembershipError {
    #[error(transparent)]
    Trust(#[from] TrustError),
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error("this node was revoked by {0}; get a new key with `scout mesh leave`, then pair again")]
    Revoked(String),
}

/// What joining would mean.
#[derive(Clone, Debug)]
pub struct JoinOffer {
    pub inviter: NodeId,
    /// The machines that gain access to this one, the inviter included.
    pub members: BTreeMap<NodeId, String>,
}

/// This node's key, its members and its links to them.
pub struct Membership {
    dir: PathBuf,
    settings: Settings,
    ledger: Arc<Ledger>,
    links: mpsc::Sender<Link>,
    /// Absent until something needs the network.
    network: Mutex<Option<Arc<Inviter>>>,
    pending_join: Mutex<Option<PendingJoin>>,
}

impl Membership {
    /// Loads or creates the key and the trust records in `dir`, and opens UDP only if there are
    /// members. The receiver yields each new link, after the older link to that peer has closed.
    pub async fn open(
        dir: &Path,
        name: &str,
        settings: Settings,
    ) -> Result<(Arc<Self>, mpsc::Receiver<Link>), MembershipError> {
        let (links, links_rx) = mpsc::channel(MAX_WAITING_LINKS);
        let membership = Arc::new(Self {
            dir: dir.to_owned(),
            settings,
            ledger: Arc::new(Ledger::open(dir, name)?),
            links,
            network: Mutex::default(),
            pending_join: Mutex::default(),
        });
        if !membership.roster().borrow().members.is_empty() {
            membership.network()?;
        }
        Ok((membership, links_rx))
    }

    /// A member is in the roster before its link is yielded.
    pub fn roster(&self) -> watch::Receiver<Roster> {
        self.ledger.roster()
    }

    /// For the records of this node's devices.
    pub fn key(&self) -> NodeKey {
        self.ledger.key()
    }

    /// Never waits.
    pub fn presence(&self, peer: NodeId) -> Presence {
        self.mesh().map(|mesh| mesh.presence(peer)).unwrap_or_default()
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The mesh, if it is open.
    pub fn mesh(&self) -> Option<impl Deref<Target = Mesh> + Send + Sync + use<>> {
        self.network.lock().clone().map(MeshRef)
    }

    /// The mesh, opened if need be.
    pub fn open_mesh(&self) -> Result<impl Deref<Target = Mesh> + Send + Sync + use<>, OpenError> {
        self.network().map(MeshRef)
    }

    /// Opens a one-use invite.
    pub fn invite(&self) -> Result<Invitation, MembershipError> {
        let revoked_by = self.roster().borrow().revoked_by.clone();
        match revoked_by {
            Some(revoker) => Err(MembershipError::Revoked(revoker)),
            None => Ok(self.network()?.invite()),
        }
    }

    /// Proves the code to the inviter and learns who would gain access. Nothing changes on either
    /// side until [`Self::finish_join`].
    pub async fn begin_join(&self, ticket: &Ticket) -> Result<JoinOffer, JoinError> {
        PendingJoin::check_free(&self.roster().borrow())?;
        if ticket.needs_discovery() && !self.settings.discovers() {
            return Err(JoinError::NoDiscovery);
        }
        let pending = PendingJoin::begin(&*self.network()?, &self.ledger, ticket).await?;
        Ok(self.pending_join.lock().insert(pending).offer.clone())
    }

    pub async fn finish_join(&self, inviter: NodeId) -> Result<JoinOffer, JoinError> {
        let pending = self.pending_join.lock().take_if(|pending| pending.offer.inviter == inviter);
        let (pending, network) = (pending.ok_or(JoinError::CutOff)?, self.network()?);
        // First, since a join whose last frame is lost fails here and still takes effect.
        network.withdraw_invites();
        pending.finish(&network.mesh, &self.ledger).await
    }

    pub fn abandon_join(&self) {
        self.pending_join.lock().take();
    }

    /// The members that only `member` vouches for.
    pub fn dependents(&self, member: NodeId) -> BTreeSet<NodeId> {
        self.ledger.dependents(member)
    }

    /// Revokes `member` and those of its dependents that are not in `keep`, and returns them all.
    pub fn revoke(&self, member: NodeId, keep: &[NodeId]) -> Result<Vec<NodeId>, TrustError> {
        let revoked = self.ledger.revoke(member, keep)?;
        self.trust_changed();
        Ok(revoked)
    }

    pub fn rename(&self, name: &str) -> Result<(), TrustError> {
        self.ledger.rename(name)?;
        self.trust_changed();
        Ok(())
    }

    /// Takes a new key and forgets every member. The old key is not revoked, since a copy of this
    /// home may still be using it.
    pub async fn leave(&self) -> Result<(), TrustError> {
        let old = {
            let mut network = self.network.lock();
            self.ledger.reset()?;
            network.take()
        };
        let released = old.as_ref().map(|old| old.mesh.released());
        self.shut_down(old).await;
        if let Some(released) = released {
            released.await;
        }
        Ok(())
    }

    /// Tells the peers, so that they show this node as offline at once.
    pub async fn close(&self) {
        let network = self.network.lock().clone();
        self.shut_down(network).await;
    }

    async fn shut_down(&self, network: Option<Arc<Inviter>>) {
        self.abandon_join();
        if let Some(network) = network {
            network.withdraw_invites();
            network.mesh.close().await;
        }
    }

    fn trust_changed(&self) {
        if let Some(mesh) = self.mesh() {
            mesh.trust_changed();
        }
    }

    fn network(&self) -> Result<Arc<Inviter>, OpenError> {
        let mut network = self.network.lock();
        if let Some(open) = &*network {
            return Ok(open.clone());
        }
        let (key, file) = (self.ledger.key(), self.dir.join(ADDRESSES_FILE));
        let (mesh, joiners) =
            Mesh::open(&key, &self.settings, file, self.ledger.clone(), self.links.clone())?;
        Ok(network.insert(Inviter::start(mesh, joiners, self.ledger.clone())).clone())
    }
}

struct MeshRef(Arc<Inviter>);

impl Deref for MeshRef {
    type Target = Mesh;

    fn deref(&self) -> &Mesh {
        &self.0.mesh
    }
}
