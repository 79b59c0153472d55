use std::net::SocketAddr;

use serde::Deserialize;

/// The `[mesh]` table of `config.toml`.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Every interface when absent. With port 0 the node picks a port and keeps it.
    pub listen: Option<SocketAddr>,
    pub mdns: bool,
    pub beacon: bool,
}

impl Settings {
    /// Reachable from this host only.
    pub fn loopback() -> Self {
        Self { listen: Some(([127, 0, 0, 1], 0).into()), mdns: false, beacon: false }
    }

    /// Whether the node advertises itself and hears others. On loopback it never does.
    pub fn discovers(&self) -> bool {
        (self.mdns || self.beacon) && !self.listen.is_some_and(|listen| listen.ip().is_loopback())
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self { listen: None, mdns: true, beacon: true }
    }
}
