//! `prune`: many small commits, so that asks and messages pass between them.

use std::collections::HashSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Broker;
use crate::{FlightId, Site, ledger::Result};

/// What a prune deleted, or would delete.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pruned {
    pub flights: u64,
    pub messages: u64,
    /// The size of their records, texts, live output and code.
    pub bytes: u64,
    /// Flights that are old enough, but open or not yet known to their asker.
    pub kept_flights: u64,
    /// Messages that are old enough, but unread or undelivered.
    pub kept_messages: u64,
}

impl Broker {
    /// Deletes what was settled by the time `until`. `came_home` asks a peer whether it has the
    /// whole answer of a flight.
    pub async fn prune<F: Future<Output = bool>>(
        &self,
        until: u64,
        dry_run: bool,
        came_home: impl Fn(Site, FlightId) -> F,
    ) -> Result<Pruned> {
        let mut pruned = Pruned::default();
        let had_code = self.prune_flights(until, dry_run, came_home, &mut pruned).await?;
        pruned.bytes += self.prune_code(until, &had_code, dry_run).await?;
        self.prune_messages(until, dry_run, &mut pruned).await?;
        if !dry_run {
            let mut next = Some(0);
            while let Some(after) = next {
                next = self.store.write(move |tx| tx.prune_events(after)).await?;
            }
            while self.store.write(|tx| tx.shrink()).await? {}
            self.store.empty_log().await;
        }
        Ok(pruned)
    }

    /// Returns those that had code, for a dry run, which leaves them in the store.
    async fn prune_flights<F: Future<Output = bool>>(
        &self,
        until: u64,
        dry_run: bool,
        came_home: impl Fn(Site, FlightId) -> F,
        pruned: &mut Pruned,
    ) -> Result<HashSet<FlightId>> {
        let mut had_code = HashSet::new();
        let until = self.store.read(|records| records.prunable_until(until))?;
        let mut next = Some(0);
        while let Some(after) = next {
            let page = self.store.read(|records| records.old_flights(after, until))?;
            let (old, mut due) = (page.kept + page.due.len() as u64, Vec::new());
            for (flight, bytes) in page.due {
                let in_doubt = self.store.read(|records| records.may_be_fetched(&flight))?;
                if !in_doubt || came_home(flight.origin.clone(), flight.id.clone()).await {
                    if dry_run && (flight.job.code.is_some() || flight.status.changes.is_some()) {
                        had_code.insert(flight.id.clone());
                    }
                    due.push((flight.id, flight.job.session, bytes));
                }
            }
            if !dry_run && !due.is_empty() {
                let delete = self.store.write(move |tx| {
                    let mut gone = Vec::new();
                    for flight in due {
                        gone.extend(tx.prune_flight(&flight.0)?.then_some(flight));
                    }
                    Ok(gone)
                });
                due = delete.await?;
            }
            pruned.flights += due.len() as u64;
            pruned.kept_flights += old - due.len() as u64;
            let workers = self.workers.clone();
            let spools = tokio::task::spawn_blocking(move || {
                let freed = due.iter().map(|(flight, session, bytes)| {
                    bytes + workers.forget(session.as_str(), flight.as_str(), dry_run)
                });
                freed.sum::<u64>()
            });
            pruned.bytes += spools.await.unwrap_or_default();
            next = page.next;
        }
        Ok(had_code)
    }

    async fn prune_messages(&self, until: u64, dry_run: bool, pruned: &mut Pruned) -> Result<()> {
        let mut next = Some(0);
        while let Some(after) = next {
            let page = self.store.read(|records| records.old_messages(after, until))?;
            next = page.next;
            pruned.messages += page.due.len() as u64;
            pruned.kept_messages += page.kept;
            pruned.bytes += page.due.iter().map(|(_, bytes)| bytes).sum::<u64>();
            if dry_run || page.due.is_empty() {
                tokio::task::yield_now().await;
                continue;
            }
            let mut due = page.due.into_iter().map(|(message, _)| message.post.id);
            self.store.write(move |tx| due.try_for_each(|id| tx.prune_message(&id))).await?;
        }
        Ok(())
    }
}
