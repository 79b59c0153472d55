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
    /// A phone, at the one gateway that paired it.
    Device { control: bool },
    /// A guest in one chat room.
    Room,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// See agents, flights, output and the mesh.
    Read,
    /// Index and read the transcripts of every session, including those that Scout did not start.
    Search,
    /// Note that a request was shown, so that it can be answered by its flight's ref alone.
    Show,
    /// Ask through this node's router.
    Ask,
    /// Name a folder on this host as the place to work in.
    NameFolder,
    /// Send messages, and consume those received.
    Send,
    /// Hand over routed work, report on it, and publish a directory.
    Deliver,
    Cancel,
    /// Read one channel, and post there under a guest's name.
    Chat,
    /// Refuse a permission request or a question.
    Deny,
    /// Allow a permission request or answer a question.
    Approve,
    /// Change who is a member, a device or a guest, or open a port.
    Pair,
    /// Change this node's settings or the processes that it keeps.
    Configure,
}

impl Principal {
    pub fn may(self, action: Action) -> bool {
        use Action::*;
        let allowed: &[Action] = match self {
            Self::Operator => &[
                Show, NameFolder, Deny, Read, Search, Ask, Send, Deliver, Cancel, Approve, Pair,
                Configure,
            ],
            Self::Worker => &[Read, Search, Ask, NameFolder, Send, Cancel],
            Self::Member => &[Read, Search, Show, Deliver, Cancel, Deny, Approve],
            Self::Device { control: false } => &[Read, Cancel, Deny],
            Self::Device { control: true } => &[Read, Ask, Send, Cancel, Deny, Approve],
            Self::Room => &[Chat],
        };
        allowed.contains(&action)
    }
}
