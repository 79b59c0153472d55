//! The sessions that the user has open, and which of them each direct message wakes.
//!
//! Nothing here is stored. A session is present while it holds its [`Attendance`].

use std::{collections::BTreeSet, path::Path, sync::Arc, time::Duration};

use super::Broker;
use crate::{
    Refusal,
    directory::{Live, Reach},
    ledger::{Records, Result, Shelf, Window},
    projects::Project,
};

/// Each costs the node two connections.
const MAX_SESSIONS: usize = 256;
/// A session that leaves this many messages unread is woken by no more.
const MAX_UNREAD: usize = 1000;

pub(super) struct Attendee {
    ticket: String,
    live: Live,
    started: u64,
    /// Its project's mail up to this cursor is older than the session, and does not wake it.
    since: u64,
    /// The cursors of the unread messages that it was handed.
    taken: BTreeSet<u64>,
}

/// Dropping it ends the session's presence, and frees the mail that it took and did not consume.
pub struct Attendance {
    broker: Arc<Broker>,
    ticket: String,
}

impl Broker {
    /// The project around `folder`, if there is one.
    pub async fn project_around(&self, folder: &Path) -> Option<Project> {
        self.root_around(folder)?;
        self.project_at(folder).await.ok()
    }

    /// `started` is when the session began, which may be before this node did.
    pub fn attend(
        self: &Arc<Self>,
        ticket: String,
        live: Live,
        started: u64,
    ) -> Result<Attendance> {
        let since = self.store.read(|records| records.cursor_at(started))?;
        let mut attendees = self.attendees.lock();
        if attendees.len() >= MAX_SESSIONS {
            let message = format!("this node has {MAX_SESSIONS} live sessions already");
            return Err(Refusal::new("queue_full", message).next("`scout who` lists them"));
        }
        attendees.push(Attendee {
            ticket: ticket.clone(),
            live,
            started,
            since,
            taken: BTreeSet::new(),
        });
        self.attendance_changed();
        Ok(Attendance { broker: self.clone(), ticket })
    }

    /// One for each name, since a session may run two servers.
    pub fn attending(&self) -> Vec<Live> {
        let mut all: Vec<_> = self.attendees.lock().iter().map(|it| it.live.clone()).collect();
        all.sort_by(|a, b| a.name.cmp(&b.name).then(b.reach.cmp(&a.reach)));
        all.dedup_by(|a, b| a.name == b.name);
        all
    }

    /// Waits for a message that is this session's to be woken by, and returns its cursor. No other
    /// session gets it while this one is present.
    pub async fn next_mail(&self, ticket: &str, limit: Duration) -> Result<Option<u64>> {
        let look = |records: Records| take(&mut self.attendees.lock(), ticket, records);
        self.watch(limit, look, Option::is_some).await
    }

    fn attendance_changed(&self) {
        self.republish.send_replace(());
        // Those who wait for mail look again.
        self.signals.news.notify(super::ANY_EVENT);
    }
}

impl Drop for Attendance {
    fn drop(&mut self) {
        self.broker.attendees.lock().retain(|attendee| attendee.ticket != self.ticket);
        self.broker.attendance_changed();
    }
}

fn take(attendees: &mut [Attendee], ticket: &str, records: Records) -> Result<Option<u64>> {
    let Some(me) = attendees.iter().position(|it| it.ticket == ticket) else { return Ok(None) };
    let unread = attendees[me].unread(records)?;
    attendees[me].taken.retain(|cursor| unread.contains(cursor));
    for cursor in unread {
        if attendees.iter().any(|attendee| attendee.taken.contains(&cursor)) {
            continue;
        }
        let Some((message, _)) = records.message_at(cursor)? else { continue };
        let sender = message.origin.is_here().then_some(&*message.post.sender);
        let mailbox = message.mailbox().unwrap_or_default();
        let willing =
            attendees.iter().enumerate().filter(|(_, it)| it.wants(cursor, mailbox, sender));
        // The surest route, and then the session that the user opened last.
        if willing.max_by_key(|(_, it)| (it.live.reach, it.started)).is_some_and(|(at, _)| at == me)
        {
            attendees[me].taken.insert(cursor);
            return Ok(Some(cursor));
        }
    }
    Ok(None)
}

impl Attendee {
    fn unread(&self, records: Records) -> Result<BTreeSet<u64>> {
        let through = records.last_event()?;
        let mut unread = BTreeSet::new();
        let project = self.live.project.iter().map(|project| (project, self.since));
        let mailboxes = project.chain([(&self.live.name, 0)]);
        // Mail that it never takes would be looked through again at every commit.
        for (mailbox, after) in mailboxes.filter(|(mailbox, _)| self.wants(u64::MAX, mailbox, None))
        {
            let window = Window { after, through, oldest_first: true, limit: MAX_UNREAD };
            unread.extend(records.shelved(&[Shelf::Unread(mailbox.clone())], window)?);
        }
        Ok(unread)
    }

    fn wants(&self, cursor: u64, mailbox: &str, local_sender: Option<&str>) -> bool {
        let Live { name, project, reach, .. } = &self.live;
        let for_project = project.as_deref() == Some(mailbox) && cursor > self.since;
        *reach != Reach::None
            && local_sender != Some(name)
            && (name == mailbox || for_project && *reach != Reach::Scripted)
    }
}
