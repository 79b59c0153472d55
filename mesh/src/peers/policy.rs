//! The decisions about one peer's connections, apart from any socket or clock.

use std::{
    net::SocketAddr,
    time::{Duration, Instant},
};

use crate::Unreachable;

/// Tells one run of a node from the next, and from a copy running elsewhere.
pub(crate) type Instance = [u8; 16];

const FIRST_DELAY: Duration = Duration::from_millis(100);
/// With the dial timeout, this finds a peer well within 10 s of the network's return.
const MAX_DELAY: Duration = Duration::from_millis(4500);
/// A link that lasted this long was healthy, so its loss is news and not a loop.
const HEALTHY_AFTER: Duration = Duration::from_secs(2);
/// Outlasts two rounds of dialling, so whatever is still true has been heard again.
const EVIDENCE_LIFETIME: Duration = Duration::from_secs(10);
const MAX_CLONES: usize = 4;

/// The pause between rounds of dialling.
#[derive(Default)]
pub(super) struct Backoff {
    rounds: u32,
}

impl Backoff {
    /// `jitter` takes off up to a quarter, which keeps two nodes from dialling in step.
    pub(super) fn next(&mut self, jitter: u8) -> Duration {
        let delay = (FIRST_DELAY * (1 << self.rounds)).min(MAX_DELAY);
        self.rounds = (self.rounds + 1).min(8);
        delay - delay * u32::from(jitter) / 1024
    }

    pub(super) fn link_lasted(&mut self, lifetime: Duration) {
        if lifetime >= HEALTHY_AFTER {
            self.rounds = 0;
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Contender {
    pub(super) instance: Instance,
    pub(super) dialled_by_lower_key: bool,
}

/// What a second connection from a peer means if the first still answers. If the first does not,
/// the second always replaces it.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Rivalry {
    Replaces,
    Duplicate,
    Clone,
}

pub(super) fn rivalry(old: Contender, new: Contender) -> Rivalry {
    if old.instance != new.instance {
        Rivalry::Clone
    } else if old.dialled_by_lower_key && !new.dialled_by_lower_key {
        Rivalry::Duplicate
    } else {
        Rivalry::Replaces
    }
}

/// The processes that were caught using one key at the same time. All are refused, and keep
/// dialling; the hold ends when only one still does.
#[derive(Default)]
pub(super) struct Clones(Vec<(Instance, SocketAddr, Instant)>);

impl Clones {
    pub(super) fn caught(&mut self, instance: Instance, address: SocketAddr, now: Instant) {
        self.0.retain(|(known, _, seen)| *known != instance && now - *seen < EVIDENCE_LIFETIME);
        self.0.insert(0, (instance, address, now));
        self.0.truncate(MAX_CLONES);
    }

    /// Whether a connection from `instance` must be refused.
    pub(super) fn holds(&mut self, instance: Instance, address: SocketAddr, now: Instant) -> bool {
        if self.0.is_empty() {
            return false;
        }
        self.caught(instance, address, now);
        if self.0.len() == 1 {
            self.0.clear();
        }
        !self.0.is_empty()
    }

    /// Where the copies are, while there are at least two.
    pub(super) fn addresses(&self, now: Instant) -> Vec<SocketAddr> {
        let live = self.0.iter().filter(|(_, _, seen)| now - *seen < EVIDENCE_LIFETIME);
        let addresses: Vec<_> = live.map(|(_, address, _)| *address).collect();
        if addresses.len() > 1 { addresses } else { Vec::new() }
    }
}

/// The most telling recent reason why dials fail.
#[derive(Default)]
pub(super) struct LastFailure(Option<(Unreachable, Instant)>);

impl LastFailure {
    /// One address may answer with a refusal while the others stay silent. The refusal says more.
    pub(super) fn record(&mut self, failure: Unreachable, now: Instant) {
        let is_vague = matches!(failure, Unreachable::Silent | Unreachable::NoAddress);
        if !is_vague || self.recent(now).is_none_or(|known| *known == Unreachable::NoAddress) {
            self.0 = Some((failure, now));
        }
    }

    pub(super) fn recent(&self, now: Instant) -> Option<&Unreachable> {
        self.0.as_ref().filter(|(_, at)| now - *at < EVIDENCE_LIFETIME).map(|(failure, _)| failure)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backoff_is_capped_and_only_a_healthy_link_resets_it() {
        let mut backoff = Backoff::default();
        let delays: Vec<_> = (0..40).map(|_| backoff.next(0)).collect();
        assert!(delays.is_sorted());
        assert_eq!((delays[0], delays[39]), (FIRST_DELAY, MAX_DELAY));
        backoff.link_lasted(Duration::from_millis(5));
        assert_eq!(backoff.next(0), MAX_DELAY);
        backoff.link_lasted(HEALTHY_AFTER);
        assert!((FIRST_DELAY * 3 / 4..FIRST_DELAY).contains(&backoff.next(255)));
    }

    #[test]
    fn crossed_dials_settle_on_the_lower_keys_in_either_order() {
        let lower = Contender { instance: [1; 16], dialled_by_lower_key: true };
        let higher = Contender { dialled_by_lower_key: false, ..lower };
        assert_eq!(rivalry(lower, higher), Rivalry::Duplicate);
        assert_eq!(rivalry(higher, lower), Rivalry::Replaces);
        assert_eq!(rivalry(higher, higher), Rivalry::Replaces);
        assert_eq!(rivalry(lower, Contender { instance: [2; 16], ..lower }), Rivalry::Clone);
    }

    #[test]
    fn clones_are_held_until_one_goes_quiet() {
        let (mut clones, start) = (Clones::default(), Instant::now());
        let (one, two, address) = ([1; 16], [2; 16], ([192, 0, 2, 1], 1).into());
        let at = |seconds| start + Duration::from_secs(seconds);
        assert!(!clones.holds(one, address, at(0)) && !clones.holds(two, address, at(0)));
        clones.caught(one, address, at(0));
        clones.caught(two, address, at(0));
        for second in (4..=40).step_by(4) {
            assert!(
                clones.holds(one, address, at(second)) && clones.holds(two, address, at(second))
            );
        }
        assert!(clones.holds(one, address, at(49)));
        assert_eq!(clones.addresses(at(49)).len(), 2);
        assert!(!clones.holds(one, address, at(50)));
        assert!(!clones.holds([3; 16], address, at(51)), "a later restart is not a clone");
    }

    #[test]
    fn silence_does_not_hide_a_recent_refusal() {
        let (mut failure, now) = (LastFailure::default(), Instant::now());
        failure.record(Unreachable::NotPaired, now);
        failure.record(Unreachable::Silent, now);
        assert_eq!(failure.recent(now), Some(&Unreachable::NotPaired));
        failure.record(Unreachable::Silent, now + EVIDENCE_LIFETIME);
        assert_eq!(failure.recent(now + EVIDENCE_LIFETIME), Some(&Unreachable::Silent));
    }
}
