//! What a node and a supervisor say to each other: postcard in length-prefixed frames.
//!
//! The supervisor speaks first, with its [`VERSION`] as a bare number. That frame, the lock and
//! the spool are the same in every release, so a node can wait out or stop a supervisor that it
//! cannot talk to.

use std::io;

use futures_util::{SinkExt, StreamExt};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::net::UnixStream;
use tokio_util::{
    bytes::{Bytes, BytesMut},
    codec::{Framed, LengthDelimitedCodec},
};

use super::{Launch, Progress};
use crate::turn::{Decision, End, MAX_TEXT_BYTES, Observed, Outcome};

/// Raise this with any change to the types below or to those that they hold.
pub(super) const VERSION: u32 = 1;

/// The largest prompt or answer, and what travels with it.
const MAX_FRAME_BYTES: usize = MAX_TEXT_BYTES + (4 << 20);

/// The first thing that a node sends on a connection.
#[derive(Serialize, Deserialize)]
pub(super) enum Order {
    /// Starts the turn unless it was started before, and reports on it.
    Run {
        flight: String,
        launch: Box<Launch>,
        prompt: String,
    },
    /// Reports on the turn. If it was never started, it never will be.
    Attach {
        flight: String,
    },
    Warm(Box<Launch>),
}

/// What a node may send after an order for a turn.
#[derive(Serialize, Deserialize)]
pub(super) enum Control {
    Decide { approval: String, decision: Decision },
    Cancel,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Report<F = Finished> {
    /// The turn is marked as started.
    Accepted,
    Progress(Progress),
    /// There is more output in the spool.
    Output,
    /// Also answers `Warm`, as `Completed` or `Failed`.
    Finished(F),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Finished {
    pub(super) observed: Observed,
    pub(super) outcome: Outcome,
    pub(super) answer: String,
}

impl Finished {
    pub(super) fn of(end: impl Into<End>) -> Self {
        let outcome = Outcome::of(end.into());
        Self { observed: Observed::default(), outcome, answer: String::new() }
    }
}

pub(super) struct Wire(Framed<UnixStream, LengthDelimitedCodec>);

impl Wire {
    pub(super) fn new(stream: UnixStream) -> Self {
        Self(LengthDelimitedCodec::builder().max_frame_length(MAX_FRAME_BYTES).new_framed(stream))
    }

    pub(super) async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        let frame = postcard::to_stdvec(message).map_err(io::Error::other)?;
        self.0.send(Bytes::from(frame)).await?;
        // Or a prompt's worth of memory would be held until the turn ends.
        *self.0.write_buffer_mut() = BytesMut::new();
        Ok(())
    }

    /// Cancel-safe.
    pub(super) async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let frame = self.0.next().await.ok_or(io::ErrorKind::UnexpectedEof)??;
        if self.0.read_buffer().is_empty() {
            *self.0.read_buffer_mut() = BytesMut::new();
        }
        postcard::from_bytes(&frame).map_err(io::Error::other)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use data_encoding::HEXLOWER;

    use super::*;
    use crate::{
        harness::{Harness, Kind},
        turn::Permissions,
    };

    fn hex(message: &impl Serialize) -> String {
        HEXLOWER.encode(&postcard::to_stdvec(message).unwrap())
    }

    #[test]
    fn the_bytes_change_only_with_the_version() {
        let (name, command) = ("h".into(), vec!["c".into()]);
        let launch = Box::new(Launch {
            distrusts_project: false,
            harness: Harness { name, kind: Kind::Command, command, env: [].into() },
            cwd: "/".into(),
            path: "p".into(),
            env: [].into(),
            model: Some("m".into()),
            effort: None,
            permissions: Permissions::Edit,
            resume: None,
            idle: Duration::from_secs(5),
            approval_timeout: Duration::ZERO,
        });
        let frames = [
            hex(&VERSION),
            hex(&Order::Run { flight: "f".into(), launch, prompt: "q".into() }),
            hex(&Control::Decide { approval: "1".into(), decision: Decision::Deny }),
            hex(&<Report>::Progress(Progress::default())),
            hex(&Report::Finished(Finished::of(End::Cancelled))),
        ];
        let run = "00016601680401016300012f0001700001016d000200050000000171";
        assert_eq!(frames, ["01", run, "00013101", "0100000000000000", "03000000000001000000"]);
    }
}
