use std::{net::SocketAddr, time::Duration};

use quinn::{ConnectionError, Side, VarInt, crypto::rustls::HandshakeData};

use super::{
    frame::{LinkError, MAX_FRAME_BYTES, MAX_STRANGER_FRAME_BYTES, Stream},
    tls,
};
use crate::{NodeId, Unreachable, interfaces::canonical};

/// 256 for the application and the mesh's control stream.
const MEMBER_STREAMS: u32 = 257;
/// What a member can make this node buffer. It is many streams' worth, so that a stream that
/// nobody reads holds up no other.
const MEMBER_WINDOW_BYTES: u32 = 32 << 20;

/// What a connection is for, as agreed by ALPN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Protocol {
    Member,
    Pairing,
}

impl Protocol {
    /// Offered last by every release, so that two that share no version can say so.
    pub(super) const MISMATCH_ALPN: &[u8] = b"scout-version";

    pub(super) fn alpn(self, version: u16) -> Vec<u8> {
        match self {
            Self::Member => format!("scout/{version}").into_bytes(),
            Self::Pairing => format!("scout-pair/{version}").into_bytes(),
        }
    }
}

/// QUIC application error codes. The numbers are part of the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CloseCode {
    Done = 0,
    /// The reason holds the closing side's version as two big-endian bytes.
    Version = 1,
    NotPaired = 2,
    NoInvite = 3,
    Duplicate = 4,
    Cloned = 5,
}

/// A connection to a node that has proved its key, and that nothing vouches for yet: it gets one
/// stream and small frames until [`Self::trust`]. It closes when its handles and streams are gone.
#[derive(Clone)]
pub struct Connection {
    quic: quinn::Connection,
    peer: NodeId,
    frame_limit: usize,
}

impl Connection {
    pub(super) fn new(quic: quinn::Connection) -> Option<Self> {
        Some(Self { peer: tls::peer_of(&quic)?, quic, frame_limit: MAX_STRANGER_FRAME_BYTES })
    }

    pub fn peer(&self) -> NodeId {
        self.peer
    }

    pub fn address(&self) -> SocketAddr {
        canonical(self.quic.remote_address())
    }

    pub async fn open(&self) -> Result<Stream, LinkError> {
        Ok(Stream::new(self.quic.open_bi().await.map_err(LinkError::lost)?, self.frame_limit))
    }

    pub async fn accept(&self) -> Result<Stream, LinkError> {
        Ok(Stream::new(self.quic.accept_bi().await.map_err(LinkError::lost)?, self.frame_limit))
    }

    /// Gives the peer a member's limits, on the connection and on its first stream.
    pub fn trust(&mut self, first: &mut Stream) {
        self.frame_limit = MAX_FRAME_BYTES;
        first.rx.lift_limit();
        self.quic.set_max_concurrent_bi_streams(MEMBER_STREAMS.into());
        self.quic.set_receive_window(MEMBER_WINDOW_BYTES.into());
    }

    /// A secret that only the two ends of this TLS session share. A relay's two sessions differ.
    pub fn session_secret(&self, label: &str) -> [u8; 32] {
        let mut secret = [0; 32];
        self.quic
            .export_keying_material(&mut secret, label.as_bytes(), &[])
            .expect("a finished handshake exports 32 bytes");
        secret
    }

    /// Why the other side turned this connection away, if it said.
    pub fn refusal(&self) -> Option<Unreachable> {
        let ConnectionError::ApplicationClosed(close) = self.quic.close_reason()? else {
            return None;
        };
        let is = |code: CloseCode| close.error_code == VarInt::from_u32(code as u32);
        if is(CloseCode::Version) {
            return Some(Unreachable::Version(u16::from_be_bytes(*close.reason.first_chunk()?)));
        }
        [
            (CloseCode::NotPaired, Unreachable::NotPaired),
            (CloseCode::NoInvite, Unreachable::NoInvite),
            (CloseCode::Cloned, Unreachable::ThisNodeCloned),
        ]
        .into_iter()
        .find_map(|(code, cause)| is(code).then_some(cause))
    }

    pub(crate) fn close(&self, code: CloseCode) {
        self.quic.close((code as u32).into(), &[]);
    }

    pub(super) fn close_for_version(&self, own: u16) {
        self.quic.close((CloseCode::Version as u32).into(), &own.to_be_bytes());
    }

    pub(crate) async fn closed(&self) {
        self.quic.closed().await;
    }

    pub(crate) fn is_open(&self) -> bool {
        self.quic.close_reason().is_none()
    }

    pub(crate) fn close_reason(&self) -> Option<String> {
        self.quic.close_reason().map(|reason| reason.to_string())
    }

    pub(crate) fn timed_out(&self) -> bool {
        self.quic.close_reason() == Some(ConnectionError::TimedOut)
    }

    pub(crate) fn dialled_here(&self) -> bool {
        self.quic.side() == Side::Client
    }

    pub(crate) fn rtt(&self) -> Duration {
        self.quic.rtt()
    }

    pub(super) fn protocol(&self, version: u16) -> Option<Protocol> {
        let alpn = self.quic.handshake_data()?.downcast::<HandshakeData>().ok()?.protocol?;
        [Protocol::Member, Protocol::Pairing].into_iter().find(|known| known.alpn(version) == alpn)
    }
}
