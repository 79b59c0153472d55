//! From a client's message to one on disk, and waiting for news.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::time::{Instant, timeout_at};

use super::{ANY_EVENT, Broker, Changes, Sender};
use crate::{
    Directory, Handle, Refusal, SessionId, Site,
    address::{Address, Target},
    flight::Flight,
    ids,
    ledger::{Draft, Records, Result, Shelf},
    message::{self, Audience, Message, MessageId, OPERATOR, Post},
    projects::Catalog,
    routing::{self, Place, SendRequest},
    wire::Author,
};

#[derive(Clone)]
enum Recipient {
    Mailbox(String, Site),
    Channel(String),
}

/// What a message answers.
struct Earlier {
    id: MessageId,
    conversation: SessionId,
    other_party: Recipient,
}

impl Broker {
    /// Routes a message and records it. The body is taken only once routing has worked.
    pub async fn send(&self, request: &mut SendRequest, sender: &Sender) -> Result<Message> {
        request.check()?;
        let key = request.key();
        let places = &sender.places;
        let name = match &sender.worker {
            Some(session) => self.mailbox_of(session)?,
            None if sender.author == Author::Room => request.sender_id.clone().unwrap_or_default(),
            None => message::mailbox_name(request.sender_id.as_deref().unwrap_or(OPERATOR))?,
        };
        let (recipient, earlier) = match self.address(request, &name, places).await {
            Ok(found) => found,
            // Routing may fail now although it worked the first time.
            Err(refusal) => {
                let Some(key) = key else { return Err(refusal) };
                return self.store.read(|records| records.repeated_message(&key))?.ok_or(refusal);
            }
        };
        let (audience, conversation, destinations) = match recipient {
            Recipient::Channel(channel) => {
                let conversation = message::channel_conversation(&channel);
                let everyone = places.iter().map(|place| place.site.clone()).collect();
                (Audience::Channel(channel), conversation, everyone)
            }
            Recipient::Mailbox(to, site) => {
                let place = places.iter().find(|place| place.site == site).ok_or_else(|| {
                    Refusal::new("unknown_node", format!("the node of {to} is no longer a member"))
                        .next("`scout who` lists the agents")
                })?;
                let direct = |e: &&Earlier| matches!(e.other_party, Recipient::Mailbox(..));
                let conversation = earlier.as_ref().filter(direct).map_or_else(
                    || message::direct_conversation([(&name, &places[0].key), (&to, &place.key)]),
                    |earlier| earlier.conversation.clone(),
                );
                let audience = Audience::Mailbox { name: to, node_name: place.name.clone() };
                (audience, conversation, vec![site])
            }
        };
        let post = Post {
            id: MessageId::new(ids::now(), ids::random() as u64),
            sender: name,
            origin_name: places[0].name.clone(),
            audience,
            conversation,
            reply_to: earlier.map(|earlier| earlier.id),
        };
        let author = sender.author;
        let body = std::mem::take(&mut request.body);
        let draft = Draft { post, body, destinations, author, request: key };
        self.store.write_unguarded(move |tx| tx.send_message(draft)).await
    }

    /// A worker speaks for its project.
    pub fn mailbox_of(&self, worker: &SessionId) -> Result<String> {
        message::mailbox_name(&self.flight_of(worker)?.job.assignment.project)
    }

    /// Runs `look` now and after each commit that logs an event, until it has found something or
    /// `limit` has passed. Returns its last result.
    pub async fn watch<T>(
        &self,
        limit: Duration,
        look: impl FnMut(Records) -> Result<T>,
        found: impl Fn(&T) -> bool,
    ) -> Result<T> {
        self.watch_shelves(&[Shelf::All], limit, look, found).await
    }

    /// The same, but a message for somebody else wakes nothing.
    pub async fn watch_shelves<T>(
        &self,
        shelves: &[Shelf],
        limit: Duration,
        mut look: impl FnMut(Records) -> Result<T>,
        found: impl Fn(&T) -> bool,
    ) -> Result<T> {
        let topics = shelves.iter().map(|shelf| shelf.topic().unwrap_or(ANY_EVENT).to_owned());
        let mut topics: Vec<_> = topics.map(|topic| self.signals.news.subscribe(&topic)).collect();
        let deadline = Instant::now() + limit;
        loop {
            let seen = self.store.read(&mut look)?;
            if limit.is_zero() || found(&seen) {
                return Ok(seen);
            }
            let mut news: FuturesUnordered<_> = topics.iter_mut().map(Changes::next).collect();
            if timeout_at(deadline, news.next()).await.is_err() {
                // Its cursor is to be that of now, however long ago the last look was.
                return self.store.read(&mut look);
            }
        }
    }

