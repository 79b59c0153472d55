//! The `scout mesh` commands, between nodes on loopback.

use std::fs;

use serde_json::{Value, json};

use crate::{
    asks::GATED,
    support::{Host, wait_for, wait_until},
};

fn hosts<const N: usize>(names: [&str; N]) -> [Host; N] {
    names.map(Host::new)
}

fn warns(host: &Host, words: &[&str]) {
    wait_until(&format!("{} warns of {words:?}", host.name), || {
        let warnings = host.mesh()["warnings"].to_string();
        words.iter().all(|word| warnings.contains(word))
    });
}

/// Runs a command on a pseudo-terminal, with `typed` waiting as its input.
#[cfg(target_os = "linux")]
fn at_a_terminal(host: &Host, args: &[&str], typed: &str) -> crate::support::Run {
    use crate::support::Run;

    let input = fs::File::open(host.write("typed", typed)).unwrap();
    let line = format!("'{}' {}", env!("CARGO_BIN_EXE_scout"), args.join(" "));
    let mut script = host.program("script");
    let run = Run::from(script.args(["-qec", &line, "/dev/null"]).stdin(input).output().unwrap());
    // The terminal echoed the input when it arrived, so no line break follows a prompt.
    Run { stderr: run.stdout.replace("[y/N] ", "[y/N]\n"), ..run }
}

#[test]
fn a_node_stays_off_the_network_until_it_invites() {
    let [mini] = hosts(["mini"]);
    assert_eq!(mini.diagnosis("not_paired")["severity"], "warning");
    mini.scout(&["mesh", "ping"]).fails_with(&["not paired", "scout mesh invite"]);
    mini.scout(&["mesh", "discover"]).fails_with(&["discovery is off"]);
    mini.scout(&["mesh", "invite", "--help"]).ok();
    assert!(mini.scout(&["mesh"]).ok().contains("opens no port"));
    assert_eq!((&mini.mesh()["listening"], &mini.mesh()["nodes"]), (&json!([]), &json!({})));

    let invite = mini.json(&["mesh", "invite"]);
    let left = invite["expiresAt"].as_u64().unwrap() - scout_broker::ids::now();
    assert!((500_000..=600_000).contains(&left), "{left}");
    assert!(mini.mesh()["listening"][0].as_str().unwrap().starts_with("127.0.0.1:"));
}

#[test]
fn paired_nodes_show_each_other_and_take_asks() {
    let [mini, laptop] = hosts(["mini", "laptop"]);
    mini.project("vox");
    let joined = laptop.scout(&["mesh", "join", &mini.invite("invite")]).ok();
    assert!(joined.contains(&format!("mini ({})", &mini.id()[..12])), "{joined}");

    let row = laptop.mesh()["nodes"][mini.id()].take();
    assert_eq!((&row["state"], &row["role"]), (&json!("online"), &json!("member")));
    assert_eq!(
        (&row["address"], &row["foundBy"]),
        (&mini.mesh()["listening"][0], &json!("invite"))
    );
    assert!(row["rttMs"].is_f64() && row["lastSeen"].is_u64() && row["queued"] == 0, "{row}");
    assert!(laptop.scout(&["ask", "--to", "vox#echo.node:mini", "hello"]).ok().contains("hello"));
    assert!(laptop.scout(&["mesh", "ping", "mini"]).ok().contains("mini answers at 127.0.0.1:"));
    assert_eq!(laptop.diagnosis("reachable")["node"]["name"], "mini");
    let nodes = laptop.json(&["mesh", "nodes"]);
    assert_eq!((&nodes[0]["role"], &nodes[1]["id"]), (&json!("self"), &json!(mini.id())));
}

