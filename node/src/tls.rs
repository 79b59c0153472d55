//! What the node's TLS clients and servers share.

use std::sync::Arc;

use rustls::{RootCertStore, crypto::CryptoProvider};
use tokio::task::spawn_blocking;

/// A client that asks for this name gets the gateway's own key, even beside the user's certificate.
pub(crate) const PINNED_NAME: &str = "scout.invalid";

pub(crate) fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "the provider that the mesh uses")]
    Arc::new(rustls::crypto::ring::default_provider())
}

/// Read for each use, so that an idle node holds none and a new one counts at once.
pub(crate) async fn system_roots() -> RootCertStore {
    let found = spawn_blocking(rustls_native_certs::load_native_certs).await;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.map(|found| found.certs).unwrap_or_default());
    roots
}
