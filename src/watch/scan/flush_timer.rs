//! Decides when a stream's unfinished and redrawn lines are reported. No I/O and no clock.
//!
//! New lines are checked for every second. Only updates of a reported line back off, so that a spinner does not cause
//! one wake per second.

use std::time::{Duration, Instant};

use crate::common::backoff::Backoff;
use crate::text::Scanner;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// The time without output after which the last state is reported.
const IDLE_BACKOFF: Backoff = Backoff { initial: Duration::from_secs(1), factor: 3, max: Duration::from_mins(10) };
/// The time after which an update is reported although the output continues.
const UPDATE_BACKOFF: Backoff = Backoff { initial: Duration::from_secs(8), factor: 8, max: Duration::from_mins(10) };
/// Output after this long a pause is not the next frame of a display.
const MAX_FRAME_INTERVAL: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FlushTrigger {
    Check,
    Idle,
    Update,
}

#[derive(Default)]
pub(super) struct FlushTimer {
    output_at: Option<Instant>,
    check_at: Option<Instant>,
    idle_at: Option<Instant>,
    update_at: Option<Instant>,
    idle_attempt: u32,
    update_attempt: u32,
    pub has_flushed: bool,
}

impl FlushTimer {
    pub(super) fn is_idle(&self, now: Instant) -> bool {
        self.output_at.is_some_and(|time| now >= time + MAX_FRAME_INTERVAL)
    }

    pub(super) fn record_output(&mut self, now: Instant, scanner: &Scanner, has_pattern: bool) {
        self.output_at = Some(now);
        let is_pending = scanner.has_partial_line();
        self.idle_at = is_pending.then(|| now + IDLE_BACKOFF.get_delay(self.idle_attempt));
        if is_pending || scanner.is_redrawing_rows() {
            self.check_at.get_or_insert(now + CHECK_INTERVAL);
        }
        // Without a pattern, a single line is not reported while it changes, and several rows are reported later.
        let attempt = self.update_attempt + u32::from(!has_pattern);
        self.update_at = (is_pending && (has_pattern || scanner.is_redrawing_rows()))
            .then(|| self.update_at.unwrap_or(now + UPDATE_BACKOFF.get_delay(attempt)));
    }

    pub(super) fn get_deadline(&self) -> Option<Instant> {
        [self.check_at, self.idle_at, self.update_at].into_iter().flatten().min()
    }

    pub(super) fn find_due_trigger(&self, now: Instant) -> Option<FlushTrigger> {
        let deadlines = [
            (self.idle_at, FlushTrigger::Idle),
            (self.update_at, FlushTrigger::Update),
            (self.check_at, FlushTrigger::Check),
        ];
        deadlines.into_iter().find_map(|(deadline, trigger)| (deadline? <= now).then_some(trigger))
    }

    pub(super) fn record_flush(&mut self, now: Instant, trigger: FlushTrigger, has_reported: bool, scanner: &Scanner) {
        self.has_flushed = true;
        match trigger {
            _ if !has_reported => {}
            FlushTrigger::Check => self.idle_attempt = 1,
            FlushTrigger::Idle => self.idle_attempt += 1,
            FlushTrigger::Update => self.update_attempt += 1,
        }
        self.check_at = scanner.has_new_lines().then(|| now + CHECK_INTERVAL);
        if trigger != FlushTrigger::Check || !scanner.has_partial_line() {
            (self.idle_at, self.update_at) = (None, None);
        }
    }
}
