//! Probes made from the node itself, since a firewall or a privacy setting may treat it unlike a shell.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use schemars::JsonSchema;
use scout_mesh::{Mesh, Neighbour, NodeId, PROTOCOL_VERSION, Settings};
use scout_pairing::{Roster, access::Action};
use serde::{Deserialize, Serialize};

use super::{Finding, Severity, find_member, findings, node_ref, status::milliseconds};
use crate::{
    Refusal,
    api::{Answer, Call, Caller, NodeRef},
    node::Node,
};

/// Covers mDNS's second query, so that one lost packet is not taken for a block.
const LISTEN_TIME: Duration = Duration::from_secs(4);
const LISTEN_STEP: Duration = Duration::from_millis(50);

/// Times a round trip to members.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct PingRequest {
    /// Every member when absent.
    pub node: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pong {
    pub rtt_ms: Option<f64>,
    #[serde(flatten)]
    pub finding: Finding,
}

impl Call for PingRequest {
    const PATH: &str = "/v1/mesh/ping";
    const ACTION: Action = Action::Read;
    type Reply = Vec<Pong>;
}

impl Answer for PingRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<Vec<Pong>, Refusal> {
        let members = match self.node {
            Some(typed) => vec![find_member(node, &typed)?],
            None => by_name(&node.roster()),
        };
        let Some(mesh) = node.membership.mesh().filter(|_| !members.is_empty()) else {
            let Finding { code, message, next, .. } = unpaired();
            return Err(Refusal { next, ..Refusal::new(&code, message) });
        };
        Ok(probe(&mesh, &members).await)
    }
}

/// Diagnoses the mesh, without opening it.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct MeshDoctorRequest {}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Diagnosis {
    /// No finding is a failure.
    pub ok: bool,
    pub findings: Vec<Finding>,
}

impl Call for MeshDoctorRequest {
    const PATH: &str = "/v1/mesh/doctor";
    const ACTION: Action = Action::Read;
    type Reply = Diagnosis;
}

impl Answer for MeshDoctorRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<Diagnosis, Refusal> {
        let mut findings = Vec::new();
        if let Some(mesh) = node.membership.mesh() {
            let (roster, settings) = (node.roster(), node.membership.settings());
            let members = by_name(&roster);
            let (pongs, heard) = tokio::join!(probe(&mesh, &members), listen(&mesh, settings));
            let any_online = pongs.iter().any(|pong| pong.rtt_ms.is_some());
            findings.extend(pongs.into_iter().map(|pong| pong.finding));
            findings.extend(heard.and_then(|heard| heard.finding(settings, any_online)));
            findings.extend(other_versions(&mesh, &roster));
        }
        // Read again, since a probe may be how this node learns that it was revoked.
        let roster = node.roster();
        if roster.revoked_by.is_some() {
            findings.clear();
        } else if roster.members.is_empty() {
            findings.insert(0, unpaired());
        }
        findings.extend(findings::of_this_node(node));
        Ok(Diagnosis {
            ok: findings.iter().all(|found| found.severity != Severity::Failure),
            findings,
        })
    }
}

async fn probe(mesh: &Mesh, members: &[(NodeId, NodeRef)]) -> Vec<Pong> {
    let start = Instant::now();
    mesh.search();
    let ping = async |(id, member): &(NodeId, NodeRef)| {
        let (probed, presence) = (mesh.probe(*id).await, mesh.presence(*id));
        match probed.map(milliseconds) {
            Ok(rtt) => {
                let route = presence.route.map(|(address, _)| format!(" at {address}"));
                let message =
                    format!("{} answers{} in {rtt:.1} ms", member.name, route.unwrap_or_default());
                Pong { rtt_ms: Some(rtt), finding: Finding::ok("reachable", message).about(member) }
            }
            Err(failure) => {
                let advertising =
                    mesh.nearby().iter().any(|node| node.id == *id && node.heard_since(start));
                Pong {
                    rtt_ms: None,
                    finding: findings::of_failure(member, &failure, &presence, advertising),
                }
            }
        }
    };
    join_all(members.iter().map(ping)).await
}

/// Which ways of discovery brought an answer to a search.
struct Heard {
    mdns: bool,
    beacon: bool,
}

async fn listen(mesh: &Mesh, settings: &Settings) -> Option<Heard> {
    let start = Instant::now();
    while settings.discovers() {
        let nearby = mesh.nearby();
        let any = |when: fn(&Neighbour) -> Option<Instant>| {
            nearby.iter().any(|node| when(node) >= Some(start))
        };
        let heard = Heard {
            mdns: any(|node| node.heard_by_mdns),
            beacon: any(|node| node.heard_by_beacon),
        };
        let is_complete = heard.mdns == settings.mdns && heard.beacon == settings.beacon;
        if is_complete || start.elapsed() >= LISTEN_TIME {
            return Some(heard);
        }
        tokio::time::sleep(LISTEN_STEP).await;
    }
    None
}

impl Heard {
    /// Silence shows nothing unless some node is known to be running.
    fn finding(&self, settings: &Settings, any_online: bool) -> Option<Finding> {
        Some(match (self.mdns, self.beacon) {
            (false, false) if !any_online => return None,
            (false, false) => Finding::warning(
                "multicast_blocked",
                "no adverts arrive: multicast and broadcast are blocked, or the members are on other networks",
                "links work, but a node that moves may need `scout mesh add-address NODE HOST`",
            ),
            (false, true) if settings.mdns => Finding::warning(
                "multicast_blocked",
                "beacons arrive and mDNS does not: multicast is blocked, or mDNS is off on the other nodes",
                "nothing is needed while the beacon works; to mend it, allow multicast to UDP port 5353",
            ),
            (true, true) => {
                Finding::ok("discovery", "nodes are heard by mDNS and by beacon".into())
            }
            (true, false) => Finding::ok("discovery", "nodes are heard by mDNS".into()),
            (false, true) => Finding::ok("discovery", "nodes are heard by beacon".into()),
        })
    }
}

fn other_versions(mesh: &Mesh, roster: &Roster) -> Vec<Finding> {
    let strangers = mesh.nearby().into_iter().filter(|node| !roster.members.contains_key(&node.id));
    (strangers.filter(|node| node.version != PROTOCOL_VERSION))
        .map(|node| {
            findings::of_version(&format!("the unpaired node {}", node.id.short()), node.version)
        })
        .collect()
}

fn unpaired() -> Finding {
    Finding::warning(
        "not_paired",
        "this node is not paired with any other",
        "run `scout mesh invite` on one machine and `scout mesh join CODE` on the other",
    )
}

fn by_name(roster: &Roster) -> Vec<(NodeId, NodeRef)> {
    let mut members: Vec<_> =
        roster.members.iter().map(|(id, name)| (*id, node_ref(*id, name))).collect();
    members.sort_by(|a, b| a.1.name.cmp(&b.1.name));
    members
}
