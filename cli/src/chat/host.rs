//! The commands of a room's host.

use clap::Args;
use scout_broker::ids;
use scout_node::{
    api::{
        RoomInviteRequest, RoomInviteView, RoomInvitesRequest, RoomLink, RoomRevokeRequest,
        RoomRevoked, rough,
    },
    config::Span,
};

use crate::{Context, Done, moment::ago, output};

#[derive(Args)]
pub(crate) struct Invite {
    /// The channel, which need not exist yet
    channel: String,
    /// How long the link lets guests in
    #[arg(long, value_name = "TIME", default_value = "24h")]
    expires_in: Span,
    /// How many may join by it [default: 100]
    #[arg(long, value_name = "N")]
    uses: Option<u32>,
    /// The address by which guests reach this machine
    #[arg(long, value_name = "ADDRESS")]
    host: Option<String>,
}

#[derive(Args)]
pub(crate) struct Revoke {
    /// A guest's name or id, an invite's id, or a channel
    target: String,
}

impl Invite {
    pub(super) async fn run(self, context: &Context) -> Done {
        let Self { channel, expires_in: Span(life), uses, host } = self;
        let request =
            RoomInviteRequest { channel, expires_in_ms: Some(life.as_millis() as u64), uses, host };
        let link = context.client().await?.call(&request).await?;
        context.print(&link, |RoomLink { invite, url, curl_pin, notes }| {
            let RoomInviteView { id, channel, uses_left, .. } = invite;
            let (life, guests) = (rough(life.as_millis() as u64), output::count(*uses_left as usize, "guest"));
            let pinned = curl_pin.as_ref().map(|pin| format!("-k --pinnedpubkey {pin} "));
            let (plain, pinned) = (url.split('#').next().unwrap_or(url), pinned.unwrap_or_default());
            let text = format!(
                "{url}\n\nA guest opens it in a browser, or runs one of these:\n\n  \
                 scout chat join '{url}' --name NAME\n  curl {pinned}'{plain}'\n\n\
                 For {life} it lets in {guests}, who can read all of #{channel}, earlier messages too, and post there.\n\
                 To take it back: scout chat revoke {id}"
            );
            notes.iter().fold(text, |text, note| text + "\n" + note)
        })
    }
}

pub(super) async fn invites(context: &Context) -> Done {
    context.print(&context.client().await?.call(&RoomInvitesRequest {}).await?, |invites| {
        if invites.is_empty() {
            return "No invite is open. `scout chat invite CHANNEL` makes one.".into();
        }
        let rows = invites.iter().flat_map(
            |RoomInviteView { id, channel, expires_at, uses_left, guests, .. }| {
                let state = match expires_at.checked_sub(ids::now()) {
                    None => "expired".into(),
                    Some(_) if *uses_left == 0 => "used".into(),
                    Some(left) => format!(
                        "open for {}, {} left",
                        rough(left),
                        output::count(*uses_left as usize, "use")
                    ),
                };
                let guests = guests.iter().map(|guest| {
                    [
                        guest.id.clone(),
                        String::new(),
                        guest.name.clone(),
                        format!("joined {}", ago(guest.joined_at)),
                    ]
                });
                [[id.clone(), format!("#{channel}"), "invite".into(), state]]
                    .into_iter()
                    .chain(guests)
            },
        );
        output::table(["ID", "ROOM", "WHO", "STATE"], rows)
    })
}

impl Revoke {
    pub(super) async fn run(self, context: &Context) -> Done {
        let revoked =
            context.client().await?.call(&RoomRevokeRequest { target: self.target }).await?;
        context.print(&revoked, |RoomRevoked { invites, guests }| match invites.len() {
            0 => {
                format!("Revoked {}. While its invite is open, it can join again.", guests.concat())
            }
            many => format!(
                "Revoked {} and {}.",
                output::count(many, "invite"),
                output::count(guests.len(), "guest")
            ),
        })
    }
}