#[test]
fn a_stopped_member_shows_as_offline_with_what_waits_for_it() {
    let [mini, laptop] = hosts(["mini", "laptop"]);
    mini.project("vox");
    laptop.join(&mini);
    let watch = laptop.spawn(&["mesh", "status", "--watch", "--json"]);
    watch.wait_for_text("\"online\"");
    mini.scout(&["node", "stop"]).ok();
    watch.wait_for_text("\"offline\"");

    let handle = laptop.ask(&["--to", "vox#echo", "later"]);
    laptop.scout(&["node", "restart"]).ok();
    let row = laptop.sees(&mini, "offline");
    assert!(row["lastSeen"].is_u64() && row["queued"] == 1 && row["rttMs"].is_null(), "{row}");
    assert!(laptop.scout(&["mesh", "status"]).ok().contains("s ago"));
    assert_eq!(laptop.diagnosis("unreachable")["severity"], "failure");

    mini.scout(&["node", "start"]).ok();
    assert_eq!(laptop.ended(&handle)["state"], "completed");
    assert_eq!(laptop.sees(&mini, "online")["foundBy"], "saved");
    for line in watch.printed().stdout.lines() {
        assert_eq!(serde_json::from_str::<Value>(line).unwrap()["localNode"]["name"], "laptop");
    }
}

#[test]
fn bad_invites_get_one_error_and_change_nothing() {
    let [mini, laptop, desk] = hosts(["mini", "laptop", "desk"]);
    let invite = mini.invite("invite");
    let join = |host: &Host, text: &str| host.scout(&["mesh", "join", text]);
    join(&laptop, "hello").fails_with(&["a number and three words", "scout mesh invite"]);
    join(&laptop, "412-zoo-zoo-zooo").fails_with(&["zooo"]);
    join(&laptop, "412-zoo-zoo-zoo").fails_with(&["long invite"]);
    join(&laptop, &invite[..invite.len() - 3]).fails_with(&["cut short"]);
    assert_eq!(laptop.mesh()["listening"], json!([]));
    join(&mini, &invite).fails_with(&["made by this node"]);
    assert!(mini.members().is_empty() && laptop.members().is_empty());

    join(&laptop, &invite).ok();
    join(&desk, &invite).fails_with(&["used", "scout mesh invite"]);
    join(&laptop, &desk.invite("invite")).fails_with(&["already has members"]);
    assert!(mini.members() == ["laptop"] && desk.members().is_empty());
}

#[test]
#[cfg(target_os = "linux")]
fn at_a_terminal_join_and_revoke_ask_first() {
    let [mini, desk, laptop] = hosts(["mini", "desk", "laptop"]);
    desk.join(&mini);
    let join = ["mesh", "join", &mini.invite("invite")];
    let refused = at_a_terminal(&laptop, &join, "\n").fails_with(&["desk (", "mini (", "Join?"]);
    assert!(laptop.members().is_empty() && mini.members() == ["desk"], "{refused:?}");
    at_a_terminal(&laptop, &join, "y\n").ok();
    assert_eq!(laptop.members(), ["desk", "mini"]);

    let revoke = ["mesh", "revoke", "mini"];
    at_a_terminal(&laptop, &revoke, "y\nn\n").fails_with(&["Keep desk", "Revoke mini"]);
    assert_eq!(laptop.members(), ["desk", "mini"]);
    at_a_terminal(&laptop, &revoke, "y\ny\n").ok();
    assert_eq!(laptop.members(), ["desk"]);
}

#[test]
fn one_pairing_makes_a_member_for_all_even_those_that_were_away() {
    let [mini, desk, laptop] = hosts(["mini", "desk", "laptop"]);
    mini.project("vox");
    desk.join(&mini);
    mini.scout(&["node", "stop"]).ok();
    laptop.join(&desk);
    wait_until("laptop hears where mini was", || {
        laptop.sees(&mini, "offline")["address"].is_string()
    });
    desk.scout(&["node", "stop"]).ok();

    mini.scout(&["node", "start"]).ok();
    assert_eq!(laptop.sees(&mini, "online")["foundBy"], "member");
    assert_eq!(mini.members(), ["desk", "laptop"]);
    assert!(laptop.scout(&["ask", "--to", "vox#echo", "hello"]).ok().contains("hello"));
}

