//! The ledger on disk: one thread that commits whatever is queued, and a connection that reads.

mod file;
mod witness;

use std::{
    fs::OpenOptions,
    io::{self, Read},
    os::unix::fs::OpenOptionsExt,
    path::Path,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

pub use file::{Depth, StoreFile};
use parking_lot::Mutex;
use rusqlite::{Connection, OpenFlags};
use tempfile::NamedTempFile;
use tokio::sync::{
    mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
    oneshot,
};
use witness::Witness;

use crate::{
    Limits, Refusal, ids,
    ledger::{Effect, Ledger, Records, Result, Tx, schema},
};

/// Bounds how long the first job of a commit waits for the last.
const MAX_JOBS_PER_COMMIT: usize = 512;
/// How long a write that nobody waits for may wait to share another's sync.
const UNHURRIED_DELAY: Duration = Duration::from_millis(100);
/// A little over the 1,000 pages after which SQLite starts its log again.
const LOG_BYTES: u64 = 4 << 20;

pub struct Store {
    file: StoreFile,
    jobs: mpsc::Sender<Message>,
    /// `None` once closed.
    reader: Mutex<Option<Connection>>,
    /// It is not the store that the last node process left.
    pub(crate) replaced: bool,
}

enum Message {
    Write { job: Job, hurried: bool },
    Close(oneshot::Sender<()>),
}

struct Commit {
    jobs: Vec<Job>,
    result: Result<()>,
    effects: Vec<Effect>,
}

/// Called once to do its work, and then once to hear whether that is on disk.
type Job = Box<dyn Pending>;

trait Pending: Send {
    fn run(&mut self, tx: &mut Tx) -> Result<()>;
    fn reply(self: Box<Self>, commit: Result<()>);
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Manner {
    Usual,
    Unguarded,
    Unhurried,
}

struct Write<F, T> {
    work: Option<F>,
    manner: Manner,
    result: Option<Result<T>>,
    reply: oneshot::Sender<Result<T>>,
}

impl<F: FnOnce(&mut Tx) -> Result<T> + Send, T: Send> Pending for Write<F, T> {
    fn run(&mut self, tx: &mut Tx) -> Result<()> {
        let attempt = |work| match self.manner {
            Manner::Unguarded => tx.attempt_unguarded(work),
            Manner::Usual | Manner::Unhurried => tx.attempt(work),
        };
        self.result = self.work.take().map(attempt).transpose()?;
        Ok(())
    }

    fn reply(self: Box<Self>, commit: Result<()>) {
        let _ =
            self.reply.send(commit.and(self.result.unwrap_or_else(|| Err(Refusal::stopping()))));
    }
}

impl Store {
    /// Opens the store in `dir`. `committed` gets the effects of each commit.
    pub(crate) fn open(
        dir: &Path,
        limits: Limits,
        committed: impl Fn(Vec<Effect>) + Send + 'static,
    ) -> Result<Self> {
        let path = dir.join(StoreFile::NAME);
        let unusable = |error: &dyn std::fmt::Display| {
            Refusal::new("store_failed", format!("cannot open {}: {error}", path.display()))
                .next("check its permissions and the free space, then run `scout node start`")
        };
        // SQLite gives its side files the mode of this one.
        let mut private = OpenOptions::new();
        private.create(true).append(true).mode(0o600).open(&path).map_err(|e| unusable(&e))?;
        let mut ledger = open_ledger(&path, limits).map_err(|refusal| match &*refusal.code {
            "store_failed" => Refusal { next: refusal.next.clone(), ..unusable(&refusal) },
            _ => refusal,
        })?;
        let reader = connect(&path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        let runs = Records::new(&reader).runs()?;
        let witnesses = dir.join(Witness::DIR);
        let replaced = Witness::denies(&witnesses, runs);
        if replaced {
            tracing::warn!("the store was lost, restored or copied; its open flights are ended");
            ledger.transact(ids::now(), |tx| tx.take_new_epoch(0))?;
        }
        let witness = Witness::renew(&witnesses, runs).map_err(|error| unusable(&error))?;
        let (jobs, queue) = mpsc::channel();
        let (report, commits) = unbounded_channel();
        thread::Builder::new()
            .name("store".into())
            .spawn(move || write_until_closed(ledger, witness, &queue, &report))
            .map_err(|error| unusable(&error))?;
        tokio::spawn(announce(commits, committed));
        Ok(Self { file: StoreFile::in_dir(dir), jobs, reader: Mutex::new(Some(reader)), replaced })
    }

    /// Queues `work` now, and resolves once it is on disk. Dropping the future undoes nothing.
    pub fn write<T, F>(&self, work: F) -> impl Future<Output = Result<T>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&mut Tx) -> Result<T> + Send + 'static,
    {
        let result = self.queue(work, Manner::Usual);
        async { result.await.unwrap_or_else(|_| Err(Refusal::stopping())) }
    }

    /// A cheaper write, for work that refuses only before it has changed anything.
    pub async fn write_unguarded<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Tx) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.queue(work, Manner::Unguarded).await.unwrap_or_else(|_| Err(Refusal::stopping()))
    }

    /// For work that is safe to lose: it rides along with the next commit.
    pub fn write_unhurried(&self, work: impl FnOnce(&mut Tx) -> Result<()> + Send + 'static) {
        self.queue(work, Manner::Unhurried);
    }

    /// Reads what is committed. Every query is an index seek with a limit, and the writer never
    /// blocks it, so it runs on the caller's thread.
    pub fn read<T>(&self, query: impl FnOnce(Records) -> Result<T>) -> Result<T> {
        query(Records::new(self.reader.lock().as_ref().ok_or_else(Refusal::stopping)?))
    }

    /// The files shrink only once the log is folded into the store.
    pub(crate) async fn empty_log(&self) {
        let file = self.file.clone();
        let _ = tokio::task::spawn_blocking(move || file.empty_log()).await;
    }

    /// Commits what is queued and stops the writer.
    pub async fn close(&self) {
        // The last connection to close folds the log into the store, and only a writer can.
        self.reader.lock().take();
        let (done, closed) = oneshot::channel();
        let _ = self.jobs.send(Message::Close(done));
        let _ = closed.await;
    }

    fn queue<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Tx) -> Result<T> + Send + 'static,
        manner: Manner,
    ) -> oneshot::Receiver<Result<T>> {
        let (reply, result) = oneshot::channel();
        let job = Box::new(Write { work: Some(work), manner, result: None, reply });
        let _ = self.jobs.send(Message::Write { job, hurried: manner != Manner::Unhurried });
        result
    }
}

