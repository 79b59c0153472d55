//! Made-up code, which is on a host's disk once it has been fetched.

use super::world::World;
use crate::{
    FlightId,
    code::{Changes, Oid, Parcel, Snapshot},
};

impl World {
    /// A parcel has arrived whole. The node may die before its ledger hears of that.
    pub(super) fn take_code(&mut self, host: usize, flight: FlightId) {
        self.hosts[host].depot.insert(flight.clone());
        self.commit(host, |tx| tx.take_parcel(&flight, Ok(1)));
    }

    /// Every worktree can be cleaned in the end, unless its asker has lost track of it.
    pub(super) fn awaits_no_word(&self, host: usize) -> bool {
        let sql = "SELECT count(*) FROM sessions WHERE record ->> '$.tree.awaited' IS NOT NULL";
        self.hosts[host].records().value::<u64>(sql, []).unwrap() == 0
    }
}

fn parcel(digit: &str) -> Parcel {
    let oid = Oid::try_from(digit.repeat(40)).unwrap();
    Parcel {
        repository: "0".repeat(16).try_into().unwrap(),
        commit: oid.clone(),
        parent: oid.clone(),
        files: oid,
        head: None,
        light: true,
    }
}

pub(in crate::ledger) fn snapshot() -> Snapshot {
    Snapshot { parcel: parcel("1"), subfolder: "s".into(), landmarks: Vec::new(), uncommitted: 2 }
}

pub(in crate::ledger) fn changes() -> Changes {
    let (paths, left) = (vec!["p".into()], vec!["l".into()]);
    Changes { before: parcel("1"), after: parcel("2"), files: 1, paths, left }
}
