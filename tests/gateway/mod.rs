//! The gateway, as a phone, a browser and a stranger meet it.

#[cfg(target_os = "linux")]
mod browser;
mod certificates;
pub(crate) mod client;
mod local;
mod pairing;
mod rights;
mod strangers;

use client::{Phone, Site};
use serde_json::Value;

use crate::support::Host;

/// The link that a command prints.
#[track_caller]
pub(crate) fn link(host: &Host, args: &[&str]) -> String {
    text(&host.json(args)["url"])
}

#[track_caller]
pub(crate) fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

/// A phone that `scout pair` with these flags has let in, and that has signed in.
#[track_caller]
pub(crate) fn paired(host: &Host, name: &str, flags: &[&str]) -> Phone {
    let link = link(host, &[&["pair"], flags].concat());
    admit(host, Phone::new(Site::of(&link)), &link, name)
}

#[track_caller]
pub(crate) fn admit(host: &Host, mut phone: Phone, link: &str, name: &str) -> Phone {
    let code = text(&phone.claim(link, name).ok()["code"]);
    host.scout(&["pair", "requests", "approve", &code]).ok();
    phone.sign_in();
    phone
}

/// Every route of the API, also those that are not published.
pub(crate) fn routes() -> Vec<String> {
    let published: Value = serde_json::from_str(include_str!("../../docs/openapi.json")).unwrap();
    let private =
        ["/v1/directory", "/v1/directory/publish", "/v1/live/attend", "/v1/live/identity"];
    let paths = published["paths"].as_object().unwrap().keys().map(String::as_str);
    paths.chain(private).map(|path| path.replace("{id}", "x")).collect()
}
