//! A member's entries, applied to a real ledger. Each is a time left and a letter.

#![no_main]

use scout_broker::wire::{Entry, Envelope, Letter};

type Sent = (Option<u64>, Letter);

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (_, ask): Sent = postcard::from_bytes(include_bytes!("../seeds/letters/ask")).unwrap();
    let Entry::Ask { job, .. } = ask.entry else { unreachable!() };
    let (mut bytes, mut envelopes) = (bytes, Vec::new());
    while let Ok(((time_left_ms, letter), rest)) = postcard::take_from_bytes::<Sent>(bytes) {
        let (seq, letter) = (envelopes.len() as u64 + 1, postcard::to_stdvec(&letter).unwrap());
        envelopes.push(Envelope { seq, time_left_ms, letter });
        bytes = rest;
    }
    if !envelopes.is_empty() {
        scout_broker::fuzzing::deliver(*job, envelopes).unwrap();
    }
});
