//! `scout mesh invite` and `join`.

use clap::Args;
use scout_node::api::{
    ConfirmJoinRequest, InviteRequest, InviteView, JoinRequest, MeshStatusRequest,
};

use super::{declined, labels};
use crate::{Context, Done, output, terminal};

pub(super) async fn invite(context: &Context) -> Done {
    let invite = context.client().await?.call(&InviteRequest {}).await?;
    context.print(&invite, |InviteView { code, invite, discoverable, .. }| {
        let ways = if *discoverable {
            format!(
                "On the other machine, run:\n\n  scout mesh join {code}\n\n\
                 If it is on another network or a VPN, run this instead:"
            )
        } else {
            "Discovery is off here, so on the other machine, run:".into()
        };
        format!(
            "{ways}\n\n  scout mesh join {invite}\n\n\
             The invite works once, for 10 minutes. Whoever uses it can run agents on your machines."
        )
    })
}

#[derive(Args)]
pub(super) struct Join {
    /// The short code or the long invite from `scout mesh invite`
    #[arg(required = true, value_name = "CODE")]
    words: Vec<String>,
    /// Do not ask before giving the mesh's machines access
    #[arg(long, short)]
    yes: bool,
}

impl Join {
    pub(super) async fn run(self, context: &Context) -> Done {
        let mut client = context.client().await?;
        let offer = client.call(&JoinRequest { invite: self.words.join(" ") }).await?;
        let accept = self.yes || !terminal::is_attended() || {
            output::note(&format!(
                "These machines will be able to run agents here: {}",
                labels(&offer.members)
            ));
            terminal::confirm("Join?").await
        };
        let joined = client.call(&ConfirmJoinRequest { inviter: offer.inviter.id, accept }).await?;
        let joined = joined.ok_or_else(declined)?;
        let status = client.call(&MeshStatusRequest {}).await?;
        output::warnings(&status.warnings);
        context.print(&joined, |joined| {
            let (inviter, members) = (&joined.inviter.name, labels(&joined.members));
            format!("Paired with {inviter}. These machines can now run agents here: {members}\nNext: scout who")
        })
    }
}
