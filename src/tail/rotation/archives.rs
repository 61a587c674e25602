//! Reads rotated files that were compressed before they could be read.
//!
//! An archive is tracked only while it is read, as a removed file whose handle decompresses it. So that no other archive
//! is decompressed, its modification time and its first bytes are checked before its fingerprint.

use std::cell::Cell;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::classify::is_short_copy;
use super::new_file::{NewFile, compare_by_age};
use super::state::Rescan;
use super::successor::{has_content, is_prefix};
use crate::common::diagnostics::LogError;
use crate::tail::cursor::Cursor;
use crate::tail::gzip::DecompressionBudget;
use crate::tail::handle::{FileOpener, Handle};
use crate::tail::reader::Reader;
use crate::tail::rotated_name::{RotatedName, is_archive, strip_archive_extension};
use crate::tail::scope::{Listing, RotationOrigin, ScanReason};
use crate::tail::tracked_file::{Candidate, FileRole, FileStatus, TrackedFile};
use crate::tail::warning::Warning;

/// A compressor that copies the modification time may round it down.
const MTIME_TOLERANCE: Duration = Duration::from_secs(2);

struct Archive<'a> {
    entry: &'a Candidate,
    origins: Vec<RotationOrigin>,
    /// No earlier rescan listed it or a newer archive. `None` after a checkpoint that did not record that.
    is_new: Option<bool>,
    /// It was last written before the watch was armed, or before the previous rescan.
    is_preexisting: bool,
    budget: DecompressionBudget,
    is_oversized: Cell<bool>,
}

impl Archive<'_> {
    /// Passes a handle to `operation`, unless the archive is unreadable or was already found to be oversized.
    fn with_handle<T>(&self, opener: FileOpener, operation: impl FnOnce(&Handle) -> Option<T>) -> Option<(T, Handle)> {
        if self.is_oversized() {
            return None;
        }
        let handle = opener.open_archive(&self.entry.path, self.budget.clone())?;
        let result = operation(&handle);
        self.is_oversized.set(handle.is_oversized());
        Some((result?, handle))
    }

    fn is_oversized(&self) -> bool {
        self.is_oversized.get()
    }
}

#[derive(Default)]
pub(super) struct ArchiveIndex<'a> {
    /// Oldest first.
    archives: Vec<Archive<'a>>,
    /// Each archive is under its uncompressed path, and under each log that it may be a rotated file of.
    indices_by_log: HashMap<PathBuf, Vec<usize>>,
}

impl<'a> ArchiveIndex<'a> {
    pub(super) fn new(rescan: &Rescan, listing: &'a Listing) -> Self {
        let mut index = Self::default();
        let (history, budget) = (rescan.files.table.get_archive_history(), DecompressionBudget::default());
        let min_mtime = history.get_arming_time().and_then(|time| time.checked_sub(MTIME_TOLERANCE));
        for entry in listing.archives.iter().filter(|_| !matches!(rescan.reason, ScanReason::Open(_))) {
            // While a rotated file is being compressed, the original is read instead.
            if listing.candidates.get(&strip_archive_extension(&entry.path)).is_none_or(|original| original.is_live) {
                index.archives.push(Archive {
                    entry,
                    origins: rescan.get_origins(&entry.path),
                    is_new: entry.stat.and_then(|stat| history.is_new(stat)),
                    is_preexisting: entry.is_preexisting || entry.get_mtime() < min_mtime,
                    budget: budget.clone(),
                    is_oversized: Cell::new(false),
                });
            }
        }
        index.archives.sort_by(|left, right| compare_by_age(&left.origins, &right.origins));
        for (position, archive) in index.archives.iter().enumerate() {
            for log in list_logs(rescan, &archive.entry.path) {
                index.indices_by_log.entry(log).or_default().push(position);
            }
        }
        index
    }

