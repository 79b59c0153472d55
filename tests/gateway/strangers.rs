//! What the ports give to those who have no credential.

use std::{io::Read, net::TcpStream};

use serde_json::json;

use super::{
    client::{Phone, Site},
    link, paired, routes,
};
use crate::support::{Host, PATIENCE};

#[test]
fn every_route_is_refused_without_a_credential() {
    let host = Host::new("desk");
    for site in [&["pair"][..], &["server", "open"]].map(|args| Site::of(&link(&host, args))) {
        for path in routes().into_iter().chain(["/room/room.js".into(), "/nothing".into()]) {
            site.get(&path).refused(401, "unauthorized");
            site.with("authorization", "Bearer x")
                .post(&path, json!({}))
                .refused(401, "unauthorized");
        }
        assert_eq!(site.get("/").status, 200);
    }
}

#[test]
fn another_name_or_another_page_is_refused_even_with_a_credential() {
    let host = Host::new("desk");
    let local = link(&host, &["server", "open"]);
    let mut browser = Phone::new(Site::of(&local));
    browser.claim(&local, "Browser").ok();
    browser.sign_in();
    for device in [browser, paired(&host, "Phone", &[])] {
        let call =
            |name, value| device.signed_in().with(name, value).post("/v1/flights", json!({}));
        call("origin", &device.site.origin).ok();
        for name in ["rebound.example", "127.0.0.1.rebound.example", ""] {
            call("host", name).refused(403, "wrong_host");
        }
        for origin in
            ["https://rebound.example", "http://127.0.0.1:1", "https://127.0.0.1:1", "null"]
        {
            call("origin", origin).refused(403, "wrong_origin");
        }
    }
}

#[test]
fn a_signature_works_once_and_for_one_origin() {
    let host = Host::new("desk");
    let mut phone = paired(&host, "Phone", &[]);
    let answer = phone.answer_challenge();
    phone.site.post("/session/start", answer.clone()).ok();
    phone.site.post("/session/start", answer).refused(401, "unauthorized");
    phone.site.origin = "https://relay.example".into();
    phone.site.post("/session/start", phone.answer_challenge()).refused(401, "unauthorized");
}

#[test]
fn wrong_links_are_rate_limited_and_lock_no_paired_phone_out() {
    let host = Host::new("desk");
    let mut phone = paired(&host, "Phone", &[]);
    let mut stranger = Phone::new(phone.site.clone());
    let tries = (0..100).take_while(|_| stranger.claim("#pair=wrong", "x").status == 410).count();
    assert!((20..40).contains(&tries), "{tries}");
    phone.sign_in();
    stranger
        .site
        .post("/pair/claim", json!({ "name": "x".repeat(5000) }))
        .refused(413, "too_large");
    stranger.site.post("/session/start", json!([])).refused(400, "invalid_request");
}

#[test]
fn silent_connections_give_way_to_a_phone() {
    let host = Host::new("desk");
    let phone = paired(&host, "Phone", &[]);
    let mut stream = phone.signed_in().send("GET", "/v1/events/stream", "").unwrap();
    stream.read_exact(&mut [0; 12]).unwrap();
    let silent: Vec<_> =
        (0..200).map(|_| TcpStream::connect(&phone.site.authority).unwrap()).collect();
    phone.call("/v1/flights", json!({})).ok();
    for mut early in &silent[..200 - 64] {
        early.set_read_timeout(Some(PATIENCE / 4)).unwrap();
        assert_eq!(early.read(&mut [0]).unwrap(), 0);
    }
    host.scout(&["broadcast", "still here"]).ok();
    let mut lines = std::io::BufRead::lines(std::io::BufReader::new(stream));
    assert!(lines.any(|line| line.unwrap().contains("still here")));
}
