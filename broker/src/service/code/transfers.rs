//! Both ends of a parcel's transfer, for the node to carry over a stream.

use std::{
    collections::HashMap,
    fs::File,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::OwnedMutexGuard;

use crate::{
    Broker, FlightId, Refusal, Site,
    code::{Hold, Offer, Oid, Parcel, RepositoryId, Want, is_passing},
    ledger::Result,
    service::keyed::Keyed,
};

/// How often those who wait hear how far a transfer is.
const TICK: Duration = Duration::from_millis(100);

/// Code that is travelling now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Transfer {
    pub bytes: u64,
    pub total: u64,
}

#[derive(Default)]
pub(in crate::service) struct Transfers {
    meters: Mutex<HashMap<FlightId, Transfer>>,
    /// A link that is being replaced may still be writing the flight's pack.
    flights: Keyed<FlightId, tokio::sync::Mutex<()>>,
    /// Asks that find a depot empty wait for the first, so that the whole tree travels once.
    first_contact: Keyed<RepositoryId, tokio::sync::Mutex<()>>,
}

/// The right to fetch one flight's parcel.
pub struct Fetching {
    broker: Arc<Broker>,
    flight: FlightId,
    parcel: Parcel,
    landmarks: Vec<Oid>,
    /// Held by the one fetch that has found the depot empty.
    first: Option<OwnedMutexGuard<()>>,
    _guards: (OwnedMutexGuard<()>, Hold),
}

/// Shows a transfer's progress for as long as it lives.
pub struct Meter {
    broker: Arc<Broker>,
    flight: FlightId,
    shown_at: Instant,
}

impl Broker {
    pub fn transfer(&self, flight: &FlightId) -> Option<Transfer> {
        self.transfers.meters.lock().get(flight).copied()
    }

    pub fn meter(self: &Arc<Self>, flight: &FlightId) -> Meter {
        Meter { broker: self.clone(), flight: flight.clone(), shown_at: Instant::now() }
    }

    /// `None` if the flight's code is no longer wanted.
    pub async fn fetch(self: &Arc<Self>, id: &FlightId) -> Result<Option<Fetching>> {
        let turn = self.transfers.flights.get(id).lock_owned().await;
        let (parcel, landmarks) = match self.store.read(|records| records.wanted(id))? {
            Some(Some(changes)) => (changes.after, Vec::new()),
            Some(None) => match self.flight(id)?.job.code {
                Some(snapshot) => {
                    self.expect_session(&snapshot.parcel.repository);
                    (snapshot.parcel, snapshot.landmarks)
                }
                None => return Ok(None),
            },
            None => return Ok(None),
        };
        let first = self.transfers.first_contact.get(&parcel.repository).lock_owned().await;
        let first = self.yard().recent(&parcel.repository).is_empty().then_some(first);
        let (broker, flight) = (self.clone(), id.clone());
        Ok(Some(Fetching {
            broker,
            flight,
            parcel,
            landmarks,
            first,
            _guards: (turn, self.yard().hold().await),
        }))
    }

    /// What `peer` gets for its request, and the file that holds the pack.
    pub async fn offer(&self, peer: &Site, want: Want) -> (Offer, Option<File>) {
        let found = self.store.read(|records| {
            let Some(flight) = records.flight(&want.flight)?.filter(|it| it.peer() == peer) else {
                return Ok(None);
            };
            let source = records.tree(&flight.job.session)?.and_then(|tree| tree.source);
            let parcel = match flight.executor.is_here() {
                true => flight.status.changes.map(|changes| changes.after),
                false => flight.job.code.map(|snapshot| snapshot.parcel),
            };
            Ok(parcel.map(|parcel| (parcel, source.map(|source| source.root))))
        });
        let (parcel, source) = match found {
            Ok(Some(found)) => found,
            Ok(None) => return (Offer::Never("it no longer has that flight".into()), None),
            Err(_) => return (Offer::Later, None),
        };
        match self.yard().work(move |yard| yard.offer(&want, &parcel, source.as_deref())).await {
            Ok((offer, pack)) => (offer, Some(pack)),
            Err(refusal) if is_passing(&refusal) => (Offer::Later, None),
            Err(refusal) => (Offer::Never(refusal.message), None),
        }
    }

    /// The receiver has all of the pack that was offered.
    pub async fn delivered(&self, flight: FlightId) {
        let _ = self.yard().work(move |yard| yard.forget_departure(&flight)).await;
    }
}

impl Fetching {
    /// What to ask the other node for. `None` if nothing is missing.
    pub async fn want(&self) -> Result<Option<Want>> {
        let (flight, parcel, landmarks) =
            (self.flight.clone(), self.parcel.clone(), self.landmarks.clone());
        let checkouts =
            if self.first.is_some() { self.broker.checkouts().await } else { Vec::new() };
        self.broker
            .yard()
            .work(move |yard| yard.want(flight, &parcel, &landmarks, &checkouts))
            .await
    }

    /// The file to which the rest of an offered pack is appended.
    pub async fn make_room(&self, tag: u64, length: u64, offset: u64) -> Result<File> {
        let flight = self.flight.clone();
        self.broker.yard().work(move |yard| yard.make_room(&flight, tag, length, offset)).await
    }

    pub async fn unpack(&self) -> Result<()> {
        let (flight, parcel) = (self.flight.clone(), self.parcel.clone());
        self.broker.yard().work(move |yard| yard.unpack(&flight, &parcel)).await
    }

    /// Lets the flight go on, or fail: its code is on disk after this many bytes, or cannot come.
    pub async fn settle(self, arrival: Result<u64>) -> Result<()> {
        let arrival = arrival.map_err(|refusal| Refusal {
            message: format!("the code was not taken: {}", refusal.message),
            ..refusal
        });
        let flight = self.flight.clone();
        self.broker.tidy_soon();
        self.broker.store.write(move |tx| tx.take_parcel(&flight, arrival)).await
    }
}

impl Meter {
    /// A transfer that is over within a tick is never shown.
    pub fn show(&mut self, bytes: u64, total: u64) {
        if self.shown_at.elapsed() >= TICK {
            self.shown_at = Instant::now();
            self.broker
                .transfers
                .meters
                .lock()
                .insert(self.flight.clone(), Transfer { bytes, total });
            self.broker.signals.flights.notify(&self.flight);
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if self.broker.transfers.meters.lock().remove(&self.flight).is_some() {
            self.broker.signals.flights.notify(&self.flight);
        }
    }
}
