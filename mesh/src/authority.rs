use std::collections::BTreeSet;

use serde_bytes::ByteBuf;

use crate::NodeId;

/// Signed trust records, which the mesh carries and does not read.
pub type Records = Vec<ByteBuf>;

/// Decides who is a member. Call [`crate::Mesh::trust_changed`] after any change that the mesh
/// did not bring about itself.
pub trait Authority: Send + Sync + 'static {
    /// The trusted peers, without this node.
    fn members(&self) -> BTreeSet<NodeId>;

    /// The records that show `peer` that this node is a member, in case it has not heard.
    fn introduction(&self, peer: NodeId) -> Records;

    /// Decides on a dialer that proved its key and brought `introduction`.
    fn judge(&self, peer: NodeId, introduction: &Records) -> Verdict;

    /// The records held after the first `count`. They are only ever appended.
    fn records_after(&self, count: usize) -> Records;

    /// Takes records from a member, and says whether any was new.
    fn absorb(&self, records: &Records) -> bool;
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Member,
    Stranger,
    /// One of the two is revoked, as these records prove to the dialer.
    Revoked(Records),
}
