//! The quota windows of a subscription, from each shape that harnesses report them in.

use std::time::UNIX_EPOCH;

use serde_json::Value;

use super::Json;
use crate::{
    harness::{Event, text},
    ids,
    turn::{MAX_QUOTA_WINDOWS, Observed, QuotaWindow},
};

pub(super) fn event(quota: Vec<QuotaWindow>) -> Event {
    Event::Observed(Observed { quota, ..Observed::default() })
}

/// From Claude Code's `rate_limit_event`, in which use is a fraction.
pub(super) fn of_claude_event(info: &Value) -> Vec<QuotaWindow> {
    let read = |name: &str, it: &Value| {
        let used = it["utilization"].as_f64().or((it["status"] == "rejected").then_some(1.0));
        window(name, used.map(|used| used * 100.0), it["resetsAt"].as_u64())
    };
    match entries(&info["unifiedWindows"]).next() {
        Some(_) => listed(entries(&info["unifiedWindows"]).map(|(name, it)| read(name, it))),
        None => listed([read(info["rateLimitType"].text(), info)]),
    }
}

/// From Claude Code's reply to `get_usage`, in which use is a percentage and times are text.
pub(super) fn of_claude_reply(limits: &Value) -> Vec<QuotaWindow> {
    let read = |name: &str, it: &Value| {
        let resets = humantime::parse_rfc3339(&it.get("resets_at")?.text().replace("+00:00", "Z"));
        let resets = resets.ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        window(name, it["utilization"].as_f64(), resets.map(|since| since.as_secs()))
    };
    let by_model = limits["model_scoped"].items().iter();
    let by_model = by_model.map(|it| read(&format!("seven_day_{}", it["display_name"].text()), it));
    listed(entries(limits).map(|(name, it)| read(name, it)).chain(by_model))
}

/// From Codex's `account/rateLimits/read` and `account/rateLimits/updated`.
pub(super) fn of_codex(report: &Value) -> Vec<QuotaWindow> {
    let mut limits: Vec<_> = entries(&report["rateLimitsByLimitId"]).map(|(_, it)| it).collect();
    if limits.is_empty() {
        limits.push(&report["rateLimits"]);
    }
    let read = |limit: &Value, rank: &str| {
        let it = &limit[rank];
        let length = match it["windowDurationMins"].as_u64() {
            Some(300) => "five_hour".to_owned(),
            Some(10_080) => "seven_day".to_owned(),
            Some(minutes) => format!("{minutes}_minute"),
            None => rank.to_owned(),
        };
        let name = match limit["limitId"].text() {
            "" | "codex" => length,
            id => format!("{length}_{id}"),
        };
        window(&name, it["usedPercent"].as_f64(), it["resetsAt"].as_u64())
    };
    listed(limits.into_iter().flat_map(|it| [read(it, "primary"), read(it, "secondary")]))
}

fn window(name: &str, percent: Option<f64>, resets_seconds: Option<u64>) -> Option<QuotaWindow> {
    (!name.is_empty() && (percent.is_some() || resets_seconds.is_some())).then(|| QuotaWindow {
        name: text::one_line(name).to_lowercase(),
        used_percent: percent.map(|percent| percent.round() as u32),
        resets_at: resets_seconds.map(|seconds| seconds.saturating_mul(1000)),
        reported_at: ids::now(),
    })
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn listed(windows: impl IntoIterator<Item = Option<QuotaWindow>>) -> Vec<QuotaWindow> {
    windows.into_iter().flatten().take(MAX_QUOTA_WINDOWS).collect()
}
