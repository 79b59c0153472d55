//! What the node knows of the mesh, and who else is on the local network.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use schemars::JsonSchema;
use scout_broker::Site;
use scout_mesh::{Neighbour, NodeId, Presence, Source};
use scout_pairing::{Roster, access::Action};
use serde::{Deserialize, Serialize};

use super::{findings, node_ref, refusal};
use crate::{
    Refusal,
    api::{Answer, Call, Caller, NodeRef},
    node::Node,
};

const MAX_DISCOVERY: Duration = Duration::from_secs(60);

/// Says what this node knows of the mesh. It never waits for the network.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct MeshStatusRequest {}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MeshStatus {
    pub local_node: NodeRef,
    /// Where this node can be dialled. Empty until the mesh is opened.
    pub listening: Vec<SocketAddr>,
    /// The members, by id.
    pub nodes: BTreeMap<String, PeerView>,
    pub revoked: Vec<NodeRef>,
    pub nearby: Vec<NearbyView>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PeerView {
    pub id: String,
    pub name: String,
    pub role: String,
    pub state: PeerState,
    /// The link's address, or while offline the likeliest one.
    pub address: Option<SocketAddr>,
    #[schemars(with = "Option<String>")]
    pub found_by: Option<Source>,
    pub rtt_ms: Option<f64>,
    pub last_seen: Option<u64>,
    /// Entries that wait in the outbox for it.
    pub queued: u64,
    /// Every address that is dialled, the typed ones first.
    pub addresses: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PeerState {
    Online,
    Offline,
}

/// A node on the local network that is not a member. Nothing about it is proven.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NearbyView {
    pub id: String,
    pub addresses: Vec<SocketAddr>,
    #[schemars(with = "Vec<String>")]
    pub found_by: Vec<Source>,
    pub version: u16,
    pub inviting: bool,
    pub revoked: bool,
}

impl Call for MeshStatusRequest {
    const PATH: &str = "/v1/mesh/status";
    const ACTION: Action = Action::Read;
    type Reply = MeshStatus;
}

impl Answer for MeshStatusRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<MeshStatus, Refusal> {
        let (roster, mesh) = (node.roster(), node.membership.mesh());
        let (mut nodes, mut warnings) = (BTreeMap::new(), findings::of_this_node(node));
        for (id, name) in &roster.members {
            let presence = node.membership.presence(*id);
            warnings.extend(findings::of_refusal(&node_ref(*id, name), &presence));
            let queued = node.broker.store().read(|records| records.queued_for(&Site::peer(id)))?;
            nodes.insert(id.to_string(), peer_view(*id, name, presence, queued));
        }
        Ok(MeshStatus {
            local_node: node_ref(roster.id, &roster.name),
            listening: mesh.as_ref().map(|mesh| mesh.addresses()).unwrap_or_default(),
            nodes,
            revoked: roster.revoked.iter().map(|(id, name)| node_ref(*id, name)).collect(),
            nearby: strangers(&roster, mesh.iter().flat_map(|mesh| mesh.nearby())),
            warnings: warnings.iter().map(findings::Finding::sentence).collect(),
        })
    }
}

/// Opens the mesh, asks who is there and listens.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DiscoverRequest {
    pub listen_ms: u64,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Discovered {
    pub nearby: Vec<NearbyView>,
}

impl Call for DiscoverRequest {
    const PATH: &str = "/v1/mesh/discover";
    const ACTION: Action = Action::Pair;
    type Reply = Discovered;

    fn wait(&self) -> Duration {
        Duration::from_millis(self.listen_ms).min(MAX_DISCOVERY)
    }
}

impl Answer for DiscoverRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<Discovered, Refusal> {
        if !node.membership.settings().discovers() {
            return Err(Refusal::new("discovery_off", "discovery is off on this node")
                .next("change [mesh] in config.toml, then run `scout node restart`"));
        }
        let start = Instant::now();
        let mesh = node.membership.open_mesh().map_err(|error| refusal("cannot_listen", error))?;
        mesh.search();
        tokio::time::sleep(self.wait()).await;
        let heard = mesh.nearby().into_iter().filter(|neighbour| neighbour.heard_since(start));
        Ok(Discovered { nearby: strangers(&node.roster(), heard) })
    }
}

pub(crate) fn milliseconds(time: Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}

fn peer_view(id: NodeId, name: &str, presence: Presence, queued: u64) -> PeerView {
    let typed = presence.typed.iter().map(ToString::to_string);
    PeerView {
        id: id.to_string(),
        name: name.to_owned(),
        role: "member".into(),
        state: if presence.online { PeerState::Online } else { PeerState::Offline },
        address: presence.route.map(|(address, _)| address).or(presence.addresses.first().copied()),
        found_by: presence.route.map(|(_, source)| source),
        rtt_ms: presence.rtt.map(milliseconds),
        last_seen: presence.last_seen,
        queued,
        addresses: typed.chain(presence.addresses.iter().map(ToString::to_string)).collect(),
    }
}

fn strangers(roster: &Roster, heard: impl Iterator<Item = Neighbour>) -> Vec<NearbyView> {
    let view = |neighbour: Neighbour| {
        let ways =
            [(neighbour.heard_by_mdns, Source::Mdns), (neighbour.heard_by_beacon, Source::Beacon)];
        let mut addresses: Vec<_> =
            neighbour.addresses.iter().map(|(address, _)| *address).collect();
        addresses.sort();
        NearbyView {
            id: neighbour.id.to_string(),
            addresses,
            found_by: ways.into_iter().filter_map(|(heard, way)| heard.map(|_| way)).collect(),
            version: neighbour.version,
            inviting: !neighbour.invites.is_empty(),
            revoked: roster.revoked.contains_key(&neighbour.id),
        }
    };
    heard.filter(|neighbour| !roster.members.contains_key(&neighbour.id)).map(view).collect()
}
