//! Reports a watch that has had no match for too long, because its source may have stopped.

use std::time::Duration;

use crate::common::time::UnixMillis;

const DEFAULT_IDLE_TIMEOUT: Duration = Duration::from_mins(15);

pub(crate) enum IdleTimeout {
    Disabled,
    /// `quiet_s`: fires after this long without a match. Each match rearms it.
    BetweenMatches(Duration),
    /// The default with a pattern: fires once, [`DEFAULT_IDLE_TIMEOUT`] after arming, unless a line has ever matched.
    UntilFirstMatch,
    /// The default with no pattern to be wrong: like `UntilFirstMatch`, but any bytes restart the timeout.
    BetweenReads,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct IdleTimer {
    pub last_match_at: UnixMillis,
    pub last_byte_at: UnixMillis,
    pub byte_count: u64,
    pub has_matched: bool,
    pub is_reported: bool,
    /// `max_events` was reached and there is no `until`, so the agent expects no more notices.
    pub is_cancelled: bool,
}

impl IdleTimer {
    pub(crate) fn record_bytes(&mut self, byte_count: u64, now: UnixMillis) {
        // These times are after `now` if the clock was set back.
        (self.last_match_at, self.last_byte_at) = (self.last_match_at.min(now), self.last_byte_at.min(now));
        if byte_count > 0 {
            (self.byte_count, self.last_byte_at) = (self.byte_count + byte_count, now);
        }
    }

    pub(crate) fn record_match(&mut self, now: UnixMillis) {
        (self.last_match_at, self.has_matched, self.is_reported) = (now, true, false);
    }

    pub(crate) fn get_deadline(&self, timeout: IdleTimeout) -> Option<UnixMillis> {
        match timeout {
            _ if self.is_reported || self.is_cancelled => None,
            IdleTimeout::BetweenMatches(duration) => Some(self.last_match_at + duration),
            IdleTimeout::UntilFirstMatch if !self.has_matched => Some(self.last_match_at + DEFAULT_IDLE_TIMEOUT),
            IdleTimeout::BetweenReads if !self.has_matched => Some(self.last_byte_at + DEFAULT_IDLE_TIMEOUT),
            IdleTimeout::UntilFirstMatch | IdleTimeout::BetweenReads | IdleTimeout::Disabled => None,
        }
    }

    /// Marks the timeout as reported, and returns the message for it.
    pub(crate) fn report_timeout(&mut self, source_status: &str, now: UnixMillis) -> String {
        self.is_reported = true;
        let [match_age, byte_age] = [self.last_match_at, self.last_byte_at].map(|at| now.duration_since(at).as_secs());
        let progress = match self.byte_count {
            0 => "Nothing has been read".into(),
            count => format!("{count} bytes have been read, the last {byte_age} s ago"),
        };
        format!("No match for {match_age} s. {progress}. {source_status} The watch goes on.")
    }
}
