//! Ed25519 keys. A node's public key is its identity.

use std::{fmt, str::FromStr};

use data_encoding::HEXLOWER;
use ed25519_dalek::{Signer, SigningKey, VerifyingKey};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A node's public key: 64 hex digits in text, 32 bytes on the wire.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId([u8; 32]);

impl NodeId {
    pub const fn from_bytes(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }

    pub const fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// Enough of the id for a person to tell nodes apart.
    pub fn short(&self) -> String {
        HEXLOWER.encode(&self.0[..6])
    }

    /// Whether this key signed `message` for `purpose`.
    pub fn signed(&self, purpose: &str, message: &[u8], signature: &Signature) -> bool {
        let signature = ed25519_dalek::Signature::from_components(signature.0, signature.1);
        VerifyingKey::from_bytes(&self.0)
            .and_then(|key| key.verify_strict(&with_purpose(purpose, message), &signature))
            .is_ok()
    }

    /// Anyone can sign for a key of small order, so it identifies nobody.
    pub(crate) fn is_weak(&self) -> bool {
        VerifyingKey::from_bytes(&self.0).map_or(true, |key| key.is_weak())
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&HEXLOWER.encode(&self.0))
    }
}

impl fmt::Debug for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.short())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("a node id is 64 lower-case hex digits")]
pub struct InvalidNodeId;

impl FromStr for NodeId {
    type Err = InvalidNodeId;

    fn from_str(text: &str) -> Result<Self, InvalidNodeId> {
        let bytes = HEXLOWER.decode(text.as_bytes()).map_err(|_| InvalidNodeId)?;
        bytes.try_into().map(Self).map_err(|_| InvalidNodeId)
    }
}

impl Serialize for NodeId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            serializer.collect_str(self)
        } else {
            self.0.serialize(serializer)
        }
    }
}

impl<'de> Deserialize<'de> for NodeId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
        } else {
            Deserialize::deserialize(deserializer).map(Self)
        }
    }
}

/// A node's private key.
#[derive(Clone)]
pub struct NodeKey(SigningKey);

impl NodeKey {
    pub fn generate() -> Self {
        Self::from_seed(crate::random())
    }

    pub fn from_seed(seed: [u8; 32]) -> Self {
        Self(SigningKey::from_bytes(&seed))
    }

    pub fn seed(&self) -> &[u8; 32] {
        self.0.as_bytes()
    }

    pub fn id(&self) -> NodeId {
        NodeId(self.0.verifying_key().to_bytes())
    }

    /// The purpose is signed too, so a signature made for one use is worthless for another.
    pub fn sign(&self, purpose: &str, message: &[u8]) -> Signature {
        let signature = self.0.sign(&with_purpose(purpose, message));
        Signature(*signature.r_bytes(), *signature.s_bytes())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature([u8; 32], [u8; 32]);

fn with_purpose(purpose: &str, message: &[u8]) -> Vec<u8> {
    [purpose.as_bytes(), &[0], message].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_holds_for_one_key_purpose_and_message() {
        let key = NodeKey::from_seed([1; 32]);
        let signature = key.sign("a", b"bc");
        assert!(key.id().signed("a", b"bc", &signature));
        assert!(!key.id().signed("ab", b"c", &signature));
        assert!(!key.id().signed("a", b"bd", &signature));
        assert!(!NodeKey::from_seed([2; 32]).id().signed("a", b"bc", &signature));
    }

    #[test]
    fn an_id_is_hex_in_json_and_raw_on_the_wire() {
        let id = NodeId([0xab; 32]);
        let json = serde_json::to_string(&id).unwrap();
        assert_eq!(json, format!("\"{}\"", "ab".repeat(32)));
        assert_eq!(serde_json::from_str::<NodeId>(&json).unwrap(), id);
        assert_eq!(postcard::to_stdvec(&id).unwrap(), [0xab; 32]);
        assert!("abab".parse::<NodeId>().is_err());
    }

    #[test]
    fn small_order_keys_are_weak() {
        assert!(NodeId([0; 32]).is_weak());
        assert!(!NodeKey::generate().id().is_weak());
    }
}
