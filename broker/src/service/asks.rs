//! Where an ask goes: its node, its project and its session.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use super::Broker;
use crate::{
    Directory, Handle, Refusal, SessionId, Settings, Site,
    address::{Address, Target, normalise},
    flight::{Assignment, Flight, Session},
    ledger::Result,
    projects::Project,
    routing::{self, Place, Wishes},
    turn::Permissions,
    wire::Author,
};

/// Who asks, and what they know of the mesh.
pub struct Sender {
    /// This node first, with no directory, and then the members.
    pub places: Vec<Place>,
    pub author: Author,
    /// The session of the worker that asks, if one does.
    pub worker: Option<SessionId>,
    /// The session that the ask continues, where only another node knew it.
    pub found_elsewhere: Option<Session>,
}

pub(super) struct Route {
    pub executor: Site,
    pub assignment: Assignment,
    pub continues: Option<SessionId>,
    /// The top of the project whose folder was named.
    pub folder: Option<PathBuf>,
    pub named_folder: Option<PathBuf>,
    /// The HEAD of the executor's own checkout, as far as this node knows.
    pub revision: Option<String>,
}

impl Broker {
    /// The key of the node, and the name there, of the agent or live session that `typed` means.
    pub async fn resolve(&self, typed: &str, places: &[Place]) -> Result<(String, String)> {
        match self.unalias(typed.parse()?, places).await? {
            Target::Agent(address) => {
                let mut places = places.to_vec();
                places[0].directory = Some(Arc::new(self.directory().await));
                match routing::find_agent(&places, &address) {
                    Ok(found) => Ok((found.place.key.clone(), found.agent.name.clone())),
                    Err(refusal) => routing::find_live(&places, &address)
                        .map(|(place, live)| (place.key.clone(), live.name.clone()))
                        .ok_or(refusal),
                }
            }
            Target::Project(path) => {
                Ok((places[0].key.clone(), self.project_at(&path).await?.name))
            }
            target => {
                let session =
                    self.find_session(&target)?.ok_or_else(|| unknown_session(&target))?;
                let place = holder(places, &session.executor, &session.assignment, None)?;
                Ok((place.key.clone(), session.assignment.project))
            }
        }
    }

    /// The session that `target` continues, if this store knows it.
    pub fn find_session(&self, target: &Target) -> Result<Option<Session>> {
        self.store.read(|records| match target {
            Target::Ref(text) => match records.find(&Handle::read(text)?)? {
                Some(flight) => records.session(&flight.job.session),
                None => Ok(None),
            },
            Target::Session(id) => {
                let own = SessionId::parse(id.to_ascii_lowercase().trim_start_matches("chn-"));
                match own.map(|id| records.session(&id)).transpose()?.flatten() {
                    Some(session) => Ok(Some(session)),
                    None => records.session_of_harness(id),
                }
            }
            Target::Named(name) => records.session_named(name),
            Target::Agent(_) | Target::Project(_) | Target::Channel(_) => Ok(None),
        })
    }

    /// The flight that a worker is running.
    pub fn flight_of(&self, session: &SessionId) -> Result<Flight> {
        self.store.read(|records| records.first_open(session))?.ok_or_else(|| {
            Refusal::new("no_flight", "this call comes from a worker whose flight has ended")
                .next("run `scout ask` from a shell that Scout did not start")
        })
    }

    pub(super) async fn route(
        &self,
        wishes: &Wishes,
        sender: &Sender,
        ceiling: Option<Permissions>,
    ) -> Result<Route> {
        let target = self.unalias(target_of(wishes)?, &sender.places).await?;
        let settings = self.settings();
        let mut places = sender.places.clone();
        places[0].directory = Some(Arc::new(Directory::as_configured(&settings)));
        let on = wishes.on.as_ref().map(|on| routing::find_node(&sender.places, on)).transpose()?;
        let assign = |place: &Place, address: &Address, session, agent_id, project, workspace| {
            let runtime =
                routing::choose(wishes, address, &settings.profiles, place, session, ceiling)?;
            let assignment = Assignment {
                agent_id,
                project,
                workspace,
                node_name: place.name.clone(),
                harness: runtime.harness,
                model: runtime.model,
                effort: runtime.effort,
                permissions: runtime.permissions,
                unenforced: runtime.unenforced,
            };
            if place.site.is_here() {
                check_here(&settings, &assignment)?;
            }
            Ok(Route {
                executor: place.site.clone(),
                assignment,
                continues: None,
                folder: None,
                named_folder: None,
                revision: None,
            })
        };
        match &target {
            Target::Agent(address) => {
                let address = with_node(address, on, &sender.places)?;
                let mut places = self.with_own_names(&places, &address.name).await;
                if routing::find_agent(&places, &address).is_err() {
                    places[0].directory = Some(Arc::new(self.directory().await));
                }
                let routing::Found { place, agent, workspace } =
                    routing::find_agent(&places, &address)?;
                let id = agent.id(workspace.as_deref(), place.qualifier(&places));
                let is_own_branch = workspace.is_none() || workspace == agent.branch;
                let route: Result<Route> =
                    assign(place, &address, None, id, agent.name.clone(), workspace);
                Ok(Route { revision: agent.revision.clone().filter(|_| is_own_branch), ..route? })
            }
            Target::Project(path) => {
                let project = self.project_at(path).await?;
                let place = on.filter(|place| !place.site.is_here()).unwrap_or(&places[0]);
                let id = project.agent().id(None, &place.name);
                let route: Result<Route> =
                    assign(place, &Address::default(), None, id, project.name, None);
                Ok(Route {
                    folder: Some(project.root),
                    named_folder: Some(path.canonicalize()?),
                    ..route?
                })
            }
            Target::Channel(name) => Err(Refusal::new(
                "invalid_target",
                format!("{name} is a channel, and an ask needs one agent"),
            )
            .next("`scout who` lists the agents")),
            Target::Ref(_) | Target::Session(_) | Target::Named(_) => {
                let session = self.find_session(&target)?.or(sender.found_elsewhere.clone());
                let Session { id, executor, assignment: was, .. } =
                    session.ok_or_else(|| unknown_session(&target))?;
                let place = holder(&places, &executor, &was, on)?;
                let (agent, project) = (was.agent_id.clone(), was.project.clone());
                let route: Result<Route> = assign(
                    place,
                    &Address::default(),
                    Some(&was),
                    agent,
                    project,
                    was.workspace.clone(),
                );
                Ok(Route { continues: Some(id), ..route? })
            }
        }
    }

