//! Pairing, listing and revoking devices.

use std::{sync::Arc, time::Duration};

use data_encoding::{BASE64URL_NOPAD, HEXLOWER};
use schemars::JsonSchema;
use scout_mesh::epoch_ms;
use scout_pairing::{
    access::Action,
    device::{Claim, Device, Door, Offer},
};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::{
    Refusal,
    api::{Answer, Call, Caller, capped_wait},
    gateway::{self, Entrance, Saved},
    node::Node,
};

/// The shortest start of an id that names a device.
const MIN_ID_PREFIX: usize = 4;

/// Opens the gateway and makes a one-use link that pairs a device.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PairRequest {
    /// Whether the device may ask, send and approve. If left out, it may when it can verify the
    /// gateway.
    pub control: Option<bool>,
    /// Makes a `scout://` link for a client that pins the key. No browser opens it.
    pub app: bool,
    /// The address or name by which the device reaches this machine.
    pub host: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PairingLink {
    /// Also the id of the request that the link leads to.
    pub id: String,
    pub url: String,
    pub expires_at: u64,
    /// SHA-256 of the gateway's own public key, in hex.
    pub fingerprint: Option<String>,
    /// A browser takes the certificate without a warning.
    pub trusted: bool,
    pub control: bool,
    pub notes: Vec<String>,
}

impl PairingLink {
    pub(super) fn new(
        Entrance { origin, pin, trusted, notes, .. }: Entrance,
        offer: Offer,
    ) -> Self {
        let Offer { id, secret, control, expires_at, .. } = offer;
        let pinned = pin.as_ref().map(|pin| format!("&pin={}", BASE64URL_NOPAD.encode(pin)));
        let url = format!("{origin}/#pair={secret}{}", pinned.unwrap_or_default());
        let fingerprint = pin.map(|pin| HEXLOWER.encode(&pin));
        Self { id, url, expires_at, fingerprint, trusted, control, notes }
    }
}

impl Call for PairRequest {
    const PATH: &str = "/v1/pair";
    const ACTION: Action = Action::Pair;
    type Reply = PairingLink;
}

impl Answer for PairRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<PairingLink, Refusal> {
        let mut entrance = Entrance::for_devices(node, self.host.as_deref(), self.app).await?;
        // A script that was swapped on the way could claim to pin, so the user says it instead.
        if self.app {
            entrance.origin = entrance.origin.replacen("https", "scout", 1);
        }
        let verified = entrance.trusted || self.app;
        let (door, control) = (entrance.door, self.control.unwrap_or(verified));
        let offer = node
            .gateway
            .change(|saved| Ok(saved.devices.offer(door, control, verified, epoch_ms())))?;
        Ok(PairingLink::new(entrance, offer))
    }
}

/// The devices that have opened a link and wait for the user to confirm.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct PairingsRequest {
    /// Only the one that used this link, whatever its state.
    pub id: Option<String>,
    /// Holds the reply until there is one, or the link has expired, for at most this long.
    pub wait_ms: u64,
    /// Waits on until it is approved or denied.
    pub settled: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PairingView {
    pub id: String,
    /// The device shows the same.
    pub code: String,
    /// `pending`, `approved` or `denied`.
    pub state: String,
    pub device: DeviceView,
    /// Where it called from.
    pub address: String,
    /// It can tell this gateway from an impostor.
    pub verified: bool,
    pub expires_at: u64,
}

impl PairingView {
    fn of(offer: &Offer) -> Option<Self> {
        let Claim { device, code, address, approved } = offer.claim.clone()?;
        let state = approved.map_or("pending", |yes| if yes { "approved" } else { "denied" });
        let Offer { verified, expires_at, .. } = *offer;
        let (id, device) = (offer.id.clone(), DeviceView::of(&device));
        Some(Self { id, code, state: state.into(), device, address, verified, expires_at })
    }

    fn is_pending(&self) -> bool {
        self.state == "pending"
    }
}

impl Call for PairingsRequest {
    const PATH: &str = "/v1/pair/requests";
    const ACTION: Action = Action::Pair;
    type Reply = Vec<PairingView>;

    fn wait(&self) -> Duration {
        capped_wait(self.wait_ms)
    }
}

impl Answer for PairingsRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<Self::Reply, Refusal> {
        let look = |saved: &Saved| {
            let Some(id) = &self.id else { return Some(pending(saved)) };
            let offer = saved.devices.offers(epoch_ms()).find(|offer| offer.id == *id)?;
            Some(PairingView::of(offer).into_iter().collect())
        };
        let is_news =
            |found: Vec<PairingView>| found.iter().any(|v| !self.settled || !v.is_pending());
        let mut saved = node.gateway.saved.subscribe();
        let _ = timeout(self.wait(), saved.wait_for(|saved| look(saved).is_none_or(is_news))).await;
        look(&saved.borrow()).ok_or_else(|| {
            Refusal::new("expired", "the link has expired, and no device was paired")
                .next("run `scout pair` again")
        })
    }
}

