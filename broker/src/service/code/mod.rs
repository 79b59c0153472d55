//! Joins the git work to the ledger: snapshots, transfers, worktrees and what came home.

mod pruning;
mod transfers;
mod worktrees;

use std::path::{Path, PathBuf};

pub(super) use transfers::Transfers;
pub use transfers::{Fetching, Meter, Transfer};

use super::Broker;
use crate::{
    Refusal,
    code::{Applied, Changes, Diff, Snapshot, Yard},
    flight::Flight,
    ledger::Result,
};

impl Broker {
    pub(super) fn yard(&self) -> Yard {
        let settings = self.settings();
        Yard::new(self.code.clone(), settings.path.clone(), settings.code)
    }

    /// Free workers, or below zero the asks that wait for one.
    pub fn free_slots(&self) -> Result<i64> {
        let load = self.store.read(|records| records.load(self.settings().limits.workers))?;
        Ok(load.slots as i64 - load.running as i64 - load.queued as i64)
    }

    /// Whether this node has the repository that a snapshot is of.
    pub async fn knows(&self, snapshot: Snapshot) -> Result<bool> {
        let checkouts = self.checkouts().await;
        self.yard().work(move |yard| yard.knows(&snapshot, &checkouts)).await
    }

    /// A flight's changes under `paths`, with up to `limit` bytes of patch.
    pub async fn diff(
        &self,
        flight: &Flight,
        paths: Vec<String>,
        limit: u64,
        binary: bool,
    ) -> Result<Diff> {
        let changes = changes_of(flight)?.clone();
        self.yard().work(move |yard| yard.diff(&changes, &paths, limit, binary)).await
    }

    /// Applies a flight's changes to the checkout at `folder`. Without one, that is the checkout
    /// around `near` if it is of the same repository, and otherwise the one that was sent.
    pub async fn apply(
        &self,
        flight: &Flight,
        folder: Option<PathBuf>,
        near: Option<PathBuf>,
        branch: Option<String>,
    ) -> Result<Applied> {
        let changes = changes_of(flight)?.clone();
        if changes.is_empty() {
            let message = format!("ref:{} changed nothing", flight.id.short_ref());
            return Err(Refusal::new("no_changes", message));
        }
        let session = flight.job.session.clone();
        let _one_at_a_time = self.applying.lock().await;
        let tree = self.store.read(|records| records.tree(&session))?;
        let (source, applied) = tree.map_or((None, None), |tree| (tree.source, tree.applied));
        let (asked_at, files) = (flight.created_at, changes.after.files.clone());
        let earlier = applied.filter(|(then, ..)| *then < asked_at);
        let title = format!(
            "{}\n\nBy {}, ref:{}",
            flight.job.title,
            flight.job.assignment.agent_id,
            flight.id.short_ref()
        );
        let work = self.yard().work(move |yard| {
            let around = |folder: &Path| yard.clone_around(&folder.canonicalize()?, &changes);
            let mut usual = near.into_iter().chain(source.map(|source| source.root));
            let root = match folder {
                Some(named) => around(&named)?,
                None => usual.find_map(|place| around(&place).ok()).ok_or_else(|| {
                    Refusal::new("wrong_repository", "no clone of that repository is at hand")
                        .next("run `scout apply` in one, or name it with --project")
                })?,
            };
            match branch {
                Some(name) => yard.branch(&root, &changes, name.trim(), &title),
                None => {
                    let earlier = earlier.filter(|(.., there)| *there == root);
                    yard.apply(&root, &changes, earlier.as_ref().map(|(_, files, _)| files))
                }
            }
        });
        let applied = work.await?;
        if applied.branch.is_none() {
            let now = (asked_at, files, applied.folder.clone());
            self.store
                .write(move |tx| tx.change_tree(&session, |tree| tree.applied = Some(now)))
                .await?;
        }
        Ok(applied)
    }

    async fn checkouts(&self) -> Vec<PathBuf> {
        self.catalog(false).await.projects.iter().map(|project| project.root.clone()).collect()
    }
}

fn changes_of(flight: &Flight) -> Result<&Changes> {
    let handle = format!("ref:{}", flight.id.short_ref());
    flight.status.changes.as_ref().ok_or_else(|| match flight.is_open() {
        true => Refusal::new(
            "still_running",
            format!("{handle} has not ended, so nothing has come home"),
        )
        .next(format!("run `scout wait {handle}`")),
        false => {
            Refusal::new("no_changes", format!("no changes came home from {handle}")).next(format!(
                "they do from a run under `scout ask --project DIR --on NODE` or --worktree; see \
             `scout status {handle}`"
            ))
        }
    })
}
