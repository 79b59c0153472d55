//! Real nodes in one process, over loopback.

#![allow(clippy::unwrap_used)]

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use scout_mesh::{Link, LinkError, MAX_FRAME_BYTES, NodeId, Settings, Unreachable};
use scout_pairing::{JoinError, Membership, Roster};
use serde_bytes::ByteBuf;
use tempfile::TempDir;

struct Node {
    membership: Arc<Membership>,
    links: Arc<Mutex<BTreeMap<NodeId, Link>>>,
    dir: TempDir,
}

impl Node {
    async fn new(name: &str) -> Self {
        Self::open(TempDir::new().unwrap(), name).await
    }

    async fn open(dir: TempDir, name: &str) -> Self {
        let (membership, mut incoming) =
            Membership::open(dir.path(), name, Settings::loopback()).await.unwrap();
        let links = Arc::<Mutex<BTreeMap<_, _>>>::default();
        let latest = links.clone();
        tokio::spawn(async move {
            while let Some(link) = incoming.recv().await {
                link.set_ready();
                latest.lock().insert(link.peer(), link);
            }
        });
        Self { membership, links, dir }
    }

    async fn stop(self) -> TempDir {
        let released = self.membership.mesh().unwrap().released();
        self.membership.close().await;
        self.links.lock().clear();
        drop(self.membership);
        released.await;
        self.dir
    }

    fn roster(&self) -> Roster {
        self.membership.roster().borrow().clone()
    }

    fn id(&self) -> NodeId {
        self.roster().id
    }

    fn sees(&self, other: &Self) -> bool {
        self.membership.presence(other.id()).online
    }

    async fn redeem(&self, invite: &str) -> Result<(), JoinError> {
        let offer = self.membership.begin_join(&invite.parse().unwrap()).await?;
        self.membership.finish_join(offer.inviter).await.map(drop)
    }

    async fn join(&self, inviter: &Self) {
        self.redeem(&inviter.membership.invite().unwrap().invite).await.unwrap();
        linked(self, inviter).await;
    }
}

