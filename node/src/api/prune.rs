//! Deleting old flights and messages.

use std::{sync::Arc, time::Duration};

use schemars::JsonSchema;
pub use scout_broker::Pruned;
use scout_broker::{FlightId, Site, ids};
use scout_pairing::access::Action;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{Answer, Call, Caller, FlightRequest, MAX_WAIT};
use crate::{
    Refusal, federation,
    node::{Node, peer_of},
};

/// A flight whose asker is slower than this is kept for the next prune.
const PEER_LIMIT: Duration = Duration::from_secs(2);

/// Deletes this node's old flights and messages, apart from any that are still needed.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PruneRequest {
    pub older_than_ms: u64,
    /// Only counts them.
    #[serde(default)]
    pub dry_run: bool,
}

impl Call for PruneRequest {
    const PATH: &str = "/v1/prune";
    const ACTION: Action = Action::Configure;
    type Reply = Pruned;

    fn wait(&self) -> Duration {
        MAX_WAIT
    }
}

impl Answer for PruneRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<Pruned, Refusal> {
        let until = ids::now().saturating_sub(self.older_than_ms);
        let pruned =
            node.broker.prune(until, self.dry_run, |asker, id| came_home(node, asker, id)).await?;
        if !self.dry_run {
            node.search.forget_pruned().await?;
        }
        Ok(pruned)
    }
}

async fn came_home(node: &Node, asker: Site, flight: FlightId) -> bool {
    let Some(peer) = peer_of(&asker) else { return true };
    let question = FlightRequest { handle: flight.to_string(), ..FlightRequest::default() };
    match timeout(PEER_LIMIT, federation::call(node, peer, &question)).await {
        Ok(Ok(view)) => view.state.is_final(),
        Ok(Err(refusal)) => refusal.code == "unknown_handle",
        Err(_) => false,
    }
}
