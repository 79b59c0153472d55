//! An ask as a client states it.

use std::{collections::HashSet, path::PathBuf};

use data_encoding::HEXLOWER;
use ring::digest;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Refusal,
    flight::Request,
    turn::{MAX_TEXT_BYTES, Permissions},
};

/// Any name or id that comes with an ask.
const MAX_FIELD_BYTES: usize = 256;
const MAX_LABELS: usize = 32;
const TITLE_CHARS: usize = 100;

/// Hands work to an agent. The reply comes once the ask is on disk.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct AskRequest {
    pub body: String,
    pub wishes: Wishes,
    pub sender_id: Option<String>,
    /// Asking again with the same id gives the same flight.
    pub request_id: Option<String>,
    pub deliver_within_ms: Option<u64>,
    pub deadline_ms: Option<u64>,
    /// Free text that groups asks. A comma separates two, and letter case is ignored.
    pub labels: Vec<String>,
    /// Gives an ask on this node a worktree of its own, as one that sends code to another gets.
    pub worktree: bool,
    /// New files or folders in the project that are sent although they look like secrets.
    pub include: Vec<PathBuf>,
}

/// Who should do the work, and how.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Wishes {
    /// An address, `ref:`, `session:` or `target:`.
    pub to: Option<String>,
    /// An absolute path on this node. Its working tree goes along to any other node.
    pub project_path: Option<PathBuf>,
    /// A node; several with commas or `all`, for a flight on each; or `any`, for the best placed.
    pub on: Option<String>,
    pub profile: Option<String>,
    /// `harness[/model[/effort]]`.
    pub runtime: Option<String>,
    pub harness: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub permissions: Option<Permissions>,
}

/// The nodes that `--on` names.
#[derive(Debug, PartialEq, Eq)]
pub enum Spread {
    /// Empty where the target settles it.
    Named(Vec<String>),
    All,
    /// One of the other members.
    Any,
}

impl Wishes {
    pub fn spread(&self) -> Spread {
        let on = self.on.as_deref().unwrap_or_default();
        match &*on.trim().to_ascii_lowercase() {
            "all" => Spread::All,
            "any" => Spread::Any,
            _ => {
                let names = on.split(',').map(str::trim).filter(|name| !name.is_empty());
                Spread::Named(names.map(Into::into).collect())
            }
        }
    }
}

impl AskRequest {
    pub(crate) fn check(&self) -> Result<(), Refusal> {
        if self.body.trim().is_empty() {
            return Err(Refusal::new("invalid_request", "the prompt is empty")
                .next("run `scout ask --to AGENT \"TEXT\"`, or pass --prompt-file"));
        }
        if self.body.len() > MAX_TEXT_BYTES {
            return Err(Self::too_large());
        }
        let fields = [
            ("--as", &self.sender_id),
            ("--request-id", &self.request_id),
            ("--model", &self.wishes.model),
            ("--runtime", &self.wishes.runtime),
        ];
        fields.into_iter().try_for_each(|(flag, value)| check_field(flag, value.as_deref()))?;
        let labels = self.labels();
        if labels.len() > MAX_LABELS {
            let message = format!("an ask takes up to {MAX_LABELS} labels");
            return Err(Refusal::new("invalid_request", message).next("see `scout ask --help`"));
        }
        labels.iter().try_for_each(|label| check_field("--label", Some(label)))
    }

    pub(crate) fn labels(&self) -> Vec<String> {
        let typed = self.labels.iter().flat_map(|labels| labels.split(',')).map(label_name);
        let mut seen = HashSet::new();
        typed.filter(|label| !label.is_empty() && seen.insert(label.clone())).collect()
    }

    pub fn too_large() -> Refusal {
        Refusal::new("too_large", format!("the prompt is over {} MiB", MAX_TEXT_BYTES >> 20))
            .next("put the material in the project and name its file in `scout ask`")
    }

    pub(crate) fn key(&self) -> Option<Request> {
        let id = self.request_id.as_ref()?;
        let mut wishes = serde_json::to_value(&self.wishes).ok()?;
        // A wish that a later release adds must not change the digest of an ask without it.
        wishes.as_object_mut()?.retain(|_, value| !value.is_null());
        wishes.sort_all_objects();
        let Self { deliver_within_ms, deadline_ms, worktree, include, .. } = self;
        let terms = serde_json::json!([
            wishes,
            deliver_within_ms,
            deadline_ms,
            self.labels(),
            worktree,
            include
        ]);
        Some(request_key(id, &terms, &self.body))
    }

    pub(crate) fn title(&self) -> String {
        let line = self.body.trim_start().lines().next().unwrap_or_default();
        line.chars().take(TITLE_CHARS).collect()
    }
}

pub fn label_name(typed: &str) -> String {
    typed.trim().to_lowercase()
}

pub(super) fn check_field(flag: &str, value: Option<&str>) -> Result<(), Refusal> {
    if value.is_some_and(|value| value.trim().is_empty() || value.len() > MAX_FIELD_BYTES) {
        let message = format!("{flag} must be 1 to {MAX_FIELD_BYTES} bytes long");
        return Err(Refusal::new("invalid_request", message).next("see the command's --help"));
    }
    Ok(())
}

pub(super) fn request_key(id: &str, terms: &serde_json::Value, body: &str) -> Request {
    let mut content = digest::Context::new(&digest::SHA256);
    content.update(terms.to_string().as_bytes());
    content.update(body.as_bytes());
    Request { id: id.trim().to_owned(), digest: HEXLOWER.encode(content.finish().as_ref()) }
}
