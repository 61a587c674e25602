//! The state that the steps of one rescan share.

use std::collections::HashSet;
use std::path::Path;
use std::time::Instant;

use super::classify::Anchors;
use super::memory::RotationMemory;
use super::missing_files::MissingFiles;
use super::successor::{has_content, is_prefix};
use crate::common::diagnostics::LogError;
use crate::tail::file_set::FileSet;
use crate::tail::handle::{FileKey, Handle};
use crate::tail::rotated_name::strip_archive_extension;
use crate::tail::scope::{RotationOrigin, ScanReason, Scope};
use crate::tail::tracked_file::{Candidate, FileRole, TrackedFile};

pub(super) struct Rescan<'a> {
    pub files: &'a mut FileSet,
    pub scope: &'a mut dyn Scope,
    pub memory: &'a mut RotationMemory,
    pub reason: ScanReason,
    pub now: Instant,
    pub missing: MissingFiles,
    pub anchors: Anchors,
    /// The files whose current content must be read before that of the live files.
    pub backlog_keys: Vec<FileKey>,
    /// The files that this rescan added, and that continue no tracked file.
    pub added_keys: HashSet<FileKey>,
    /// An archive with a higher counter was written later.
    pub has_ascending_counters: bool,
}

impl Rescan<'_> {
    /// The logs that the file at `path` may be a rotated file of, even if it is compressed.
    pub(super) fn get_origins(&self, path: &Path) -> Vec<RotationOrigin> {
        self.scope.get_origins(&strip_archive_extension(path))
    }

    pub(super) fn add_missing_file(&mut self, file: TrackedFile) {
        // A log that was truncated, written again and then moved has unread bytes both in a copy and in itself.
        let truncated = self.files.handles.get(file.key).filter(|handle| {
            let has_moved = file.entry.is_live && !file.is_removed() && !handle.is_at(&file.entry.path);
            // It was instead overwritten with a copy of the log that replaced it, or of the log that it was rotated from.
            let is_copy_of = |log: Handle| has_content(handle) && is_prefix(handle, &log);
            let origins = self.scope.get_origins(&file.entry.path);
            let find_log = |log| {
                self.missing.get_vacated(log).map(|vacated| &vacated.previous).or(self.files.table.get_by_path(log))
            };
            let continues_log = |log: &TrackedFile| !log.reader.is_at_start && log.reader.position.matches_file(handle);
            has_moved
                && !origins.iter().filter_map(|(log, _)| find_log(log)).any(continues_log)
                && !file.reader.position.matches_file(handle)
                && !self.files.opener.open(&file.entry.path).ok().flatten().is_some_and(is_copy_of)
        });
        let (key, size) = (file.key, truncated.map(|handle| handle.get_size().log_error("stat a truncated file")));
        self.missing.insert(file);
        if let Some(size) = size {
            self.missing.split_truncated(key, size.unwrap_or(0));
        }
    }

    pub(super) fn move_file(&mut self, file: TrackedFile, key: FileKey, entry: &Candidate) {
        let previous_origins = self.scope.get_origins(&file.entry.path);
        for (log, name) in self.get_origins(&entry.path) {
            // For example, `app.log.1` has become `app.log.2`.
            let has_shifted =
                previous_origins.iter().any(|(other, previous)| *other == log && previous.is_newer_than(&name));
            if has_shifted || file.role == FileRole::Followed {
                self.anchors.entry(log).or_default().push(name);
            }
        }
        self.files.warnings.losses.cancel_loss(file.key, file.reader.position);
        if key != file.key {
            self.files.warnings.losses.record_recovered(&file.entry.path);
        }
        self.missing.record_successor(&file, key);
        self.backlog_keys.push(key);
        self.files.table.insert(file.into_moved(key, entry));
    }
}
