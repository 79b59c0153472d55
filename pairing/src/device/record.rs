//! A device's trust record. It never leaves the node that signed it.

use data_encoding::{BASE64URL_NOPAD, HEXLOWER};
use ring::{
    digest::{SHA256, digest},
    signature::{ECDSA_P256_SHA256_FIXED, UnparsedPublicKey},
};
use scout_mesh::{NodeId, NodeKey, Signature};
use serde::{Deserialize, Serialize};

use super::DeviceError;

const PURPOSE: &str = "scout device record 1";

/// The way by which a device was paired, which is the only one that admits it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Door {
    /// The user's own browser, on loopback.
    Local,
    /// The user's reverse proxy.
    Proxy,
    /// The gateway's HTTPS port.
    Network,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Device {
    pub id: String,
    pub(super) key: PublicKey,
    pub name: String,
    pub door: Door,
    pub control: bool,
    pub paired_at: u64,
    pub expires_at: Option<u64>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) device: Device,
    signature: Signature,
}

/// P-256, which every browser can keep without letting a script read it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct PublicKey(Vec<u8>);

impl Record {
    pub(super) fn sign(signer: &NodeKey, device: Device) -> Self {
        Self { signature: signer.sign(PURPOSE, &signed_bytes(&device)), device }
    }

    pub(super) fn holds(&self, node: NodeId, now: u64) -> bool {
        self.device.expires_at.is_none_or(|end| end > now)
            && node.signed(PURPOSE, &signed_bytes(&self.device), &self.signature)
    }
}

impl PublicKey {
    pub(super) fn parse(text: &str) -> Result<Self, DeviceError> {
        let point = BASE64URL_NOPAD.decode(text.as_bytes()).ok();
        point.filter(|p| p.len() == 65 && p[0] == 4).map(Self).ok_or(DeviceError::BadKey)
    }

    pub(super) fn id(&self) -> String {
        HEXLOWER.encode(&digest(&SHA256, &self.0).as_ref()[..16])
    }

    pub(super) fn signed(&self, text: &str, signature: &str) -> bool {
        let key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, &self.0);
        let signature = BASE64URL_NOPAD.decode(signature.as_bytes());
        signature.is_ok_and(|signature| key.verify(text.as_bytes(), &signature).is_ok())
    }
}

fn signed_bytes(device: &Device) -> Vec<u8> {
    postcard::to_stdvec(device).expect("a device is plain data")
}
