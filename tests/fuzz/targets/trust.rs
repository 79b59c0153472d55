//! A list of trust records. The fuzzer has no key, so only those that it was given may count.

#![no_main]

use std::{fs, sync::LazyLock};

use scout_mesh::{NodeId, Records};
use scout_pairing::fuzzing::{Trust, genuine_record};

/// The key whose seed is all ones admits a second, which admits a third, revokes it, and takes a name.
static SIGNED: LazyLock<Records> =
    LazyLock::new(|| postcard::from_bytes(include_bytes!("../seeds/trust/all")).unwrap());

/// Its folder is gone, and nothing here is saved.
static TRUST: LazyLock<Trust> = LazyLock::new(|| {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("node.key"), "01".repeat(32)).unwrap();
    let trust = Trust::open(dir.path());
    let roster = trust.preview(&SIGNED);
    assert_eq!((roster.members.len(), roster.revoked.len()), (1, 1));
    trust
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(records) = postcard::from_bytes::<Records>(bytes) else { return };
    let genuine: Vec<_> = records.iter().filter_map(|record| genuine_record(record)).collect();
    assert!(genuine.iter().all(|record| SIGNED.iter().any(|signed| signed == record)));
    let given = SIGNED.iter().filter(|signed| genuine.contains(signed)).cloned().collect();
    assert_eq!(TRUST.preview(&records), TRUST.preview(&given));
    // Nobody admitted this key, but one bit parts the third's admission from its own.
    let mut stranger: [u8; 32] = SIGNED[1][33..65].try_into().unwrap();
    stranger[0] ^= 1;
    assert!(!TRUST.lets_in(NodeId::from_bytes(stranger), &records));
});
