//! The token bucket that limits how often an idle agent is woken.

use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct WakeBudget {
    /// The maximum number of consecutive wakes.
    pub burst: u32,
    /// The refill interval of one credit. If None, only a user message refills the credits.
    pub refill: Option<Duration>,
    /// After this many wakes in a day, the agent is woken at most once per hour.
    pub per_day: Option<u32>,
}

impl Default for WakeBudget {
    fn default() -> Self {
        Self { burst: 3, refill: Some(Duration::from_mins(1)), per_day: Some(200) }
    }
}

/// Counts spent credits instead of remaining ones, so that a changed budget applies immediately.
#[derive(Clone, Copy, Debug)]
pub(super) struct TokenBucket {
    pub credits_spent: u32,
    /// The start of the current refill interval.
    pub refilling_since: Instant,
}

impl TokenBucket {
    pub(super) fn new(now: Instant) -> Self {
        Self { credits_spent: 0, refilling_since: now }
    }

    /// Spends a credit. If none is left, returns the time of the next refill, if there is one.
    pub(super) fn take_credit(&mut self, budget: WakeBudget, now: Instant) -> Result<(), Option<Instant>> {
        self.refill_credits(budget, now);
        if self.credits_spent < budget.burst {
            self.credits_spent += 1;
            return Ok(());
        }
        Err(budget.refill.filter(|_| budget.burst > 0).map(|period| self.refilling_since + period))
    }

    pub(super) fn count_credits(mut self, budget: WakeBudget, now: Instant) -> u32 {
        self.refill_credits(budget, now);
        budget.burst - self.credits_spent
    }

    fn refill_credits(&mut self, budget: WakeBudget, now: Instant) {
        let spent = self.credits_spent.min(budget.burst);
        let elapsed_nanos = now.saturating_duration_since(self.refilling_since).as_nanos();
        let refilled = budget.refill.map_or(0, |period| elapsed_nanos / period.as_nanos()).min(spent.into()) as u32;
        self.credits_spent = spent - refilled;
        self.refilling_since = match budget.refill {
            Some(period) if self.credits_spent > 0 => self.refilling_since + period * refilled,
            _ => now,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_mins(1);

    #[test]
    fn a_burst_is_followed_by_one_credit_per_period() {
        let (start, budget) = (Instant::now(), WakeBudget::default());
        let mut bucket = TokenBucket::new(start);
        let later = start + MINUTE * 10;
        for _ in 0..3 {
            assert_eq!(bucket.take_credit(budget, later), Ok(()));
        }
        assert_eq!(bucket.take_credit(budget, later), Err(Some(later + MINUTE)));
        assert_eq!(bucket.take_credit(budget, later + MINUTE * 3 / 2), Ok(()));
        assert_eq!(bucket.take_credit(budget, later + MINUTE * 3 / 2), Err(Some(later + MINUTE * 2)));
    }

    #[test]
    fn no_credit_is_refilled_without_an_interval_or_a_burst() {
        let start = Instant::now();
        let mut bucket = TokenBucket::new(start);
        let single_wake = WakeBudget { burst: 1, refill: None, per_day: None };
        assert_eq!(bucket.take_credit(single_wake, start), Ok(()));
        assert_eq!(bucket.take_credit(single_wake, start + MINUTE * 999), Err(None));
        assert_eq!(
            bucket.take_credit(WakeBudget { burst: 0, refill: Some(MINUTE), per_day: None }, start + MINUTE * 999),
            Err(None)
        );
    }

    #[test]
    fn wakes_never_exceed_the_burst_plus_the_refills() {
        let mut random = fastrand::Rng::with_seed(7);
        let (start, budget) = (Instant::now(), WakeBudget::default());
        let (mut bucket, mut now, mut wakes) = (TokenBucket::new(start), start, Vec::new());
        for _ in 0..2000 {
            let max_gap_ms = if random.u8(..20) == 0 { 600_000 } else { 20_000 };
            now += Duration::from_millis(random.u64(..max_gap_ms));
            wakes.extend(bucket.take_credit(budget, now).ok().map(|()| now));
        }
        assert!(wakes.len() > 100);
        for (start_index, from) in wakes.iter().enumerate() {
            for (count, to) in (1..).zip(&wakes[start_index..]) {
                assert!(count <= 4 + (*to - *from).as_secs() / 60);
            }
        }
    }
}
