//! The running broker: the store, the catalog of projects, and a task for each run.

mod aliases;
mod asks;
mod code;
mod keyed;
mod live;
mod messages;
mod output;
mod plans;
mod pruning;
mod runner;
mod sessions;

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

pub use aliases::{AliasChange, unknown_alias};
pub use asks::Sender;
use code::Transfers;
pub use code::{Fetching, Meter, Transfer};
pub use keyed::Changes;
use keyed::Keyed;
pub use live::Attendance;
pub use output::LiveOutput;
use parking_lot::Mutex;
pub use plans::Plan;
pub use pruning::Pruned;
pub use sessions::LiveSession;
use tokio::sync::{Notify, mpsc, watch};

use crate::{
    Directory, FlightId, SessionId, Settings, Site, Store,
    flight::{Flight, Session, Stage},
    harness::PROGRAM_VARIABLE,
    ids,
    ledger::{Effect, Result},
    projects::Catalog,
    wire::Lane,
    worker::Workers,
};

/// Timers stand still while a laptop sleeps, so a long one looks at the wall clock this often.
const CLOCK_CHECK: Duration = Duration::from_secs(15);
/// Of mailboxes and of sessions. Members learn other names from messages, or by asking.
const PUBLISHED_NAMES: usize = 256;
/// No message has this topic.
const ANY_EVENT: &str = "";

pub struct Broker {
    store: Store,
    signals: Arc<Signals>,
    workers: Workers,
    worker_env: BTreeMap<String, String>,
    settings: Mutex<Arc<Settings>>,
    catalog: Mutex<Option<Arc<Catalog>>>,
    /// Fires when this node's directory may differ from the one last published.
    republish: watch::Sender<()>,
    directories: Mutex<HashMap<Site, Arc<Directory>>>,
    /// Held while a session runs a turn or gives up its process.
    session_locks: Keyed<SessionId, tokio::sync::Mutex<()>>,
    /// Sessions whose harness may still be waiting for a follow-up, oldest first.
    warm: Mutex<VecDeque<SessionId>>,
    attendees: Mutex<Vec<live::Attendee>>,
    code: Arc<crate::code::Shared>,
    transfers: Transfers,
    /// Held while changes are merged into a checkout.
    applying: tokio::sync::Mutex<()>,
    /// Fires when a depot or a worktree may need tidying.
    untidy: Notify,
}

#[derive(Default)]
struct Signals {
    flights: Keyed<FlightId, watch::Sender<()>>,
    peers: Keyed<Site, watch::Sender<()>>,
    lanes: Keyed<(Site, Lane), watch::Sender<()>>,
    next_expiry: watch::Sender<Option<u64>>,
    /// Under the topics of messages, and under [`ANY_EVENT`].
    news: Keyed<String, watch::Sender<()>>,
}

impl Broker {
    /// Opens the store in `dir` and takes up the runs that were under way. `program` is the `scout`
    /// binary, and workers get `worker_env`.
    pub fn open(
        dir: &Path,
        settings: Settings,
        program: PathBuf,
        mut worker_env: BTreeMap<String, String>,
    ) -> Result<Arc<Self>> {
        worker_env.insert(PROGRAM_VARIABLE.into(), program.to_string_lossy().into());
        let signals = Arc::<Signals>::default();
        let (start, mut starts) = mpsc::unbounded_channel();
        let store = Store::open(dir, settings.limits, {
            let signals = signals.clone();
            move |effects| effects.into_iter().for_each(|effect| signals.apply(effect, &start))
        })?;
        let (started, directories, expiry) = store.read(|records| {
            Ok((records.at_stage(Stage::Started)?, records.directories()?, records.next_expiry()?))
        })?;
        signals.next_expiry.send_replace(expiry);
        let limits = settings.limits;
        store.write_unhurried(move |tx| tx.set_limits(limits));
        let directories = directories.into_iter().map(|(peer, known)| (peer, Arc::new(known)));
        let broker = Arc::new(Self {
            store,
            signals,
            workers: Workers::new(dir.join("workers"), program),
            worker_env,
            settings: Mutex::new(Arc::new(settings)),
            catalog: Mutex::default(),
            republish: watch::Sender::default(),
            directories: Mutex::new(directories.collect()),
            session_locks: Keyed::default(),
            warm: Mutex::default(),
            attendees: Mutex::default(),
            code: Arc::new(crate::code::Shared::new(dir.join("code"))),
            transfers: Transfers::default(),
            applying: Default::default(),
            untidy: Notify::new(),
        });
        for flight in started {
            tokio::spawn(broker.clone().run(flight, true));
        }
        tokio::spawn(broker.clone().tidy_workers());
        tokio::spawn(broker.clone().expire_asks());
        tokio::spawn(broker.clone().keep_code_tidy());
        let starter = broker.clone();
        tokio::spawn(async move {
            while let Some(flight) = starts.recv().await {
                tokio::spawn(starter.clone().run(flight, false));
            }
        });
        Ok(broker)
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.settings.lock().clone()
    }

    pub fn configure(&self, settings: Settings) {
        let limits = settings.limits;
        *self.settings.lock() = Arc::new(settings);
        *self.catalog.lock() = None;
        self.tidy_soon();
        self.store.write_unhurried(move |tx| tx.set_limits(limits));
        self.republish.send_replace(());
    }

