//! Cases and properties of the trust function. Nodes are small numbers.

use std::{collections::BTreeSet, sync::LazyLock};

use proptest::{prelude::*, sample::Index, test_runner::RngSeed};
use scout_mesh::{NodeId, NodeKey};

use super::{
    evaluate::{RecordSet, Trust},
    record::{Record, Statement},
};

/// Nodes 0 to 5 are the user's. Nodes 6 to 8 are keys that a thief made.
const HONEST: usize = 6;
static KEYS: LazyLock<Vec<NodeKey>> =
    LazyLock::new(|| (1..=9).map(|seed| NodeKey::from_seed([seed; 32])).collect());

fn id(node: usize) -> NodeId {
    KEYS[node].id()
}

#[derive(Clone, Default)]
struct World(Vec<Record>);

impl World {
    fn paired(pairs: &[(usize, usize)]) -> Self {
        let mut world = Self::default();
        pairs.iter().for_each(|(a, b)| world.pair(*a, *b));
        world
    }

    /// Each node pairs with one that came before it.
    fn tree(inviters: &[Index]) -> Self {
        let pairs: Vec<_> = (1..).zip(inviters).map(|(node, by)| (by.index(node), node)).collect();
        Self::paired(&pairs)
    }

    fn sign(&mut self, signer: usize, statement: Statement) {
        self.0.push(Record::sign(&KEYS[signer], statement));
    }

    fn pair(&mut self, a: usize, b: usize) {
        for (signer, subject) in [(a, b), (b, a)] {
            self.sign(
                signer,
                Statement::Admit { subject: id(subject), name: format!("n{subject}") },
            );
        }
    }

    /// As the command does it: all that the subject has signed so far stays valid.
    fn revoke(&mut self, signer: usize, subject: usize) {
        let keep = Trust::evaluate(id(signer), &self.set()).valid_records(id(subject));
        self.sign(signer, Statement::Revoke { subject: id(subject), keep });
    }

    /// As a thief does it, to do the most harm.
    fn revoke_outright(&mut self, signer: usize, subject: usize) {
        self.sign(signer, Statement::Revoke { subject: id(subject), keep: BTreeSet::new() });
    }

    fn set(&self) -> RecordSet {
        self.0.iter().map(|record| (record.id(), record.clone())).collect()
    }

    fn members(&self, viewer: usize) -> Vec<usize> {
        let members = Trust::evaluate(id(viewer), &self.set()).members();
        (0..KEYS.len()).filter(|node| members.contains(&id(*node))).collect()
    }

    /// The thief holds `stolen` and its own keys, and signs anything but a revocation of `spared`.
    fn attack(&mut self, stolen: usize, moves: &[Move], spared: &[usize]) {
        let thieves = [stolen, 6, 7, 8];
        for (signer, subject, revokes) in moves {
            let (signer, subject) = (*signer.get(&thieves), subject.index(KEYS.len()));
            if !revokes {
                self.sign(signer, Statement::Admit { subject: id(subject), name: "thief".into() });
            } else if signer != subject && !spared.contains(&subject) && subject != stolen {
                self.revoke_outright(signer, subject);
            }
        }
    }
}

type Move = (Index, Index, bool);

#[test]
fn one_pairing_joins_the_whole_mesh() {
    let world = World::paired(&[(0, 1), (1, 2), (2, 3), (4, 5)]);
    assert_eq!(world.members(0), [1, 2, 3]);
    assert_eq!(world.members(3), [0, 1, 2]);
}

#[test]
fn kept_admissions_outlive_their_signer() {
    let mut world = World::paired(&[(0, 1), (1, 2)]);
    assert_eq!(Trust::evaluate(id(0), &world.set()).dependents(id(1)), [id(2)].into());
    world.revoke(0, 1);
    assert_eq!((world.members(0), world.members(1), world.members(2)), (vec![2], vec![], vec![0]));
}

#[test]
fn a_revocation_is_final_and_outlives_its_signer() {
    let mut world = World::paired(&[(0, 1), (0, 2), (0, 3)]);
    world.revoke(1, 2);
    world.revoke(0, 1);
    world.pair(3, 2);
    assert_eq!(world.members(0), [3]);
}

#[test]
fn keys_that_revoke_each_other_both_fall() {
    let mut world = World::paired(&[(0, 1), (0, 2), (0, 3)]);
    world.revoke(1, 2);
    world.revoke_outright(2, 1);
    world.revoke_outright(2, 3);
    assert_eq!((world.members(0), world.members(1), world.members(2)), (vec![3], vec![], vec![]));
}

