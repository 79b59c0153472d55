//! How often somebody may fail, or post.

use std::{
    collections::HashMap,
    net::{IpAddr, Ipv6Addr},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::Refusal;

const MAX_TRACKED: usize = 4096;

/// A leaky bucket for each key.
pub(super) struct Limiter {
    burst: u32,
    interval: Duration,
    /// When each bucket will be empty.
    drained_at: Mutex<HashMap<String, Instant>>,
}

impl Limiter {
    /// `burst` at once, and then one each `interval`.
    pub(super) fn new(burst: u32, interval: Duration) -> Self {
        Self { burst, interval, drained_at: Mutex::default() }
    }

    pub(super) fn spend(&self, key: &str, cost: u32) -> Result<(), Refusal> {
        self.check(key).map(|()| self.count(key, cost))
    }

    fn check(&self, key: &str) -> Result<(), Refusal> {
        let full = Instant::now() + self.interval * (self.burst - 1);
        match self.drained_at.lock().get(key) {
            Some(drained) if *drained > full => Err(Refusal::new("rate_limited", "too many tries")
                .next(format!("wait {} s, then try again", self.interval.as_secs().max(1)))),
            _ => Ok(()),
        }
    }

    pub(super) fn count(&self, key: &str, cost: u32) {
        let (mut buckets, now) = (self.drained_at.lock(), Instant::now());
        if buckets.len() >= MAX_TRACKED
            && let Some(emptiest) = buckets.values().min().copied()
        {
            buckets.retain(|_, drained| *drained > emptiest.max(now));
        }
        let drained = buckets.entry(key.into()).or_insert(now);
        *drained = now.max(*drained) + self.interval * cost;
    }

    /// Runs `attempt` unless `key` has failed too often, and counts its failure.
    pub(super) fn attempt<T>(
        &self,
        key: &str,
        attempt: impl FnOnce() -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        self.check(key)?;
        attempt().inspect_err(|_| self.count(key, 1))
    }
}

/// One host can take any address of its IPv6 network.
pub(super) fn network_of(ip: IpAddr) -> IpAddr {
    match ip {
        IpAddr::V6(v6) => Ipv6Addr::from_bits(v6.to_bits() >> 64 << 64).into(),
        v4 => v4,
    }
}
