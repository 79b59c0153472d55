//! Gives sessions their worktrees, and takes them away once that loses nothing.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime},
};

use tokio::{sync::OwnedMutexGuard, time::sleep};

use crate::{
    Broker, FlightId, Refusal, SessionId,
    address::normalise,
    code::{Changes, Hold, RepositoryId, Tree, Worktree, Yard, is_passing},
    flight::Session,
    ids,
    ledger::Result,
    service::sleep_until,
};

/// Tidying waits this long, so that it does not compete with the ask that called for it.
const QUIET: Duration = Duration::from_secs(1);
/// How soon a worktree that is due, but was in use or waiting, is looked at again.
const LOOK_AGAIN: Duration = Duration::from_secs(10 * 60);
const DISK_RETRY: Duration = Duration::from_secs(5);

impl Broker {
    /// The folder that a session works in, which is set up again if it has been cleaned away.
    pub(in crate::service) async fn worktree_folder(
        &self,
        session: &Session,
        tree: &Tree,
    ) -> Result<PathBuf> {
        let yard = self.yard();
        let worktree = yard.worktree(&tree.snapshot.parcel.repository, &session.id);
        if !worktree.is_set_up() {
            let spare = self.spare(worktree.repository());
            let name = normalise(&session.assignment.project);
            let name = if name.is_empty() { "project".to_owned() } else { name };
            let (worktree, parcel) = (worktree.clone(), tree.current().clone());
            let set_up = yard.work(move |yard| {
                let reused = spare
                    .map(|(_claim, spare)| yard.set_up(&worktree, &name, &parcel, Some(&spare)));
                reused
                    .filter(Result::is_ok)
                    .unwrap_or_else(|| yard.set_up(&worktree, &name, &parcel, None))
            });
            set_up.await.map_err(|refusal| match &*refusal.code {
                "code_lost" => {
                    Refusal::new("session_lost", "session lost: its code was pruned or is gone")
                        .next("send it again with `scout ask --project DIR --on NODE`")
                }
                _ => refusal,
            })?;
        }
        worktree.folder(&tree.snapshot.subfolder)
    }

    /// Looks over the worktree that a new session would get, while its code is still on the way.
    pub(super) fn expect_session(&self, repository: &RepositoryId) {
        if let Some((_, spare)) = self.spare(repository) {
            tokio::spawn(self.yard().work(move |yard| yard.look_over(&spare)));
        }
    }

    fn spare(&self, repository: &RepositoryId) -> Option<(OwnedMutexGuard<()>, Worktree)> {
        let mut resting = self.yard().worktrees(repository).into_iter().filter(Worktree::is_plain);
        resting.find_map(|worktree| Some((self.claim(&worktree)?, worktree)))
    }

    /// What a session's worker has changed, once it is on disk. `None` if it has no worktree.
    pub(in crate::service) async fn collect(
        &self,
        session: &SessionId,
    ) -> Option<(Result<Changes>, Hold)> {
        let sent = self.store.read(|records| records.tree(session)).ok()??.snapshot.parcel;
        let worktree = self.yard().worktree(&sent.repository, session);
        while worktree.is_set_up() {
            let hold = self.yard().hold().await;
            let (worktree, sent) = (worktree.clone(), sent.clone());
            match self.yard().work(move |yard| yard.collect(&worktree, &sent)).await {
                Err(refusal) if is_passing(&refusal) => {
                    tracing::warn!("a run's changes wait: {refusal}")
                }
                result => {
                    self.tidy_soon();
                    return Some((result, hold));
                }
            }
            sleep(DISK_RETRY).await;
        }
        None
    }

    pub(in crate::service) fn tidy_soon(&self) {
        self.untidy.notify_one();
    }

    pub(in crate::service) async fn keep_code_tidy(self: Arc<Self>) {
        loop {
            let due = if self.yard().is_used() { self.tidy_code().await } else { None };
            tokio::select! {
                () = self.untidy.notified() => sleep(QUIET).await,
                () = sleep_until(due) => {}
            }
        }
    }

    /// Returns when the next worktree is due.
    async fn tidy_code(self: &Arc<Self>) -> Option<u64> {
        let (broker, keep) = (self.clone(), self.settings().code.keep_worktrees);
        let tidied = self.yard().work(move |yard| {
            yard.finish_leftovers();
            yard.clear_transit(|flight| broker.may_travel(flight));
            let mut waits = Vec::new();
            for repository in yard.repositories() {
                waits.extend(
                    yard.worktrees(&repository)
                        .iter()
                        .filter_map(|it| broker.expire(yard, it, keep)),
                );
                if let Err(refusal) = yard.compact(&repository) {
                    tracing::warn!("cannot compact the code of {}: {refusal}", repository.as_str());
                }
            }
            Ok(waits.into_iter().min())
        });
        Some(ids::now() + tidied.await.ok()??.max(QUIET).as_millis() as u64)
    }

    /// Removes a worktree that has rested for `keep`. Otherwise says when to look again.
    fn expire(&self, yard: &Yard, worktree: &Worktree, keep: Duration) -> Option<Duration> {
        let rested = SystemTime::now().duration_since(worktree.collected_at()?).unwrap_or_default();
        if rested < keep {
            return Some(keep - rested);
        }
        let Some(_claim) = self.claim(worktree) else { return Some(keep.min(LOOK_AGAIN)) };
        if let Err(refusal) = yard.remove(worktree) {
            tracing::warn!("cannot remove the worktree {}: {refusal}", worktree.session);
        }
        None
    }

    /// Keeps a session out of its worktree, if it is not in it and its changes have come home.
    pub(super) fn claim(&self, worktree: &Worktree) -> Option<OwnedMutexGuard<()>> {
        let id = &worktree.session;
        let claim = self.session_locks.get(id).try_lock_owned().ok()?;
        let read = self.store.read(|records| Ok((records.session(id)?, records.first_open(id)?)));
        let (Some(session), None) = read.ok()? else { return None };
        let harness = &session.assignment.harness.value;
        let is_agent = self.settings().harnesses.get(harness).is_none_or(|it| it.is_agent());
        let occupied = is_agent && self.workers.is_live(id.as_str());
        // A restored store may know nothing of the worktree's last turn.
        let is_home = |tree: Tree| {
            tree.awaited.is_none() && worktree.parcel().as_ref() == Some(&tree.current().commit)
        };
        (!occupied && is_home(session.tree?)).then_some(claim)
    }

    /// Whether a transfer of the flight's code, either way, could still go on.
    fn may_travel(&self, id: &FlightId) -> bool {
        let goes_on = self
            .store
            .read(|records| records.flight(id)?.map_or(Ok(false), |it| records.may_travel(&it)));
        goes_on.unwrap_or(true)
    }
}
