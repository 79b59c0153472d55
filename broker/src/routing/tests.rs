use super::*;
use crate::{
    Profile,
    directory::Offer,
    flight::{Assignment, Source},
    turn::Permissions,
};

fn place(name: &str, key: &str, agents: &[(&str, &[&str])]) -> Place {
    let agent = |(name, branches): &(&str, &[&str])| Agent {
        revision: None,
        name: name.to_string(),
        contested: None,
        branch: branches.first().map(|branch| branch.to_string()),
        worktrees: branches.iter().skip(1).map(|branch| branch.to_string()).collect(),
    };
    let real = Offer {
        missing: None,
        takes_model: true,
        efforts: vec!["low".into(), "high".into()],
        permissions: Permissions::ALL.into(),
    };
    let echo = Offer { missing: None, takes_model: false, efforts: vec![], permissions: vec![] };
    let pi = Offer { missing: Some("pi is not installed".into()), ..real.clone() };
    let kimi = Offer { permissions: vec![Permissions::Edit], ..real.clone() };
    let harnesses =
        [("kimi", kimi), ("claude", real.clone()), ("codex", real), ("echo", echo), ("pi", pi)];
    let directory = Directory {
        mailboxes: Vec::new(),
        sessions: Vec::new(),
        live: Vec::new(),
        agents: agents.iter().map(agent).collect(),
        harnesses: harnesses.map(|(name, offer)| (name.to_owned(), offer)).into(),
        default_harness: "claude".into(),
        profiles: Profile::built_in(),
        max_permissions: Permissions::Edit,
    };
    let site = if name == "laptop" { Site::HERE } else { Site::peer(key) };
    Place { site, key: key.into(), name: name.into(), directory: Some(directory.into()) }
}

fn mesh() -> Vec<Place> {
    vec![
        place("laptop", "aaaaaaaa00", &[("vox", &["main"])]),
        place("mini", "bbbbbbbb00", &[("vox", &["main", "fix"]), ("arc", &[])]),
        place("box", "cccccccc00", &[("arc", &["main"])]),
        place("box", "dddddddd00", &[("arc", &["main"])]),
    ]
}

fn route(typed: &str) -> Result<String, Refusal> {
    let places = mesh();
    let found = find_agent(&places, &typed.parse()?)?;
    Ok(found.agent.id(found.workspace.as_deref(), found.place.qualifier(&places)))
}

#[test]
fn an_address_resolves_to_one_agent() {
    let cases = [
        ("vox", "vox.main.laptop"),
        ("vox.node:mini", "vox.main.mini"),
        ("vox.fix", "vox.fix.mini"),
        ("vox.main.mini", "vox.main.mini"),
        ("arc.mini", "arc.mini"),
        ("arc.node:dddddddd", "arc.main.dddddddd"),
    ];
    for (typed, id) in cases {
        assert_eq!(route(typed).unwrap(), id);
    }
}

#[test]
fn every_candidate_of_an_ambiguity_is_an_address_that_works() {
    let refusal = route("arc").unwrap_err();
    assert_eq!(refusal.candidates, ["arc.node:mini", "arc.node:cccccccc", "arc.node:dddddddd"]);
    assert!(refusal.candidates.iter().all(|candidate| route(candidate).is_ok()));
    assert_eq!(route("arc.node:box").unwrap_err().code, "ambiguous_target");
}

#[test]
fn a_miss_says_what_is_there() {
    assert!(route("voxx").unwrap_err().message.contains("did you mean vox?"));
    assert!(route("vox.node:minj").unwrap_err().message.contains("did you mean mini?"));
    let branches = route("vox.gone.mini").unwrap_err().candidates;
    assert_eq!(branches, ["vox.main.node:mini", "vox.fix.node:mini"]);
}

fn settle(
    address: &str,
    wishes: serde_json::Value,
    session: Option<&Assignment>,
    ceiling: Option<Permissions>,
) -> Result<runtime::Runtime, Refusal> {
    let wishes = serde_json::from_value(wishes).unwrap();
    choose(&wishes, &address.parse()?, &Profile::built_in(), &mesh()[1], session, ceiling)
}

#[test]
fn each_dimension_keeps_its_source() {
    let wishes = serde_json::json!({"profile": "Opus", "effort": " HIGH ", "harness": "claude"});
    let runtime = settle("vox", wishes, None, None).unwrap();
    let parts = [Some(runtime.harness), runtime.model, runtime.effort];
    let parts = parts.map(|choice| choice.map(|choice| (choice.value, choice.source)).unwrap());
    let expected = [("claude", Source::Flag), ("opus", Source::Profile), ("high", Source::Flag)];
    assert_eq!(parts, expected.map(|(value, source)| (value.to_owned(), source)));
    assert_eq!(runtime.permissions, Permissions::Ask);
}

#[test]
fn illegal_runtimes_are_refused() {
    use serde_json::json;
    let cases = [
        ("vox#codex", json!({"harness": "claude"}), "runtime_conflict"),
        ("vox", json!({"profile": "opus", "runtime": "codex"}), "runtime_conflict"),
        ("vox?a", json!({"runtime": "codex/b"}), "runtime_conflict"),
        ("vox", json!({"runtime": "codex//high"}), "invalid_request"),
        ("vox", json!({"model": "--help"}), "invalid_request"),
        ("vox#cdx", json!({}), "unsupported_harness"),
        ("vox#pi", json!({}), "harness_missing"),
        ("vox#echo?m", json!({}), "unsupported_model_dimension"),
        ("vox#codex?opus", json!({}), "model_harness_mismatch"),
        ("vox", json!({"effort": "ultra"}), "reasoning_effort_harness_mismatch"),
        ("vox", json!({"effort": "lots"}), "unsupported_reasoning_effort"),
        ("vox.profile:nope", json!({}), "unknown_profile"),
        ("vox", json!({"permissions": "full"}), "permissions_capped"),
        ("vox#echo", json!({"permissions": "read-only"}), "unsupported_permissions"),
    ];
    for (address, wishes, code) in cases {
        assert_eq!(settle(address, wishes.clone(), None, None).unwrap_err().code, code, "{wishes}");
    }
}

#[test]
fn a_worker_passes_on_no_more_than_its_own_mode() {
    let ceiling = Some(Permissions::ReadOnly);
    let runtime = settle("vox", serde_json::json!({}), None, ceiling).unwrap();
    assert_eq!(runtime.permissions, Permissions::ReadOnly);
    let more = settle("vox", serde_json::json!({"permissions": "ask"}), None, ceiling);
    assert_eq!(more.unwrap_err().code, "permissions_capped");
}

#[test]
fn a_harness_that_edits_unasked_says_so_and_runs_under_no_cap_below_edit() {
    let settle = |wishes, ceiling| settle("vox#kimi", wishes, None, ceiling);
    assert!(settle(serde_json::json!({}), None).unwrap().unenforced);
    assert!(!settle(serde_json::json!({"permissions": "edit"}), None).unwrap().unenforced);
    assert!(settle(serde_json::json!({"permissions": "ask"}), None).is_err());
    assert!(settle(serde_json::json!({}), Some(Permissions::Ask)).is_err());
}
