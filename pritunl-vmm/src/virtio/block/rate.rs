//! Limits on how fast a guest may use a disk.

use std::num::NonZeroU64;
use std::time::{Duration, Instant};

/// How much unused time may be made up for in a burst.
const BURST: Duration = Duration::from_millis(100);

/// The default limits nothing. Requests over a limit wait; none fails.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct RateLimit {
    bytes: Option<NonZeroU64>,
    operations: Option<NonZeroU64>,
}

impl RateLimit {
    /// Limits reads and writes together.
    pub fn bytes_per_second(self, rate: NonZeroU64) -> Self {
        Self { bytes: Some(rate), ..self }
    }

    /// Limits requests of every kind.
    pub fn operations_per_second(self, rate: NonZeroU64) -> Self {
        Self { operations: Some(rate), ..self }
    }
}

/// Each request is paid for in time, after it is served, so none is too large ever to pass.
#[derive(Debug, Default)]
pub(super) struct Throttle {
    pub(super) limit: RateLimit,
    paid_until: Option<Instant>,
}

impl Throttle {
    /// When the next request may start, if not now.
    pub(super) fn delay(&self, now: Instant) -> Option<Instant> {
        self.paid_until.filter(|until| *until > now)
    }

    pub(super) fn charge(&mut self, bytes: usize, now: Instant) {
        let time = |amount: u64, rate: Option<NonZeroU64>| {
            rate.map(|rate| Duration::from_nanos(amount.saturating_mul(1_000_000_000) / rate))
        };
        if let Some(cost) = time(bytes as u64, self.limit.bytes).max(time(1, self.limit.operations))
        {
            let earliest = now.checked_sub(BURST).unwrap_or(now);
            self.paid_until = Some(self.paid_until.map_or(earliest, |it| it.max(earliest)) + cost);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds_for(limit: RateLimit, requests: u32, bytes: usize) -> f64 {
        let mut throttle = Throttle { limit, paid_until: None };
        let start = Instant::now();
        let mut now = start;
        for _ in 0..requests {
            throttle.charge(bytes, now);
            now = throttle.delay(now).unwrap_or(now);
        }
        (now - start).as_secs_f64()
    }

    #[test]
    fn the_tighter_limit_sets_the_pace_after_a_burst() {
        let rate = |rate| NonZeroU64::new(rate).unwrap();
        let limit =
            RateLimit::default().bytes_per_second(rate(1000)).operations_per_second(rate(10));
        assert_eq!(seconds_for(limit, 50, 1), 4.9);
        assert_eq!(seconds_for(limit, 2, 5000), 9.9);
        assert_eq!(seconds_for(RateLimit::default(), 50, 5000), 0.0);
    }
}
