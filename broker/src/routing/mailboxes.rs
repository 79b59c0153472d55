//! A message as a client states it, and the mailbox that an address names.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Place, find_node,
    request::{check_field, request_key},
};
use crate::{
    Refusal, Site,
    address::Address,
    flight::Request,
    message::{self, MAX_MESSAGE_BYTES, OPERATOR},
    refusal::suggestion,
};

/// Sends text to one mailbox or one channel. It never creates work.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct SendRequest {
    pub body: String,
    /// An agent's address, `operator`, an alias, `ref:`, `session:` or `channel:`.
    pub to: Option<String>,
    pub channel: Option<String>,
    /// The id of a message, or the ref of an ask. Alone, it sends to the other party. It consumes
    /// the message that it answers.
    pub reply_to: Option<String>,
    /// `operator` if left out.
    pub sender_id: Option<String>,
    /// Sending again with the same id gives the same message.
    pub request_id: Option<String>,
}

impl SendRequest {
    pub(crate) fn check(&self) -> Result<(), Refusal> {
        if self.body.trim().is_empty() {
            return Err(Refusal::new("invalid_request", "the message is empty")
                .next("run `scout send --to AGENT \"TEXT\"`, or pass --message-file"));
        }
        if self.body.len() > MAX_MESSAGE_BYTES {
            return Err(message::too_large());
        }
        if let Some(name) = self.to.as_ref().and_then(|to| to.trim().strip_prefix('#')) {
            return Err(Refusal::new("invalid_target", format!("#{name:.64} is no address"))
                .next("for a channel, run `scout send --channel NAME`"));
        }
        let several = |to: &String| to.trim().trim_end_matches(',').contains(',');
        if self.to.as_ref().is_some_and(several) {
            return Err(Self::needs_channel());
        }
        check_field("--request-id", self.request_id.as_deref())
    }

    pub fn needs_channel() -> Refusal {
        Refusal::new("multi_target_requires_explicit_channel", "a direct message has one target")
            .next("write to a group with `scout send --channel NAME`")
    }

    pub(crate) fn key(&self) -> Option<Request> {
        let id = self.request_id.as_ref()?;
        let terms = serde_json::json!([self.to, self.channel, self.reply_to, self.sender_id]);
        Some(request_key(id, &terms, &self.body))
    }
}

/// The nodes on which `address` may lie.
pub(crate) fn searched<'a>(places: &'a [Place], address: &Address) -> Result<&'a [Place], Refusal> {
    // The id of an agent with no branch is `name.node`.
    let unkeyed = address.workspace.as_ref().filter(|part| places.iter().any(|p| p.name == **part));
    match address.node.as_ref().or(unkeyed) {
        Some(node) => Ok(std::slice::from_ref(find_node(places, node)?)),
        None => Ok(places),
    }
}

/// The one of `searched` that `holds` the mailbox. This node wins over others.
pub(crate) fn find_mailbox(
    searched: &[Place],
    name: &str,
    holds: impl Fn(&Place) -> bool,
) -> Result<Option<Site>, Refusal> {
    let found: Vec<_> = searched.iter().filter(|place| holds(place)).collect();
    match found[..] {
        [first, _, ..] if !first.site.is_here() => {
            let addresses = found.iter().map(|p| format!("{name}.node:{}", p.qualifier(searched)));
            Err(Refusal::new("ambiguous_target", format!("several agents are named {name}"))
                .candidates(addresses)
                .next("run `scout send --to` with one of these"))
        }
        _ => Ok(found.first().map(|place| place.site.clone())),
    }
}

pub(crate) fn unknown_mailbox(searched: &[Place], name: &str) -> Refusal {
    if searched.iter().any(|place| place.name == name) {
        return Refusal::new("unknown_target", format!("nobody is named {name}; {name} is a node"))
            .next(format!("run `scout send --to operator.node:{name}`, or see `scout who`"));
    }
    let names = searched.iter().flat_map(Place::agents).map(|agent| agent.name.as_str());
    let hint = suggestion(name, names.chain([OPERATOR]));
    let on = match searched {
        [place] => format!(" on {}", place.name),
        _ => String::new(),
    };
    Refusal::new("unknown_target", format!("nobody is named {name}{on}{hint}")).next(
        "`scout who` lists the agents; any other name exists once it has sent a message or run \
         `scout inbox --as NAME`",
    )
}