    pub(super) fn root_around<'a>(&self, dir: &'a Path) -> Option<&'a Path> {
        Project::root_around(dir, || self.settings().source_roots.clone())
    }

    /// The project around `path`, under the name that the catalog gives it.
    pub(super) async fn project_at(&self, path: &Path) -> Result<Project> {
        let unusable = |why: &dyn std::fmt::Display| {
            Refusal::new("invalid_target", format!("cannot use {}: {why}", path.display()))
                .next("give `scout ask --project` a project's folder")
        };
        let dir = path.canonicalize().map_err(|error| unusable(&error))?;
        if !path.is_absolute() || !dir.is_dir() {
            return Err(unusable(&"it is not the full path of a folder"));
        }
        let root = self.root_around(&dir).unwrap_or(&dir);
        let catalog = self.catalog(false).await;
        let listed = catalog.projects.iter().find(|project| project.root == root).cloned();
        listed.map_or_else(|| Project::at(root), Ok).map_err(|why| unusable(&why))
    }
}

/// Checks an assignment against this node's own settings, whatever the asker believed.
pub(super) fn check_here(settings: &Settings, work: &Assignment) -> Result<()> {
    let mut directory = Directory::as_configured(settings);
    directory.look_for(&work.harness.value, settings);
    routing::check_offer(&work.harness.value, work.permissions, &directory, &work.node_name)
        .map(drop)
}

fn target_of(wishes: &Wishes) -> Result<Target> {
    match (&wishes.to, &wishes.project_path) {
        (Some(to), None) => to.parse(),
        (None, Some(path)) => Ok(Target::Project(path.clone())),
        (Some(_), Some(_)) => Err(Refusal::new("invalid_request", "an ask takes one target")
            .next("run `scout ask` with --to, --ref or --project, not two of them")),
        (None, None) => Err(Refusal::new("missing_target", "the ask names nobody")
            .next("add --to AGENT (`scout who` lists them), or --project . for this folder")),
    }
}

/// `--on NODE` is the same as `.node:NODE`.
fn with_node(address: &Address, on: Option<&Place>, places: &[Place]) -> Result<Address> {
    let Some(on) = on else { return Ok(address.clone()) };
    match &address.node {
        Some(node) if routing::find_node(places, node)?.key != on.key => {
            let message = format!("the address names the node {node}, but --on names {}", on.name);
            Err(Refusal::new("invalid_target", message).next("run `scout ask` with one of them"))
        }
        _ => Ok(Address { node: Some(normalise(on.qualifier(places))), ..address.clone() }),
    }
}

fn holder<'a>(
    places: &'a [Place],
    executor: &Site,
    was: &Assignment,
    on: Option<&Place>,
) -> Result<&'a Place> {
    let Some(place) = places.iter().find(|place| place.site == *executor) else {
        let message = format!("session lost: {} is no longer a member", was.node_name);
        return Err(
            Refusal::new("session_lost", message).next("start afresh with `scout ask --to`")
        );
    };
    match on {
        Some(on) if on.site != place.site => {
            let message = format!("that session is on {}, not on {}", place.name, on.name);
            Err(Refusal::new("invalid_target", message).next("run `scout ask` without --on"))
        }
        _ => Ok(place),
    }
}

pub(super) fn unknown_session(target: &Target) -> Refusal {
    let what = match target {
        Target::Ref(text) => format!("the flight {text}"),
        Target::Named(name) => format!("a session named {name}"),
        _ => "that session".to_owned(),
    };
    Refusal::new("session_lost", format!("session lost: no node that answers knows {what}"))
        .next("`scout status --all` lists the flights, and `scout ps` the sessions")
}
