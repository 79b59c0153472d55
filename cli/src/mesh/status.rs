//! `scout mesh status`, `nodes` and `peers`.

use std::{
    io::{self, IsTerminal},
    time::Duration,
};

use clap::Args;
use scout_broker::ids;
use scout_node::api::{MeshStatus, MeshStatusRequest, NearbyView, PeerState, PeerView, rough};
use serde::Serialize;

use super::short;
use crate::{Context, Done, output};

/// Round trips and ages change all the time, so there is no event to wait for.
const REFRESH: Duration = Duration::from_millis(500);
const NO_MEMBERS: &str =
    "No members. Run `scout mesh invite` here and `scout mesh join CODE` on another machine.";

#[derive(Args, Default)]
pub(super) struct Status {
    /// Keep it up to date; in a pipe or with --json, print it again at each change
    #[arg(long, short)]
    watch: bool,
}

impl Status {
    pub(super) async fn run(self, context: &Context) -> Done {
        let mut client = context.client().await?;
        if !self.watch {
            return context.print(&client.call(&MeshStatusRequest {}).await?, render);
        }
        let redraws = !context.json && io::stdout().is_terminal();
        let mut shown = None;
        loop {
            let status = client.call_through_restarts(&MeshStatusRequest {}).await?;
            let view = Some(if redraws { render(&status) } else { essentials(&status) });
            if view != shown {
                if context.json {
                    output::json_line(&status);
                } else if redraws {
                    output::screen(&render(&status));
                } else {
                    output::text(&(render(&status) + "\n\n"));
                }
                shown = view;
            }
            tokio::time::sleep(REFRESH).await;
        }
    }
}

pub(super) async fn nodes(context: &Context) -> Done {
    #[derive(Serialize)]
    struct Row<'a> {
        id: &'a str,
        name: &'a str,
        role: &'a str,
        state: Option<PeerState>,
    }
    let status = context.client().await?.call(&MeshStatusRequest {}).await?;
    let own = &status.local_node;
    let mut rows =
        vec![Row { id: &own.id, name: &own.name, role: "self", state: Some(PeerState::Online) }];
    for PeerView { id, name, role, state, .. } in by_name(&status) {
        rows.push(Row { id, name, role, state: Some(*state) });
    }
    rows.extend(status.revoked.iter().map(|node| Row {
        id: &node.id,
        name: &node.name,
        role: "revoked",
        state: None,
    }));
    context.print(&rows, |rows| {
        let cells = |row: &Row| {
            [row.name, row.role, row.state.map_or("-", state), row.id].map(String::from)
        };
        output::table(["NODE", "ROLE", "STATE", "ID"], rows.iter().map(cells))
    })
}

pub(super) async fn peers(context: &Context) -> Done {
    let status = context.client().await?.call(&MeshStatusRequest {}).await?;
    context.print(&by_name(&status), |peers| {
        let cells = |peer: &&PeerView| {
            [&peer.name, short(&peer.id), state(peer.state), &peer.addresses.join(", ")]
                .map(String::from)
        };
        match peers.len() {
            0 => NO_MEMBERS.into(),
            _ => output::table(["NODE", "ID", "STATE", "ADDRESSES"], peers.iter().map(cells)),
        }
    })
}

pub(super) fn nearby_table(nearby: &[NearbyView]) -> String {
    let cells = |node: &NearbyView| {
        let ways: Vec<_> = node.found_by.iter().map(ToString::to_string).collect();
        let note = match node {
            NearbyView { revoked: true, .. } => "revoked",
            NearbyView { inviting: true, .. } => "has an invite open",
            _ => "",
        };
        [short(&node.id).into(), or_dash(node.addresses.first()), ways.join(", "), note.into()]
    };
    output::table(["UNPAIRED", "ADDRESS", "FOUND BY", "NOTE"], nearby.iter().map(cells))
}

fn render(status: &MeshStatus) -> String {
    let own = super::label(&status.local_node);
    let outside: Vec<_> = status.listening.iter().filter(|at| !at.ip().is_loopback()).collect();
    let shown = if outside.is_empty() { status.listening.iter().collect() } else { outside };
    let shown: Vec<_> = shown.iter().map(ToString::to_string).collect();
    let mut parts = vec![match shown.len() {
        0 => format!("This node is {own}. It opens no port until you pair it"),
        _ => format!("This node is {own}, at {}", shown.join(", ")),
    }];
    let header = ["NODE", "ID", "STATE", "ADDRESS", "FOUND BY", "RTT", "LAST SEEN", "QUEUED"];
    parts.push(match status.nodes.len() {
        0 => NO_MEMBERS.into(),
        _ => output::table(header, by_name(status).into_iter().map(row)),
    });
    if !status.nearby.is_empty() {
        parts.push(nearby_table(&status.nearby));
    }
    parts.extend(
        status.warnings.iter().map(|warning| format!("warning: {}", output::one_line(warning))),
    );
    parts.join("\n\n")
}

fn row(peer: &PeerView) -> [String; 8] {
    let last_seen = match (peer.state, peer.last_seen) {
        (PeerState::Online, _) => "now".into(),
        (_, Some(seen)) => format!("{} ago", rough(ids::now().saturating_sub(seen))),
        (_, None) => "never".into(),
    };
    [
        peer.name.clone(),
        short(&peer.id).into(),
        state(peer.state).into(),
        or_dash(peer.address),
        or_dash(peer.found_by),
        or_dash(peer.rtt_ms.map(|rtt| format!("{rtt:.1} ms"))),
        last_seen,
        peer.queued.to_string(),
    ]
}

/// The status without what changes by itself.
fn essentials(status: &MeshStatus) -> String {
    let peers: Vec<_> = status
        .nodes
        .values()
        .map(|peer| (&peer.id, &peer.name, peer.state, peer.address, peer.queued))
        .collect();
    format!("{:?}", (&status.local_node, peers, &status.nearby, &status.warnings))
}

fn by_name(status: &MeshStatus) -> Vec<&PeerView> {
    let mut peers: Vec<_> = status.nodes.values().collect();
    peers.sort_by_key(|peer| &peer.name);
    peers
}

fn state(state: PeerState) -> &'static str {
    match state {
        PeerState::Online => "online",
        PeerState::Offline => "offline",
    }
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}
