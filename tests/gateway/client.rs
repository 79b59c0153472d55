//! A client that pins the gateway's key, which follows docs/phone.md and calls none of Scout's code.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpStream,
    sync::Arc,
};

use data_encoding::BASE64URL_NOPAD as BASE64URL;
use ring::{
    digest::{SHA256, digest},
    hmac,
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING as P256, EcdsaKeyPair, KeyPair},
};
use rustls::{
    ClientConfig, ClientConnection, DigitallySignedStruct, Error, SignatureScheme, StreamOwned,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{CryptoProvider, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use serde_json::{Value, json};

use crate::support::PATIENCE;

/// Where a link leads.
#[derive(Clone)]
pub(crate) struct Site {
    pub(crate) authority: String,
    pub(crate) origin: String,
    pub(crate) pin: Option<String>,
    pub(crate) headers: Vec<(String, String)>,
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) head: String,
    pub(crate) bytes: Vec<u8>,
    pub(crate) json: Value,
}

pub(crate) struct Phone {
    pub(crate) site: Site,
    pub(crate) id: String,
    pub(crate) token: String,
    key: EcdsaKeyPair,
}

pub(crate) trait Wire: Read + Write + Send {}
impl<T: Read + Write + Send> Wire for T {}

#[derive(Debug)]
struct Pin(String, CryptoProvider);

/// A value in a link's fragment.
pub(crate) fn part(link: &str, name: &str) -> Option<String> {
    let mut pairs = link.split_once('#')?.1.split('&').filter_map(|pair| pair.split_once('='));
    pairs.find(|(key, _)| *key == name).map(|(_, value)| value.into())
}

impl Site {
    pub(crate) fn of(link: &str) -> Self {
        let (scheme, rest) = link.split_once("://").unwrap();
        let authority = rest.split('/').next().unwrap().to_owned();
        let origin = format!("{}://{authority}", scheme.replace("scout", "https"));
        Self { authority, origin, pin: part(link, "pin"), headers: Vec::new() }
    }

    pub(crate) fn with(&self, name: &str, value: &str) -> Self {
        let mut site = self.clone();
        site.headers.push((name.into(), value.into()));
        site
    }

    pub(crate) fn is_open(&self) -> bool {
        TcpStream::connect(&self.authority).is_ok()
    }

    pub(crate) fn send(&self, method: &str, path: &str, body: &str) -> io::Result<Box<dyn Wire>> {
        let stream = TcpStream::connect(&self.authority)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        let stream = Hearing(stream);
        let mut wire: Box<dyn Wire> = match &self.pin {
            Some(pin) => Box::new(StreamOwned::new(pinned(pin), stream)),
            None => Box::new(stream),
        };
        let mut head = format!("{method} {path} HTTP/1.1\r\nconnection: close\r\n");
        if !self.headers.iter().any(|(name, _)| name == "host") {
            head += &format!("host: {}\r\n", self.authority);
        }
        head.extend(self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        wire.write_all(format!("{head}content-length: {}\r\n\r\n{body}", body.len()).as_bytes())?;
        Ok(wire)
    }

    pub(crate) fn get(&self, path: &str) -> Reply {
        Reply::read(self.send("GET", path, "").unwrap())
    }

    pub(crate) fn post(&self, path: &str, body: Value) -> Reply {
        Reply::read(self.send("POST", path, &body.to_string()).unwrap())
    }
}

/// A refusal can close the connection while the body is still being written, and is there to be read.
struct Hearing(TcpStream);

impl Read for Hearing {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for Hearing {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).or_else(|error| match error.kind() {
            io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset => Ok(bytes.len()),
            _ => Err(error),
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl Reply {
    pub(crate) fn read(wire: impl Read) -> Self {
        let (mut wire, mut head, mut bytes) = (BufReader::new(wire), String::new(), Vec::new());
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(wire.read_line(&mut head).unwrap(), 0, "no reply");
        }
        // A refusal can close the connection before the body is read, which resets it.
        let _ = wire.read_to_end(&mut bytes);
        let json = serde_json::from_slice(&bytes).unwrap_or_default();
        Self { status: head[9..12].parse().unwrap(), head, bytes, json }
    }

    #[track_caller]
    pub(crate) fn ok(self) -> Value {
        assert_eq!(self.status, 200, "{}", self.json);
        self.json
    }

    #[track_caller]
    pub(crate) fn refused(&self, status: u16, code: &str) {
        let found = (self.status, self.json["error"]["code"].as_str());
        assert_eq!(found, (status, Some(code)), "{}", self.json);
    }
}

impl Phone {
    pub(crate) fn new(site: Site) -> Self {
        Self::with_key(site, &Self::new_key())
    }

    pub(crate) fn new_key() -> Vec<u8> {
        EcdsaKeyPair::generate_pkcs8(&P256, &SystemRandom::new()).unwrap().as_ref().to_vec()
    }

    pub(crate) fn with_key(site: Site, pkcs8: &[u8]) -> Self {
        let key = EcdsaKeyPair::from_pkcs8(&P256, pkcs8, &SystemRandom::new()).unwrap();
        Self { site, id: String::new(), token: String::new(), key }
    }

    pub(crate) fn claim(&mut self, link: &str, name: &str) -> Reply {
        let key = BASE64URL.encode(self.key.public_key().as_ref());
        let secret = hmac::Key::new(hmac::HMAC_SHA256, part(link, "pair").unwrap().as_bytes());
        let text = format!("scout-pair\n{}\n{key}\n{name}", self.site.origin);
        let proof = BASE64URL.encode(hmac::sign(&secret, text.as_bytes()).as_ref());
        let reply =
            self.site.post("/pair/claim", json!({ "key": key, "name": name, "proof": proof }));
        if let Some(id) = reply.json["device"].as_str() {
            self.id = id.into();
        }
        reply
    }

    pub(crate) fn ask_about_self(&self, path: &str) -> Reply {
        self.site.post(path, json!({ "device": self.id }))
    }

    /// The body for `/session/start`.
    pub(crate) fn answer_challenge(&self) -> Value {
        let challenge = self.ask_about_self("/session/challenge").ok()["challenge"].take();
        let text = format!("scout-sign-in\n{}\n{}", self.site.origin, challenge.as_str().unwrap());
        let signature = self.key.sign(&SystemRandom::new(), text.as_bytes()).unwrap();
        json!({ "device": self.id, "challenge": challenge, "signature": BASE64URL.encode(signature.as_ref()) })
    }

    pub(crate) fn sign_in(&mut self) -> Value {
        let session = self.site.post("/session/start", self.answer_challenge()).ok();
        self.token = session["token"].as_str().unwrap().into();
        session
    }

    pub(crate) fn signed_in(&self) -> Site {
        self.site.with("authorization", &format!("Bearer {}", self.token))
    }

    pub(crate) fn call(&self, path: &str, body: Value) -> Reply {
        self.signed_in().post(path, body)
    }
}

fn pinned(pin: &str) -> ClientConnection {
    #[allow(deprecated, reason = "the provider that Scout is built with")]
    let provider = rustls::crypto::ring::default_provider();
    let config = ClientConfig::builder_with_provider(Arc::new(provider.clone()))
        .with_protocol_versions(&[&rustls::version::TLS13])
        .unwrap()
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Pin(pin.into(), provider)))
        .with_no_client_auth();
    ClientConnection::new(Arc::new(config), "scout.invalid".try_into().unwrap()).unwrap()
}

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
        let is_pinned = BASE64URL.encode(digest(&SHA256, &key).as_ref()) == self.0;
        is_pinned.then(ServerCertVerified::assertion).ok_or(Error::General("another key".into()))
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        Err(Error::General("TLS 1.2".into()))
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, leaf, signature, &self.1.signature_verification_algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ECDSA_NISTP256_SHA256]
    }
}
