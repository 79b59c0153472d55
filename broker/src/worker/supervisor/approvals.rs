//! The requests that a turn waits on, and the rules that settle some without the user.

use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;

use crate::{
    harness::{Request, text},
    turn::{Approval, ApprovalKind, Decision, Permissions},
};

/// More than a user can review. Further requests are denied.
const MAX_PENDING: usize = 32;
const MAX_OPTIONS: usize = 32;
/// Holds any command and nearly any edit.
const MAX_DETAIL_BYTES: usize = 256 << 10;

pub(super) struct Approvals {
    permissions: Permissions,
    timeout: Duration,
    issued: u64,
    pending: Vec<Pending>,
}

struct Pending {
    request: Request,
    decisions: Vec<Option<Decision>>,
    expires: Option<Instant>,
}

/// A request that is ready for its reply.
pub(super) struct Settled {
    pub(super) request: Request,
    pub(super) decisions: Vec<Decision>,
    /// What was denied and why, if it was.
    pub(super) denial: Option<String>,
}

impl Approvals {
    pub(super) fn new(permissions: Permissions, timeout: Duration) -> Self {
        Self { permissions, timeout, issued: 0, pending: Vec::new() }
    }

    pub(super) fn shown(&self) -> Vec<Approval> {
        let all = self.pending.iter().flat_map(|it| it.request.approvals.iter().zip(&it.decisions));
        all.filter(|(_, decision)| decision.is_none()).map(|(it, _)| it.clone()).collect()
    }

    pub(super) fn next_expiry(&self) -> Option<Instant> {
        self.pending.iter().filter_map(|pending| pending.expires).min()
    }

    pub(super) fn add(&mut self, mut request: Request, now: Instant) -> Option<Settled> {
        let count = request.approvals.len();
        let question = request.approvals.iter().all(|it| it.kind == ApprovalKind::Question);
        if count == 0 || (!question && self.permissions == Permissions::Full) {
            let decisions = vec![Decision::Allow; count];
            return Some(Settled { request, decisions, denial: None });
        }
        if !question && self.permissions == Permissions::ReadOnly {
            return Some(Settled::denied(request, "the mode is read-only"));
        }
        if self.timeout.is_zero() {
            return Some(Settled::denied(request, "nobody can be asked"));
        }
        if self.pending.iter().map(|it| it.decisions.len()).sum::<usize>() + count > MAX_PENDING {
            return Some(Settled::denied(request, "too many requests are waiting"));
        }
        for approval in &mut request.approvals {
            self.issued += 1;
            approval.id = self.issued.to_string();
            approval.title = text::one_line(&approval.title);
            approval.detail = text::clip(std::mem::take(&mut approval.detail), MAX_DETAIL_BYTES);
            let options = approval.options.iter().take(MAX_OPTIONS);
            approval.options = options.map(|option| text::one_line(option)).collect();
        }
        let expires = now.checked_add(self.timeout);
        self.pending.push(Pending { request, decisions: vec![None; count], expires });
        None
    }

    /// The first decision on an approval stands. Text is no way to grant a permission.
    pub(super) fn decide(&mut self, id: &str, decision: Decision) -> Option<Settled> {
        let (at, part) = self.pending.iter().enumerate().find_map(|(at, pending)| {
            let part = pending.request.approvals.iter().position(|approval| approval.id == id)?;
            pending.decisions[part].is_none().then_some((at, part))
        })?;
        let pending = &mut self.pending[at];
        let question = pending.request.approvals[part].kind == ApprovalKind::Question;
        pending.decisions[part] = Some(match (decision, question) {
            (Decision::Allow, true) => Decision::Answer("Yes".to_owned()),
            (granted @ Decision::Allow, false) | (granted @ Decision::Answer(_), true) => granted,
            _ => return Some(Settled::denied(self.pending.remove(at).request, "by the user")),
        });
        let decisions = pending.decisions.iter().cloned().collect::<Option<_>>()?;
        Some(Settled { request: self.pending.remove(at).request, decisions, denial: None })
    }

