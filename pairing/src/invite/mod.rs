//! Invites, and the exchange that turns one into a pair of admissions.

mod code;
pub(crate) mod exchange;
mod inviter;
mod joiner;
mod open;

pub(crate) use code::LongInvite;
pub use code::{InvalidInvite, Ticket};
pub use inviter::Invitation;
pub(crate) use inviter::Inviter;
pub use joiner::JoinError;
pub(crate) use joiner::PendingJoin;