#[test]
fn a_revocation_reaches_everyone_and_ends_that_nodes_asks() {
    let [mini, desk, away, laptop] = hosts(["mini", "desk", "away", "laptop"]);
    mini.project("vox");
    mini.harness("gated", GATED);
    [&desk, &away, &laptop].iter().for_each(|host| host.join(&mini));
    away.sees(&laptop, "online");
    desk.sees(&laptop, "online");
    let handle = laptop.ask(&["--to", "vox#gated", "work"]);
    laptop.reaches(&handle, "running");
    away.scout(&["node", "stop"]).ok();
    desk.sees(&away, "offline");

    assert_eq!(desk.json(&["mesh", "revoke", "laptop"])["offline"][0]["name"], "away");
    assert_eq!(mini.members(), ["away", "desk"]);
    assert_ne!(mini.ended(&handle)["state"], "completed");
    assert_eq!(laptop.ended(&handle)["state"], "failed");
    warns(&laptop, &["revoked by desk", "scout mesh leave"]);
    assert_eq!(laptop.diagnosis("revoked")["severity"], "failure");
    laptop.scout(&["ask", "--to", "vox#echo.node:mini", "x"]).fails_with(&["mini"]);
    laptop.scout(&["mesh", "invite"]).fails_with(&["revoked"]);
    wait_until("away hears", || away.members() == ["desk", "mini"]);

    laptop
        .scout(&["mesh", "join", &mini.invite("invite")])
        .fails_with(&["revoked", "scout mesh leave"]);
    laptop.scout(&["mesh", "leave"]).ok();
    laptop.join(&mini);
    assert!(laptop.scout(&["ask", "--to", "vox#echo", "back"]).ok().contains("back"));
    assert!(mini.scout(&["mesh", "nodes"]).ok().contains("revoked"));
}

#[test]
fn machines_that_only_the_revoked_one_vouches_for_need_a_choice() {
    let [mini, stolen, desk, thief] = hosts(["mini", "stolen", "desk", "thief"]);
    stolen.join(&mini);
    desk.join(&stolen);
    thief.join(&stolen);
    mini.sees(&desk, "online");
    mini.sees(&thief, "online");
    let revoke = |args: &[&str]| mini.scout(&[&["mesh", "revoke"], args].concat());
    revoke(&["mini"]).fails_with(&["this node", "scout mesh leave"]);
    revoke(&["stolen"]).fails_with(&["desk (", "thief (", "--keep"]);
    revoke(&["stolen", "--keep", "dsek"]).fails_with(&["did you mean desk"]);
    assert_eq!(mini.members().len(), 3);

    assert!(revoke(&["stolen", "--keep", "desk"]).ok().contains("Kept desk"));
    assert_eq!(mini.members(), ["desk"]);
    assert_eq!(desk.members(), ["mini"]);
    desk.scout(&["mesh", "ping", "mini"]).ok();
}

#[test]
fn two_keys_with_one_name_are_two_peers_until_one_is_renamed() {
    let [laptop, mini, mut twin] = hosts(["laptop", "mini", "mini"]);
    mini.join(&laptop);
    twin.join(&laptop);
    twin.sees(&mini, "online");
    laptop.scout(&["mesh", "ping"]).ok();
    assert_eq!(laptop.members(), ["mini", "mini"]);
    laptop.scout(&["mesh", "ping", "mini"]).fails_with(&[&twin.id()[..8], "scout mesh rename"]);
    laptop.scout(&["mesh", "ping", &twin.id()[..8]]).ok();
    assert!(laptop.diagnosis("name_clash")["next"].to_string().contains("scout mesh rename"));
    warns(&twin, &["named mini"]);

    twin.scout(&["mesh", "rename", "laptop"]).fails_with(&["already named"]);
    twin.scout(&["mesh", "rename", "!!"]).fails_with(&["letters"]);
    assert_eq!(twin.json(&["mesh", "rename", "Big Mini"])["name"], "big-mini");
    twin.name = "big-mini".into();
    mini.sees(&twin, "online");
    laptop.sees(&twin, "online");
    assert_eq!(laptop.mesh()["warnings"], json!([]));
    twin.scout(&["node", "restart"]).ok();
    assert_eq!(twin.mesh()["localNode"]["name"], "big-mini");
}

