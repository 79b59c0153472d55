//! Carries one started flight to its end, between the store and a supervisor.

use std::{path::PathBuf, sync::Arc, time::Duration};

use tokio::time::{Instant, sleep};

use super::{Broker, asks::check_here, sleep_until};
use crate::{
    FlightId, Refusal, SessionId, boot,
    flight::{Assignment, Flight, Session, State},
    harness::Kind,
    ledger::{Result, Tx, stranded},
    projects::checkouts,
    turn::{End, Observed, Outcome, Reason},
    wire::Part,
    worker::{Launch, Progress, Turn, Update},
};

/// A run that ends within this time costs no commit for its progress.
const PROGRESS_DELAY: Duration = Duration::from_millis(25);
const STORE_RETRY: Duration = Duration::from_secs(1);

struct Finished {
    observed: Observed,
    outcome: Outcome,
    answer: String,
}

impl Broker {
    /// `recovering` is a flight that an earlier node process started.
    pub(super) async fn run(self: Arc<Self>, id: FlightId, recovering: bool) {
        // The commit that started this also owes a receipt, which must not wait for a spawn.
        tokio::task::yield_now().await;
        let flight = retry(|| async { self.flight(&id) }).await;
        let session = flight.job.session.clone();
        let lock = self.session_locks.get(&session);
        let turn_lock = lock.lock().await;
        self.warm.lock().retain(|other| *other != session);
        let launch = self.prepare(&flight).await;
        let folder = launch.as_ref().ok().map(|(launch, _)| launch.cwd.clone());
        let stays_warm = launch.as_ref().is_ok_and(|(launch, _)| holds_process(launch));
        // Setting up a worktree takes long enough for a cancel to come.
        let flight = self.flight(&id).unwrap_or(flight);
        // Once a harness is known to have the prompt, a lost spool must not look like no run.
        let is_unheard = flight.stopping.is_none() && flight.status.state == State::Waking;
        // Nor must a spool that a power cut has taken back to before the turn.
        let is_same_boot = flight.boot.is_some() && flight.boot.as_deref() == boot::id();
        let may_start = is_unheard && (is_same_boot || !recovering);
        let mut turn = match launch {
            Ok((launch, prompt)) if may_start => {
                Ok(self.workers.run(session.as_str(), id.as_str(), launch, prompt))
            }
            Err(outcome) if !recovering => Err(outcome),
            _ => Ok(self.workers.attach(session.as_str(), id.as_str())),
        };
        let mut finished = match &mut turn {
            Ok(turn) => self.follow(turn, &flight, &folder).await,
            Err(outcome) => Finished {
                observed: Observed::default(),
                outcome: outcome.clone(),
                answer: String::new(),
            },
        };
        let has_rebooted = flight.boot.is_some() && !is_same_boot;
        if has_rebooted && finished.outcome.end == End::Completed && self.has_worktree(&session) {
            finished.outcome.end = changes_in_doubt(&id);
        }
        let (changes, hold) = self.collect(&session).await.unzip();
        if let Some(Err(refusal)) = &changes {
            finished.outcome.end = stranded(&flight, refusal);
        }
        let (finished, changes) = (Arc::new(finished), changes.map(Result::ok));
        retry(|| {
            let (id, folder, end, changes) =
                (id.clone(), folder.clone(), finished.clone(), changes.clone());
            self.store.write(move |tx| {
                changes.map_or(Ok(()), |changes| tx.note_changes(&id, changes))?;
                tx.finish(&id, folder, end.observed.clone(), end.outcome.clone(), &end.answer)
            })
        })
        .await;
        if let Ok(turn) = turn {
            turn.acknowledge();
        }
        drop((turn_lock, hold));
        if stays_warm {
            self.keep_warm(session).await;
        }
    }

    fn has_worktree(&self, session: &SessionId) -> bool {
        self.store.read(|records| records.tree(session)) != Ok(None)
    }

