//! The API: one Rust type for each call, served as JSON to local clients and to members.

mod agents;
mod aliases;
mod asks;
mod code;
mod events;
mod flights;
mod gateway;
mod health;
pub(crate) mod http;
mod live;
mod mesh;
mod messages;
#[cfg(test)]
mod openapi;
mod overview;
mod placement;
mod plugins;
mod prune;
#[cfg(test)]
mod rights;
mod runtimes;
mod search;
mod sessions;
mod socket;
mod stream;
mod usage;
mod view;

use std::{collections::HashMap, fmt::Display, sync::Arc, time::Duration};

pub use agents::*;
pub use aliases::*;
pub use asks::*;
pub use code::*;
pub use events::*;
pub use flights::*;
use futures_util::{FutureExt, future::BoxFuture};
pub use gateway::*;
pub use health::*;
use hyper::body::Bytes;
pub use live::*;
pub use mesh::*;
pub use messages::*;
pub use overview::*;
pub(crate) use placement::Logins;
pub use prune::*;
pub use runtimes::*;
use schemars::JsonSchema;
use scout_broker::{SessionId, turn::MAX_TEXT_BYTES, wire::Author};
use scout_mesh::NodeId;
use scout_pairing::access::{Action, Principal};
pub use search::*;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_ignored::Path;
pub use sessions::*;
pub(crate) use socket::{WORKER_HEADER, serve};
pub use usage::*;
pub use view::*;

use crate::{Refusal, node::Node};

/// JSON spells a control character in six bytes.
pub const MAX_BODY_BYTES: usize = 6 * MAX_TEXT_BYTES + (1 << 20);
/// The longest that one call waits. Clients call again.
pub const MAX_WAIT: Duration = Duration::from_secs(60 * 60);

/// A request, with its route, its reply and what the caller must be allowed to do.
///
/// The doc comments of both types, and of their fields, are the text of `docs/openapi.json`.
pub trait Call: Serialize + DeserializeOwned + JsonSchema + Send + Sync + 'static {
    const PATH: &str;
    /// False for what only members ask of each other, which `docs/openapi.json` leaves out.
    const PUBLIC: bool = true;
    /// It takes no body, so a GET will do.
    const GET: bool = false;
    /// Fields of OpenScout's, at any depth, that are accepted and mean nothing here.
    const IGNORED: &[&str] = &[];
    const ACTION: Action;
    type Reply: Serialize + DeserializeOwned + JsonSchema + Send;

    /// How long it asks the node to hold the reply back.
    fn wait(&self) -> Duration {
        Duration::ZERO
    }
}

/// The node's side of a call.
pub(crate) trait Answer: Call {
    fn answer(
        self,
        node: &Arc<Node>,
        caller: &Caller,
    ) -> impl Future<Output = Result<Self::Reply, Refusal>> + Send;
}

#[derive(Clone, Debug)]
pub(crate) enum Caller {
    Operator,
    Worker(SessionId),
    Member(NodeId),
    Device { control: bool },
    Room,
}

type Handler = fn(Arc<Node>, Caller, Bytes) -> BoxFuture<'static, Result<Vec<u8>, Refusal>>;

pub(crate) struct Routes(HashMap<&'static str, Route>);

struct Route {
    action: Action,
    get: bool,
    handler: Handler,
    #[cfg(test)]
    describe: fn(&mut openapi::Document),
}

/// The body of every reply that is not a success.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Failure {
    error: Refusal,
}

impl Routes {
    pub(crate) fn all() -> Self {
        Self(HashMap::from([
            route::<HealthRequest>(),
            route::<plugins::DeliverRequest>(),
            route::<plugins::InvocationRequest>(),
            route::<plugins::NodeRequest>(),
            route::<plugins::SnapshotRequest>(),
            route::<WhoRequest>(),
            route::<ResolveRequest>(),
            route::<IdentityRequest>(),
            route::<AttendRequest>(),
            route::<NextMailRequest>(),
            route::<DirectoryRequest>(),
            route::<PublishDirectory>(),
            route::<RuntimesRequest>(),
            route::<UsageRequest>(),
            route::<OwnUsageRequest>(),
            route::<AskRequest>(),
            route::<SessionLookup>(),
            route::<FlightRequest>(),
            route::<FlightsRequest>(),
            route::<OutputRequest>(),
            route::<CancelRequest>(),
            route::<DecideRequest>(),
            route::<DiffRequest>(),
            route::<ApplyRequest>(),
            route::<placement::CapacityRequest>(),
            route::<SendRequest>(),
            route::<MessagesRequest>(),
            route::<MessageRequest>(),
            route::<ConsumeRequest>(),
            route::<MarkReadRequest>(),
            route::<ChannelsRequest>(),
            route::<EventsRequest>(),
            route::<OverviewRequest>(),
            route::<ReportRequest>(),
            route::<AliasesRequest>(),
            route::<ChangeAliasRequest>(),
            route::<SessionsRequest>(),
            route::<UpRequest>(),
            route::<DownRequest>(),
            route::<RestartRequest>(),
            route::<PruneRequest>(),
            route::<SearchRequest>(),
            route::<SearchIndexRequest>(),
            route::<SearchProgressRequest>(),
            route::<SearchStatusRequest>(),
            route::<TranscriptEventsRequest>(),
            route::<MeshStatusRequest>(),
            route::<DiscoverRequest>(),
            route::<PingRequest>(),
            route::<MeshDoctorRequest>(),
            route::<InviteRequest>(),
            route::<JoinRequest>(),
            route::<ConfirmJoinRequest>(),
            route::<DependentsRequest>(),
            route::<RevokeRequest>(),
            route::<RenameRequest>(),
            route::<LeaveRequest>(),
            route::<AddAddressRequest>(),
            route::<PairRequest>(),
            route::<PairingsRequest>(),
            route::<SettlePairingRequest>(),
            route::<DevicesRequest>(),
            route::<RevokeDeviceRequest>(),
            route::<OpenPageRequest>(),
            route::<StartServerRequest>(),
            route::<StopServerRequest>(),
            route::<RoomInviteRequest>(),
            route::<RoomInvitesRequest>(),
            route::<RoomRevokeRequest>(),
        ]))
    }

