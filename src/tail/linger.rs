//! Polls the open files that no event covers, in case a writer still holds them, and closes them when they are idle.

use std::time::{Duration, Instant};

use super::file_set::FileSet;
use super::handle::FileKey;
use crate::common::diagnostics::LogError;

pub(super) const LINGER_TIMEOUT: Duration = Duration::from_mins(5);
/// Shorter, because an open handle keeps a deleted file's disk space in use.
const DELETED_LINGER_TIMEOUT: Duration = Duration::from_secs(30);
/// Excludes files that have a backlog.
pub(super) const MAX_LINGERING_FILES: usize = 8;
pub(super) const MIN_POLL_DELAY: Duration = Duration::from_millis(20);
const MAX_POLL_DELAY: Duration = Duration::from_secs(5);

pub(super) fn queue_lingering_files(files: &mut FileSet) {
    let open_files = files.handles.iter().filter_map(|(handle, _)| files.table.get(handle.key));
    open_files.filter(|file| file.is_lingering()).for_each(|file| files.queue.push(file));
}

/// Queues the unread bytes of the lingering files as backlogs, ahead of the newly rotated files `rotated_keys`.
pub(super) fn queue_late_writes(files: &mut FileSet, rotated_keys: &[FileKey]) {
    for (handle, _) in files.handles.iter().filter(|(handle, _)| !rotated_keys.contains(&handle.key)) {
        if let Some(file) = files.table.get(handle.key).filter(|file| file.is_lingering() && file.should_read())
            && let Some(size) = handle.get_size().log_error("stat a lingering file")
            && file.reader.is_behind(size)
            && file.reader.position.matches_file(handle)
            && let Some(file) = files.table.get_mut(handle.key)
        {
            file.size = file.size.max(size);
            files.queue.push_backlog(file);
        }
    }
}

/// Returns when to poll the files that stay open. If `is_path_missing`, a writer can only be using a renamed file, so
/// such files do not time out.
pub(super) fn close_idle_files(files: &mut FileSet, is_path_missing: bool, now: Instant) -> Option<Instant> {
    let (mut closed_keys, mut poll_times) = (Vec::new(), Vec::new());
    for (handle, active_at) in files.handles.iter().rev() {
        let Some(file) = files.table.get(handle.key).filter(|file| file.should_read()) else {
            closed_keys.push(handle.key);
            continue;
        };
        if !file.is_lingering() || files.queue.contains(file) {
            continue;
        }
        let idle_time = now.saturating_duration_since(*active_at);
        let has_timed_out = idle_time >= DELETED_LINGER_TIMEOUT
            && match handle.is_deleted() {
                Some(true) => true,
                Some(false) if is_path_missing => false,
                _ => idle_time >= LINGER_TIMEOUT,
            };
        if has_timed_out || handle.is_archive() || poll_times.len() == MAX_LINGERING_FILES {
            closed_keys.push(handle.key);
        } else {
            poll_times.push(now + (idle_time / 8).clamp(MIN_POLL_DELAY, MAX_POLL_DELAY));
        }
    }
    closed_keys.into_iter().for_each(|key| files.close_file(key));
    poll_times.into_iter().min()
}