/// Approves or denies a device that waits. A denial also takes back a link that nobody has used.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct SettlePairingRequest {
    /// The request's id, or the code that the device shows.
    pub id: String,
    pub approve: bool,
    /// If left out, what the link was made with.
    pub control: Option<bool>,
}

impl Call for SettlePairingRequest {
    const PATH: &str = "/v1/pair/settle";
    const ACTION: Action = Action::Pair;
    /// Nothing for a link that nobody had used.
    type Reply = Option<PairingView>;
}

impl Answer for SettlePairingRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<Self::Reply, Refusal> {
        let plain = |text: &str| text.replace([' ', '-'], "").to_ascii_lowercase();
        let (typed, now) = (plain(&self.id), epoch_ms());
        node.gateway.change(|saved| {
            let is_unused = |offer: &Offer| offer.id == typed && offer.claim.is_none();
            if !self.approve && saved.devices.offers(now).any(is_unused) {
                saved.devices.withdraw(is_unused);
                return Ok(None);
            }
            let mut found = pending(saved);
            found.retain(|view| view.id == typed || plain(&view.code) == typed);
            let [PairingView { id, device, .. }] = &found[..] else {
                let message = format!("no waiting device has the id or code {:.32}", self.id);
                return Err(Refusal::new("unknown_handle", message)
                    .next("`scout pair requests list` shows those that wait"));
            };
            let control = self.approve.then(|| self.control.unwrap_or(device.control));
            saved
                .devices
                .settle(id, control, &node.membership.key(), now)
                .map_err(gateway::refusal)?;
            Ok(saved.devices.offers(now).find(|offer| offer.id == *id).and_then(PairingView::of))
        })
    }
}

/// The paired devices, and the browsers that are signed in on this machine.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct DevicesRequest {}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DeviceView {
    pub id: String,
    /// What it calls itself.
    pub name: String,
    pub control: bool,
    /// `network`, `proxy` or `local`.
    pub via: String,
    pub paired_at: u64,
}

impl DeviceView {
    fn of(device: &Device) -> Self {
        let Device { id, name, control, paired_at, door, .. } = device.clone();
        let via = match door {
            Door::Local => "local",
            Door::Proxy => "proxy",
            Door::Network => "network",
        };
        Self { id, name, control, via: via.into(), paired_at }
    }
}

impl Call for DevicesRequest {
    const PATH: &str = "/v1/devices";
    const ACTION: Action = Action::Pair;
    type Reply = Vec<DeviceView>;
}

impl Answer for DevicesRequest {
    async fn answer(self, node: &Arc<Node>, _: &Caller) -> Result<Self::Reply, Refusal> {
        node.gateway.check()?;
        Ok(node.gateway.saved.borrow().devices.paired(epoch_ms()).map(DeviceView::of).collect())
    }
}

/// Revokes a device, and ends its open calls and streams.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct RevokeDeviceRequest {
    /// Its name, or the start of its id.
    pub device: Option<String>,
    /// Every device, and every link that is still open.
    #[serde(default)]
    pub all: bool,
}

impl Call for RevokeDeviceRequest {
    const PATH: &str = "/v1/devices/revoke";
    const ACTION: Action = Action::Pair;
    type Reply = Vec<DeviceView>;
}

impl Answer for RevokeDeviceRequest {
    async fn answer(self, node: &Arc<Node>, caller: &Caller) -> Result<Self::Reply, Refusal> {
        let mut found = DevicesRequest {}.answer(node, caller).await?;
        if !self.all {
            let typed = self.device.unwrap_or_default().trim().to_lowercase();
            found.retain(|device| {
                device.name.to_lowercase() == typed
                    || typed.len() >= MIN_ID_PREFIX && device.id.starts_with(&typed)
            });
            let list = "`scout pair list` shows the devices with their ids";
            if found.is_empty() {
                let message = format!("no device has the name or id {typed:.64}");
                return Err(Refusal::new("unknown_handle", message).next(list));
            }
            if found.len() > 1 {
                return Err(Refusal::new(
                    "ambiguous_handle",
                    format!("several devices match {typed}"),
                )
                .candidates(found.iter().map(|d| format!("{:.8}  {}", d.id, d.name)))
                .next(list));
            }
        }
        node.gateway.change(|saved| {
            saved.devices.revoke(|device| found.iter().any(|gone| gone.id == device.id));
            saved.devices.withdraw(|_| self.all);
            Ok(())
        })?;
        Ok(found)
    }
}

fn pending(saved: &Saved) -> Vec<PairingView> {
    let views = saved.devices.offers(epoch_ms()).filter_map(PairingView::of);
    views.filter(PairingView::is_pending).collect()
}
