//! The rate of one known template: detects a jump, and a return after a long absence.

use std::time::Duration;

use crate::common::time::UnixMillis;
use crate::watch::notice::AlertReason;

const WINDOW: Duration = Duration::from_mins(1);
/// Until a template is as old as `WINDOW`, each window is as long as its age, so that it has a usual rate at once.
const MIN_WINDOW: Duration = Duration::from_millis(100);
/// The time constant of the usual rate's moving average.
const AVERAGING_TIME: Duration = Duration::from_hours(1);
/// A jump is this multiple of the usual rate, or of a storm's peak.
const JUMP_FACTOR: f64 = 5.0;
const MIN_JUMP_COUNT: u64 = 20;
/// Applies to a window that is shorter or longer than `WINDOW`, whose expected count is uncertain.
const MIN_UNCERTAIN_JUMP_COUNT: u64 = 100;
/// After an alert, a storm's peak is measured for this long.
const PEAK_MEASUREMENT_TIME: Duration = Duration::from_mins(3);
/// A storm ends after this long at a usual rate. It doubles with each storm that follows another within `MAX_COOLDOWN`,
/// so that periodic bursts become one storm.
const COOLDOWN: Duration = Duration::from_mins(15);
const MAX_COOLDOWN: Duration = Duration::from_hours(24);
const MIN_ABSENCE: Duration = Duration::from_hours(6);
/// An absence is also this multiple of the longest earlier gap, so that a nightly job's error returns only once.
const ABSENCE_FACTOR: u32 = 3;

#[derive(Clone, Debug, Default)]
pub(crate) struct Storm {
    pub alerted_at: UnixMillis,
    pub last_high_at: UnixMillis,
    pub peak_per_minute: f64,
    pub repeat_count: u32,
}

impl Storm {
    fn get_end_time(&self) -> UnixMillis {
        self.last_high_at + COOLDOWN.saturating_mul(2_u32.saturating_pow(self.repeat_count)).min(MAX_COOLDOWN)
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct TemplateRate {
    /// When the template was learnt, or last returned.
    pub first_seen_at: UnixMillis,
    pub last_seen_at: UnixMillis,
    pub max_gap: Duration,
    pub window_start: UnixMillis,
    pub window_count: u64,
    /// Excludes the windows of a storm.
    pub usual_per_minute: f64,
    /// The occurrences in the baseline. Their time span is unknown, so they are only an upper bound of the rate.
    pub baseline_count: u64,
    /// The latest storm, which may have ended.
    pub storm: Option<Storm>,
}

impl TemplateRate {
    pub(super) fn new(count: u64, now: UnixMillis) -> Self {
        Self { first_seen_at: now, last_seen_at: now, window_start: now, window_count: count, ..Self::default() }
    }

    /// The length of the absence that an occurrence at `now` ends, if it is long. For `downtime`, see
    /// [`Self::record_occurrences`].
    pub(super) fn find_absence(&self, now: UnixMillis, downtime: Option<Duration>) -> Option<Duration> {
        let gap = self.get_gap(now, downtime);
        (gap >= MIN_ABSENCE.max(self.max_gap.saturating_mul(ABSENCE_FACTOR))).then_some(gap)
    }

    /// The end of the storm, if the occurrences at `now` belong to one.
    pub(super) fn get_storm_end(&self, now: UnixMillis) -> Option<UnixMillis> {
        self.storm.as_ref().filter(|storm| storm.last_high_at == now).map(Storm::get_end_time)
    }

    /// `downtime` is set while a resumed watch reads its backlog: the lines were written at any time during it.
    pub(super) fn record_occurrences(
        &mut self,
        count: u64,
        now: UnixMillis,
        downtime: Option<Duration>,
    ) -> Option<AlertReason> {
        if let Some(absence) = self.find_absence(now, downtime) {
            *self = Self { max_gap: absence, ..Self::new(count, now) };
            return Some(AlertReason::Return { absence });
        }
        (self.max_gap, self.last_seen_at) = (self.max_gap.max(self.get_gap(now, downtime)), now);
        // These times are after `now` if the clock was set back.
        (self.first_seen_at, self.window_start) = (self.first_seen_at.min(now), self.window_start.min(now));
        if downtime.is_none() && now.duration_since(self.window_start) >= self.get_window() {
            self.close_window(now);
        }
        self.window_count += count;
        self.detect_jump(now, downtime.unwrap_or_default())
    }

    fn get_gap(&self, now: UnixMillis, downtime: Option<Duration>) -> Duration {
        now.duration_since(self.last_seen_at).saturating_sub(downtime.unwrap_or_default())
    }

    fn get_window(&self) -> Duration {
        self.window_start.duration_since(self.first_seen_at).clamp(MIN_WINDOW, WINDOW)
    }

    fn close_window(&mut self, now: UnixMillis) {
        if self.storm.as_ref().is_none_or(|storm| storm.last_high_at < self.window_start) {
            let (span, age) = (now.duration_since(self.window_start), now.duration_since(self.first_seen_at));
            // A young template's average is the plain mean.
            let weight = span.div_duration_f64(age).max(1.0 - (-span.div_duration_f64(AVERAGING_TIME)).exp());
            let per_minute = self.window_count as f64 / span.div_duration_f64(WINDOW);
            self.usual_per_minute += (per_minute - self.usual_per_minute) * weight;
        }
        (self.window_start, self.window_count) = (now, 0);
    }

    fn detect_jump(&mut self, now: UnixMillis, downtime: Duration) -> Option<AlertReason> {
        let (count, span) = (self.window_count, now.duration_since(self.window_start));
        let minutes = self.get_window().max(span).div_duration_f64(WINDOW);
        let min_count = match minutes {
            _ if self.baseline_count == 0 && now.duration_since(self.first_seen_at) < MIN_WINDOW => return None,
            ..1.0 => MIN_UNCERTAIN_JUMP_COUNT.max(self.baseline_count),
            1.0 => MIN_JUMP_COUNT,
            _ => MIN_UNCERTAIN_JUMP_COUNT,
        };
        if count < min_count || (count as f64) < JUMP_FACTOR * self.usual_per_minute * minutes {
            return None;
        }
        let per_minute = count as f64 / minutes.max(1.0);
        let (earlier_per_minute, repeat_count) = match &mut self.storm {
            Some(storm) if now - downtime < storm.get_end_time() => {
                storm.last_high_at = now;
                if now.duration_since(storm.alerted_at) < PEAK_MEASUREMENT_TIME {
                    storm.peak_per_minute = storm.peak_per_minute.max(per_minute);
                }
                if per_minute < JUMP_FACTOR * storm.peak_per_minute {
                    return None;
                }
                (storm.peak_per_minute, storm.repeat_count)
            }
            Some(storm) if now < storm.last_high_at + MAX_COOLDOWN => (self.usual_per_minute, storm.repeat_count + 1),
            _ => (self.usual_per_minute, 0),
        };
        self.storm = Some(Storm { alerted_at: now, last_high_at: now, peak_per_minute: per_minute, repeat_count });
        Some(AlertReason::Jump { earlier_per_minute, count, span })
    }
}
