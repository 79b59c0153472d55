//! FTS5 takes whatever is typed, a text finds itself, and its snippet is one short, plain line.

#![no_main]

libfuzzer_sys::fuzz_target!(|typed: &str| {
    let text = format!("word {typed}");
    let snippet = scout_broker::fuzzing::search(&text, &text).unwrap().expect("it finds itself");
    assert!(snippet.len() < 256 && !snippet.contains(char::is_control), "{snippet:?}");
    scout_broker::fuzzing::search("other words", typed).unwrap();
});
