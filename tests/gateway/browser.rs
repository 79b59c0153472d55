//! `session.js` in Chromium, and the default ports. These tests need what `browser` does.

use serde_json::json;

use super::{client::Site, link, paired};
use crate::{
    browser::{Browser, named},
    lab::Lab,
    support::{Host, wait_until},
};

/// Runs `script` with a session of its own, and gives its value or the code that it fails with.
fn with_session(browser: &Browser, script: &str) -> serde_json::Value {
    browser.evaluate(&format!(
        "import('/session.js').then(({{ start }}) => start({{}})).then({script}).catch((it) => it.code)"
    ))
}

#[test]
#[ignore = "needs root and a browser"]
fn the_browser_keeps_no_secret_in_sight_and_signs_in_again_by_itself() {
    let lab = Lab::new();
    let desk = lab.station("desk");
    let (url, browser) = (link(&desk, &["server", "open"]), Browser::desktop(&desk.machine));
    let origin = Site::of(&url).origin;
    browser.open(&origin);
    assert_eq!(with_session(&browser, "() => 'in'"), "unpaired");
    browser.open(&format!("{origin}/#pair=wrong"));
    browser.sees("text=/expired/i");
    // The second time, the link is a used one from a bookmark.
    for _ in 0..2 {
        browser.open(&url);
        browser.sees(&named("heading", "Needs you"));
    }
    let traces = "[location.href.includes('pair'), document.cookie]";
    assert_eq!(browser.evaluate(traces), json!([false, ""]));
    let key = "new Promise((give) => { indexedDB.open('scout').onsuccess = ({ target }) => {
        target.result.transaction('keys').objectStore('keys').get('identity').onsuccess =
            ({ target }) => give(target.result.keys.privateKey.extractable) } })";
    assert_eq!(browser.evaluate(key), false);

    assert_eq!(with_session(&browser, "(it) => (window.held = it).role"), "operator");
    let call =
        |path: &str| browser.evaluate(&format!("held.call('{path}').catch((it) => it.code)"));
    desk.scout(&["node", "stop"]).ok();
    assert_eq!(call("/v1/flights"), "unreachable");
    desk.scout(&["node", "start"]).ok();
    wait_until("the gateway reopens", || call("/v1/flights") != "unreachable");
    assert_eq!(
        (call("/v1/flights"), call("/v1/flights/get")),
        (json!([]), json!("invalid_handle"))
    );

    browser.evaluate(
        "void (window.poll = held.call('/v1/events', { waitMs: 600000 }).catch((it) => it.code))",
    );
    call("/v1/flights");
    desk.scout(&["server", "stop"]).ok();
    assert_eq!(
        (browser.evaluate("poll"), call("/v1/flights")),
        (json!("revoked"), json!("revoked"))
    );
}

#[test]
#[ignore = "needs root"]
fn two_nodes_on_one_machine_each_keep_a_port_that_the_lan_reaches() {
    let lab = Lab::new();
    let (first, handset) = (lab.station("first"), lab.machine());
    let second = Host::bare("second", Some(first.machine.name()));
    second.set_up();
    let listening = || first.program("ss").arg("-Htln").output().unwrap().stdout;
    assert!(listening().is_empty());
    handset.enter(|| {
        let mut phones = [paired(&first, "One", &[]), paired(&second, "Two", &[])];
        assert_eq!(phones[0].site.authority, format!("{}:43130", first.machine.ipv4(0)));
        first.scout(&["node", "stop"]).ok();
        second.scout(&["node", "restart"]).ok();
        first.scout(&["node", "start"]).ok();
        for phone in &mut phones {
            wait_until("its gateway reopens", || phone.site.is_open());
            phone.sign_in();
        }
    });
    for host in [&*first, &second] {
        host.scout(&["pair", "revoke", "--all"]).ok();
    }
    wait_until("nothing listens", || listening().is_empty());
}
