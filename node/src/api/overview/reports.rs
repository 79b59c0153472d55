//! What each node says of itself, and the long polls that keep the members' word fresh for as long
//! as somebody looks at an overview.

use std::{collections::HashMap, sync::Arc, time::Duration};

use schemars::JsonSchema;
use scout_broker::ledger::{Among, Listing, Records};
use scout_mesh::NodeId;
use scout_pairing::access::Action;
use serde::{Deserialize, Serialize};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{LinkView, Load, digest};
use crate::{
    Refusal,
    api::{Answer, Call, Caller, FlightView, MAX_WAIT, mesh::milliseconds},
    federation,
    node::Node,
};

const MAX_OPEN: usize = 100;
const MAX_ENDED: usize = 50;
/// Round trips drift without an event, so a report is never older than this.
const REPORT_WAIT: Duration = Duration::from_secs(30);
/// A member that runs a thousand asks a second is not asked for a report on each.
const REPORT_GAP: Duration = Duration::from_millis(50);
/// After a refusal, as from a member whose store is failing.
const RETRY_GAP: Duration = Duration::from_secs(5);
/// Bridges the time between a client's calls.
const LINGER: Duration = Duration::from_secs(5);

/// Each receiver is somebody who looks.
pub(crate) type Reports = watch::Sender<HashMap<NodeId, Heard>>;

#[derive(Clone, Default)]
pub(crate) struct Heard {
    pub(super) report: Option<Arc<Report>>,
    /// The member will say when `report` no longer holds.
    pub(super) current: bool,
    followed: bool,
}

/// Asks a member for its own part of an overview.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ReportRequest {
    /// Holds the reply while the report's stamp would be this.
    unless: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Report {
    pub(super) stamp: u64,
    pub(super) load: Load,
    pub(super) links: Vec<LinkView>,
    pub(super) flights: Vec<FlightView>,
    pub(super) truncated: bool,
}

impl Call for ReportRequest {
    const PATH: &str = "/v1/overview/report";
    const PUBLIC: bool = false;
    const ACTION: Action = Action::Read;
    type Reply = Report;
}

impl Answer for ReportRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<Report, Refusal> {
        if let Some(known) = self.unless {
            timeout(REPORT_WAIT, changed(node, known)).await.unwrap_or(Ok(()))?;
        }
        Report::here(node, stamp(node, &node.linked_peers())?)
    }
}

impl Report {
    /// `stamp` is taken first, so that a change in between is reported again and never missed.
    pub(super) fn here(node: &Node, stamp: u64) -> Result<Self, Refusal> {
        let slots = node.broker.settings().limits.workers;
        let (mut flights, truncated, load) = node.broker.store().read(|records| {
            let mut flights = records.list(Listing::Open, Among::All, MAX_OPEN + 1)?;
            let truncated = flights.len() > MAX_OPEN;
            if truncated {
                flights.pop();
                flights.extend(records.list(Listing::Blocked, Among::All, MAX_OPEN)?);
                flights.extend(records.started(MAX_OPEN)?);
            }
            flights.extend(records.last_ended(MAX_ENDED)?);
            Ok((flights, truncated, records.load(slots)?))
        })?;
        flights.sort_by(|a, b| (&a.id, b.version).cmp(&(&b.id, a.version)));
        flights.dedup_by(|a, b| a.id == b.id);
        let link = |peer: NodeId| LinkView {
            to: peer.to_string(),
            rtt_ms: node.membership.presence(peer).rtt.map(milliseconds),
        };
        Ok(Self {
            stamp,
            load,
            links: node.linked_peers().into_iter().map(link).collect(),
            flights: flights.into_iter().map(|flight| FlightView::of(node, flight)).collect(),
            truncated,
        })
    }
}

/// Differs whenever this node's report would, apart from round trips.
pub(super) fn stamp(node: &Node, linked: &[NodeId]) -> Result<u64, Refusal> {
    let (roster, mut linked) = (node.roster(), linked.to_vec());
    linked.sort();
    let logged = node.broker.store().read(|records| records.last_event())?;
    Ok(digest((logged, linked, roster.name, roster.members)))
}

/// Resolves once this node's stamp is no longer `known`.
pub(super) async fn changed(node: &Node, known: u64) -> Result<(), Refusal> {
    let (mut links, mut roster) = (node.links.subscribe(), node.membership.roster());
    let last_event = |records: Records| records.last_event();
    loop {
        let logged = node.broker.store().read(last_event)?;
        if stamp(node, &node.linked_peers())? != known {
            return Ok(());
        }
        tokio::select! {
            seen = node.broker.watch(MAX_WAIT, last_event, |last| *last != logged) => seen.map(drop)?,
            _ = links.changed() => {}
            _ = roster.changed() => {}
        }
    }
}

/// Starts to follow those of `peers` that are not followed yet.
pub(super) fn follow(node: &Arc<Node>, peers: &[NodeId]) {
    node.reports.send_if_modified(|heard| {
        for peer in peers {
            if !std::mem::replace(&mut heard.entry(*peer).or_default().followed, true) {
                tokio::spawn(follow_while_wanted(node.clone(), *peer));
            }
        }
        false
    });
}

pub(super) fn linger(interest: watch::Receiver<HashMap<NodeId, Heard>>) {
    tokio::spawn(async move {
        sleep(LINGER).await;
        drop(interest);
    });
}

async fn follow_while_wanted(node: Arc<Node>, peer: NodeId) {
    let (mut links, link) = (node.links.subscribe(), node.link(peer));
    let replaced = links.wait_for(|links| match (links.get(&peer), &link) {
        (Some(now), Some(then)) => !Arc::ptr_eq(now, then),
        _ => true,
    });
    tokio::select! {
        () = hear_from(&node, peer) => {}
        () = node.reports.closed() => {}
        _ = replaced => {}
    }
    node.reports.send_modify(|heard| {
        let heard = heard.entry(peer).or_default();
        (heard.followed, heard.current) = (false, false);
    });
}

async fn hear_from(node: &Node, peer: NodeId) {
    let mut unless = None;
    loop {
        let report = federation::call(node, peer, &ReportRequest { unless }).await.ok();
        unless = report.as_ref().map(|report| report.stamp);
        node.reports.send_modify(|heard| {
            let heard = heard.entry(peer).or_default();
            heard.current = report.is_some();
            heard.report = report.map(Arc::new).or(heard.report.take());
        });
        sleep(if unless.is_some() { REPORT_GAP } else { RETRY_GAP }).await;
    }
}
