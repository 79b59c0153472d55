//! Points in time, as people type them and read them.

use std::{
    str::FromStr,
    time::{Duration, UNIX_EPOCH},
};

use scout_broker::ids;
use scout_node::{api::rough, config::Span};

/// No length of time in seconds reaches this, and no timestamp since 2001 is below it.
const FIRST_TIMESTAMP_SECONDS: u64 = 1_000_000_000;
/// The end of the year 9999.
const LAST_MS: u64 = 253_402_300_799_999;

/// Milliseconds since 1970, from a length of time before now, a UTC date or a timestamp.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment(pub(crate) u64);

impl FromStr for Moment {
    type Err = String;

    fn from_str(typed: &str) -> Result<Self, String> {
        let text = typed.trim().to_ascii_uppercase();
        let date = |text: &str| humantime::parse_rfc3339_weak(text).ok();
        if let Some(time) = date(&text).or_else(|| date(&format!("{text}T00:00:00"))) {
            return Ok(
                Self(time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64),
            );
        }
        match text.parse::<u64>() {
            Ok(stamp) if stamp >= FIRST_TIMESTAMP_SECONDS * 1000 => return Ok(Self(stamp)),
            Ok(stamp) if stamp >= FIRST_TIMESTAMP_SECONDS => return Ok(Self(stamp * 1000)),
            _ => {}
        }
        let span: Span = text.trim_end_matches("AGO").parse().map_err(|_| {
            format!(
                "{typed:?} is no time; write it like 10m, 2h, 2027-01-31 or 2027-01-31T09:30:00Z"
            )
        })?;
        Ok(Self(ids::now().saturating_sub(span.0.as_millis() as u64)))
    }
}

impl Moment {
    /// In UTC, as `2027-01-31`.
    pub(crate) fn day(self) -> String {
        let time = UNIX_EPOCH + Duration::from_millis(self.0.min(LAST_MS));
        format!("{:.10}", humantime::format_rfc3339(time).to_string())
    }
}

/// "3m ago".
pub(crate) fn ago(time: u64) -> String {
    format!("{} ago", rough(ids::now().saturating_sub(time)))
}
