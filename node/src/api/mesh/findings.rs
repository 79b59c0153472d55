//! From what was observed to a cause and its cure.

use std::{collections::BTreeMap, io::ErrorKind, net::SocketAddr};

use schemars::JsonSchema;
use scout_mesh::{NodeId, PROTOCOL_VERSION, Presence, Unreachable};
use scout_pairing::Roster;
use serde::{Deserialize, Serialize};

use crate::{Refusal, api::NodeRef, node::Node};

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub severity: Severity,
    /// Stable, for programs.
    pub code: String,
    /// The member that it is about.
    pub node: Option<NodeRef>,
    pub message: String,
    /// The cure.
    pub next: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Ok,
    Warning,
    Failure,
}

impl Finding {
    pub fn ok(code: &str, message: String) -> Self {
        Self { severity: Severity::Ok, code: code.into(), node: None, message, next: None }
    }

    pub fn warning(code: &str, message: impl Into<String>, next: impl Into<String>) -> Self {
        Self {
            severity: Severity::Warning,
            next: Some(next.into()),
            ..Self::ok(code, message.into())
        }
    }

    pub fn failure(code: &str, message: impl Into<String>, next: impl Into<String>) -> Self {
        Self { severity: Severity::Failure, ..Self::warning(code, message, next) }
    }

    pub(super) fn about(self, node: &NodeRef) -> Self {
        Self { node: Some(node.clone()), ..self }
    }

    pub(in crate::api) fn sentence(&self) -> String {
        self.next.iter().fold(self.message.clone(), |message, next| format!("{message}; {next}"))
    }
}

impl From<Refusal> for Finding {
    fn from(Refusal { code, message, next, .. }: Refusal) -> Self {
        Self { severity: Severity::Failure, code, node: None, message, next }
    }
}

/// What is wrong whatever the network does.
pub(super) fn of_this_node(node: &Node) -> Vec<Finding> {
    let roster = node.roster();
    let mut findings = Vec::from_iter(revocation(&roster));
    let mut by_name = BTreeMap::<_, Vec<NodeId>>::new();
    for (id, name) in roster.members.iter().chain([(&roster.id, &roster.name)]) {
        by_name.entry(name).or_default().push(*id);
    }
    for (name, ids) in by_name.into_iter().filter(|(_, ids)| ids.len() > 1) {
        let ids: Vec<_> = ids.iter().map(NodeId::short).collect();
        findings.push(Finding::failure(
            "name_clash",
            format!("{} nodes are named {name}: {}", ids.len(), ids.join(", ")),
            "run `scout mesh rename NAME` on one, or `scout mesh revoke ID` if one is gone for good",
        ));
    }
    if let Some(mesh) = node.membership.mesh() {
        findings.extend(mesh.discovery_failures().iter().map(|failure| {
            let next = "stop the program that holds its port, then run `scout node restart`";
            Finding::warning("discovery_failed", failure, next)
        }));
    }
    findings
}

/// A name that is unknown because of a revocation says so.
pub(in crate::api) fn with_revocations(node: &Node, refusal: Refusal) -> Refusal {
    if !matches!(refusal.code.as_str(), "unknown_node" | "unknown_target") {
        return refusal;
    }
    let roster = node.roster();
    let words = || refusal.message.split([' ', ';']);
    let named = roster.revoked.values().find(|name| words().any(|word| word == *name));
    let (cause, next) = match (revocation(&roster), named) {
        (Some(own), _) => (own.message, own.next),
        (None, Some(name)) if refusal.code == "unknown_node" => {
            (format!("{name} was revoked"), Some("`scout mesh status` lists the members".into()))
        }
        _ => return refusal,
    };
    Refusal { message: format!("{}; {cause}", refusal.message), next, ..refusal }
}

pub(in crate::api) fn revocation(roster: &Roster) -> Option<Finding> {
    Some(Finding::failure(
        "revoked",
        format!("this node was revoked by {}", roster.revoked_by.as_ref()?),
        "run `scout mesh leave` for a new key, then pair again",
    ))
}

/// A member that is there and still not linked. Mere silence is no fault: laptops sleep.
pub(in crate::api) fn of_refusal(member: &NodeRef, presence: &Presence) -> Option<Finding> {
    let failure = presence.failure.as_ref()?;
    let is_silence = matches!(failure, Unreachable::Silent | Unreachable::NoAddress);
    (!is_silence).then(|| of_failure(member, failure, presence, false))
}

