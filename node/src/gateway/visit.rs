//! What every request to the gateway passes: whether it was meant for us, and from our own page.

use std::{net::IpAddr, sync::Arc, time::Duration};

use axum::{
    body::{self, Body},
    extract::Request,
    http::{Method, StatusCode, header, request::Parts, uri::Authority},
    response::Response,
};
use scout_pairing::device::Door;
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::timeout;

use super::{
    certificate::Certificates, devices, invites, limiter::network_of, listener::Visitor, pages,
    ports::Port, settings::host_name,
};
use crate::{
    Refusal,
    api::http::{self, wrong_method},
    node::Node,
    tls::PINNED_NAME,
};

const BODY_PATIENCE: Duration = Duration::from_secs(30);

/// A request whose Host and Origin are sound.
pub(super) struct Visit {
    pub(super) node: Arc<Node>,
    pub(super) visitor: Visitor,
    pub(super) door: Door,
    /// As the client knows it, which is what it signs.
    pub(super) origin: String,
    pub(super) head: Parts,
}

pub(super) async fn respond(
    node: Arc<Node>,
    port: Port,
    certificates: Option<Arc<Certificates>>,
    visitor: Visitor,
    request: Request,
) -> Response {
    let (head, body) = request.into_parts();
    let answer = async {
        let (door, origin) = place(&node, certificates.as_deref(), &head)?;
        let visit = Visit { node, visitor, door, origin, head };
        match port {
            Port::Local | Port::Devices => devices::answer(visit, body).await,
            Port::Rooms => invites::answer(visit, body).await,
        }
    };
    let mut response = answer.await.unwrap_or_else(http::refuse);
    pages::harden(response.headers_mut());
    response
}

/// Another site's name can be made to resolve to this machine, and an address cannot.
pub(super) fn answers_to(node: &Node, certificates: &Certificates, host: &str) -> bool {
    host.parse::<IpAddr>().is_ok()
        || ["localhost", PINNED_NAME].contains(&host)
        || node.gateway.settings.borrow().host.as_deref() == Some(host)
        || certificates.user_covers(host)
}

fn place(
    node: &Node,
    certificates: Option<&Certificates>,
    head: &Parts,
) -> Result<(Door, String), Refusal> {
    let authority = super::header(head, header::HOST).unwrap_or_default().to_ascii_lowercase();
    let host = authority.parse::<Authority>().ok().and_then(|parsed| host_name(parsed.host()).ok());
    let host = host.unwrap_or_default();
    let stated = head.headers.get(header::ORIGIN).map(|origin| origin.to_str().unwrap_or("null"));
    let secure = format!("https://{}", authority.trim_end_matches(":443"));
    let public = node.gateway.public_origin();
    let is_loopback = ["127.0.0.1", "localhost"].contains(&&*host);
    let (door, origin) = match (certificates, public) {
        (Some(certificates), _) if answers_to(node, certificates, &host) => (Door::Network, secure),
        // A proxy passes on the Host that it was asked for, or puts its upstream's there.
        (None, Some(public)) if secure == public || is_loopback && stated == Some(&public) => {
            (Door::Proxy, public)
        }
        (None, _) if is_loopback => (Door::Local, format!("http://{authority}")),
        _ => {
            return Err(Refusal::new("wrong_host", "this gateway does not answer to that name")
                .next("use the link that `scout` printed, or set `host` under [gateway]"));
        }
    };
    match stated.is_none_or(|stated| stated == origin) {
        true => Ok((door, origin)),
        false => Err(Refusal::new("wrong_origin", "another site's page may not call this gateway")),
    }
}

impl Visit {
    pub(super) fn bearer(&self) -> Option<&str> {
        let (scheme, token) = super::header(&self.head, header::AUTHORIZATION)?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
    }

    /// For a try at a secret, which a network may fail at only so often.
    pub(super) fn guess<T>(&self, at: impl FnOnce() -> Result<T, Refusal>) -> Result<T, Refusal> {
        // Behind a proxy everybody comes from loopback, as this machine's own browser does.
        let network = format!("{:?} {}", self.door, network_of(self.visitor.ip));
        self.node.gateway.failures.attempt(&network, at).inspect(|_| self.visitor.welcome())
    }

    pub(super) async fn read<T: DeserializeOwned>(
        &self,
        body: Body,
        most_bytes: usize,
    ) -> Result<T, Refusal> {
        if self.head.method != Method::POST {
            return Err(wrong_method(&self.head, "a POST with a JSON body"));
        }
        let unreadable = |why: &dyn std::fmt::Display| {
            Refusal::new("invalid_request", format!("the body cannot be read: {why}"))
        };
        let bytes = timeout(BODY_PATIENCE, body::to_bytes(body, most_bytes)).await;
        let bytes = bytes.map_err(|_| unreadable(&"it came too slowly"))?.map_err(|_| {
            Refusal::new("too_large", format!("the body is over {} KiB", most_bytes >> 10))
        })?;
        serde_json::from_slice(&bytes).map_err(|error| unreadable(&error))
    }
}

pub(super) fn reply(value: &impl Serialize) -> Result<Response, Refusal> {
    Ok(http::json(StatusCode::OK, serde_json::to_vec(value).map_err(crate::api::unreadable)?))
}
