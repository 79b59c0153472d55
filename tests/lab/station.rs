//! A Scout host on a machine of its own.

use std::ops::Deref;

use super::{Lab, Machine};
use crate::support::Host;

/// The host comes first, so that its node stops before its machine goes.
pub(crate) struct Station {
    host: Host,
    pub(crate) machine: Machine,
}

impl Lab {
    /// A running node with the default settings and a project named after it.
    pub(crate) fn station(&self, name: &str) -> Station {
        Station::new(self.machine(), name, "")
    }
}

impl Station {
    /// `mesh` is the body of the `[mesh]` table.
    pub(crate) fn new(machine: Machine, name: &str, mesh: &str) -> Self {
        let host = Host::bare(name, Some(machine.name()));
        host.configure(&format!("[mesh]\n{mesh}"));
        host.project(name);
        host.set_up();
        Self { host, machine }
    }
}

impl Deref for Station {
    type Target = Host;

    fn deref(&self) -> &Host {
        &self.host
    }
}
