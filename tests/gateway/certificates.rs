//! The gateway's own certificate and the user's, as OpenSSL and curl see them.

use super::{
    client::{Site, part},
    link, paired, text,
};
use crate::support::{Host, Run, wait_until};

fn shell(host: &Host, script: &str) -> Run {
    host.program("sh").args(["-ec", script]).output().unwrap().into()
}

fn served(host: &Host, site: &Site) -> String {
    let show = format!("openssl s_client -connect {} | openssl x509 -text", site.authority);
    shell(host, &show).ok()
}

/// Writes `leaf.pem` and `leaf.key` for `localhost`, with a new key.
fn issue(host: &Host, serial: u8) {
    let key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
    let script = format!(
        "test -e ca.pem || openssl req -x509 {key} -subj /CN=ca -keyout ca.key -out ca.pem
         openssl req {key} -subj /CN=leaf -keyout leaf.key -out leaf.csr
         echo subjectAltName=DNS:localhost > names
         openssl x509 -req -in leaf.csr -CA ca.pem -CAkey ca.key -set_serial {serial} -extfile names -out leaf.pem"
    );
    shell(host, &script).ok();
}

#[test]
fn its_own_suits_a_phone_and_stays_through_restarts_and_a_new_address() {
    let host = Host::new("desk");
    let mut phone = paired(&host, "Phone", &[]);
    let first = served(&host, &phone.site);
    for fact in ["P-256", "TLS Web Server Authentication", "IP Address:127.0.0.1"] {
        assert!(first.contains(fact) && !first.contains("desk"), "no {fact} in {first}");
    }
    let lasts = |days: u32| {
        let check = format!("openssl x509 -in first.pem -checkend {}", days * 86_400);
        shell(&host, &check).code == Some(0)
    };
    host.write("first.pem", &first);
    assert!(lasts(700) && !lasts(824));

    host.configure("[gateway]\nlisten = \"[::1]:0\"");
    host.scout(&["node", "restart"]).ok();
    let moved = Site::of(&link(&host, &["pair"]));
    assert!(moved.authority.starts_with("[::1]:") && moved.pin == phone.site.pin);
    assert_eq!(served(&host, &moved), first);
    phone.site = moved;
    phone.sign_in();
}

#[test]
fn a_trusted_one_gives_control_and_is_read_again_when_renewed() {
    let mut host = Host::on_loopback("desk");
    issue(&host, 1);
    host.set_env("SSL_CERT_FILE", host.path("ca.pem").to_str().unwrap());
    host.set_up();
    let before = link(&host, &["pair"]);
    host.configure("[gateway]\ncertificate = \"~/leaf.pem\"\nkey = \"~/leaf.key\"");
    let offer = host.json(&["pair"]);
    let (url, site) = (text(&offer["url"]), Site::of(&text(&offer["url"])));
    assert!(url.starts_with("https://localhost:") && offer["control"] == true, "{offer}");
    assert_eq!(site.authority.replace("localhost", "127.0.0.1"), Site::of(&before).authority);
    shell(&host, &format!("curl -fsS --cacert ca.pem {}/session.js", site.origin)).ok();
    assert_eq!(host.json(&["pair", "--host", "127.0.0.1"])["control"], false, "not its name");

    let half_renewed = host.read("leaf.key");
    issue(&host, 2);
    let key = host.read("leaf.key");
    host.write("leaf.key", half_renewed);
    assert!(served(&host, &site).contains("Serial Number: 1 "));
    host.write("leaf.key", format!("\u{feff}{}", key.replace('\n', "\r\n")));
    wait_until("it is renewed", || served(&host, &site).contains("Serial Number: 2 "));
    assert_eq!(part(&url, "pin"), part(&before, "pin"));
    assert_eq!(site.get("/").status, 200, "the pin still holds");
}

#[test]
fn one_that_is_missing_or_untrusted_is_named_and_gives_no_control() {
    let host = Host::new("desk");
    host.configure("[gateway]\ncertificate = \"~/leaf.pem\"\nkey = \"~/leaf.key\"");
    host.scout(&["pair"]).fails_with(&["leaf.pem", "No such file", "[gateway]"]);
    issue(&host, 1);
    let offer = host.json(&["pair"]);
    assert!(offer["control"] == false && offer["notes"].to_string().contains("does not trust"));
    host.scout(&["pair", "--host", "other.example"]).fails_with(&["does not answer to"]);
}
