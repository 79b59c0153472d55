//! The private parsers, for `tests/fuzz`.

use std::collections::BTreeSet;

use rusqlite::{Connection, backup::Backup};

use crate::{
    Limits, Site,
    flight::Job,
    ledger::{Ask, Effect, Ledger, Result, schema},
    wire::{Author, Batch, Envelope, Hello, Lane},
};
pub use crate::{
    harness::protocol::fuzzing::converse, search::fuzzing::search, transcripts::fuzzing::transcript,
};

/// A node has asked a member for `job`, and gets `envelopes` from it, each of them twice.
///
/// No entry may block its lane or start a second run, and an end is never taken back.
pub fn deliver(job: Job, envelopes: Vec<Envelope>) -> Result<()> {
    let (mut ledger, peer) = (Ledger::new(empty_store()?, Limits::default())?, Site::peer("mini"));
    let ((contact, asked), _) = ledger.transact(1, |tx| {
        let (contact, _) = tx.greet(&peer)?;
        tx.meet(&contact, &Hello { epoch: 1, peer_epoch: 0, marks: Default::default() })?;
        let ask = Ask {
            executor: peer.clone(),
            job,
            prompt: "hi".into(),
            author: Author::Operator,
            request: None,
            folder: None,
            deliver_within_ms: 1000,
            source: None,
            placement: None,
        };
        Ok((contact, tx.accept(ask, 2)?.id))
    })?;
    let (mut started, mut ended) = (BTreeSet::new(), None);
    for envelope in envelopes.into_iter().flat_map(|it| [it.clone(), it]) {
        let (seq, batch) = (envelope.seq, Batch { after: 0, envelopes: vec![envelope] });
        let (flight, effects) = ledger.transact(2, |tx| {
            assert_eq!(tx.receive(&contact, Lane::Work, batch, |_| true)?, seq);
            tx.known_flight(&asked)
        })?;
        for effect in effects {
            if let Effect::Start { flight, .. } = effect {
                assert!(flight != asked && started.insert(flight));
            }
        }
        assert_eq!(flight.status.state.is_final(), !flight.is_open(), "{flight:#?}");
        assert!(ended.is_none() || ended == flight.status.outcome);
        ended = flight.status.outcome;
    }
    Ok(())
}

/// Copying one is far quicker than making one.
fn empty_store() -> Result<Connection> {
    thread_local!(static EMPTY: Connection = {
        let mut sql = Connection::open_in_memory().expect("there is memory");
        schema::migrate(&mut sql, 1).expect("the schema is sound");
        sql
    });
    let mut sql = Connection::open_in_memory()?;
    EMPTY.with(|empty| Backup::new(empty, &mut sql)?.step(-1))?;
    schema::tune(&sql)?;
    Ok(sql)
}
