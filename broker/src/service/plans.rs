//! From a client's ask to flights on disk: one for each node that it names.

use std::path::PathBuf;

use super::{Broker, Sender, asks::Route};
use crate::{
    Refusal, SessionId, Site,
    code::{Hold, Snapshot, Source},
    flight::{Assignment, Flight, Job, Request},
    ids,
    ledger::{Ask, Records, Result},
    routing::{AskRequest, Spread, Wishes},
    wire::Author,
};

const DEFAULT_DELIVER_WITHIN_MS: u64 = 24 * 60 * 60 * 1000;

/// An ask that has been routed, and not yet written.
pub struct Plan {
    routes: Vec<Route>,
    /// Why each node that `all` or `any` passed over cannot do it.
    passed_over: Vec<String>,
    /// Why `any` went where it did.
    choice: Option<String>,
    parent: Option<Flight>,
    author: Author,
    origin_name: String,
    code: Option<(Snapshot, Source)>,
    hold: Option<Hold>,
}

impl Plan {
    pub fn candidates(&self) -> impl Iterator<Item = (&Site, &Assignment)> {
        self.routes.iter().map(|route| (&route.executor, &route.assignment))
    }

    pub fn snapshot(&self) -> Option<&Snapshot> {
        self.code.as_ref().map(|(snapshot, _)| snapshot)
    }

    pub fn passed_over(&self) -> &[String] {
        &self.passed_over
    }

    pub fn choose(&mut self, executor: &Site, why: String) {
        self.routes.retain(|route| route.executor == *executor);
        self.choice = Some(why);
    }
}

impl Broker {
    /// The flights that this request made earlier, if it is a repeat. To be asked before routing,
    /// which may fail now although it worked the first time.
    pub fn repeated(&self, request: &AskRequest) -> Result<Vec<Flight>> {
        request.check()?;
        self.store.read(|records| made_by(records, request.key().as_ref()))
    }

    /// Routes an ask to every node that it could go to.
    pub async fn plan(&self, request: &AskRequest, sender: &Sender) -> Result<Plan> {
        let parent = sender.worker.as_ref().map(|session| self.flight_of(session)).transpose()?;
        let ceiling = parent.as_ref().map(|parent| parent.job.assignment.permissions);
        let spread = request.wishes.spread();
        let places = sender.places.iter().skip(usize::from(spread == Spread::Any));
        let nodes: Vec<_> = match &spread {
            Spread::Named(nodes) if nodes.is_empty() => vec![request.wishes.on.clone()],
            Spread::Named(nodes) => nodes.iter().cloned().map(Some).collect(),
            Spread::All | Spread::Any => {
                places.map(|it| Some(it.qualifier(&sender.places).into())).collect()
            }
        };
        let (mut routes, mut passed_over) = (Vec::<Route>::new(), Vec::new());
        for on in nodes {
            let wishes = Wishes { on, ..request.wishes.clone() };
            match self.route(&wishes, sender, ceiling).await {
                Ok(route) if routes.iter().any(|known| known.executor == route.executor) => {}
                Ok(route) => routes.push(route),
                // What is wrong with the ask itself is wrong on every node.
                Err(refusal)
                    if matches!(spread, Spread::Named(_)) || refusal.code == "missing_target" =>
                {
                    return Err(refusal);
                }
                Err(refusal) => passed_over.push(format!(
                    "{}: {}",
                    wishes.on.unwrap_or_default(),
                    refusal.message
                )),
            }
        }
        if routes.is_empty() {
            return Err(Refusal::new("no_node", "no member can take this ask")
                .candidates(passed_over)
                .next("`scout mesh status` lists the members, and `scout runtimes --on NODE` their harnesses"));
        }
        let origin_name = sender.places[0].name.clone();
        Ok(Plan {
            routes,
            passed_over,
            choice: None,
            parent,
            author: sender.author,
            origin_name,
            code: None,
            hold: None,
        })
    }

