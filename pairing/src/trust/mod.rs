//! Who is a member: signed records, the function that reads them, and the file that keeps them.

mod evaluate;
mod ledger;
#[cfg(test)]
mod properties;
mod record;

pub(crate) use ledger::Ledger;
pub use ledger::{Roster, TrustError, carry_over_trust, check_trust};
pub(crate) use record::Record;
