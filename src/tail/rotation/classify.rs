//! Decides whether to read a new file that does not continue a tracked one.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::missing_files::MissingFiles;
use super::new_file::NewFile;
use crate::tail::cursor::Cursor;
use crate::tail::file_set::FileSet;
use crate::tail::handle::{FileKey, Handle};
use crate::tail::rotated_name::RotatedName;
use crate::tail::scope::{RotationOrigin, ScanReason, Scope, StartPosition};
use crate::tail::tracked_file::{FileRole, TrackedFile};

/// For each log, the names that its content is known to have been rotated to. A newer name in the same series is
/// therefore also one of its rotated files.
pub(super) type Anchors = HashMap<PathBuf, Vec<RotatedName>>;

pub(super) fn is_anchored(anchors: &Anchors, file: &NewFile) -> bool {
    file.origins.iter().any(|(log, name)| anchors.get(log).into_iter().flatten().any(|other| name.is_newer_than(other)))
}

pub(super) enum FileClass {
    /// It is read from its first byte.
    Unread,
    /// Its current content is not read.
    Preexisting,
    /// Its content is, or was, in a file that this rescan found truncated or moved.
    Copy,
    /// It is a copy of its log up to this position. The rest was appended to the copy.
    ExtendedCopy(Cursor),
    /// It is a prefix of its log, so it may be a copy that is still being written.
    SuspectedCopy,
    /// It may have unread lines of the log, but is not read. The user is warned.
    Skipped,
    /// This log changed after it was listed, so another rescan must decide.
    Deferred(FileKey),
}

pub(super) struct Classifier<'a> {
    pub files: &'a FileSet,
    pub scope: &'a dyn Scope,
    pub missing: &'a MissingFiles,
    /// The missing files that have no successor.
    pub lost_files: &'a [TrackedFile],
    pub anchors: &'a Anchors,
    pub reason: ScanReason,
}

