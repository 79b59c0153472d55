//! The frames of a link's first stream. Structs are frozen and variants are only appended.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use super::policy::Instance;
use crate::{NodeId, Records};

/// The dialer's first frame.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Greeting {
    pub(super) instance: Instance,
    pub(super) introduction: Records,
}

/// The answer to a greeting. Refusals that need no proof are close codes.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Answer {
    Welcome { instance: Instance },
    Revoked(Records),
}

/// Every later frame, in either direction.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Control {
    Ping(u64),
    Pong(u64),
    Records(Records),
    Addresses(Vec<(NodeId, Vec<SocketAddr>)>),
}

#[cfg(test)]
mod tests {
    use data_encoding::HEXLOWER;
    use proptest::prelude::*;

    use super::*;

    fn hex(frame: &impl Serialize) -> String {
        HEXLOWER.encode(&postcard::to_stdvec(frame).unwrap())
    }

    #[test]
    fn golden_bytes() {
        let (instance, ones) = ([1; 16], "01".repeat(16));
        let records = || vec![vec![0xaa, 0xbb].into()];
        assert_eq!(hex(&Greeting { instance, introduction: records() }), format!("{ones}0102aabb"));
        assert_eq!(hex(&Answer::Welcome { instance }), format!("00{ones}"));
        assert_eq!(hex(&Answer::Revoked(records())), "010102aabb");
        assert_eq!(hex(&Control::Ping(7)), "0007");
        assert_eq!(hex(&Control::Pong(7)), "0107");
        assert_eq!(hex(&Control::Records(records())), "020102aabb");
        let places = vec![(NodeId::from_bytes([1; 32]), vec![([192, 0, 2, 1], 43140).into()])];
        assert_eq!(hex(&Control::Addresses(places)), format!("0301{ones}{ones}0100c000020184d102"));
    }

    proptest! {
        #[test]
        fn whatever_decodes_encodes_to_the_same_frame(variant in 0u8..5, rest: Vec<u8>) {
            let bytes = [&[variant][..], &rest].concat();
            let _ = (postcard::from_bytes::<Greeting>(&bytes), postcard::from_bytes::<Answer>(&bytes));
            if let Ok(frame) = postcard::from_bytes::<Control>(&bytes) {
                let again = postcard::to_stdvec(&frame).unwrap();
                prop_assert_eq!(postcard::from_bytes::<Control>(&again).unwrap(), frame);
            }
        }
    }
}
