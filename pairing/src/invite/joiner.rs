//! The joiner's side of pairing.

use std::{
    collections::BTreeSet,
    net::SocketAddr,
    time::{Duration, Instant},
};

use scout_mesh::{Connection, Mesh, NodeId, OpenError, Records, Stream, Unreachable};
use serde_bytes::ByteBuf;
use tokio::time::{sleep, timeout};

use super::{
    Inviter, Ticket,
    code::Code,
    exchange::{Binding, Exchange, FromInviter, FromJoiner, Role, SESSION_LABEL, STEP_TIMEOUT},
};
use crate::{
    JoinOffer, Roster, TrustError,
    trust::{Ledger, Record},
};

/// Covers a few lost adverts.
const SEARCH_TIME: Duration = Duration::from_secs(5);
const SEARCH_GAP: Duration = Duration::from_millis(1500);
const LOOK_GAP: Duration = Duration::from_millis(10);
/// Anyone can advertise the number, and each node that is tried gets one guess at the words.
const MAX_CANDIDATES: usize = 3;

#[derive(Debug, thiserror::Error)]
pub enum JoinError {
    #[error(
        "this node already has members; run `scout mesh invite` here and join from the other machine, or `scout mesh leave` first"
    )]
    HasMembers,
    #[error("this node's key was revoked; get a new one with `scout mesh leave`, then join again")]
    Revoked,
    #[error(
        "this node revoked the inviter's key; run `scout mesh leave` there, then make a new invite"
    )]
    InviterRevoked,
    #[error(
        "that invite was made by this node or a copy of it; run `scout mesh join` on the other machine, after `scout mesh leave` if it is a copy"
    )]
    OwnInvite,
    #[error(
        "no machine nearby has invite {0} open; run `scout mesh invite` there for a new code, and across a VPN or a firewall use the long invite"
    )]
    NotFound(u16),
    #[error(
        "a short code needs discovery, which is off on this node; run `scout mesh join` with the long invite"
    )]
    NoDiscovery,
    #[error("the invite is used, expired or out of tries; make another with `scout mesh invite`")]
    Closed,
    #[error(
        "the code is wrong; check it and run `scout mesh join` again (an invite allows 3 tries)"
    )]
    WrongCode,
    #[error("the inviter speaks protocol version {0}; upgrade Scout on {side}", side = if *.0 > scout_mesh::PROTOCOL_VERSION { "this machine" } else { "the inviter" })]
    Version(u16),
    #[error(
        "cannot reach the inviter: {0}; allow UDP between the two machines, or run `scout mesh invite` here and join from there"
    )]
    Unreachable(Unreachable),
    #[error(
        "pairing was cut off; check `scout mesh status`, and if the inviter is not listed run `scout mesh join` again"
    )]
    CutOff,
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error(transparent)]
    Trust(#[from] TrustError),
}

impl From<Unreachable> for JoinError {
    fn from(cause: Unreachable) -> Self {
        match cause {
            Unreachable::NoInvite => Self::Closed,
            Unreachable::Version(version) => Self::Version(version),
            cause => Self::Unreachable(cause),
        }
    }
}

/// Both sides have proved the code, and neither has stored anything.
pub(crate) struct PendingJoin {
    pub(crate) offer: JoinOffer,
    connection: Connection,
    stream: Stream,
    records: Records,
    admission: ByteBuf,
}

impl PendingJoin {
    pub(crate) async fn begin(
        local: &Inviter,
        ledger: &Ledger,
        ticket: &Ticket,
    ) -> Result<Self, JoinError> {
        let (mesh, code) = (&local.mesh, ticket.code);
        if let Some(long) = &ticket.long {
            if long.inviter == ledger.key().id() {
                return Err(JoinError::OwnInvite);
            }
            let heard = mesh.nearby().into_iter().filter(|node| node.id == long.inviter);
            let heard = heard.flat_map(|node| node.addresses).map(|(address, _)| address);
            let addresses: Vec<_> = long.addresses.iter().copied().chain(heard).collect();
            return Self::attempt(mesh, ledger, long.inviter, &addresses, code).await;
        }

        let (deadline, mut answered) = (Instant::now() + SEARCH_TIME, BTreeSet::new());
        let is_own = local.numbers().contains(&code.number);
        let mut failure =
            if is_own { JoinError::OwnInvite } else { JoinError::NotFound(code.number) };
        let mut next_search = Instant::now();
        while Instant::now() < deadline {
            if Instant::now() >= next_search {
                mesh.search();
                next_search = Instant::now() + SEARCH_GAP;
            }
            for node in mesh.nearby().into_iter().filter(|node| node.invites.contains(&code.number))
            {
                if answered.len() >= MAX_CANDIDATES
                    || answered.contains(&node.id)
                    || Instant::now() >= deadline
                {
                    continue;
                }
                let addresses: Vec<_> =
                    node.addresses.iter().map(|(address, _)| *address).collect();
                match Self::attempt(mesh, ledger, node.id, &addresses, code).await {
                    // No try was spent, and a better address may yet be heard.
                    Err(error @ JoinError::Unreachable(_)) if answered.is_empty() => {
                        failure = error
                    }
                    Err(JoinError::Unreachable(_)) => {}
                    Err(error @ (JoinError::WrongCode | JoinError::Closed | JoinError::CutOff)) => {
                        answered.insert(node.id);
                        failure = error;
                    }
                    settled => return settled,
                }
            }
            if !answered.is_empty() {
                break;
            }
            sleep(LOOK_GAP).await;
        }
        Err(failure)
    }

