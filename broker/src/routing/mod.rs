//! Resolves an ask, once, to one node, one project and one runtime.

mod mailboxes;
mod request;
mod runtime;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use mailboxes::SendRequest;
pub(crate) use mailboxes::{find_mailbox, searched, unknown_mailbox};
pub use request::{AskRequest, Spread, Wishes, label_name};
pub use runtime::EFFORTS;
pub(crate) use runtime::{check_offer, choose};

use crate::{
    Directory, Refusal, Site,
    address::{Address, normalise},
    directory::{Agent, Live},
    refusal::suggestion,
};

/// The shortest start of a key that names a node.
const MIN_KEY_PREFIX: usize = 6;

/// A node that an ask could go to.
#[derive(Clone, Debug)]
pub struct Place {
    pub site: Site,
    pub key: String,
    pub name: String,
    /// `None` until it has told us.
    pub directory: Option<Arc<Directory>>,
}

impl Place {
    /// What tells it from the others in an address: its name, or its key if the name is shared.
    pub fn qualifier<'a>(&'a self, places: &[Self]) -> &'a str {
        let shared = places.iter().any(|other| other.name == self.name && other.key != self.key);
        if shared { self.key.get(..8).unwrap_or(&self.key) } else { &self.name }
    }

    pub fn agents(&self) -> &[Agent] {
        self.directory.as_ref().map_or(&[], |directory| &directory.agents)
    }

    pub fn live(&self) -> &[Live] {
        self.directory.as_ref().map_or(&[], |directory| &directory.live)
    }

    pub fn directory(&self) -> Result<&Directory, Refusal> {
        self.directory.as_deref().ok_or_else(|| {
            let message =
                format!("{} has not been reached yet, so its agents are unknown", self.name);
            Refusal::new("unavailable", message).next("run `scout mesh status`")
        })
    }
}

/// The node that `typed` names, by its name or the start of its key.
pub fn find_node<'a>(places: &'a [Place], typed: &str) -> Result<&'a Place, Refusal> {
    let wanted = normalise(typed);
    let mut found: Vec<_> = places.iter().filter(|place| place.name == wanted).collect();
    if found.is_empty() && wanted.len() >= MIN_KEY_PREFIX {
        found.extend(places.iter().filter(|place| place.key.starts_with(&wanted)));
    }
    match found[..] {
        [place] => Ok(place),
        [] => {
            let hint = suggestion(&wanted, places.iter().map(|place| place.name.as_str()));
            let next = match places.len() {
                1 => {
                    "this node has no peers; run `scout mesh invite` on the other machine, then \
                      `scout mesh join CODE` here"
                }
                _ => "`scout mesh status` lists the nodes",
            };
            Err(Refusal::new("unknown_node", format!("no node is named {wanted}{hint}")).next(next))
        }
        _ => Err(Refusal::new("ambiguous_target", format!("several nodes are named {wanted}"))
            .candidates(found.iter().map(|place| format!("node:{}", place.qualifier(places))))
            .next("use one of these keys, or run `scout mesh rename NAME` on one of the nodes")),
    }
}

/// An agent that an address names.
pub(crate) struct Found<'a> {
    pub place: &'a Place,
    pub agent: &'a Agent,
    pub workspace: Option<String>,
}

pub(crate) fn find_agent<'a>(places: &'a [Place], address: &Address) -> Result<Found<'a>, Refusal> {
    let searched = match &address.node {
        Some(node) => {
            let place = find_node(places, node)?;
            place.directory()?;
            std::slice::from_ref(place)
        }
        None => places,
    };
    let named: Vec<_> = searched
        .iter()
        .flat_map(|place| place.agents().iter().map(move |agent| (place, agent)))
        .filter(|(_, agent)| agent.answers_to(&address.name))
        .collect();
    let workspace = address.workspace.as_deref();
    let mut fits = named.clone();
    fits.retain(|(_, agent)| workspace.is_none_or(|workspace| agent.has_workspace(workspace)));
    if fits.iter().filter(|(place, _)| place.site.is_here()).count() == 1 {
        fits.retain(|(place, _)| place.site.is_here());
    }
    let label = |(place, agent): &(&Place, &Agent), workspace: Option<&str>| {
        let workspace = workspace.map(|name| format!(".{name}")).unwrap_or_default();
        format!("{}{workspace}.node:{}", agent.name, place.qualifier(places))
    };
    match (&fits[..], workspace) {
        (&[(place, agent)], _) => Ok(Found { place, agent, workspace: address.workspace.clone() }),
        // The id of an agent with no branch is `name.node`.
        ([], Some(node)) if address.node.is_none() && places.iter().any(|p| p.name == node) => {
            let address = Address { workspace: None, node: Some(node.into()), ..address.clone() };
            find_agent(places, &address)
        }
        ([], Some(workspace)) if !named.is_empty() => {
            let branches = named.iter().flat_map(|found| {
                let branches = found.1.branch.iter().chain(&found.1.worktrees);
                branches.map(|branch| label(found, Some(branch)))
            });
            let message = format!("{} has no worktree on the branch {workspace}", address.name);
            Err(Refusal::new("unknown_target", message)
                .candidates(branches)
                .next("make one with `git worktree add`, or leave the workspace out"))
        }
        ([], _) => Err(unknown_agent(searched, address)),
        _ => Err(Refusal::new("ambiguous_target", format!("several agents match {address}"))
            .candidates(fits.iter().map(|found| label(found, workspace)))
            .next("run `scout ask --to` with one of these")),
    }
}

/// The live session that an address names.
pub(crate) fn find_live<'a>(
    places: &'a [Place],
    address: &Address,
) -> Option<(&'a Place, &'a Live)> {
    let node = address.node.as_ref().map(|node| find_node(places, node)).transpose().ok()?;
    let searched = node.map_or(places, std::slice::from_ref);
    let mut all =
        searched.iter().flat_map(|place| place.live().iter().map(move |live| (place, live)));
    all.find(|(_, live)| live.name == address.name)
}

fn unknown_agent(searched: &[Place], address: &Address) -> Refusal {
    if let Some(node) = searched.iter().find(|place| place.name == address.name) {
        let message = format!("no agent is named {0}; {0} is a node", node.name);
        return Refusal::new("unknown_target", message)
            .next(format!("`scout who --on {}` lists its agents", node.name));
    }
    if let Some((place, Live { name, project, .. })) = find_live(searched, address) {
        let node = &place.name;
        let message = format!(
            "{name} is a session that the user has open on {node}; it takes messages, not asks"
        );
        let afresh = project.as_ref().map(|project| {
            format!(
                ", or give the work to a new session with `scout ask --to {project}.node:{node}`"
            )
        });
        return Refusal::new("live_session", message).next(format!(
            "write to it with `scout send --to {name}`{}",
            afresh.unwrap_or_default()
        ));
    }
    let names = searched.iter().flat_map(Place::agents).map(|agent| agent.name.as_str());
    let on = address.node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default();
    let message =
        format!("no agent is named {}{on}{}", address.name, suggestion(&address.name, names));
    Refusal::new("unknown_target", message).next(
        "`scout who` lists the agents; `scout setup --source-root DIR` adds a machine's projects",
    )
}
