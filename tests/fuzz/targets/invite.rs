//! A code or a long invite, as typed and as bytes behind a right checksum.

#![no_main]

use data_encoding::BASE32_DNSSEC;
use ring::digest::{SHA256, digest};
use scout_pairing::fuzzing::invite;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let summed = [bytes, &digest(&SHA256, bytes).as_ref()[..2]].concat();
    let summed = format!("scout1{}", BASE32_DNSSEC.encode(&summed));
    for typed in [String::from_utf8_lossy(bytes).into_owned(), summed] {
        let read = invite(&typed);
        assert_eq!(invite(&format!(" {}\r\n", typed.to_ascii_uppercase())), read);
        match read {
            Ok((code, long)) => {
                assert_eq!(invite(&code), Ok((code.clone(), None)));
                assert!(long.as_ref().is_none_or(|text| invite(text) == Ok((code, long.clone()))));
            }
            Err(error) => assert!(!error.to_string().contains(char::is_control)),
        }
    }
});
