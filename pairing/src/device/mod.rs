//! Phones and browsers: how one is paired with this node's gateway, and how it signs in.
//!
//! Nothing here owns a socket, a file or a clock. Times are milliseconds since 1970.

mod record;
mod sessions;

use data_encoding::BASE64URL_NOPAD;
pub use record::{Device, Door};
use record::{PublicKey, Record};
use ring::hmac;
use scout_mesh::{NodeId, NodeKey, random};
use serde::{Deserialize, Serialize};
pub use sessions::{SESSION_MS, Sessions};

use crate::secret;

/// For the link, and then again for the confirmation.
const OFFER_MS: u64 = 5 * 60 * 1000;
/// Time for a device that is between two polls to hear that it was denied.
const DENIAL_KEPT_MS: u64 = 5_000;
/// Whoever binds the loopback port after us can use the browser's key, so it must not last.
const LOCAL_MS: u64 = 7 * 24 * 60 * 60 * 1000;
const MAX_OFFERS: usize = 32;
const MAX_DEVICES: usize = 256;
const MAX_NAME_CHARS: usize = 48;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum DeviceError {
    #[error("the link has expired or was used already")]
    Expired,
    #[error("the pairing was denied on the host")]
    Denied,
    #[error("this device is not paired here, or was revoked")]
    Revoked,
    #[error("the key must be an uncompressed P-256 point in base64url")]
    BadKey,
    #[error("the signature is wrong, or its challenge was used or has lapsed")]
    BadSignature,
    #[error("{MAX_DEVICES} devices are paired already")]
    Full,
}

/// The paired devices, and the pairings under way.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Devices {
    offers: Vec<Offer>,
    records: Vec<Record>,
}

/// One link, from when it is made until it expires.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    pub id: String,
    pub secret: String,
    pub door: Door,
    /// What a plain yes grants.
    pub control: bool,
    /// The device can tell this gateway from an impostor.
    pub verified: bool,
    pub expires_at: u64,
    pub claim: Option<Claim>,
}

/// The device that proved an offer's secret.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub device: Device,
    /// Six digits that both screens show.
    pub code: String,
    pub address: String,
    pub approved: Option<bool>,
}

/// What a device sends to claim an offer.
#[derive(Deserialize)]
pub struct Proof {
    pub key: String,
    pub name: String,
    pub proof: String,
}

impl Devices {
    pub fn offer(&mut self, door: Door, control: bool, verified: bool, now: u64) -> Offer {
        if self.offers.len() == MAX_OFFERS {
            self.offers.remove(0);
        }
        let (id, secret, expires_at) = (secret::id(), secret::token(), now + OFFER_MS);
        let offer = Offer { id, secret, door, control, verified, expires_at, claim: None };
        self.offers.push(offer.clone());
        offer
    }

    /// Uses up the offer whose secret made the proof. The same key may repeat the call. Only
    /// the user's own browser needs no confirmation.
    pub fn claim(
        &mut self,
        Proof { key, name, proof }: &Proof,
        (door, origin, address): (Door, &str, String),
        signer: &NodeKey,
        now: u64,
    ) -> Result<Claim, DeviceError> {
        let text = format!("scout-pair\n{origin}\n{key}\n{name}");
        let key = PublicKey::parse(key)?;
        let proof = BASE64URL_NOPAD.decode(proof.as_bytes()).unwrap_or_default();
        let mut open = self.offers.iter_mut().filter(|o| o.door == door && o.expires_at > now);
        let proved = open.find(|offer| {
            let secret = hmac::Key::new(hmac::HMAC_SHA256, offer.secret.as_bytes());
            hmac::verify(&secret, text.as_bytes(), &proof).is_ok()
        });
        let offer = proved.ok_or(DeviceError::Expired)?;
        if let Some(claim) = &offer.claim {
            return (claim.device.key == key).then(|| claim.clone()).ok_or(DeviceError::Expired);
        }
        let (name, control) = (printable(name), offer.control);
        let expires_at = (door == Door::Local).then_some(now + LOCAL_MS);
        let device = Device { id: key.id(), key, name, door, control, paired_at: now, expires_at };
        let digits = u64::from_le_bytes(random()) % 1_000_000;
        let code = format!("{:03}-{:03}", digits / 1000, digits % 1000);
        let claim = Claim { device, code, address, approved: None };
        (offer.claim, offer.expires_at) = (Some(claim.clone()), now + OFFER_MS);
        if door != Door::Local {
            return Ok(claim);
        }
        let id = offer.id.clone();
        self.settle(&id, Some(control), signer, now)
    }