#[test]
fn a_typed_dns_name_is_enough_and_is_remembered() {
    let [mini, laptop] = hosts(["mini", "laptop"]);
    laptop.join(&mini);
    for host in [&mini, &laptop] {
        host.scout(&["node", "stop"]).ok();
        host.write(".openscout/node/addresses.json", "damaged");
    }
    let listening = mini.mesh()["listening"][0].as_str().unwrap().replace("127.0.0.1", "localhost");
    assert!(laptop.diagnosis("no_address")["next"].to_string().contains("add-address mini"));
    laptop.scout(&["mesh", "add-address", "mini", "http://mini"]).fails_with(&["HOST:PORT"]);
    laptop.scout(&["mesh", "add-address", "nobody", &listening]).fails_with(&["nobody"]);

    laptop.scout(&["mesh", "add-address", "mini", &listening]).ok();
    assert_eq!(laptop.sees(&mini, "online")["foundBy"], "typed");
    laptop.kill_node();
    assert!(laptop.scout(&["mesh", "peers"]).ok().contains(&listening));
}

#[test]
fn a_copied_home_holds_asks_until_the_copy_leaves() {
    let [mini, laptop] = hosts(["mini", "laptop"]);
    mini.project("vox");
    laptop.join(&mini);
    let mut copy = Host::on_loopback("mini");
    for file in ["node.key", "trust.records", "addresses.json"] {
        let file = format!(".openscout/node/{file}");
        let content = wait_for("the file is saved", || {
            Some(mini.read(&file)).filter(|text| !text.is_empty())
        });
        copy.write(&file, content);
    }
    copy.set_up();
    for host in [&laptop, &mini, &copy] {
        warns(host, &["was copied", "scout mesh leave"]);
    }
    let handle = laptop.ask(&["--to", "vox#echo", "held"]);
    assert_eq!(laptop.diagnosis("clone")["node"]["name"], "mini");
    assert_eq!(laptop.flight(&handle)["state"], "queued");

    let left = copy.json(&["mesh", "leave"]);
    assert!(
        left["oldId"] == mini.id()
            && left["localNode"]["id"] == copy.id()
            && copy.id() != mini.id()
    );
    assert_eq!(laptop.ended(&handle)["state"], "completed");
    copy.name = "copy".into();
    copy.scout(&["mesh", "rename", "copy"]).ok();
    copy.join(&laptop);
    copy.sees(&mini, "online");
}

#[test]
fn a_member_that_lost_its_key_or_its_records_is_told_apart() {
    let [mini, laptop] = hosts(["mini", "laptop"]);
    laptop.join(&mini);
    mini.scout(&["node", "stop"]).ok();
    fs::remove_file(mini.path(".openscout/node/trust.records")).unwrap();
    mini.invite("invite");
    // Its own signature, which the other side kept, is all the proof that it needs.
    mini.sees(&laptop, "online");

    assert!(mini.scout(&["mesh", "leave"]).ok().contains("scout mesh revoke"));
    mini.invite("invite");
    warns(&laptop, &["another key answers", "scout mesh revoke mini"]);
    assert!(mini.members().is_empty());
}

#[test]
fn a_worker_can_look_at_the_mesh_but_not_change_it() {
    let [mini] = hosts(["mini"]);
    mini.project("vox");
    let tries = "for verb in invite leave 'rename x' 'join x' 'revoke x' status; do \
                 $SCOUT mesh $verb 2>&1 | head -1; done";
    mini.harness("nosy", tries);
    let answer = mini.scout(&["ask", "--to", "vox#nosy", "x"]).ok();
    assert_eq!(answer.matches("may not do that").count(), 5, "{answer}");
    assert!(answer.contains("opens no port"), "{answer}");
}
