use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

#[test]
fn addresses_read_to_their_canonical_form() {
    let cases = [
        ("@Vox,", "@vox"),
        ("  @@My_App\r\n", "@my-app"),
        ("vox.main", "@vox.main"),
        ("vox..main", "@vox.main"),
        ("vox.main.mini", "@vox.main.node:mini"),
        ("vox.branch:feat/X", "@vox.feat-x"),
        ("vox.branch:release/1.2", "@vox.release-1-2"),
        ("vox.host:mini.runtime:codex", "@vox.harness:codex.node:mini"),
        ("arc.persona:reviewer", "@arc.profile:reviewer"),
        ("lattices#codex?5.5", "@lattices.harness:codex.model:5.5"),
        ("vox?5.5#codex", "@vox.harness:codex.model:5.5"),
        ("vox.model:5.5", "@vox.model:5.5"),
        ("vox?gpt-5.6-sol.main.NODE:Mini", "@vox.main.model:gpt-5.6-sol.node:mini"),
        ("vox#codex.node:mini", "@vox.harness:codex.node:mini"),
        ("vox.harness:codex#Codex", "@vox.harness:codex"),
        ("vox#claude?opus[1m]", "@vox.harness:claude.model:opus[1m]"),
        ("[vox?opus[1m]],", "@vox.model:opus[1m]"),
        ("[vox?opus]", "@vox.model:opus"),
        ("vox?opus,.main", "@vox.main.model:opus"),
        ("vox?", "@vox"),
        ("foo:bar", "@foo-bar"),
    ];
    for (typed, canonical) in cases {
        assert_eq!(typed.parse::<Address>().unwrap().to_string(), canonical, "{typed}");
    }
}

#[test]
fn a_bad_address_names_its_fault() {
    let cases = [
        ("", "no agent name"),
        ("#triage", "no agent name"),
        ("vox.a.b.c", "three parts"),
        ("vox.color:red", "unknown key"),
        ("vox.harnes:codex", "did you mean harness?"),
        ("vox.harness:", "harness is empty"),
        ("vox#", "harness is empty"),
        ("vox@mini", ".node:NAME"),
        ("vox.harness:codex#claude", "two values for harness"),
        ("vox.branch:a.b", "two values for workspace"),
        ("vox.node:x.main.mini", "two values for node"),
    ];
    for (typed, fault) in cases {
        let message = typed.parse::<Address>().unwrap_err().message;
        assert!(message.contains(fault), "{typed}: {message}");
    }
}

#[test]
fn prefixes_pick_the_kind_of_target() {
    let agent = |text: &str| Target::Agent(text.parse().unwrap());
    let cases = [
        ("vox.node:mini", agent("vox.node:mini")),
        ("A:vox", agent("vox")),
        ("agent_id:vox.main.mini", agent("vox.main.mini")),
        ("Ref:7f3a9c21", Target::Ref("7f3a9c21".into())),
        ("s:claude:abc", Target::Session("abc".into())),
        ("⌖mw", Target::Named("mw".into())),
        ("alias:Review", Target::Named("review".into())),
        ("project_path:/a b", Target::Project("/a b".into())),
        ("ch:ops", Target::Channel("ops".into())),
        ("broadcast", Target::Channel("shared".into())),
    ];
    for (typed, target) in cases {
        assert_eq!(typed.parse::<Target>().unwrap(), target, "{typed}");
    }
    assert!("ref:".parse::<Target>().is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn keyed_parts_combine_in_any_order(
        parts in Just(vec![".branch:main", ".profile:p", "#codex", "?5.5", ".host:mini"]).prop_shuffle()
    ) {
        let address: Address = format!("vox{}", parts.concat()).parse().unwrap();
        prop_assert_eq!(address.to_string(), "@vox.main.profile:p.harness:codex.model:5.5.node:mini");
    }

    #[test]
    fn any_text_gives_a_named_address_or_a_refusal(text in "[a-b1-2.#?:@ é⌖]{0,12}") {
        match text.parse::<Target>() {
            Ok(Target::Agent(address)) => prop_assert!(!address.name.is_empty()),
            Ok(_) => {}
            Err(refusal) => prop_assert_eq!(refusal.code, "invalid_target"),
        }
    }
}
