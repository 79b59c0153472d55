//! The invites that a node has open. Times are epoch milliseconds, which go on during sleep.

use std::time::Duration;

use super::code::Code;

pub(super) const LIFETIME: Duration = Duration::from_secs(600);
const TRIES: u8 = 3;
/// Each open invite is three more guesses for a stranger. Past this the oldest is withdrawn.
const MAX_OPEN: usize = 8;

#[derive(Default)]
pub(super) struct OpenInvites(Vec<Invite>);

struct Invite {
    code: Code,
    opened: u64,
    tries_left: u8,
}

impl Invite {
    /// A clock that was set back ends the invite rather than extending it.
    fn is_current(&self, now: u64) -> bool {
        now.checked_sub(self.opened).is_some_and(|age| Duration::from_millis(age) < LIFETIME)
    }

    fn takes_tries(&self, now: u64) -> bool {
        self.tries_left > 0 && self.is_current(now)
    }
}

impl OpenInvites {
    pub(super) fn open(&mut self, mut numbers_nearby: Vec<u16>, now: u64) -> Code {
        self.0.retain(|invite| invite.is_current(now));
        self.0.truncate(MAX_OPEN - 1);
        numbers_nearby.extend(self.0.iter().map(|invite| invite.code.number));
        let code = Code::generate(&numbers_nearby);
        self.0.insert(0, Invite { code, opened: now, tries_left: TRIES });
        code
    }

    pub(super) fn numbers(&self, now: u64) -> Vec<u16> {
        let open = self.0.iter().filter(|invite| invite.takes_tries(now));
        open.map(|invite| invite.code.number).collect()
    }

    /// Counts the try before the joiner can learn anything from it.
    pub(super) fn spend_try(&mut self, number: u16, now: u64) -> Option<Code> {
        let invite = self
            .0
            .iter_mut()
            .find(|invite| invite.code.number == number && invite.takes_tries(now))?;
        invite.tries_left -= 1;
        Some(invite.code)
    }

    /// The right code is no guess, so a person who then declines can still use it.
    pub(super) fn refund_try(&mut self, code: Code) {
        if let Some(invite) = self.0.iter_mut().find(|invite| invite.code == code) {
            invite.tries_left += 1;
        }
    }

    /// Succeeds once for each invite.
    pub(super) fn redeem(&mut self, code: Code, now: u64) -> bool {
        let index = self.0.iter().position(|invite| invite.code == code);
        index.is_some_and(|index| self.0.remove(index).is_current(now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_invite_dies_after_three_tries_even_unfinished_ones() {
        let mut invites = OpenInvites::default();
        let code = invites.open(Vec::new(), 0);
        let granted = (0..10).filter_map(|_| invites.spend_try(code.number, 0)).count();
        assert_eq!((granted, invites.numbers(0)), (3, vec![]));
    }

    #[test]
    fn the_last_try_can_still_succeed_but_only_once() {
        let mut invites = OpenInvites::default();
        let code = invites.open(Vec::new(), 0);
        (0..3).for_each(|_| assert!(invites.spend_try(code.number, 0) == Some(code)));
        invites.refund_try(code);
        assert!(invites.redeem(code, 0));
        assert!(!invites.redeem(code, 0) && invites.spend_try(code.number, 0).is_none());
    }

    #[test]
    fn an_invite_lasts_ten_minutes_whatever_the_clock_does() {
        let mut invites = OpenInvites::default();
        let code = invites.open(Vec::new(), 1000);
        assert_eq!(invites.numbers(600_999), [code.number]);
        assert!(invites.spend_try(code.number, 601_000).is_none());
        assert!(invites.spend_try(code.number, 999).is_none());
        assert!(!invites.redeem(code, 601_000));
    }

    #[test]
    fn the_oldest_invite_makes_room() {
        let mut invites = OpenInvites::default();
        let codes: Vec<_> = (0..=MAX_OPEN).map(|_| invites.open(Vec::new(), 0)).collect();
        assert!(!invites.redeem(codes[0], 0) && invites.redeem(codes[1], 0));
    }
}
