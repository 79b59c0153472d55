//! From the QR code to a revocation.

use std::{
    fs::{self, File},
    io::{Read, Write},
    net::TcpListener,
    os::unix::fs::PermissionsExt,
    process::Stdio,
};

use serde_json::json;

use super::{
    client::{Phone, Reply, Site, part},
    link, paired, text,
};
use crate::support::{Host, wait_for, wait_until};

/// Draws the output as a terminal of these colours would, and reads the code in the picture.
fn scan(output: &str, (foreground, background): (u8, u8)) -> String {
    const SCALE: usize = 4;
    let mut rows: Vec<Vec<u8>> = Vec::new();
    for line in output.lines() {
        let (mut ink, mut paper, mut halves) = (foreground, background, [Vec::new(), Vec::new()]);
        let mut cells = line.trim_end_matches('\r').chars();
        while let Some(cell) = cells.next() {
            if cell == '\x1b' {
                (ink, paper) = match &*cells.by_ref().take_while(|c| *c != 'm').collect::<String>()
                {
                    "[38;5;16;48;5;231" => (0, 255),
                    "[0" => (foreground, background),
                    other => panic!("an unknown escape: {other}"),
                };
                continue;
            }
            for (half, blocks) in halves.iter_mut().zip(["█▀", "█▄"]) {
                half.push(if blocks.contains(cell) { ink } else { paper });
            }
        }
        rows.extend(halves);
    }
    let pixel = |x: usize, y: usize| *rows[y / SCALE].get(x / SCALE).unwrap_or(&background);
    let mut picture =
        rqrr::PreparedImage::prepare_from_greyscale(80 * SCALE, rows.len() * SCALE, pixel);
    picture.detect_grids().iter().find_map(|grid| grid.decode().ok()).expect("a QR code").1
}

