//! The private parsers, for `tests/fuzz`.

use std::time::Instant;

use futures_util::FutureExt;
use serde::{Serialize, de::DeserializeOwned};

use crate::{
    LinkError,
    discovery::beacon::Checker,
    peers::wire::{Answer, Control, Greeting},
    transport::frame::{Partial, encode},
};

/// Whether `packet` is accepted by a node that has just accepted `known`.
pub fn accepts_beacon(known: &[u8], packet: &[u8]) -> bool {
    let now = Instant::now();
    let mut checker = Checker::new(now);
    assert!(checker.open(known, now).is_some());
    checker.open(packet, now).is_some()
}

/// [`frames`], as each type on a link's first stream.
pub fn link_frames(stream: &[u8]) {
    frames::<Greeting>(stream);
    frames::<Answer>(stream);
    frames::<Control>(stream);
}

/// Where the packets end changes no frame, and a frame that is sent on is read as the same.
pub fn frames<T: Serialize + DeserializeOwned>(stream: &[u8]) {
    let whole = read::<T>(stream, usize::MAX);
    assert_eq!(read::<T>(stream, 3), whole);
    for frame in whole.into_iter().flatten() {
        assert!(frame.len() <= stream.len());
        assert_eq!(read::<T>(&frame, usize::MAX), [Some(frame)]);
    }
}

/// Each frame encoded again, or `None` if it was not understood.
fn read<T: Serialize + DeserializeOwned>(stream: &[u8], packet: usize) -> Vec<Option<Vec<u8>>> {
    let (mut partial, mut frames) = (Partial::new(1024), Vec::new());
    for mut packet in stream.chunks(packet) {
        loop {
            match partial.complete::<T>(&mut packet).now_or_never().expect("a slice is ready") {
                Ok(frame) => frames.push(Some(encode(&frame).expect("it was a frame"))),
                Err(LinkError::Malformed(_)) => frames.push(None),
                Err(LinkError::Finished) => break,
                Err(LinkError::TooLarge { .. } | LinkError::Lost(_)) => return frames,
            }
        }
    }
    frames
}