/// `advertising` says that the member's adverts were heard just now.
pub(super) fn of_failure(
    member: &NodeRef,
    failure: &Unreachable,
    presence: &Presence,
    advertising: bool,
) -> Finding {
    let name = &member.name;
    let add_address = format!("run `scout mesh add-address {name} HOST`");
    let port =
        presence.addresses.first().map_or_else(String::new, |at| format!(" port {}", at.port()));
    let finding = match failure {
        Unreachable::NoAddress => Finding::failure(
            "no_address",
            format!("no address is known for {name}"),
            format!("{add_address}, and check the spelling of any that `scout mesh peers` lists"),
        ),
        Unreachable::Silent if advertising => Finding::failure(
            "udp_blocked",
            format!("{name} is advertising but does not answer, so UDP{port} is blocked"),
            format!("allow UDP{port} in the firewall of either machine"),
        ),
        Unreachable::Silent => Finding::failure(
            "unreachable",
            format!(
                "{name} does not answer: it is asleep, stopped or elsewhere, or UDP is blocked"
            ),
            format!("run `scout node start` there and allow UDP{port}; if it moved, {add_address}"),
        ),
        Unreachable::SendFailed(ErrorKind::PermissionDenied) => Finding::failure(
            "udp_blocked",
            format!("UDP to {name} is blocked on this machine"),
            format!("allow outgoing UDP{port} in this machine's firewall"),
        ),
        Unreachable::SendFailed(ErrorKind::HostUnreachable) => Finding::failure(
            "local_network_denied",
            format!("this machine will not send to {name} (no route to host)"),
            "on macOS, allow Scout or your terminal under System Settings > Privacy & Security > \
             Local Network, then run `scout node restart`; elsewhere, check the routes",
        ),
        Unreachable::SendFailed(cause) => Finding::failure(
            "no_route",
            format!("this machine cannot send to {name} ({cause})"),
            format!("connect to its network or VPN; if it moved, {add_address}"),
        ),
        Unreachable::WrongKey(address, _) => Finding::failure(
            "wrong_key",
            format!("a node with another key answers at {address}, where {name} was expected"),
            format!(
                "if {name} left the mesh, run `scout mesh revoke {name}`; if it moved, {add_address}"
            ),
        ),
        Unreachable::Version(version) => {
            Finding { severity: Severity::Failure, ..of_version(name, *version) }
        }
        Unreachable::NotPaired | Unreachable::NoInvite => Finding::failure(
            "not_paired",
            format!("{name} does not count this node as a member"),
            format!(
                "run `scout mesh leave` here, then join with a code from `scout mesh invite` on {name}"
            ),
        ),
        Unreachable::ThisNodeCloned => Finding::failure(
            "clone",
            format!(
                "{name} sees this node's key on two machines, so this home was copied; asks are held"
            ),
            "run `scout mesh leave` on the copy, then pair it again",
        ),
        Unreachable::PeerCloned => {
            let places: Vec<_> = presence.clones.iter().map(SocketAddr::to_string).collect();
            Finding::failure(
                "clone",
                format!(
                    "{name} runs at {}, so its home was copied; asks are held",
                    places.join(" and ")
                ),
                "run `scout mesh leave` on the copy, then pair it again",
            )
        }
    };
    finding.about(member)
}

pub(super) fn of_version(name: &str, version: u16) -> Finding {
    let older = if version < PROTOCOL_VERSION { name } else { "this machine" };
    Finding::warning(
        "version_mismatch",
        format!("{name} speaks protocol version {version} and this node speaks {PROTOCOL_VERSION}"),
        format!("upgrade Scout on {older}, then run `scout node restart` on it"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(failure: Unreachable) -> Option<String> {
        let member = NodeRef { id: "00".into(), name: "mini".into() };
        let presence = Presence { failure: Some(failure), ..Presence::default() };
        of_refusal(&member, &presence).map(|finding| finding.sentence())
    }

    #[test]
    fn a_version_mismatch_names_the_older_side() {
        let advice = |version| refusal(Unreachable::Version(version)).unwrap();
        assert!(advice(PROTOCOL_VERSION - 1).contains("upgrade Scout on mini"));
        assert!(advice(PROTOCOL_VERSION + 1).contains("upgrade Scout on this machine"));
    }

    #[test]
    fn a_sleeping_member_is_no_warning() {
        assert_eq!(refusal(Unreachable::Silent), None);
    }
}
