//! `scout alias`.

use clap::{Args, Subcommand};
use scout_broker::ids;
use scout_node::{
    Refusal,
    api::{AliasView, AliasesRequest, ChangeAliasRequest, rough},
    config::Span,
};

use crate::{Context, Done, agents::Here, moment::Moment, output};

#[derive(Subcommand)]
pub(crate) enum Alias {
    /// Name an agent or a session, for --to NAME and target:NAME
    Set {
        #[command(flatten)]
        pointer: Pointer,
        /// Take the name even if it points elsewhere
        #[arg(long)]
        replace: bool,
    },
    /// Point an alias at something else
    Repoint(Pointer),
    /// Remove an alias
    Unset(Name),
    /// Show what an alias points to
    Resolve { name: String },
    /// List this node's aliases
    List {
        /// With those that were unset or have expired
        #[arg(long)]
        include_inactive: bool,
    },
}

#[derive(Args)]
pub(crate) struct Name {
    name: String,
    /// Only if the alias is at this revision
    #[arg(long, value_name = "N")]
    if_revision: Option<u64>,
}

#[derive(Args)]
pub(crate) struct Pointer {
    #[command(flatten)]
    name: Name,
    /// An agent's address, or ref:REF for the session of that ask
    #[arg(long, alias = "target", value_name = "ADDRESS", required_unless_present = "own")]
    to: Option<String>,
    /// This folder's agent
    #[arg(long = "self", alias = "self-agent", conflicts_with = "to")]
    own: bool,
    /// Let it lapse after this time
    #[arg(long, value_name = "TIME")]
    expires_in: Option<Span>,
    /// Let it lapse at this UTC date
    #[arg(long, value_name = "DATE", conflicts_with = "expires_in")]
    expires_at: Option<Moment>,
    #[command(flatten)]
    here: Here,
}

impl Alias {
    pub(crate) async fn run(self, context: &Context) -> Done {
        let change = match self {
            Self::Set { pointer, replace } => pointer.change((!replace).then_some(false))?,
            Self::Repoint(pointer) => pointer.change(Some(true))?,
            Self::Unset(name) => name.change(),
            Self::Resolve { name } => {
                let request = AliasesRequest { name: Some(name), include_inactive: false };
                let found = context.client().await?.call(&request).await?;
                return context.print(&found.first(), |found| found.map(line).unwrap_or_default());
            }
            Self::List { include_inactive } => {
                let request = AliasesRequest { name: None, include_inactive };
                return context
                    .print(&context.client().await?.call(&request).await?, |all| list(all));
            }
        };
        context.print(&context.client().await?.call(&change).await?, line)
    }
}

impl Name {
    fn change(self) -> ChangeAliasRequest {
        ChangeAliasRequest { name: self.name, if_revision: self.if_revision, ..Default::default() }
    }
}

impl Pointer {
    fn change(self, exists: Option<bool>) -> Result<ChangeAliasRequest, Refusal> {
        let later = self.expires_in.map(|span| ids::now() + span.0.as_millis() as u64);
        if self.expires_at.is_some_and(|end| end.0 <= ids::now()) {
            return Err(Refusal::new("usage", "--expires-at is not in the future")
                .next("give it a date, or give --expires-in a length of time"));
        }
        Ok(ChangeAliasRequest {
            to: Some(self.to.unwrap_or_else(|| self.here.sender())),
            exists,
            expires_at: later.or(self.expires_at.map(|end| end.0)),
            ..self.name.change()
        })
    }
}

fn line(alias: &AliasView) -> String {
    let AliasView { alias: name, target, revision, .. } = alias;
    format!("{name} → {} ({}, revision {revision})", target.address, state(alias))
}

fn list(aliases: &[AliasView]) -> String {
    if aliases.is_empty() {
        return "No aliases; `scout alias set NAME --to AGENT` makes one".into();
    }
    let row = |a: &AliasView| {
        [a.alias.clone(), a.target.address.clone(), state(a), a.revision.to_string()]
    };
    output::table(["ALIAS", "TARGET", "STATE", "REVISION"], aliases.iter().map(row))
}

fn state(alias: &AliasView) -> String {
    match alias.expires_at.filter(|_| alias.state == "active") {
        Some(end) => format!("active for {}", rough(end.saturating_sub(ids::now()))),
        None => alias.state.clone(),
    }
}
