//! Hooks that are URLs.

use rustls::version::{TLS12, TLS13};

use super::{
    echo,
    hooks::logged,
    host,
    receiver::{Receiver, certified},
};
use crate::support::Host;

fn webhook(host: &Host, name: &str, scheme: &str, receiver: &Receiver, settings: &str) {
    let url = format!("{scheme}://127.0.0.1:{}/in/s3cret?key=s3cret", receiver.port);
    host.configure(&format!("[hook.{name}]\nurl = \"{url}\"\n{settings}"));
}

#[test]
fn a_webhook_is_retried_only_where_that_can_help_and_its_secrets_stay_out_of_the_log() {
    let host = host();
    let receiver = Receiver::start(None, &[503, 200, 404, 307]);
    webhook(&host, "web", "http", &receiver, "headers.Authorization = \"Bearer s3cret\"");
    for prompt in ["retried", "not found", "moved", "last"] {
        echo(&host, prompt);
    }
    for answer in ["retried", "retried", "not found", "moved", "last"] {
        let post = receiver.next();
        assert_eq!(post.event["payload"]["flight"]["output"], answer);
        assert!(post.head.starts_with("POST /in/s3cret?key=s3cret HTTP/1.1\r\n"), "{}", post.head);
        let host = format!("host: 127.0.0.1:{}", receiver.port);
        for header in [&host, "content-type: application/json", "authorization: Bearer s3cret"] {
            assert!(post.head.lines().any(|line| line == header), "{}", post.head);
        }
    }
    logged(&host, "503 Service Unavailable; trying again in 1s");
    let log = logged(&host, "404 Not Found; given up");
    assert!(!log.contains("s3cret"), "{log}");
}

#[test]
fn https_reaches_only_a_server_that_proves_its_name() {
    let mut host = Host::on_loopback("mini");
    let servers = [
        ("new", "127.0.0.1", &TLS13),
        ("old", "127.0.0.1", &TLS12),
        ("misnamed", "127.0.0.2", &TLS13),
        ("stranger", "127.0.0.1", &TLS13),
    ];
    let [new, old, misnamed, stranger] = servers.map(|(name, address, version)| {
        let receiver = Receiver::start(Some(certified(&host, name, address, version)), &[]);
        webhook(&host, name, "https", &receiver, "retries = 0");
        receiver
    });
    let trusted = ["new", "old", "misnamed"].map(|name| host.read(&format!("{name}-ca.pem")));
    let roots = host.write("roots.pem", trusted.concat());
    host.set_env("SSL_CERT_FILE", roots.to_str().unwrap());
    host.project("vox");
    host.set_up();

    echo(&host, "over TLS");
    for receiver in [new, old] {
        assert_eq!(receiver.next().event["payload"]["flight"]["output"], "over TLS");
    }
    logged(&host, "its certificate is for another name");
    assert!(!logged(&host, "UnknownIssuer").contains("s3cret"));
    assert!(misnamed.has_none() && stranger.has_none());
}
