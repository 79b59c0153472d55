//! A stream from a peer, read as each type of frame.

#![no_main]

use scout_broker::wire::{Batch, Fetch, Hello, Letter};
use scout_mesh::fuzzing::{frames, link_frames};

libfuzzer_sys::fuzz_target!(|stream: &[u8]| {
    link_frames(stream);
    scout_pairing::fuzzing::pairing_frames(stream);
    frames::<Hello>(stream);
    frames::<Batch>(stream);
    frames::<Letter>(stream);
    frames::<Fetch>(stream);
});
