//! Pairing hosts and watching them find each other.

use serde_json::Value;

use super::{Host, wait_for};

impl Host {
    /// Joins by the long invite, which needs no discovery, and waits until both are online.
    #[track_caller]
    pub(crate) fn join(&self, inviter: &Self) {
        self.scout(&["mesh", "join", &inviter.invite("invite")]).ok();
        self.sees(inviter, "online");
        inviter.sees(self, "online");
    }

    /// The `code` or the long `invite` of a new invite.
    #[track_caller]
    pub(crate) fn invite(&self, form: &str) -> String {
        self.json(&["mesh", "invite"])[form].as_str().unwrap().to_owned()
    }

    pub(crate) fn mesh(&self) -> Value {
        self.json(&["mesh", "status"])
    }

    pub(crate) fn id(&self) -> String {
        self.mesh()["localNode"]["id"].as_str().unwrap().to_owned()
    }

    /// The row of `peer` in `mesh status` once it is in `state`. It runs nothing on `peer`.
    #[track_caller]
    pub(crate) fn sees(&self, peer: &Self, state: &str) -> Value {
        wait_for(&format!("{} sees {} {state}", self.name, peer.name), || {
            let status = self.mesh();
            let mut rows = status["nodes"].as_object().unwrap().values();
            rows.find(|row| row["name"] == *peer.name && row["state"] == state).cloned()
        })
    }

    /// The names of the members, sorted.
    pub(crate) fn members(&self) -> Vec<String> {
        let peers = self.json(&["mesh", "peers"]);
        peers.as_array().unwrap().iter().map(|peer| peer["name"].as_str().unwrap().into()).collect()
    }

    /// The finding of `mesh doctor` with this code, which must be there.
    #[track_caller]
    pub(crate) fn diagnosis(&self, code: &str) -> Value {
        let run = self.scout(&["mesh", "doctor", "--json"]);
        let report: Value = serde_json::from_str(&run.stdout).unwrap();
        assert_eq!(run.code, Some(if report["ok"] == true { 0 } else { 1 }));
        let found =
            report["findings"].as_array().unwrap().iter().find(|found| found["code"] == code);
        found.unwrap_or_else(|| panic!("no {code} in {report:#}")).clone()
    }
}
