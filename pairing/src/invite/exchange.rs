//! The pairing exchange's frames and proofs: SPAKE2 on the code, confirmed over the TLS session and
//! both keys, so that a relay between the two machines proves nothing to either.

use std::time::Duration;

use ring::hmac;
use scout_mesh::{NodeId, Records};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use spake2::{Ed25519Group, Identity, Password, Spake2};

use super::code::Code;

pub(super) const SESSION_LABEL: &str = "EXPORTER-scout-pairing";
/// For each step that waits on the network and not on a person.
pub(super) const STEP_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub(crate) enum FromJoiner {
    Start {
        number: u16,
        spake: Vec<u8>,
    },
    Confirm {
        proof: Vec<u8>,
    },
    /// The person agreed. This is the joiner's admission of the inviter.
    Accept {
        name: String,
        admission: ByteBuf,
    },
}

#[derive(Serialize, Deserialize)]
pub(crate) enum FromInviter {
    /// The invite is unknown, used, expired or out of tries.
    Closed,
    Challenge {
        spake: Vec<u8>,
        proof: Vec<u8>,
    },
    Offer {
        name: String,
        records: Records,
    },
    /// The inviter's admission of the joiner, which is on its disk.
    Admitted {
        admission: ByteBuf,
    },
}

#[derive(Clone, Copy)]
pub(super) enum Role {
    Joiner,
    Inviter,
}

/// What both ends must see alike.
#[derive(Clone, Copy)]
pub(super) struct Binding {
    pub(super) joiner: NodeId,
    pub(super) inviter: NodeId,
    pub(super) session_secret: [u8; 32],
}

pub(super) struct Exchange {
    spake: Spake2<Ed25519Group>,
    binding: Binding,
}

impl Exchange {
    /// Also returns the message for the other side.
    pub(super) fn start(role: Role, code: Code, binding: Binding) -> (Self, Vec<u8>) {
        let start = match role {
            Role::Joiner => Spake2::start_a,
            Role::Inviter => Spake2::start_b,
        };
        let [joiner, inviter] =
            [binding.joiner, binding.inviter].map(|id| Identity::new(id.as_bytes()));
        let (spake, message) = start(&Password::new(code.to_string()), &joiner, &inviter);
        (Self { spake, binding }, message)
    }

    pub(super) fn finish(self, their_message: &[u8]) -> Option<Proofs> {
        let key = hmac::Key::new(hmac::HMAC_SHA256, &self.spake.finish(their_message).ok()?);
        Some(Proofs { key, binding: self.binding })
    }
}

pub(super) struct Proofs {
    key: hmac::Key,
    binding: Binding,
}

impl Proofs {
    pub(super) fn make(&self, role: Role) -> Vec<u8> {
        hmac::sign(&self.key, &self.transcript(role)).as_ref().to_vec()
    }

    pub(super) fn check(&self, role: Role, proof: &[u8]) -> bool {
        hmac::verify(&self.key, &self.transcript(role), proof).is_ok()
    }

    fn transcript(&self, role: Role) -> Vec<u8> {
        let Binding { joiner, inviter, session_secret } = &self.binding;
        let label: &[u8] = match role {
            Role::Joiner => b"joiner",
            Role::Inviter => b"inviter",
        };
        [label, session_secret, joiner.as_bytes(), inviter.as_bytes()].concat()
    }
}

#[cfg(test)]
mod tests {
    use data_encoding::HEXLOWER;
    use proptest::prelude::*;

    use super::*;

    const BINDING: Binding = Binding {
        joiner: NodeId::from_bytes([1; 32]),
        inviter: NodeId::from_bytes([2; 32]),
        session_secret: [3; 32],
    };

    /// Whether each side accepts the other's proof.
    fn run(joiner: (Code, Binding), inviter: (Code, Binding)) -> (bool, bool) {
        let (joiner, to_inviter) = Exchange::start(Role::Joiner, joiner.0, joiner.1);
        let (inviter, to_joiner) = Exchange::start(Role::Inviter, inviter.0, inviter.1);
        let (joiner, inviter) =
            (joiner.finish(&to_joiner).unwrap(), inviter.finish(&to_inviter).unwrap());
        assert!(
            !inviter.check(Role::Joiner, &inviter.make(Role::Inviter)),
            "a proof was reflected"
        );
        (
            joiner.check(Role::Inviter, &inviter.make(Role::Inviter)),
            inviter.check(Role::Joiner, &joiner.make(Role::Joiner)),
        )
    }

    #[test]
    fn only_the_same_code_session_and_keys_agree() {
        let code = Code::generate(&[]);
        assert_eq!(run((code, BINDING), (code, BINDING)), (true, true));
        assert_eq!(run((Code::generate(&[code.number]), BINDING), (code, BINDING)), (false, false));
        let relay = NodeId::from_bytes([9; 32]);
        for relayed in [
            Binding { session_secret: [4; 32], ..BINDING },
            Binding { joiner: relay, ..BINDING },
            Binding { inviter: relay, ..BINDING },
        ] {
            assert_eq!(run((code, BINDING), (code, relayed)), (false, false));
        }
    }

    #[test]
    fn golden_bytes() {
        fn hex(frame: impl Serialize) -> String {
            HEXLOWER.encode(&postcard::to_stdvec(&frame).unwrap())
        }
        let (name, record) = (|| "a".to_owned(), || ByteBuf::from([0xcc]));
        assert_eq!(hex(FromJoiner::Start { number: 412, spake: vec![0xaa] }), "009c0301aa");
        assert_eq!(hex(FromJoiner::Confirm { proof: vec![0xbb] }), "0101bb");
        assert_eq!(hex(FromJoiner::Accept { name: name(), admission: record() }), "02016101cc");
        assert_eq!(hex(FromInviter::Closed), "00");
        assert_eq!(
            hex(FromInviter::Challenge { spake: vec![0xaa], proof: vec![0xbb] }),
            "0101aa01bb"
        );
        assert_eq!(
            hex(FromInviter::Offer { name: name(), records: vec![record()] }),
            "0201610101cc"
        );
        assert_eq!(hex(FromInviter::Admitted { admission: record() }), "0301cc");
    }

    proptest! {
        #[test]
        fn arbitrary_messages_prove_nothing(point: [u8; 32], junk: Vec<u8>, proof: [u8; 32]) {
            let _ = (postcard::from_bytes::<FromJoiner>(&junk), postcard::from_bytes::<FromInviter>(&junk));
            for message in [[b"A", &point[..]].concat(), junk] {
                let (exchange, _) = Exchange::start(Role::Inviter, Code::generate(&[]), BINDING);
                prop_assert!(!exchange.finish(&message).is_some_and(|p| p.check(Role::Joiner, &proof)));
            }
        }
    }
}
