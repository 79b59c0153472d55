//! Invites to a channel, and the guests who came by them.
//!
//! Only digests of their secrets are kept. Times are milliseconds since 1970.

use serde::{Deserialize, Serialize};

use crate::secret::{self, Digest};

pub const MAX_USES: u32 = 100;
/// Whoever knows a guest's key can take its place, so it must be past guessing.
const MIN_KEY_BYTES: usize = 16;
const MAX_INVITES: usize = 100;
const STAY_MS: u64 = 30 * 24 * 60 * 60 * 1000;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RoomError {
    #[error("the invite has expired or was revoked")]
    Expired,
    #[error("the invite was used already")]
    Used,
    #[error("participantKey must be a random text of at least {MIN_KEY_BYTES} characters")]
    WeakKey,
    #[error("the credential has expired or was revoked")]
    Unknown,
    #[error("{MAX_INVITES} invites are open or have guests already")]
    Full,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Rooms(Vec<Invite>);

/// It is kept past its expiry for as long as it has guests.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Invite {
    pub id: String,
    token: Digest,
    pub channel: String,
    pub expires_at: u64,
    pub uses_left: u32,
    pub guests: Vec<Guest>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Guest {
    pub id: String,
    /// No other guest of the channel has it.
    pub name: String,
    pub channel: String,
    pub joined_at: u64,
    pub expires_at: u64,
    /// The channel's cursor when it joined.
    pub since: u64,
    key: Digest,
    token: Digest,
}

impl Rooms {
    /// Gives the invite and its token.
    pub fn invite(
        &mut self,
        channel: String,
        uses: u32,
        expires_at: u64,
    ) -> Result<(Invite, String), RoomError> {
        if self.0.len() >= MAX_INVITES {
            return Err(RoomError::Full);
        }
        let (id, secret, uses_left) = (secret::id(), secret::token(), uses.min(MAX_USES));
        let token = Digest::of(&secret);
        let invite = Invite { id, token, channel, expires_at, uses_left, guests: Vec::new() };
        self.0.push(invite.clone());
        Ok((invite, secret))
    }

    pub fn open_invite(&self, token: &str, now: u64) -> Result<&Invite, RoomError> {
        Ok(&self.0[self.position(token, now)?])
    }

    /// Gives the guest and its credential. The same `key` again spends no use: it gives the same
    /// guest a new credential.
    pub fn join(
        &mut self,
        token: &str,
        (key, name): (&str, &str),
        since: u64,
        now: u64,
    ) -> Result<(Guest, String), RoomError> {
        let at = self.position(token, now)?;
        if key.len() < MIN_KEY_BYTES {
            return Err(RoomError::WeakKey);
        }
        let (key, secret, name) = (Digest::of(key), secret::token(), self.free_name(at, name));
        let (invite, token) = (&mut self.0[at], Digest::of(&secret));
        if let Some(guest) = invite.guests.iter_mut().find(|guest| guest.key == key) {
            guest.token = token;
            return Ok((guest.clone(), secret));
        }
        invite.uses_left = invite.uses_left.checked_sub(1).ok_or(RoomError::Used)?;
        let (id, channel, expires_at) = (secret::id(), invite.channel.clone(), now + STAY_MS);
        let guest = Guest { id, name, channel, joined_at: now, expires_at, since, key, token };
        invite.guests.push(guest.clone());
        Ok((guest, secret))
    }

    pub fn holder(&self, credential: &str, now: u64) -> Result<&Guest, RoomError> {
        let token = Digest::of(credential);
        let found = self.guests().find(|guest| guest.token == token && guest.expires_at > now);
        found.ok_or(RoomError::Unknown)
    }

    pub fn invites(&self) -> &[Invite] {
        &self.0
    }

    pub fn guests(&self) -> impl Iterator<Item = &Guest> {
        self.0.iter().flat_map(|invite| &invite.guests)
    }

    /// An invite takes its guests with it.
    pub fn revoke(&mut self, ids: &[String]) {
        self.0.retain(|invite| !ids.contains(&invite.id));
        self.0.iter_mut().for_each(|invite| invite.guests.retain(|guest| !ids.contains(&guest.id)));
    }

    pub fn tidy(&mut self, now: u64) {
        self.0.retain_mut(|invite| {
            invite.guests.retain(|guest| guest.expires_at > now);
            invite.expires_at > now && invite.uses_left > 0 || !invite.guests.is_empty()
        });
    }

    pub fn next_expiry(&self) -> Option<u64> {
        let unused = self.0.iter().filter(|invite| invite.guests.is_empty());
        unused.map(|invite| invite.expires_at).chain(self.guests().map(|g| g.expires_at)).min()
    }

    fn position(&self, token: &str, now: u64) -> Result<usize, RoomError> {
        let token = Digest::of(token);
        let found = self.0.iter().position(|open| open.token == token && open.expires_at > now);
        found.ok_or(RoomError::Expired)
    }

    fn free_name(&self, invite: usize, wanted: &str) -> String {
        let others = self.guests().filter(|guest| guest.channel == self.0[invite].channel);
        let taken: std::collections::HashSet<_> = others.map(|g| g.name.to_lowercase()).collect();
        let numbered = (2..).map(|number| format!("{wanted}-{number}"));
        let mut names = [wanted.to_owned()].into_iter().chain(numbered);
        names.find(|name| !taken.contains(&name.to_lowercase())).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_guest_outlasts_its_invite_and_then_expires_too() {
        let mut rooms = Rooms::default();
        let (_, token) = rooms.invite("design".into(), 1, 100).unwrap();
        let (_, credential) = rooms.join(&token, (&"k".repeat(16), "guest:ada"), 0, 99).unwrap();
        rooms.tidy(100);
        assert_eq!(rooms.open_invite(&token, 100).err(), Some(RoomError::Expired));
        assert!(rooms.holder(&credential, 98 + STAY_MS).is_ok());
        assert_eq!(rooms.next_expiry(), Some(99 + STAY_MS));
        assert_eq!(rooms.holder(&credential, 99 + STAY_MS).err(), Some(RoomError::Unknown));
        rooms.tidy(99 + STAY_MS);
        assert!(rooms.invites().is_empty());
    }
}
