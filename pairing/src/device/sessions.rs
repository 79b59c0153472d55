//! Signing in. Challenges and sessions are short-lived and never reach the disk.

use std::collections::HashMap;

use super::{Device, DeviceError};
use crate::secret::{self, Digest};

pub const SESSION_MS: u64 = 15 * 60 * 1000;
const CHALLENGE_MS: u64 = 60 * 1000;
/// Of each kind. Every tab signs in for itself.
const MAX_PER_DEVICE: usize = 32;

#[derive(Default)]
pub struct Sessions {
    challenges: Slips,
    sessions: Slips,
}

/// Secrets that were handed out, with the device that got each and its expiry.
#[derive(Default)]
struct Slips(HashMap<Digest, (Device, u64)>);

impl Sessions {
    pub fn challenge(&mut self, device: &Device, now: u64) -> String {
        self.challenges.issue(device, now, CHALLENGE_MS)
    }

    /// Gives a session's token. A challenge is good for one try.
    pub fn sign_in(
        &mut self,
        device: &Device,
        origin: &str,
        (challenge, signature): (&str, &str),
        now: u64,
    ) -> Result<String, DeviceError> {
        let issued = self.challenges.0.remove(&Digest::of(challenge));
        let is_fresh = issued.is_some_and(|(owner, end)| owner == *device && end > now);
        let text = format!("scout-sign-in\n{origin}\n{challenge}");
        match is_fresh && device.key.signed(&text, signature) {
            true => Ok(self.sessions.issue(device, now, SESSION_MS)),
            false => Err(DeviceError::BadSignature),
        }
    }

    /// The device as it was when it signed in, and when the session ends.
    pub fn holder(&self, token: &str, now: u64) -> Option<(Device, u64)> {
        self.sessions.0.get(&Digest::of(token)).filter(|(_, end)| *end > now).cloned()
    }
}

impl Slips {
    fn issue(&mut self, device: &Device, now: u64, life: u64) -> String {
        self.0.retain(|_, (_, end)| *end > now);
        let own = || self.0.iter().filter(|(_, (owner, _))| owner.id == device.id);
        if own().count() >= MAX_PER_DEVICE
            && let Some(oldest) = own().min_by_key(|(_, (_, end))| *end).map(|(key, _)| key.clone())
        {
            self.0.remove(&oldest);
        }
        let token = secret::token();
        self.0.insert(Digest::of(&token), (device.clone(), now + life));
        token
    }
}
