//! HTTP to a room's host. It follows no redirect, and a pin replaces the system's roots.

use std::{fmt::Display, str::FromStr, time::Duration};

use data_encoding::BASE64URL_NOPAD;
use http_body_util::{BodyExt, Full, Limited};
use hyper::{Method, Request, StatusCode, Uri, body::Bytes, client::conn::http1, header};
use hyper_util::rt::TokioIo;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time::timeout,
};

use super::{MAX_WAIT_SECONDS, Preview};
use crate::{Refusal, tls};

const CONNECT_LIMIT: Duration = Duration::from_secs(10);
const REPLY_LIMIT: Duration = Duration::from_secs(MAX_WAIT_SECONDS + 40);
/// A page of messages, should every character need JSON's longest spelling.
const MAX_REPLY_BYTES: usize = 80 << 20;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Host {
    pub origin: String,
    /// SHA-256 of its public key, in base64url.
    pin: Option<String>,
}

/// `https://HOST/invite/TOKEN#pin=PIN`. No message quotes it, since it is a secret.
pub struct InviteLink {
    pub host: Host,
    pub(super) token: String,
}

impl FromStr for InviteLink {
    type Err = Refusal;

    fn from_str(typed: &str) -> Result<Self, Refusal> {
        let unsound = |why: &str| {
            Refusal::new("invalid_invite", format!("that is no invite: {why}")).next(
                "paste the whole link, in quotes; it looks like https://HOST/invite/TOKEN#pin=PIN",
            )
        };
        let typed = typed.trim().trim_matches(['<', '>', '"', '\'']).trim_end_matches(['.', ',']);
        let (url, fragment) = typed.split_once('#').unwrap_or((typed, ""));
        let url: Uri = url.parse().map_err(|_| unsound("it is no URL"))?;
        let (Some(scheme @ ("http" | "https")), Some(place)) = (url.scheme_str(), url.authority())
        else {
            return Err(unsound("it does not start with https://"));
        };
        if place.as_str().contains('@') {
            return Err(unsound("it holds a user name"));
        }
        if place.as_str() != place.host() && place.port().is_none() {
            return Err(unsound("its port is no number up to 65535"));
        }
        let is_token = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
        let token = match url.path().trim_end_matches('/').split('/').collect::<Vec<_>>()[..] {
            ["", "invite", token] | ["", "invite", token, "agent.md" | "api.md"]
                if token.chars().all(is_token) =>
            {
                token.to_owned()
            }
            _ => return Err(unsound("its path is not /invite/TOKEN")),
        };
        let pin = fragment.split('&').find_map(|part| part.strip_prefix("pin="));
        if pin.is_some_and(|pin| scheme == "http" || digest_in(pin).len() != 32) {
            return Err(unsound("its pin is cut short, or it does not start with https://"));
        }
        let origin = format!("{scheme}://{}", place.as_str().to_ascii_lowercase());
        Ok(Self { host: Host { origin, pin: pin.map(Into::into) }, token })
    }
}

impl InviteLink {
    /// It spends no use.
    pub async fn preview(&self) -> Result<Preview, Refusal> {
        self.host.call(&format!("/api/invites/{}", self.token), None, None::<&()>).await
    }
}

impl Host {
    /// A POST if there is a body, and else a GET.
    pub(super) async fn call<T: DeserializeOwned>(
        &self,
        path: &str,
        credential: Option<&str>,
        body: Option<&impl Serialize>,
    ) -> Result<T, Refusal> {
        let url: Uri = self.origin.parse().map_err(|error| self.strange(error))?;
        let json = body.map(serde_json::to_vec).transpose().map_err(|error| self.strange(error))?;
        let mut request = Request::builder()
            .method(if json.is_some() { Method::POST } else { Method::GET })
            .uri(path)
            .header(header::HOST, url.authority().map_or("", |place| place.as_str()))
            .header(header::CONTENT_TYPE, "application/json");
        if let Some(credential) = credential {
            request = request.header(header::AUTHORIZATION, format!("Bearer {credential}"));
        }
        let request = request.body(Full::from(json.unwrap_or_default()));
        let sent = timeout(REPLY_LIMIT, self.send(&url, request.map_err(|e| self.strange(e))?));
        let (status, bytes) = sent.await.map_err(|_| self.away("it does not answer"))??;
        match status.is_success() {
            // The parser's own words could quote the credential.
            true => serde_json::from_slice(&bytes)
                .map_err(|_| self.strange("its reply has another shape")),
            false => Err(self.refusal(status, &serde_json::from_slice(&bytes).unwrap_or_default())),
        }
    }

