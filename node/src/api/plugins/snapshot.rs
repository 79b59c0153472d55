//! The present state in one reply, whose size does not grow with history.

use std::{collections::BTreeMap, sync::Arc};

use schemars::JsonSchema;
use scout_broker::{
    Directory,
    ledger::{Among, Listing},
};
use scout_pairing::access::Action;
use serde::{Deserialize, Serialize};

use crate::{
    Refusal,
    api::{AgentView, Answer, Call, Caller, FlightView, Who},
    node::Node,
};

const OPEN_FLIGHTS: usize = 1_000;
/// pi-scout waits by reading this twice a second, so a flight must stay a while after its end.
const ENDED_FLIGHTS: usize = 200;
const ANSWERS_BYTES: usize = 4 << 20;

/// Lists the agents, the newest 1,000 open flights and the last 200 that ended.
#[derive(Serialize, Deserialize, JsonSchema)]
pub(crate) struct SnapshotRequest {}

/// Each map is by id.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Snapshot {
    agents: BTreeMap<String, SnapshotAgent>,
    /// One for each agent.
    endpoints: BTreeMap<String, Endpoint>,
    flights: BTreeMap<String, FlightView>,
    /// Always empty, since Scout has no work items.
    collaboration_records: BTreeMap<String, ()>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct SnapshotAgent {
    id: String,
    definition_id: String,
    display_name: String,
    handle: String,
    /// The shortest address that reaches it from this node, with `@` in front.
    selector: String,
    home_node_id: String,
    authority_node_id: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Endpoint {
    id: String,
    agent_id: String,
    node_id: String,
    harness: String,
    /// As `/v1/agents` gives it.
    state: String,
}

impl Call for SnapshotRequest {
    const PATH: &str = "/v1/snapshot";
    const GET: bool = true;
    const ACTION: Action = Action::Read;
    type Reply = Snapshot;
}

impl Answer for SnapshotRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<Snapshot, Refusal> {
        let mut snapshot = Snapshot::default();
        // It is polled, so it searches no folder that is unchanged and asks no member.
        let _ = node.reload_config();
        let catalog = node.broker.catalog(false).await;
        let own = Directory::of(&node.broker.settings(), &catalog.projects);
        for agent in Who::as_known(node, own, None).await?.agents {
            snapshot.add(agent);
        }
        // In this order, a flight that ends meanwhile is in both lists and not in neither.
        let (open, ended) = node.broker.store().read(|records| {
            let open = records.list(Listing::Open, Among::All, OPEN_FLIGHTS)?;
            Ok((open, records.last_ended(ENDED_FLIGHTS)?))
        })?;
        let mut room = ANSWERS_BYTES;
        for flight in open.into_iter().chain(ended) {
            let mut view = FlightView::of(node, flight);
            room -= view.add_answer_within(node, room)?;
            snapshot.flights.insert(view.id.to_string(), view);
        }
        Ok(snapshot)
    }
}

impl Snapshot {
    fn add(&mut self, agent: AgentView) {
        let id = agent.agent_id;
        let endpoint = Endpoint {
            id: format!("endpoint.{id}"),
            agent_id: id.clone(),
            node_id: agent.node.id.clone(),
            harness: agent.default_harness,
            state: agent.state,
        };
        self.endpoints.insert(endpoint.id.clone(), endpoint);
        let agent = SnapshotAgent {
            id: id.clone(),
            display_name: agent.definition_id.clone(),
            handle: agent.definition_id.clone(),
            definition_id: agent.definition_id,
            selector: format!("@{}", agent.address),
            home_node_id: agent.node.id.clone(),
            authority_node_id: agent.node.id,
        };
        self.agents.insert(id, agent);
    }
}