#[test]
fn the_code_scans_on_dark_and_light_terminals_and_pairs_one_phone() {
    let host = Host::new("desk");
    let output = host.scout(&["pair"]).ok();
    let link = scan(&output, (220, 15));
    assert_eq!(scan(&output, (30, 250)), link);
    let pin = data_encoding::BASE64URL_NOPAD.decode(part(&link, "pin").unwrap().as_bytes());
    assert!(
        output.contains(&data_encoding::HEXLOWER.encode(&pin.unwrap())) && output.contains(&link)
    );

    let mut phone = Phone::new(Site::of(&link));
    let claim = phone.claim(&link, "Phone\x1b[2J\n\"x\"").ok();
    assert_eq!(phone.claim(&link, "Phone").ok(), claim, "a lost reply costs nothing");
    Phone::new(Site::of(&link)).claim(&link, "Thief").refused(410, "expired");
    phone.ask_about_self("/session/challenge").refused(403, "revoked");
    let (code, waiting) = (text(&claim["code"]), host.scout(&["pair", "requests", "list"]).ok());
    assert!(waiting.contains(&code) && waiting.contains("Phone 2J x"), "{waiting}");

    let wait = phone.site.send("POST", "/pair/wait", &json!({ "device": phone.id }).to_string());
    host.scout(&["pair", "requests", "approve", "nothing"]).fails_with(&["no waiting device"]);
    host.scout(&["pair", "requests", "approve", &code.replace('-', " ")]).ok();
    assert_eq!(Reply::read(wait.unwrap()).ok()["approved"], true);
    assert_eq!(phone.sign_in()["control"], false);
    assert_eq!(phone.call("/v1/flights", json!({})).ok(), json!([]));

    let log = host.read(".openscout/node/node.log");
    assert!(!log.contains(&part(&link, "pair").unwrap()) && !log.contains(&phone.token));
    for file in fs::read_dir(host.path(".openscout/node/gateway")).unwrap().flatten() {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert!(!fs::read_to_string(file.path()).unwrap().contains(&phone.token));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn at_a_terminal_the_user_compares_the_code_and_is_told_what_control_risks() {
    let host = Host::new("desk");
    let start = || {
        let mut script = host.program("script");
        let line = format!("exec {} pair", env!("CARGO_BIN_EXE_scout"));
        script.args(["-qec", &line, "/dev/null"]).stdin(Stdio::piped());
        let terminal = script.stdout(File::create(host.path("screen")).unwrap()).spawn().unwrap();
        let drawn = || Some(host.read("screen")).filter(|screen| screen.contains("Waiting"));
        (terminal, scan(&wait_for("it draws the code", drawn), (220, 15)))
    };
    let (mut terminal, link) = start();
    terminal.stdin.as_mut().unwrap().write_all(b"\x03").unwrap();
    assert_eq!(terminal.wait().unwrap().code(), Some(130));
    wait_until("the gateway closes", || !Site::of(&link).is_open());

    let (mut terminal, link) = start();
    // Typed before the question, so it is no answer to it.
    terminal.stdin.as_mut().unwrap().write_all(b"n\n").unwrap();
    wait_until("it is echoed", || host.read("screen").ends_with("n\r\n"));
    let mut phone = Phone::new(Site::of(&link));
    let code = text(&phone.claim(&link, "Phone").ok()["code"]);
    for question in [&*format!("Does it show {code}?"), "approve too?"] {
        wait_until(question, || host.read("screen").contains(question));
        terminal.stdin.as_mut().unwrap().write_all(b"y\n").unwrap();
    }
    assert!(terminal.wait().unwrap().success());
    assert!(host.read("screen").contains("run agents on your machines"));
    assert_eq!(phone.sign_in()["control"], true);
}

#[test]
fn a_denied_phone_is_told_and_the_gateway_closes_behind_it() {
    let host = Host::new("desk");
    let offer = host.json(&["pair", "--control"]);
    let left = offer["expiresAt"].as_u64().unwrap() - scout_broker::ids::now();
    assert!((240_000..=300_000).contains(&left));
    let link = text(&offer["url"]);
    let mut phone = Phone::new(Site::of(&link));
    phone.claim(&link, "Phone").ok();
    let wait = phone.site.send("POST", "/pair/wait", &json!({ "device": phone.id }).to_string());
    host.scout(&["pair", "requests", "deny", &text(&offer["id"])]).ok();
    Reply::read(wait.unwrap()).refused(403, "denied");
    wait_until("the gateway closes", || !phone.site.is_open());
    assert_eq!(host.json(&["pair", "list"]), json!([]));
}

#[test]
fn a_revocation_ends_what_is_open_and_the_last_one_closes_the_gateway() {
    let host = Host::new("desk");
    let (lost, kept) = (paired(&host, "Lost", &[]), paired(&host, "Kept", &["--app"]));
    let long_poll = |phone: &Phone| {
        let poll = phone.signed_in().send("POST", "/v1/events", r#"{"waitMs":600000}"#).unwrap();
        phone.call("/v1/flights", json!({})).ok();
        poll
    };
    let mut stream = lost.signed_in().send("GET", "/v1/events/stream", "").unwrap();
    stream.read_exact(&mut [0; 12]).unwrap();
    let (poll, other_poll) = (long_poll(&lost), long_poll(&kept));
    assert!(host.scout(&["pair", "revoke", " lost"]).ok().contains("Revoked Lost"));
    Reply::read(poll).refused(403, "revoked");
    stream.read_to_end(&mut Vec::new()).unwrap();
    lost.call("/v1/flights", json!({})).refused(403, "revoked");
    lost.ask_about_self("/session/challenge").refused(403, "revoked");
    assert_eq!(host.json(&["pair", "list"])[0]["control"], true, "an app has control by default");

    host.scout(&["pair", "revoke", &kept.id[..8]]).ok();
    Reply::read(other_poll).refused(403, "revoked");
    wait_until("the gateway closes", || !kept.site.is_open());
}

#[test]
fn links_devices_the_port_and_the_pin_outlive_a_crash_and_sessions_do_not() {
    let host = Host::new("desk");
    let (mut phone, unused) = (paired(&host, "Phone", &[]), link(&host, &["pair"]));
    host.kill_node();
    host.scout(&["node", "start"]).ok();
    wait_until("the gateway reopens", || phone.site.is_open());
    phone.call("/v1/flights", json!({})).refused(401, "unauthorized");
    phone.sign_in();
    phone.call("/v1/flights", json!({})).ok();
    Phone::new(Site::of(&unused)).claim(&unused, "Tablet").ok();
}

#[test]
fn a_port_that_is_taken_at_a_restart_is_waited_for() {
    let host = Host::new("desk");
    let mut phone = paired(&host, "Phone", &[]);
    host.scout(&["node", "stop"]).ok();
    let squatter = wait_for("the port is free", || TcpListener::bind(&phone.site.authority).ok());
    host.scout(&["node", "start"]).ok();
    wait_until("it complains", || host.read(".openscout/node/node.log").contains("cannot listen"));
    drop(squatter);
    wait_until("the gateway reopens", || phone.site.is_open());
    phone.sign_in();
}

#[test]
fn a_device_is_good_at_one_gateway_even_if_its_record_is_copied() {
    let (desk, mini) = (Host::new("desk"), Host::new("mini"));
    mini.join(&desk);
    let mut phone = paired(&desk, "Phone", &["--control"]);
    let file = ".openscout/node/gateway/access.json";
    mini.write(file, desk.read(file));
    mini.scout(&["node", "restart"]).ok();
    let elsewhere = Site::of(&link(&mini, &["pair"]));
    assert_ne!(elsewhere.authority, phone.site.authority);
    assert!(Site { pin: phone.site.pin, ..elsewhere.clone() }.send("GET", "/", "").is_err());
    phone.site = elsewhere;
    phone.call("/v1/flights", json!({})).refused(401, "unauthorized");
    phone.ask_about_self("/session/challenge").refused(403, "revoked");
}

#[test]
fn a_damaged_file_admits_nobody_and_stops_nothing_else() {
    let host = Host::new("desk");
    let file = ".openscout/node/gateway/access.json";
    host.write(file, "{\"devices\":");
    host.scout(&["node", "restart"]).ok();
    host.scout(&["who"]).ok();
    host.scout(&["pair"]).fails_with(&["access.json is damaged"]);
    assert_eq!(host.read(file), "{\"devices\":");
}
