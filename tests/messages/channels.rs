//! Channels span the members.

use serde_json::json;

use super::{bodies, lines, pair, reaches, send, watching};
use crate::support::{Host, wait_until};

#[test]
fn a_node_that_was_offline_catches_up_and_a_later_member_gets_no_history() {
    let (laptop, mini) = pair();
    let desk = Host::new("desk");
    desk.join(&mini);
    desk.sees(&laptop, "online");
    desk.scout(&["node", "stop"]).ok();
    let mut last = String::new();
    for number in 0..10 {
        last = send(&laptop, &["--channel", "#Release Notes", &format!("laptop {number}")]);
        send(&mini, &["--to", "channel:release-notes", &format!("mini {number}")]);
    }
    wait_until("only desk lacks it", || {
        laptop.json(&["status", &last])["waitingFor"] == json!(["desk"])
    });
    desk.scout(&["node", "start"]).ok();
    let read = ["channel", "release-notes", "--latest", "100"];
    for host in [&laptop, &mini, &desk] {
        wait_until("it has them all", || bodies(host, &read).len() >= 20);
        for sender in ["laptop", "mini"] {
            let mut own = bodies(host, &read);
            own.retain(|body| body.starts_with(sender));
            assert_eq!(own, (0..10).map(|n| format!("{sender} {n}")).collect::<Vec<_>>());
        }
    }
    reaches(&laptop, &last, "stored");

    let late = Host::new("late");
    late.join(&laptop);
    send(&laptop, &["--ref", &last, "welcome"]);
    wait_until("the new member has only that", || bodies(&late, &read) == ["welcome"]);
    assert_eq!(late.json(&["channel", "--list"]), json!(["release-notes"]));
}

#[test]
fn five_hundred_messages_outlive_twenty_crashes_of_their_receiver() {
    let (laptop, mini) = pair();
    let watch = watching(&mini, &["watch", "--channel", "ops", "--limit", "500", "--json"]);
    let numbers: Vec<_> = (0..500).map(|number| number.to_string()).collect();
    for some in numbers.chunks(25) {
        laptop.post_many("ops", some);
        wait_until("the watch has started the node again", || mini.node_pid().is_some());
        mini.kill_node();
    }
    let seen = lines(&watch.finish().ok());
    assert_eq!(seen.iter().map(|m| m["body"].as_str().unwrap()).collect::<Vec<_>>(), numbers);
    assert_eq!(bodies(&mini, &["channel", "ops", "--latest", "1000"]), numbers);
}

#[test]
fn each_reader_has_a_mark_of_its_own_and_misses_nothing_by_reading_in_pages() {
    let host = Host::new("laptop");
    for body in ["a", "b", "- c"] {
        assert_eq!(host.json(&["broadcast", body])["routeKind"], "broadcast");
    }
    let read = ["channel", "shared", "--as", "ann", "--unread", "--mark-read", "--latest", "2"];
    assert_eq!(bodies(&host, &read), ["a", "b"]);
    assert_eq!(bodies(&host, &read), ["- c"]);
    assert_eq!(bodies(&host, &read), [""; 0]);
    assert_eq!(bodies(&host, &["channel", "--as", "bob", "--unread"]), ["a", "b", "- c"]);
    assert_eq!(bodies(&host, &["channel", "shared", "--latest", "2"]), ["b", "- c"]);
    assert_eq!(host.scout(&["broadcast", "--channel", "ops", "d"]).code, Some(2));
}

#[test]
fn a_watch_starts_now_or_at_the_time_given() {
    let host = Host::new("laptop");
    send(&host, &["--channel", "shared", "old"]);
    let then = host.json(&["latest"])[0]["createdAt"].as_u64().unwrap() + 1;
    let watch = watching(&host, &["watch", "--once"]);
    send(&host, &["--channel", "other", "elsewhere"]);
    send(&host, &["--channel", "shared", "new"]);
    assert!(watch.finish().ok().ends_with(")\n  new\n"));
    for (since, first) in [("1H", "old"), ("2020-01-01", "old"), (&then.to_string(), "new")] {
        assert_eq!(host.json(&["watch", "--once", "--since", since])["body"], first);
    }
    assert_eq!(bodies(&host, &["channel", "shared", "--since", "2100-01-01"]), [""; 0]);
    assert!(host.scout(&["inbox", "--since", "lately"]).stderr.contains("is no time"));
}
