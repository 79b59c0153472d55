//! Keeps each port open for as long as somebody may come through it, and no longer.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use futures_util::FutureExt;
use scout_mesh::epoch_ms;
use scout_pairing::device::Door;
use serde::{Deserialize, Serialize};
use tokio::{net::TcpListener, time::sleep};

use super::{
    Saved, Settings,
    certificate::Certificates,
    listener::{self, Handler, Listener},
    visit,
};
use crate::{Refusal, node::Node};

const RETRY: Duration = Duration::from_secs(2);
/// A timer stands still while the machine sleeps, and expiries do not.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

/// Each has an origin of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) enum Port {
    /// Plain HTTP on loopback, for the user's browser and proxy.
    Local,
    Devices,
    Rooms,
}

pub(super) struct Open {
    listener: Listener,
    settings: Settings,
    pub(super) certificates: Option<Arc<Certificates>>,
}

impl Port {
    const ALL: [Self; 3] = [Self::Local, Self::Devices, Self::Rooms];

    /// A known number helps with a firewall or a proxy. Otherwise any will do.
    fn usual(self, saved: &Saved, settings: &Settings) -> u16 {
        match self {
            Self::Local if saved.server.is_some() => 43120,
            Self::Devices if settings.ip.is_unspecified() => 43130,
            Self::Rooms if settings.ip.is_unspecified() => 43131,
            _ => 0,
        }
    }

    fn is_needed(self, saved: &Saved, now: u64) -> bool {
        match self {
            Self::Local => saved.server.is_some() || saved.devices.expects(Door::Local, now),
            Self::Devices => saved.devices.expects(Door::Network, now),
            Self::Rooms => !saved.rooms.invites().is_empty(),
        }
    }

    /// With port 0 where the user has chosen none.
    fn chosen(self, saved: &Saved, settings: &Settings) -> SocketAddr {
        match self {
            Self::Local => {
                (Ipv4Addr::LOCALHOST, saved.server.as_ref().map_or(0, |s| s.port)).into()
            }
            Self::Devices => (settings.ip, settings.port).into(),
            Self::Rooms => (settings.ip, settings.room_port).into(),
        }
    }
}

impl Open {
    pub(super) fn address(&self) -> SocketAddr {
        self.listener.address
    }
}

/// Runs for as long as the node does. With nothing paired it never wakes.
pub(super) async fn keep(node: Arc<Node>) {
    let gateway = &node.gateway;
    let (mut saved, mut settings) = (gateway.saved.subscribe(), gateway.settings.subscribe());
    let (mut roster, mut complaint) = (node.membership.roster(), None);
    loop {
        let (id, now) = (roster.borrow_and_update().id, epoch_ms());
        let mut fault = gateway.tidy(id, now).err();
        for port in Port::ALL {
            if port.is_needed(&gateway.saved.borrow(), now) {
                fault = open(&node, port, false).err().or(fault);
            } else if gateway.open.lock().remove(&port).is_some() {
                tracing::info!("gateway: closed the port {port:?}");
            }
        }
        if let Some(fault) = fault.as_ref().filter(|new| complaint.as_ref() != Some(*new)) {
            tracing::warn!("{}", fault.sentence());
        }
        complaint = fault;
        let expiry = saved.borrow_and_update().next_expiry();
        let expiry = expiry.map(|at| Duration::from_millis(at.saturating_sub(now)));
        let wake = complaint.as_ref().map(|_| RETRY).or(expiry);
        tokio::select! {
            _ = saved.changed() => {}
            _ = settings.changed() => {}
            _ = roster.changed() => {}
            () = sleep(wake.unwrap_or_default().min(LONGEST_SLEEP)), if wake.is_some() => {}
        }
    }
}

/// Opens `port` unless it is open as it should be. Browsers keep their keys by origin, so the
/// number stays the same unless it is taken and `may_move`. Returns the number that was given up.
pub(super) fn open(node: &Arc<Node>, port: Port, may_move: bool) -> Result<Option<u16>, Refusal> {
    let gateway = &node.gateway;
    let settings = gateway.settings.borrow().clone();
    let (chosen, usual, last, in_use) = {
        let saved = gateway.saved.borrow();
        let last = saved.ports.get(&port).copied();
        (
            port.chosen(&saved, &settings),
            port.usual(&saved, &settings),
            last,
            port.is_needed(&saved, epoch_ms()),
        )
    };
    let mut open = gateway.open.lock();
    let fits = |open: &Open| {
        (port == Port::Local || open.settings == settings)
            && [0, open.address().port()].contains(&chosen.port())
    };
    if open.get(&port).is_some_and(fits) {
        return Ok(None);
    }
    let certificates = (port != Port::Local).then(|| {
        Certificates::load(&gateway.dir, &addresses(settings.ip), settings.certificate.clone())
    });
    let certificates = certificates.transpose()?.map(Arc::new);
    let tls = certificates.clone().map(Certificates::config).transpose();
    let tls = tls.map_err(|error| Refusal::new("internal", error.to_string()))?;
    let mut wanted = chosen;
    if chosen.port() == 0 {
        wanted.set_port(last.unwrap_or(usual));
    }
    if open.get(&port).is_some_and(|old| old.address().port() == wanted.port()) {
        open.remove(&port);
    }
    let socket = bind(wanted, may_move && chosen.port() == 0);
    let (host, serves) = (node.clone(), certificates.clone());
    let handler: Handler = Arc::new(move |visitor, request| {
        visit::respond(host.clone(), port, serves.clone(), visitor, request).boxed()
    });
    let listener = socket
        .and_then(|socket| Listener::start(socket, tls.map(|tls| Arc::new(tls).into()), handler))
        .map_err(|error| cannot_listen(port, wanted, &error))?;
    let number = listener.address.port();
    gateway.change(|saved| {
        if saved.ports.insert(port, number) != Some(number) && port == Port::Local {
            saved.forget_browsers();
        }
        Ok(())
    })?;
    tracing::info!("gateway: opened the port {port:?} at {}", listener.address);
    open.insert(port, Open { listener, settings, certificates });
    Ok(last.filter(|last| in_use && *last != number))
}

fn bind(wanted: SocketAddr, may_move: bool) -> io::Result<TcpListener> {
    listener::bind(wanted).or_else(|error| match may_move {
        true => listener::bind((wanted.ip(), 0).into()),
        false => Err(error),
    })
}

/// Where others can reach a port that is bound to `ip`, the likeliest first.
pub(super) fn addresses(ip: IpAddr) -> Vec<IpAddr> {
    scout_mesh::own_addresses((ip, 0).into()).iter().map(SocketAddr::ip).collect()
}

fn cannot_listen(port: Port, address: SocketAddr, error: &io::Error) -> Refusal {
    let cure = match port {
        Port::Local => "free it, or run `scout server start --port` with another",
        _ => "free it, or change `listen` or `room_port` under [gateway] in config.toml",
    };
    Refusal::new("cannot_listen", format!("the gateway cannot listen on {address}: {error}"))
        .next(cure)
}
