//! Node keys, authenticated QUIC links and discovery.
//!
//! A [`Mesh`] keeps one [`Link`] to every member that it can reach. It decides nothing about trust:
//! an [`Authority`] says who the members are, and its records travel here as opaque bytes.

mod authority;
mod discovery;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod identity;
mod interfaces;
mod link;
mod mesh;
mod peers;
pub mod private_file;
mod settings;
mod transport;

pub use authority::{Authority, Records, Verdict};
pub use discovery::Neighbour;
pub use identity::{InvalidNodeId, NodeId, NodeKey, Signature};
pub use interfaces::own_addresses;
pub use link::Link;
pub use mesh::{Mesh, OpenError};
pub use peers::{HostPort, InvalidHostPort, Presence, Source};
pub use settings::Settings;
pub use transport::{
    Connection, FrameReceiver, FrameSender, LinkError, MAX_FRAME_BYTES, Stream, Unreachable,
};

/// Nodes link only when this matches. It is part of the ALPN and of every advert.
pub const PROTOCOL_VERSION: u16 = 1;

/// Bytes from the operating system's generator.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system provides random bytes");
    bytes
}

/// The wall clock in epoch milliseconds. It is shown to people and never orders anything.
pub fn epoch_ms() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as u64)
}
