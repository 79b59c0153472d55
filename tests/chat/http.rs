//! The room's routes, without Scout's client.

use serde_json::{Value, json};

use super::{each, invite};
use crate::{
    gateway::{client::Site, paired, routes, text},
    support::{Host, Run},
};

/// The room with the credential, its path, and the reply to the join.
fn join(link: &str) -> (Site, String, Value) {
    let token = link.split('#').next().unwrap().rsplit('/').next().unwrap();
    let body = json!({ "displayName": "ada" });
    let joined = Site::of(link).post(&format!("/api/invites/{token}/participate"), body).ok();
    let bearer = format!("Bearer {}", text(&joined["credential"]["token"]));
    let path = format!("/api/channels/{}", text(&joined["conversationId"]));
    (Site::of(link).with("authorization", &bearer), path, joined)
}

#[test]
fn curl_follows_the_guide_that_the_link_serves() {
    let desk = Host::new("desk");
    let invite = desk.json(&["chat", "invite", "design"]);
    let curl = |args: &[&str]| {
        let mut curl = desk.program("curl");
        curl.args(["-fsSk", "--pinnedpubkey", &text(&invite["curlPin"])]).args(args);
        Run::from(curl.output().unwrap())
    };
    let guide = curl(&[&text(&invite["url"])]).ok();
    let url = |end: &str| guide.split_whitespace().find(|word| word.ends_with(end)).unwrap();
    let joined = curl(&[url("/participate"), "-d", r#"{"displayName": "Ada L."}"#]).json();
    let bearer = format!("Authorization: Bearer {}", text(&joined["credential"]["token"]));
    let posted = curl(&["-H", &bearer, url("/messages"), "-d", r#"{"body": "hello"}"#]).json();
    let poll = url("wait=20").replace("CURSOR", &text(&joined["poll"]["since"])) + "&space=home";
    for page in [url("/feed"), &poll] {
        assert_eq!(curl(&["-H", &bearer, page]).json()["messages"], json!([posted["message"]]));
    }
    assert_eq!(posted["message"]["actorId"], joined["actorId"]);
    assert!(desk.scout(&["channel", "design"]).ok().contains("guest:Ada-L.node:desk"));
}

#[test]
fn a_credential_reaches_its_room_and_nothing_else() {
    let desk = Host::new("desk");
    let secret = desk.json(&["send", "--channel", "secret", "hidden"])["messageId"].take();
    let direct = desk.json(&["send", "--to", "operator", "hidden"])["messageId"].take();
    let ((room, path, _), (_, other, _)) =
        (join(&invite(&desk, "design")), join(&invite(&desk, "secret")));
    let phone = paired(&desk, "Phone", &["--control"]);
    assert_ne!(phone.site.origin, room.origin);

    room.get(&format!("{other}/feed")).refused(403, "forbidden");
    for id in [secret, direct, json!("ref:1234")] {
        let reply = json!({ "body": "x", "replyToMessageId": id });
        room.post(&format!("{path}/messages"), reply).refused(404, "unknown_handle");
    }
    let aimed =
        json!({ "body": "x", "to": "operator", "channel": "secret", "senderId": "operator" });
    room.post(&format!("{path}/messages"), aimed).ok();
    assert_eq!(
        each(&room.get(&format!("{path}/feed?channel=secret")).ok(), "actorName"),
        ["guest:ada"]
    );

    let at_gateway = Site { headers: room.headers.clone(), ..phone.site.clone() };
    for route in
        routes().into_iter().chain(["/".into(), "/session.js".into(), "/pair/claim".into()])
    {
        room.post(&route, json!({})).refused(404, "unknown_route");
        room.get(&route).refused(404, "unknown_route");
    }
    at_gateway.post("/v1/messages", json!({})).refused(401, "unauthorized");
    let as_phone = Site { headers: phone.signed_in().headers, ..room.clone() };
    as_phone.get(&format!("{path}/feed")).refused(401, "unauthorized");
    let from_room_page = phone.signed_in().with("origin", &room.origin);
    from_room_page.post("/v1/messages", json!({})).refused(403, "wrong_origin");
}

#[test]
fn a_long_room_is_paged_both_ways_and_a_flood_is_slowed() {
    let desk = Host::new("desk");
    let (room, path, joined) = join(&invite(&desk, "design"));
    let bodies: Vec<_> = (0..150).map(|number| number.to_string()).collect();
    desk.post_many("design", &bodies);
    let get =
        |query: &str, cursor: &Value| room.get(&format!("{path}/{query}={}", text(cursor))).ok();

    let first = get("poll?cursor", &joined["poll"]["since"]);
    let second = get("poll?cursor", &first["nextCursor"]);
    assert!(first["hasMore"] == true && second["hasMore"] == false);
    assert_eq!([each(&first, "body"), each(&second, "body")].concat(), bodies);
    let newest = room.get(&format!("{path}/feed")).ok();
    let oldest = get("feed?before", &newest["earlierCursor"]);
    assert!(newest["reachesStart"] == false && oldest["reachesStart"] == true);
    assert_eq!([each(&oldest, "body"), each(&newest, "body")].concat(), bodies);
    assert_eq!(room.get(&format!("{path}/poll?cursor=99999")).json["reason"], "stale");
    room.get(&format!("{path}/poll?cursor=x")).refused(400, "invalid_request");

    let say = |bytes| room.post(&format!("{path}/messages"), json!({ "body": "x".repeat(bytes) }));
    say((64 << 10) + 1).refused(413, "too_large");
    let taken = (0..20).take_while(|_| say(64 << 10).status == 200).count();
    assert!((4..8).contains(&taken), "{taken}");
}
