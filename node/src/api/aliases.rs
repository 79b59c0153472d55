//! Aliases: this node's own names for agents and sessions.

use std::sync::Arc;

use schemars::JsonSchema;
use scout_broker::{AliasChange, address::normalise, ids, ledger::Alias, unknown_alias};
use scout_pairing::access::Action;
use serde::{Deserialize, Serialize};

use super::{Answer, Call, Caller, agents::refresh_directories};
use crate::{Refusal, node::Node};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AliasView {
    pub alias: String,
    pub target: AliasTarget,
    /// `active`, `unset` or `expired`.
    pub state: String,
    pub revision: u64,
    pub expires_at: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct AliasTarget {
    /// `agent` or `session`.
    pub kind: String,
    pub address: String,
}

impl From<Alias> for AliasView {
    fn from(alias: Alias) -> Self {
        let state = match alias.unset {
            true => "unset",
            false if alias.is_active(ids::now()) => "active",
            false => "expired",
        };
        let kind = if alias.target.starts_with("session:") { "session" } else { "agent" };
        Self {
            alias: alias.name,
            target: AliasTarget { kind: kind.into(), address: alias.shown },
            state: state.into(),
            revision: alias.revision,
            expires_at: alias.expires_at,
        }
    }
}

/// Lists the aliases.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct AliasesRequest {
    /// Only this one, which must exist.
    pub name: Option<String>,
    pub include_inactive: bool,
}

impl Call for AliasesRequest {
    const PATH: &str = "/v1/aliases";
    const ACTION: Action = Action::Read;
    type Reply = Vec<AliasView>;
}

impl Answer for AliasesRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<Self::Reply, Refusal> {
        let name = self.name.as_deref().map(normalise);
        let mut aliases = node.broker.store().read(|records| match &name {
            Some(name) => Ok(Vec::from_iter(records.alias(name)?)),
            None => records.aliases(),
        })?;
        aliases.retain(|alias| self.include_inactive || alias.is_active(ids::now()));
        match name {
            Some(name) if aliases.is_empty() => Err(unknown_alias(&name)),
            _ => Ok(aliases.into_iter().map(AliasView::from).collect()),
        }
    }
}

/// Sets, repoints or unsets an alias.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct ChangeAliasRequest {
    pub name: String,
    /// An address, `ref:` or `session:`. Without it, the alias is unset.
    pub to: Option<String>,
    /// Whether it must be active already. Without it, either will do.
    pub exists: Option<bool>,
    pub if_revision: Option<u64>,
    pub expires_at: Option<u64>,
}

impl Call for ChangeAliasRequest {
    const PATH: &str = "/v1/aliases/change";
    const ACTION: Action = Action::Configure;
    type Reply = AliasView;
}

impl Answer for ChangeAliasRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<AliasView, Refusal> {
        node.reload_config()?;
        if self.to.is_some() {
            tokio::join!(node.broker.catalog(true), refresh_directories(node));
        }
        let Self { name, to, exists, if_revision, expires_at } = self;
        let change = AliasChange { name, to, exists, if_revision, expires_at };
        Ok(node.broker.change_alias(change, &node.places()).await?.into())
    }
}
