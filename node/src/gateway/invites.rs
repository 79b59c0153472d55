//! What the rooms' port serves to whoever holds an invite: the room's page, and the way in.

use axum::{
    body::Body,
    http::header,
    response::{IntoResponse, Response},
};
use scout_broker::message::{OPERATOR, guest_name};
use scout_mesh::{epoch_ms, random};
use scout_pairing::room::{Invite, RoomError};

use super::{
    pages,
    rooms::{self, actor_id, room_id},
    visit::{Visit, reply},
};
use crate::{
    Refusal,
    room::{
        ChannelPreview, Credential, InvitePreview, Joined, Participate, Preview, SPACE, Since,
        Space,
    },
};

const MAX_JOIN_BYTES: usize = 4 << 10;

pub(super) async fn answer(visit: Visit, body: Body) -> Result<Response, Refusal> {
    let path = visit.head.uri.path();
    let accept = super::header(&visit.head, header::ACCEPT).unwrap_or_default();
    let file = match path.trim_end_matches('/').split('/').collect::<Vec<_>>()[..] {
        ["", "api", "channels", room, resource] => {
            return rooms::answer(&visit, room, resource, body).await;
        }
        ["", "api", "invites", token] => return preview(&visit, &open(&visit, token)?),
        ["", "api", "invites", token, "participate"] => {
            open(&visit, token)?;
            return join(&visit, token, visit.read(body, MAX_JOIN_BYTES).await?);
        }
        // Whatever the token: a guest comes back by it after it has expired.
        ["", "invite", _] if accept.contains("text/html") => {
            pages::serve(&visit.head, "/room/index.html")
        }
        ["", "invite", token] | ["", "invite", token, "agent.md" | "api.md"] => {
            return Ok(guide(&visit, token, &open(&visit, token)?));
        }
        ["", "room", _] => pages::serve(&visit.head, path),
        _ => None,
    };
    file.ok_or_else(|| Refusal::new("unknown_route", "this port serves chat rooms only"))
}

fn open(visit: &Visit, token: &str) -> Result<Invite, Refusal> {
    let saved = visit.node.gateway.saved.borrow();
    visit.guess(|| saved.rooms.open_invite(token, epoch_ms()).cloned().map_err(refusal))
}

fn preview(visit: &Visit, invite: &Invite) -> Result<Response, Refusal> {
    let member_count = rooms::members(&visit.node, &invite.channel).len();
    reply(&Preview {
        channel: ChannelPreview { title: invite.channel.clone(), topic: None, member_count },
        space: space(visit),
        invite: InvitePreview {
            kind: "link".into(),
            state: if invite.uses_left > 0 { "active" } else { "used" }.into(),
            expires_at: Some(invite.expires_at),
            created_by_actor_id: Some(actor_id(OPERATOR, visit.node.roster().id)),
        },
    })
}

fn join(visit: &Visit, token: &str, request: Participate) -> Result<Response, Refusal> {
    let (node, name) = (&visit.node, guest_name(&request.display_name)?);
    // Each join is a write to the disk, also one that is repeated.
    node.gateway.posts.spend(token, 1)?;
    let key = request.participant_key.unwrap_or_else(|| format!("{:x?}", random::<16>()));
    let since = node.broker.store().read(|records| records.last_event())?;
    let (guest, token) = node.gateway.change(|saved| {
        saved.rooms.join(token, (&key, &name), since, epoch_ms()).map_err(refusal)
    })?;
    reply(&Joined {
        ok: true,
        conversation_id: room_id(&guest.channel),
        actor_id: actor_id(&guest.name, node.roster().id),
        actor_name: guest.name,
        channel_title: guest.channel,
        space: space(visit),
        credential: Credential { token },
        poll: Since { since: guest.since.to_string() },
    })
}

fn guide(visit: &Visit, token: &str, invite: &Invite) -> Response {
    let text = include_str!("guide.md")
        .replace("CHANNEL", &invite.channel)
        .replace("ROOM", &room_id(&invite.channel))
        .replace("ORIGIN", &visit.origin)
        .replace("TOKEN", token);
    ([(header::CONTENT_TYPE, "text/markdown; charset=utf-8")], text).into_response()
}

fn space(visit: &Visit) -> Space {
    Space { slug: SPACE.into(), title: visit.node.roster().name }
}

pub(crate) fn refusal(error: RoomError) -> Refusal {
    let again = "ask the room's host for a new invite";
    let (code, next) = match error {
        RoomError::Expired => ("expired", again),
        RoomError::Used => ("used", again),
        RoomError::Unknown => ("unauthorized", again),
        RoomError::WeakKey => ("invalid_request", "use a UUID, or leave it out"),
        RoomError::Full => ("too_many", "run `scout chat invites`, then `scout chat revoke`"),
    };
    Refusal::new(code, error.to_string()).next(next)
}