fn open_ledger(path: &Path, limits: Limits) -> Result<Ledger> {
    let log = path.with_file_name(StoreFile::SIDE_FILES[0]);
    if !log.exists() || path.metadata().is_ok_and(|store| store.len() == 0) {
        mark_as_logged(path)?;
        let _ = reserve_log(&log);
    }
    let mut sql = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    schema::version(&sql)?;
    // On macOS only `fullfsync` reaches the platter.
    sql.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
         PRAGMA temp_store = MEMORY; PRAGMA journal_size_limit = 16777216;",
    )?;
    schema::migrate(&mut sql, ids::now())?;
    Ledger::new(sql, limits)
}

/// SQLite writes this into a new or restored store only while there is no log beside it.
fn mark_as_logged(path: &Path) -> Result<()> {
    let sql = connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    if schema::version(&sql)? == 0 {
        // Lets a prune give space back in steps. Only a new store can be told.
        sql.execute_batch("PRAGMA auto_vacuum = INCREMENTAL")?;
    }
    Ok(sql.execute_batch("PRAGMA journal_mode = WAL")?)
}

/// A sync that lengthens a file costs half as much again, so the log starts at its usual length.
/// Zeros are an empty log. One that is there already is never touched.
fn reserve_log(log: &Path) -> io::Result<()> {
    let mut draft = NamedTempFile::new_in(log.parent().unwrap_or(log))?;
    io::copy(&mut io::repeat(0).take(LOG_BYTES), &mut draft)?;
    draft.as_file().sync_all()?;
    draft.persist_noclobber(log).map(drop).map_err(|failed| failed.error)
}

/// For a process beside the node.
pub(crate) fn read_apart(dir: &Path) -> Result<Connection> {
    connect(&dir.join("store.db"), OpenFlags::SQLITE_OPEN_READ_ONLY)
}

fn connect(path: &Path, mode: OpenFlags) -> Result<Connection> {
    let sql = Connection::open_with_flags(path, mode | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    schema::tune(&sql)?;
    Ok(sql)
}

fn write_until_closed(
    mut ledger: Ledger,
    mut witness: Witness,
    queue: &mpsc::Receiver<Message>,
    report: &UnboundedSender<Commit>,
) {
    while let Ok(first) = queue.recv() {
        let (mut jobs, close) = gather(first, queue);
        let result =
            ledger.transact(ids::now(), |tx| jobs.iter_mut().try_for_each(|job| job.run(tx)));
        let (commit, effects) = match result {
            Ok(((), effects)) => (Ok(()), effects),
            Err(refusal) => {
                tracing::error!("{refusal}");
                (Err(refusal), Vec::new())
            }
        };
        if let Some(run) = effects.iter().filter_map(Effect::run).max() {
            witness.record(run);
        }
        let _ = report.send(Commit { jobs, result: commit, effects });
        if let Some(done) = close {
            drop(ledger);
            let _ = done.send(());
            return;
        }
    }
}

/// Runs on the async thread, so that a commit costs the writer one wake and not one for each job.
async fn announce(mut commits: UnboundedReceiver<Commit>, committed: impl Fn(Vec<Effect>)) {
    while let Some(Commit { jobs, result, effects }) = commits.recv().await {
        committed(effects);
        jobs.into_iter().for_each(|job| job.reply(result.clone()));
    }
}

/// Takes the jobs of one commit: all that are queued, once one of them is in a hurry.
fn gather(
    first: Message,
    queue: &mpsc::Receiver<Message>,
) -> (Vec<Job>, Option<oneshot::Sender<()>>) {
    let mut deadline = Instant::now() + UNHURRIED_DELAY;
    let (mut jobs, mut next) = (Vec::new(), Some(first));
    while let Some(message) = next.take() {
        match message {
            Message::Close(done) => return (jobs, Some(done)),
            Message::Write { job, hurried } => {
                jobs.push(job);
                if hurried {
                    deadline = Instant::now();
                }
            }
        }
        if jobs.len() < MAX_JOBS_PER_COMMIT {
            next = match deadline.checked_duration_since(Instant::now()) {
                Some(left) => queue.recv_timeout(left).ok(),
                None => queue.try_recv().ok(),
            };
        }
    }
    (jobs, None)
}