    /// The projects here. Searches again if `force` is set or a folder has come or gone.
    pub async fn catalog(&self, force: bool) -> Arc<Catalog> {
        let known = self.catalog.lock().clone();
        if let Some(known) = known.as_ref().filter(|known| !force && known.is_current()) {
            return known.clone();
        }
        let settings = self.settings();
        let roots = settings.source_roots.clone();
        let found = tokio::task::spawn_blocking(move || Catalog::scan(&roots)).await;
        let found = Arc::new(found.unwrap_or_default());
        if known.is_some_and(|known| known.projects != found.projects) {
            self.republish.send_replace(());
        }
        if Arc::ptr_eq(&settings, &self.settings()) {
            *self.catalog.lock() = Some(found.clone());
        }
        found
    }

    /// What this node offers now.
    pub async fn directory(&self) -> Directory {
        let catalog = self.catalog(true).await;
        let mut directory = Directory::of(&self.settings(), &catalog.projects);
        directory.live = self.attending();
        let names = self.store.read(|records| {
            Ok((
                records.newest_mailboxes(PUBLISHED_NAMES)?,
                records.named_sessions(PUBLISHED_NAMES)?,
            ))
        });
        (directory.mailboxes, directory.sessions) = names.unwrap_or_default();
        for session in &mut directory.sessions {
            *session = Session { native: None, ..session.clone().without_paths() };
        }
        directory
    }

    pub fn directory_changes(&self) -> watch::Receiver<()> {
        self.republish.subscribe()
    }

    /// What `peer` last said that it offers.
    pub fn directory_of(&self, peer: &Site) -> Option<Arc<Directory>> {
        self.directories.lock().get(peer).cloned()
    }

    pub async fn remember(&self, peer: Site, directory: Directory) -> Result<()> {
        if self.directory_of(&peer).is_some_and(|known| *known == directory) {
            return Ok(());
        }
        let directory = Arc::new(directory);
        let (site, saved) = (peer.clone(), directory.clone());
        self.store.write(move |tx| tx.save_directory(&site, &saved)).await?;
        self.directories.lock().insert(peer, directory);
        Ok(())
    }

    /// Ends the flights shared with a node that is no longer a member, and forgets it.
    pub async fn sever(&self, peer: Site) -> Result<()> {
        self.directories.lock().remove(&peer);
        self.store.write(move |tx| tx.sever(&peer)).await
    }

    pub fn peer_changes(&self, peer: &Site) -> Changes {
        self.signals.peers.subscribe(peer)
    }

    pub fn lane_changes(&self, peer: &Site, lane: Lane) -> Changes {
        self.signals.lanes.subscribe(&(peer.clone(), lane))
    }

    pub fn flight(&self, id: &FlightId) -> Result<Flight> {
        self.store.read(|records| records.known_flight(id))
    }

    /// The flight once `done` holds for it, or as it stands after `limit`.
    pub async fn wait(
        &self,
        id: &FlightId,
        limit: Duration,
        done: impl Fn(&Flight) -> bool,
    ) -> Result<Flight> {
        let mut changes = self.signals.flights.subscribe(id);
        let deadline = tokio::time::Instant::now() + limit;
        loop {
            let flight = self.flight(id)?;
            if limit.is_zero()
                || done(&flight)
                || tokio::time::timeout_at(deadline, changes.next()).await.is_err()
            {
                return Ok(flight);
            }
        }
    }

    /// Clears up after the node process before this one.
    async fn tidy_workers(self: Arc<Self>) {
        if self.store.replaced {
            // A run that the store does not know could be neither heard from nor cancelled.
            let live = self.workers.processes();
            for session in live.iter().filter_map(|process| SessionId::parse(&process.session)) {
                self.release(&session).await;
            }
        }
        self.workers.acknowledge_ended(|flight| {
            let Some(id) = FlightId::parse(flight) else { return false };
            let known = self.store.read(|records| records.flight(&id));
            known.is_ok_and(|flight| flight.is_none_or(|flight| !flight.is_open()))
        });
    }

    async fn expire_asks(self: Arc<Self>) {
        let mut next_expiry = self.signals.next_expiry.subscribe();
        loop {
            let due = *next_expiry.borrow_and_update();
            tokio::select! {
                _ = next_expiry.changed() => continue,
                () = sleep_until(due) => {}
            }
            self.signals.next_expiry.send_replace(None);
            let next = self.store.write(|tx| tx.expire().and_then(|()| tx.next_expiry())).await;
            if let Some(due) = next.unwrap_or_else(|_| Some(ids::now() + 1000)) {
                self.signals.expire_by(due);
            }
        }
    }
}

impl Signals {
    fn apply(&self, effect: Effect, start: &mpsc::UnboundedSender<FlightId>) {
        match effect {
            Effect::Changed(flight) => self.flights.notify(&flight),
            Effect::Queued(peer, lane) => self.lanes.notify(&(peer, lane)),
            Effect::Stir(peer) => {
                Lane::ALL.into_iter().for_each(|lane| self.lanes.notify(&(peer.clone(), lane)));
                self.peers.notify(&peer);
            }
            Effect::Logged => self.news.notify(ANY_EVENT),
            Effect::Shelved(topic) => self.news.notify(&topic),
            Effect::Due(due) => self.expire_by(due),
            Effect::Start { flight, .. } => drop(start.send(flight)),
        }
    }

    fn expire_by(&self, due: u64) {
        self.next_expiry.send_if_modified(|next| {
            let sooner = next.is_none_or(|next| due < next);
            if sooner {
                *next = Some(due);
            }
            sooner
        });
    }
}

/// Sleeps until a time on the wall clock, or for ever.
async fn sleep_until(time: Option<u64>) {
    let Some(time) = time else { return std::future::pending().await };
    while let Some(left) = time.checked_sub(ids::now()).filter(|left| *left > 0) {
        tokio::time::sleep(Duration::from_millis(left).min(CLOCK_CHECK)).await;
    }
}
