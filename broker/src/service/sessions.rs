//! The sessions that hold a process on this node: `up`, `down`, `ps` and `restart`.

use std::time::Duration;

use futures_util::future::join_all;

use super::{Broker, Sender};
use crate::{
    Refusal, SessionId,
    address::{Target, normalise},
    flight::{Flight, Session},
    ids,
    ledger::Result,
    routing::Wishes,
    turn::End,
    wire::Author,
};

/// A cancel has the whole process tree gone in 10 s.
const STOP_LIMIT: Duration = Duration::from_secs(15);
const MAX_NAME_BYTES: usize = 63;

pub struct LiveSession {
    pub session: Session,
    /// Its supervisor's.
    pub pid: u32,
    /// The turn that it runs.
    pub flight: Option<Flight>,
}

impl Broker {
    pub fn live_sessions(&self) -> Result<Vec<LiveSession>> {
        let mut live = Vec::new();
        for process in self.workers.processes() {
            let Some(id) = SessionId::parse(&process.session) else { continue };
            let (session, flight) =
                self.store.read(|records| Ok((records.session(&id)?, records.first_open(&id)?)))?;
            live.extend(session.map(|session| LiveSession { session, pid: process.pid, flight }));
        }
        live.sort_by_key(|live| live.pid);
        Ok(live)
    }

    /// Starts a harness ahead of its first ask, in a session that `target:NAME` reaches. Given a
    /// session, it warms that one and names it.
    pub async fn up(
        &self,
        wishes: &Wishes,
        name: Option<&str>,
        sender: &Sender,
    ) -> Result<Session> {
        let route = self.route(wishes, sender, None).await?;
        if !route.executor.is_here() {
            let node = &route.assignment.node_name;
            return Err(Refusal::new("invalid_target", format!("that agent is on {node}"))
                .next(format!("run `scout up` on {node}")));
        }
        let name = session_name(name.unwrap_or(&route.assignment.project))?;
        let holder = self.store.read(|records| records.session_named(&name))?;
        let known = match &route.continues {
            Some(id) => self.store.read(|records| records.session(id))?,
            None => holder.clone().filter(|held| held.assignment == route.assignment),
        };
        let mut session = known.unwrap_or_else(|| {
            let new = SessionId::new(ids::random());
            let session = Session::new(new, route.executor, route.assignment.clone());
            Session { folder: route.folder, blank: true, ..session }
        });
        if holder.is_some_and(|holder| holder.id != session.id) {
            return Err(Refusal::new("alias_exists", format!("another session is named {name}"))
                .next(format!("pick another with --name, or run `scout down {name}` first")));
        }
        session.assignment = route.assignment;
        session.name = Some(name);
        self.warm_up(&session).await?;
        let saved = session.clone();
        self.store
            .write(move |tx| match tx.session(&saved.id)? {
                Some(_) => tx.change_session(&saved.id, |known| {
                    (known.name, known.assignment) = (saved.name, saved.assignment);
                }),
                None => tx.save_session(&saved),
            })
            .await?;
        self.republish.send_replace(());
        Ok(session)
    }

    /// Cancels the work of the sessions that `name` matches, or of all, ends their processes and
    /// frees their names. `--ref` still resumes them.
    pub async fn down(&self, name: Option<&str>) -> Result<Vec<Session>> {
        let mut sessions: Vec<_> = self.live_sessions()?.into_iter().map(|l| l.session).collect();
        if let Some(typed) = name {
            let name = normalise(typed);
            let target = match typed.parse()? {
                Target::Agent(_) => Target::Named(name.clone()),
                target => target,
            };
            match self.find_session(&target)?.filter(|session| session.executor.is_here()) {
                Some(session) => sessions = vec![session],
                None => sessions.retain(|session| {
                    let work = &session.assignment;
                    work.project == name || normalise(&work.agent_id) == name
                }),
            }
            if sessions.is_empty() {
                return Err(Refusal::new(
                    "unknown_target",
                    format!("nothing named {name} runs here"),
                )
                .next("`scout ps` lists the sessions"));
            }
        }
        let stops = join_all(sessions.iter().map(|session| self.stop_session(session.id.clone())));
        stops.await.into_iter().collect::<Result<()>>()?;
        self.republish.send_replace(());
        Ok(sessions)
    }

    /// Gives each idle session a new process. Returns those, and the busy ones that it left alone.
    pub async fn restart(&self) -> Result<(Vec<Session>, Vec<Session>)> {
        let (mut restarted, mut busy) = (Vec::new(), Vec::new());
        for LiveSession { session, .. } in self.live_sessions()? {
            if self.release(&session.id).await {
                self.warm_up(&session).await?;
                restarted.push(session);
            } else {
                busy.push(session);
            }
        }
        Ok((restarted, busy))
    }

    async fn warm_up(&self, session: &Session) -> Result<()> {
        let launch = self.launch(session, &session.assignment).await?;
        let lock = self.session_locks.get(&session.id);
        let Ok(_idle) = lock.try_lock() else { return Ok(()) };
        match self.workers.warm(session.id.as_str(), launch).await {
            Err(End::Failed { message, .. }) => Err(Refusal::new("harness_failed", message)),
            _ => Ok(()),
        }
    }

    async fn stop_session(&self, id: SessionId) -> Result<()> {
        let session = id.clone();
        let open = self.store.write(move |tx| {
            tx.change_session(&session, |session| session.name = None)?;
            let open = tx.open_in(&session)?;
            open.iter().rev().try_for_each(|flight| tx.cancel(flight, Author::Operator, false))?;
            Ok(open)
        });
        for flight in open.await? {
            self.wait(&flight, STOP_LIMIT, |flight| !flight.is_open()).await?;
        }
        self.workers.stop(id.as_str()).await;
        Ok(())
    }
}

fn session_name(typed: &str) -> Result<String> {
    let name = normalise(typed);
    if name.is_empty() || name.len() > MAX_NAME_BYTES {
        let message =
            format!("a session's name has 1 to {MAX_NAME_BYTES} letters, digits and dashes");
        return Err(
            Refusal::new("invalid_name", message).next("run `scout up` with another --name")
        );
    }
    Ok(name)
}
