//! The advert as a DNS-SD service, `_scout._udp`.

use std::{
    net::{IpAddr, SocketAddr, SocketAddrV6},
    time::Duration,
};

use mdns_sd::{IfKind, ResolvedService, ScopedIp, ServiceDaemon, ServiceEvent, ServiceInfo};
use tokio::sync::Notify;

use super::{Advert, MAX_INVITES, Sighting};
use crate::{NodeId, Source, interfaces::canonical};

const SERVICE: &str = "_scout._udp.local.";
/// Responders answer at most once a second, so asking more often gains nothing.
const MIN_SEARCH_GAP: Duration = Duration::from_secs(1);

pub(crate) struct Mdns {
    daemon: ServiceDaemon,
    search: Notify,
}

impl Mdns {
    pub(crate) fn start(bound: IpAddr) -> Result<Self, mdns_sd::Error> {
        let mdns = Self { daemon: ServiceDaemon::new()?, search: Notify::new() };
        if bound.is_unspecified() {
            mdns.daemon.disable_interface(vec![IfKind::LoopbackV4, IfKind::LoopbackV6])?;
        } else {
            mdns.daemon.disable_interface(IfKind::All)?;
            mdns.daemon.enable_interface(IfKind::Addr(bound))?;
        }
        Ok(mdns)
    }

    /// Announces the advert, replacing the last.
    pub(crate) fn publish(&self, advert: &Advert) {
        if let Err(error) = service(advert).and_then(|service| self.daemon.register(service)) {
            tracing::warn!(%error, "cannot advertise by mDNS");
        }
    }

    /// Forgets what was heard and asks again.
    pub(crate) fn search(&self) {
        self.search.notify_one();
    }

    /// Reports each service that resolves, and by short id each that goes away, forever.
    pub(crate) async fn listen(&self, report: impl Fn(Sighting), gone: impl Fn(&str)) {
        loop {
            let events = async {
                let Ok(events) = self.daemon.browse(SERVICE) else { return };
                // The daemon ends a subscription that falls far behind.
                while let Ok(event) = events.recv_async().await {
                    match event {
                        ServiceEvent::ServiceResolved(service) => {
                            sighting(&service).into_iter().for_each(&report);
                        }
                        ServiceEvent::ServiceRemoved(_, name) => {
                            short_id(&name).into_iter().for_each(&gone);
                        }
                        _ => {}
                    }
                }
            };
            let searched = async {
                tokio::time::sleep(MIN_SEARCH_GAP).await;
                self.search.notified().await;
            };
            tokio::select! {
                () = events => tokio::time::sleep(MIN_SEARCH_GAP).await,
                () = searched => {}
            }
            let _ = self.daemon.stop_browse(SERVICE);
        }
    }

    /// Says goodbye on the network and ends the daemon's thread.
    pub(crate) fn stop(&self) {
        let _ = self.daemon.shutdown();
    }
}

impl Drop for Mdns {
    fn drop(&mut self) {
        self.stop();
    }
}

fn service(advert: &Advert) -> Result<ServiceInfo, mdns_sd::Error> {
    let name = instance_name(advert.id);
    let invites: Vec<_> = advert.invites.iter().map(u16::to_string).collect();
    let text = [
        ("v", advert.version.to_string()),
        ("id", advert.id.to_string()),
        ("invites", invites.join(",")),
    ];
    let host = format!("{name}.local.");
    let mut service = ServiceInfo::new(SERVICE, &name, &host, (), advert.port, &text[..])?;
    // A name made from a key cannot clash by accident, and probing would delay it by a second.
    service.set_requires_probe(false);
    Ok(service.enable_addr_auto())
}

fn instance_name(id: NodeId) -> String {
    format!("scout-{}", id.short())
}

fn short_id(full_name: &str) -> Option<&str> {
    full_name.strip_prefix("scout-")?.split('.').next()
}

fn sighting(service: &ResolvedService) -> Option<Sighting> {
    let invites = service.get_property_val_str("invites").unwrap_or_default().split(',');
    let advert = Advert {
        version: service.get_property_val_str("v")?.parse().ok()?,
        id: service.get_property_val_str("id")?.parse().ok()?,
        port: service.port,
        invites: invites.filter_map(|number| number.parse().ok()).take(MAX_INVITES).collect(),
    };
    let mut addresses: Vec<SocketAddr> = (service.addresses.iter())
        .filter(|ip| !ip.is_loopback())
        .map(|ip| match ip {
            ScopedIp::V6(v6) => {
                SocketAddrV6::new(*v6.addr(), advert.port, 0, v6.scope_id().index).into()
            }
            _ => (ip.to_ip_addr(), advert.port).into(),
        })
        .map(canonical)
        .collect();
    addresses.sort();
    Some(Sighting { advert, addresses, source: Source::Mdns, searching: false })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_advert_survives_the_trip_through_dns() {
        let id = NodeId::from_bytes([7; 32]);
        let advert = Advert { version: 1, id, port: 9, invites: vec![101, 999] };
        let resolved = service(&advert).unwrap().as_resolved_service();
        assert_eq!(resolved.fullname, "scout-070707070707._scout._udp.local.");
        assert_eq!(short_id(&resolved.fullname), Some(id.short().as_str()));
        assert_eq!(sighting(&resolved).unwrap().advert, advert);
    }
}
