//! What an agent prints. The first line names its protocol.

#![no_main]

use scout_broker::{fuzzing::converse, harness::Kind};

libfuzzer_sys::fuzz_mutator!(|bytes: &mut [u8], size: usize, room: usize, seed: u32| {
    scout_fuzz::mutate_json_lines(bytes, size, room, seed)
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let kinds = [
        ("claude\n", Kind::Claude),
        ("codex\n", Kind::Codex),
        ("acp\n", Kind::Acp),
        ("pi\n", Kind::Pi),
    ];
    for (name, kind) in kinds {
        if let Some(stream) = bytes.strip_prefix(name.as_bytes()) {
            converse(kind, stream);
        }
    }
});
