//! What the operator asks of the gateway.

mod devices;
mod rooms;
mod server;

pub use devices::*;
pub use rooms::*;
pub use server::*;
