//! Exponential backoff.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Backoff {
    pub initial: Duration,
    pub factor: u32,
    pub max: Duration,
}

impl Backoff {
    /// `initial * factor ^ attempt`, capped at `max`. The first `attempt` is 0.
    pub(crate) fn get_delay(self, attempt: u32) -> Duration {
        self.initial.saturating_mul(self.factor.saturating_pow(attempt)).min(self.max)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delay_grows_by_the_factor_and_saturates_at_the_maximum() {
        let backoff = Backoff { initial: Duration::from_secs(1), factor: 4, max: Duration::from_mins(5) };
        assert_eq!([0, 1, 4, 5, u32::MAX].map(|attempt| backoff.get_delay(attempt).as_secs()), [1, 4, 256, 300, 300]);
    }
}
