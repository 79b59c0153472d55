//! The whole mesh in one reply, for the page and the TUI.

mod merge;
mod reports;

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use reports::{Heard, Report};
pub(crate) use reports::{ReportRequest, Reports};
use schemars::JsonSchema;
use scout_broker::ids;
pub use scout_broker::ledger::Load;
use scout_mesh::NodeId;
use scout_pairing::access::Action;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep_until};

use super::{Answer, Call, Caller, FlightView, capped_wait};
use crate::{Refusal, node::Node};

/// How long a first call waits for the members, so that a healthy mesh is drawn once and whole.
const FIRST_REPORTS: Duration = Duration::from_millis(150);

/// Describes every node and its work, or waits for any of that to change.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct OverviewRequest {
    /// That of the last reply.
    pub cursor: Option<String>,
    /// Holds the reply until something has changed since `cursor`, for at most this long.
    pub wait_ms: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    pub cursor: String,
    /// This node's clock.
    pub now: u64,
    /// This node, and then the members by name.
    pub nodes: Vec<NodeOverview>,
    /// Each flight once, newest first. From each node come up to 100 that wait for a person, 100
    /// that run, the newest 100 that are open, and the last 50 that ended.
    pub flights: Vec<FlightView>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeOverview {
    pub id: String,
    pub name: String,
    pub local: bool,
    /// Whether this node has a link to it.
    pub online: bool,
    /// False while it is offline or has yet to answer. `load`, `links` and its flights with other
    /// members are then the last that were heard since this node started.
    pub current: bool,
    pub last_seen: Option<u64>,
    pub rtt_ms: Option<f64>,
    pub load: Option<Load>,
    pub links: Vec<LinkView>,
    /// It has more open flights than are listed.
    pub truncated: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LinkView {
    /// The id of the node at the other end.
    pub to: String,
    pub rtt_ms: Option<f64>,
}

impl Call for OverviewRequest {
    const PATH: &str = "/v1/overview";
    const ACTION: Action = Action::Read;
    type Reply = Overview;

    fn wait(&self) -> Duration {
        capped_wait(self.wait_ms)
    }
}

impl Answer for OverviewRequest {
    async fn answer(self, node: &Arc<Node>, caller: &Caller) -> Result<Overview, Refusal> {
        if caller.is_member() {
            return Err(caller.forbidden());
        }
        let wait = if self.cursor.is_some() { self.wait() } else { FIRST_REPORTS };
        let deadline = Instant::now() + wait;
        let mut interest = node.reports.subscribe();
        loop {
            let linked = node.linked_peers();
            reports::follow(node, &linked);
            let heard = interest.borrow_and_update().clone();
            let stamp = reports::stamp(node, &linked)?;
            let cursor = cursor(stamp, &heard);
            let ready = match &self.cursor {
                Some(known) => *known != cursor,
                None => linked.iter().all(|peer| heard.get(peer).is_some_and(|h| h.current)),
            };
            if ready || Instant::now() >= deadline {
                reports::linger(interest);
                let overview = Overview::of(node, cursor, Report::here(node, stamp)?, &heard);
                // The links that a stopping node closes say nothing about the members.
                let closing = node.closing.load(Ordering::SeqCst);
                return if closing { Err(Refusal::stopping()) } else { overview };
            }
            tokio::select! {
                changed = reports::changed(node, stamp) => changed?,
                _ = interest.changed() => {}
                () = sleep_until(deadline) => {}
            }
        }
    }
}

impl Overview {
    fn of(
        node: &Node,
        cursor: String,
        own: Report,
        heard: &HashMap<NodeId, Heard>,
    ) -> Result<Self, Refusal> {
        let roster = node.roster();
        let mut members: Vec<_> = (roster.members.into_iter())
            .map(|(id, name)| {
                let (presence, online) = (node.membership.presence(id), node.link(id).is_some());
                let report = heard.get(&id).and_then(|heard| heard.report.as_deref());
                let view = NodeOverview {
                    id: id.to_string(),
                    name,
                    local: false,
                    online,
                    current: online && heard.get(&id).is_some_and(|heard| heard.current),
                    last_seen: presence.last_seen,
                    rtt_ms: presence.rtt.map(super::mesh::milliseconds),
                    load: report.map(|report| report.load),
                    links: report.map(|report| report.links.clone()).unwrap_or_default(),
                    truncated: report.is_some_and(|report| report.truncated),
                };
                (view, report.map_or(&[][..], |report| &report.flights))
            })
            .collect();
        members.sort_by(|a, b| a.0.name.cmp(&b.0.name));
        let here = NodeOverview {
            id: roster.id.to_string(),
            name: roster.name,
            local: true,
            online: true,
            current: true,
            last_seen: None,
            rtt_ms: None,
            load: Some(own.load),
            links: own.links,
            truncated: own.truncated,
        };
        let flights = merge::flights(node, &here.id, own.flights, &members)?;
        let nodes = [here].into_iter().chain(members.into_iter().map(|(view, _)| view)).collect();
        Ok(Self { cursor, now: ids::now(), nodes, flights })
    }
}

fn cursor(own: u64, heard: &HashMap<NodeId, Heard>) -> String {
    let mut stamps: Vec<_> = (heard.iter())
        .filter_map(|(peer, heard)| Some((peer, heard.current, heard.report.as_ref()?.stamp)))
        .collect();
    stamps.sort();
    format!("{:016x}", digest((own, stamps)))
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