impl Classifier<'_> {
    /// `end` is a cursor at the end of `file`.
    pub(super) fn classify_file(&self, file: &NewFile, end: &Cursor) -> FileClass {
        match self.reason {
            ScanReason::Open(StartPosition::End) => return FileClass::Preexisting,
            ScanReason::Open(StartPosition::Beginning) if !file.entry.is_match => return FileClass::Preexisting,
            _ => {}
        }
        if let Some(class) = file.origins.iter().find_map(|(log, _)| self.compare_with_log(file, end, log)) {
            return class;
        }
        if file.entry.is_match {
            FileClass::Unread
        } else if file.entry.is_preexisting || self.is_copy_of_rotated_file(file, end) {
            FileClass::Preexisting
        } else if let Some(cursor) = file.origins.iter().find_map(|(log, _)| self.find_end_of_copy(file, log)) {
            FileClass::ExtendedCopy(cursor)
        } else if is_anchored(self.anchors, file)
            || file.origins.iter().any(|origin| self.was_rotated_from(origin))
            || self.has_overwritten_rotated_file(file, end)
        {
            FileClass::Unread
        } else if !self.scope.get_options().is_glob && file.has_rotation_suffix() && self.has_unknown_content(end) {
            // A glob reads every file with such a name, unless the log is known not to have rotated.
            FileClass::Skipped
        } else {
            FileClass::Preexisting
        }
    }

    fn compare_with_log(&self, file: &NewFile, end: &Cursor, log: &Path) -> Option<FileClass> {
        let vacated = self.missing.get_vacated(log);
        // The log was truncated and then renamed, and its writer may still hold it.
        if end.offset() == 0 && vacated.is_some_and(|vacated| vacated.previous.key == file.key) {
            return Some(FileClass::Unread);
        }
        let is_prefix_of = |handle: Handle| end.to_fingerprint().matches_file(&handle);
        let is_log_prefix = self.files.opener.open(log).ok().flatten().is_some_and(is_prefix_of);
        // A live suspected copy is read whole after its grace period, so a known copy must not be classified as one.
        if let Some(vacated) = vacated.filter(|_| end.offset() > 0 && (file.entry.is_live || !is_log_prefix)) {
            let previous = &vacated.previous;
            let successors =
                vacated.successors.iter().filter_map(|key| self.files.open_file(self.files.table.get(*key)?));
            let original = self.files.handles.get(previous.key).filter(|_| previous.key != file.key).cloned();
            // For a path, a copy of a file that was not truncated is a backup, and no evidence of a rotation.
            let is_backup_of = |old: Handle| previous.reader.position.matches_file(&old) && is_prefix_of(old);
            if !self.scope.get_options().is_glob && original.clone().is_some_and(is_backup_of) {
                return Some(FileClass::Preexisting);
            }
            if successors.chain(original).any(is_prefix_of) || (!vacated.is_continued && is_short_copy(end, previous)) {
                return Some(FileClass::Copy);
            }
        }
        if is_log_prefix {
            return Some(FileClass::SuspectedCopy);
        }
        let current = self.files.table.get_by_path(log)?;
        (!self.files.is_intact(current)).then_some(FileClass::Deferred(current.key))
    }

    fn is_copy_of_rotated_file(&self, file: &NewFile, end: &Cursor) -> bool {
        let is_origin = |path: &Path| file.origins.iter().any(|(log, _)| log == path);
        let is_related =
            |path: &Path| is_origin(path) || self.scope.get_origins(path).iter().any(|(log, _)| is_origin(log));
        self.files.handles.iter().any(|(handle, _)| {
            let other = self.files.table.get(handle.key).filter(|other| other.is_lingering() && end.offset() > 0);
            other.is_some_and(|other| is_related(&other.entry.path) && end.to_fingerprint().matches_file(handle))
        })
    }

    /// Whether an unanchored file with this origin was written at the log's path and rotated away between two rescans.
    fn was_rotated_from(&self, (log, name): &RotationOrigin) -> bool {
        let anchors = self.anchors.get(log).map_or(&[][..], Vec::as_slice);
        // If no anchor precedes it, the name is the only evidence. That is sufficient for a glob, which has the file
        // authorized before it is read, and whenever an earlier anchor may have been deleted or compressed.
        let fits_series =
            self.reason == ScanReason::Resume && anchors.iter().any(|anchor| name.is_in_series_with(anchor));
        let trusts_name = self.scope.get_options().is_glob || anchors.is_empty() || fits_series;
        trusts_name && self.may_have_rotated(log) && name.is_rotation_suffix()
    }

    /// A name such as `app.log.old` is known to be a rotation target once a followed file has had it.
    fn has_overwritten_rotated_file(&self, file: &NewFile, end: &Cursor) -> bool {
        let previous = self.missing.get_vacated(&file.entry.path).map(|vacated| &vacated.previous);
        previous.is_some_and(|previous| previous.role == FileRole::Followed)
            && file.origins.iter().any(|(log, _)| self.may_have_rotated(log))
            && self.has_unknown_content(end)
    }

    fn has_unknown_content(&self, end: &Cursor) -> bool {
        let is_duplicate = |other: &TrackedFile| other.reader.position == end.to_fingerprint();
        end.offset() > 0 && !self.files.table.iter().chain(self.lost_files).any(is_duplicate)
    }

    fn may_have_rotated(&self, log: &Path) -> bool {
        self.missing.get_vacated(log).is_some() || self.has_no_fingerprint(log)
    }

    /// Returns the end of the content of `log` in `file`, if `file` is a copy of it that was then appended to.
    fn find_end_of_copy(&self, file: &NewFile, log: &Path) -> Option<Cursor> {
        let is_copy_name = file.has_rotation_suffix() && !file.entry.is_match && !self.may_have_rotated(log);
        let log = self.files.table.get_by_path(log).filter(|_| is_copy_name)?;
        let log_end = Cursor::at_end(&self.files.open_file(log)?).ok()?.to_fingerprint();
        log_end.find_in(&self.files.opener.open_if_key(&file.entry.path, file.key)?)
    }

    /// Whether `log` was empty or missing, in which case a whole rotation can leave no evidence at its path.
    fn has_no_fingerprint(&self, log: &Path) -> bool {
        match self.missing.get_vacated(log) {
            Some(vacated) => vacated.previous.reader.is_at_start && vacated.is_continued,
            None => self.files.table.get_by_path(log).is_none_or(|file| file.reader.is_at_start),
        }
    }
}

/// Whether `original` was read further after the copy that ends at `end` was made. Only their heads can be compared.
pub(super) fn is_short_copy(end: &Cursor, original: &TrackedFile) -> bool {
    let reader = &original.reader;
    let length = end.head().len().min(reader.head.len());
    end.offset() < reader.position.offset && length > 0 && end.head()[..length] == reader.head[..length]
}
