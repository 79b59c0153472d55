//! The fuzzer has no key, so it can make no beacon but the one that it was given.

#![no_main]

const SIGNED: &[u8] = include_bytes!("../seeds/beacon/signed");

libfuzzer_sys::fuzz_target!(|packet: &[u8]| {
    assert_eq!(scout_mesh::fuzzing::accepts_beacon(SIGNED, packet), packet == SIGNED);
});
