//! A transcript gives the same events whether it is read at its end or while it grows.

#![no_main]

use scout_broker::{fuzzing::transcript, transcripts::Format};

libfuzzer_sys::fuzz_mutator!(|bytes: &mut [u8], size: usize, room: usize, seed: u32| {
    scout_fuzz::mutate_json_lines(bytes, size, room, seed)
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (start, rest) = bytes.split_at(bytes.len() / 2);
    // A record counts once it is whole, even if junk is then added to its line.
    let line = start.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
    let may_be_whole = line.trim_ascii_end().ends_with(b"}");
    for format in [Format::Claude, Format::Codex, Format::Pi] {
        let events = transcript(format, &[bytes]).unwrap();
        let texts = events.iter().map(|event| event["text"].as_str().unwrap().len());
        assert!(texts.sum::<usize>() <= 32 * bytes.len());
        assert!(may_be_whole || transcript(format, &[start, rest]).unwrap() == events);
    }
});
