//! Counts of the lines that a watch has read and matched, for its user. No I/O and no clock.

use std::collections::VecDeque;

use serde::Serialize;
use ts_rs::TS;

use crate::common::time::UnixMillis;
use crate::watch::notice::Batch;

const MINUTE_MS: i64 = 60_000;
const RETENTION_MS: i64 = 60 * MINUTE_MS;
const MAX_MATCH_BYTES: usize = 300;

/// Its serialized keys are those of the page and `status --json`.
#[derive(Clone, Debug, Default, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct WatchStats {
    pub lines: u64,
    pub matches: u64,
    pub last_match: Option<(UnixMillis, String)>,
    /// The start time, line count and match count of each recent minute that had output, oldest first.
    #[ts(as = "Vec<(UnixMillis, u64, u64)>")]
    pub minutes: VecDeque<(UnixMillis, u64, u64)>,
}

impl WatchStats {
    pub(super) fn record_scan(&mut self, line_count: u64, batch: &Batch, now: UnixMillis) {
        if line_count == 0 && batch.match_count == 0 {
            return;
        }
        (self.lines, self.matches) = (self.lines + line_count, self.matches + batch.match_count);
        // `matched` is empty for context, and for every line of a watch without a pattern.
        let last = batch.iter().rfind(|entry| !entry.matched.is_empty()).or(batch.iter().next_back());
        if let Some(entry) = last.filter(|_| batch.match_count > 0) {
            self.last_match = Some((now, entry.truncate_text(MAX_MATCH_BYTES)));
        }
        let minute = now.0 - now.0.rem_euclid(MINUTE_MS);
        self.minutes.retain(|(start, ..)| (0..RETENTION_MS).contains(&(minute - start.0)));
        match self.minutes.back_mut().filter(|(start, ..)| start.0 == minute) {
            Some((_, lines, matches)) => (*lines, *matches) = (*lines + line_count, *matches + batch.match_count),
            None => self.minutes.push_back((UnixMillis(minute), line_count, batch.match_count)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::{Line, LineRole};

    #[test]
    fn totals_grow_and_minutes_stay_bounded_and_sorted_when_the_clock_jumps() {
        let (mut stats, mut random, mut now) = (WatchStats::default(), fastrand::Rng::with_seed(3), 0);
        for _ in 0..5000 {
            now += random.i64(-20_000..60_000);
            stats.record_scan(2, &Batch::default(), UnixMillis(now));
            assert!(stats.minutes.len() <= 60 && stats.minutes.iter().is_sorted_by(|a, b| a.0 < b.0));
        }
        assert_eq!((stats.lines, stats.matches), (10_000, 0));
    }

    #[test]
    fn last_match_skips_context_lines() {
        let (mut stats, mut batch) = (WatchStats::default(), Batch::new(4096));
        batch.push(&Line::new("ERROR boom", 0..5), None, None);
        batch.push(&Line { role: LineRole::Context, ..Line::new("  at main", 0..0) }, None, None);
        stats.record_scan(9, &batch, UnixMillis(7));
        assert_eq!((stats.matches, stats.last_match), (1, Some((UnixMillis(7), "ERROR boom".into()))));
    }
}
