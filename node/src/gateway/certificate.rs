//! The gateway's certificates: its own, whose key never changes, and perhaps the user's.

use std::{
    fmt::Display,
    net::IpAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, KeyPair, PublicKeyData};
use ring::digest::{SHA256, digest};
use rustls::{
    ServerConfig,
    client::{WebPkiServerVerifier, danger::ServerCertVerifier},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use scout_mesh::private_file;
use serde::{Deserialize, Serialize};
use webpki::EndEntityCert;

use crate::{
    Refusal,
    home::file_error,
    node::{Stamp, stamp},
    tls::{PINNED_NAME, provider, system_roots},
};

const FILE: &str = "certificate.json";
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// Apple's devices refuse a certificate that is valid for over 825 days.
const VALID_DAYS: u32 = 820;
const RENEWED_AFTER_DAYS: u32 = 640;

#[derive(Debug)]
pub(super) struct Certificates {
    own: Arc<CertifiedKey>,
    /// SHA-256 of the own key's SubjectPublicKeyInfo.
    pub(super) pin: Vec<u8>,
    user: Option<UserCertificate>,
}

#[derive(Debug)]
struct UserCertificate {
    files: [PathBuf; 2],
    loaded: Mutex<([Stamp; 2], Arc<CertifiedKey>)>,
}

/// A browser remembers its exception by the certificate, so it is kept and not made afresh.
#[derive(Serialize, Deserialize)]
struct Own {
    key: Vec<u8>,
    certificate: Vec<u8>,
    issued_at: Duration,
}

impl Certificates {
    pub(super) fn load(
        dir: &Path,
        addresses: &[IpAddr],
        user: Option<[PathBuf; 2]>,
    ) -> Result<Self, Refusal> {
        let file = dir.join(FILE);
        let (own, pin) = own(&file, addresses).map_err(|why| file_error("use", &file, why))?;
        let user = user.map(|files| {
            let loaded = Mutex::new((stamps(&files), read_pair(&files)?));
            Ok::<_, Refusal>(UserCertificate { files, loaded })
        });
        Ok(Self { own, pin, user: user.transpose()? })
    }

    pub(super) fn config(self: Arc<Self>) -> Result<ServerConfig, rustls::Error> {
        let builder = ServerConfig::builder_with_provider(provider());
        Ok(builder
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_cert_resolver(self))
    }

    /// The first name of the user's certificate that is no wildcard.
    pub(super) fn user_name(&self) -> Option<String> {
        let user = self.user.as_ref()?.current();
        let leaf = EndEntityCert::try_from(user.cert.first()?).ok()?;
        leaf.valid_dns_names().find(|name| !name.starts_with('*')).map(str::to_ascii_lowercase)
    }

    pub(super) fn user_covers(&self, host: &str) -> bool {
        let covers = || {
            let user = self.user.as_ref()?.current();
            let leaf = EndEntityCert::try_from(user.cert.first()?).ok()?;
            leaf.verify_is_valid_for_subject_name(&ServerName::try_from(host).ok()?).ok()
        };
        covers().is_some()
    }

    /// Whether a browser would take the user's certificate for `host`, going by the roots that
    /// this machine trusts. `None` if there is no such certificate.
    pub(super) async fn verify_user(&self, host: &str) -> Option<Result<(), String>> {
        let user = self.user.as_ref()?.current();
        let roots = Arc::new(system_roots().await);
        let verify = || -> Result<(), Box<dyn std::error::Error>> {
            let verifier =
                WebPkiServerVerifier::builder_with_provider(roots, provider()).build()?;
            let (leaf, rest) = user.cert.split_first().ok_or("it is empty")?;
            verifier.verify_server_cert(leaf, rest, &host.try_into()?, &[], UnixTime::now())?;
            Ok(())
        };
        Some(verify().map_err(|error| error.to_string()))
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, hello: ClientHello) -> Option<Arc<CertifiedKey>> {
        let user = self.user.as_ref().filter(|_| hello.server_name() != Some(PINNED_NAME));
        Some(user.map_or_else(|| self.own.clone(), UserCertificate::current))
    }
}

impl UserCertificate {
    /// A renewal writes two files, so the last pair that fitted serves until both are new.
    fn current(&self) -> Arc<CertifiedKey> {
        let (mut loaded, stamps) = (self.loaded.lock(), stamps(&self.files));
        if loaded.0 != stamps {
            loaded.0 = stamps;
            match read_pair(&self.files) {
                Ok(renewed) => loaded.1 = renewed,
                Err(refusal) => tracing::warn!("{refusal}"),
            }
        }
        loaded.1.clone()
    }
}

fn stamps(files: &[PathBuf; 2]) -> [Stamp; 2] {
    files.each_ref().map(|file| stamp(file))
}

fn read_pair([chain, key]: &[PathBuf; 2]) -> Result<Arc<CertifiedKey>, Refusal> {
    let unusable = |file: &Path, why: &dyn Display| {
        Refusal::new("bad_certificate", format!("the gateway cannot use {}: {why}", file.display()))
            .next("mend `certificate` and `key` under [gateway] in config.toml; both are PEM files")
    };
    let pem = |file: &Path| {
        let text = std::fs::read(file).map_err(|error| unusable(file, &error))?;
        Ok::<_, Refusal>(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text).to_vec())
    };
    let certificates: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&pem(chain)?).collect();
    let certificates = certificates.ok().filter(|found| !found.is_empty());
    let certificates = certificates.ok_or_else(|| unusable(chain, &"it holds no certificate"))?;
    let private = PrivateKeyDer::from_pem_slice(&pem(key)?);
    let private = private.map_err(|_| unusable(key, &"it holds no unencrypted private key"))?;
    let pair = CertifiedKey::from_der(certificates, private, &provider());
    pair.map(Arc::new).map_err(|error| match error {
        rustls::Error::InconsistentKeys(_) => unusable(key, &"it is not the certificate's key"),
        error => unusable(key, &error),
    })
}

