//! Frames: a 32-bit big-endian length, then that many bytes of postcard.

use std::io;

use serde::{Serialize, de::DeserializeOwned};
use tokio::io::{AsyncRead, AsyncReadExt};

/// The largest frame between members.
pub const MAX_FRAME_BYTES: usize = 8 << 20;
/// Enough for a greeting with a chain of a hundred admissions.
pub(super) const MAX_STRANGER_FRAME_BYTES: usize = 32 << 10;
const PREFIX_BYTES: usize = 4;

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("the connection was lost")]
    Lost(#[source] io::Error),
    #[error("the peer finished the stream")]
    Finished,
    #[error("a frame of {size} bytes is over the limit of {limit}")]
    TooLarge { size: usize, limit: usize },
    /// The frame was consumed, so the stream can go on to the next.
    #[error("a frame was not understood")]
    Malformed(#[from] postcard::Error),
}

impl LinkError {
    pub(super) fn lost(error: impl Into<io::Error>) -> Self {
        Self::Lost(error.into())
    }
}

pub struct Stream {
    pub tx: FrameSender,
    pub rx: FrameReceiver,
}

impl Stream {
    pub(super) fn new((tx, rx): (quinn::SendStream, quinn::RecvStream), limit: usize) -> Self {
        Self { tx: FrameSender(tx), rx: FrameReceiver { stream: rx, partial: Partial::new(limit) } }
    }
}

/// Dropping it finishes the stream after the frames already sent.
pub struct FrameSender(quinn::SendStream);

impl FrameSender {
    /// Not cancel-safe: after a cancelled send, drop the stream.
    pub async fn send<T: Serialize + Sync>(&mut self, frame: &T) -> Result<(), LinkError> {
        self.0.write_chunk(encode(frame)?.into()).await.map_err(LinkError::lost)
    }

    /// Streams with a higher priority are sent first. The default is 0.
    pub fn set_priority(&mut self, priority: i32) {
        // A closed stream has nothing left to order.
        let _ = self.0.set_priority(priority);
    }

    /// Finishes the stream and waits until the peer has all of it or is gone.
    pub async fn finish(mut self) {
        let _ = self.0.finish();
        let _ = self.0.stopped().await;
    }
}

pub struct FrameReceiver {
    stream: quinn::RecvStream,
    partial: Partial,
}

impl FrameReceiver {
    /// Cancel-safe. The end of the stream is an error.
    pub async fn recv<T: DeserializeOwned>(&mut self) -> Result<T, LinkError> {
        self.partial.complete(&mut self.stream).await
    }

    pub(super) fn lift_limit(&mut self) {
        self.partial.limit = MAX_FRAME_BYTES;
    }
}

pub(crate) fn encode<T: Serialize>(frame: &T) -> Result<Vec<u8>, LinkError> {
    let mut bytes = postcard::to_extend(frame, vec![0; PREFIX_BYTES])?;
    let size = bytes.len() - PREFIX_BYTES;
    if size > MAX_FRAME_BYTES {
        return Err(LinkError::TooLarge { size, limit: MAX_FRAME_BYTES });
    }
    bytes[..PREFIX_BYTES].copy_from_slice(&(size as u32).to_be_bytes());
    Ok(bytes)
}

/// The frame being read. Memory grows with the bytes that arrive, not with the length claimed, and
/// an idle stream holds none.
pub(crate) struct Partial {
    bytes: Vec<u8>,
    limit: usize,
}

impl Partial {
    pub(crate) fn new(limit: usize) -> Self {
        Self { bytes: Vec::new(), limit }
    }

    pub(crate) async fn complete<T: DeserializeOwned>(
        &mut self,
        source: &mut (impl AsyncRead + Unpin),
    ) -> Result<T, LinkError> {
        loop {
            let size =
                self.bytes.first_chunk().map_or(0, |size| u32::from_be_bytes(*size) as usize);
            if size > self.limit {
                return Err(LinkError::TooLarge { size, limit: self.limit });
            }
            let missing = PREFIX_BYTES + size - self.bytes.len();
            if missing == 0 {
                return Ok(postcard::from_bytes(&std::mem::take(&mut self.bytes)[PREFIX_BYTES..])?);
            }
            self.bytes.reserve(missing.min(MAX_STRANGER_FRAME_BYTES));
            let mut rest = (&mut *source).take(missing as u64);
            if rest.read_buf(&mut self.bytes).await.map_err(LinkError::Lost)? == 0 {
                return Err(LinkError::Finished);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use proptest::prelude::*;
    use tokio::io::AsyncWriteExt;

    use super::*;

    fn read<T: DeserializeOwned>(partial: &mut Partial, bytes: &mut &[u8]) -> Result<T, LinkError> {
        partial.complete(bytes).now_or_never().unwrap()
    }

    #[test]
    fn golden_bytes() {
        assert_eq!(encode(&(300u32, "hi")).unwrap(), b"\0\0\0\x05\xac\x02\x02hi");
    }

    #[tokio::test]
    async fn a_cancelled_read_loses_nothing() {
        let (mut writer, mut reader) = tokio::io::duplex(64);
        let mut partial = Partial::new(64);
        let mut frames = Vec::new();
        for byte in [encode(&"one").unwrap(), encode(&"two").unwrap()].concat() {
            writer.write_u8(byte).await.unwrap();
            frames
                .extend(partial.complete::<String>(&mut reader).now_or_never().map(Result::unwrap));
        }
        assert_eq!(frames, ["one", "two"]);
    }

    #[test]
    fn an_oversized_frame_is_refused_at_its_prefix() {
        let result = read::<String>(&mut Partial::new(64), &mut &[0, 0, 0, 65][..]);
        assert!(matches!(result, Err(LinkError::TooLarge { size: 65, limit: 64 })));
        let body = serde_bytes::ByteBuf::from(vec![0; MAX_FRAME_BYTES]);
        assert!(matches!(encode(&body), Err(LinkError::TooLarge { .. })));
    }

    #[test]
    fn the_stream_goes_on_after_a_frame_that_was_not_understood() {
        let bytes = [encode(&7u8).unwrap(), encode(&true).unwrap()].concat();
        let (mut partial, mut bytes) = (Partial::new(64), &bytes[..]);
        assert!(matches!(read::<bool>(&mut partial, &mut bytes), Err(LinkError::Malformed(_))));
        assert!(read::<bool>(&mut partial, &mut bytes).unwrap());
        assert!(matches!(read::<bool>(&mut partial, &mut bytes), Err(LinkError::Finished)));
    }

    proptest! {
        #[test]
        fn arbitrary_input_stays_within_the_limit(size in 0u32..100, body: Vec<u8>) {
            let bytes = [&size.to_be_bytes()[..], &body].concat();
            let mut partial = Partial::new(64);
            let _ = read::<Vec<String>>(&mut partial, &mut &bytes[..]);
            prop_assert!(partial.bytes.len() <= PREFIX_BYTES + 64);
        }
    }
}
