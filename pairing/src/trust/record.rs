//! One signed statement about membership. Variants are only appended.

use std::collections::BTreeSet;

use ring::digest::{SHA256, digest};
use scout_mesh::{NodeId, NodeKey, Signature};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

const PURPOSE: &str = "scout trust record";
const MAX_NAME_BYTES: usize = 64;
/// Room for a revocation that keeps every record a ledger can hold.
const MAX_RECORD_BYTES: usize = 160 << 10;

/// The SHA-256 of a record's signer and statement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct RecordId([u8; 32]);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Statement {
    /// The signer paired with `subject`, which called itself `name`.
    Admit { subject: NodeId, name: String },
    /// `subject` is out for good. Of the records that it signed, only `keep` stay valid.
    Revoke { subject: NodeId, keep: BTreeSet<RecordId> },
    /// The signer's own name. The highest counter wins.
    Name { name: String, counter: u64 },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) signer: NodeId,
    pub(crate) statement: Statement,
    signature: Signature,
}

impl Record {
    pub(crate) fn sign(key: &NodeKey, statement: Statement) -> Self {
        let signature = key.sign(PURPOSE, &encode(&(key.id(), &statement)));
        Self { signer: key.id(), statement, signature }
    }

    /// Checks the form only. [`Self::is_genuine`] costs far more, so callers put it last.
    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        if bytes.len() > MAX_RECORD_BYTES {
            return None;
        }
        let record: Self = postcard::from_bytes(bytes).ok()?;
        let well_formed = match &record.statement {
            Statement::Admit { name, .. } | Statement::Name { name, .. } => is_name(name),
            Statement::Revoke { subject, .. } => *subject != record.signer,
        };
        well_formed.then_some(record)
    }

    pub(crate) fn is_genuine(&self) -> bool {
        self.signer.signed(PURPOSE, &encode(&(self.signer, &self.statement)), &self.signature)
    }

    pub(crate) fn to_bytes(&self) -> ByteBuf {
        encode(self).into()
    }

    pub(crate) fn id(&self) -> RecordId {
        let hash = digest(&SHA256, &encode(&(self.signer, &self.statement)));
        RecordId(hash.as_ref().try_into().expect("SHA-256 gives 32 bytes"))
    }

    pub(crate) fn admitted(&self) -> Option<NodeId> {
        match self.statement {
            Statement::Admit { subject, .. } => Some(subject),
            _ => None,
        }
    }
}

/// One visible word, so that a name is safe to show anywhere.
pub(super) fn is_name(name: &str) -> bool {
    (1..=MAX_NAME_BYTES).contains(&name.len())
        && name.chars().all(|c| c.is_ascii_graphic() || c.is_alphanumeric())
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("a record is plain data")
}

#[cfg(test)]
mod tests {
    use data_encoding::HEXLOWER;
    use proptest::prelude::*;

    use super::*;

    const SUBJECT: NodeId = NodeId::from_bytes([2; 32]);

    fn signed(statement: Statement) -> Record {
        Record::sign(&NodeKey::from_seed([1; 32]), statement)
    }

    fn admit(name: &str) -> Record {
        signed(Statement::Admit { subject: SUBJECT, name: name.into() })
    }

    #[test]
    fn golden_bytes() {
        let revoke = Statement::Revoke { subject: SUBJECT, keep: [RecordId([3; 32])].into() };
        let name = Statement::Name { name: "a".into(), counter: 5 };
        assert_eq!(HEXLOWER.encode(&encode(&revoke)), format!("01{SUBJECT}01{}", "03".repeat(32)));
        assert_eq!(HEXLOWER.encode(&encode(&name)), "02016105");
        let record = admit("a");
        let signature = "fa8cc2f4dd51c5455caf4eca25b3c2ed26d31af35ad70bf81a47d7b4270d5b62\
                         a413e48bd7b398703018a1b96b8a8b83ac16c127b255f7829c39131564e2e504";
        assert_eq!(
            HEXLOWER.encode(&record.to_bytes()),
            format!("{}00{SUBJECT}0161{signature}", record.signer)
        );
        assert_eq!(
            HEXLOWER.encode(&record.id().0),
            "8a15b3ab38e3384ff8e8f0851579c3c817707858e75f6c1c12d3c69e2b518168"
        );
    }

    #[test]
    fn unsafe_names_and_self_revocation_are_not_records() {
        for name in ["", "a b", "\x1b[2J", "a\u{202e}b", &"a".repeat(65)] {
            assert_eq!(Record::decode(&admit(name).to_bytes()), None, "{name:?}");
        }
        let subject = admit("a").signer;
        let own = signed(Statement::Revoke { subject, keep: BTreeSet::new() });
        assert_eq!(Record::decode(&own.to_bytes()), None);
        assert!(Record::decode(&admit("büro-2").to_bytes()).unwrap().is_genuine());
    }

    proptest! {
        #[test]
        fn no_altered_record_is_genuine(at: prop::sample::Index, flip in 1u8.., junk: Vec<u8>) {
            let mut bytes = admit("mini").to_bytes();
            *at.get_mut(&mut bytes) ^= flip;
            prop_assert!(!Record::decode(&bytes).is_some_and(|record| record.is_genuine()));
            prop_assert!(!Record::decode(&junk).is_some_and(|record| record.is_genuine()));
        }
    }
}
