//! Tokens, cost and quota across the mesh. Each node reports the runs that it executed.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::future::join_all;
use schemars::JsonSchema;
use scout_broker::{
    harness::Harness,
    ids,
    ledger::{DailyTally, Tally},
};
use scout_mesh::NodeId;
use scout_pairing::access::Action;
use serde::{Deserialize, Serialize};
use tokio::{sync::Mutex, time::timeout};

use super::{Answer, Call, Caller, NodeRef};
use crate::{Refusal, federation, node::Node};

const DEFAULT_SPAN: Duration = Duration::from_secs(29 * 86_400);
/// Ten years of a dozen models a day.
const MAX_TALLIES: usize = 50_000;
const HARNESS_LIMIT: Duration = Duration::from_secs(15);
const MEMBER_LIMIT: Duration = Duration::from_secs(5);

/// Sums the tokens and cost of the asks that have run on every node, and gives the quota windows
/// that their harnesses report.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct UsageRequest {
    /// From the UTC day that holds this time. The default is the last 30 days.
    pub since: Option<u64>,
    /// What tells rows apart. The default is harness, model and node.
    pub by: Vec<Grouping>,
    /// Starts Claude Code and Codex to ask for their quota. They are sent no prompt.
    pub refresh: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Grouping {
    Day,
    Harness,
    Model,
    Node,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct UsageReport {
    pub since: u64,
    pub rows: Vec<UsageRow>,
    pub total: Spending,
    pub quotas: Vec<QuotaView>,
    /// The members that did not answer. What ran on them is in no figure.
    pub missing: Vec<MissingNode>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct UsageRow {
    #[serde(flatten)]
    pub group: Group,
    #[serde(flatten)]
    pub spending: Spending,
}

/// A field is null if rows are not told apart by it. So is a model that is not known.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Group {
    pub day: Option<String>,
    pub harness: Option<String>,
    pub model: Option<String>,
    pub node: Option<String>,
}

/// A figure is null if no run reported it, and otherwise the sum over those that did.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spending {
    pub runs: u64,
    pub runs_without_tokens: u64,
    pub runs_without_cost: u64,
    /// Includes the cached ones.
    pub input_tokens: Option<u64>,
    pub cached_input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cost_usd: Option<f64>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QuotaView {
    pub node: String,
    pub harness: String,
    /// Such as `five_hour` or `seven_day`.
    pub window: String,
    /// Null if the harness did not say, or if the window has started again since it did.
    pub used_percent: Option<u32>,
    pub resets_at: Option<u64>,
    /// How long ago the harness reported it.
    pub age_ms: u64,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct MissingNode {
    pub node: NodeRef,
    pub reason: String,
}

impl Call for UsageRequest {
    const PATH: &str = "/v1/usage";
    const ACTION: Action = Action::Read;
    type Reply = UsageReport;
}

impl Answer for UsageRequest {
    async fn answer(mut self, node: &Arc<Node>, caller: &Caller) -> Result<UsageReport, Refusal> {
        if caller.is_member() {
            return Err(caller.forbidden());
        }
        if self.by.is_empty() {
            self.by = vec![Grouping::Harness, Grouping::Model, Grouping::Node];
        }
        let since =
            self.since.unwrap_or(ids::now().saturating_sub(DEFAULT_SPAN.as_millis() as u64));
        let (call, roster) = (OwnUsageRequest { since, refresh: self.refresh }, node.roster());
        let members = join_all(roster.members.keys().map(|peer| call.ask(node, *peer)));
        let (own, members) = tokio::join!(call.answer(node, caller), members);
        let (mut heard, mut missing) = (vec![(roster.name, own?)], Vec::new());
        for ((id, name), reply) in roster.members.into_iter().zip(members) {
            match reply {
                Ok(usage) => heard.push((name, usage)),
                Err(reason) => {
                    missing.push(MissingNode { node: NodeRef { id: id.to_string(), name }, reason })
                }
            }
        }
        heard.sort_by(|a, b| a.0.cmp(&b.0));
        let (mut groups, mut total) = (BTreeMap::<Group, Tally>::new(), Tally::default());
        let (mut quotas, mut warnings) = (Vec::new(), Vec::new());
        for (name, usage) in heard {
            for daily in usage.tallies {
                total.add(daily.tally);
                groups.entry(self.group(&name, &daily)).or_default().add(daily.tally);
            }
            quotas
                .extend(usage.quotas.into_iter().map(|it| QuotaView { node: name.clone(), ..it }));
            warnings.extend(usage.warnings.iter().map(|warning| format!("on {name}, {warning}")));
        }
        let rows =
            groups.into_iter().map(|(group, tally)| UsageRow { group, spending: tally.into() });
        Ok(UsageReport {
            since,
            rows: rows.collect(),
            total: total.into(),
            quotas,
            missing,
            warnings,
        })
    }
}

impl UsageRequest {
    fn group(&self, node: &str, daily: &DailyTally) -> Group {
        let part =
            |by, value: &str| (self.by.contains(&by) && !value.is_empty()).then(|| value.into());
        Group {
            day: part(Grouping::Day, &daily.day),
            harness: part(Grouping::Harness, &daily.harness),
            model: part(Grouping::Model, &daily.model),
            node: part(Grouping::Node, node),
        }
    }
}

impl From<Tally> for Spending {
    fn from(Tally { runs, counted, priced, usage }: Tally) -> Self {
        let known = |tokens| (counted > 0).then_some(tokens);
        Self {
            runs,
            runs_without_tokens: runs.saturating_sub(counted),
            runs_without_cost: runs.saturating_sub(priced),
            input_tokens: known(usage.input_tokens),
            cached_input_tokens: known(usage.cached_input_tokens),
            output_tokens: known(usage.output_tokens),
            cost_usd: usage.cost_micro_usd.map(|micro| micro as f64 / 1e6),
        }
    }
}

/// Asks a member for its own part.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub(super) struct OwnUsageRequest {
    since: u64,
    refresh: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(super) struct OwnUsage {
    tallies: Vec<DailyTally>,
    quotas: Vec<QuotaView>,
    warnings: Vec<String>,
}

impl Call for OwnUsageRequest {
    const PATH: &str = "/v1/usage/own";
    const PUBLIC: bool = false;
    const ACTION: Action = Action::Read;
    type Reply = OwnUsage;
}

impl Answer for OwnUsageRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<OwnUsage, Refusal> {
        let warnings = if self.refresh { refresh_all(node).await } else { Vec::new() };
        let (tallies, quotas) = (node.broker.store()).read(|records| {
            Ok((records.tallies(self.since, MAX_TALLIES + 1)?, records.quotas()?))
        })?;
        if tallies.len() > MAX_TALLIES {
            return Err(Refusal::new(
                "too_large",
                format!("that span has over {MAX_TALLIES} tallies"),
            )
            .next("give `scout providers usage` a later --since"));
        }
        let now = ids::now();
        let quotas = quotas.into_iter().map(|(harness, window)| QuotaView {
            node: String::new(),
            harness,
            window: window.name,
            used_percent: window
                .used_percent
                .filter(|_| window.resets_at.is_none_or(|at| at > now)),
            resets_at: window.resets_at,
            age_ms: now.saturating_sub(window.reported_at),
        });
        Ok(OwnUsage { tallies, quotas: quotas.collect(), warnings })
    }
}

impl OwnUsageRequest {
    async fn ask(&self, node: &Node, peer: NodeId) -> Result<OwnUsage, String> {
        let limit = MEMBER_LIMIT + if self.refresh { HARNESS_LIMIT } else { Duration::ZERO };
        match timeout(limit, federation::call(node, peer, self)).await {
            Ok(reply) => reply.map_err(|refusal| refusal.sentence()),
            Err(_) => Err(format!("it did not answer within {limit:?}")),
        }
    }
}

/// Returns the warnings. A harness holds over 100 MB and any reader may ask, so whoever comes during
/// a refresh shares it.
async fn refresh_all(node: &Node) -> Vec<String> {
    static WARNINGS: Mutex<Vec<String>> = Mutex::const_new(Vec::new());
    let Ok(mut warnings) = WARNINGS.try_lock() else { return WARNINGS.lock().await.clone() };
    *warnings = Vec::from_iter(node.reload_config().err().map(|broken| broken.message));
    let settings = node.broker.settings();
    let asked = settings.harnesses.values().map(|it| refresh(node, it, &settings.path));
    warnings.extend(join_all(asked).await.into_iter().filter_map(Result::err));
    warnings.clone()
}

async fn refresh(node: &Node, harness: &Harness, path: &str) -> Result<(), String> {
    let name = harness.name.clone();
    let stale = |why: String| format!("the quota of {} was not refreshed: {why}", harness.name);
    let asked = timeout(HARNESS_LIMIT, harness.quota(path)).await;
    let windows = asked
        .unwrap_or_else(|_| Err(format!("no answer within {HARNESS_LIMIT:?}")))
        .map_err(stale)?;
    if windows.is_empty() {
        return Ok(());
    }
    let noted = node.broker.store().write(move |tx| tx.note_quota(&name, &windows));
    noted.await.map_err(|refusal| stale(refusal.message))
}
