//! The node's TCP ports, for phones, browsers and guests. None is open until it is asked for.

mod certificate;
mod devices;
mod invites;
mod limiter;
mod links;
mod listener;
mod pages;
mod ports;
mod rooms;
mod settings;
mod visit;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use axum::http::{HeaderName, request::Parts};
pub(crate) use invites::refusal as room_refusal;
use limiter::Limiter;
pub(crate) use links::{Entrance, parse_public_origin, serve_locally};
use parking_lot::Mutex;
use ports::{Open, Port};
pub(crate) use rooms::room_id;
use scout_mesh::{NodeId, private_file};
use scout_pairing::{
    device::{DeviceError, Devices, Door, Sessions},
    room::Rooms,
};
use serde::{Deserialize, Serialize};
pub(crate) use settings::{GatewayTable, Settings};
use tokio::sync::watch;

use crate::{Home, Refusal, home::file_error, node::Node};

const FILE: &str = "access.json";

pub(crate) struct Gateway {
    dir: PathBuf,
    pub(crate) saved: watch::Sender<Saved>,
    /// A file that cannot be read admits nobody, and is not written over.
    damage: Option<Refusal>,
    settings: watch::Sender<Settings>,
    open: Mutex<BTreeMap<Port, Open>>,
    sessions: Mutex<Sessions>,
    failures: Limiter,
    /// Of each guest.
    reads: Limiter,
    posts: Limiter,
}

/// All that outlives a restart.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Saved {
    pub(crate) devices: Devices,
    pub(crate) rooms: Rooms,
    /// From `scout server start` until `scout server stop`.
    pub(crate) server: Option<Server>,
    ports: BTreeMap<Port, u16>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Server {
    /// 0 leaves it to the node.
    pub(crate) port: u16,
    pub(crate) public_origin: Option<String>,
}

impl Gateway {
    pub(crate) fn load(home: &Home, settings: Settings) -> Self {
        let dir = home.node_dir().join("gateway");
        let file = dir.join(FILE);
        let saved = match private_file::read(&file) {
            Ok(None) => Ok(Saved::default()),
            // The parser's own words could quote a secret.
            Ok(Some(json)) => serde_json::from_slice(&json).map_err(|_| {
                Refusal::new("home_unusable", format!("{} is damaged", file.display()))
                    .next("delete it, run `scout node restart`, and pair your devices again")
            }),
            Err(error) => Err(file_error("read", &file, error)),
        };
        Self {
            dir,
            damage: saved.as_ref().err().cloned(),
            saved: watch::Sender::new(saved.unwrap_or_default()),
            settings: watch::Sender::new(settings),
            open: Mutex::default(),
            sessions: Mutex::default(),
            failures: Limiter::new(20, Duration::from_secs(3)),
            reads: Limiter::new(200, Duration::from_millis(50)),
            posts: Limiter::new(60, Duration::from_secs(1)),
        }
    }

    pub(crate) fn configure(&self, settings: Settings) {
        self.settings.send_replace(settings);
    }

    /// Returns once the change is on disk. On an error nothing has changed.
    pub(crate) fn change<T>(
        &self,
        change: impl FnOnce(&mut Saved) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let mut draft = self.saved.borrow().clone();
        let result = change(&mut draft)?;
        if draft != *self.saved.borrow() {
            self.check()?;
            let (file, json) = (self.dir.join(FILE), serde_json::to_vec(&draft));
            private_file::write(&file, &json.map_err(crate::api::unreadable)?)
                .map_err(|error| file_error("write", &file, error))?;
            self.saved.send_replace(draft);
        }
        Ok(result)
    }

    /// Fails if what was saved could not be read.
    pub(crate) fn check(&self) -> Result<(), Refusal> {
        self.damage.clone().map_or(Ok(()), Err)
    }

    fn tidy(&self, node: NodeId, now: u64) -> Result<(), Refusal> {
        self.change(|saved| {
            saved.devices.tidy(node, now);
            saved.rooms.tidy(now);
            Ok(())
        })
    }

    fn public_origin(&self) -> Option<String> {
        self.saved.borrow().server.as_ref()?.public_origin.clone()
    }
}

pub(crate) fn start(node: &Arc<Node>) {
    tokio::spawn(ports::keep(node.clone()));
}

impl Saved {
    /// Signs out the user's own browsers.
    pub(crate) fn forget_browsers(&mut self) {
        self.devices.revoke(|device| device.door == Door::Local);
        self.devices.withdraw(|offer| offer.door == Door::Local);
    }

    fn next_expiry(&self) -> Option<u64> {
        self.devices.next_expiry().into_iter().chain(self.rooms.next_expiry()).min()
    }
}

pub(crate) fn refusal(error: DeviceError) -> Refusal {
    let again = "run `scout pair` or `scout server open` on the host for a new link";
    let (code, next) = match error {
        DeviceError::Expired => ("expired", again),
        DeviceError::Denied => ("denied", again),
        DeviceError::Revoked => ("revoked", again),
        DeviceError::BadKey => ("invalid_request", "see docs/phone.md"),
        DeviceError::BadSignature => ("unauthorized", "ask for a new challenge"),
        DeviceError::Full => ("too_many", "run `scout pair list`, then `scout pair revoke`"),
    };
    Refusal::new(code, error.to_string()).next(next)
}

fn header(head: &Parts, name: HeaderName) -> Option<&str> {
    head.headers.get(name)?.to_str().ok()
}
