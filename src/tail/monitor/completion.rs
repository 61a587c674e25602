//! Decides whether a regular file has stopped growing.

use std::path::Path;
use std::time::Duration;

/// Nothing distinguishes the first `>>` of a loop from a finished file. This outlasts a loop that sleeps for a second.
pub(super) const QUIET_PERIOD: Duration = Duration::from_millis(1500);
/// For a file whose writers the OS cannot report.
const UNKNOWN_WRITER_QUIET_PERIOD: Duration = Duration::from_secs(5);
/// For a file that is still open, or whose write was reported without a close. This outlasts most stalls of a download.
const OPEN_QUIET_PERIOD: Duration = Duration::from_secs(60);
/// For such a file, if its writer is not expected to close it.
const KEPT_OPEN_QUIET_PERIOD: Duration = Duration::from_secs(10);
/// A new file is visible just before its creator counts as a writer. This applies until its close is reported.
const CREATION_DELAY: Duration = Duration::from_millis(250);
/// The same, where no close will be reported, as in a directory that was created with the file.
const UNREPORTED_CREATION_DELAY: Duration = Duration::from_millis(5);
const HAS_CLOSE_EVENTS: bool = cfg!(target_os = "linux");
const MAX_WRITER_CHECK_INTERVAL: Duration = Duration::from_secs(if HAS_CLOSE_EVENTS { 30 } else { 5 });
const MARKER_NAMES: [&str; 9] = ["done", "ready", "success", "ok", "finished", "complete", "completed", "stamp", "pid"];
const MAX_MARKER_BYTES: u64 = 256;
const KEPT_OPEN_NAMES: [&str; 6] = ["pid", "lock", "lck", "db", "sqlite", "sqlite3"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum WriteEvent {
    Created,
    Written,
    Closed,
    Renamed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WriteState {
    Complete,
    /// It has stopped growing, but its writer has it open.
    Idle,
    /// It changed too recently to count as complete.
    Recent,
    Open,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Evidence {
    pub is_empty: bool,
    pub is_named_marker: bool,
    /// Whether the file is expected to stay open indefinitely, as a log or a lock file.
    pub is_kept_open: bool,
    /// The last event since the file changed, with its age.
    pub last_event: Option<(WriteEvent, Duration)>,
    /// How long the file is known to have been unchanged.
    pub unchanged_for: Duration,
    /// By its modification time, which on a network file system comes from another clock.
    pub age: Duration,
}

fn has_last_word(path: &Path, words: &[&str]) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    words.contains(&name.rsplit(['.', '_', '-']).next().unwrap_or_default())
}

/// Whether the file is short and named like `DONE` or `build.ok`.
pub(super) fn is_named_marker(path: &Path, size: u64) -> bool {
    size <= MAX_MARKER_BYTES && has_last_word(path, &MARKER_NAMES)
}

pub(super) fn has_kept_open_name(path: &Path) -> bool {
    has_last_word(path, &KEPT_OPEN_NAMES)
}

/// Returns the state, and the delay until it may differ. `has_writer` is slow, so it is called only if needed.
pub(super) fn get_write_state(evidence: Evidence, has_writer: impl FnOnce() -> Option<bool>) -> (WriteState, Duration) {
    use WriteEvent::{Closed, Created, Renamed, Written};
    let Evidence { is_empty, is_named_marker, is_kept_open, last_event, unchanged_for, age } = evidence;
    let event = last_event.map(|(event, _)| event);
    let quiet_period = match event {
        Some(Closed | Renamed) if is_named_marker => return (WriteState::Complete, Duration::ZERO),
        Some(Renamed) => Duration::ZERO,
        _ if !is_empty && !is_named_marker => QUIET_PERIOD,
        Some(Created | Written) if HAS_CLOSE_EVENTS => CREATION_DELAY,
        Some(Closed | Written) => Duration::ZERO,
        _ => UNREPORTED_CREATION_DELAY,
    };
    // A modification time is up to a clock tick early, which would consume a short period.
    let elapsed = if age >= QUIET_PERIOD { age } else { unchanged_for };
    if elapsed < quiet_period {
        return (WriteState::Recent, quiet_period - elapsed);
    }
    let open_period = if is_kept_open { KEPT_OPEN_QUIET_PERIOD } else { OPEN_QUIET_PERIOD };
    let required_period = match (has_writer(), event) {
        (Some(true), _) if unchanged_for >= open_period => return (WriteState::Idle, Duration::ZERO),
        (Some(true), _) => {
            let delay = match last_event {
                // The event is sent just before the descriptor stops counting as a writer.
                Some((Closed, event_age)) => event_age.max(Duration::from_millis(1)),
                _ => unchanged_for.max(Duration::from_millis(250)),
            };
            return (WriteState::Open, delay.min(open_period - unchanged_for).min(MAX_WRITER_CHECK_INTERVAL));
        }
        // The writer is not visible, as in another container.
        (Some(false), Some(Written)) if HAS_CLOSE_EVENTS => open_period,
        (Some(false), _) => Duration::ZERO,
        (None, Some(Closed | Renamed)) => quiet_period,
        (None, Some(_)) if HAS_CLOSE_EVENTS => open_period,
        (None, _) => UNKNOWN_WRITER_QUIET_PERIOD,
    };
    let delay = required_period.saturating_sub(unchanged_for);
    (if delay.is_zero() { WriteState::Complete } else { WriteState::Recent }, delay)
}
