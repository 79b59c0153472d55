//! The one table of what each principal may do. What it does not list is denied.

/// Who a request comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Principal {
    /// The user at this host.
    Operator,
    /// A harness that Scout started. Its limits stop accidents, not hostile code.
    Worker,
    /// Another of the user's machines.
    Member,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// See agents, flights, output and the mesh.
    Read,
    /// Ask through this node's router, which accepts a folder on this host.
    Ask,
    /// Send messages, and consume those received.
    Send,
    /// Hand over routed work, report on it, and publish a directory.
    Deliver,
    Cancel,
    /// Settle a permission request or answer a question.
    Approve,
    /// Change who is a member, or open the mesh.
    Pair,
    /// Change this node's settings or the processes that it keeps.
    Configure,
}

impl Principal {
    pub fn may(self, action: Action) -> bool {
        use Action::*;
        let allowed: &[Action] = match self {
            Self::Operator => &[Read, Ask, Send, Deliver, Cancel, Approve, Pair, Configure],
            Self::Worker => &[Read, Ask, Send, Cancel],
            Self::Member => &[Read, Deliver, Cancel, Approve],
        };
        allowed.contains(&action)
    }
}
