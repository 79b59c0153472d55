//! TLS 1.3 with raw Ed25519 public keys (RFC 7250) in both directions.
//!
//! The handshake proves only that each side holds its key. Whether that key is trusted is decided
//! afterwards. Resumption would skip the proof, so it is off, and 0-RTT with it.

use std::sync::Arc;

use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, SignatureScheme,
    client::{
        AlwaysResolvesClientRawPublicKeys, Resumption,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::{CryptoProvider, ring, verify_tls13_signature_with_raw_key},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::{
        AlwaysResolvesServerRawPublicKeys, NoServerSessionStorage,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
    sign::CertifiedKey,
    version::TLS13,
};

use crate::{NodeId, NodeKey};

/// The DER that precedes an Ed25519 public key and a private seed (RFC 8410).
const SPKI_PREFIX: &[u8] = b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00";
const PKCS8_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";
const SUPPORTED: &str = "ring supports TLS 1.3 with Ed25519 and QUIC's initial cipher";

pub(super) struct Tls {
    key: Arc<CertifiedKey>,
    verifier: Arc<AnyStrongKey>,
}

impl Tls {
    pub(super) fn new(key: &NodeKey) -> Self {
        let private = [PKCS8_PREFIX, key.seed()].concat();
        let signer = ring::sign::any_eddsa_type(&private.into()).expect(SUPPORTED);
        let public = [SPKI_PREFIX, key.id().as_bytes()].concat();
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds anywhere")]
        let provider = Arc::new(ring::default_provider());
        Self {
            key: Arc::new(CertifiedKey::new(vec![public.into()], signer)),
            verifier: Arc::new(AnyStrongKey(provider)),
        }
    }

    pub(super) fn server(&self, alpn: Vec<Vec<u8>>) -> quinn::ServerConfig {
        let mut config = rustls::ServerConfig::builder_with_provider(self.verifier.0.clone())
            .with_protocol_versions(&[&TLS13])
            .expect(SUPPORTED)
            .with_client_cert_verifier(self.verifier.clone())
            .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(self.key.clone())));
        config.alpn_protocols = alpn;
        config.send_tls13_tickets = 0;
        config.session_storage = Arc::new(NoServerSessionStorage {});
        quinn::ServerConfig::with_crypto(Arc::new(
            QuicServerConfig::try_from(config).expect(SUPPORTED),
        ))
    }

    pub(super) fn client(&self, alpn: Vec<Vec<u8>>) -> quinn::ClientConfig {
        let resolver = AlwaysResolvesClientRawPublicKeys::new(self.key.clone());
        let mut config = rustls::ClientConfig::builder_with_provider(self.verifier.0.clone())
            .with_protocol_versions(&[&TLS13])
            .expect(SUPPORTED)
            .dangerous()
            .with_custom_certificate_verifier(self.verifier.clone())
            .with_client_cert_resolver(Arc::new(resolver));
        config.alpn_protocols = alpn;
        config.enable_sni = false;
        config.resumption = Resumption::disabled();
        quinn::ClientConfig::new(Arc::new(QuicClientConfig::try_from(config).expect(SUPPORTED)))
    }
}

/// The key that the other side proved in a finished handshake.
pub(super) fn peer_of(connection: &quinn::Connection) -> Option<NodeId> {
    let presented = connection.peer_identity()?.downcast::<Vec<CertificateDer<'_>>>().ok()?;
    node_id(presented.first()?).ok()
}

fn node_id(spki: &[u8]) -> Result<NodeId, Error> {
    spki.strip_prefix(SPKI_PREFIX)
        .and_then(|key| key.try_into().ok())
        .map(NodeId::from_bytes)
        .filter(|id| !id.is_weak())
        .ok_or(Error::InvalidCertificate(CertificateError::BadEncoding))
}

#[derive(Debug)]
struct AnyStrongKey(Arc<CryptoProvider>);

/// The half that rustls's two verifier traits have in common.
macro_rules! verify_raw_key_signatures {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(rustls::PeerIncompatible::Tls13RequiredForQuic.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            key: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let algorithms = &self.0.signature_verification_algorithms;
            verify_tls13_signature_with_raw_key(message, &key[..].into(), signature, algorithms)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for AnyStrongKey {
    fn verify_server_cert(
        &self,
        key: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        node_id(key).map(|_| ServerCertVerified::assertion())
    }

    verify_raw_key_signatures!();
}

impl ClientCertVerifier for AnyStrongKey {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        key: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        node_id(key).map(|_| ClientCertVerified::assertion())
    }

    verify_raw_key_signatures!();
}
