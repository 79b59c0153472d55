//! Inviting guests to a channel, and putting them out.

use std::sync::Arc;

use data_encoding::{BASE64, BASE64URL_NOPAD};
use schemars::JsonSchema;
use scout_broker::message::{GUEST_PREFIX, channel_name};
use scout_mesh::epoch_ms;
use scout_pairing::{
    access::Action,
    room::{Guest, Invite, MAX_USES},
};
use serde::{Deserialize, Serialize};

use crate::{
    Refusal,
    api::{Answer, Call, Caller},
    gateway::{self, Entrance},
    node::Node,
};

const DAY_MS: u64 = 24 * 60 * 60 * 1000;

/// Opens the rooms' port and makes a link by which guests join a channel.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RoomInviteRequest {
    pub channel: String,
    /// A day if left out.
    pub expires_in_ms: Option<u64>,
    /// How many may join by it, up to 100.
    pub uses: Option<u32>,
    /// The address or name by which guests reach this machine.
    pub host: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RoomLink {
    #[serde(flatten)]
    pub invite: RoomInviteView,
    pub url: String,
    /// For curl's `--pinnedpubkey`, unless the certificate is a trusted one.
    pub curl_pin: Option<String>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RoomInviteView {
    pub id: String,
    pub channel: String,
    pub channel_id: String,
    pub expires_at: u64,
    pub uses_left: u32,
    pub guests: Vec<GuestView>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GuestView {
    pub id: String,
    pub name: String,
    pub joined_at: u64,
    pub expires_at: u64,
}

impl RoomInviteView {
    fn of(invite: &Invite) -> Self {
        let Invite { id, channel, expires_at, uses_left, guests, .. } = invite.clone();
        let guests = guests.into_iter().map(|Guest { id, name, joined_at, expires_at, .. }| {
            GuestView { id, name, joined_at, expires_at }
        });
        let channel_id = gateway::room_id(&channel);
        Self { id, channel, channel_id, expires_at, uses_left, guests: guests.collect() }
    }
}

impl Call for RoomInviteRequest {
    const PATH: &str = "/v1/rooms/invite";
    const ACTION: Action = Action::Pair;
    type Reply = RoomLink;
}

impl Answer for RoomInviteRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<RoomLink, Refusal> {
        let (channel, uses) = (channel_name(&self.channel)?, self.uses.unwrap_or(MAX_USES));
        let life = self.expires_in_ms.unwrap_or(DAY_MS);
        if !(1..=MAX_USES).contains(&uses) || !(1..=366 * DAY_MS).contains(&life) {
            let message =
                format!("an invite has 1 to {MAX_USES} uses, and lasts from a moment to a year");
            return Err(
                Refusal::new("invalid_request", message).next("see `scout chat invite --help`")
            );
        }
        let Entrance { origin, pin, trusted, notes, .. } =
            Entrance::for_guests(node, self.host.as_deref()).await?;
        let (invite, token) = node.gateway.change(|saved| {
            saved.rooms.invite(channel, uses, epoch_ms() + life).map_err(gateway::room_refusal)
        })?;
        let pin = pin.unwrap_or_default();
        let url = format!("{origin}/invite/{token}#pin={}", BASE64URL_NOPAD.encode(&pin));
        let curl_pin = (!trusted).then(|| format!("sha256//{}", BASE64.encode(&pin)));
        Ok(RoomLink { invite: RoomInviteView::of(&invite), url, curl_pin, notes })
    }
}

/// The invites that are open or have guests. Their links are not kept.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct RoomInvitesRequest {}

impl Call for RoomInvitesRequest {
    const PATH: &str = "/v1/rooms";
    const ACTION: Action = Action::Pair;
    type Reply = Vec<RoomInviteView>;
}

impl Answer for RoomInvitesRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<Self::Reply, Refusal> {
        node.gateway.check()?;
        Ok(node.gateway.saved.borrow().rooms.invites().iter().map(RoomInviteView::of).collect())
    }
}

/// Revokes a guest, an invite with its guests, or every invite to a channel.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct RoomRevokeRequest {
    /// The id of an invite or a guest, a guest's name, or a channel's.
    pub target: String,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct RoomRevoked {
    /// Their ids.
    pub invites: Vec<String>,
    /// Their names.
    pub guests: Vec<String>,
}

impl Call for RoomRevokeRequest {
    const PATH: &str = "/v1/rooms/revoke";
    const ACTION: Action = Action::Pair;
    type Reply = RoomRevoked;
}

impl Answer for RoomRevokeRequest {
    async fn answer(self, node: &Arc<Node>, caller: &Caller) -> Result<RoomRevoked, Refusal> {
        let (typed, channel) = (self.target.trim().to_lowercase(), channel_name(&self.target).ok());
        let all = RoomInvitesRequest {}.answer(node, caller).await?;
        let invites: Vec<_> = all
            .iter()
            .filter(|it| it.id == typed || Some(&it.channel) == channel.as_ref())
            .collect();
        // A guest picks its own name, so the name must not stand in for an invite or another guest.
        let by = |is: &dyn Fn(&GuestView) -> bool| {
            all.iter()
                .flat_map(|it| it.guests.iter().map(move |g| (it, g)))
                .filter(|(_, g)| is(g))
                .collect()
        };
        let mut guests: Vec<_> = by(&|guest| guest.id == typed);
        if invites.is_empty() && guests.is_empty() {
            let name = format!("{GUEST_PREFIX}{}", typed.trim_start_matches(GUEST_PREFIX));
            guests = by(&|guest| guest.name.to_lowercase() == name);
        }
        let list = "`scout chat invites` lists them with their ids";
        let (ids, revoked) = match (&invites[..], &guests[..]) {
            ([], []) => {
                let message = format!("no invite, guest or room matches {typed:.64}");
                return Err(Refusal::new("unknown_handle", message).next(list));
            }
            ([], [(_, guest)]) => (
                vec![guest.id.clone()],
                RoomRevoked { guests: vec![guest.name.clone()], invites: Vec::new() },
            ),
            ([], _) => {
                return Err(Refusal::new(
                    "ambiguous_handle",
                    format!("several rooms have {typed}"),
                )
                .candidates(
                    guests.iter().map(|(it, guest)| format!("{}  in #{}", guest.id, it.channel)),
                )
                .next(list));
            }
            _ => {
                let ids: Vec<_> = invites.iter().map(|invite| invite.id.clone()).collect();
                let guests =
                    invites.iter().flat_map(|invite| &invite.guests).map(|g| g.name.clone());
                (ids.clone(), RoomRevoked { invites: ids, guests: guests.collect() })
            }
        };
        node.gateway.change(|saved| {
            saved.rooms.revoke(&ids);
            Ok(revoked)
        })
    }
}
