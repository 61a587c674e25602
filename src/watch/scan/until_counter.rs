//! Counts the lines that match `until`, for `until_count`. No I/O.

use std::collections::VecDeque;

use crate::text::{Line, hash_line};

/// How many counted lines can still be continued or redrawn.
const MAX_RECENT_LINES: usize = 256;

#[derive(Default)]
pub(super) struct UntilCounter {
    /// The number of matches before the final one.
    remaining_count: u64,
    /// The final match has been counted.
    pub is_complete: bool,
    /// The hash of the last reported state of each counted line, oldest first.
    recent_hashes: VecDeque<u64>,
    /// The hashes of the lines that a poll reports again although its last run had them.
    pub unchanged_hashes: Vec<u64>,
}

impl UntilCounter {
    /// If `match_count` is not below `required_count`, the next match is the final one.
    pub(super) fn set_counts(&mut self, required_count: u64, match_count: u64) {
        (self.remaining_count, self.is_complete) = (required_count.saturating_sub(match_count + 1), false);
        // Once the count is met, a redraw of a counted line is the next outcome.
        if match_count == 0 || match_count >= required_count {
            self.recent_hashes.clear();
        }
    }

    /// Takes the lines of `other`, which an earlier process has counted.
    pub(super) fn adopt_lines(&mut self, other: Self) {
        other.recent_hashes.into_iter().for_each(|hash| self.record_hash(hash));
    }

    /// Returns false if `line` is another state of a counted line. It must not be masked yet, like its `replaced_hash`.
    pub(super) fn count_line(&mut self, line: &Line<'_>) -> bool {
        let hash = hash_line(line.text);
        if let Some(index) = self.unchanged_hashes.iter().position(|unchanged| *unchanged == hash) {
            self.unchanged_hashes.swap_remove(index);
            return false;
        }
        if let Some(earlier) = self.recent_hashes.iter_mut().rfind(|earlier| Some(**earlier) == line.replaced_hash) {
            *earlier = hash;
            return false;
        }
        self.record_hash(hash);
        self.is_complete = self.remaining_count == 0;
        self.remaining_count = self.remaining_count.saturating_sub(1);
        true
    }

    fn record_hash(&mut self, hash: u64) {
        if self.recent_hashes.len() == MAX_RECENT_LINES {
            self.recent_hashes.pop_front();
        }
        self.recent_hashes.push_back(hash);
    }
}
