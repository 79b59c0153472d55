//! `scout mesh add-address`, `revoke`, `rename` and `leave`.

use clap::Args;
use scout_node::{
    Refusal,
    api::{
        AddAddressRequest, Dependents, DependentsRequest, LeaveRequest, RenameRequest,
        RevokeRequest,
    },
};

use super::{declined, label, labels, short};
use crate::{Context, Done, output, terminal};

#[derive(Args)]
pub(super) struct AddAddress {
    /// A member's name or the start of its id
    node: String,
    /// An IP address or a DNS name; the port is 43140 unless given
    #[arg(value_name = "HOST[:PORT]")]
    address: String,
    /// Forget this address instead
    #[arg(long)]
    remove: bool,
}

impl AddAddress {
    pub(super) async fn run(self, context: &Context) -> Done {
        let request =
            AddAddressRequest { node: self.node, address: self.address, remove: self.remove };
        let added = context.client().await?.call(&request).await?;
        context.print(&added, |added| {
            let name = &added.node.name;
            match self.remove {
                true => format!("Forgot {} for {name}", added.address),
                false => {
                    format!("Saved {} for {name}\nNext: scout mesh ping {name}", added.address)
                }
            }
        })
    }
}

#[derive(Args)]
pub(super) struct Revoke {
    /// A member's name or the start of its id
    node: String,
    /// Of the machines that only NODE vouches for, keep this one and revoke the rest; repeat it for more
    #[arg(long, value_name = "OTHER")]
    keep: Vec<String>,
    /// Revoke every machine that only NODE vouches for
    #[arg(long, conflicts_with = "keep")]
    keep_none: bool,
    /// Do not ask; without --keep or --keep-none, keep them all
    #[arg(long, short)]
    yes: bool,
}

impl Revoke {
    pub(super) async fn run(self, context: &Context) -> Done {
        let mut client = context.client().await?;
        let target = client.call(&DependentsRequest { node: self.node.clone() }).await?;
        let keep = self.choose(&target).await?;
        let question = format!("Revoke {} for good?", label(&target.node));
        if !self.yes && terminal::is_attended() && !terminal::confirm(&question).await {
            return Err(declined());
        }
        let done = client.call(&RevokeRequest { node: target.node.id, keep }).await?;
        context.print(&done, |done| {
            let lines = [
                ("Revoked", &done.revoked),
                ("Kept", &done.kept),
                ("Offline, and told when they return:", &done.offline),
            ];
            let lines = lines.iter().filter(|(_, nodes)| !nodes.is_empty());
            lines.map(|(what, nodes)| format!("{what} {}\n", labels(nodes))).collect()
        })
    }

    /// A thief may have admitted machines, and only the user can tell them from their own.
    async fn choose(
        &self,
        Dependents { node, dependents }: &Dependents,
    ) -> Result<Vec<String>, Refusal> {
        if self.keep_none || !self.keep.is_empty() || dependents.is_empty() {
            return Ok(self.keep.clone());
        }
        if self.yes {
            return Ok(dependents.iter().map(|dependent| dependent.id.clone()).collect());
        }
        let message = format!("only {} vouches for these machines", node.name);
        if !terminal::is_attended() {
            return Err(Refusal::new("choice_needed", message)
                .candidates(dependents.iter().map(label))
                .next("run it again with --keep NAME for each that is yours, --yes to keep all, or --keep-none"));
        }
        output::note(&format!("Any that you do not keep is revoked too, since {message}:"));
        let mut keep = Vec::new();
        for dependent in dependents {
            if terminal::confirm(&format!("Keep {}?", label(dependent))).await {
                keep.push(dependent.id.clone());
            }
        }
        Ok(keep)
    }
}

#[derive(Args)]
pub(super) struct Rename {
    /// This node's new name in addresses
    name: String,
}

impl Rename {
    pub(super) async fn run(self, context: &Context) -> Done {
        let renamed = context.client().await?.call(&RenameRequest { name: self.name }).await?;
        context.print(&renamed, |renamed| format!("This node is now {}", renamed.name))
    }
}

#[derive(Args)]
pub(super) struct Leave {
    /// Do not ask first
    #[arg(long, short)]
    yes: bool,
}

impl Leave {
    pub(super) async fn run(self, context: &Context) -> Done {
        let question = "Forget every member, and end the open asks to and from them?";
        if !self.yes && terminal::is_attended() && !terminal::confirm(question).await {
            return Err(declined());
        }
        let left = context.client().await?.call(&LeaveRequest {}).await?;
        context.print(&left, |left| {
            let done = format!("{} has a new key and no members", left.local_node.name);
            match left.former_members.first() {
                None => format!("{done}\nNext: scout mesh join CODE"),
                Some(member) => format!(
                    "{done}\nThe others still trust the old key. Unless another copy of this home uses it, run on {}:\n  scout mesh revoke {}",
                    member.name,
                    short(&left.old_id),
                ),
            }
        })
    }
}