    fn find(&self, node: &Node, path: &str) -> Result<&Route, Refusal> {
        self.0.get(path).ok_or_else(|| {
            let hint = scout_broker::refusal::suggestion(path, self.0.keys().copied());
            let message = format!("the node {} has no route {path}{hint}", node.roster().name);
            Refusal::new("unknown_route", message)
                .next("see openapi.json, or upgrade Scout there and run `scout node restart`")
        })
    }
}

fn route<C: Answer>() -> (&'static str, Route) {
    let handler: Handler = |node, caller, body| {
        async move {
            let call: C = read(&body, &caller)?;
            drop(body);
            serde_json::to_vec(&call.answer(&node, &caller).await?).map_err(unreadable)
        }
        .boxed()
    };
    let route = Route {
        action: C::ACTION,
        get: C::GET,
        handler,
        #[cfg(test)]
        describe: openapi::Document::add::<C>,
    };
    (C::PATH, route)
}

/// A field that the call does not have is refused, since a typo would change its meaning unseen.
/// Only a member may send one: it can be of a later release.
fn read<C: Call>(body: &[u8], caller: &Caller) -> Result<C, Refusal> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let mut json = serde_json::Deserializer::from_slice(if body.is_empty() { b"{}" } else { body });
    let mut unknown = None;
    let call = serde_ignored::deserialize(&mut json, |field| {
        if !matches!(&field, Path::Map { key, .. } if C::IGNORED.contains(&&**key)) {
            unknown.get_or_insert_with(|| field.to_string().replace("?.", ""));
        }
    });
    match unknown {
        Some(field) if !caller.is_member() => {
            Err(unreadable(format_args!("unknown field `{field:.64}`")))
        }
        _ => call.and_then(|call| json.end().map(|()| call)).map_err(unreadable),
    }
}

/// The one door: every call, from the socket or from a member, passes the table here.
pub(crate) async fn dispatch(
    node: &Arc<Node>,
    caller: Caller,
    path: &str,
    body: Bytes,
) -> Result<Vec<u8>, Refusal> {
    let route = node.routes.find(node, path)?;
    caller.check(node, route.action)?;
    (route.handler)(node.clone(), caller, body).await.map_err(|why| with_revocations(node, why))
}

/// The same door for a call that the node makes on a caller's behalf, with no JSON between.
pub(crate) async fn relay<C: Answer>(
    node: &Arc<Node>,
    caller: &Caller,
    call: C,
) -> Result<C::Reply, Refusal> {
    caller.check(node, C::ACTION)?;
    call.answer(node, caller).await
}

impl Caller {
    pub(crate) fn is_member(&self) -> bool {
        matches!(self, Self::Member(_))
    }

    fn may(&self, action: Action) -> bool {
        let principal = match *self {
            Self::Operator => Principal::Operator,
            Self::Worker(_) => Principal::Worker,
            Self::Member(_) => Principal::Member,
            Self::Device { control } => Principal::Device { control },
            Self::Room => Principal::Room,
        };
        principal.may(action)
    }

    fn check(&self, node: &Node, action: Action) -> Result<(), Refusal> {
        let is_known = match self {
            Self::Member(peer) => node.membership.roster().borrow().members.contains_key(peer),
            _ => true,
        };
        if is_known && self.may(action) { Ok(()) } else { Err(self.forbidden()) }
    }

    fn author(&self) -> Author {
        match self {
            Self::Operator => Author::Operator,
            Self::Worker(_) => Author::Worker,
            Self::Member(_) => Author::Node,
            Self::Device { control } => Author::Device { control: *control },
            Self::Room => Author::Room,
        }
    }

    fn forbidden(&self) -> Refusal {
        match self {
            Self::Worker(_) => forbidden_to_workers(),
            Self::Device { control: false } => {
                Refusal::new("forbidden", "this device may only read, deny and cancel")
                    .next("to ask and approve, pair it again with `scout pair --control`")
            }
            Self::Device { control: true } => Refusal::new("forbidden", "a device may not do that")
                .next("run the `scout` command on the host"),
            _ => Refusal::new("forbidden", "another node may not do that"),
        }
    }
}

pub(crate) fn forbidden_to_workers() -> Refusal {
    Refusal::new("forbidden", "an agent that Scout started may not do that")
        .next("the user can run this `scout` command in a shell of their own")
}

/// A reply as it travels: whether the call was accepted, and the JSON.
pub(crate) fn encode(reply: Result<Vec<u8>, Refusal>) -> (bool, Vec<u8>) {
    match reply {
        Ok(body) => (true, body),
        Err(error) => (false, serde_json::to_vec(&Failure { error }).unwrap_or_default()),
    }
}

pub(crate) fn decode<T: DeserializeOwned>(accepted: bool, body: &[u8]) -> Result<T, Refusal> {
    match accepted {
        true => serde_json::from_slice(body).map_err(unreadable),
        false => Err(serde_json::from_slice::<Failure>(body).map_err(unreadable)?.error),
    }
}

pub(crate) fn unreadable(error: impl Display) -> Refusal {
    Refusal::new("invalid_request", format!("the call cannot be read: {error}"))
        .next("openapi.json has each call's fields; after an upgrade, run `scout node restart`")
}

fn capped_wait(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds).min(MAX_WAIT)
}