    /// Returns the archive that continues the missing `file`. `successor` is an uncompressed file that also starts with
    /// its content, perhaps only because every run logs the same first lines.
    pub(super) fn find_continuation(
        &self,
        rescan: &Rescan,
        file: &TrackedFile,
        successor: Option<&NewFile>,
    ) -> Option<(Candidate, Handle)> {
        let (files, position) = (&*rescan.files, file.reader.position);
        if self.archives.is_empty() {
            return None;
        }
        let old = files.handles.get(file.key).filter(|old| position.matches_file(old));
        if file.role != FileRole::Followed
            || (file.is_removed() && !file.is_required)
            || (old.is_some() && !file.entry.is_live)
        {
            return None;
        }
        let logs = list_logs(rescan, &file.entry.path);
        let indices: BTreeSet<_> = logs.iter().filter_map(|log| self.indices_by_log.get(log)).flatten().collect();
        let mut candidates: Vec<_> = indices.into_iter().map(|&index| &self.archives[index]).collect();
        candidates.retain(|archive| match (archive.is_new, file.history.modified_at) {
            (Some(true), _) => true,
            _ if successor.is_some() => false,
            (_, Some(time)) => archive.entry.get_mtime() >= time.checked_sub(MTIME_TOLERANCE),
            (_, None) => file.is_required,
        });
        candidates.sort_by_key(|archive| (archive.is_new != Some(true), archive.entry.get_mtime()));
        let successor = successor.and_then(|new| files.opener.open_if_key(&new.entry.path, new.key));
        let has_content_of_file = |handle: &Handle| match old {
            // The open file is read instead, unless it was rewritten with more lines before it was rotated.
            Some(old) => has_content(old) && is_prefix(old, handle) && !is_prefix(handle, old),
            None if file.reader.is_at_start => handle.key == file.key,
            None => contains_position(handle, &file.reader),
        };
        candidates.into_iter().find_map(|archive| {
            archive.with_handle(files.opener, |handle| {
                let is_continuation = files.table.get(handle.key).is_none()
                    && has_content_of_file(handle)
                    && !successor.as_ref().is_some_and(|successor| is_prefix(handle, successor));
                is_continuation.then(|| create_entry(archive, handle))?
            })
        })
    }

    /// Adds the archives whose whole content was written to a log since its last read.
    pub(super) fn add_unread_archives(&self, rescan: &mut Rescan, lost_files: &mut Vec<TrackedFile>) {
        let mut unread = Vec::new();
        for archive in &self.archives {
            let origin = archive
                .origins
                .iter()
                .find(|(log, name)| is_rotated_since_read(rescan, archive, log, name, lost_files));
            unread.extend(origin.map(|origin| (archive, origin)));
        }
        if unread.is_empty() && !self.archives.iter().any(Archive::is_oversized) {
            return;
        }
        let mut files_by_log = HashMap::<_, Vec<_>>::new();
        for file in rescan.files.table.iter().chain(&*lost_files) {
            for log in list_logs(rescan, &file.entry.path) {
                files_by_log.entry(log).or_default().push(file);
            }
        }
        let (mut added, mut skipped_paths) = (Vec::new(), Vec::new());
        for (archive, (log, name)) in unread {
            // For a path, `app-2.log.gz` may belong to another log, which is not authorized.
            let is_trusted = rescan.files.is_glob || name.is_rotation_suffix() || find_anchor(rescan, log).is_some();
            // There is no cursor for an archive that is already tracked.
            let find_end = |handle: &Handle| match rescan.files.table.get(handle.key) {
                Some(_) => Some(None),
                None => Cursor::at_end(handle).log_error("decompress a rotated file").map(Some),
            };
            match is_trusted.then(|| archive.with_handle(rescan.files.opener, find_end)).flatten() {
                Some((Some(end), handle))
                    if !is_known_content(rescan, &end, files_by_log.get(log).map_or(&[], Vec::as_slice)) =>
                {
                    added.extend(create_entry(archive, &handle).map(|entry| (entry, handle, log, name)));
                }
                // A log that has no successor reports its own loss.
                None if rescan.reason == ScanReason::Resume
                    && !archive.is_oversized()
                    && !lost_files.iter().any(|file| file.entry.path == *log) =>
                {
                    skipped_paths.push(archive.entry.path.clone());
                }
                _ => {}
            }
        }
        for (entry, handle, log, name) in added {
            rescan.has_ascending_counters |=
                find_anchor(rescan, log).is_some_and(|(_, anchor)| anchor.is_newer_than(name));
            // An empty log has no fingerprint by which to identify its archive.
            lost_files.retain(|file| !(file.is_required && file.reader.is_at_start && file.entry.path == *log));
            let reader = Reader::from_cursor(&Cursor::at_start(), 0);
            rescan.files.table.insert(TrackedFile::new(handle.key, entry, FileRole::Followed, reader));
            rescan.backlog_keys.push(handle.key);
            rescan.added_keys.insert(handle.key);
            keep_archive_open(rescan, handle);
        }
        let oversized = self.archives.iter().filter(|archive| archive.is_oversized());
        skipped_paths.extend(oversized.map(|archive| archive.entry.path.clone()));
        if !skipped_paths.is_empty() {
            let log = rescan.scope.get_target().to_owned();
            rescan.files.warnings.push(Warning::RotatedFilesSkipped { log, paths: skipped_paths });
        }
    }
}

