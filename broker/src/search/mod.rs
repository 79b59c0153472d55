//! Full-text search of transcripts and of Scout's own asks, in an index that can be thrown away.
//!
//! Whatever reads transcripts runs in a [helper] process, so its memory goes when it ends. A query
//! is small and runs on a thread of the node.

#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod helper;
mod index;
mod indexer;
mod query;
mod words;

use std::path::{Path, PathBuf};

use helper::Job;
pub use helper::help;
use index::Index;
use parking_lot::Mutex;
pub use query::{Coverage, Found, Hit, MAX_HITS, Query};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::sync::Semaphore;

use crate::{
    Refusal,
    transcripts::{Filter, Format, Root, TranscriptEvent},
};

/// Further ones wait, which bounds the memory of each kind.
const QUERIES_AT_ONCE: usize = 2;
const HELPERS_AT_ONCE: usize = 4;

pub struct Search {
    /// The node's folder.
    dir: PathBuf,
    program: PathBuf,
    queries: std::sync::Arc<Semaphore>,
    helpers: Semaphore,
    progress: Mutex<Option<Progress>>,
}

/// Which transcripts to add. Those that the index has already are always brought up to date.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Scope {
    /// Those that changed this recently. Without it, all.
    pub within_ms: Option<u64>,
    pub harness: Option<Format>,
    /// Only this many of the newest.
    pub limit: Option<usize>,
    /// Throws the index away first.
    pub force: bool,
}

/// What a run of indexing did.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Indexed {
    /// Transcripts that were new or had changed.
    pub indexed: usize,
    pub unchanged: usize,
    /// Transcripts outside the scope, which the index does not have.
    pub left_out: usize,
    /// Scout's own asks that were new or had changed.
    pub asks: usize,
    /// Transcripts and asks that no longer exist.
    pub removed: usize,
    /// Of the text that was added.
    pub bytes: u64,
    /// The index was damaged or from another release, and was made anew.
    pub rebuilt: bool,
    /// The first 20 files that could not be read, with the reason.
    pub problems: Vec<String>,
}

/// In bytes of transcripts.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Progress {
    pub done: u64,
    pub total: u64,
}

/// What an index holds.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Contents {
    pub path: PathBuf,
    pub bytes: u64,
    /// By harness.
    pub transcripts: std::collections::BTreeMap<String, usize>,
    pub asks: usize,
    /// Transcripts that the last run left out.
    pub left_out: usize,
    /// When the last run ended. Null if it is under way or was cut short.
    pub indexed_at: Option<u64>,
}

/// The latest events, oldest first.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct LatestEvents {
    pub events: Vec<TranscriptEvent>,
    /// Files that could not be read, with the reason.
    pub problems: Vec<String>,
}

impl Search {
    /// `dir` is the node's folder, and `program` the `scout` binary.
    pub fn new(dir: &Path, program: PathBuf) -> Self {
        Self {
            dir: dir.to_owned(),
            program,
            queries: Semaphore::new(QUERIES_AT_ONCE).into(),
            helpers: Semaphore::new(HELPERS_AT_ONCE),
            progress: Mutex::default(),
        }
    }

    /// Dropping the future stops the run, and the next one goes on from there.
    pub async fn index(&self, roots: Vec<Root>, scope: Scope) -> Result<Indexed, Refusal> {
        self.run(Job::Index { dir: self.dir.clone(), roots, scope }).await
    }

    /// Erases the asks that the store no longer has.
    pub async fn forget_pruned(&self) -> Result<(), Refusal> {
        match Index::path(&self.dir).exists() {
            true => self.run(Job::Forget { dir: self.dir.clone() }).await,
            false => Ok(()),
        }
    }

    pub async fn latest(
        &self,
        roots: Vec<Root>,
        filter: Filter,
        limit: usize,
    ) -> Result<LatestEvents, Refusal> {
        self.run(Job::Latest { roots, filter, limit }).await
    }

    /// Of the run that is under way.
    pub fn progress(&self) -> Option<Progress> {
        *self.progress.lock()
    }

    pub async fn contents(&self) -> Result<Contents, Refusal> {
        self.read(Index::contents).await
    }

    /// `is_kept` says whether the store still has a flight.
    pub async fn query(
        &self,
        query: Query,
        is_kept: impl Fn(&str) -> bool + Send + 'static,
    ) -> Result<Found, Refusal> {
        self.read(move |index| query.run(index, is_kept)).await
    }

    async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Index) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Refusal> {
        let (turn, dir) = (self.queries.clone().acquire_owned().await, self.dir.clone());
        let reading = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            Index::read(&dir, read)
        });
        reading.await.map_err(failed)?
    }

    async fn run<T: DeserializeOwned>(&self, job: Job) -> Result<T, Refusal> {
        /// However the run ends, it is then no longer shown.
        struct Shown<'a>(&'a Mutex<Option<Progress>>);
        impl Drop for Shown<'_> {
            fn drop(&mut self) {
                *self.0.lock() = None;
            }
        }
        let (_turn, mut shown) = (self.helpers.acquire().await, None);
        helper::run(&self.program, &job, |progress| {
            *shown.get_or_insert_with(|| Shown(&self.progress)).0.lock() = Some(progress);
        })
        .await
    }
}

fn failed(error: impl std::fmt::Display) -> Refusal {
    Refusal::new("search_failed", format!("search failed: {error}"))
        .next("check the free space, then run `scout search index` again")
}
