//! A `[hook.NAME]` table. No error repeats a URL or a header's value, since either may be a secret.

use std::{collections::BTreeMap, path::Path, time::Duration};

use serde::Deserialize;

use super::{command::Program, webhook::Webhook};
use crate::{
    api::Cause,
    config::{Span, parsed},
};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// Outlasts a restart of the receiver, and holds later events back for half a minute.
const DEFAULT_RETRIES: u32 = 3;
const MAX_RETRIES: u32 = 20;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct HookTable {
    command: Option<Vec<String>>,
    url: Option<String>,
    headers: BTreeMap<String, String>,
    on: Option<Vec<String>>,
    #[serde(deserialize_with = "parsed")]
    timeout: Option<Span>,
    retries: Option<u32>,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Hook {
    pub(super) receiver: Receiver,
    pub(super) causes: Vec<Cause>,
    pub(super) timeout: Duration,
    pub(super) retries: u32,
}

#[derive(Clone, PartialEq)]
pub(super) enum Receiver {
    Command(Program),
    Webhook(Webhook),
}

impl Hook {
    pub(crate) fn missing_program(&self, path: &str, home: &Path) -> Option<&Path> {
        match &self.receiver {
            Receiver::Command(program) => program.missing(path, home),
            Receiver::Webhook(_) => None,
        }
    }
}

impl HookTable {
    pub(crate) fn check(self) -> Result<Hook, String> {
        let receiver = match (self.command, self.url) {
            (Some(_), None) if !self.headers.is_empty() => Err("headers go with url".into()),
            (Some(words), None) => Program::new(words).map(Receiver::Command),
            (None, Some(url)) => Webhook::new(&url, self.headers).map(Receiver::Webhook),
            _ => Err("give either command or url".into()),
        }?;
        let cause = |typed: &String| match &*typed.trim().to_ascii_lowercase() {
            "ended" => Ok(Cause::Ended),
            "waiting" => Ok(Cause::Waiting),
            _ => Err(format!("on takes \"ended\" and \"waiting\", not {typed:?}")),
        };
        let causes = match self.on {
            Some(typed) if typed.is_empty() => return Err("on names no event".into()),
            Some(typed) => typed.iter().map(cause).collect::<Result<_, _>>()?,
            None => vec![Cause::Ended, Cause::Waiting],
        };
        let timeout = self.timeout.map_or(DEFAULT_TIMEOUT, |span| span.0);
        match self.retries.unwrap_or(DEFAULT_RETRIES) {
            _ if timeout.is_zero() => Err("timeout must be above 0".into()),
            retries @ ..=MAX_RETRIES => Ok(Hook { receiver, causes, timeout, retries }),
            _ => Err(format!("retries must be at most {MAX_RETRIES}")),
        }
    }
}
