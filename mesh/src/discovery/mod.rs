//! Finding nodes on the local network. Everything heard here is a hint and grants nothing.

mod announcer;
pub(crate) mod beacon;
mod mdns;
mod nearby;

use std::net::SocketAddr;

pub(crate) use announcer::Announcer;
pub(crate) use nearby::Nearby;
pub use nearby::Neighbour;
use serde::{Deserialize, Serialize};

use crate::{NodeId, Source};

/// More than a node ever has open. It bounds what a forged advert can make others store.
const MAX_INVITES: usize = 16;

/// All that a node tells the network about itself. Frozen, so that any release can read it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Advert {
    pub(crate) version: u16,
    pub(crate) id: NodeId,
    pub(crate) port: u16,
    /// The numbers of the open invites.
    pub(crate) invites: Vec<u16>,
}

pub(crate) struct Sighting {
    pub(crate) advert: Advert,
    pub(crate) addresses: Vec<SocketAddr>,
    pub(crate) source: Source,
    /// The node just started, changed network or is looking for others.
    pub(crate) searching: bool,
}
