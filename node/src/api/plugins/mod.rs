//! The routes that OpenScout's plugins call, in its names and shapes, as adapters over our calls.

mod deliver;
mod lookups;
mod snapshot;

pub(super) use deliver::{DeliverRequest, Undelivered};
pub(super) use lookups::{InvocationRequest, NodeRequest};
pub(super) use snapshot::SnapshotRequest;
