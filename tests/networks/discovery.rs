//! Each way of finding a peer is enough alone, on every kind of network.

use serde_json::json;

use super::{
    MULTICAST, MULTICAST_OR_BROADCAST, NO_DISCOVERY, asks_go_both_ways, join_by_code, readdress,
    within,
};
use crate::{
    lab::{Lab, Station},
    support::{Background, Host, Run, wait_for, wait_until},
};

/// Pairs by code, then moves both nodes while they are stopped, so that no saved address helps.
fn is_enough_alone(way: &str, settings: &str) {
    let lab = Lab::new();
    let [mini, laptop] = ["mini", "laptop"].map(|name| Station::new(lab.machine(), name, settings));
    within(3, &format!("pairing by {way}"), || join_by_code(&laptop, &mini));
    assert_eq!(laptop.sees(&mini, "online")["foundBy"], way);
    for (station, number) in [(&mini, 101), (&laptop, 102)] {
        station.scout(&["node", "stop"]).ok();
        readdress(&station.machine, number);
    }
    mini.scout(&["node", "start"]).ok();
    let row = within(1, &format!("found by {way} at start"), || laptop.sees(&mini, "online"));
    assert_eq!(row["address"], "10.77.0.101:43140");
    asks_go_both_ways(&laptop, &mini);
}

#[test]
#[ignore = "needs root and network namespaces"]
fn mdns_is_enough_alone() {
    is_enough_alone("mdns", "beacon = false");
}

#[test]
#[ignore = "needs root and network namespaces"]
fn the_beacon_is_enough_alone() {
    is_enough_alone("beacon", "mdns = false");
}

#[test]
#[ignore = "needs root and network namespaces"]
fn each_new_invite_is_heard_by_mdns() {
    let lab = Lab::new();
    let station = |name| Station::new(lab.machine(), name, "beacon = false");
    let (mini, joiners) = (station("mini"), ["one", "two", "three"].map(station));
    for joiner in &joiners {
        joiner.scout(&["mesh", "discover", "--timeout", "0"]).ok();
    }
    for joiner in &joiners {
        within(3, "pairing with a cached advert", || join_by_code(joiner, &mini));
    }
    joiners[0].sees(&joiners[2], "online");
}

#[test]
#[ignore = "needs root and network namespaces"]
fn the_mesh_falls_back_as_the_network_takes_more_away() {
    let lab = Lab::new();
    lab.drop_frames(MULTICAST);
    let (mini, laptop) = (lab.station("mini"), lab.station("laptop"));
    join_by_code(&laptop, &mini);
    assert_eq!(laptop.sees(&mini, "online")["foundBy"], "beacon");
    assert!(
        laptop.diagnosis("multicast_blocked")["message"].to_string().contains("beacons arrive")
    );

    lab.drop_frames(MULTICAST_OR_BROADCAST);
    laptop.scout(&["node", "restart"]).ok();
    assert_eq!(laptop.sees(&mini, "online")["foundBy"], "saved");
    assert!(laptop.diagnosis("multicast_blocked")["message"].to_string().contains("no adverts"));

    // The new address leaves the firewall with no memory of an earlier flow.
    laptop.scout(&["node", "stop"]).ok();
    readdress(&laptop.machine, 102);
    laptop.machine.firewall();
    asks_go_both_ways(&laptop, &mini);
    mini.kill_node();
    mini.scout(&["node", "start"]).ok();
    within(10, "crash behind a firewalled dialer", || mini.sees(&laptop, "online"));
    asks_go_both_ways(&mini, &laptop);
}

#[test]
#[ignore = "needs root and network namespaces"]
fn a_firewalled_machine_joins_by_the_long_invite() {
    let lab = Lab::new();
    let (mini, laptop) = (lab.station("mini"), lab.station("laptop"));
    laptop.machine.firewall();
    mini.scout(&["mesh", "join", &laptop.invite("invite")])
        .fails_with(&["cannot reach", "join from there"]);
    laptop.join(&mini);
    asks_go_both_ways(&mini, &laptop);
}

