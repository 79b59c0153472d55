//! The `[gateway]` table of `config.toml`.

use std::{
    net::{IpAddr, Ipv6Addr, SocketAddr},
    path::PathBuf,
};

use rustls::pki_types::ServerName;
use serde::Deserialize;

use crate::expand_tilde;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct GatewayTable {
    listen: Option<SocketAddr>,
    room_port: Option<u16>,
    host: Option<String>,
    certificate: Option<PathBuf>,
    key: Option<PathBuf>,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Settings {
    pub(super) ip: IpAddr,
    /// With 0 the node picks a port and keeps it.
    pub(super) port: u16,
    pub(super) room_port: u16,
    /// The name or address that links are made with.
    pub(super) host: Option<String>,
    /// The user's certificate chain and its key.
    pub(super) certificate: Option<[PathBuf; 2]>,
}

impl GatewayTable {
    /// A node whose mesh is kept to one address keeps its gateway there too.
    pub(crate) fn check(self, mesh: &scout_mesh::Settings) -> Result<Settings, String> {
        let full = |path: PathBuf| {
            let full = expand_tilde(&path).filter(|path| path.is_absolute());
            full.ok_or_else(|| format!("[gateway] needs full paths, not {path:?}"))
        };
        let certificate = match (self.certificate, self.key) {
            (Some(chain), Some(key)) => Some([full(chain)?, full(key)?]),
            (None, None) => None,
            _ => return Err("gateway.certificate and gateway.key go together".into()),
        };
        let host = self.host.as_deref().map(host_name).transpose();
        Ok(Settings {
            ip: self.listen.or(mesh.listen).map_or(Ipv6Addr::UNSPECIFIED.into(), |at| at.ip()),
            port: self.listen.map_or(0, |listen| listen.port()),
            room_port: self.room_port.unwrap_or(0),
            host: host.map_err(|why| format!("gateway.host: {why}"))?,
            certificate,
        })
    }
}

/// One spelling of a DNS name or an address, with no brackets.
pub(super) fn host_name(typed: &str) -> Result<String, String> {
    let host = typed.trim().trim_matches(['[', ']']).trim_end_matches('.').to_ascii_lowercase();
    match (host.parse::<IpAddr>(), ServerName::try_from(host.as_str())) {
        (Ok(ip), _) => Ok(ip.to_string()),
        (_, Ok(_)) => Ok(host),
        _ => Err(format!("{typed:?} is no host name or address; give it with no scheme or port")),
    }
}
