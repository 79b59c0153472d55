//! The page on loopback, for the user's own browser and proxy.

use std::sync::Arc;

use schemars::JsonSchema;
use scout_mesh::epoch_ms;
use scout_pairing::{access::Action, device::Door};
use serde::{Deserialize, Serialize};

use super::PairingLink;
use crate::{
    Refusal,
    api::{Answer, Call, Caller},
    gateway::{self, Entrance, Server},
    node::Node,
};

/// Opens the page on loopback, and makes a one-use link that signs a browser in as the operator.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct OpenPageRequest {}

impl Call for OpenPageRequest {
    const PATH: &str = "/v1/server/open";
    const ACTION: Action = Action::Pair;
    type Reply = PairingLink;
}

impl Answer for OpenPageRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<PairingLink, Refusal> {
        let entrance = Entrance::local(node)?;
        let offer = node
            .gateway
            .change(|saved| Ok(saved.devices.offer(Door::Local, true, true, epoch_ms())))?;
        Ok(PairingLink::new(entrance, offer))
    }
}

/// Keeps the page open on loopback until it is stopped, also across restarts.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StartServerRequest {
    pub port: Option<u16>,
    /// The HTTPS origin of the reverse proxy in front of it. Pairing links then lead there.
    pub public_origin: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServerView {
    pub url: String,
    pub public_origin: Option<String>,
}

impl Call for StartServerRequest {
    const PATH: &str = "/v1/server/start";
    const ACTION: Action = Action::Pair;
    type Reply = ServerView;
}

impl Answer for StartServerRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<ServerView, Refusal> {
        let public_origin = self.public_origin.as_deref().map(gateway::parse_public_origin);
        let public_origin = public_origin.transpose()?;
        let server = Server { port: self.port.unwrap_or(0), public_origin: public_origin.clone() };
        Ok(ServerView { url: gateway::serve_locally(node, server)?.origin, public_origin })
    }
}

/// Closes the loopback port, and signs out the browsers on this machine.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct StopServerRequest {}

impl Call for StopServerRequest {
    const PATH: &str = "/v1/server/stop";
    const ACTION: Action = Action::Pair;
    type Reply = ();
}

impl Answer for StopServerRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<(), Refusal> {
        node.gateway.change(|saved| {
            saved.server = None;
            saved.forget_browsers();
            Ok(())
        })
    }
}