    pub(super) fn expire(&mut self, now: Instant) -> Vec<Settled> {
        let expired = self.pending.extract_if(.., |it| it.expires.is_some_and(|at| at <= now));
        expired.map(|it| Settled::denied(it.request, "not answered in time")).collect()
    }

    pub(super) fn withdraw(&mut self, id: &Value) {
        self.pending.retain(|pending| pending.request.id != *id);
    }

    /// Gives up every pending request, because the turn is being stopped.
    pub(super) fn abandon(&mut self) -> impl Iterator<Item = Request> {
        self.pending.drain(..).map(|pending| pending.request)
    }
}

impl Settled {
    fn denied(request: Request, why: &str) -> Self {
        let denial = request.approvals.first().map(|approval| {
            let what = match approval.kind {
                ApprovalKind::Question => approval.title.clone(),
                _ => format!("{}: {}", approval.title, approval.detail),
            };
            format!("{} ({why})", text::one_line(&what))
        });
        Self { decisions: vec![Decision::Deny; request.approvals.len()], request, denial }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    fn request(kinds: &[ApprovalKind]) -> Request {
        let approval = |&kind| Approval {
            id: String::new(),
            kind,
            title: "Bash".into(),
            detail: "rm x".into(),
            options: Vec::new(),
        };
        let approvals = kinds.iter().map(approval).collect();
        Request { id: Value::Null, context: Value::Null, approvals }
    }

    #[test]
    fn a_late_answer_does_not_reach_the_next_request() {
        let (mut approvals, now) = (Approvals::new(Permissions::Ask, MINUTE), Instant::now());
        assert!(approvals.add(request(&[ApprovalKind::Command]), now).is_none());
        assert!(approvals.expire(now + MINUTE / 2).is_empty());
        let expired = approvals.expire(now + MINUTE);
        assert_eq!(expired[0].denial.as_deref(), Some("Bash: rm x (not answered in time)"));

        approvals.add(request(&[ApprovalKind::Command]), now);
        assert!(approvals.decide("1", Decision::Allow).is_none());
        let text = approvals.decide("2", Decision::Answer("go on".into())).unwrap();
        assert_eq!(text.decisions, [Decision::Deny]);
    }

    #[test]
    fn questions_are_asked_in_every_mode_and_sent_back_together() {
        for permissions in Permissions::ALL {
            let mut approvals = Approvals::new(permissions, MINUTE);
            approvals.add(request(&[ApprovalKind::Question; 2]), Instant::now());
            let [red, blue] = ["red", "blue"].map(|text| Decision::Answer(text.into()));
            assert!(approvals.decide("2", blue.clone()).is_none());
            assert!(approvals.decide("2", Decision::Deny).is_none());
            assert_eq!(approvals.shown().len(), 1);
            assert_eq!(approvals.decide("1", red.clone()).unwrap().decisions, [red, blue]);
        }
    }

    #[test]
    fn modes_and_limits_settle_a_permission_at_once() {
        let ask = |approvals: &mut Approvals| {
            approvals.add(request(&[ApprovalKind::Edit]), Instant::now()).map(|it| it.decisions)
        };
        let (allow, deny) = (Some(vec![Decision::Allow]), Some(vec![Decision::Deny]));
        assert_eq!(ask(&mut Approvals::new(Permissions::Full, Duration::ZERO)), allow);
        assert_eq!(ask(&mut Approvals::new(Permissions::ReadOnly, MINUTE)), deny);
        assert_eq!(ask(&mut Approvals::new(Permissions::Ask, Duration::ZERO)), deny);
        let mut flooded = Approvals::new(Permissions::Ask, Duration::MAX);
        assert!((0..MAX_PENDING).all(|_| ask(&mut flooded).is_none()));
        assert_eq!(ask(&mut flooded), deny);
    }
}
