//! What outlives a restart: the port, and where and when each member was last seen.

use std::{collections::BTreeMap, io, net::SocketAddr, path::PathBuf};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{HostPort, Peers, Source};
use crate::{NodeId, private_file};

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Saved {
    pub(crate) port: Option<u16>,
    members: BTreeMap<NodeId, SavedMember>,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SavedMember {
    proven: Vec<SocketAddr>,
    hints: Vec<SocketAddr>,
    typed: Vec<HostPort>,
    last_seen: Option<u64>,
}

impl Saved {
    pub(crate) fn restore(self, peers: &Peers) {
        for (id, saved) in self.members {
            let Some(peer) = peers.member(id) else { continue };
            peer.history.lock().last_seen = saved.last_seen;
            let mut book = peer.book.lock();
            for address in saved.proven.into_iter().rev() {
                book.prove(address, Source::Saved);
            }
            for address in saved.hints.into_iter().rev() {
                book.hint(address, Source::Saved);
            }
            saved.typed.into_iter().rev().for_each(|host| book.add_typed(host));
        }
    }

    fn of(peers: &Peers) -> Self {
        let members = peers.members().into_iter().map(|peer| {
            let presence = peer.presence();
            let proven: Vec<_> = peer.book.lock().proven().collect();
            let hints = presence.addresses.into_iter().skip(proven.len()).collect();
            (
                peer.id,
                SavedMember { proven, hints, typed: presence.typed, last_seen: presence.last_seen },
            )
        });
        Self { port: Some(peers.endpoint.bound().port()), members: members.collect() }
    }
}

pub(crate) struct SavedFile {
    path: PathBuf,
    /// Held across a write, so an older state never lands on top of a newer one.
    written: Mutex<Saved>,
}

impl SavedFile {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path, written: Mutex::default() }
    }

    /// The file holds only hints, so a damaged one is no reason not to start.
    pub(crate) fn load(&self) -> Saved {
        let loaded = private_file::read(&self.path).and_then(|bytes| {
            bytes.map_or_else(|| Ok(Saved::default()), |bytes| Ok(serde_json::from_slice(&bytes)?))
        });
        loaded.unwrap_or_else(|error| {
            tracing::warn!(path = %self.path.display(), %error, "ignoring the saved addresses");
            Saved::default()
        })
    }

    /// Blocks until the present state is on disk.
    pub(crate) fn save(&self, peers: &Peers) -> io::Result<()> {
        let mut written = self.written.lock();
        let saved = Saved::of(peers);
        if saved != *written {
            private_file::write(&self.path, &serde_json::to_vec_pretty(&saved)?)?;
            *written = saved;
        }
        Ok(())
    }
}