#[test]
#[ignore = "needs root and network namespaces"]
fn ipv6_alone_works_even_with_only_link_local_addresses() {
    for settings in ["beacon = false", "mdns = false"] {
        for link_local_only in [false, true] {
            let lab = Lab::new();
            let [mini, laptop] = ["mini", "laptop"].map(|name| {
                let machine = lab.machine();
                machine.ip(&format!("address delete {}/24 dev eth0", machine.ipv4(0)));
                if link_local_only {
                    machine.ip(&format!("address delete {}/64 dev eth0", machine.ipv6(0)));
                }
                Station::new(machine, name, settings)
            });
            join_by_code(&laptop, &mini);
            laptop.scout(&["node", "restart"]).ok();
            let address = laptop.sees(&mini, "online")["address"].to_string();
            assert!(
                address.starts_with(if link_local_only { "\"[fe80:" } else { "\"[f" }),
                "{address}"
            );
            asks_go_both_ways(&laptop, &mini);
        }
    }
}

#[test]
#[ignore = "needs root and network namespaces"]
fn a_host_without_ipv6_pairs_with_one_that_has_it() {
    let lab = Lab::new();
    let (mini, laptop) = (lab.station("mini"), lab.station("laptop"));
    laptop.machine.sysctl("ipv6/conf/all/disable_ipv6", 1);
    join_by_code(&laptop, &mini);
    asks_go_both_ways(&laptop, &mini);
}

#[test]
#[ignore = "needs root and network namespaces"]
fn two_interfaces_are_one_peer_and_either_can_go() {
    let lab = Lab::new();
    let (mini, laptop) = (lab.station("mini"), lab.station("laptop"));
    join_by_code(&laptop, &mini);
    let is_on = |network: u8| {
        let known = laptop.json(&["mesh", "peers"])[0]["addresses"].to_string();
        known.contains(&mini.machine.ipv4(network))
    };
    lab.plug(&mini.machine, 1);
    lab.plug(&laptop.machine, 1);
    wait_until("the new interface is known", || is_on(1));
    assert!(is_on(0) && laptop.members() == ["mini"]);
    assert_eq!((&laptop.mesh()["nearby"], &laptop.mesh()["warnings"]), (&json!([]), &json!([])));

    lab.unplug(&laptop.machine, 0);
    within(10, "failover to a second interface", || asks_go_both_ways(&laptop, &mini));
    lab.plug(&laptop.machine, 0);
    lab.unplug(&mini.machine, 1);
    within(10, "failover to a returned interface", || asks_go_both_ways(&laptop, &mini));
}

#[test]
#[ignore = "needs root and network namespaces"]
fn a_tunnel_that_carries_only_small_unicast_packets_works() {
    let lab = Lab::new();
    let (mini, laptop) = (lab.station("mini"), Station::new(lab.machine_on(1), "laptop", ""));
    lab.route(&mini.machine, 0);
    lab.route(&laptop.machine, 1);
    laptop.scout(&["mesh", "join", &mini.invite("code")]).fails_with(&["long invite"]);
    laptop.join(&mini);

    let text = "0123456789abcdef".repeat(64 << 10);
    let file = laptop.write("prompt", &text);
    let echo = || {
        let handle = laptop.ask(&["--to", "mini#echo", "--prompt-file", file.to_str().unwrap()]);
        assert!(
            laptop.json(&["wait", &handle, "--timeout", "60"])["output"]
                .as_str()
                .unwrap()
                .contains(&text)
        );
    };
    echo();
    // The path shrinks under a live link, and no ICMP says so.
    for station in [&mini, &laptop] {
        station.machine.nft(
            "table inet tunnel { chain in { type filter hook input priority 0; meta length > 1280 drop; }; }",
        );
    }
    echo();
    laptop.scout(&["node", "restart"]).ok();
    echo();
}

