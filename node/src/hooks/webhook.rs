//! A hook that is a URL. A failure names no part of it, since any part may be the secret.

use std::{collections::BTreeMap, pin::pin};

use http_body_util::Full;
use hyper::{
    HeaderMap, Request, StatusCode, Uri,
    body::Bytes,
    client::conn::http1,
    header::{self, HeaderName, HeaderValue},
};
use hyper_util::rt::TokioIo;
use rustls::CertificateError;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};

use super::Failure;
use crate::tls;

const USER_AGENT: &str = concat!("scout/", env!("CARGO_PKG_VERSION"));

#[derive(Clone, PartialEq)]
pub(super) struct Webhook {
    host: String,
    port: u16,
    secure: bool,
    /// The path and the query.
    target: String,
    headers: HeaderMap,
}

impl Webhook {
    pub(super) fn new(url: &str, extra: BTreeMap<String, String>) -> Result<Self, String> {
        let unsound = || "url must look like https://HOST[:PORT]/PATH, with no spaces".to_owned();
        let url: Uri = url.trim().parse().map_err(|_| unsound())?;
        let (secure, usual_port) = match url.scheme_str() {
            Some("https") => (true, 443),
            Some("http") => (false, 80),
            _ => return Err(unsound()),
        };
        let place = url.authority().filter(|place| !place.host().is_empty()).ok_or_else(unsound)?;
        if place.as_str().contains('@') {
            return Err("url takes no user or password; set headers.Authorization".into());
        }
        let has_port = place.as_str() != place.host();
        let mut headers = HeaderMap::from_iter([
            (header::HOST, place.as_str().parse().map_err(|_| unsound())?),
            (header::CONTENT_TYPE, HeaderValue::from_static("application/json")),
            (header::USER_AGENT, HeaderValue::from_static(USER_AGENT)),
        ]);
        for (name, value) in extra {
            let header = name.trim().parse::<HeaderName>().ok().zip(value.trim().parse().ok());
            let (name, value) =
                header.ok_or_else(|| format!("headers.{name:?} is no valid HTTP header"))?;
            headers.insert(name, value);
        }
        Ok(Self {
            host: place.host().trim_matches(['[', ']']).to_owned(),
            port: if has_port { place.port_u16().ok_or_else(unsound)? } else { usual_port },
            secure,
            target: url.path().to_owned() + &url.query().map_or(String::new(), |q| format!("?{q}")),
            headers,
        })
    }

    pub(super) async fn post(&self, event: Bytes) -> Result<(), Failure> {
        let mut request =
            Request::post(&self.target).body(Full::new(event)).map_err(Failure::lasting)?;
        *request.headers_mut() = self.headers.clone();
        let stream = TcpStream::connect((&*self.host, self.port)).await;
        let stream = stream.map_err(|e| Failure::passing(format_args!("cannot connect: {e}")))?;
        let status = match self.secure {
            true => exchange(self.encrypt(stream).await?, request).await,
            false => exchange(stream, request).await,
        };
        let status = status.map_err(Failure::passing)?;
        let answered = format_args!("it answered {status}");
        match status.as_u16() {
            200..300 => Ok(()),
            408 | 429 | 500.. => Err(Failure::passing(answered)),
            _ => Err(Failure::lasting(answered)),
        }
    }

    async fn encrypt(
        &self,
        stream: TcpStream,
    ) -> Result<impl AsyncRead + AsyncWrite + Unpin + use<>, Failure> {
        tls::connect(stream, &self.host, None).await.map_err(|error| {
            match tls::certificate_fault(&error) {
                Some(CertificateError::NotValidForNameContext { .. }) => {
                    Failure::passing("TLS failed: its certificate is for another name")
                }
                _ => Failure::passing(format_args!("TLS failed: {error}")),
            }
        })
    }
}

/// One request on a connection of its own. The reply's body is not read.
async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    request: Request<Full<Bytes>>,
) -> hyper::Result<StatusCode> {
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    let mut response = pin!(sender.send_request(request));
    let response = tokio::select! {
        response = &mut response => response,
        // The reply and the close can come together.
        _ = connection => response.await,
    };
    Ok(response?.status())
}
