//! The calls behind `scout search`, and the events of sessions that Scout did not start.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures_util::future::join_all;
use schemars::JsonSchema;
use scout_broker::{
    routing::find_node,
    search::{Contents, Coverage, Found, Hit, Indexed, LatestEvents, Progress, Query, Scope},
    transcripts::{self, Filter, Root, Variables},
};
use scout_pairing::access::Action;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{Answer, Call, Caller, MAX_WAIT, NodeRef};
use crate::{
    Refusal, federation,
    node::{Node, peer_of},
};

/// Above the time that a query allows itself.
const MEMBER_LIMIT: Duration = Duration::from_secs(8);
pub const DEFAULT_EVENTS: usize = 80;

/// Brings the search index up to date, and replies when that is done. Hanging up stops it, and
/// the next call goes on from there.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct SearchIndexRequest {
    pub scope: Scope,
    /// The caller's `CLAUDE_CONFIG_DIR`, `CODEX_HOME` and the like, which name more places to look
    /// in on this node.
    pub variables: Variables,
    /// Nodes' names with commas between them, or `all`. Without it, this node.
    pub on: Option<String>,
}

/// Says how far the indexing on this node has come, or null if none runs.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct SearchProgressRequest {}

/// Says what the search index holds.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SearchStatusRequest {
    /// Nodes' names with commas between them, or `all`. Without it, this node.
    pub on: Option<String>,
}

/// Searches the indexed sessions and asks.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SearchRequest {
    pub query: Query,
    /// Nodes' names with commas between them, or `all`. Without it, this node.
    pub on: Option<String>,
}

/// Reads the latest events from the transcripts on this node, whoever started their sessions.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TranscriptEventsRequest {
    pub filter: Filter,
    /// 80 unless given. The oldest are left out past 1 MiB.
    pub limit: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}ByNode")]
pub struct ByNode<T> {
    pub nodes: Vec<OnNode<T>>,
    /// The nodes that did not answer, or that have no index.
    pub missing: Vec<OnNode<Refusal>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}OnNode")]
pub struct OnNode<T> {
    pub node: NodeRef,
    pub local: bool,
    #[serde(flatten)]
    pub value: T,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct SearchResults {
    /// Each session once, the best first.
    pub hits: Vec<OnNode<Hit>>,
    /// How complete each node's answer is.
    #[serde(flatten)]
    pub searched: ByNode<Coverage>,
}

impl Call for SearchIndexRequest {
    const PATH: &str = "/v1/search/index";
    const ACTION: Action = Action::Search;
    type Reply = ByNode<Indexed>;

    fn wait(&self) -> Duration {
        MAX_WAIT
    }
}

impl Answer for SearchIndexRequest {
    async fn answer(self, node: &Arc<Node>, caller: &Caller) -> Result<Self::Reply, Refusal> {
        if !self.variables.is_empty() {
            caller.check(node, Action::NameFolder)?;
        }
        let here =
            async { node.search.index(roots(node, &self.variables)?, self.scope.clone()).await };
        let there = Self { scope: self.scope.clone(), ..Self::default() };
        survey(node, caller, self.on.as_deref(), here, &there, only).await
    }
}

impl Call for SearchProgressRequest {
    const PATH: &str = "/v1/search/progress";
    const GET: bool = true;
    const ACTION: Action = Action::Search;
    type Reply = Option<Progress>;
}

impl Answer for SearchProgressRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<Self::Reply, Refusal> {
        Ok(node.search.progress())
    }
}

impl Call for SearchStatusRequest {
    const PATH: &str = "/v1/search/status";
    const ACTION: Action = Action::Search;
    type Reply = ByNode<Contents>;
}

impl Answer for SearchStatusRequest {
    async fn answer(self, node: &Arc<Node>, caller: &Caller) -> Result<Self::Reply, Refusal> {
        let here = node.search.contents();
        survey(node, caller, self.on.as_deref(), here, &Self::default(), only).await
    }
}

impl Call for SearchRequest {
    const PATH: &str = "/v1/search/query";
    const ACTION: Action = Action::Search;
    type Reply = SearchResults;
}