fn own(
    file: &Path,
    addresses: &[IpAddr],
) -> Result<(Arc<CertifiedKey>, Vec<u8>), Box<dyn std::error::Error>> {
    let saved = private_file::read(file)?.map(|json| serde_json::from_slice::<Own>(&json));
    let saved = saved.transpose()?;
    let key = match &saved {
        Some(own) => own.key.as_slice().try_into()?,
        None => KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?,
    };
    let now = Duration::from_secs(UnixTime::now().as_secs());
    let own = match saved {
        Some(own) if now < own.issued_at + DAY * RENEWED_AFTER_DAYS => own,
        _ => {
            let certificate = issue(&key, addresses, now)?;
            let own = Own { key: key.serialize_der(), certificate, issued_at: now };
            private_file::write(file, &serde_json::to_vec(&own)?)?;
            own
        }
    };
    let private = PrivateKeyDer::Pkcs8(own.key.into());
    let pair = CertifiedKey::from_der(vec![own.certificate.into()], private, &provider())?;
    Ok((Arc::new(pair), digest(&SHA256, &key.subject_public_key_info()).as_ref().to_vec()))
}

/// Anybody on the network can read it, so it holds no name of the user's or the machine's.
fn issue(key: &KeyPair, addresses: &[IpAddr], now: Duration) -> Result<Vec<u8>, rcgen::Error> {
    let names = [PINNED_NAME, "localhost"].map(String::from);
    let names: Vec<_> = names.into_iter().chain(addresses.iter().map(IpAddr::to_string)).collect();
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name.push(DnType::CommonName, "Scout gateway");
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    // Firefox refuses two certificates of one issuer that share a serial number.
    params.serial_number = Some(u64::from_le_bytes(scout_mesh::random()).into());
    params.not_before = rcgen::date_time_ymd(1970, 1, 1) + now - DAY;
    params.not_after = params.not_before + DAY * VALID_DAYS;
    Ok(params.self_signed(key)?.der().to_vec())
}
