//! The configured bounds of the history, and the sizes that follow from them.

use std::time::Duration;

const MAX_SEGMENT_BYTES: u64 = 4 << 20;
pub(super) const MAX_BLOCK_TEXT_BYTES: usize = 256 << 10;
/// Segments are deleted whole, so one holds at most this fraction of a limit.
const MIN_SEGMENTS_PER_LIMIT: u32 = 8;

/// Sizes are bytes on disk. If either is 0, nothing is recorded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct HistoryLimits {
    pub max_watch_bytes: u64,
    pub max_total_bytes: u64,
    pub max_age: Duration,
}

impl Default for HistoryLimits {
    fn default() -> Self {
        Self { max_watch_bytes: 512 << 20, max_total_bytes: 2 << 30, max_age: Duration::from_hours(14 * 24) }
    }
}

impl HistoryLimits {
    pub(super) fn is_recording(&self) -> bool {
        self.max_watch_bytes > 0 && self.max_total_bytes > 0
    }

    pub(super) fn get_segment_bytes(&self) -> u64 {
        (self.max_watch_bytes.min(self.max_total_bytes) / u64::from(MIN_SEGMENTS_PER_LIMIT)).min(MAX_SEGMENT_BYTES)
    }

    pub(super) fn get_segment_duration(&self) -> Duration {
        self.max_age / MIN_SEGMENTS_PER_LIMIT
    }

    pub(super) fn get_block_text_bytes(&self) -> usize {
        MAX_BLOCK_TEXT_BYTES.min(self.get_segment_bytes() as usize)
    }
}
