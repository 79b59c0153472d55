//! Gives back the space of code whose flights are gone.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, UNIX_EPOCH},
};

use crate::{
    Broker, FlightId, SessionId,
    code::{Oid, Parcel, RepositoryId, bytes_in},
    ledger::Result,
};

/// Code that is being packed or fetched is waited for this long, and then left for the next prune.
const BUSY_TRIES: usize = 50;
const BUSY_PAUSE: Duration = Duration::from_millis(100);

/// What must stay in each depot.
#[derive(Default)]
struct Roots(HashMap<RepositoryId, HashSet<Oid>>);

impl Broker {
    /// Returns the bytes freed. The flights in `gone` do not count, even if they are still there.
    pub(in crate::service) async fn prune_code(
        &self,
        until: u64,
        gone: &HashSet<FlightId>,
        dry_run: bool,
    ) -> Result<u64> {
        let mut alone = None;
        for _ in (0..BUSY_TRIES).filter(|_| self.yard().is_used()) {
            alone = self.yard().alone();
            if alone.is_some() {
                break;
            }
            tokio::time::sleep(BUSY_PAUSE).await;
        }
        let Some(alone) = alone else { return Ok(0) };
        let (mut roots, mut next) = (Roots::default(), Some(0));
        while let Some(after) = next {
            let flights = self.store.read(|records| records.flights_after(after))?;
            next = flights.last().map(|(n, _)| *n);
            for (_, flight) in flights.iter().filter(|(_, flight)| !gone.contains(&flight.id)) {
                flight.status.changes.iter().for_each(|changes| roots.add(&changes.after));
                let held =
                    flight.incoming.iter().filter_map(|it| it.report.as_ref()?.changes.as_ref());
                held.for_each(|changes| roots.add(&changes.after));
                self.add_session(&mut roots, &flight.job.session)?;
            }
            tokio::task::yield_now().await;
        }
        let (yard, mut plans) = (self.yard(), Vec::new());
        for repository in yard.repositories() {
            let (mut old, mut kept, mut claims) = (Vec::new(), Vec::new(), Vec::new());
            let mut busy = false;
            for worktree in yard.worktrees(&repository) {
                let rested = worktree
                    .collected_at()
                    .is_some_and(|at| at <= UNIX_EPOCH + Duration::from_millis(until));
                busy |= self.store.read(|records| records.first_open(&worktree.session))?.is_some();
                match rested.then(|| self.claim(&worktree)).flatten() {
                    Some(claim) => {
                        claims.push(claim);
                        old.push(worktree);
                    }
                    None => {
                        self.add_session(&mut roots, &worktree.session)?;
                        kept.push(worktree);
                    }
                }
            }
            plans.push((repository, old, kept, claims, busy));
        }
        let work = yard.work_under(alone, move |yard| {
            let mut freed = 0;
            for (repository, old, mut kept, _claims, busy) in plans {
                for worktree in old {
                    let bytes = bytes_in(worktree.dir());
                    match dry_run || yard.remove(&worktree)? {
                        true => freed += bytes,
                        false => kept.push(worktree),
                    }
                }
                // A worker that is running may come to rely on any object.
                if !busy {
                    let mut needed = roots.0.remove(&repository).unwrap_or_default();
                    needed.extend(kept.iter().filter_map(|worktree| worktree.parcel()));
                    freed += yard.shrink(&repository, &needed, &kept, dry_run)?;
                }
            }
            Ok(freed)
        });
        work.await
    }

    fn add_session(&self, roots: &mut Roots, session: &SessionId) -> Result<()> {
        if let Some(tree) = self.store.read(|records| records.tree(session))? {
            roots.add(&tree.snapshot.parcel);
            roots.add(tree.current());
            let of_repository = roots.0.entry(tree.snapshot.parcel.repository).or_default();
            of_repository.extend(tree.applied.map(|(_, files, _)| files));
        }
        Ok(())
    }
}

impl Roots {
    fn add(&mut self, parcel: &Parcel) {
        let roots = self.0.entry(parcel.repository.clone()).or_default();
        roots.extend([parcel.commit.clone(), parcel.parent.clone()]);
    }
}
