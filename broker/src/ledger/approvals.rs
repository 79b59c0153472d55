//! Answers to permission requests and questions. The executor takes the first that reaches it.

use super::{Result, Tx};
use crate::{
    FlightId, Refusal,
    flight::{Flight, State},
    turn::{Approval, ApprovalKind, Decision},
    wire::{Author, Entry},
};

/// Enough for an answerer to learn whether it won, and for a restarted node to repeat the answers.
const SETTLED_KEPT: usize = 32;
/// Every report repeats the settled answers.
const MAX_ANSWER_BYTES: usize = 32 << 10;

impl Tx<'_> {
    /// Notes that a person has seen these requests.
    pub fn mark_shown(&mut self, id: &FlightId, approvals: Vec<String>) -> Result<()> {
        let mut flight = self.known_flight(id)?;
        flight.shown = approvals;
        self.write_quietly(&flight)
    }

    /// Answers the request `named`, or else the one that was shown. Returns that request.
    pub fn decide(
        &mut self,
        id: &FlightId,
        named: Option<&str>,
        decision: Decision,
        author: Author,
    ) -> Result<Approval> {
        let mut flight = self.known_flight(id)?;
        let approval = pick(&flight, named)?.clone();
        let short = id.short_ref();
        match (approval.kind, &decision) {
            (ApprovalKind::Question, Decision::Allow) => {
                return Err(Refusal::new("wrong_answer", format!("ref:{short} asks a question"))
                    .next(format!("run `scout answer ref:{short} TEXT`")));
            }
            (kind, Decision::Answer(_)) if kind != ApprovalKind::Question => {
                return Err(Refusal::new(
                    "wrong_answer",
                    format!("ref:{short} asks for permission"),
                )
                .next(format!("run `scout approve ref:{short}` or `scout deny ref:{short}`")));
            }
            (_, Decision::Answer(text)) if text.len() > MAX_ANSWER_BYTES => {
                let message = format!("an answer can have up to {} KiB", MAX_ANSWER_BYTES >> 10);
                return Err(Refusal::new("too_large", message).next(format!(
                    "answer briefly, and send the rest with `scout ask --ref {short}`"
                )));
            }
            _ => {}
        }
        if flight.executor.is_here() {
            self.settle(flight, approval.id.clone(), decision)?;
        } else {
            let entry =
                Entry::Decide { flight: id.clone(), approval: approval.id.clone(), decision };
            self.post(&flight.executor, author, entry, None)?;
            flight.answered.push(approval.id.clone());
            self.write(&mut flight)?;
        }
        Ok(approval)
    }

    /// On the executor. An answer to a request that is no longer open changes nothing.
    pub(super) fn settle(
        &mut self,
        mut flight: Flight,
        approval: String,
        decision: Decision,
    ) -> Result<()> {
        let status = &mut flight.status;
        let Some(index) = status.approvals.iter().position(|open| open.id == approval) else {
            return Ok(());
        };
        status.approvals.remove(index);
        if status.approvals.is_empty() {
            status.state = State::Running;
        }
        if status.settled.len() == SETTLED_KEPT {
            status.settled.remove(0);
        }
        status.settled.push((approval, decision));
        self.publish(&mut flight)
    }
}

fn pick<'a>(flight: &'a Flight, named: Option<&str>) -> Result<&'a Approval> {
    let short = flight.id.short_ref();
    let see = format!("run `scout status ref:{short}`");
    let open: Vec<_> =
        flight.status.approvals.iter().filter(|open| !flight.answered.contains(&open.id)).collect();
    let meant = |open: &&Approval| match named {
        Some(id) => open.id == id.trim(),
        None => flight.shown.contains(&open.id),
    };
    match open.iter().copied().filter(meant).collect::<Vec<_>>()[..] {
        [approval] => Ok(approval),
        [] if open.is_empty() || named.is_some() => {
            let message = format!(
                "ref:{short} has no such open request: any that it made was answered already, or \
                 has expired"
            );
            Err(Refusal::new("not_pending", message).next(see))
        }
        [] => {
            let message = format!("ref:{short} waits on a request that had not been shown to you");
            Err(Refusal::new("not_shown", message).next(format!("{see} to read it, then answer")))
        }
        ref several => {
            Err(Refusal::new("ambiguous_request", format!("ref:{short} has several requests"))
                .candidates(several.iter().map(|open| format!("{}  {}", open.id, open.title)))
                .next("name one with --request ID"))
        }
    }
}
