//! `scout mesh doctor` names the fault that the lab put there.

use super::join_by_code;
use crate::lab::Lab;

#[test]
#[ignore = "needs root and network namespaces"]
fn the_doctor_tells_blocked_udp_from_a_denied_local_network() {
    let lab = Lab::new();
    let (mini, laptop) = (lab.station("mini"), lab.station("laptop"));
    laptop.machine.sysctl("ipv6/conf/all/disable_ipv6", 1);
    join_by_code(&laptop, &mini);
    let healthy = laptop.scout(&["mesh", "doctor"]).ok();
    assert!(
        healthy.contains("mini answers") && healthy.contains("by mDNS and by beacon"),
        "{healthy}"
    );
    let advice = |code| {
        let finding = laptop.diagnosis(code);
        assert_eq!(finding["severity"], "failure");
        format!("{} {}", finding["message"], finding["next"])
    };

    lab.drop_frames("udp dport 43140");
    assert!(advice("udp_blocked").contains("advertising but does not answer, so UDP port 43140"));
    assert_eq!(laptop.scout(&["mesh", "ping", "mini"]).code, Some(1));

    let filter = "table inet out { chain out { type filter hook output priority 0; udp dport 43140 drop; }; }";
    laptop.machine.nft(filter);
    assert!(advice("udp_blocked").contains("blocked on this machine"));
    laptop.machine.nft("delete table inet out");

    // The same error, EHOSTUNREACH, that macOS gives without the Local Network permission.
    laptop.machine.ip(&format!("route add unreachable {}", mini.machine.ipv4(0)));
    assert!(advice("local_network_denied").contains("Privacy & Security > Local Network"));
}

#[test]
#[ignore = "needs root and network namespaces"]
fn a_node_paired_by_a_revoked_one_is_told_that_it_is_not_a_member() {
    let lab = Lab::new();
    let [mini, stolen, late] = ["mini", "stolen", "late"].map(|name| lab.station(name));
    join_by_code(&stolen, &mini);
    lab.partition(&[&mini.machine], &[&stolen.machine, &late.machine]);
    mini.scout(&["mesh", "revoke", "stolen"]).ok();
    join_by_code(&late, &stolen);
    stolen.scout(&["node", "stop"]).ok();
    lab.heal();

    assert_eq!(late.diagnosis("not_paired")["node"]["name"], "mini");
    assert!(mini.members().is_empty());
}
