//! What a running node holds, shared by the API and the links to peers.

use std::{
    collections::HashMap,
    env, fs,
    os::unix::fs::MetadataExt,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use parking_lot::Mutex;
use scout_broker::{Broker, Site, routing::Place, search::Search};
use scout_mesh::{Link, NodeId};
use scout_pairing::{Membership, Roster};
use tokio::sync::watch;

use crate::{
    Home, Refusal,
    api::{Logins, Reports, Routes},
    config::Config,
    federation,
    gateway::{self, Gateway},
    hooks::{self, Hooks},
};

pub(crate) struct Node {
    pub(crate) home: Home,
    pub(crate) broker: Arc<Broker>,
    pub(crate) membership: Arc<Membership>,
    pub(crate) routes: Routes,
    pub(crate) gateway: Gateway,
    pub(crate) logins: Logins,
    /// The links on which entries flow.
    pub(crate) links: watch::Sender<HashMap<NodeId, Arc<Link>>>,
    pub(crate) hooks: watch::Sender<Hooks>,
    pub(crate) reports: Reports,
    pub(crate) search: Search,
    pub(crate) closing: AtomicBool,
    config_read: Mutex<(Stamp, Result<(), Refusal>)>,
}

/// Changes whenever a file does.
pub(crate) type Stamp = Option<(u64, u64, i64, i64)>;

impl Node {
    pub(crate) async fn open(home: Home, config: Config) -> Result<Arc<Self>, Refusal> {
        let dir = home.node_dir();
        let cannot_start = |error: &dyn std::fmt::Display| {
            Refusal::new("start_failed", format!("the node cannot start: {error}"))
        };
        let program = env::current_exe().map_err(|error| cannot_start(&error))?;
        let home_dir = home.dir().to_string_lossy().into_owned();
        let worker_env = ["OPENSCOUT_HOME", "OPENSCOUT_WORKER_HOME"]
            .map(|name| (name.to_owned(), home_dir.clone()));
        let (membership, links) = Membership::open(&dir, &config.name, config.mesh)
            .await
            .map_err(|error| cannot_start(&error))?;
        let node = Arc::new(Self {
            search: Search::new(&dir, program.clone()),
            broker: Broker::open(&dir, config.broker, program, worker_env.into())?,
            membership,
            routes: Routes::all(),
            gateway: Gateway::load(&home, config.gateway),
            logins: Logins::default(),
            links: watch::Sender::default(),
            hooks: watch::Sender::default(),
            reports: Reports::default(),
            closing: AtomicBool::default(),
            config_read: Mutex::new((stamp(&home.config_file()), Ok(()))),
            home,
        });
        hooks::configure(&node, config.hooks, saved_at(stamp(&node.home.config_file())));
        hooks::start(&node);
        federation::start(&node, links);
        gateway::start(&node);
        Ok(node)
    }

    pub(crate) async fn close(&self) {
        self.closing.store(true, Ordering::SeqCst);
        self.membership.close().await;
        self.broker.store().close().await;
    }

    /// Takes up edits to the config. While it is broken, the last sound one stays in force.
    pub(crate) fn reload_config(&self) -> Result<(), Refusal> {
        let mut read = self.config_read.lock();
        let stamp = stamp(&self.home.config_file());
        if stamp != read.0 {
            let config = self.home.check_set_up().and_then(|()| self.home.config());
            let take_up = |config: Config| {
                self.broker.configure(config.broker);
                self.gateway.configure(config.gateway);
                hooks::configure(self, config.hooks, saved_at(stamp));
            };
            *read = (stamp, config.map(take_up));
        }
        read.1.clone()
    }

    pub(crate) fn roster(&self) -> Roster {
        self.membership.roster().borrow().clone()
    }

    pub(crate) fn link(&self, peer: NodeId) -> Option<Arc<Link>> {
        self.links.borrow().get(&peer).cloned()
    }

    /// Whether a site is this node, or a member that is online.
    pub(crate) fn reaches(&self, site: &Site) -> bool {
        site.is_here() || peer_of(site).is_some_and(|peer| self.links.borrow().contains_key(&peer))
    }

    pub(crate) fn linked_peers(&self) -> Vec<NodeId> {
        self.links.borrow().keys().copied().collect()
    }

    /// This node, without its directory, and then the members.
    pub(crate) fn places(&self) -> Vec<Place> {
        let Roster { id, name, members, .. } = self.roster();
        let here = Place { site: Site::HERE, key: id.to_string(), name, directory: None };
        let members = members.into_iter().map(|(id, name)| {
            let site = Site::peer(id);
            Place { directory: self.broker.directory_of(&site), key: site.to_string(), site, name }
        });
        [here].into_iter().chain(members).collect()
    }
}

/// The peer that a site stands for, or `None` for this node.
pub(crate) fn peer_of(site: &Site) -> Option<NodeId> {
    site.as_str().parse().ok()
}

/// In milliseconds since 1970.
fn saved_at(stamp: Stamp) -> u64 {
    stamp.map_or_else(scout_broker::ids::now, |(.., seconds, nanos)| {
        (seconds * 1000 + nanos / 1_000_000) as u64
    })
}

pub(crate) fn stamp(file: &Path) -> Stamp {
    let file = fs::metadata(file).ok()?;
    Some((file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}
