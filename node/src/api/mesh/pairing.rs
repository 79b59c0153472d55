//! Making an invite and using one.

use std::{sync::Arc, time::Duration};

use schemars::JsonSchema;
use scout_mesh::NodeId;
use scout_pairing::{Invitation, JoinError, JoinOffer, Ticket, access::Action};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{node_ref, refusal};
use crate::{
    Refusal,
    api::{Answer, Call, Caller, NodeRef},
    node::Node,
};

/// The next command is likely to need the inviter's agents, which arrive with the first link.
const FIRST_LINK_WAIT: Duration = Duration::from_secs(10);

/// Opens the mesh and makes a one-use invite.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct InviteRequest {}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InviteView {
    pub code: String,
    pub invite: String,
    pub expires_at: u64,
    /// Whether the node advertises itself. If not, only the long invite finds it.
    pub discoverable: bool,
}

impl Call for InviteRequest {
    const PATH: &str = "/v1/mesh/invite";
    const ACTION: Action = Action::Pair;
    type Reply = InviteView;
}

impl Answer for InviteRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<InviteView, Refusal> {
        let Invitation { code, invite, expires_at } =
            node.membership.invite().map_err(|error| refusal("cannot_invite", error))?;
        let discoverable = node.membership.settings().discovers();
        Ok(InviteView { code, invite, expires_at, discoverable })
    }
}

/// Proves the code and learns who would gain access. It changes nothing.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct JoinRequest {
    /// A short code or a long invite.
    pub invite: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct JoinView {
    pub inviter: NodeRef,
    /// The machines that gain access, the inviter included.
    pub members: Vec<NodeRef>,
}

impl Call for JoinRequest {
    const PATH: &str = "/v1/mesh/join";
    const ACTION: Action = Action::Pair;
    type Reply = JoinView;
}

impl Answer for JoinRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<JoinView, Refusal> {
        let ticket: Ticket = self.invite.parse().map_err(|error| refusal("invalid_code", error))?;
        Ok(node.membership.begin_join(&ticket).await.map_err(join_refusal)?.into())
    }
}

/// Settles the join that `/v1/mesh/join` began.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ConfirmJoinRequest {
    /// The inviter's full id.
    pub inviter: String,
    pub accept: bool,
}

impl Call for ConfirmJoinRequest {
    const PATH: &str = "/v1/mesh/join/confirm";
    const ACTION: Action = Action::Pair;
    /// Nothing if the join was declined.
    type Reply = Option<JoinView>;
}

impl Answer for ConfirmJoinRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<Option<JoinView>, Refusal> {
        if !self.accept {
            node.membership.abandon_join();
            return Ok(None);
        }
        let inviter: NodeId =
            self.inviter.parse().map_err(|error| refusal("invalid_request", error))?;
        let joined = node.membership.finish_join(inviter).await.map_err(join_refusal)?;
        let mut links = node.links.subscribe();
        let _ =
            timeout(FIRST_LINK_WAIT, links.wait_for(|links| links.contains_key(&inviter))).await;
        Ok(Some(joined.into()))
    }
}

impl From<JoinOffer> for JoinView {
    fn from(JoinOffer { inviter, members }: JoinOffer) -> Self {
        let inviter = node_ref(inviter, &members[&inviter]);
        let mut members: Vec<_> = members.iter().map(|(id, name)| node_ref(*id, name)).collect();
        members.sort_by(|a, b| a.name.cmp(&b.name));
        Self { inviter, members }
    }
}

fn join_refusal(error: JoinError) -> Refusal {
    let code = match error {
        JoinError::HasMembers => "already_paired",
        JoinError::Revoked | JoinError::InviterRevoked => "revoked",
        JoinError::OwnInvite | JoinError::WrongCode => "invalid_code",
        JoinError::NotFound(_) | JoinError::NoDiscovery | JoinError::Closed => "no_invite",
        JoinError::Version(_) => "version_mismatch",
        JoinError::Unreachable(_) | JoinError::CutOff => "unreachable",
        JoinError::Open(_) | JoinError::Trust(_) => "cannot_join",
    };
    refusal(code, error)
}
