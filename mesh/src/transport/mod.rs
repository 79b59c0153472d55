//! QUIC with raw public keys, and frames on its streams. quinn's types go no further than this.

mod connection;
mod endpoint;
pub(crate) mod frame;
mod tls;

pub use connection::Connection;
pub(crate) use connection::{CloseCode, Protocol};
pub use endpoint::Unreachable;
pub(crate) use endpoint::{DEFAULT_PORT, DIAL_TIMEOUT, Endpoint, IDLE_TIMEOUT, udp_socket};
pub use frame::{FrameReceiver, FrameSender, LinkError, MAX_FRAME_BYTES, Stream};