    /// If the inviter's last frame is lost, the admission sent here still brings the two together:
    /// the inviter shows it when it dials.
    pub(crate) async fn finish(
        mut self,
        mesh: &Mesh,
        ledger: &Ledger,
    ) -> Result<JoinOffer, JoinError> {
        let roster = ledger.roster().borrow().clone();
        Self::check_free(&roster)?;
        let accept = FromJoiner::Accept { name: roster.name, admission: self.admission.clone() };
        let FromInviter::Admitted { admission } =
            step(&self.connection, &mut self.stream, &accept).await?
        else {
            return Err(JoinError::CutOff);
        };
        Record::decode(&admission)
            .filter(|record| record.admitted() == Some(roster.id))
            .ok_or(JoinError::CutOff)?;
        self.records.push(admission);
        ledger.add(&self.records)?;
        mesh.paired(&self.connection).await;
        Ok(self.offer)
    }

    /// Joining with members would hand their machines to a mesh that they never agreed to.
    pub(crate) fn check_free(roster: &Roster) -> Result<(), JoinError> {
        match roster {
            Roster { revoked_by: Some(_), .. } => Err(JoinError::Revoked),
            Roster { members, .. } if !members.is_empty() => Err(JoinError::HasMembers),
            _ => Ok(()),
        }
    }

    /// The addresses race only to a handshake, so one attempt spends one try.
    async fn attempt(
        mesh: &Mesh,
        ledger: &Ledger,
        inviter: NodeId,
        addresses: &[SocketAddr],
        code: Code,
    ) -> Result<Self, JoinError> {
        let mut connection = mesh.dial_inviter(inviter, addresses).await?;
        let opened = timeout(STEP_TIMEOUT, connection.open()).await.ok().and_then(Result::ok);
        let mut stream = opened.ok_or_else(|| lost(&connection))?;
        let session_secret = connection.session_secret(SESSION_LABEL);
        let binding = Binding { joiner: ledger.key().id(), inviter, session_secret };
        let (exchange, spake) = Exchange::start(Role::Joiner, code, binding);

        let start = FromJoiner::Start { number: code.number, spake };
        let FromInviter::Challenge { spake, proof } =
            step(&connection, &mut stream, &start).await?
        else {
            return Err(JoinError::CutOff);
        };
        let proofs = exchange.finish(&spake).filter(|proofs| proofs.check(Role::Inviter, &proof));
        let confirm =
            FromJoiner::Confirm { proof: proofs.ok_or(JoinError::WrongCode)?.make(Role::Joiner) };
        connection.trust(&mut stream);
        let FromInviter::Offer { name, mut records } =
            step(&connection, &mut stream, &confirm).await?
        else {
            return Err(JoinError::CutOff);
        };

        let admission = ledger.admission(inviter, &name)?.to_bytes();
        records.insert(0, admission.clone());
        let roster = ledger.preview(&records);
        if roster.revoked_by.is_some() {
            return Err(JoinError::Revoked);
        }
        if !roster.members.contains_key(&inviter) {
            return Err(JoinError::InviterRevoked);
        }
        let offer = JoinOffer { inviter, members: roster.members };
        Ok(Self { offer, connection, stream, records, admission })
    }
}

async fn step(
    connection: &Connection,
    stream: &mut Stream,
    frame: &FromJoiner,
) -> Result<FromInviter, JoinError> {
    let round_trip = async {
        stream.tx.send(frame).await?;
        stream.rx.recv().await
    };
    match timeout(STEP_TIMEOUT, round_trip).await {
        Ok(Ok(FromInviter::Closed)) => Err(JoinError::Closed),
        Ok(Ok(reply)) => Ok(reply),
        _ => Err(lost(connection)),
    }
}

fn lost(connection: &Connection) -> JoinError {
    connection.refusal().map_or(JoinError::CutOff, JoinError::from)
}
