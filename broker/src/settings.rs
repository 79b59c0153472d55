//! What the owner of this node has configured.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{code::Rules, harness::Harness, turn::Permissions};

#[derive(Clone)]
pub struct Settings {
    pub source_roots: Vec<PathBuf>,
    pub default_harness: String,
    pub harnesses: BTreeMap<String, Harness>,
    pub profiles: BTreeMap<String, Profile>,
    /// The PATH that workers get.
    pub path: String,
    pub max_permissions: Permissions,
    pub idle: Duration,
    pub approval_timeout: Duration,
    pub limits: Limits,
    pub code: Rules,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Runs at once at each depth of a chain. A worker waits only for deeper ones, so none can
    /// wait for its own slot.
    pub workers: usize,
    /// Asks in a line from the first one.
    pub chain_depth: usize,
    /// Asks of one chain that this node takes part in.
    pub chain_size: usize,
    /// Flights that have not ended.
    pub open_flights: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { workers: 8, chain_depth: 5, chain_size: 64, open_flights: 250_000 }
    }
}

/// A named runtime.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    pub harness: String,
    pub model: Option<String>,
    pub effort: Option<String>,
}

impl Profile {
    pub fn built_in() -> BTreeMap<String, Self> {
        [("fable", "claude"), ("opus", "claude"), ("kimi", "kimi"), ("grok", "grok")]
            .into_iter()
            .map(|(name, harness)| {
                let model = (name != harness).then(|| name.to_owned());
                (name.to_owned(), Self { harness: harness.to_owned(), model, effort: None })
            })
            .collect()
    }
}
