//! The trust function: who is a member, given a set of records and this node's key.
//!
//! A key is *reached* when a chain of valid admissions leads to it from this node's key. A record
//! is *valid* unless an accepted revocation of its signer leaves it out. Members are the reached
//! keys that no accepted revocation names.
//!
//! Revocations can void one another, and records carry no time that could be believed. So those
//! that nothing threatens are accepted first, and when some void each other in a circle all of
//! them are: a thief looks exactly like the owner, and only removing both is safe.

use std::collections::{BTreeMap, BTreeSet, VecDeque, btree_map::Entry};

use scout_mesh::NodeId;

use super::record::{Record, RecordId, Statement};

pub(super) type RecordSet = BTreeMap<RecordId, Record>;

pub(super) struct Trust<'a> {
    own: NodeId,
    records: &'a RecordSet,
    admissions: BTreeMap<NodeId, Vec<(RecordId, NodeId)>>,
    accepted: Vec<Revocation<'a>>,
}

#[derive(Clone, Copy)]
pub(super) struct Revocation<'a> {
    pub(super) id: RecordId,
    pub(super) signer: NodeId,
    pub(super) subject: NodeId,
    keep: &'a BTreeSet<RecordId>,
}

/// For each reached key, the admission that reached it first. The starting key has none.
type Reached = BTreeMap<NodeId, Option<RecordId>>;

impl<'a> Trust<'a> {
    pub(super) fn evaluate(own: NodeId, records: &'a RecordSet) -> Self {
        let mut trust = Self { own, records, admissions: BTreeMap::new(), accepted: Vec::new() };
        let mut undecided = Vec::new();
        for (&id, Record { signer, statement, .. }) in records {
            match statement {
                Statement::Admit { subject, .. } => {
                    trust.admissions.entry(*signer).or_default().push((id, *subject));
                }
                Statement::Revoke { subject, keep } => {
                    undecided.push(Revocation { id, signer: *signer, subject: *subject, keep });
                }
                Statement::Name { .. } => {}
            }
        }
        loop {
            undecided = trust.standing(&undecided, &[]);
            if undecided.is_empty() {
                return trust;
            }
            let mut next = trust.standing(&undecided, &undecided);
            if next.is_empty() {
                next = trust.deadlocked(&undecided);
            }
            undecided.retain(|revocation| !contains(&next, revocation));
            trust.accepted.extend(next);
        }
    }

    /// The trusted keys other than this node's. A revoked node trusts nobody.
    pub(super) fn members(&self) -> BTreeSet<NodeId> {
        if self.revocation_of(self.own).is_some() {
            return BTreeSet::new();
        }
        let reached = self.reach(self.own, &[]).into_keys();
        reached.filter(|key| *key != self.own && self.revocation_of(*key).is_none()).collect()
    }

    pub(super) fn revocations(&self) -> &[Revocation<'a>] {
        &self.accepted
    }

