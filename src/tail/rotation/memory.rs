//! What a rescan needs from the previous few seconds, because a rotation can span several rescans.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::tail::cursor::{Cursor, Fingerprint};
use crate::tail::file_set::FileSet;
use crate::tail::handle::{FileKey, Handle};
use crate::tail::tracked_file::TrackedFile;

/// Short, because a later file may start with the same bytes without being a copy.
const TRUNCATION_TTL: Duration = Duration::from_secs(2);
const MAX_TRUNCATIONS: usize = 64;
/// A rotator truncates the log as soon as its copy is complete. A match that is unchanged for longer is another log.
const COPY_GRACE_PERIOD: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(in crate::tail) struct RotationMemory {
    /// The path, key, read position and expiry time of each truncated file for which no copy was found, newest first.
    recent_truncations: VecDeque<(PathBuf, FileKey, Fingerprint, Instant)>,
    /// The size of each match that may be a copy, such as `worker-2.log` beside `worker.log`, and the end of its grace
    /// period.
    suspected_copies: HashMap<FileKey, (u64, Instant)>,
    /// The previous rescan overlapped a rotation, and left a file to this one.
    pub(super) is_retrying: bool,
}

impl RotationMemory {
    pub(super) fn record_truncation(&mut self, file: &TrackedFile, now: Instant) {
        if !file.reader.is_at_start {
            self.recent_truncations.push_front((
                file.entry.path.clone(),
                file.key,
                file.reader.position,
                now + TRUNCATION_TTL,
            ));
            self.recent_truncations.truncate(MAX_TRUNCATIONS);
        }
    }

    /// The truncated file, and how far `copy` has already been read, if it was copied from `log` before a recent truncation.
    pub(super) fn find_read_position(&self, log: &Path, copy: &Handle, now: Instant) -> Option<(FileKey, Cursor)> {
        let mut truncations =
            self.recent_truncations.iter().filter(|(path, _, _, expiry)| path == log && now < *expiry);
        truncations.find_map(|(_, key, position, _)| Some((*key, position.find_in(copy)?)))
    }

    /// Records `size`, and returns whether the suspected copy `key` has had it for the whole grace period.
    pub(super) fn check_size_stable(&mut self, key: FileKey, size: u64, now: Instant) -> bool {
        let unchanged = self.suspected_copies.remove(&key).filter(|(previous_size, _)| *previous_size == size);
        let deadline = unchanged.map_or(now + COPY_GRACE_PERIOD, |(_, deadline)| deadline);
        if now < deadline {
            self.suspected_copies.insert(key, (size, deadline));
        }
        deadline <= now
    }

    /// Requests a rescan for each suspected copy whose grace period has ended.
    pub(in crate::tail) fn queue_expired(&self, files: &mut FileSet, now: Instant) {
        let expired = self.suspected_copies.iter().filter(|(_, (_, deadline))| *deadline <= now);
        files.stale_directories.extend(expired.filter_map(|(key, _)| files.table.get(*key)?.entry.get_directory()));
    }

    /// Discards the grace periods that have ended, and returns the end of the next one.
    pub(in crate::tail) fn prune_deadlines(&mut self, now: Instant) -> Option<Instant> {
        self.suspected_copies.retain(|_, (_, deadline)| *deadline > now);
        self.suspected_copies.values().map(|(_, deadline)| *deadline).min()
    }
}
