//! The API as HTTP, behind whichever gate says who is calling.

use std::{sync::Arc, time::Duration};

use axum::{
    body::{self, Body, HttpBody},
    extract::Request,
    http::{HeaderValue, Method, StatusCode, header, request::Parts},
    response::Response,
};
use hyper::body::Bytes;
use scout_broker::routing::AskRequest;

use super::{
    Call, Caller, MAX_BODY_BYTES, dispatch, encode,
    plugins::{DeliverRequest, InvocationRequest, Undelivered},
    stream,
};
use crate::{Refusal, node::Node};

/// A caller is admitted before its body, which must not stretch that past its session.
const BODY_PATIENCE: Duration = Duration::from_secs(5 * 60);

/// What a listener knows about its callers. What they may do is for [`dispatch`] to say.
pub(crate) trait Gate: Clone + Send + Sync + 'static {
    /// Runs before any of the body is read.
    fn admit(&self, head: &Parts) -> Result<Caller, Refusal>;

    /// Resolves once `caller` would no longer be admitted, which ends its waits and its streams.
    fn revoked(&self, caller: &Caller) -> impl Future<Output = ()> + Send;

    /// A bound on the body, below the API's own.
    fn most_bytes(&self) -> Option<usize> {
        None
    }
}

/// Every route of the API, as one handler.
pub(crate) async fn respond(node: Arc<Node>, gate: impl Gate, request: Request) -> Response {
    answer(node, gate, request).await.unwrap_or_else(refuse)
}

pub(crate) fn refuse(refusal: Refusal) -> Response {
    json(status_of(&refusal), encode(Err(refusal)).1)
}

async fn answer(node: Arc<Node>, gate: impl Gate, request: Request) -> Result<Response, Refusal> {
    let (head, body) = request.into_parts();
    let caller = gate.admit(&head)?;
    let (path, body) = match head.uri.path() {
        stream::PATH if head.method != Method::GET => return Err(wrong_method(&head, "a GET")),
        stream::PATH => return stream::open(node, gate, caller, &head).await,
        path => match InvocationRequest::in_path(path) {
            Some(call) => (InvocationRequest::PATH, call),
            None => (path, read_body(body, gate.most_bytes()).await?),
        },
    };
    if head.method != Method::POST {
        match (node.routes.find(&node, path)?.get, head.method == Method::GET) {
            (true, true) => {}
            (true, false) => return Err(wrong_method(&head, "a GET")),
            (false, _) => return Err(wrong_method(&head, "a POST with a JSON body")),
        }
    }
    let reply = tokio::select! {
        biased;
        () = gate.revoked(&caller) => Err(Refusal::new("revoked", "your access was revoked")),
        reply = dispatch(&node, caller.clone(), path, body) => reply,
    };
    match (path, reply) {
        (DeliverRequest::PATH, Ok(delivery)) => Ok(json(StatusCode::ACCEPTED, delivery)),
        (DeliverRequest::PATH, Err(refusal)) => {
            let (status, body) = Undelivered::encode(refusal)?;
            Ok(json(status, body))
        }
        (_, reply) => Ok(json(StatusCode::OK, reply?)),
    }
}

async fn read_body(body: Body, most_bytes: Option<usize>) -> Result<Bytes, Refusal> {
    let too_large = || {
        let over = |most: usize| format!("the body is over {} KiB", most >> 10);
        most_bytes.map_or_else(AskRequest::too_large, |most| Refusal::new("too_large", over(most)))
    };
    let most = most_bytes.unwrap_or(MAX_BODY_BYTES);
    if body.size_hint().lower() > most as u64 {
        return Err(too_large());
    }
    let read = tokio::time::timeout(BODY_PATIENCE, body::to_bytes(body, most)).await;
    read.map_err(|_| Refusal::new("invalid_request", "the body came too slowly"))?
        .map_err(|_| too_large())
}

pub(crate) fn json(status: StatusCode, body: Vec<u8>) -> Response {
    let mut response = Response::new(Body::from(body));
    *response.status_mut() = status;
    let json = HeaderValue::from_static("application/json");
    response.headers_mut().insert(header::CONTENT_TYPE, json);
    response
}

pub(crate) fn wrong_method(head: &Parts, right: &str) -> Refusal {
    Refusal::new("wrong_method", format!("{} takes {right}", head.uri.path()))
}

pub(super) fn status_of(refusal: &Refusal) -> StatusCode {
    match refusal.code.as_str() {
        "invalid_request" => StatusCode::BAD_REQUEST,
        "unauthorized" => StatusCode::UNAUTHORIZED,
        "forbidden" | "revoked" | "denied" | "wrong_host" | "wrong_origin" => StatusCode::FORBIDDEN,
        "unknown_route" | "unknown_handle" => StatusCode::NOT_FOUND,
        "wrong_method" => StatusCode::METHOD_NOT_ALLOWED,
        "request_conflict" | "used" => StatusCode::CONFLICT,
        "expired" => StatusCode::GONE,
        "rate_limited" => StatusCode::TOO_MANY_REQUESTS,
        "too_large" => StatusCode::PAYLOAD_TOO_LARGE,
        "store_failed" | "node_stopping" | "unavailable" | "queue_full" => {
            StatusCode::SERVICE_UNAVAILABLE
        }
        _ => StatusCode::UNPROCESSABLE_ENTITY,
    }
}

#[cfg(test)]
mod tests {
    use http_body_util::BodyExt;
    use tokio::sync::watch;

    use super::*;
    use crate::Home;

    #[derive(Clone)]
    struct Revocable(watch::Receiver<bool>);

    impl Gate for Revocable {
        fn admit(&self, _: &Parts) -> Result<Caller, Refusal> {
            Ok(Caller::Operator)
        }

        async fn revoked(&self, _: &Caller) {
            let _ = self.0.clone().wait_for(|revoked| *revoked).await;
        }
    }

    #[tokio::test]
    async fn a_revocation_ends_a_stream_and_a_wait() {
        let dir = tempfile::tempdir().unwrap();
        let home = Home::at(dir.path().into());
        home.create().unwrap();
        let node = Node::open(home.clone(), home.config().unwrap()).await.unwrap();
        let (revoke, revoked) = watch::channel(false);
        let call = |request| respond(node.clone(), Revocable(revoked.clone()), request);
        let mut events = call(Request::get(stream::PATH).body(Body::empty()).unwrap()).await;
        assert!(events.frame().await.is_some());

        let wait = call(Request::post("/v1/events").body(r#"{"waitMs":60000}"#.into()).unwrap());
        let (next, wait, _) = tokio::join!(events.frame(), wait, async { revoke.send(true) });
        assert!(next.is_none());
        assert_eq!(wait.status(), StatusCode::FORBIDDEN);
        node.close().await;
    }

    #[test]
    fn only_a_member_may_send_a_field_of_a_later_release() {
        let read =
            |caller| super::super::read::<crate::api::CancelRequest>(br#"{"new":1}"#, &caller);
        let member = scout_mesh::NodeKey::generate().id();
        assert!(read(Caller::Member(member)).is_ok());
        assert!(read(Caller::Operator).unwrap_err().message.contains("unknown field `new`"));
    }
}
