//! Which harnesses a node has installed and logged in, and what they offer.

use std::sync::Arc;

use futures_util::future::join_all;
use schemars::JsonSchema;
use scout_broker::{
    harness::{Harness, Probe},
    routing::find_node,
    turn::Permissions,
};
use scout_pairing::access::Action;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::{Answer, Call, Caller, NodeRef};
use crate::{
    Refusal, federation,
    node::{Node, peer_of},
};

/// Probes a node's harnesses.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct RuntimesRequest {
    pub on: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Runtimes {
    pub node: NodeRef,
    pub default_harness: String,
    pub max_permissions: Permissions,
    pub entries: Vec<Runtime>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Runtime {
    pub name: String,
    pub harness: String,
    pub readiness_report: Readiness,
    pub models: Vec<String>,
    pub efforts: Vec<String>,
    pub permissions: Vec<Permissions>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Readiness {
    /// `ready`; `configured` when its login cannot be checked; `installed` when it is logged out;
    /// or `missing`.
    pub state: String,
    pub installed: bool,
    pub configured: bool,
    pub ready: bool,
    pub detail: Option<String>,
    pub binary_path: Option<String>,
    pub login_command: Option<String>,
}

impl Call for RuntimesRequest {
    const PATH: &str = "/v1/runtimes";
    const ACTION: Action = Action::Read;
    type Reply = Runtimes;
}

impl Answer for RuntimesRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<Runtimes, Refusal> {
        let places = node.places();
        let place = self.on.map_or(Ok(&places[0]), |on| find_node(&places, &on))?;
        if let Some(peer) = peer_of(&place.site) {
            return federation::call(node, peer, &Self::default()).await;
        }
        // Any reader may ask, and each answer starts every harness.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());
        let _turn = ONE_AT_A_TIME.lock().await;
        node.reload_config()?;
        let settings = node.broker.settings();
        let probes = settings.harnesses.values().map(|harness| probe(harness, &settings.path));
        Ok(Runtimes {
            node: NodeRef { id: place.key.clone(), name: place.name.clone() },
            default_harness: settings.default_harness.clone(),
            max_permissions: settings.max_permissions,
            entries: join_all(probes).await,
        })
    }
}

async fn probe(harness: &Harness, path: &str) -> Runtime {
    let installed = harness.locate(path).is_ok();
    let Probe { binary, logged_in, login_command, models, detail } = harness.probe(path).await;
    let state = match (installed, logged_in) {
        (false, _) => "missing",
        (true, Some(false)) => "installed",
        (true, None) if login_command.is_some() || detail.is_some() => "configured",
        (true, _) => "ready",
    };
    Runtime {
        name: harness.name.clone(),
        harness: harness.name.clone(),
        readiness_report: Readiness {
            state: state.into(),
            installed,
            configured: matches!(state, "ready" | "configured"),
            ready: state == "ready",
            detail,
            binary_path: binary,
            login_command,
        },
        models,
        efforts: harness.efforts().iter().map(|&effort| effort.to_owned()).collect(),
        permissions: harness.permissions().to_vec(),
    }
}
