//! Addresses, routing, flights, the store and the workers that drive harnesses.
//!
//! [`Broker`] is the entry point. It knows nothing of the network: an ask for another node is a
//! row in an outbox, which the node carries over the mesh in the shapes of [`wire`].

pub mod address;
mod boot;
pub mod code;
pub mod directory;
pub mod flight;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
pub mod harness;
pub mod ids;
pub mod ledger;
pub mod message;
pub mod projects;
pub mod refusal;
pub mod routing;
pub mod search;
mod service;
mod settings;
mod store;
pub mod transcripts;
pub mod turn;
pub mod unix_socket;
pub mod wire;
pub mod worker;

pub use directory::Directory;
pub use ids::{FlightId, Handle, SessionId, Site};
pub use refusal::Refusal;
pub use service::{
    AliasChange, Attendance, Broker, Changes, Fetching, LiveOutput, LiveSession, Meter, Plan,
    Pruned, Sender, Transfer, unknown_alias,
};
pub use settings::{Limits, Profile, Settings};
pub use store::{Depth, Store, StoreFile};
