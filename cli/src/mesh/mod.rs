//! `scout mesh`.

mod members;
mod pairing;
mod probes;
mod status;

use clap::{Args, Subcommand};
pub(crate) use probes::render as render_finding;
use scout_node::api::NodeRef;

use crate::{Context, Done};

/// As in adverts and logs. Any start of an id from six digits on names a node.
const SHORT_ID_DIGITS: usize = 12;

#[derive(Args)]
pub(crate) struct Mesh {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Show the members and whether each is online (the default)
    Status(status::Status),
    /// Print a one-use code that lets another machine join
    Invite,
    /// Join the mesh of the machine that printed the code
    Join(pairing::Join),
    /// List every machine with its id: this one, the members and the revoked
    Nodes,
    /// List the members with every address known for them
    Peers,
    /// Look for unpaired nodes on the local network
    Discover(probes::Discover),
    /// Time a round trip to a member, or to each
    Ping(probes::Ping),
    /// Probe the mesh, and name the cause and the cure of each fault
    Doctor,
    /// Say where a member is, for a VPN or a network without discovery
    AddAddress(members::AddAddress),
    /// Put a machine out of the mesh for good
    Revoke(members::Revoke),
    /// Change this node's name
    Rename(members::Rename),
    /// Forget every member and take a new key
    Leave(members::Leave),
}

impl Mesh {
    pub(crate) async fn run(self, context: &Context) -> Done {
        match self.command.unwrap_or(Command::Status(status::Status::default())) {
            Command::Status(status) => status.run(context).await,
            Command::Invite => pairing::invite(context).await,
            Command::Join(join) => join.run(context).await,
            Command::Nodes => status::nodes(context).await,
            Command::Peers => status::peers(context).await,
            Command::Discover(discover) => discover.run(context).await,
            Command::Ping(ping) => ping.run(context).await,
            Command::Doctor => probes::doctor(context).await,
            Command::AddAddress(add) => add.run(context).await,
            Command::Revoke(revoke) => revoke.run(context).await,
            Command::Rename(rename) => rename.run(context).await,
            Command::Leave(leave) => leave.run(context).await,
        }
    }
}

fn short(id: &str) -> &str {
    id.get(..SHORT_ID_DIGITS).unwrap_or(id)
}

/// Where trust is at stake a name is not enough, since any node can take any name.
fn label(node: &NodeRef) -> String {
    format!("{} ({})", node.name, short(&node.id))
}

fn labels(nodes: &[NodeRef]) -> String {
    nodes.iter().map(label).collect::<Vec<_>>().join(", ")
}

fn declined() -> scout_node::Refusal {
    scout_node::Refusal::new("declined", "nothing was changed")
}