    async fn address(
        &self,
        request: &SendRequest,
        sender: &str,
        places: &[Place],
    ) -> Result<(Recipient, Option<Earlier>)> {
        let earlier = request.reply_to.as_ref().map(|to| self.earlier(to, sender)).transpose()?;
        let (target, earlier) = match (&request.to, &request.channel, earlier) {
            (Some(_), Some(_), _) => {
                return Err(Refusal::new("invalid_request", "a message has one destination")
                    .next("run `scout send` with --to or --channel, not both"));
            }
            (None, Some(channel), earlier) => {
                return Ok((Recipient::Channel(message::channel_name(channel)?), earlier));
            }
            (None, None, Some(earlier)) => return Ok(earlier.answered()),
            (None, None, None) => {
                return Err(Refusal::new("missing_destination", "the message names nobody").next(
                    "add --to AGENT (`scout who` lists them) or --channel NAME, or use `scout \
                     broadcast`",
                ));
            }
            (Some(to), None, earlier) => (to.parse()?, earlier),
        };
        if let Target::Agent(address) = &target
            && let Some(site) = self.agent_at(address, places).await?
        {
            return Ok((Recipient::Mailbox(address.name.clone(), site), earlier));
        }
        let recipient = match &self.unalias(target, places).await? {
            Target::Ref(handle) => return Ok(self.earlier(handle, sender)?.answered()),
            Target::Channel(name) => Recipient::Channel(message::channel_name(name)?),
            Target::Project(path) => {
                Recipient::Mailbox(self.project_at(path).await?.name, Site::HERE)
            }
            Target::Agent(address) => {
                Recipient::Mailbox(address.name.clone(), self.home_of(address, places).await?)
            }
            named => {
                let session = self.find_session(named)?;
                let session = session.ok_or_else(|| super::asks::unknown_session(named))?;
                Recipient::Mailbox(session.assignment.project, session.executor)
            }
        };
        Ok((recipient, earlier))
    }

    /// Where the agent of that name is. For most messages it touches neither the store nor the disk.
    async fn agent_at(&self, address: &Address, places: &[Place]) -> Result<Option<Site>> {
        let (name, searched) = (&address.name, routing::searched(places, address)?);
        let lists =
            |catalog: &Catalog| catalog.projects.iter().any(|project| project.name == *name);
        let known = self.catalog.lock().as_deref().is_some_and(lists);
        let here = searched[0].site.is_here()
            && (known
                || self.attending().iter().any(|live| live.name == *name)
                || lists(&*self.catalog(false).await));
        routing::find_mailbox(searched, name, |place| match &place.directory {
            _ if name == OPERATOR => true,
            _ if place.site.is_here() => here,
            directory => directory.as_ref().is_some_and(|known| known.has_mailbox(name)),
        })
    }

    /// An agent outranks somebody who has only sent or read under its name.
    async fn home_of(&self, address: &Address, places: &[Place]) -> Result<Site> {
        if let Some(site) = self.agent_at(address, places).await? {
            return Ok(site);
        }
        let name = &address.name;
        let homes = self.store.read(|records| records.homes_of(name))?;
        let uses = |place: &Place| {
            homes.contains(&place.site)
                || place.directory.as_ref().is_some_and(|known| known.mailboxes.contains(name))
        };
        if let Some(site) = routing::find_mailbox(routing::searched(places, address)?, name, uses)?
        {
            return Ok(site);
        }
        // This searches the folders anew, so the caller's second try may find it.
        let mut places = places.to_vec();
        places[0].directory = Some(Arc::new(self.directory().await));
        Err(routing::unknown_mailbox(routing::searched(&places, address)?, name))
    }

    /// `places`, with a directory for this node that is true as far as `name` goes.
    pub(super) async fn with_own_names(&self, places: &[Place], name: &str) -> Vec<Place> {
        let catalog = self.catalog(false).await;
        let mut own = Directory::as_configured(&self.settings());
        let named = catalog.projects.iter().filter(|project| project.answers_to(name));
        own.agents = named.map(|project| project.agent()).collect();
        own.live = self.attending();
        let mut places = places.to_vec();
        places[0].directory = Some(Arc::new(own));
        places
    }

    fn earlier(&self, typed: &str, sender: &str) -> Result<Earlier> {
        let handle = Handle::read(typed)?;
        self.store.read(|records| {
            if let Handle::Id(id) = &handle
                && let Some(message) = records.message(&MessageId::of(id))?
            {
                return Ok(Earlier::message(message, sender));
            }
            records.find(&handle)?.map(|flight| Earlier::flight(flight, sender)).ok_or_else(
                || {
                    let message =
                        format!("no message or ask on this node matches {}", typed.trim());
                    Refusal::new("unknown_handle", message)
                        .next("`scout latest` lists both, with their ids")
                },
            )?
        })
    }
}

impl Earlier {
    fn message(message: Message, sender: &str) -> Self {
        let Message { post, origin, mut destinations, .. } = message;
        let other_party = match (post.audience, destinations.pop()) {
            (Audience::Channel(name), _) => Recipient::Channel(name),
            (Audience::Mailbox { name, .. }, Some(site))
                if origin.is_here() && (post.sender == sender || !site.is_here()) =>
            {
                Recipient::Mailbox(name, site)
            }
            _ => Recipient::Mailbox(post.sender, origin),
        };
        Self { id: post.id, conversation: post.conversation, other_party }
    }

    fn flight(flight: Flight, sender: &str) -> Result<Self> {
        let Flight { id, origin, executor, job, .. } = flight;
        let is_worker = executor.is_here() && job.assignment.project == sender;
        let other_party = match is_worker || !origin.is_here() {
            true => Recipient::Mailbox(message::mailbox_name(&job.sender)?, origin),
            false => Recipient::Mailbox(job.assignment.project, executor),
        };
        Ok(Self { id: MessageId::of(&id), conversation: job.session, other_party })
    }

    fn answered(self) -> (Recipient, Option<Self>) {
        (self.other_party.clone(), Some(self))
    }
}
