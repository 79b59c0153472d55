//! Connections that lose, repeat and reorder, and that linger after a newer one has replaced them.

use std::sync::Arc;

use super::world::{World, site};
use crate::{
    FlightId,
    ledger::{Contact, Meeting},
    wire::{Batch, Fetch, Hello, Lane},
};

/// One side of a connection. Its other side is at the index with the lowest bit flipped.
pub(super) struct End {
    pub host: usize,
    pub peer: usize,
    pub phase: Phase,
}

#[derive(Clone)]
pub(super) enum Phase {
    Fresh,
    Greeted(Arc<Contact>),
    Agreed(Arc<Contact>, u64),
    /// With the last entry that it sent.
    Open(Arc<Contact>, u64),
    Closed,
}

#[derive(Clone)]
pub(super) enum Packet {
    Hello(Hello),
    Agreed,
    Batch(Batch),
    Ack(u64),
    Fetch(Fetch),
    Piece(Fetch, Vec<u8>),
    Want(FlightId),
    Parcel(FlightId),
}

impl World {
    pub(super) fn connect(&mut self, a: usize, b: usize) {
        self.ends.push(End { host: a, peer: b, phase: Phase::Fresh });
        self.ends.push(End { host: b, peer: a, phase: Phase::Fresh });
    }

    pub(super) fn is_linked(&self, a: usize, b: usize) -> bool {
        let newest = self.ends.iter().rposition(|end| (end.host, end.peer) == (a, b));
        let alive = |index: usize| match &self.ends[index].phase {
            Phase::Closed => false,
            Phase::Open(contact, _) => contact.is_met(),
            _ => true,
        };
        newest.is_some_and(|index| alive(index) && alive(index ^ 1))
    }

    /// Lets one end say what it has to say. Returns whether it had anything.
    pub(super) fn speak(&mut self, index: usize) -> bool {
        let End { host, peer, phase } = &self.ends[index];
        let (host, peer) = (*host, site(*peer));
        match phase.clone() {
            Phase::Fresh => {
                if let Some(Ok((contact, hello))) = self.commit(host, |tx| tx.greet(&peer)) {
                    self.ends[index].phase = Phase::Greeted(contact);
                    self.packets.push((index ^ 1, Packet::Hello(hello)));
                }
                true
            }
            Phase::Open(contact, after) if contact.is_met() => {
                let (records, now) = (self.hosts[host].records(), self.now + self.hosts[host].skew);
                let batch = records.batch(&peer, Lane::Work, after, now).unwrap();
                let fetch = records.next_fetch(&peer).unwrap();
                let wanted = records.wanted_from(&peer, 2).unwrap();
                let spoke = batch.is_some() || fetch.is_some() || !wanted.is_empty();
                if let Some(batch) = batch {
                    self.ends[index].phase =
                        Phase::Open(contact, batch.envelopes.last().unwrap().seq);
                    self.packets.push((index ^ 1, Packet::Batch(batch)));
                }
                self.packets.extend(fetch.map(|fetch| (index ^ 1, Packet::Fetch(fetch))));
                self.packets.extend(wanted.into_iter().map(|id| (index ^ 1, Packet::Want(id))));
                spoke
            }
            _ => false,
        }
    }

    pub(super) fn deliver(&mut self, index: usize, packet: Packet) {
        if matches!(self.ends[index].phase, Phase::Fresh) {
            self.speak(index);
        }
        let End { host, peer, phase } = &self.ends[index];
        let (host, peer) = (*host, site(*peer));
        let reply = match (phase.clone(), packet) {
            (Phase::Greeted(contact), Packet::Hello(hello)) => {
                match self.commit(host, |tx| tx.meet(&contact, &hello)) {
                    Some(Ok(Meeting::Agreed([resume, _]))) => {
                        self.ends[index].phase = Phase::Agreed(contact, resume);
                        Ok(Some(Packet::Agreed))
                    }
                    _ => Err(()),
                }
            }
            (Phase::Agreed(contact, resume), Packet::Agreed) => {
                self.ends[index].phase = Phase::Open(contact, resume);
                Ok(None)
            }
            (Phase::Open(contact, _), Packet::Batch(batch)) => {
                let through =
                    self.commit(host, |tx| tx.receive(&contact, Lane::Work, batch, |_| true));
                through.and_then(Result::ok).map(|through| Some(Packet::Ack(through))).ok_or(())
            }
            (Phase::Open(contact, _), Packet::Ack(through)) => {
                self.commit(host, |tx| tx.acknowledge(&contact, Lane::Work, through));
                Ok(None)
            }
            (Phase::Open(..), Packet::Fetch(fetch)) => {
                let piece = self.hosts[host].records().piece(&peer, &fetch).unwrap();
                Ok(Some(Packet::Piece(fetch, piece)))
            }
            (Phase::Open(contact, _), Packet::Piece(fetch, piece)) => {
                self.commit(host, |tx| tx.take_piece(&contact, &fetch, &piece));
                Ok(None)
            }
            (Phase::Open(..), Packet::Want(flight)) => Ok(Some(Packet::Parcel(flight))),
            (Phase::Open(..), Packet::Parcel(flight)) => {
                self.take_code(host, flight);
                Ok(None)
            }
            (Phase::Open(..), Packet::Hello(_) | Packet::Agreed) => Ok(None),
            _ => Err(()),
        };
        match reply {
            Ok(reply) => self.packets.extend(reply.map(|packet| (index ^ 1, packet))),
            Err(()) => self.ends[index].phase = Phase::Closed,
        }
    }
}