#[test]
#[ignore = "needs root and network namespaces"]
fn members_tell_each_other_where_a_member_has_moved() {
    let lab = Lab::new();
    let [hub, mini, laptop] =
        ["hub", "mini", "laptop"].map(|name| Station::new(lab.machine(), name, NO_DISCOVERY));
    mini.join(&hub);
    laptop.join(&hub);
    laptop.sees(&mini, "online");
    for (station, number) in [(&mini, 101), (&laptop, 102)] {
        station.scout(&["node", "stop"]).ok();
        readdress(&station.machine, number);
    }
    mini.sees(&hub, "online");
    assert_eq!(laptop.sees(&mini, "online")["address"], "10.77.0.101:43140");

    // With the hub gone too, only the user knows.
    for station in [&hub, &mini, &laptop] {
        station.scout(&["node", "stop"]).ok();
    }
    readdress(&mini.machine, 111);
    readdress(&laptop.machine, 112);
    mini.sees(&laptop, "offline");
    laptop.scout(&["mesh", "add-address", "mini", "10.77.0.111"]).ok();
    assert_eq!(laptop.sees(&mini, "online")["foundBy"], "typed");
}

#[test]
#[ignore = "needs root and network namespaces"]
fn two_nodes_share_a_host_with_or_without_a_network() {
    for plugged in [true, false] {
        let lab = Lab::new();
        let first = lab.station("first");
        if !plugged {
            lab.unplug(&first.machine, 0);
        }
        let second = Host::bare("second", Some(first.machine.name()));
        second.project("second");
        second.set_up();
        join_by_code(&second, &first);
        let listening = second.mesh()["listening"].take();
        second.scout(&["node", "restart"]).ok();
        assert_eq!(second.mesh()["listening"], listening);
        asks_go_both_ways(&first, &second);
    }
}

#[test]
#[ignore = "needs root and network namespaces"]
fn discover_lists_the_unpaired_nodes_that_asked_to_be_seen() {
    let lab = Lab::new();
    let [mini, laptop, quiet] = ["mini", "laptop", "quiet"].map(|name| lab.station(name));
    mini.invite("code");
    let discover = || laptop.json(&["mesh", "discover", "--timeout", "2"])["nearby"].take();
    let nearby = wait_for("mini is heard both ways", || {
        Some(discover()).filter(|nearby| nearby[0]["foundBy"] == json!(["mdns", "beacon"]))
    });
    assert_eq!(nearby.as_array().unwrap().len(), 1, "{nearby:#}");
    assert_eq!((&nearby[0]["id"], &nearby[0]["inviting"]), (&json!(mini.id()), &json!(true)));
    assert!(laptop.scout(&["mesh", "status"]).ok().contains(&mini.id()[..12]));
    laptop.scout(&["ask", "--to", "mini#echo.node:mini", "x"]).fails_with(&["no peers"]);
    assert_eq!(Run::from(quiet.program("ss").arg("-Htuan").output().unwrap()).ok(), "");

    mini.kill_node();
    assert_eq!(discover(), json!([]));
}

#[test]
#[ignore = "needs root, network namespaces and Avahi"]
fn a_stock_avahi_browse_resolves_the_service() {
    let lab = Lab::new();
    let (mini, desktop) = (lab.station("mini"), lab.machine());
    let code = mini.invite("code");
    // `ip netns exec` gives it mounts of its own, so this system bus is not the host's.
    let script = "mount -t tmpfs none /run && mkdir /run/dbus && dbus-daemon --system --fork \
                  && avahi-daemon --daemonize --no-chroot --no-drop-root --no-rlimits \
                  && exec avahi-browse --resolve --parsable _scout._udp";
    let mut browse = desktop.command("sh");
    browse.args(["-c", script]);
    let browse = Background::start(browse);
    let line = wait_for("avahi resolves the service", || {
        let printed = browse.printed();
        assert!(!printed.stderr.contains("not found"), "see .ci/packages: {}", printed.stderr);
        printed.stdout.lines().find(|line| line.contains(";10.77.0.1;43140;")).map(String::from)
    });
    assert!(line.contains(&format!("id={}", mini.id())), "{line}");
    assert!(line.contains(&format!("invites={}", &code[..3])), "{line}");
    assert!(!line.contains("mini") && !line.contains(&code[4..]), "{line}");
}
