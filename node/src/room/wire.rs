//! The room's JSON, in the shapes of OpenScout's. Unknown fields are ignored in both directions.

use serde::{Deserialize, Serialize};

/// A node has this one space.
pub const SPACE: &str = "home";
/// The longest that a poll is held.
pub const MAX_WAIT_SECONDS: u64 = 20;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Preview {
    pub channel: ChannelPreview,
    pub space: Space,
    pub invite: InvitePreview,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ChannelPreview {
    pub title: String,
    pub topic: Option<String>,
    pub member_count: usize,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Space {
    pub slug: String,
    pub title: String,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct InvitePreview {
    pub kind: String,
    /// `active` or `used`.
    pub state: String,
    pub expires_at: Option<u64>,
    pub created_by_actor_id: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Participate {
    pub participant_key: Option<String>,
    pub display_name: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Joined {
    pub ok: bool,
    pub conversation_id: String,
    pub actor_id: String,
    #[serde(default)]
    pub actor_name: String,
    pub channel_title: String,
    #[serde(default)]
    pub space: Space,
    pub credential: Credential,
    pub poll: Since,
}

#[derive(Serialize, Deserialize)]
pub struct Credential {
    pub token: String,
}

#[derive(Serialize, Deserialize)]
pub struct Since {
    pub since: String,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Said {
    pub id: String,
    #[serde(default)]
    pub actor_id: String,
    #[serde(default)]
    pub actor_name: String,
    pub body: String,
    #[serde(default)]
    pub created_at: u64,
    pub reply_to_message_id: Option<String>,
}

/// The newest messages, oldest first.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Feed {
    pub messages: Vec<Said>,
    pub reaches_start: bool,
    /// The `cursor` of a poll for what follows.
    pub next_cursor: Option<String>,
    /// The `before` of a feed of what came earlier.
    pub earlier_cursor: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Poll {
    pub messages: Vec<Said>,
    pub next_cursor: String,
    pub has_more: bool,
    pub recommended_poll_interval_ms: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Say {
    pub request_id: Option<String>,
    pub body: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply_to_message_id: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mention_actor_ids: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Posted {
    pub message: Said,
}