impl Answer for SearchRequest {
    async fn answer(mut self, node: &Arc<Node>, caller: &Caller) -> Result<Self::Reply, Refusal> {
        self.query.shorten();
        let (on, broker) = (self.on.take(), node.broker.clone());
        let is_kept = move |id: &str| broker.store().read(|all| all.has_flight(id)) == Ok(true);
        let here = node.search.query(self.query.clone(), is_kept);
        let ByNode { nodes, missing } = survey(node, caller, on.as_deref(), here, &self, |reply| {
            let hits = reply.hits.into_iter().map(|hit| hit.value).collect();
            Ok(Found { hits, coverage: only(reply.searched)? })
        })
        .await?;
        let (mut hits, mut searched) = (Vec::new(), ByNode { nodes: Vec::new(), missing });
        for OnNode { node, local, value: found } in nodes {
            hits.extend(found.hits.into_iter().map(|value| OnNode {
                node: node.clone(),
                local,
                value,
            }));
            searched.nodes.push(OnNode { node, local, value: found.coverage });
        }
        // An ask between two nodes is in both indexes. Among equals this node's copy stays.
        hits.sort_by(|a, b| b.value.score.total_cmp(&a.value.score).then(b.local.cmp(&a.local)));
        let mut seen = HashSet::new();
        hits.retain(|hit| seen.insert(hit.value.session_id.clone()));
        hits.sort_by(|a, b| a.value.rank(&b.value));
        hits.truncate(self.query.limit());
        Ok(SearchResults { hits, searched })
    }
}

impl Call for TranscriptEventsRequest {
    const PATH: &str = "/v1/transcripts/events";
    const ACTION: Action = Action::Search;
    type Reply = LatestEvents;
}

impl Answer for TranscriptEventsRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<LatestEvents, Refusal> {
        let roots = roots(node, &Variables::new())?;
        node.search.latest(roots, self.filter, self.limit.unwrap_or(DEFAULT_EVENTS)).await
    }
}

fn roots(node: &Node, caller: &Variables) -> Result<Vec<Root>, Refusal> {
    node.reload_config()?;
    Ok(transcripts::roots(&node.broker.settings().harnesses, caller))
}

/// Does `here` on this node and calls `there` on members, as `on` says, all at once.
async fn survey<C: Call, T>(
    node: &Node,
    caller: &Caller,
    on: Option<&str>,
    here: impl Future<Output = Result<T, Refusal>>,
    there: &C,
    unwrap: impl Fn(C::Reply) -> Result<T, Refusal>,
) -> Result<ByNode<T>, Refusal> {
    let places = node.places();
    let chosen: Vec<_> = match on.map(str::trim) {
        None => vec![&places[0]],
        Some(_) if caller.is_member() => return Err(caller.forbidden()),
        Some(all) if all.eq_ignore_ascii_case("all") => places.iter().collect(),
        Some(names) => {
            let find = |name: &str| find_node(&places, name.trim().trim_start_matches("node:"));
            let named = names.trim_matches(',').split(',').map(find);
            let named = named.collect::<Result<Vec<_>, _>>()?;
            places.iter().filter(|place| named.iter().any(|it| it.site == place.site)).collect()
        }
    };
    let (own, members) = chosen.split_at(usize::from(chosen[0].site.is_here()));
    let calls = members
        .iter()
        .filter_map(|place| peer_of(&place.site))
        .map(|peer| timeout(there.wait() + MEMBER_LIMIT, federation::call(node, peer, there)));
    let (own, theirs) = tokio::join!(
        async { if own.is_empty() { None } else { Some(here.await) } },
        join_all(calls)
    );
    let late = |_| {
        Refusal::new("unavailable", "it did not answer in time").next("run `scout mesh doctor`")
    };
    let theirs = theirs.into_iter().map(|reply| unwrap(reply.map_err(late)??));
    let mut all = ByNode { nodes: Vec::new(), missing: Vec::new() };
    for (place, result) in chosen.iter().zip(own.into_iter().chain(theirs)) {
        let (node, local) = (NodeRef::of(node, &place.site, &place.name), place.site.is_here());
        match result {
            Ok(value) => all.nodes.push(OnNode { node, local, value }),
            Err(mut value) => {
                if !local {
                    let there = format!("`scout search index --on {}`", node.name);
                    value.next =
                        value.next.map(|next| next.replace("`scout search index`", &there));
                }
                all.missing.push(OnNode { node, local, value });
            }
        }
    }
    Ok(all)
}

/// A member speaks only for itself.
fn only<T>(mut reply: ByNode<T>) -> Result<T, Refusal> {
    let why = reply.missing.pop().map(|missing| missing.value);
    let silent = || why.unwrap_or_else(|| super::unreadable("the reply names no node"));
    reply.nodes.pop().map(|own| own.value).ok_or_else(silent)
}
