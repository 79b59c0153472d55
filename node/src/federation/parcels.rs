//! Code, fetched by its receiver on a stream of its own from where the last transfer broke off.

use std::{collections::HashMap, io::SeekFrom, sync::Arc, time::Duration};

use scout_broker::{
    Fetching, FlightId,
    code::{Offer, Want, is_passing},
};
use scout_mesh::Stream;
use serde_bytes::{ByteBuf, Bytes};
use tokio::{
    fs::File,
    io::{AsyncReadExt, AsyncSeekExt, AsyncWriteExt},
    task::{AbortHandle, JoinSet},
};

use super::{Break, Opening, Session};
use crate::Refusal;

const PIECE_BYTES: usize = 256 << 10;
/// From one peer. A small change need not wait for a large one, and git does not crowd the node.
const FETCHES_AT_ONCE: usize = 8;
/// After a full disk at either end.
const RETRY: Duration = Duration::from_secs(5);

pub(super) async fn fetch_all(session: &Arc<Session>) -> Result<(), Break> {
    let (broker, peer) = (&session.node.broker, &session.contact.peer);
    let mut changes = broker.peer_changes(peer);
    let (mut tasks, mut running) = (JoinSet::new(), HashMap::<FlightId, AbortHandle>::new());
    loop {
        let wanted = broker.store().read(|records| records.wanted_from(peer, FETCHES_AT_ONCE))?;
        running
            .extract_if(|id, task| task.is_finished() || !wanted.contains(id))
            .for_each(|(_, task)| task.abort());
        for flight in wanted {
            let task = || tasks.spawn(fetch(session.clone(), flight.clone()));
            running.entry(flight.clone()).or_insert_with(task);
        }
        tokio::select! {
            () = changes.next() => {}
            Some(ended) = tasks.join_next() => ended.unwrap_or(Ok(()))?,
        }
    }
}

async fn fetch(session: Arc<Session>, flight: FlightId) -> Result<(), Break> {
    while let Some(fetching) = session.node.broker.fetch(&flight).await? {
        let arrival = match receive(&session, &fetching).await {
            Ok(Some(bytes)) => Ok(bytes),
            Err(Break::Store(refusal)) if !is_passing(&refusal) => Err(refusal),
            Ok(None) | Err(Break::Store(_)) => {
                drop(fetching);
                tokio::time::sleep(RETRY).await;
                continue;
            }
            Err(broken) => return Err(broken),
        };
        fetching.settle(arrival).await?;
    }
    Ok(())
}

/// The size of the pack once it is in the depot, or `None` to try again later.
async fn receive(session: &Session, fetching: &Fetching) -> Result<Option<u64>, Break> {
    let Some(want) = fetching.want().await? else { return Ok(Some(0)) };
    let mut meter = session.node.broker.meter(&want.flight);
    let Stream { mut tx, mut rx } = session.link.open().await?;
    tx.send(&Opening::Parcel(want)).await?;
    let (tag, length, offset) = match rx.recv().await? {
        Offer::Pack { tag, length, offset } => (tag, length, offset),
        Offer::Later => return Ok(None),
        Offer::Never(why) => return Err(Refusal::new("code_lost", why).into()),
    };
    let mut file = File::from_std(fetching.make_room(tag, length, offset).await?);
    let mut arrived = offset;
    while arrived < length {
        let piece: ByteBuf = rx.recv().await?;
        arrived += piece.len() as u64;
        file.write_all(&piece).await.map_err(Refusal::from)?;
        meter.show(arrived, length);
    }
    file.flush().await.map_err(Refusal::from)?;
    tx.send(&()).await?;
    match fetching.unpack().await {
        // The part from before a power cut may be damaged. It is gone now, so all comes afresh.
        Err(_) if offset > 0 => Ok(None),
        unpacked => Ok(unpacked.map(|()| Some(length))?),
    }
}

pub(super) async fn serve(session: &Session, want: Want, stream: Stream) -> Result<(), Break> {
    let Stream { mut tx, mut rx } = stream;
    let (broker, flight) = (&session.node.broker, want.flight.clone());
    tx.set_priority(-1);
    let mut meter = broker.meter(&flight);
    let (offer, pack) = broker.offer(&session.contact.peer, want).await;
    tx.send(&offer).await?;
    let (Offer::Pack { length, mut offset, .. }, Some(pack)) = (offer, pack) else { return Ok(()) };
    let mut pack = File::from_std(pack);
    pack.seek(SeekFrom::Start(offset)).await.map_err(Refusal::from)?;
    let mut buffer = vec![0; PIECE_BYTES.min(length as usize)];
    while offset < length {
        let piece = &mut buffer[..PIECE_BYTES.min((length - offset) as usize)];
        offset += pack.read_exact(piece).await.map_err(Refusal::from)? as u64;
        tx.send(&Bytes::new(piece)).await?;
        meter.show(offset, length);
    }
    rx.recv::<()>().await?;
    broker.delivered(flight).await;
    Ok(())
}
