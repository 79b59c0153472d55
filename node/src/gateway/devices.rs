//! What a phone or a browser is served: the page, the exchanges that admit it, and the API.

use std::{future, sync::Arc, time::Duration};

use axum::{
    body::Body,
    extract::Request,
    http::{Method, request::Parts},
    response::Response,
};
use scout_mesh::epoch_ms;
use scout_pairing::device::{Device, DeviceError, Door, Proof, SESSION_MS};
use serde::Deserialize;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::{
    Saved, pages, refusal,
    visit::{Visit, reply},
};
use crate::{
    Refusal,
    api::{
        Caller,
        http::{self, Gate},
    },
    node::Node,
};

const MAX_EXCHANGE_BYTES: usize = 4 << 10;
/// All that a device without control can have to say.
const MAX_READER_BYTES: usize = 64 << 10;
/// Under the idle limit of common proxies.
const CONFIRMATION_POLL: Duration = Duration::from_secs(25);

#[derive(Deserialize)]
struct Named {
    device: String,
}

#[derive(Deserialize)]
struct Signed {
    device: String,
    challenge: String,
    signature: String,
}

/// A device that has signed in, for the length of one request.
#[derive(Clone)]
struct SignedIn {
    node: Arc<Node>,
    device: Device,
    /// A stream has no end of its own, so it ends with its session.
    lapses_in: Option<Duration>,
}

pub(super) async fn answer(visit: Visit, body: Body) -> Result<Response, Refusal> {
    let path = match visit.head.uri.path() {
        "/pair/claim" => return claim(&visit, visit.read(body, MAX_EXCHANGE_BYTES).await?),
        "/pair/wait" => return wait(&visit, visit.read(body, MAX_EXCHANGE_BYTES).await?).await,
        "/session/challenge" => {
            return challenge(&visit, visit.read(body, MAX_EXCHANGE_BYTES).await?);
        }
        "/session/start" => return sign_in(&visit, visit.read(body, MAX_EXCHANGE_BYTES).await?),
        "/" => "/index.html",
        path => path,
    };
    if !path.starts_with("/room/")
        && let Some(file) = pages::serve(&visit.head, path)
    {
        return Ok(file);
    }
    let gate = SignedIn::of(&visit)?;
    visit.visitor.welcome();
    Ok(http::respond(visit.node, gate, Request::from_parts(visit.head, body)).await)
}

fn claim(visit: &Visit, proof: Proof) -> Result<Response, Refusal> {
    let (node, from) = (&visit.node, (visit.door, &*visit.origin, visit.visitor.ip.to_string()));
    let signer = node.membership.key();
    let claim = visit.guess(|| {
        node.gateway
            .change(|saved| saved.devices.claim(&proof, from, &signer, epoch_ms()).map_err(refusal))
    })?;
    let approved = claim.approved == Some(true);
    reply(&json!({ "device": claim.device.id, "code": claim.code, "approved": approved }))
}

async fn wait(visit: &Visit, Named { device }: Named) -> Result<Response, Refusal> {
    let outcome = |saved: &Saved| saved.devices.outcome(&device, epoch_ms());
    let mut saved = visit.node.gateway.saved.subscribe();
    let _ = timeout(CONFIRMATION_POLL, saved.wait_for(|saved| outcome(saved) != Ok(false))).await;
    let approved = outcome(&saved.borrow()).map_err(refusal)?;
    reply(&json!({ "approved": approved }))
}

fn challenge(visit: &Visit, Named { device }: Named) -> Result<Response, Refusal> {
    let device = paired(visit, &device)?;
    let challenge = visit.node.gateway.sessions.lock().challenge(&device, epoch_ms());
    reply(&json!({ "challenge": challenge }))
}

/// Failures count against the device: behind a proxy, everybody comes from one address.
fn sign_in(visit: &Visit, signed: Signed) -> Result<Response, Refusal> {
    let (gateway, device) = (&visit.node.gateway, paired(visit, &signed.device)?);
    let token = gateway.failures.attempt(&device.id, || {
        let answer = (&*signed.challenge, &*signed.signature);
        gateway.sessions.lock().sign_in(&device, &visit.origin, answer, epoch_ms()).map_err(refusal)
    })?;
    let role = if device.door == Door::Local { "operator" } else { "device" };
    reply(
        &json!({ "token": token, "expiresInMs": SESSION_MS, "control": device.control, "role": role }),
    )
}

fn paired(visit: &Visit, id: &str) -> Result<Device, Refusal> {
    let saved = visit.node.gateway.saved.borrow();
    saved.devices.find(id, visit.door, epoch_ms()).cloned().map_err(refusal)
}

impl SignedIn {
    fn of(visit: &Visit) -> Result<Self, Refusal> {
        let (sessions, now) = (&visit.node.gateway.sessions, epoch_ms());
        let unauthorized = || {
            Refusal::new("unauthorized", "this needs a paired device that has signed in")
                .next("run `scout pair` or `scout server open` on the host")
        };
        let session = visit.bearer().and_then(|token| sessions.lock().holder(token, now));
        let (device, end) = session.ok_or_else(unauthorized)?;
        // A session does not outlive its record, even if the same key is paired again.
        if paired(visit, &device.id)? != device {
            return Err(unauthorized());
        }
        let lapses_in =
            (visit.head.method == Method::GET).then(|| Duration::from_millis(end - now));
        Ok(Self { node: visit.node.clone(), device, lapses_in })
    }
}

impl Gate for SignedIn {
    fn admit(&self, _: &Parts) -> Result<Caller, Refusal> {
        Ok(match self.device.door {
            Door::Local => Caller::Operator,
            Door::Proxy | Door::Network => Caller::Device { control: self.device.control },
        })
    }

    async fn revoked(&self, _: &Caller) {
        let Device { id, door, .. } = &self.device;
        let is_gone = |saved: &Saved| match saved.devices.find(id, *door, epoch_ms()) {
            Ok(now) => *now != self.device,
            Err(error) => error == DeviceError::Revoked,
        };
        let mut saved = self.node.gateway.saved.subscribe();
        let lapse = async {
            match self.lapses_in {
                Some(left) => sleep(left).await,
                None => future::pending().await,
            }
        };
        tokio::select! {
            _ = saved.wait_for(is_gone) => {}
            () = lapse => {}
        }
    }

    fn most_bytes(&self) -> Option<usize> {
        (!self.device.control).then_some(MAX_READER_BYTES)
    }
}