    pub(super) fn revocation_of(&self, key: NodeId) -> Option<&Revocation<'a>> {
        self.accepted.iter().find(|revocation| revocation.subject == key)
    }

    /// The members that only `key`'s word makes members.
    pub(super) fn dependents(&self, key: NodeId) -> BTreeSet<NodeId> {
        let without =
            self.walk(self.own, |signer, id| signer != key && self.admits(signer, id, &[]));
        self.members().into_iter().filter(|member| !without.contains_key(member)).collect()
    }

    /// The shortest chain of valid admissions from one key to another.
    pub(super) fn chain(&self, from: NodeId, to: NodeId) -> Vec<&'a Record> {
        let reached = self.reach(from, &[]);
        let admission = |key| self.records.get(reached.get(&key)?.as_ref()?);
        let mut chain: Vec<_> =
            std::iter::successors(admission(to), |record| admission(record.signer)).collect();
        chain.reverse();
        chain
    }

    /// The records of `signer` that no accepted revocation voids.
    pub(super) fn valid_records(&self, signer: NodeId) -> BTreeSet<RecordId> {
        let signed = self.records.iter().filter(|(_, record)| record.signer == signer);
        signed.map(|(id, _)| *id).filter(|id| self.is_valid(signer, *id, &[])).collect()
    }

    /// What each key last called itself, or failing that, what it was admitted as.
    pub(super) fn names(&self) -> BTreeMap<NodeId, &'a str> {
        let reached = self.reach(self.own, &[]);
        let mut claims: Vec<_> = (self.records.iter())
            .filter(|(id, record)| {
                reached.contains_key(&record.signer) && self.admits(record.signer, **id, &[])
            })
            .filter_map(|(_, record)| match &record.statement {
                Statement::Name { name, counter } => Some((Some(*counter), record.signer, name)),
                Statement::Admit { subject, name } => Some((None, *subject, name)),
                Statement::Revoke { .. } => None,
            })
            .collect();
        claims.sort();
        claims.into_iter().map(|(_, key, name)| (key, name.as_str())).collect()
    }

    /// Those of `candidates` that would still count if `assumed` were accepted too.
    fn standing(
        &self,
        candidates: &[Revocation<'a>],
        assumed: &[Revocation<'a>],
    ) -> Vec<Revocation<'a>> {
        let reached = self.reach(self.own, assumed);
        let stands = |revocation: &&Revocation<'a>| {
            reached.contains_key(&revocation.signer)
                && self.is_valid(revocation.signer, revocation.id, assumed)
        };
        candidates.iter().filter(stands).copied().collect()
    }

    /// When every revocation is threatened: the circles that nothing outside them threatens.
    fn deadlocked(&self, undecided: &[Revocation<'a>]) -> Vec<Revocation<'a>> {
        let all = || 0..undecided.len();
        // `voids[a]` grows to all that `a` voids, directly or by way of others.
        let mut voids: Vec<BTreeSet<usize>> = (undecided.iter())
            .map(|revocation| {
                let standing = self.standing(undecided, &[*revocation]);
                all().filter(|other| !contains(&standing, &undecided[*other])).collect()
            })
            .collect();
        for via in all() {
            let onward = voids[via].clone();
            voids.iter_mut().filter(|set| set.contains(&via)).for_each(|set| set.extend(&onward));
        }
        let sources =
            all().filter(|a| all().all(|b| !voids[b].contains(a) || voids[*a].contains(&b)));
        // The rest are threatened only by several together, which a circle's outcome may settle.
        let (circles, rest): (Vec<_>, Vec<_>) = sources.partition(|a| voids[*a].contains(a));
        let next = if circles.is_empty() { rest } else { circles };
        next.into_iter().map(|index| undecided[index]).collect()
    }

    fn reach(&self, from: NodeId, assumed: &[Revocation<'a>]) -> Reached {
        self.walk(from, |signer, id| self.admits(signer, id, assumed))
    }

    fn walk(&self, from: NodeId, counts: impl Fn(NodeId, RecordId) -> bool) -> Reached {
        let (mut reached, mut queue) = (Reached::from([(from, None)]), VecDeque::from([from]));
        while let Some(signer) = queue.pop_front() {
            for &(id, subject) in self.admissions.get(&signer).into_iter().flatten() {
                if let Entry::Vacant(entry) = reached.entry(subject)
                    && counts(signer, id)
                {
                    entry.insert(Some(id));
                    queue.push_back(subject);
                }
            }
        }
        reached
    }

    /// This node's own admissions always count. Otherwise a revoked key could cut it off from
    /// the revoker, and so force a circle, merely by revoking it.
    fn admits(&self, signer: NodeId, id: RecordId, assumed: &[Revocation<'a>]) -> bool {
        signer == self.own || self.is_valid(signer, id, assumed)
    }

    fn is_valid(&self, signer: NodeId, id: RecordId, assumed: &[Revocation<'a>]) -> bool {
        (self.accepted.iter().chain(assumed))
            .all(|revocation| revocation.subject != signer || revocation.keep.contains(&id))
    }
}

fn contains(revocations: &[Revocation<'_>], wanted: &Revocation<'_>) -> bool {
    revocations.iter().any(|revocation| revocation.id == wanted.id)
}