    async fn send(
        &self,
        url: &Uri,
        request: Request<Full<Bytes>>,
    ) -> Result<(StatusCode, Bytes), Refusal> {
        let is_plain = url.scheme_str() == Some("http");
        let name = url.host().unwrap_or_default().trim_matches(['[', ']']);
        let port = url.port_u16().unwrap_or(if is_plain { 80 } else { 443 });
        let stream = timeout(CONNECT_LIMIT, TcpStream::connect((name, port))).await;
        let stream =
            stream.map_err(|_| self.away("it does not answer"))?.map_err(|e| self.away(e))?;
        if is_plain {
            return exchange(stream, request).await.map_err(|error| self.away(error));
        }
        let stream = tls::connect(stream, name, self.pin.as_deref().map(digest_in)).await;
        let stream = stream.map_err(|error| match tls::certificate_fault(&error) {
            None => self.away(error),
            Some(_) if self.pin.is_some() => {
                let message = format!(
                    "{} does not hold the key that the invite pins, so nothing was sent",
                    self.origin
                );
                Refusal::new("wrong_key", message).next("ask the room's host for a new invite")
            }
            Some(_) => {
                Refusal::new("wrong_key", format!("{} cannot be verified: {error}", self.origin))
                    .next("paste the whole link in quotes, with its #pin= part")
            }
        })?;
        exchange(stream, request).await.map_err(|error| self.away(error))
    }

    fn refusal(&self, status: StatusCode, reply: &Value) -> Refusal {
        let error = &reply["error"];
        let said = error["message"].as_str().or(error.as_str()).or(status.canonical_reason());
        let said = format!("the room says: {:.300}", said.unwrap_or("no"));
        let rejoin = "ask the room's host for a new invite, then run `scout chat join`";
        let (code, next) = match status.as_u16() {
            300..=399 => return self.strange("it redirects, which is not followed"),
            502..=504 => return self.away(status),
            401 => ("revoked", rejoin),
            410 => ("expired", rejoin),
            409 if reply["reason"] == "stale" => (
                "stale",
                "see what is left with `scout chat read`, then run `scout chat watch --reset-cursor`",
            ),
            409 if error["code"] == "request_conflict" => {
                ("request_conflict", "use a new --request-id")
            }
            409 => ("used", rejoin),
            429 => ("rate_limited", "wait a few seconds, then try again"),
            _ => ("refused", "see `scout chat --help`"),
        };
        Refusal::new(code, said).next(next)
    }

    pub fn away(&self, why: impl Display) -> Refusal {
        Refusal::new("unreachable", format!("cannot reach {}: {why}", self.origin))
            .next("its node may be off, or the room closed; ask the room's host")
    }

    fn strange(&self, why: impl Display) -> Refusal {
        Refusal::new("no_room", format!("{} does not act as a Scout room: {why}", self.origin))
            .next("check the link")
    }
}

fn digest_in(pin: &str) -> Vec<u8> {
    BASE64URL_NOPAD.decode(pin.as_bytes()).unwrap_or_default()
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: Request<Full<Bytes>>,
) -> Result<(StatusCode, Bytes), Box<dyn std::error::Error + Send + Sync>> {
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let (head, body) = sender.send_request(request).await?.into_parts();
    Ok((head.status, Limited::new(body, MAX_REPLY_BYTES).collect().await?.to_bytes()))
}
