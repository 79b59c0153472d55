//! Long prompts and answers, fetched by their receiver from where the last transfer broke off.

use scout_broker::wire::Fetch;
use scout_mesh::Stream;
use serde_bytes::ByteBuf;

use super::{Break, Opening, Session};

pub(super) async fn fetch_all(session: &Session) -> Result<(), Break> {
    let Session { node, link, contact } = session;
    let store = node.broker.store();
    let mut changes = node.broker.peer_changes(&contact.peer);
    // The open stream, and the piece that comes next on it.
    let mut transfer: Option<(Stream, Fetch)> = None;
    loop {
        let Some(fetch) = store.read(|records| records.next_fetch(&contact.peer))? else {
            transfer = None;
            changes.next().await;
            continue;
        };
        let mut stream = match transfer.take() {
            Some((stream, next)) if next == fetch => stream,
            _ => {
                let mut stream = link.open().await?;
                stream.tx.send(&Opening::Fetch(fetch.clone())).await?;
                stream
            }
        };
        let piece: ByteBuf = stream.rx.recv().await?;
        transfer =
            Some((stream, Fetch { offset: fetch.offset + piece.len() as u64, ..fetch.clone() }));
        let contact = contact.clone();
        store.write(move |tx| tx.take_piece(&contact, &fetch, &piece)).await?;
    }
}

pub(super) async fn serve(
    session: &Session,
    mut fetch: Fetch,
    mut stream: Stream,
) -> Result<(), Break> {
    stream.tx.set_priority(-1);
    loop {
        let store = session.node.broker.store();
        let piece =
            ByteBuf::from(store.read(|records| records.piece(&session.contact.peer, &fetch))?);
        stream.tx.send(&piece).await?;
        if piece.is_empty() {
            return Ok(());
        }
        fetch.offset += piece.len() as u64;
    }
}
