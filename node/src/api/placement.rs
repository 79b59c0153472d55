//! `--on any`: asking the members who is best placed, and saying why.

use std::{
    cmp::Reverse,
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use parking_lot::Mutex;
use schemars::JsonSchema;
use scout_broker::{Plan, code::Snapshot};
use scout_pairing::access::Action;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{Answer, Call, Caller};
use crate::{
    Refusal, federation,
    node::{Node, peer_of},
};

/// A harness that is slower to say whether it is logged in is known by the next ask.
const LOGIN_WAIT: Duration = Duration::from_secs(3);
/// How long a login that was seen is believed.
const LOGIN_LASTS: Duration = Duration::from_secs(10 * 60);
const MEMBER_WAIT: Duration = Duration::from_secs(6);

/// When each harness here was last seen logged in.
#[derive(Default)]
pub(crate) struct Logins(Mutex<HashMap<String, Instant>>);

/// Asks a member how well it could take an ask now.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(super) struct CapacityRequest {
    harness: String,
    #[schemars(skip)]
    snapshot: Option<Snapshot>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Capacity {
    /// Null if the harness did not say in time.
    logged_in: Option<bool>,
    /// Below zero, the asks that wait.
    free_slots: i64,
    has_repository: bool,
}

impl Call for CapacityRequest {
    const PATH: &str = "/v1/capacity";
    const PUBLIC: bool = false;
    const ACTION: Action = Action::Deliver;
    type Reply = Capacity;
}

impl Answer for CapacityRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<Capacity, Refusal> {
        let login = timeout(LOGIN_WAIT, tokio::spawn(logged_in(node.clone(), self.harness)));
        let repository = async {
            let Some(snapshot) = self.snapshot else { return Ok(false) };
            node.broker.knows(snapshot).await
        };
        let (login, has_repository) = tokio::join!(login, repository);
        Ok(Capacity {
            logged_in: login.ok().and_then(Result::ok).flatten(),
            free_slots: node.broker.free_slots()?,
            has_repository: has_repository?,
        })
    }
}

async fn logged_in(node: Arc<Node>, name: String) -> Option<bool> {
    if node.logins.0.lock().get(&name).is_some_and(|seen| seen.elapsed() < LOGIN_LASTS) {
        return Some(true);
    }
    let settings = node.broker.settings();
    let probe = settings.harnesses.get(&name)?.probe(&settings.path).await;
    // One that has no login to check is ready if it answers.
    let ready = probe.logged_in.unwrap_or(probe.detail.is_none());
    if ready {
        node.logins.0.lock().insert(name, Instant::now());
    }
    Some(ready)
}

/// Narrows a plan to one member: one that is ready, then free, then has the repository.
pub(super) async fn choose(node: &Node, plan: &mut Plan) -> Result<(), Refusal> {
    let snapshot = plan.snapshot();
    let replies = join_all(plan.candidates().map(|(site, work)| async move {
        let request =
            CapacityRequest { harness: work.harness.value.clone(), snapshot: snapshot.cloned() };
        let reply = async {
            timeout(MEMBER_WAIT, federation::call(node, peer_of(site)?, &request)).await.ok()
        };
        (site, work, reply.await)
    }));
    let (mut able, mut unable) = (Vec::new(), plan.passed_over().to_vec());
    for (site, work, reply) in replies.await {
        let (name, harness) = (&work.node_name, &work.harness.value);
        match reply {
            Some(Ok(Capacity { logged_in: Some(false), .. })) => {
                unable.push(format!("{name}: {harness} is not logged in, or does not start"))
            }
            Some(Ok(capacity)) => able.push((site, work, capacity)),
            Some(Err(refusal)) => unable.push(format!("{name}: {}", refusal.message)),
            None => unable.push(format!("{name}: it did not answer in time")),
        }
    }
    let best = able.into_iter().min_by_key(|(_, _, it)| {
        let free = it.free_slots > 0;
        Reverse((free, it.logged_in, free && it.has_repository, it.free_slots))
    });
    let Some((site, work, capacity)) = best else {
        return Err(Refusal::new("no_node", "no member that is online can take this ask")
            .candidates(unable)
            .next("name one with --on NODE, and the ask waits for it"));
    };
    let ready = if capacity.logged_in.is_some() { "ready" } else { "installed" };
    let slots = match capacity.free_slots {
        1 => "a free slot".to_owned(),
        free @ 2.. => format!("{free} free slots"),
        _ => "the shortest queue, as no member has a free slot".to_owned(),
    };
    let repository = if capacity.has_repository { ", the repository," } else { "" };
    let (name, harness) = (&work.node_name, &work.harness.value);
    let why =
        format!("chose {name}, which is online and has {harness} {ready}{repository} and {slots}");
    plan.choose(&site.clone(), why);
    Ok(())
}
