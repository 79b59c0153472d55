//! Several hosts on one computer, each a network namespace, and the tests that need them.
//!
//! These tests need root and the packages in `.ci/packages`, so they run only with `--include-ignored`.

mod chaos;
mod faults;
mod namespace;
mod network;
mod soak;
mod station;

pub(crate) use namespace::Namespace;
pub(crate) use network::{Lab, Machine};
pub(crate) use station::Station;
