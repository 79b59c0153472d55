//! What a device may do, with control and without.

use serde_json::{Value, json};

use super::{client::Phone, paired, routes, text};
use crate::{harnesses::fakes, support::Host};

fn decide(phone: &Phone, flight: &Value, decision: Value) -> super::client::Reply {
    let request = &flight["approvals"][0]["id"];
    phone.call(
        "/v1/flights/decide",
        json!({ "handle": flight["id"], "request": request, "decision": decision }),
    )
}

fn desk_and_mini() -> (Host, Host) {
    let (desk, mini) = (Host::new("desk"), Host::new("mini"));
    mini.project("vox");
    fakes::claude(&mini, "ask a ls; verdict; result $behavior");
    mini.join(&desk);
    (desk, mini)
}

#[test]
fn without_control_it_reads_denies_and_cancels_on_any_member_and_nothing_more() {
    let (desk, mini) = desk_and_mini();
    let phone = paired(&desk, "Phone", &[]);
    // One travels as a letter of the gateway's node, and the other as a call to a member.
    for asker in [&desk, &mini] {
        let ask = asker.ask(&["--to", "vox", "x"]);
        let flight = asker.reaches(&ask, "waiting");
        decide(&phone, &flight, json!("allow")).refused(403, "forbidden");
        decide(&phone, &flight, json!({ "answer": "yes" })).refused(403, "forbidden");
        decide(&phone, &flight, json!("deny")).ok();
        assert_eq!(asker.ended(&ask)["output"], "deny");

        let ask = asker.ask(&["--to", "vox", "x"]);
        asker.reaches(&ask, "waiting");
        phone.call("/v1/flights/cancel", json!({ "handle": ask })).ok();
        assert_eq!(asker.ended(&ask)["state"], "cancelled");
    }
    for path in [
        "/v1/asks",
        "/v1/deliver",
        "/v1/messages/send",
        "/v1/messages/consume",
        "/v1/channels/mark-read",
    ] {
        assert!(
            phone.call(path, json!({})).bytes.windows(9).any(|word| word == b"only read"),
            "{path}"
        );
    }
    phone
        .call("/v1/flights/get", json!({ "handle": "x".repeat(65 << 10) }))
        .refused(413, "too_large");
}

#[test]
fn with_control_it_asks_on_another_node_and_approves_but_never_names_a_folder() {
    let (desk, _mini) = desk_and_mini();
    let (phone, folder) = (paired(&desk, "Phone", &["--control"]), desk.project("own"));
    let receipt = phone.call("/v1/asks", json!({ "body": "x", "wishes": { "to": "vox" } })).ok();
    let ask = text(&receipt["bindingRef"]);
    decide(&phone, &desk.reaches(&ask, "waiting"), json!("allow")).ok();
    assert_eq!(desk.ended(&ask)["output"], "allow");

    let named = format!(" @Project_Path:{}", folder.display());
    for wishes in [json!({ "projectPath": folder }), json!({ "to": named })] {
        phone.call("/v1/asks", json!({ "body": "x", "wishes": wishes })).refused(403, "forbidden");
    }
    phone.call("/v1/messages/send", json!({ "body": "x", "to": named })).refused(403, "forbidden");
    let target = json!({ "kind": "project_path", "projectPath": folder });
    let delivery =
        phone.call("/v1/deliver", json!({ "body": "x", "intent": "consult", "target": target }));
    assert!(delivery.json.to_string().contains("a device may not"), "{}", delivery.json);
    assert_eq!(desk.json(&["status", "--all"])["work"].as_array().unwrap().len(), 1);
}

#[test]
fn no_device_pairs_configures_or_takes_the_data_away() {
    let host = Host::new("desk");
    let phone = paired(&host, "Phone", &["--control"]);
    let words = "pair devices server rooms invite join revoke leave rename addresses discover \
                 sessions/up sessions/down restart aliases/change publish live backup prune apply \
                 search transcripts";
    let mut paths = routes();
    paths.retain(|path| words.split(' ').any(|word| path.contains(&format!("/{word}"))));
    assert!(paths.len() > 20);
    for path in paths {
        assert_eq!(phone.call(&path, json!({})).json["error"]["code"], "forbidden", "{path}");
    }
}

#[test]
fn reading_marks_and_consumes_nothing() {
    let host = Host::new("desk");
    host.project("vox");
    fakes::claude(&host, "ask a ls; verdict; result $behavior");
    let (phone, ask) = (paired(&host, "Phone", &["--control"]), host.ask(&["--to", "vox", "x"]));
    let read = || phone.call("/v1/flights/get", json!({ "handle": ask, "showing": true })).ok();
    crate::support::wait_until("it waits", || read()["state"] == "waiting");
    host.scout(&["approve", &ask]).fails_with(&["had not been shown"]);
    // Nor does it answer what only the host's terminal was shown.
    let blind = json!({ "handle": ask, "decision": "allow" });
    phone.call("/v1/flights/decide", blind).refused(400, "invalid_request");

    host.scout(&["send", "--to", "operator", "hello"]).ok();
    let mail = || phone.call("/v1/messages", json!({ "mailboxes": ["operator", "novel"] })).ok();
    assert_eq!((mail(), &mail()["messages"][0]["unread"]), (mail(), &json!(true)));
    host.scout(&["send", "--to", "novel", "hello"]).fails_with(&["nobody is named"]);
}