    /// Takes the snapshot that a plan calls for, if any. It is on disk when this returns.
    pub async fn pack(&self, plan: &mut Plan, request: &AskRequest) -> Result<()> {
        let folder = match &plan.routes[..] {
            [route] if route.executor.is_here() && !request.worktree => None,
            [route, ..] if route.named_folder.is_some() => route.named_folder.clone(),
            [route] if request.worktree => self.folder_to_isolate(route).await?,
            [_, _, ..] if request.worktree => {
                return Err(not_isolated("several nodes' own checkouts"));
            }
            _ => None,
        };
        let include = request.include.clone();
        match folder {
            Some(folder) => {
                plan.hold = Some(self.yard().hold().await);
                plan.code =
                    Some(self.yard().work(move |yard| yard.snapshot(&folder, &include)).await?);
                self.tidy_soon();
                Ok(())
            }
            None if include.is_empty() => Ok(()),
            None => Err(Refusal::new("invalid_request", "--include is for an ask that sends code")
                .next("add --project DIR with --on NODE or --worktree")),
        }
    }

    /// Writes all of a plan's flights, or none.
    pub async fn accept(&self, plan: Plan, request: AskRequest) -> Result<Vec<Flight>> {
        let Plan { routes, passed_over, choice, parent, author, origin_name, code, hold: _hold } =
            plan;
        let (code, source) = code.unzip();
        let ancestry = parent.iter().flat_map(|p| p.job.ancestry.iter().chain([&p.id]));
        let ancestry: Vec<_> = ancestry.cloned().collect();
        let left_out =
            (!passed_over.is_empty()).then(|| format!("left out {}", passed_over.join("; ")));
        let placement = choice.or(left_out);
        let key = request.key();
        let ask = |(nth, route): (usize, Route)| Ask {
            executor: route.executor,
            job: Job {
                continues: route.continues.is_some(),
                session: route.continues.unwrap_or_else(|| SessionId::new(ids::random())),
                sender: match &parent {
                    Some(parent) => parent.job.assignment.agent_id.clone(),
                    None => request.sender_id.as_deref().unwrap_or("operator").trim().to_owned(),
                },
                origin_name: origin_name.clone(),
                assignment: route.assignment,
                title: request.title(),
                deadline_ms: request.deadline_ms,
                ancestry: ancestry.clone(),
                labels: request.labels(),
                code: code.clone(),
                revision: route.revision.filter(|_| code.is_none()),
            },
            prompt: String::new(),
            author,
            request: key.as_ref().map(|key| nth_key(key, nth)),
            folder: route.folder.filter(|_| code.is_none()),
            deliver_within_ms: request.deliver_within_ms.unwrap_or(DEFAULT_DELIVER_WITHIN_MS),
            source: source.clone(),
            placement: placement.clone(),
        };
        let asks: Vec<_> = routes.into_iter().enumerate().map(ask).collect();
        let prompts = std::iter::repeat_n(request.body, asks.len());
        let write = self.store.write(move |tx| {
            let earlier = made_by(**tx, key.as_ref())?;
            let accept = |(ask, prompt)| tx.accept(Ask { prompt, ..ask }, ids::random() as u64);
            if earlier.is_empty() {
                asks.into_iter().zip(prompts).map(accept).collect()
            } else {
                Ok(earlier)
            }
        });
        write.await
    }

    /// The checkout that `--worktree` copies. `None` for a session that has its copy.
    async fn folder_to_isolate(&self, route: &Route) -> Result<Option<PathBuf>> {
        match &route.continues {
            Some(session) if self.store.read(|records| records.tree(session))?.is_some() => {
                Ok(None)
            }
            Some(_) => Err(not_isolated("a session that has begun")),
            None if route.executor.is_here() => {
                self.own_checkout(&route.assignment).await.map(Some)
            }
            None => Err(not_isolated("another node's own checkout")),
        }
    }
}

fn made_by(records: Records, key: Option<&Request>) -> Result<Vec<Flight>> {
    let keys = (0..).map_while(|nth| Some(nth_key(key?, nth)));
    keys.map_while(|key| records.repeat(&key).transpose()).collect()
}

/// Each further flight of an ask has a key of its own, which nobody could type.
fn nth_key(key: &Request, nth: usize) -> Request {
    let id = if nth == 0 { key.id.clone() } else { format!(" {nth} {}", key.id) };
    Request { id, digest: key.digest.clone() }
}

fn not_isolated(what: &str) -> Refusal {
    Refusal::new("invalid_request", format!("--worktree cannot isolate {what}"))
        .next("send your own tree with `scout ask --project DIR --on NODE`, which gets a worktree")
}
