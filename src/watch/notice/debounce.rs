//! Delays a notice, so that lines that were written together are delivered together.

use std::time::{Duration, Instant};

/// The lines of one burst are closer together than this.
const FILE_DELAY: Duration = Duration::from_millis(2);
/// Also covers the time between a command's last line and its exit.
const COMMAND_DELAY: Duration = Duration::from_millis(8);
/// For the rest of a stack trace, or the context after a match.
pub(crate) const CONTEXT_DELAY: Duration = Duration::from_millis(100);

pub(crate) struct Debouncer {
    delay: Duration,
    max_delay: Duration,
    /// A command often exits soon after its start, so until this time its lines wait to be delivered with the exit.
    startup_deadline: Instant,
    /// When the first pending line was read, and when the delay after the latest one ends.
    pending: Option<(Instant, Instant)>,
}

impl Debouncer {
    pub(crate) fn new(is_command: bool, max_delay: Duration, now: Instant) -> Self {
        let (delay, startup_deadline) = if is_command { (COMMAND_DELAY, now + max_delay) } else { (FILE_DELAY, now) };
        Self { delay, max_delay, startup_deadline, pending: None }
    }

    pub(crate) fn record_output(&mut self, now: Instant, awaits_context: bool) {
        let delay = if awaits_context { CONTEXT_DELAY } else { self.delay };
        self.pending = Some((self.pending.map_or(now, |(first, _)| first), now + delay));
    }

    pub(crate) fn get_deadline(&self) -> Option<Instant> {
        self.pending.map(|(first, delay_end)| delay_end.max(self.startup_deadline).min(first + self.max_delay))
    }

    /// Returns whether the deadline has passed, and clears it if so.
    pub(crate) fn take_due(&mut self, now: Instant) -> bool {
        let is_due = self.get_deadline().is_some_and(|deadline| deadline <= now);
        self.pending.take_if(|_| is_due).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAX_DELAY: Duration = Duration::from_millis(300);

    #[test]
    fn a_single_line_waits_only_for_the_debounce_delay() {
        let start = Instant::now();
        let mut debouncer = Debouncer::new(false, MAX_DELAY, start);
        debouncer.record_output(start, false);
        assert!(!debouncer.take_due(start));
        assert!(debouncer.take_due(start + FILE_DELAY));
        assert_eq!(debouncer.get_deadline(), None);
    }

    #[test]
    fn continuous_output_is_due_after_the_maximum_delay() {
        let start = Instant::now();
        let mut debouncer = Debouncer::new(false, MAX_DELAY, start);
        let due_ms = (0..1000).find(|&ms| {
            let now = start + Duration::from_millis(ms);
            debouncer.record_output(now, false);
            debouncer.take_due(now)
        });
        assert_eq!(due_ms, Some(300));
    }

    #[test]
    fn the_first_lines_of_a_command_wait_for_the_startup_deadline() {
        let start = Instant::now();
        let mut debouncer = Debouncer::new(true, MAX_DELAY, start);
        debouncer.record_output(start + Duration::from_millis(20), false);
        assert_eq!(debouncer.get_deadline(), Some(start + MAX_DELAY));
    }
}
