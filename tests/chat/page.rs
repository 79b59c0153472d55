//! The room's page, in Chromium. It needs what `browser` does.

use std::env;

use serde_json::json;

use super::invite;
use crate::{
    browser::{Browser, named},
    lab::Lab,
};

#[test]
#[ignore = "needs root and a browser"]
fn a_guest_with_a_browser_joins_talks_comes_back_and_is_put_out() {
    let lab = Lab::new();
    let (desk, handset) = (lab.station("desk"), lab.machine());
    let (link, phone) = (invite(&desk, "design"), Browser::phone(&handset));
    let post = |text| desk.scout(&["send", "--as", "vox", "--channel", "design", text]).ok();
    let look = |name: &str| {
        for scheme in ["light", "dark"] {
            phone.step(&json!(["scheme", scheme]));
            assert_eq!(phone.step(&json!(["audit"])), json!([]), "{name}");
            if let Ok(dir) = env::var("SCOUT_SCREENSHOTS") {
                phone.step(&json!(["screenshot", format!("{dir}/{name}-{scheme}.png")]));
            }
        }
    };
    post("The new settings page is on the branch. Does the order of the fields work for you?");
    phone.open(&link);
    phone.fill("Your name", "Reviewer");
    look("room-door");
    phone.tap(&named("button", "Join"));

    phone.tap(&named("button", "Reply to vox"));
    phone.fill("Message", "Yes, but move Save to the top.");
    phone.step(&json!(["loseReply", "/messages"]));
    phone.tap(&named("button", "Send"));
    // The message itself comes back by the poll, which must leave the warning standing.
    phone.sees("article.own");
    phone.sees("role=alert >> text=was not confirmed");
    phone.tap(&named("button", "Send"));
    phone.misses("#answering");
    let markup = "<img src=x onerror=alert(1)> **stays** <b>text</b>";
    post(markup);
    assert_eq!(phone.text("article:nth-child(3) > p"), markup);
    assert_eq!(desk.scout(&["channel", "design"]).ok().matches("move Save").count(), 1);
    look("room");

    desk.scout(&["node", "restart"]).ok();
    post("After the restart.");
    phone.sees("text=After the restart.");
    phone.open(&link);
    assert!(phone.text("article.own").contains("guest:Reviewer"));
    desk.scout(&["chat", "revoke", "reviewer"]).ok();
    phone.sees("text=no longer in this room");
    phone.misses("#composer");
}
