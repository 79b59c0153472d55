//! The API as HTTP on the Unix socket.

use std::sync::Arc;

use axum::{
    Router,
    body::{self, Body},
    extract::{Request, State},
    http::{HeaderMap, Method, StatusCode, header},
    response::{IntoResponse, Response},
};
use scout_broker::{SessionId, routing::AskRequest};
use tokio::net::UnixListener;

use super::{Call, Caller, HealthRequest, MAX_BODY_BYTES, dispatch, encode};
use crate::{Refusal, node::Node};

/// Holds the session of the worker that calls. Without it, the caller is the user, since only
/// the user can open the socket.
pub(crate) const WORKER_HEADER: &str = "scout-worker";

pub(crate) async fn serve(node: Arc<Node>, listener: UnixListener) {
    let _ = axum::serve(listener, Router::new().fallback(respond).with_state(node)).await;
}

async fn respond(State(node): State<Arc<Node>>, request: Request) -> Response {
    let reply = answer(&node, request).await;
    let status = reply.as_ref().map_or_else(status_of, |_| StatusCode::OK);
    (status, [(header::CONTENT_TYPE, "application/json")], Body::from(encode(reply).1))
        .into_response()
}

async fn answer(node: &Arc<Node>, request: Request) -> Result<Vec<u8>, Refusal> {
    let (head, body) = request.into_parts();
    let path = head.uri.path();
    if head.method != Method::POST && path != HealthRequest::PATH {
        return Err(Refusal::new("wrong_method", format!("{path} takes a POST with a JSON body")));
    }
    let body = body::to_bytes(body, MAX_BODY_BYTES).await.map_err(|_| AskRequest::too_large())?;
    dispatch(node, caller(&head.headers)?, path, body).await
}

fn caller(headers: &HeaderMap) -> Result<Caller, Refusal> {
    let Some(session) = headers.get(WORKER_HEADER) else { return Ok(Caller::Operator) };
    session.to_str().ok().and_then(SessionId::parse).map(Caller::Worker).ok_or_else(|| {
        Refusal::new("forbidden", "OPENSCOUT_WORKER names no session")
            .next("unset it, then run `scout` again")
    })
}

fn status_of(refusal: &Refusal) -> StatusCode {
    match refusal.code.as_str() {
        "invalid_request" => StatusCode::BAD_REQUEST,
        "forbidden" => StatusCode::FORBIDDEN,
        "unknown_route" | "unknown_handle" => StatusCode::NOT_FOUND,
        "wrong_method" => StatusCode::METHOD_NOT_ALLOWED,
        "request_conflict" => StatusCode::CONFLICT,
        "too_large" => StatusCode::PAYLOAD_TOO_LARGE,
        "store_failed" | "node_stopping" | "unavailable" | "queue_full" => {
            StatusCode::SERVICE_UNAVAILABLE
        }
        _ => StatusCode::UNPROCESSABLE_ENTITY,
    }
}
