//! The private parsers, for `tests/fuzz`.

use std::path::Path;

use scout_mesh::{Authority, NodeId, Records, Verdict, fuzzing::frames};

use crate::{
    InvalidInvite, Roster, Ticket,
    invite::exchange::{FromInviter, FromJoiner},
    trust::{Ledger, Record},
};

pub fn pairing_frames(stream: &[u8]) {
    frames::<FromJoiner>(stream);
    frames::<FromInviter>(stream);
}

/// The code and the long invite in `typed`, as Scout prints them.
pub fn invite(typed: &str) -> Result<(String, Option<String>), InvalidInvite> {
    let Ticket { code, long } = typed.parse()?;
    Ok((code.to_string(), long.map(|long| long.to_string())))
}

/// As it would be stored, if it is well formed and signed.
pub fn genuine_record(bytes: &[u8]) -> Option<Vec<u8>> {
    Record::decode(bytes).filter(Record::is_genuine).map(|record| record.to_bytes().into_vec())
}

pub struct Trust(Ledger);

impl Trust {
    pub fn open(dir: &Path) -> Self {
        Self(Ledger::open(dir, "own").expect("the folder is usable"))
    }

    pub fn preview(&self, records: &Records) -> Roster {
        self.0.preview(records)
    }

    pub fn lets_in(&self, peer: NodeId, introduction: &Records) -> bool {
        self.0.judge(peer, introduction) == Verdict::Member
    }
}
