//! Continues each remaining missing file in the file that has its content.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::archives::{ArchiveIndex, keep_archive_open};
use super::classify::is_anchored;
use super::new_file::NewFile;
use super::state::Rescan;
use super::successor::{SuccessorSearch, is_atomic_save};
use crate::common::diagnostics::LogError;
use crate::tail::cursor::Cursor;
use crate::tail::reader::Reader;
use crate::tail::scope::{Listing, ScanReason};
use crate::tail::tracked_file::{Candidate, FileRole, FileStatus, TrackedFile};

/// Adds to `new_files` the tracked files that are intact, yet may be one side of a copytruncate.
pub(super) fn add_possible_copies(rescan: &mut Rescan, listing: &Listing, new_files: &mut Vec<NewFile>) {
    let create_new_file = |file: &TrackedFile| NewFile {
        key: file.key,
        origins: rescan.scope.get_origins(&file.entry.path),
        entry: file.entry.clone(),
    };
    // During a downtime, a log may have been copied, truncated, and started again with the same first lines.
    let mut logs = BTreeMap::new();
    for new_file in new_files.iter().filter(|_| rescan.reason == ScanReason::Resume) {
        for (log, _) in
            new_file.origins.iter().filter(|(_, name)| name.is_rotation_suffix() || !new_file.entry.is_match)
        {
            if let Some(file) = rescan.files.table.get_by_path(log).filter(|file| !file.reader.is_at_start)
                && file.entry.is_live
                && (file.entry.get_mtime(), file.size) != (file.history.modified_at, file.reader.position.offset)
                && let Some(handle) = rescan.files.opener.open_if_key(&new_file.entry.path, new_file.key)
                && file.reader.position.matches_file(&handle)
            {
                logs.insert(file.key, create_new_file(file));
            }
        }
    }
    logs.keys().filter_map(|key| rescan.files.table.remove(*key)).for_each(|file| rescan.missing.insert(file));
    new_files.extend(logs.into_values());
    // `cp` onto the previous copy is indistinguishable from an append to it.
    if !rescan.missing.is_empty() {
        let tracked = listing.candidates.keys().filter_map(|path| rescan.files.table.get_by_path(path));
        for file in tracked.filter(|file| file.size > file.reader.position.offset) {
            let new_file = create_new_file(file);
            let is_copy_target = match file.role {
                FileRole::Followed => file.reader.is_at_start && !new_file.origins.is_empty(),
                _ => new_file.has_rotation_suffix(),
            };
            new_files.extend(is_copy_target.then_some(new_file));
        }
    }
}

/// Moves each missing file's position and stream to the new file that continues it. Returns those that have none.
pub(super) fn find_successors(rescan: &mut Rescan, new_files: &[NewFile], archives: &ArchiveIndex) -> Vec<TrackedFile> {
    let mut search = SuccessorSearch::new(new_files, rescan.reason == ScanReason::Resume);
    let (mut missing_files, mut lost_files) = (rescan.missing.take_files(), Vec::new());
    missing_files.sort_by_key(SuccessorSearch::get_priority);
    for mut file in missing_files {
        let current = search.find_entry(file.key, rescan.files);
        if file.role == FileRole::Finished && current.as_ref().is_some_and(|entry| entry.is_live) {
            file.role = FileRole::Followed;
        }
        // A path has no file authorized, so a sibling continues an intact file only if it would be read anyway.
        let is_restricted = !rescan.scope.get_options().is_glob
            && rescan.files.handles.get(file.key).is_some_and(|old| file.reader.position.matches_file(old));
        let is_allowed = |new: &NewFile| {
            !is_restricted || new.entry.is_live || new.has_rotation_suffix() || is_anchored(&rescan.anchors, new)
        };
        let logs = list_source_logs(rescan, &file, current);
        let successor = search.claim_successor(&file, &logs, is_allowed, rescan.files);
        if let Some((entry, handle)) = archives.find_continuation(rescan, &file, successor) {
            rescan.move_file(file, handle.key, &entry);
            keep_archive_open(rescan, handle);
            continue;
        }
        let Some(successor) = successor else {
            lost_files.push(file);
            continue;
        };
        if let Some(old) = rescan.files.handles.get(file.key).filter(|old| old.key != successor.key) {
            file.history.is_atomic_save = is_atomic_save(successor.key, old);
            // The successor is a rewrite that has all of the old content, but a writer may still hold the old file.
            if file.reader.position.matches_file(old)
                && let Some(end) = Cursor::at_end(old).log_error("read the end of a replaced file")
            {
                let reader = Reader::from_cursor(&end, rescan.scope.get_options().max_head_length);
                let (status, size) = (FileStatus::Removed, end.offset());
                rescan.files.table.insert(TrackedFile { status, reader, size, backlog: None, ..file.clone() });
                rescan.backlog_keys.push(file.key);
            }
        }
        rescan.files.table.remove(successor.key);
        rescan.move_file(file, successor.key, &successor.entry);
    }
    lost_files
}

/// The paths at which the missing `file` may have been copied or rewritten. `current` is where it is listed now.
fn list_source_logs(rescan: &Rescan, file: &TrackedFile, current: Option<Candidate>) -> Vec<PathBuf> {
    let list_logs = |path: PathBuf, has_rotated: bool| {
        let origins = rescan.scope.get_origins(&path).into_iter();
        origins.filter(move |(_, name)| has_rotated && name.is_rotation_suffix()).map(|(log, _)| log).chain([path])
    };
    let previous = (!file.is_removed() || file.is_required).then(|| file.entry.path.clone());
    // The file may have returned to a log's path before it was truncated.
    let current = current.map(|entry| entry.path).filter(|path| Some(path) != previous.as_ref());
    // During a downtime, a rotated file can get both a new name and, on another disk, a new key.
    let logs = previous.into_iter().flat_map(|path| list_logs(path, rescan.reason == ScanReason::Resume));
    logs.chain(current.into_iter().flat_map(|path| list_logs(path, true))).collect()
}
