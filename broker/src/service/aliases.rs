//! Setting and following aliases.

use super::{Broker, asks::unknown_session};
use crate::{
    Refusal,
    address::{Address, Target, normalise},
    ids,
    ledger::{Alias, Result},
    message::OPERATOR,
    routing::{self, Place},
};

const MAX_NAME_BYTES: usize = 63;

/// What to do to an alias.
pub struct AliasChange {
    pub name: String,
    /// `None` unsets it.
    pub to: Option<String>,
    /// Whether it must be active already. `None` takes it either way.
    pub exists: Option<bool>,
    pub if_revision: Option<u64>,
    pub expires_at: Option<u64>,
}

impl Broker {
    pub async fn change_alias(&self, change: AliasChange, places: &[Place]) -> Result<Alias> {
        let name = alias_name(&change.name)?;
        let target = match &change.to {
            Some(_) if self.is_agent(&name, places).await => {
                let message = format!("an agent is named {name}, and its name would win");
                return Err(Refusal::new("alias_shadowed", message).next("pick another name"));
            }
            Some(to) => Some(self.pin(to, places).await?),
            None => None,
        };
        let write = self.store.write(move |tx| {
            let known = tx.alias(&name)?;
            let revision = known.as_ref().map_or(0, |alias| alias.revision);
            let active = known.filter(|alias| alias.is_active(ids::now()));
            if change.if_revision.is_some_and(|wanted| wanted != revision) {
                let message = format!("the alias {name} is at revision {revision}");
                return Err(Refusal::new("revision_conflict", message)
                    .next(format!("see it with `scout alias resolve {name}`")));
            }
            let revision = revision + 1;
            let alias = match (target, active, change.exists) {
                (None, Some(alias), _) => Alias { revision, unset: true, ..alias },
                (None, None, _) | (_, None, Some(true)) => return Err(unknown_alias(&name)),
                (Some((target, _)), Some(alias), Some(false)) if alias.target != target => {
                    let message = format!("{name} already points to {}", alias.shown);
                    return Err(Refusal::new("alias_exists", message)
                        .next(format!("run `scout alias repoint {name} --to TARGET`")));
                }
                (Some((target, shown)), before, _) => {
                    let kept = before.filter(|_| change.exists == Some(true));
                    let expires_at = change.expires_at.or(kept.and_then(|alias| alias.expires_at));
                    Alias { name, target, shown, revision, expires_at, unset: false }
                }
            };
            tx.save_alias(&alias)?;
            Ok(alias)
        });
        write.await
    }

    pub fn active_alias(&self, name: &str) -> Result<Option<Alias>> {
        let alias = self.store.read(|records| records.alias(name))?;
        Ok(alias.filter(|alias| alias.is_active(ids::now())))
    }

    /// What `target` stands for if it is an alias. An agent's own name wins over a bare alias, and
    /// an alias over a session's name.
    pub(super) async fn unalias(&self, target: Target, places: &[Place]) -> Result<Target> {
        let (name, bare) = match &target {
            Target::Named(name) => (name, false),
            Target::Agent(address) if address.node.is_none() => (&address.name, true),
            _ => return Ok(target),
        };
        let Some(alias) = self.active_alias(name)? else { return Ok(target) };
        if bare && self.is_agent(name, places).await {
            return Ok(target);
        }
        match (alias.target.parse()?, target) {
            (Target::Agent(saved), Target::Agent(typed)) => Ok(Target::Agent(Address {
                workspace: typed.workspace.or(saved.workspace),
                profile: typed.profile.or(saved.profile),
                harness: typed.harness.or(saved.harness),
                model: typed.model.or(saved.model),
                ..saved
            })),
            (_, Target::Agent(typed))
                if typed != Address { name: alias.name, ..Address::default() } =>
            {
                let message =
                    format!("{} names a session, so {typed} cannot qualify it", typed.name);
                Err(Refusal::new("invalid_target", message).next("give the alias alone"))
            }
            (saved, _) => Ok(saved),
        }
    }

    async fn is_agent(&self, name: &str, places: &[Place]) -> bool {
        let places = self.with_own_names(places, name).await;
        name == OPERATOR || places.iter().flat_map(Place::agents).any(|a| a.answers_to(name))
    }

    /// A target in the form that is kept, and in the form that is shown.
    async fn pin(&self, typed: &str, places: &[Place]) -> Result<(String, String)> {
        match self.unalias(typed.parse()?, places).await? {
            Target::Agent(address) => {
                let places = self.with_own_names(places, &address.name).await;
                let found = routing::find_agent(&places, &address)?;
                let on = |node: &str| {
                    let (name, workspace) = (found.agent.name.clone(), found.workspace.clone());
                    let node = Some(node.to_owned());
                    Address { name, workspace, node, ..address.clone() }.to_string()
                };
                Ok((on(&found.place.key), on(found.place.qualifier(&places))))
            }
            Target::Project(_) | Target::Channel(_) => {
                Err(Refusal::new("invalid_target", "an alias names an agent or a session")
                    .next("`scout who` lists the agents, and `scout status --all` the refs"))
            }
            target => {
                let session =
                    self.find_session(&target)?.ok_or_else(|| unknown_session(&target))?;
                let kept = format!("session:{}", session.id);
                Ok((kept.clone(), format!("{kept} ({})", session.assignment.agent_id)))
            }
        }
    }
}

pub fn unknown_alias(name: &str) -> Refusal {
    Refusal::new("unknown_alias", format!("no alias is named {name}"))
        .next("`scout alias list` lists them")
}

fn alias_name(typed: &str) -> Result<String> {
    let name = normalise(typed);
    let sound = name.starts_with(|c: char| c.is_ascii_lowercase())
        && name.len() <= MAX_NAME_BYTES
        && typed.is_ascii()
        && name != "broadcast";
    sound.then_some(name).ok_or_else(|| {
        let message = format!(
            "an alias starts with a letter, has up to {MAX_NAME_BYTES} ASCII letters, digits and \
             dashes, and is not \"broadcast\""
        );
        Refusal::new("invalid_alias", message).next("run `scout alias set` with another name")
    })
}
