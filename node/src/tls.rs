//! What the node's TLS clients and servers share.

use std::{io, sync::Arc};

use ring::digest::{SHA256, digest};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use tokio::{net::TcpStream, task::spawn_blocking};
use tokio_rustls::{TlsConnector, client::TlsStream};

/// A client that asks for this name gets the gateway's own key, even beside the user's certificate.
pub(crate) const PINNED_NAME: &str = "scout.invalid";

pub(crate) fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "the provider that the mesh uses")]
    Arc::new(crypto::ring::default_provider())
}

/// Read for each use, so that an idle node holds none and a new one counts at once.
pub(crate) async fn system_roots() -> RootCertStore {
    let found = spawn_blocking(rustls_native_certs::load_native_certs).await;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(found.map(|found| found.certs).unwrap_or_default());
    roots
}

/// Verifies `host` by the SHA-256 of its public key, or else by the system's roots.
pub(crate) async fn connect(
    stream: TcpStream,
    host: &str,
    pin: Option<Vec<u8>>,
) -> io::Result<TlsStream<TcpStream>> {
    let builder = ClientConfig::builder_with_provider(provider());
    let builder = builder.with_safe_default_protocol_versions().map_err(io::Error::other)?;
    let (name, builder) = match pin {
        Some(pin) => {
            let pin = Pin(pin, provider().signature_verification_algorithms);
            (PINNED_NAME, builder.dangerous().with_custom_certificate_verifier(Arc::new(pin)))
        }
        None => (host, builder.with_root_certificates(system_roots().await)),
    };
    let name = ServerName::try_from(name.to_owned()).map_err(io::Error::other)?;
    TlsConnector::from(Arc::new(builder.with_no_client_auth())).connect(name, stream).await
}

pub(crate) fn certificate_fault(error: &io::Error) -> Option<&CertificateError> {
    match error.get_ref()?.downcast_ref()? {
        Error::InvalidCertificate(fault) => Some(fault),
        _ => None,
    }
}

#[derive(Debug)]
struct Pin(Vec<u8>, WebPkiSupportedAlgorithms);

impl ServerCertVerifier for Pin {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let key = ParsedCertificate::try_from(leaf)?.subject_public_key_info();
        match digest(&SHA256, &key).as_ref() == self.0 {
            true => Ok(ServerCertVerified::assertion()),
            false => Err(CertificateError::ApplicationVerificationFailure.into()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls12_signature(message, leaf, signature, &self.1)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        crypto::verify_tls13_signature(message, leaf, signature, &self.1)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.1.supported_schemes()
    }
}
