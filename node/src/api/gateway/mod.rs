//! What the operator asks of the gateway.

mod devices;
mod server;

pub use devices::*;
pub use server::*;
