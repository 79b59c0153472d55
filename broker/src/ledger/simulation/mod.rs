//! Three real ledgers on a made-up network, with made-up workers and a seeded schedule.

mod code;
mod host;
mod network;
mod world;

pub(super) use code::{changes, snapshot};
pub(super) use world::job;
use world::{Faults, Trouble, World};

const SEEDS: u64 = 1_000;

#[test]
fn no_schedule_loses_an_ask_runs_one_twice_or_shows_a_false_state() {
    let mut endings = std::collections::BTreeSet::new();
    for seed in 0..SEEDS {
        let store = match seed % 4 {
            0 => Trouble::StoresReplaced,
            1 if seed % 8 == 1 => Trouble::StoresRolledBackUnseen,
            _ => Trouble::None,
        };
        let mut world = World::new(seed, Faults::Random(store));
        world.play(120);
        endings.extend(world.settle_and_check());
    }
    // The schedules are worth something only if they reach every way to end.
    let expected = ["Cancelled", "Completed", "Expired", "OutcomeUnknown", "StoreReplaced"];
    assert_eq!(endings, expected.map(String::from).into());
}

#[test]
fn a_crash_before_or_after_any_one_commit_changes_no_promise() {
    for seed in 0..2 {
        let mut calm = World::new(seed, Faults::CrashAt { commit: u64::MAX, after: false });
        calm.play(60);
        assert!(calm.settle_and_check().contains("Completed"));
        for (commit, after) in (0..calm.commits()).flat_map(|n| [(n, false), (n, true)]) {
            let mut world = World::new(seed, Faults::CrashAt { commit, after });
            world.play(60);
            world.settle_and_check();
        }
    }
}
