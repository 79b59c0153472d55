//! Walks every route and every letter against every role, and compares with `rights.txt`.

use std::{collections::BTreeMap, fs, sync::Arc};

use scout_broker::{
    SessionId,
    turn::Decision,
    wire::{Author, Entry, Letter},
};
use scout_mesh::NodeKey;

use super::*;
use crate::{Home, federation::permit};

async fn open(dir: &tempfile::TempDir, name: &str) -> Arc<Node> {
    let home = Home::at(dir.path().join(name));
    home.create().unwrap();
    let mesh = "[mesh]\nlisten = '127.0.0.1:0'\nmdns = false\nbeacon = false";
    fs::write(home.config_file(), format!("[node]\nname = '{name}'\n{mesh}")).unwrap();
    Node::open(home.clone(), home.config().unwrap()).await.unwrap()
}

async fn admit(node: &Arc<Node>, joiner: &Arc<Node>) -> NodeId {
    let invite = node.membership.invite().unwrap().invite;
    let offer = joiner.membership.begin_join(&invite.parse().unwrap()).await.unwrap();
    joiner.membership.finish_join(offer.inviter).await.unwrap();
    joiner.roster().id
}

/// The wire's pinned letters, and the two that need another right than their kind does.
fn letters() -> Vec<Entry> {
    let pinned = include_str!("../../../broker/src/ledger/wire.golden").lines();
    let pinned = pinned.map(|hex| data_encoding::HEXLOWER.decode(hex.as_bytes()).unwrap());
    let whole = |bytes: Vec<u8>| match postcard::take_from_bytes::<Letter>(&bytes) {
        Ok((letter, [])) => Some(letter.entry),
        _ => None,
    };
    let mut entries: Vec<_> = pinned.filter_map(whole).collect();
    for mut entry in entries.clone() {
        match &mut entry {
            Entry::Decide { decision, .. } => *decision = Decision::Deny,
            Entry::Message { post, .. } => {
                post.sender = "guest:visitor".into();
                post.audience = scout_broker::message::Audience::Channel("room".into());
            }
            _ => continue,
        }
        entries.push(entry);
    }
    entries
}

fn name(entry: &Entry) -> &'static str {
    match entry {
        Entry::Ask { .. } => "ask",
        Entry::Report { .. } => "report",
        Entry::Cancel { .. } => "cancel",
        Entry::Decide { decision: Decision::Deny, .. } => "deny",
        Entry::Decide { .. } => "decide",
        Entry::Refused { .. } => "refused",
        Entry::Message { post, .. } if post.is_from_guest() => "guest-message",
        Entry::Message { .. } => "message",
        Entry::Consumed { .. } => "consumed",
        Entry::Collected { .. } => "collected",
    }
}

#[tokio::test]
async fn every_route_and_letter_admits_the_roles_in_the_table_and_no_other() {
    let dir = tempfile::tempdir().unwrap();
    let nodes = [open(&dir, "here").await, open(&dir, "kept").await, open(&dir, "gone").await];
    let [node, kept, gone] = &nodes;
    let (member, revoked) = (admit(node, kept).await, admit(node, gone).await);
    node.membership.revoke(revoked, &[]).unwrap();
    let roles = [
        ("stranger", Caller::Member(NodeKey::generate().id())),
        ("revoked", Caller::Member(revoked)),
        ("room", Caller::Room),
        ("worker", Caller::Worker(SessionId::new(1))),
        ("member", Caller::Member(member)),
        ("device", Caller::Device { control: false }),
        ("control", Caller::Device { control: true }),
    ];

    let mut found = BTreeMap::<&str, Vec<&str>>::new();
    for path in node.routes.0.keys() {
        let admitted = found.entry(path).or_default();
        for (role, caller) in &roles {
            // No call can read this body, so one that is let in does nothing.
            let refusal = dispatch(node, caller.clone(), path, "?".into()).await.unwrap_err();
            match &*refusal.code {
                "forbidden" => {}
                "invalid_request" => admitted.push(role),
                _ => panic!("{path} as {role}: {refusal}"),
            }
        }
    }
    // Neither a stranger nor a revoked key gets a link, so neither can send a letter.
    for entry in letters() {
        let may = |author: Author| permit(&Letter { author, entry: entry.clone() });
        let admitted = roles[2..].iter().filter(|(_, caller)| may(caller.author()));
        found.insert(name(&entry), admitted.map(|(role, _)| *role).collect());
    }

    let rows = include_str!("rights.txt").lines().filter(|line| !line.starts_with('#'));
    let mut listed: BTreeMap<_, Vec<_>> = rows
        .map(str::split_whitespace)
        .filter_map(|mut words| Some((words.next()?, words.collect())))
        .collect();
    found.retain(|what, roles| listed.remove(what).as_ref() != Some(roles));
    assert!(found.is_empty() && listed.is_empty(), "differs: {found:#?}\ngone: {listed:#?}");
    for node in &nodes {
        node.close().await;
    }
}
