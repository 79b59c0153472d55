//! Everything that `--to` accepts: an address, or a prefix and its value.

use std::{path::PathBuf, str::FromStr};

use super::{Address, normalise};
use crate::Refusal;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Agent(Address),
    Project(PathBuf),
    /// The session of this flight.
    Ref(String),
    /// Scout's id for a session, or the harness's own.
    Session(String),
    /// A session that was given this name.
    Named(String),
    Channel(String),
}

impl FromStr for Target {
    type Err = Refusal;

    fn from_str(typed: &str) -> Result<Self, Refusal> {
        let text = typed.trim().trim_start_matches('@');
        if text.eq_ignore_ascii_case("broadcast") {
            return Ok(Self::Channel("shared".into()));
        }
        let (prefix, value) = match (text.strip_prefix('⌖'), text.split_once(':')) {
            (Some(value), _) => ("target".to_owned(), value.trim()),
            (None, Some((prefix, value))) => {
                (prefix.to_ascii_lowercase().replace('_', "-"), value.trim())
            }
            (None, None) => return text.parse().map(Self::Agent),
        };
        let target = match prefix.as_str() {
            "agent" | "a" | "id" | "agent-id" => return value.parse().map(Self::Agent),
            "ref" | "binding" | "binding-ref" => Self::Ref(value.to_owned()),
            "session" | "session-id" | "sid" | "s" => {
                // `s:claude:ID` names the harness too, which the session's own record settles.
                Self::Session(value.rsplit(':').next().unwrap_or(value).to_owned())
            }
            "target" | "target-handle" | "alias" | "route-alias" => Self::Named(normalise(value)),
            "project" | "project-path" => Self::Project(value.into()),
            "channel" | "chan" | "ch" => Self::Channel(normalise(value)),
            _ => return text.parse().map(Self::Agent),
        };
        if value.is_empty() {
            return Err(Refusal::new("invalid_target", format!("nothing follows {prefix}:"))
                .next("`scout who` lists the agents, and `scout status --all` the flights"));
        }
        Ok(target)
    }
}
