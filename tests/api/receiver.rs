//! A server on loopback that webhooks post to.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    sync::{Arc, mpsc},
    thread,
};

use rustls::{
    ServerConfig, ServerConnection, StreamOwned, SupportedProtocolVersion,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde_json::Value;

use crate::support::{Host, PATIENCE, Run};

pub(super) struct Receiver {
    pub(super) port: u16,
    posts: mpsc::Receiver<Post>,
}

pub(super) struct Post {
    pub(super) head: String,
    pub(super) event: Value,
}

impl Receiver {
    /// Answers with each of `statuses` in turn, and then with 204.
    pub(super) fn start(tls: Option<Arc<ServerConfig>>, statuses: &'static [u16]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let (posted, posts) = mpsc::channel();
        thread::spawn(move || {
            for (n, stream) in listener.incoming().map(Result::unwrap).enumerate() {
                let status = statuses.get(n).copied().unwrap_or(204);
                let post = match tls.clone().map(|tls| ServerConnection::new(tls).unwrap()) {
                    Some(session) => take_post(StreamOwned::new(session, stream), status),
                    None => take_post(stream, status),
                };
                post.map(|post| posted.send(post));
            }
        });
        Self { port, posts }
    }

    #[track_caller]
    pub(super) fn next(&self) -> Post {
        self.posts.recv_timeout(PATIENCE).unwrap()
    }

    pub(super) fn has_none(&self) -> bool {
        self.posts.try_recv().is_err()
    }
}

fn take_post(stream: impl Read + Write, status: u16) -> Option<Post> {
    let (mut stream, mut head) = (BufReader::new(stream), String::new());
    while stream.read_line(&mut head).ok()? > 2 {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: "))?;
    let mut body = vec![0; length.parse().ok()?];
    stream.read_exact(&mut body).ok()?;
    write!(
        stream.get_mut(),
        "HTTP/1.1 {status} X\r\nLocation: /moved\r\nContent-Length: 0\r\n\r\n"
    )
    .ok()?;
    stream.get_mut().flush().ok()?;
    Some(Post { head, event: serde_json::from_slice(&body).unwrap() })
}

/// A certificate for `address`, from a new authority whose own is `~/NAME-ca.pem`.
pub(super) fn certified(
    host: &Host,
    name: &str,
    address: &str,
    version: &'static SupportedProtocolVersion,
) -> Arc<ServerConfig> {
    let script = format!(
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -keyout ca.key -out {name}-ca.pem
         openssl req -newkey rsa:2048 -nodes -subj /CN=receiver -keyout leaf.key -out leaf.csr
         echo subjectAltName=IP:{address} > leaf.ext
         openssl x509 -req -sha256 -in leaf.csr -CA {name}-ca.pem -CAkey ca.key -set_serial 1 \
             -extfile leaf.ext -out leaf.pem"
    );
    Run::from(host.program("sh").args(["-ec", &script]).output().unwrap()).ok();
    let chain = vec![CertificateDer::from_pem_file(host.path("leaf.pem")).unwrap()];
    let key = PrivateKeyDer::from_pem_file(host.path("leaf.key")).unwrap();
    #[allow(deprecated, reason = "ring is the only provider built")]
    let config = ServerConfig::builder_with_protocol_versions(&[version]).with_no_client_auth();
    Arc::new(config.with_single_cert(chain, key).unwrap())
}