    /// Approves a waiting claim, with or without control, or denies it for `None`.
    pub fn settle(
        &mut self,
        offer: &str,
        control: Option<bool>,
        signer: &NodeKey,
        now: u64,
    ) -> Result<Claim, DeviceError> {
        let open = self.offers.iter_mut().find(|open| open.id == offer && open.expires_at > now);
        let Some(Offer { claim: Some(claim @ Claim { approved: None, .. }), expires_at, .. }) =
            open
        else {
            return Err(DeviceError::Expired);
        };
        match control {
            Some(control) => {
                self.records.retain(|record| record.device.id != claim.device.id);
                if self.records.len() >= MAX_DEVICES {
                    return Err(DeviceError::Full);
                }
                claim.device.control = control;
                self.records.push(Record::sign(signer, claim.device.clone()));
            }
            None => *expires_at = now + DENIAL_KEPT_MS,
        }
        claim.approved = Some(control.is_some());
        Ok(claim.clone())
    }

    /// Whether the device's newest claim was approved, or `false` while it waits.
    pub fn outcome(&self, device: &str, now: u64) -> Result<bool, DeviceError> {
        let claims = self.offers(now).filter_map(|offer| offer.claim.as_ref());
        match claims.filter(|claim| claim.device.id == device).last().map(|claim| claim.approved) {
            Some(Some(false)) => Err(DeviceError::Denied),
            Some(approved) => Ok(approved.is_some()),
            None => Err(DeviceError::Expired),
        }
    }

    pub fn offers(&self, now: u64) -> impl Iterator<Item = &Offer> {
        self.offers.iter().filter(move |offer| offer.expires_at > now)
    }

    pub fn paired(&self, now: u64) -> impl Iterator<Item = &Device> {
        let devices = self.records.iter().map(|record| &record.device);
        devices.filter(move |device| device.expires_at.is_none_or(|end| end > now))
    }

    pub fn find(&self, id: &str, door: Door, now: u64) -> Result<&Device, DeviceError> {
        let found = self.paired(now).find(|device| device.id == id && device.door == door);
        found.ok_or(DeviceError::Revoked)
    }

    /// Takes back the links that `gone` picks, with any claim on them.
    pub fn withdraw(&mut self, gone: impl Fn(&Offer) -> bool) {
        self.offers.retain(|offer| !gone(offer));
    }

    pub fn revoke(&mut self, gone: impl Fn(&Device) -> bool) {
        self.records.retain(|record| !gone(&record.device));
        self.withdraw(|offer| offer.claim.as_ref().is_some_and(|claim| gone(&claim.device)));
    }

    /// Whether anybody may still come through this door.
    pub fn expects(&self, door: Door, now: u64) -> bool {
        self.offers(now).any(|offer| offer.door == door) || self.paired(now).any(|d| d.door == door)
    }

    /// Drops what has expired, and the records that `node` did not sign.
    pub fn tidy(&mut self, node: NodeId, now: u64) {
        self.withdraw(|offer| offer.expires_at <= now);
        self.records.retain(|record| record.holds(node, now));
    }

    pub fn next_expiry(&self) -> Option<u64> {
        let records = self.records.iter().filter_map(|record| record.device.expires_at);
        self.offers.iter().map(|offer| offer.expires_at).chain(records).min()
    }
}

/// A device names itself, and the name is shown beside what the user is asked to confirm.
fn printable(name: &str) -> String {
    let words = name.split(|c: char| !c.is_alphanumeric() && !"'’-".contains(c));
    let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    if name.is_empty() { "device".into() } else { name.chars().take(MAX_NAME_CHARS).collect() }
}

#[cfg(test)]
mod tests;