async fn until(what: &str, condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !condition() {
        assert!(Instant::now() < deadline, "timed out until {what}");
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

/// Crossed dials can replace a first link, so this waits for one that answers both ways.
async fn linked(a: &Node, b: &Node) {
    until("the two are linked", || a.sees(b) && b.sees(a)).await;
    for (from, to) in [(a, b), (b, a)] {
        from.membership.mesh().unwrap().probe(to.id()).await.unwrap();
    }
}

#[tokio::test]
async fn paired_nodes_exchange_the_largest_frame_and_hold_many_streams() {
    let (a, b) = (Node::new("a").await, Node::new("b").await);
    assert!(a.membership.mesh().is_none(), "nothing is exposed until asked");
    b.join(&a).await;
    assert_eq!(a.roster().members, [(b.id(), "b".into())].into());

    let (out, back) = (a.links.lock()[&b.id()].clone(), b.links.lock()[&a.id()].clone());
    let mut streams = Vec::new();
    for number in 0..256u32 {
        let mut stream = out.open().await.unwrap();
        stream.tx.send(&number).await.unwrap();
        let mut accepted = back.accept().await.unwrap();
        assert_eq!(accepted.rx.recv::<u32>().await.unwrap(), number);
        streams.push((stream, accepted));
    }
    let (mut sender, mut receiver) = streams.pop().unwrap();
    let frame = ByteBuf::from(vec![7; MAX_FRAME_BYTES - 4]);
    let (sent, received) = tokio::join!(sender.tx.send(&frame), receiver.rx.recv::<ByteBuf>());
    assert!(sent.is_ok() && received.unwrap() == frame);
    drop(sender);
    assert!(matches!(receiver.rx.recv::<u32>().await, Err(LinkError::Finished)));
}

#[tokio::test]
async fn a_closed_link_is_dialled_again() {
    let (a, b) = (Node::new("a").await, Node::new("b").await);
    b.join(&a).await;
    a.links.lock()[&b.id()].close();
    assert!(!a.sees(&b));
    linked(&a, &b).await;
}

#[tokio::test]
async fn an_invite_works_once_and_declining_changes_nothing() {
    let (a, b, c) = (Node::new("a").await, Node::new("b").await, Node::new("c").await);
    let invite = a.membership.invite().unwrap().invite;
    for _ in 0..4 {
        let offer = b.membership.begin_join(&invite.parse().unwrap()).await.unwrap();
        assert_eq!(offer.members, [(a.id(), "a".into())].into());
        b.membership.abandon_join();
    }
    assert!(a.roster().members.is_empty() && b.roster().members.is_empty());
    assert!(matches!(a.redeem(&invite).await, Err(JoinError::OwnInvite)));

    c.membership.begin_join(&invite.parse().unwrap()).await.unwrap();
    b.redeem(&invite).await.unwrap();
    assert!(matches!(c.membership.finish_join(a.id()).await, Err(JoinError::Closed)));
    assert!(matches!(c.redeem(&invite).await, Err(JoinError::Closed)));
    assert!(matches!(
        b.redeem(&c.membership.invite().unwrap().invite).await,
        Err(JoinError::HasMembers)
    ));
    assert!(c.roster().members.is_empty());
}

#[tokio::test]
async fn a_node_that_was_away_accepts_a_member_whose_inviter_is_gone() {
    let (a, b, c) = (Node::new("a").await, Node::new("b").await, Node::new("c").await);
    b.join(&a).await;
    let (a_id, a_dir) = (a.id(), a.stop().await);
    c.join(&b).await;
    until("c hears where a was", || !c.membership.presence(a_id).addresses.is_empty()).await;
    let b_id = b.id();
    b.stop().await;

    let a = Node::open(a_dir, "renamed").await;
    assert!(a.membership.presence(b_id).last_seen.is_some());
    linked(&a, &c).await;
    until("the new name arrives", || c.roster().members[&a_id] == "renamed").await;
}

#[tokio::test]
async fn a_revoked_node_is_cut_off_learns_why_and_returns_with_a_new_key() {
    let (a, b, c) = (Node::new("a").await, Node::new("b").await, Node::new("c").await);
    b.join(&a).await;
    c.join(&b).await;
    linked(&a, &c).await;
    assert_eq!(a.membership.dependents(b.id()), [c.id()].into());
    assert_eq!(a.membership.revoke(b.id(), &[c.id()]).unwrap(), [b.id()]);
    assert!(!a.sees(&b));
    until("c drops b", || !c.sees(&b) && c.roster().revoked.contains_key(&b.id())).await;
    until("b learns", || b.roster().revoked_by.as_deref() == Some("a")).await;
    assert!(a.sees(&c));

    assert!(matches!(
        b.redeem(&a.membership.invite().unwrap().invite).await,
        Err(JoinError::Revoked)
    ));
    b.membership.leave().await.unwrap();
    b.join(&a).await;
    linked(&b, &c).await;
}

#[tokio::test]
async fn a_copied_home_is_held_until_one_copy_leaves() {
    let (a, b) = (Node::new("a").await, Node::new("b").await);
    b.join(&a).await;
    let copy = TempDir::new().unwrap();
    for file in ["node.key", "trust.records", "addresses.json"] {
        std::fs::copy(b.dir.path().join(file), copy.path().join(file)).unwrap();
    }
    let copy = Node::open(copy, "b").await;
    let is_told =
        |node: &Node| node.membership.presence(a.id()).failure == Some(Unreachable::ThisNodeCloned);
    until("all three know", || is_told(&b) && is_told(&copy)).await;
    let presence = a.membership.presence(b.id());
    assert_eq!((presence.online, presence.clones.len()), (false, 2));

    copy.membership.leave().await.unwrap();
    linked(&a, &b).await;
}
