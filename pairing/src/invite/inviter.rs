//! The inviter's side of pairing.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use scout_mesh::{Authority, Connection, Mesh, Stream, epoch_ms};
use tokio::{
    sync::mpsc,
    task::AbortHandle,
    time::{sleep, timeout},
};

use super::{
    LongInvite,
    code::Code,
    exchange::{Binding, Exchange, FromInviter, FromJoiner, Role, SESSION_LABEL, STEP_TIMEOUT},
    open::{LIFETIME, OpenInvites},
};
use crate::trust::{Ledger, Record};

/// Strangers who have not yet proved the code. Past this the oldest is dropped.
const MAX_UNPROVEN: usize = 32;

pub struct Invitation {
    pub code: String,
    pub invite: String,
    /// Epoch milliseconds.
    pub expires_at: u64,
}

pub(crate) struct Inviter {
    pub(crate) mesh: Mesh,
    ledger: Arc<Ledger>,
    invites: Mutex<OpenInvites>,
}

impl Inviter {
    /// Serves `joiners` until the mesh closes.
    pub(crate) fn start(
        mesh: Mesh,
        mut joiners: mpsc::Receiver<Connection>,
        ledger: Arc<Ledger>,
    ) -> Arc<Self> {
        let inviter = Arc::new(Self { mesh, ledger, invites: Mutex::default() });
        let weak = Arc::downgrade(&inviter);
        tokio::spawn(async move {
            let mut unproven = VecDeque::<AbortHandle>::new();
            while let Some(connection) = joiners.recv().await
                && let Some(inviter) = weak.upgrade()
            {
                unproven.retain(|task| !task.is_finished());
                if unproven.len() >= MAX_UNPROVEN
                    && let Some(oldest) = unproven.pop_front()
                {
                    oldest.abort();
                }
                let challenge = timeout(STEP_TIMEOUT, inviter.challenge(connection));
                unproven.push_back(tokio::spawn(challenge).abort_handle());
            }
        });
        inviter
    }

    pub(crate) fn invite(self: &Arc<Self>) -> Invitation {
        let now = epoch_ms();
        let nearby =
            self.mesh.nearby().into_iter().flat_map(|neighbour| neighbour.invites).collect();
        let code = self.update(|invites| invites.open(nearby, now));
        let weak = Arc::downgrade(self);
        tokio::spawn(async move {
            sleep(LIFETIME + STEP_TIMEOUT).await;
            weak.upgrade().inspect(|inviter| inviter.update(|_| ()));
        });
        let long =
            LongInvite { inviter: self.ledger.key().id(), code, addresses: self.mesh.addresses() };
        let expires_at = now + LIFETIME.as_millis() as u64;
        Invitation { code: code.to_string(), invite: long.to_string(), expires_at }
    }

    pub(super) fn numbers(&self) -> Vec<u16> {
        self.invites.lock().numbers(epoch_ms())
    }

    /// An invite made before this node joined a mesh would now let someone into that mesh.
    pub(crate) fn withdraw_invites(&self) {
        self.update(|invites| *invites = OpenInvites::default());
    }

    async fn challenge(self: Arc<Self>, mut connection: Connection) -> Option<()> {
        let mut stream = connection.accept().await.ok()?;
        let FromJoiner::Start { number, spake } = stream.rx.recv().await.ok()? else { return None };
        let Some(code) = self.update(|invites| invites.spend_try(number, epoch_ms())) else {
            return say_last(stream, &FromInviter::Closed).await;
        };
        let binding = Binding {
            joiner: connection.peer(),
            inviter: self.ledger.key().id(),
            session_secret: connection.session_secret(SESSION_LABEL),
        };
        let (exchange, reply) = Exchange::start(Role::Inviter, code, binding);
        let proofs = exchange.finish(&spake)?;
        let challenge = FromInviter::Challenge { spake: reply, proof: proofs.make(Role::Inviter) };
        stream.tx.send(&challenge).await.ok()?;
        match stream.rx.recv().await {
            Ok(FromJoiner::Confirm { proof }) if proofs.check(Role::Joiner, &proof) => {
                self.update(|invites| invites.refund_try(code));
                connection.trust(&mut stream);
                tokio::spawn(timeout(LIFETIME, self.admit(connection, stream, code)));
            }
            _ => tracing::warn!(from = %connection.address(), number, "a wrong code was tried"),
        }
        Some(())
    }

    /// Waits while the person at the joiner decides.
    async fn admit(
        self: Arc<Self>,
        connection: Connection,
        mut stream: Stream,
        code: Code,
    ) -> Option<()> {
        let (joiner, roster) = (connection.peer(), self.ledger.roster().borrow().clone());
        let offer = FromInviter::Offer { name: roster.name, records: self.ledger.records_after(0) };
        stream.tx.send(&offer).await.ok()?;
        let FromJoiner::Accept { name, admission: theirs } = stream.rx.recv().await.ok()? else {
            return None;
        };
        Record::decode(&theirs).filter(|record| {
            record.signer == joiner && record.admitted() == Some(roster.id) && record.is_genuine()
        })?;
        let ours = self.ledger.admission(joiner, &name).ok()?.to_bytes();
        let both = vec![ours.clone(), theirs];
        if !self.ledger.preview(&both).members.contains_key(&joiner)
            || !self.update(|invites| invites.redeem(code, epoch_ms()))
        {
            return say_last(stream, &FromInviter::Closed).await;
        }
        self.ledger.add(&both).inspect_err(|error| tracing::error!(%error, "cannot pair")).ok()?;
        tracing::info!(peer = ?joiner, name, "paired");
        self.mesh.paired(&connection).await;
        say_last(stream, &FromInviter::Admitted { admission: ours }).await
    }

    /// Changes the invites and advertises those still open.
    fn update<T>(&self, change: impl FnOnce(&mut OpenInvites) -> T) -> T {
        let mut invites = self.invites.lock();
        let result = change(&mut invites);
        self.mesh.set_invites(invites.numbers(epoch_ms()));
        result
    }
}

/// Dropping the connection at once would discard the frame.
async fn say_last(mut stream: Stream, frame: &FromInviter) -> Option<()> {
    stream.tx.send(frame).await.ok()?;
    stream.tx.finish().await;
    Some(())
}
