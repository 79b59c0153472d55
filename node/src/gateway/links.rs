//! Opens a port for a new link, and says how the link reaches it.

use std::sync::Arc;

use axum::http::Uri;
use scout_pairing::device::Door;

use super::{
    Server,
    ports::{self, Port},
    settings::host_name,
    visit::answers_to,
};
use crate::{Refusal, node::Node};

/// A port that is open. It closes again unless something is saved for it before the next await.
pub(crate) struct Entrance {
    pub(crate) door: Door,
    pub(crate) origin: String,
    /// SHA-256 of the gateway's own key, where a client can reach that key.
    pub(crate) pin: Option<Vec<u8>>,
    /// A browser takes the certificate without a warning.
    pub(crate) trusted: bool,
    /// What the user should know before handing the link on.
    pub(crate) notes: Vec<String>,
}

impl Entrance {
    pub(crate) fn local(node: &Arc<Node>) -> Result<Self, Refusal> {
        let notes = open(node, Port::Local)?;
        let origin = format!("http://{}", node.gateway.open.lock()[&Port::Local].address());
        Ok(Self { door: Door::Local, origin, pin: None, trusted: true, notes })
    }

    /// By the user's proxy if there is one, unless the gateway's own port is asked for.
    pub(crate) async fn for_devices(
        node: &Arc<Node>,
        host: Option<&str>,
        pinned: bool,
    ) -> Result<Self, Refusal> {
        match node.gateway.public_origin().filter(|_| host.is_none() && !pinned) {
            Some(origin) => {
                let notes = open(node, Port::Local)?;
                Ok(Self { door: Door::Proxy, origin, pin: None, trusted: true, notes })
            }
            None => Self::secure(node, Port::Devices, host).await,
        }
    }

    pub(crate) async fn for_guests(node: &Arc<Node>, host: Option<&str>) -> Result<Self, Refusal> {
        Self::secure(node, Port::Rooms, host).await
    }

    async fn secure(node: &Arc<Node>, port: Port, host: Option<&str>) -> Result<Self, Refusal> {
        node.reload_config()?;
        let host = host.map(host_name).transpose();
        let host = host.map_err(|why| Refusal::new("invalid_request", why).next("see --help"))?;
        let mut notes = open(node, port)?;
        let certificates = node.gateway.open.lock()[&port].certificates.clone();
        let certificates = certificates.expect("only the local port is plain");
        let settings = node.gateway.settings.borrow().clone();
        let host = host.or(settings.host).or_else(|| certificates.user_name());
        let host = host.unwrap_or_else(|| likeliest(settings.ip, &mut notes));
        if !answers_to(node, &certificates, &host) {
            let message = format!("the gateway does not answer to the name {host}");
            return Err(Refusal::new("wrong_host", message)
                .next("give an address, or set `host` under [gateway] in config.toml"));
        }
        let verdict = certificates.verify_user(&host).await;
        if let Some(Err(why)) = &verdict {
            notes.push(format!("This machine does not trust your certificate for {host}: {why}."));
        }
        // Nothing was saved for it during the wait.
        open(node, port)?;
        let host = if host.contains(':') { format!("[{host}]") } else { host };
        let origin = match node.gateway.open.lock()[&port].address().port() {
            443 => format!("https://{host}"),
            number => format!("https://{host}:{number}"),
        };
        let (pin, trusted) = (Some(certificates.pin.clone()), verdict == Some(Ok(())));
        Ok(Self { door: Door::Network, origin, pin, trusted, notes })
    }
}

/// Keeps the local port open from now on. If it cannot be opened, nothing changes.
pub(crate) fn serve_locally(node: &Arc<Node>, server: Server) -> Result<Entrance, Refusal> {
    let before = node.gateway.change(|saved| Ok(saved.server.replace(server)))?;
    Entrance::local(node).or_else(|refusal| {
        node.gateway.change(|saved| {
            saved.server = before;
            Ok(())
        })?;
        Err(refusal)
    })
}

/// As a browser spells it. A page needs HTTPS to make a key.
pub(crate) fn parse_public_origin(typed: &str) -> Result<String, Refusal> {
    let url = typed.trim().to_ascii_lowercase().parse::<Uri>().ok();
    let url = url.filter(|url| url.scheme_str() == Some("https") && url.path() == "/");
    let place = url.as_ref().filter(|url| url.query().is_none()).and_then(Uri::authority);
    match place.filter(|place| !place.as_str().contains('@') && host_name(place.host()).is_ok()) {
        Some(place) => Ok(format!("https://{}", place.as_str().trim_end_matches(":443"))),
        None => Err(Refusal::new("invalid_request", format!("{typed:?} is no HTTPS origin"))
            .next("write it like https://scout.example.com, with no path")),
    }
}

fn open(node: &Arc<Node>, port: Port) -> Result<Vec<String>, Refusal> {
    node.gateway.check()?;
    let given_up = ports::open(node, port, true)?;
    let note =
        |old| format!("The gateway has left port {old}, so earlier links no longer reach it.");
    Ok(given_up.map(note).into_iter().collect())
}

fn likeliest(bound: std::net::IpAddr, notes: &mut Vec<String>) -> String {
    let addresses = ports::addresses(bound);
    let others = addresses.iter().skip(1).filter(|ip| !ip.is_loopback() && ip.is_ipv4());
    let others: Vec<_> = others.map(ToString::to_string).collect();
    if addresses[0].is_loopback() {
        notes.push("The gateway is on loopback only, so no other machine can reach it.".into());
    } else if !others.is_empty() {
        notes.push(format!("For another network, add --host with one of {}.", others.join(", ")));
    }
    addresses[0].to_string()
}
