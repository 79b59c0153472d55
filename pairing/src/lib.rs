//! Invites, pairing, signed trust records and what each principal may do.
//!
//! [`Membership`] is this node's place in a mesh: its key, the records that say who else belongs,
//! and the links to them. Its [`Roster`] is a pure function of those records and the key.

pub mod access;
pub mod device;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod invite;
mod membership;
pub mod room;
mod secret;
mod trust;

pub use invite::{InvalidInvite, Invitation, JoinError, Ticket};
pub use membership::{JoinOffer, Membership, MembershipError};
pub use scout_mesh::Presence;
pub use trust::{Roster, TrustError, carry_over_trust, check_trust};
