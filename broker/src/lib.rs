//! Addresses, routing, flights, the store and the workers that drive harnesses.

pub mod harness;
pub mod turn;
pub mod unix_socket;
pub mod worker;
