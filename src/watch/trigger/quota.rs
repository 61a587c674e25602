//! Bounds the wakes that endless new templates cause. Each class has its own token bucket, so that a flood of one
//! severity does not delay another.

use std::time::Duration;

use crate::common::time::UnixMillis;
use crate::text::template::Severity;

/// A token's refill time. An empty bucket allows a wake every 30 minutes.
const REFILL_INTERVAL: Duration = Duration::from_mins(6);
const CAPACITY: u32 = 200;
const WAKE_TOKENS: u32 = 5;
/// A wake this soon after the previous one costs one token, because a program's start has many new templates. Wake
/// credits already limit such wakes.
const BURST_INTERVAL: Duration = Duration::from_secs(45);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum QuotaClass {
    Template(Severity),
    Jump,
}

impl QuotaClass {
    fn to_index(self) -> usize {
        match self {
            Self::Jump => 0,
            Self::Template(severity) => 1 + severity as usize,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct WakeQuota {
    /// When each class's bucket is full again.
    pub full_at: [UnixMillis; 5],
    pub last_wake_at: UnixMillis,
}

impl WakeQuota {
    /// The earliest time at which `class` may wake the agent.
    pub(crate) fn get_available_time(&self, class: QuotaClass) -> UnixMillis {
        self.full_at[class.to_index()] - REFILL_INTERVAL * (CAPACITY - WAKE_TOKENS)
    }

    /// `classes` has no duplicates.
    pub(crate) fn record_wake(&mut self, classes: impl IntoIterator<Item = QuotaClass>, now: UnixMillis) {
        let token_count = if now.duration_since(self.last_wake_at) < BURST_INTERVAL { 1 } else { WAKE_TOKENS };
        for class in classes {
            let full_at = &mut self.full_at[class.to_index()];
            *full_at = now.max(*full_at) + REFILL_INTERVAL * token_count;
        }
        self.last_wake_at = now;
        self.clamp_debt(now);
    }

    /// Makes no bucket emptier than empty, as it would be after the clock was set back.
    pub(super) fn clamp_debt(&mut self, now: UnixMillis) {
        self.full_at = self.full_at.map(|time| time.min(now + REFILL_INTERVAL * CAPACITY));
    }
}
