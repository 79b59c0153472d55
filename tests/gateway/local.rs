//! `scout server`.

use std::{fs, net::TcpListener, path::Path};

use serde_json::json;

use super::{
    client::{Phone, Site},
    link, text,
};
use crate::support::{Host, wait_until};

#[test]
fn a_link_signs_in_one_browser_on_loopback_until_the_server_stops() {
    let host = Host::new("desk");
    let link = host.scout(&["server", "open"]).ok().trim().to_owned();
    assert!(link.starts_with("http://127.0.0.1:"), "{link}");
    let mut browser = Phone::new(Site::of(&link));
    assert_eq!(browser.claim(&link, "Browser").ok()["approved"], true);
    Phone::new(Site::of(&link)).claim(&link, "Second").refused(410, "expired");

    let start = browser.site.post("/session/start", browser.answer_challenge());
    assert!(!start.head.contains("set-cookie"), "a cookie would reach every loopback port");
    assert_eq!(browser.sign_in()["role"], "operator");
    assert_eq!(browser.call("/v1/flights", json!({})).ok(), json!([]));

    host.scout(&["server", "stop"]).ok();
    wait_until("the port closes", || !browser.site.is_open());
    assert_eq!(host.json(&["pair", "list"]), json!([]));
}

#[test]
fn the_page_comes_from_the_binary_compressed_and_under_a_strict_policy() {
    let host = Host::new("desk");
    let site = Site::of(&link(&host, &["server", "open"]));
    let source =
        fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("node/web/session.js")).unwrap();
    assert_eq!(site.get("/session.js").bytes, source);
    let packed = site.with("accept-encoding", "gzip, br").get("/session.js");
    assert!(
        packed.head.contains("content-encoding: gzip") && packed.bytes.len() < source.len() / 2
    );
    let tag = packed.head.lines().find_map(|line| line.strip_prefix("etag: ")).unwrap();
    assert_eq!(site.with("if-none-match", tag).get("/session.js").status, 304);

    let page = site.get("/");
    assert!(
        page.head.contains("default-src 'none'") && page.head.contains("frame-ancestors 'none'")
    );
    assert!(page.status == 200 && !page.head.contains("unsafe"), "{}", page.head);
    site.get("/../config.toml").refused(401, "unauthorized");
}

#[test]
fn behind_a_proxy_a_phone_is_a_device_with_control_and_the_local_link_is_worthless() {
    let host = Host::new("desk");
    let start = |origin| host.scout(&["--json", "server", "start", "--public-origin", origin]);
    start("http://scout.example").fails_with(&["no HTTPS origin"]);
    let upstream = Site::of(&text(&start(" HTTPS://Scout.Example:443/").json()["url"]));
    let origin = "https://scout.example";
    let proxied = Site { origin: origin.into(), ..upstream.with("origin", origin) };

    let local = link(&host, &["server", "open"]);
    Phone::new(proxied.clone()).claim(&local, "Phone").refused(410, "expired");
    for site in [proxied.with("host", "scout.example"), proxied] {
        let link = link(&host, &["pair"]);
        assert!(link.starts_with("https://scout.example/#pair="), "{link}");
        let mut phone = Phone::new(site);
        let code = text(&phone.claim(&link, "Phone").ok()["code"]);
        host.scout(&["pair", "requests", "approve", &code]).ok();
        let session = phone.sign_in();
        assert_eq!((&session["role"], &session["control"]), (&json!("device"), &json!(true)));
        phone.site = upstream.clone();
        phone.call("/v1/flights", json!({})).refused(403, "revoked");
    }
}

#[test]
fn a_port_that_is_taken_is_named_and_changes_nothing() {
    let host = Host::new("desk");
    let before = link(&host, &["server", "start"]);
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    host.scout(&["server", "start", "--port", &port]).fails_with(&["cannot listen", &port]);
    assert!(link(&host, &["server", "open"]).starts_with(&before));
}

#[test]
#[cfg(target_os = "linux")]
fn at_a_terminal_the_browser_gets_the_link_in_a_private_file() {
    use std::os::unix::fs::PermissionsExt;

    let mut host = Host::new("desk");
    let browser = host.script("browser", "echo \"$@\" > ~/opened");
    host.set_env("BROWSER", browser.to_str().unwrap());
    let shell = "\"$SCOUT\" server open; until test -s ~/opened; do sleep 0.1; done";
    let line = host.script("open", shell);
    let screen = host.program("script").arg("-qec").arg(line).arg("/dev/null").output().unwrap();
    let screen = String::from_utf8(screen.stdout).unwrap();
    let link = screen.split_whitespace().find(|word| word.contains("#pair=")).unwrap();
    let file = host.path(host.read("opened").trim());
    assert!(fs::read_to_string(&file).unwrap().contains(&format!("url={link}\"")));
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}
