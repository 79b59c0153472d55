//! `scout pair` and `scout server`.

mod pair;
mod qr;
mod server;

pub(crate) use pair::Pair;
pub(crate) use server::Server;
