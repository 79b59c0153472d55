use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use tokio::sync::watch;

use crate::{Connection, LinkError, NodeId, Stream, transport::CloseCode};

/// The one connection to a member, whichever side dialled. Either side may open streams.
#[derive(Clone)]
pub struct Link {
    pub(crate) connection: Connection,
    ready: Arc<AtomicBool>,
    changes: watch::Sender<()>,
}

impl Link {
    pub(crate) fn new(connection: Connection, changes: watch::Sender<()>) -> Self {
        Self { connection, ready: Arc::default(), changes }
    }

    pub fn peer(&self) -> NodeId {
        self.connection.peer()
    }

    /// The peer learns of the stream with its first frame.
    pub async fn open(&self) -> Result<Stream, LinkError> {
        self.connection.open().await
    }

    pub async fn accept(&self) -> Result<Stream, LinkError> {
        self.connection.accept().await
    }

    pub async fn closed(&self) {
        self.connection.closed().await;
    }

    /// Drops the link. The mesh dials again, with backoff if this keeps happening.
    pub fn close(&self) {
        self.connection.close(CloseCode::Done);
    }

    /// Shows the peer as online. Call it once the peer has answered at the application's level.
    pub fn set_ready(&self) {
        self.ready.store(true, Ordering::Relaxed);
        self.changes.send_replace(());
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.ready.load(Ordering::Relaxed) && self.connection.is_open()
    }
}