    /// Passes the supervisor's progress to the store, and the store's cancels and answers back.
    async fn follow(&self, turn: &mut Turn, flight: &Flight, folder: &Option<PathBuf>) -> Finished {
        let id = &flight.id;
        let mut changes = self.signals.flights.subscribe(id);
        let mut deadline = flight.started_at.zip(flight.job.deadline_ms);
        let mut orders = Orders::default();
        orders.pass_on(self.flight(id), turn);
        let mut progress: Option<Progress> = None;
        let mut report_at = Some(Instant::now() + PROGRESS_DELAY);
        loop {
            let report = async move {
                match report_at {
                    Some(time) => tokio::time::sleep_until(time).await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                update = turn.next() => match update {
                    Update::Finished { observed, outcome, answer } => {
                        return Finished { observed, outcome, answer };
                    }
                    Update::Progress(latest) => {
                        progress = Some(latest);
                        report_at.get_or_insert(Instant::now() + PROGRESS_DELAY);
                    }
                },
                () = changes.next() => orders.pass_on(self.flight(id), turn),
                () = report => {
                    let (id, folder, latest) = (id.clone(), folder.clone(), progress.clone());
                    let saved = self.store.write(move |tx| tx.progress(&id, folder, latest)).await;
                    report_at = saved.is_err().then(|| Instant::now() + STORE_RETRY);
                }
                () = sleep_until(deadline.map(|(start, limit)| start.saturating_add(limit))) => {
                    let limit = deadline.take().map_or(0, |(_, limit)| limit);
                    retry(|| self.store.write(stop_at_deadline(id.clone(), limit))).await;
                }
            }
        }
    }

    async fn prepare(&self, flight: &Flight) -> std::result::Result<(Launch, String), Outcome> {
        let job = &flight.job;
        let read = self.store.read(|records| {
            Ok((records.session(&job.session)?, records.text(&flight.id, Part::Prompt)?))
        });
        let (session, prompt) = read.map_err(failure)?;
        let session = session.unwrap_or_else(|| {
            Session::new(job.session.clone(), flight.executor.clone(), job.assignment.clone())
        });
        if job.continues && session.native.is_none() && !session.blank {
            let (node, agent) = (&job.assignment.node_name, &job.assignment.agent_id);
            let why = format!(
                "session lost: {node} has no earlier turn of it to continue; start afresh with \
                 `scout ask --to {agent}`"
            );
            return Err(Outcome::failed(Reason::SessionLost, why));
        }
        let launch = self.launch(&session, &job.assignment).await.map_err(failure)?;
        if session.tree.is_none()
            && let Some(revision) = checkouts::revision(&launch.cwd)
        {
            if job.revision.as_ref().is_some_and(|heard| *heard != revision) {
                self.republish.send_replace(());
            }
            let id = flight.id.clone();
            self.store.write_unhurried(move |tx| tx.note_revision(&id, revision));
        }
        Ok((Launch { resume: launch.resume.filter(|_| job.continues), ..launch }, prompt))
    }

    pub(super) async fn launch(&self, session: &Session, work: &Assignment) -> Result<Launch> {
        let settings = self.settings();
        check_here(&settings, work)?;
        let mut env = self.worker_env.clone();
        env.insert("OPENSCOUT_WORKER".into(), session.id.to_string());
        env.insert("OPENSCOUT_AGENT".into(), work.agent_id.clone());
        let cwd = self.folder(session, work).await?;
        Ok(Launch {
            harness: settings.harnesses[&work.harness.value].clone(),
            // By place, so that it also holds for what a worker asks of its own folder.
            distrusts_project: !settings.code.trust_harness_settings && self.yard().holds(&cwd),
            cwd,
            path: settings.path.clone(),
            env,
            model: work.model.as_ref().map(|choice| choice.value.clone()),
            effort: work.effort.as_ref().map(|choice| choice.value.clone()),
            permissions: work.permissions,
            resume: session.native.clone(),
            idle: settings.idle,
            approval_timeout: settings.approval_timeout,
        })
    }

    async fn folder(&self, session: &Session, work: &Assignment) -> Result<PathBuf> {
        let (project, node) = (&work.project, &work.node_name);
        if let Some(tree) = &session.tree {
            return self.worktree_folder(session, tree).await;
        }
        if let Some(folder) = &session.folder {
            let gone = format!("session lost: its folder for {project} is gone from {node}");
            return match folder.is_dir() {
                true => Ok(folder.clone()),
                false => Err(Refusal::new("session_lost", gone).next("run `scout who`")),
            };
        }
        self.own_checkout(work).await
    }

    pub(super) async fn own_checkout(&self, work: &Assignment) -> Result<PathBuf> {
        let (project, node) = (&work.project, &work.node_name);
        for force in [false, true] {
            let catalog = self.catalog(force).await;
            let found = catalog.projects.iter().find(|found| found.name == *project);
            if let Some(folder) = found.and_then(|found| found.checkout(work.workspace.as_deref()))
            {
                return Ok(folder);
            }
        }
        self.republish.send_replace(());
        let branch = work.workspace.as_ref().map(|name| format!(" on the branch {name}"));
        let message = format!("{node} no longer has {project}{}", branch.unwrap_or_default());
        Err(Refusal::new("unknown_target", message).next("`scout who` lists the agents"))
    }

    /// A harness holds over 100 MB, so only as many wait for a follow-up as may run at once.
    pub(super) async fn keep_warm(&self, session: SessionId) {
        let oldest = {
            let mut warm = self.warm.lock();
            warm.push_back(session);
            (warm.len() > self.settings().limits.workers).then(|| warm.pop_front()).flatten()
        };
        if let Some(oldest) = oldest {
            self.release(&oldest).await;
        }
    }

    /// Ends a session's processes, unless it is running a turn. It can still be resumed.
    pub(super) async fn release(&self, session: &SessionId) -> bool {
        let lock = self.session_locks.get(session);
        let Ok(_idle) = lock.try_lock() else { return false };
        self.workers.stop(session.as_str()).await;
        true
    }
}

/// What the supervisor has been told, so that each order goes once.
#[derive(Default)]
struct Orders {
    cancelled: bool,
    decided: Vec<String>,
}

impl Orders {
    fn pass_on(&mut self, flight: Result<Flight>, turn: &Turn) {
        let Ok(flight) = flight else { return };
        for (approval, decision) in &flight.status.settled {
            if !self.decided.contains(approval) {
                turn.decide(approval, decision.clone());
            }
        }
        self.decided = flight.status.settled.into_iter().map(|(approval, _)| approval).collect();
        if flight.stopping.is_some() && !std::mem::replace(&mut self.cancelled, true) {
            turn.cancel();
        }
    }
}

fn holds_process(launch: &Launch) -> bool {
    !matches!(launch.harness.kind, Kind::Command | Kind::Echo)
}

fn stop_at_deadline(id: FlightId, limit_ms: u64) -> impl FnOnce(&mut Tx) -> Result<()> {
    let limit = humantime::format_duration(Duration::from_millis(limit_ms));
    let why = format!(
        "stopped at its deadline of {limit}; go on with `scout ask --ref {}`",
        id.short_ref()
    );
    move |tx| tx.stop_run(&id, End::failed(Reason::DeadlineExceeded, why))
}

/// The result reached the disk before the reboot, but the worker's files may not have.
fn changes_in_doubt(id: &FlightId) -> End {
    let why = format!(
        "the agent had finished, but its machine restarted before its changes were saved, so some \
         may be missing or cut short; see `scout diff {0}`, or go on with `scout ask --ref {0}`",
        id.short_ref()
    );
    End::failed(Reason::Interrupted, why)
}

fn failure(refusal: Refusal) -> Outcome {
    let reason = match refusal.code.as_str() {
        "harness_missing" => Reason::HarnessMissing,
        "session_lost" => Reason::SessionLost,
        _ => Reason::Refused,
    };
    Outcome::failed(reason, refusal.sentence())
}

/// A full disk must not cost a result: the supervisor keeps it until the store takes it.
async fn retry<T, F: Future<Output = Result<T>>>(mut attempt: impl FnMut() -> F) -> T {
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(refusal) => tracing::warn!("a run waits for the store: {refusal}"),
        }
        sleep(STORE_RETRY).await;
    }
}