#[test]
fn two_stolen_keys_cannot_prop_up_a_third() {
    let mut world = World::paired(&[(0, 1), (0, 2), (0, 3)]);
    world.revoke(0, 1);
    world.revoke(0, 2);
    world.pair(1, 6);
    world.pair(2, 6);
    world.revoke_outright(6, 3);
    assert_eq!(world.members(0), [3]);
}

#[test]
fn only_a_key_renames_itself_and_the_highest_counter_wins() {
    let mut world = World::paired(&[(0, 1), (0, 2)]);
    world.sign(1, Statement::Name { name: "new".into(), counter: 2 });
    world.sign(1, Statement::Name { name: "old".into(), counter: 1 });
    world.sign(2, Statement::Admit { subject: id(1), name: "zzz".into() });
    let records = world.set();
    let names = Trust::evaluate(id(0), &records).names();
    assert_eq!((names[&id(1)], names[&id(2)]), ("new", "n2"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_order_and_any_repeats_give_the_same_answer(
        inviters: [Index; HONEST - 1],
        revocations in prop::collection::vec((0..HONEST, 1..HONEST, any::<bool>()), 0..6),
        shuffle in prop::collection::vec(any::<(Index, Index)>(), 30),
    ) {
        let mut world = World::tree(&inviters);
        for (signer, offset, outright) in revocations {
            let revoke = if outright { World::revoke_outright } else { World::revoke };
            revoke(&mut world, signer, (signer + offset) % HONEST);
        }
        let mut shuffled = world.clone();
        for (a, b) in shuffle {
            shuffled.0.push(a.get(&world.0).clone());
            let count = shuffled.0.len();
            shuffled.0.swap(a.index(count), b.index(count));
        }
        for viewer in 0..HONEST {
            prop_assert_eq!(world.members(viewer), shuffled.members(viewer));
        }
    }

    #[test]
    fn those_who_remain_agree_after_honest_revocations(
        inviters: [Index; HONEST - 1],
        revocations in prop::collection::vec(any::<(Index, Index)>(), 0..4),
    ) {
        let (mut world, mut remaining) = (World::tree(&inviters), Vec::from_iter(0..HONEST));
        for (signer, subject) in revocations {
            let subject = remaining.remove(subject.index(remaining.len()));
            world.revoke(*signer.get(&remaining), subject);
        }
        for viewer in 0..HONEST {
            let others = remaining.iter().copied().filter(|node| *node != viewer);
            let expected: Vec<_> = others.filter(|_| remaining.contains(&viewer)).collect();
            prop_assert_eq!(world.members(viewer), expected);
        }
    }

    #[test]
    fn a_revoked_key_admits_nobody_and_never_returns(
        inviters: [Index; HONEST - 1],
        (revoker, offset) in (0..HONEST, 1..HONEST),
        moves in prop::collection::vec(any::<Move>(), 0..16),
    ) {
        let (mut world, stolen) = (World::tree(&inviters), (revoker + offset) % HONEST);
        world.revoke(revoker, stolen);
        world.attack(stolen, &moves, &[]);
        for viewer in (0..HONEST).filter(|viewer| *viewer != stolen) {
            let members = world.members(viewer);
            prop_assert!(members.iter().all(|node| *node < HONEST && *node != stolen), "{members:?}");
        }
    }

    /// Revoking the revoker, or a key that vouches for it, is the circle in which both sides fall.
    #[test]
    fn a_revoked_key_removes_nobody_else(
        inviters: [Index; HONEST - 1],
        (revoker, offset, viewer) in (0..HONEST, 1..HONEST, 0..HONEST),
        moves in prop::collection::vec(any::<Move>(), 0..16),
    ) {
        let (mut world, stolen) = (World::tree(&inviters), (revoker + offset) % HONEST);
        prop_assume!(viewer != stolen);
        world.revoke(revoker, stolen);
        let (before, records) = (world.members(viewer), world.set());
        let chain = Trust::evaluate(id(viewer), &records).chain(id(viewer), id(revoker));
        let vouches = |node| chain.iter().any(|record| record.admitted() == Some(id(node)));
        let spared: Vec<_> = (0..HONEST).filter(|node| *node == revoker || vouches(*node)).collect();
        world.attack(stolen, &moves, &spared);
        prop_assert_eq!(world.members(viewer), before);
    }
}
