use ring::{
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING as P256, EcdsaKeyPair, KeyPair},
};

use super::*;

const ORIGIN: &str = "https://192.0.2.1:43130";

struct Bench {
    devices: Devices,
    node: NodeKey,
    phone: EcdsaKeyPair,
    offer: Offer,
}

impl Bench {
    /// With a link made at the time 0.
    fn new(door: Door) -> Self {
        let pkcs8 = EcdsaKeyPair::generate_pkcs8(&P256, &SystemRandom::new()).unwrap();
        let phone = EcdsaKeyPair::from_pkcs8(&P256, pkcs8.as_ref(), &SystemRandom::new()).unwrap();
        let mut devices = Devices::default();
        let offer = devices.offer(door, false, false, 0);
        Self { devices, node: NodeKey::generate(), phone, offer }
    }

    fn claim(&mut self, now: u64) -> Result<Device, DeviceError> {
        let key = BASE64URL_NOPAD.encode(self.phone.public_key().as_ref());
        let secret = hmac::Key::new(hmac::HMAC_SHA256, self.offer.secret.as_bytes());
        let proof = hmac::sign(&secret, format!("scout-pair\n{ORIGIN}\n{key}\nPhone").as_bytes());
        let proof =
            Proof { key, name: "Phone".into(), proof: BASE64URL_NOPAD.encode(proof.as_ref()) };
        let from = (self.offer.door, ORIGIN, String::new());
        self.devices.claim(&proof, from, &self.node, now).map(|claim| claim.device)
    }
}

#[test]
fn the_link_and_the_confirmation_each_last_five_minutes() {
    let mut bench = Bench::new(Door::Network);
    assert_eq!(bench.claim(OFFER_MS).err(), Some(DeviceError::Expired));
    let device = bench.claim(OFFER_MS - 1).unwrap();
    let Bench { mut devices, node, offer, .. } = bench;
    let late = 2 * OFFER_MS - 1;
    assert_eq!(devices.outcome(&device.id, late - 1), Ok(false));
    assert_eq!(
        devices.settle(&offer.id, Some(true), &node, late).err(),
        Some(DeviceError::Expired)
    );
    assert!(!devices.expects(Door::Network, late));
}

#[test]
fn a_record_holds_only_unchanged_and_on_the_node_that_signed_it() {
    let mut bench = Bench::new(Door::Local);
    bench.claim(0).unwrap();
    let left = |mut devices: Devices, node: &NodeKey, now| {
        devices.tidy(node.id(), now);
        devices.records.len()
    };
    let Bench { mut devices, node, .. } = bench;
    assert_eq!(left(devices.clone(), &node, LOCAL_MS - 1), 1);
    assert_eq!(left(devices.clone(), &node, LOCAL_MS), 0);
    assert_eq!(left(devices.clone(), &NodeKey::generate(), 0), 0);
    devices.records[0].device.control = true;
    assert_eq!(left(devices, &node, 0), 0);
}

#[test]
fn challenges_and_sessions_lapse() {
    let mut bench = Bench::new(Door::Local);
    let (device, mut sessions) = (bench.claim(0).unwrap(), Sessions::default());
    let mut sign_in = |now| {
        let challenge = sessions.challenge(&device, 0);
        let text = format!("scout-sign-in\n{ORIGIN}\n{challenge}");
        let signature = bench.phone.sign(&SystemRandom::new(), text.as_bytes()).unwrap();
        sessions.sign_in(
            &device,
            ORIGIN,
            (&challenge, &BASE64URL_NOPAD.encode(signature.as_ref())),
            now,
        )
    };
    assert_eq!(sign_in(60_000), Err(DeviceError::BadSignature));
    let token = sign_in(0).unwrap();
    assert!(sessions.holder(&token, SESSION_MS - 1).is_some());
    assert!(sessions.holder(&token, SESSION_MS).is_none());
}
