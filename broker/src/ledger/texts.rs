//! Prompts and answers, and the resumable transfer of long ones.

use rusqlite::params;

use super::{Contact, Records, Result, Tx, records::record};
use crate::{
    FlightId, Refusal, Site,
    flight::{Flight, Stage},
    wire::{Fetch, MAX_INLINE_BYTES, Part, Text},
};

/// A broken transfer repeats at most this much, and each piece costs the receiver one sync.
const PIECE_BYTES: usize = if cfg!(test) { 128 } else { 1 << 20 };

impl Records<'_> {
    /// Empty where there is none.
    pub fn text(&self, flight: &FlightId, part: Part) -> Result<String> {
        let mut text = Vec::with_capacity(self.text_length(flight, part)? as usize);
        let sql = "SELECT bytes FROM texts WHERE flight = ? AND part = ? ORDER BY start";
        self.rows(sql, params![flight, part as u8], |row| {
            text.extend_from_slice(row.get_ref(0)?.as_blob()?);
            Ok(())
        })?;
        String::from_utf8(text).map_err(|error| rusqlite::Error::from(error.utf8_error()).into())
    }

    pub fn text_length(&self, flight: &FlightId, part: Part) -> Result<u64> {
        let sql = "SELECT start + length(bytes) FROM texts WHERE flight = ? AND part = ?
                   ORDER BY start DESC LIMIT 1";
        Ok(self.row(sql, params![flight, part as u8], |row| row.get(0))?.unwrap_or(0))
    }

    /// The piece that `peer` asks for. Empty past the end, or if the flight is not that peer's.
    pub fn piece(&self, peer: &Site, fetch: &Fetch) -> Result<Vec<u8>> {
        let sql = "SELECT bytes FROM texts JOIN flights ON id = flight
                   WHERE flight = ? AND part = ? AND start = ? AND peer = ?";
        let params = params![fetch.flight, fetch.part as u8, fetch.offset, peer];
        Ok(self.row(sql, params, |row| row.get(0))?.unwrap_or_default())
    }

    /// The oldest text that is still to come from `peer`.
    pub fn next_fetch(&self, peer: &Site) -> Result<Option<Fetch>> {
        let sql = "SELECT record FROM flights INDEXED BY flights_by_stage
                   WHERE stage IN (?, ?) AND peer = ? ORDER BY n LIMIT 1";
        let params = params![Stage::AwaitingAnswer as u8, Stage::AwaitingPrompt as u8, peer];
        match self.row::<Flight>(sql, params, record)? {
            Some(flight) => Ok(self.rest_of(&flight)?.map(|(fetch, _)| fetch)),
            None => Ok(None),
        }
    }

    /// What is still to be fetched for a flight, and the whole length of that text.
    fn rest_of(&self, flight: &Flight) -> Result<Option<(Fetch, u64)>> {
        let Some(incoming) = &flight.incoming else { return Ok(None) };
        let part = if flight.executor.is_here() { Part::Prompt } else { Part::Answer };
        let offset = self.text_length(&flight.id, part)?;
        Ok(Some((Fetch { flight: flight.id.clone(), part, offset }, incoming.length)))
    }

    pub(super) fn outgoing_text(&self, flight: &FlightId, part: Part) -> Result<Text> {
        match self.text_length(flight, part)? {
            length if length > MAX_INLINE_BYTES as u64 => Ok(Text::Apart(length)),
            _ => self.text(flight, part).map(Text::Inline),
        }
    }
}

impl Tx<'_> {
    /// Stores a fetched piece. The last one lets its flight go on.
    pub fn take_piece(&mut self, contact: &Contact, fetch: &Fetch, bytes: &[u8]) -> Result<()> {
        self.check_met(contact)?;
        let flight = self.known_flight(&fetch.flight)?;
        let length = match self.rest_of(&flight)? {
            Some((wanted, length)) if wanted == *fetch => length,
            _ => return Ok(()),
        };
        let end = fetch.offset + bytes.len() as u64;
        if bytes.is_empty() || end > length {
            let why = "the other node no longer has the text that it announced";
            return self.give_up(flight, &Refusal::new("text_lost", why));
        }
        self.add_piece(&fetch.flight, fetch.part, fetch.offset, bytes)?;
        match fetch.part {
            _ if end < length => Ok(()),
            Part::Prompt => self.await_code(flight),
            Part::Answer => self.take_answer(flight),
        }
    }

    pub(super) fn save_text(&mut self, flight: &FlightId, part: Part, text: &str) -> Result<()> {
        for (index, piece) in text.as_bytes().chunks(PIECE_BYTES).enumerate() {
            self.add_piece(flight, part, (index * PIECE_BYTES) as u64, piece)?;
        }
        Ok(())
    }

    /// Half a text must never pass for the whole.
    pub(super) fn drop_incoming(&mut self, flight: &mut Flight) -> Result<()> {
        if let Some((fetch, _)) = self.rest_of(flight)? {
            let sql = "DELETE FROM texts WHERE flight = ? AND part = ?";
            self.run(sql, params![flight.id, fetch.part as u8])?;
        }
        flight.incoming = None;
        Ok(())
    }

    fn add_piece(&mut self, flight: &FlightId, part: Part, start: u64, bytes: &[u8]) -> Result<()> {
        self.run(
            "INSERT INTO texts VALUES (?, ?, ?, ?)",
            params![flight, part as u8, start, bytes],
        )?;
        Ok(())
    }
}
