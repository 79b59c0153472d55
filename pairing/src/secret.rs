//! The random texts that links and sessions are made of.

use data_encoding::{BASE64URL_NOPAD, HEXLOWER};
use ring::digest::{SHA256, digest};
use scout_mesh::random;
use serde::{Deserialize, Serialize};

/// What is kept of a bearer secret. Comparing two takes no time that says anything of it.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Digest(String);

impl Digest {
    pub(crate) fn of(secret: &str) -> Self {
        Self(BASE64URL_NOPAD.encode(digest(&SHA256, secret.as_bytes()).as_ref()))
    }
}

/// 144 bits, which keeps a QR code small.
pub(crate) fn token() -> String {
    BASE64URL_NOPAD.encode(&random::<18>())
}

/// A name for people to type. It grants nothing.
pub(crate) fn id() -> String {
    HEXLOWER.encode(&random::<4>())
}
