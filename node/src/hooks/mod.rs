//! Tells the user's commands and webhooks of flights that end or wait for a person.
//!
//! Each hook is a task with a cursor of its own in the store, so nothing waits for it. The cursor
//! moves after a delivery, which a crash can therefore repeat but not lose.

mod command;
mod config;
mod follow;
mod webhook;

use std::{collections::BTreeMap, fmt::Display, sync::Arc, time::Duration};

pub(crate) use config::{Hook, HookTable};
use tokio::{sync::watch, task::JoinHandle, time::sleep};

use crate::{api::MAX_WAIT, node::Node};

/// The least time between two looks at the config that only an event prompted.
const RELOAD_PAUSE: Duration = Duration::from_secs(1);
/// File times come from a clock that lags by up to this many milliseconds.
const FILE_CLOCK_LAG: u64 = 10;

pub(crate) type Hooks = BTreeMap<String, Hook>;

/// Why one attempt did not get through.
struct Failure {
    why: String,
    /// Trying again would not help.
    lasting: bool,
}

pub(crate) fn start(node: &Arc<Node>) {
    tokio::spawn(supervise(node.clone(), node.hooks.subscribe()));
    tokio::spawn(notice_edits(node.clone()));
}

/// A new hook hears of what has happened since the config was saved, at the time `saved`.
pub(crate) fn configure(node: &Node, hooks: Hooks, saved: u64) {
    let names: Vec<_> = hooks.keys().cloned().collect();
    node.broker.store().write_unhurried(move |tx| tx.keep_hooks(&names, saved + FILE_CLOCK_LAG));
    node.hooks.send_replace(hooks);
}

async fn supervise(node: Arc<Node>, mut configured: watch::Receiver<Hooks>) {
    let mut running = BTreeMap::<String, (Hook, JoinHandle<()>)>::new();
    loop {
        let wanted = configured.borrow_and_update().clone();
        let outdated = running.extract_if(.., |name, (hook, _)| wanted.get(name) != Some(hook));
        outdated.for_each(|(_, (_, task))| task.abort());
        for (name, hook) in wanted {
            running.entry(name.clone()).or_insert_with(|| {
                (hook.clone(), tokio::spawn(follow::run(node.clone(), name, hook)))
            });
        }
        if configured.changed().await.is_err() {
            return;
        }
    }
}

/// A hook that is added during a long flight must hear of its end, though no command follows.
async fn notice_edits(node: Arc<Node>) {
    let mut seen = 0;
    loop {
        let grown = node.broker.watch(MAX_WAIT, |records| records.last_event(), |id| *id != seen);
        seen = grown.await.unwrap_or(seen);
        let _ = node.reload_config();
        sleep(RELOAD_PAUSE).await;
    }
}

impl Failure {
    fn passing(why: impl Display) -> Self {
        Self { why: why.to_string(), lasting: false }
    }

    fn lasting(why: impl Display) -> Self {
        Self { why: why.to_string(), lasting: true }
    }
}
