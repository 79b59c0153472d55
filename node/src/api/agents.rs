//! Who can be asked, and the directories that say so.

use std::{collections::HashMap, sync::Arc};

use futures_util::future::join_all;
use schemars::JsonSchema;
use scout_broker::{
    Directory, Site,
    directory::{Agent, Reach},
    routing::find_node,
};
use scout_pairing::access::Action;
use serde::{Deserialize, Serialize};

use super::{Answer, Call, Caller, NodeRef};
use crate::{
    Refusal, federation,
    node::{Node, peer_of},
};

/// Lists the agents of this node and of its members.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct WhoRequest {
    /// Only this node's agents.
    pub on: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Who {
    pub agents: Vec<AgentView>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentView {
    pub agent_id: String,
    pub definition_id: String,
    /// The shortest address that reaches it from this node.
    pub address: String,
    /// `registered`, `unreachable` while its node is offline, or `live` for an open session.
    pub state: String,
    pub reachable: bool,
    pub last_seen: Option<u64>,
    pub registration_kind: String,
    pub node: NodeRef,
    pub local: bool,
    pub workspace: Option<String>,
    pub default_harness: String,
    /// Those installed on its node.
    pub harnesses: Vec<String>,
    /// Set for a live session: whether a message wakes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wakeable: Option<bool>,
}

impl Call for WhoRequest {
    const PATH: &str = "/v1/agents";
    const ACTION: Action = Action::Read;
    type Reply = Who;
}

impl Answer for WhoRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<Who, Refusal> {
        node.reload_config()?;
        let (own, ()) = tokio::join!(node.broker.directory(), refresh_directories(node));
        Who::as_known(node, own, self.on).await
    }
}

impl Who {
    /// From this node's `own` directory and those that the members last gave.
    pub(super) async fn as_known(
        node: &Node,
        own: Directory,
        on: Option<String>,
    ) -> Result<Self, Refusal> {
        let mut places = node.places();
        places[0].directory = Some(Arc::new(own));
        let only = on.map(|on| find_node(&places, &on).map(|p| p.key.clone())).transpose()?;
        let mut warnings = node.broker.catalog(false).await.warnings.clone();
        warnings.extend(super::revocation(&node.roster()).map(|finding| finding.sentence()));
        // How many agents answer to each name: everywhere, and here.
        let mut claims = HashMap::<&str, (usize, usize)>::new();
        for place in &places {
            let projects = place.agents().iter().flat_map(|a| a.contested.iter().chain([&a.name]));
            for name in projects.chain(place.live().iter().map(|live| &live.name)) {
                let (all, here) = claims.entry(name).or_default();
                *all += 1;
                *here += usize::from(place.site.is_here());
            }
        }
        let mut agents = Vec::new();
        for place in places.iter().filter(|p| only.as_ref().is_none_or(|key| *key == p.key)) {
            let directory = match place.directory() {
                Ok(directory) => directory,
                Err(unknown) => {
                    warnings.push(unknown.sentence());
                    continue;
                }
            };
            let presence = peer_of(&place.site).map(|peer| node.membership.presence(peer));
            let (local, qualifier) = (presence.is_none(), place.qualifier(&places));
            let reachable = presence.as_ref().is_none_or(|presence| presence.online);
            let installed = directory.harnesses.iter().filter(|(_, offer)| offer.missing.is_none());
            let harnesses: Vec<_> = installed.map(|(name, _)| name.clone()).collect();
            let view = |agent: &Agent| AgentView {
                agent_id: agent.id(None, qualifier),
                definition_id: agent.name.clone(),
                address: match claims[&*agent.name] {
                    (1, _) => agent.name.clone(),
                    (_, 1) if local => agent.name.clone(),
                    _ => format!("{}.node:{qualifier}", agent.name),
                },
                state: if reachable { "registered" } else { "unreachable" }.into(),
                reachable,
                last_seen: presence.as_ref().and_then(|presence| presence.last_seen),
                registration_kind: "discovered".into(),
                node: NodeRef { id: place.key.clone(), name: place.name.clone() },
                local,
                workspace: agent.branch.clone(),
                default_harness: directory.default_harness.clone(),
                harnesses: harnesses.clone(),
                wakeable: None,
            };
            agents.extend(directory.agents.iter().map(view));
            // Nobody knows whether the sessions of an offline node still live.
            agents.extend(directory.live.iter().filter(|_| reachable).map(|live| AgentView {
                state: "live".into(),
                registration_kind: "live".into(),
                default_harness: live.harness.clone(),
                harnesses: vec![live.harness.clone()],
                wakeable: Some(live.reach >= Reach::Scripted),
                ..view(&live.agent())
            }));
        }
        Ok(Self { agents, warnings })
    }
}

/// Says which agent a target means, and starts nothing.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ResolveRequest {
    /// Whatever `to` takes in an ask, or a live session's name.
    pub target: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Resolved {
    /// The one that it means, or those that it could mean.
    pub agents: Vec<AgentView>,
    /// Why it does not mean exactly one.
    pub refusal: Option<Refusal>,
}

impl Call for ResolveRequest {
    const PATH: &str = "/v1/agents/resolve";
    const ACTION: Action = Action::Ask;
    type Reply = Resolved;
}

impl Answer for ResolveRequest {
    async fn answer(self, node: &Arc<Node>, caller: &Caller) -> Result<Resolved, Refusal> {
        if super::asks::names_folder(Some(&self.target)) {
            caller.check(node, Action::NameFolder)?;
        }
        let mut agents = WhoRequest::default().answer(node, caller).await?.agents;
        let found = node.broker.resolve(&self.target, &node.places()).await;
        agents.retain(|agent| match &found {
            Ok((key, name)) => agent.node.id == *key && agent.definition_id == *name,
            // A candidate is `name[.branch].node:qualifier`, and an id ends in the qualifier too.
            Err(refusal) => refusal.candidates.iter().any(|label| {
                label.split('.').next() == Some(&agent.definition_id)
                    && label.rsplit(':').next() == agent.agent_id.rsplit('.').next()
            }),
        });
        Ok(Resolved { agents, refusal: found.err() })
    }
}

/// Asks the members that are online what they offer now.
pub(super) async fn refresh_directories(node: &Node) {
    let replies = federation::call_all(node, &DirectoryRequest {}).await;
    let fresh = replies.into_iter().filter_map(|(peer, reply)| Some((peer, reply.ok()?)));
    join_all(fresh.map(|(peer, directory)| node.broker.remember(Site::peer(peer), directory)))
        .await;
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct DirectoryRequest {}

impl Call for DirectoryRequest {
    const PATH: &str = "/v1/directory";
    const PUBLIC: bool = false;
    const ACTION: Action = Action::Read;
    type Reply = Directory;
}

impl Answer for DirectoryRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<Directory, Refusal> {
        // A broken config is the owner's to hear of; peers get the last sound one.
        let _ = node.reload_config();
        Ok(node.broker.directory().await)
    }
}

/// A member says that its directory has changed.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct PublishDirectory {
    pub directory: Directory,
}

impl Call for PublishDirectory {
    const PATH: &str = "/v1/directory/publish";
    const PUBLIC: bool = false;
    const ACTION: Action = Action::Deliver;
    type Reply = ();
}

impl Answer for PublishDirectory {
    async fn answer(self, node: &Arc<Node>, caller: &Caller) -> Result<(), Refusal> {
        let Caller::Member(peer) = caller else {
            return Err(Refusal::new(
                "invalid_request",
                "only another node has a directory to publish",
            ));
        };
        node.broker.remember(Site::peer(peer), self.directory).await
    }
}
