//! The API between members, for what is asked for and not delivered: directories, other nodes'
//! flights and live output. A call is never queued; it fails if the peer is away.

use std::time::Duration;

use futures_util::future::join_all;
use scout_mesh::{Link, NodeId, Stream};
use serde_bytes::{ByteBuf, Bytes};
use tokio::time::timeout;

use super::{Break, Opening, Session, name_of};
use crate::{
    Refusal,
    api::{self, Call, Caller},
    node::Node,
};

const PIECE_BYTES: usize = 256 << 10;
/// A question to every member waits this long for a slow one.
const SURVEY_LIMIT: Duration = Duration::from_secs(2);

pub(crate) async fn call<C: Call>(
    node: &Node,
    peer: NodeId,
    call: &C,
) -> Result<C::Reply, Refusal> {
    let away = || {
        Refusal::new("unavailable", format!("{} cannot be reached", name_of(node, peer)))
            .next("run `scout mesh status`, or `scout mesh doctor` for the cause")
    };
    over(&*node.link(peer).ok_or_else(away)?, call).await.map_err(|_| away())?
}

/// The replies of the members that answer in time.
pub(crate) async fn call_all<C: Call>(
    node: &Node,
    request: &C,
) -> Vec<(NodeId, Result<C::Reply, Refusal>)> {
    let calls = node.linked_peers().into_iter().map(|peer| async move {
        Some((peer, timeout(SURVEY_LIMIT, call(node, peer, request)).await.ok()?))
    });
    join_all(calls).await.into_iter().flatten().collect()
}

pub(super) async fn over<C: Call>(
    link: &Link,
    call: &C,
) -> Result<Result<C::Reply, Refusal>, Break> {
    let json = serde_json::to_string(call).map_err(api::unreadable)?;
    let mut stream = link.open().await?;
    stream.tx.send(&Opening::Call { path: C::PATH.into(), json }).await?;
    let (accepted, length): (bool, usize) = stream.rx.recv().await?;
    if length > api::MAX_BODY_BYTES {
        return Err(Break::Protocol("its reply is too large"));
    }
    let mut body = Vec::new();
    while body.len() < length {
        body.extend_from_slice(&stream.rx.recv::<ByteBuf>().await?);
    }
    Ok(api::decode(accepted, &body))
}

pub(super) async fn serve(
    session: &Session,
    path: &str,
    json: String,
    stream: Stream,
) -> Result<(), Break> {
    let Stream { mut tx, mut rx } = stream;
    let caller = Caller::Member(session.link.peer());
    let (accepted, body) = tokio::select! {
        reply = api::dispatch(&session.node, caller, path, json.into()) => api::encode(reply),
        // The caller has gone, so a long wait need not go on.
        _ = rx.recv::<()>() => return Ok(()),
    };
    tx.send(&(accepted, body.len())).await?;
    for piece in body.chunks(PIECE_BYTES) {
        tx.send(&Bytes::new(piece)).await?;
    }
    Ok(())
}