/// Makes the tracked file of the archive `handle` readable only through that handle.
pub(super) fn keep_archive_open(rescan: &mut Rescan, handle: Handle) {
    if let Some(file) = rescan.files.table.remove(handle.key) {
        rescan.files.table.insert(TrackedFile { status: FileStatus::Removed, ..file });
        rescan.files.handles.insert(handle, rescan.now);
    }
}

/// Records that the archives of `listing` are not new in later rescans.
pub(super) fn record_archives(rescan: &mut Rescan, listing: &Listing) {
    let stats = listing.archives.iter().filter_map(|entry| entry.stat).collect();
    rescan.files.table.get_archive_history_mut().record_archives(stats, SystemTime::now());
}

fn list_logs(rescan: &Rescan, path: &Path) -> Vec<PathBuf> {
    rescan.get_origins(path).into_iter().map(|(log, _)| log).chain([strip_archive_extension(path)]).collect()
}

/// The entry of `archive`, with the size of its content.
fn create_entry(archive: &Archive, handle: &Handle) -> Option<Candidate> {
    let mut entry = archive.entry.clone();
    entry.stat.as_mut()?.size = handle.get_size().log_error("decompress a rotated file")?;
    Some(entry)
}

fn contains_position(archive: &Handle, reader: &Reader) -> bool {
    archive.read_at(0, &mut reader.head.clone()).is_ok_and(|head| head == reader.head)
        && reader.position.matches_file(archive)
}

/// The rotated file that has the content that `log` had at its last read.
fn find_anchor<'a>(rescan: &'a Rescan, log: &Path) -> Option<(&'a Candidate, RotatedName)> {
    let entry = &rescan.files.table.get(*rescan.missing.get_vacated(log)?.successors.first()?)?.entry;
    rescan.get_origins(&entry.path).into_iter().find(|(other, _)| other == log).map(|(_, name)| (entry, name))
}

fn is_rotated_since_read(
    rescan: &Rescan,
    archive: &Archive,
    log: &Path,
    name: &RotatedName,
    lost_files: &[TrackedFile],
) -> bool {
    let written_at = match (rescan.missing.get_vacated(log), rescan.files.table.get_by_path(log)) {
        (Some(vacated), _) if vacated.previous.entry.is_match => vacated.previous.history.modified_at,
        (None, Some(file)) if file.reader.is_at_start && file.entry.is_match => {
            file.history.modified_at.filter(|_| !rescan.added_keys.contains(&file.key))
        }
        (None, None) if !rescan.files.is_glob || name.is_rotation_suffix() => None,
        _ => return false,
    };
    let (mtime, is_new) = (archive.entry.get_mtime(), archive.is_new == Some(true));
    // Such a file has no fingerprint by which to find the archive that has its late writes.
    let is_empty_rotated_file = |file: &TrackedFile| {
        file.was_rotated_empty
            && !file.is_removed()
            && rescan.get_origins(&file.entry.path).iter().any(|(other, _)| other == log)
    };
    match find_anchor(rescan, log) {
        _ if archive.is_preexisting => false,
        Some((_, anchor_name)) if name.is_newer_than(&anchor_name) => archive.is_new != Some(false),
        _ if is_new && lost_files.iter().any(is_empty_rotated_file) => true,
        // Some loggers count upwards.
        Some((anchor, anchor_name)) if name.is_in_series_with(&anchor_name) => {
            is_new && is_archive(&anchor.path) && mtime > anchor.get_mtime()
        }
        _ => is_new && mtime >= written_at,
    }
}

/// Whether the content that ends at `end` was read from one of `files`, or still can be.
fn is_known_content(rescan: &Rescan, end: &Cursor, files: &[&TrackedFile]) -> bool {
    let fingerprint = end.to_fingerprint();
    let contains_content = |handle: Handle| !handle.is_archive() && fingerprint.matches_file(&handle);
    let is_copy_of = |file: &TrackedFile| {
        rescan
            .missing
            .get_vacated(&file.entry.path)
            .is_some_and(|vacated| !vacated.is_continued && is_short_copy(end, &vacated.previous))
    };
    end.offset() > 0
        && files.iter().any(|file| {
            file.reader.position == fingerprint
                || rescan.files.open_file(file).is_some_and(contains_content)
                || is_copy_of(file)
        })
}
