//! A link's control stream: pings, trust records and news of where members are.

use std::{
    collections::HashMap,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::{sync::watch, time::sleep};

use super::{Peer, Peers, Source, addresses::MAX_HINTS, policy::Instance, wire::Control};
use crate::{
    FrameReceiver, FrameSender, Link, LinkError, NodeId, Stream, epoch_ms,
    interfaces::{canonical, is_portable},
    transport::IDLE_TIMEOUT,
};

/// Changes come in bursts as a mesh forms, and each is told to every member.
const NEWS_GAP: Duration = Duration::from_millis(250);
/// Keeps a frame far below the limit whatever the records hold.
const RECORDS_PER_FRAME: usize = 32;

pub(super) struct Session {
    pub(super) link: Link,
    pub(super) instance: Instance,
    /// The highest ping wanted, and the highest answered. An answer settles all earlier pings.
    asked: watch::Sender<u64>,
    answered: watch::Sender<u64>,
    /// The peer's latest ping.
    owed: watch::Sender<u64>,
}

impl Session {
    pub(super) fn new(link: Link, instance: Instance) -> Self {
        let [asked, answered, owed] = [0; 3].map(watch::Sender::new);
        Self { link, instance, asked, answered, owed }
    }

    /// The round trip through the peer's process, or `None` if the link closes first. Unsent news
    /// goes ahead of the ping, so an answer also shows that the peer has taken it.
    pub(super) async fn ping(&self) -> Option<Duration> {
        let (start, mut number) = (Instant::now(), 0);
        self.asked.send_modify(|asked| {
            *asked += 1;
            number = *asked;
        });
        let mut answered = self.answered.subscribe();
        tokio::select! {
            _ = answered.wait_for(|answered| *answered >= number) => Some(start.elapsed()),
            () = self.link.closed() => None,
        }
    }

    pub(super) async fn run(
        self: Arc<Self>,
        peers: Arc<Peers>,
        peer: Arc<Peer>,
        mut control: Stream,
    ) {
        control.tx.set_priority(i32::MAX);
        let ended = tokio::select! {
            ended = self.read(&peers, &peer, &mut control.rx) => ended,
            ended = self.write(&peers, &mut control.tx) => ended,
        };
        let connection = &self.link.connection;
        let cause = connection.close_reason().or(ended.err().map(|error| error.to_string()));
        tracing::info!(peer = ?peer.id, cause, "unlinked");
        // The peer may have moved while the link was up.
        if peer.book.lock().source_of(connection.address()).is_none() {
            peer.book.lock().prove(connection.address(), Source::Inbound);
        }
        if let Some(refusal) = connection.refusal() {
            peer.failed(refusal);
        }
        let silence = if connection.timed_out() { IDLE_TIMEOUT } else { Duration::ZERO };
        peer.history.lock().last_seen = Some(epoch_ms().saturating_sub(silence.as_millis() as u64));
        self.link.close();
        peer.current.send_if_modified(|current| {
            current.take_if(|session| Arc::ptr_eq(session, &self)).is_some()
        });
        peers.changed();
    }

    async fn read(
        &self,
        peers: &Arc<Peers>,
        peer: &Peer,
        rx: &mut FrameReceiver,
    ) -> Result<(), LinkError> {
        loop {
            let frame = match rx.recv().await {
                // From a newer release.
                Err(LinkError::Malformed(_)) => continue,
                frame => frame?,
            };
            // Frames can still be buffered when their sender is revoked.
            if peer.removed.is_cancelled() {
                return Ok(());
            }
            match frame {
                Control::Ping(number) => _ = self.owed.send_replace(number),
                Control::Pong(number) => _ = self.answered.send_replace(number),
                Control::Records(records) => {
                    if peers.authority.absorb(&records) {
                        peers.trust_changed();
                    }
                }
                Control::Addresses(places) => {
                    for (id, addresses) in places {
                        self.learn_addresses(peers, id, addresses);
                    }
                }
            }
        }
    }

    fn learn_addresses(&self, peers: &Peers, id: NodeId, addresses: Vec<SocketAddr>) {
        let Some(member) = peers.member(id) else { return };
        let addresses = self.portable(addresses);
        if id == self.link.peer() {
            member.book.lock().report(addresses);
            peers.changed();
        } else if member.hint(&addresses, Source::Member) && !member.is_linked() {
            member.nudge();
            peers.changed();
        }
    }

    async fn write(&self, peers: &Peers, tx: &mut FrameSender) -> Result<(), LinkError> {
        let (mut asked, mut owed) = (self.asked.subscribe(), self.owed.subscribe());
        let mut changes = peers.changes.subscribe();
        // Either may have moved before this task first ran.
        asked.mark_changed();
        owed.mark_changed();
        changes.mark_changed();
        let mut told = Told::default();
        let mut quiet_until = tokio::time::Instant::now();
        loop {
            let news = async {
                sleep(quiet_until - tokio::time::Instant::now()).await;
                changes.changed().await
            };
            let frames = tokio::select! {
                _ = asked.changed() => {
                    let ping = Control::Ping(*asked.borrow_and_update());
                    self.news(peers, &mut told).into_iter().chain([ping]).collect()
                }
                _ = owed.changed() => vec![Control::Pong(*owed.borrow_and_update())],
                _ = news => {
                    let news = self.news(peers, &mut told);
                    quiet_until = tokio::time::Instant::now() + NEWS_GAP;
                    news
                }
            };
            for frame in frames {
                tx.send(&frame).await?;
            }
        }
    }

    /// Records go first, since addresses of a node that is not yet a member are dropped.
    fn news(&self, peers: &Peers, told: &mut Told) -> Vec<Control> {
        let records = peers.authority.records_after(told.records);
        told.records += records.len();
        let mut frames: Vec<_> = records
            .chunks(RECORDS_PER_FRAME)
            .map(|chunk| Control::Records(chunk.to_vec()))
            .collect();

        let own = (peers.own, peers.interfaces.lock().addresses());
        let others = peers.members().into_iter().filter(|member| member.id != self.link.peer());
        let changed: Vec<_> = (others.map(|member| (member.id, member.book.lock().first_hand())))
            .chain([own])
            .map(|(id, addresses)| (id, self.portable(addresses)))
            .filter(|(id, addresses)| told.addresses.get(id) != Some(addresses))
            .collect();
        if !changed.is_empty() {
            told.addresses.extend(changed.clone());
            frames.push(Control::Addresses(changed));
        }
        frames
    }

    fn portable(&self, addresses: Vec<SocketAddr>) -> Vec<SocketAddr> {
        let same_host = self.link.connection.address().ip().is_loopback();
        let addresses = addresses.into_iter().map(canonical);
        addresses.filter(|address| is_portable(*address, same_host)).take(MAX_HINTS).collect()
    }
}

/// What the peer has been sent on this link.
#[derive(Default)]
struct Told {
    records: usize,
    addresses: HashMap<NodeId, Vec<SocketAddr>>,
}
