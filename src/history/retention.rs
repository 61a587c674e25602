//! Deletes the oldest segments, to stay within the limits.

use std::fs;
use std::io;
use std::path::Path;
use std::time::Duration;

use super::catalog::{read_dropped, write_dropped};
use super::layout::{
    INDEX_EXTENSION, SegmentPath, TEMPORARY_EXTENSION, WriteLock, get_modified_time, ignore_not_found,
    list_directories, list_entries, list_segments,
};
use super::limits::HistoryLimits;
use super::query::{DropReason, Dropped};
use super::segment::SegmentReader;
use crate::common::diagnostics::LogError;
use crate::common::time::UnixMillis;

/// An older temporary file is from a process that was killed.
const TEMPORARY_FILE_TTL: Duration = Duration::from_hours(1);

pub(super) struct SegmentStat {
    pub segment: SegmentPath,
    /// Includes the index.
    pub byte_count: u64,
    pub modified_time: UnixMillis,
    pub is_last: bool,
    pub has_current_index: bool,
}

fn stat_segments(directory: &Path) -> io::Result<Vec<SegmentStat>> {
    let stat_segment = |segment: SegmentPath| {
        let (metadata, index) = (segment.path.metadata().ok()?, segment.get_index_path().metadata().ok());
        let modified_time = get_modified_time(&metadata);
        Some(SegmentStat {
            segment,
            byte_count: metadata.len() + index.as_ref().map_or(0, fs::Metadata::len),
            modified_time,
            is_last: false,
            has_current_index: index.is_some_and(|index| get_modified_time(&index) >= modified_time),
        })
    };
    let mut stats: Vec<_> = list_segments(directory)?.into_iter().filter_map(stat_segment).collect();
    if let Some(last) = stats.last_mut() {
        last.is_last = true;
    }
    Ok(stats)
}

fn drop_segment(segment: &SegmentPath, reason: DropReason, _lock: &WriteLock) -> io::Result<()> {
    let Some(directory) = segment.path.parent().filter(|_| segment.path.exists()) else { return Ok(()) };
    let frames = SegmentReader::open(&segment.path).map(|(_, frames)| frames).unwrap_or_default();
    let previous = read_dropped(directory);
    let times = frames.frames.iter().map(|frame| frame.header.max_time);
    let dropped = times.chain(previous.map(|previous| previous.last_time)).max().map(|last_time| {
        let line_count = frames.get_end_index().unwrap_or(segment.first_index);
        Dropped { line_count: line_count.max(previous.map_or(0, |previous| previous.line_count)), last_time, reason }
    });
    let record = || dropped.map_or(Ok(()), |dropped| write_dropped(directory, dropped));
    // Recorded first, so that no search takes the missing lines for damage. A full disk has space only afterwards.
    let first_attempt = record();
    ignore_not_found(fs::remove_file(segment.get_index_path()))?;
    ignore_not_found(fs::remove_file(&segment.path))?;
    first_attempt.or_else(|_| record())
}

/// The number of leading `stats` without which the rest fit in `max_bytes`.
fn count_excess(stats: &[SegmentStat], max_bytes: u64) -> usize {
    let mut byte_count = 0;
    let exceeds_limit = |stat: &SegmentStat| {
        byte_count += stat.byte_count;
        byte_count > max_bytes
    };
    stats.iter().rev().position(exceeds_limit).map_or(0, |retained_count| stats.len() - retained_count)
}

/// Deletes a watch's oldest segments until it has at most `max_bytes`.
pub(super) fn trim_watch(directory: &Path, max_bytes: u64, lock: &WriteLock) -> io::Result<()> {
    let stats = stat_segments(directory)?;
    let excess = &stats[..count_excess(&stats, max_bytes)];
    excess.iter().try_for_each(|stat| drop_segment(&stat.segment, DropReason::WatchSize, lock))
}

/// Deletes what killed processes left, and the directory itself if it has no segment and has not changed for `max_age`.
fn remove_stale_files(root: &Path, directory: &Path, max_age: Duration, now: UnixMillis) -> io::Result<()> {
    let is_older = |entry: &fs::DirEntry, age| {
        entry.metadata().is_ok_and(|metadata| now.duration_since(get_modified_time(&metadata)) > age)
    };
    for entry in list_entries(directory)? {
        let path = entry.path();
        let is_stale = match path.extension().and_then(|extension| extension.to_str()) {
            Some(TEMPORARY_EXTENSION) => is_older(&entry, TEMPORARY_FILE_TTL),
            Some(INDEX_EXTENSION) => !SegmentPath::has_segment(&path),
            _ => false,
        };
        if is_stale {
            ignore_not_found(fs::remove_file(path))?;
        }
    }
    let is_expired = || {
        let has_old_files = list_entries(directory)?.iter().all(|entry| is_older(entry, max_age));
        io::Result::Ok(has_old_files && list_segments(directory)?.is_empty())
    };
    if is_expired()? {
        let _lock = WriteLock::acquire(root)?;
        if is_expired()? {
            ignore_not_found(fs::remove_dir_all(directory))?;
            if let Some(session) = directory.parent().filter(|path| list_entries(path).is_ok_and(|all| all.is_empty()))
            {
                ignore_not_found(fs::remove_dir(session))?;
            }
        }
    }
    Ok(())
}

/// Returns the remaining segments.
fn prune_watch(root: &Path, directory: &Path, limits: &HistoryLimits, now: UnixMillis) -> io::Result<Vec<SegmentStat>> {
    let is_expired = |stat: &SegmentStat| now.duration_since(stat.modified_time) > limits.max_age;
    let mut stats = stat_segments(directory)?;
    if stats.first().is_some_and(is_expired) || count_excess(&stats, limits.max_watch_bytes) > 0 {
        let lock = WriteLock::acquire(root)?;
        for stat in stat_segments(directory)?.into_iter().take_while(is_expired) {
            drop_segment(&stat.segment, DropReason::Age, &lock)?;
        }
        trim_watch(directory, limits.max_watch_bytes, &lock)?;
        stats = stat_segments(directory)?;
    }
    remove_stale_files(root, directory, limits.max_age, now)?;
    // After a clock rollback, a watch must still lose its segments in order.
    for index in 1..stats.len() {
        stats[index].modified_time = stats[index].modified_time.max(stats[index - 1].modified_time);
    }
    Ok(stats)
}

/// Applies all limits to all watches. Returns the remaining segments.
pub(super) fn prune(root: &Path, limits: &HistoryLimits, now: UnixMillis) -> io::Result<Vec<SegmentStat>> {
    let mut stats = Vec::new();
    for session_directory in list_directories(root)? {
        for directory in list_directories(&session_directory).log_error("list histories").unwrap_or_default() {
            stats.extend(prune_watch(root, &directory, limits, now).log_error("prune a history").unwrap_or_default());
        }
    }
    stats.sort_by_key(|stat| stat.modified_time);
    for stat in stats.drain(..count_excess(&stats, limits.max_total_bytes)) {
        drop_segment(&stat.segment, DropReason::TotalSize, &WriteLock::acquire(root)?).log_error("prune a history");
    }
    Ok(stats)
}
