//! Tracks from which time a history must be read for its last lines, so that a large one is not read whole. No I/O.

use crate::common::time::UnixMillis;

/// The window has at least this much, if that much was appended.
pub(super) const MIN_WINDOW_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(super) struct HistoryWindow {
    start_time: UnixMillis,
    /// Becomes `start_time` once `byte_count` reaches [`MIN_WINDOW_BYTES`].
    next_start_time: UnixMillis,
    byte_count: usize,
}

impl HistoryWindow {
    pub(super) fn starting_at(time: UnixMillis) -> Self {
        Self { start_time: time, next_start_time: time, byte_count: 0 }
    }

    pub(super) fn record_append(&mut self, time: UnixMillis, byte_count: usize) {
        self.byte_count += byte_count;
        if self.byte_count >= MIN_WINDOW_BYTES {
            *self = Self { start_time: self.next_start_time, next_start_time: time, byte_count: 0 };
        }
    }

    pub(super) fn get_start_time(&self) -> UnixMillis {
        self.start_time
    }
}
