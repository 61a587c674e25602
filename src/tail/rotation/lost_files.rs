//! Handles the missing files that no file in the scope continues.

use std::collections::BTreeSet;

use super::state::Rescan;
use crate::common::diagnostics::LogError;
use crate::tail::scope::ScanReason;
use crate::tail::tracked_file::{FileStatus, TrackedFile};
use crate::tail::warning::Warning;

pub(super) fn remove_lost_files(rescan: &mut Rescan, lost_files: Vec<TrackedFile>) {
    let required = lost_files.iter().filter(|file| file.is_required && rescan.reason == ScanReason::Resume);
    let paths: BTreeSet<_> = required.map(|file| file.entry.path.clone()).collect();
    if !paths.is_empty() {
        rescan.files.warnings.push(Warning::LostDuringDowntime { paths: Vec::from_iter(paths) });
    }
    for mut file in lost_files {
        let is_overwritten = |handle| !file.reader.position.matches_file(&handle);
        let is_truncated = file.status == FileStatus::Truncated || rescan.files.table.get(file.key).is_some();
        if is_truncated || rescan.files.open_file(&file).is_some_and(is_overwritten) {
            rescan.memory.record_truncation(&file, rescan.now);
            rescan.files.reuploads.record_content(&file, false, rescan.now);
            rescan.files.warnings.end_stream(&mut file);
            continue;
        }
        // The previous target of a symlink is still at its real path.
        if file.entry.is_symlink
            && !file.is_removed()
            && let Some(handle) = rescan.files.opener.open_if_key(&file.entry.real_path, file.key)
        {
            rescan.files.handles.insert(handle, rescan.now);
        }
        if let Some(handle) = rescan.files.handles.get(file.key) {
            if handle.is_deleted() == Some(true) {
                rescan.files.reuploads.record_content(&file, true, rescan.now);
                rescan.files.warnings.losses.record_recovered(&file.entry.path);
            }
            file.size = file.size.max(handle.get_size().log_error("stat a removed file").unwrap_or(0));
            rescan.backlog_keys.push(file.key);
        } else {
            // A file with unread bytes is kept, because a rotation in progress may only have hidden it.
            if rescan.reason == ScanReason::Change {
                rescan.files.warnings.losses.record_abandoned(&file.entry.path, file.key);
            }
            let was_empty = file.size == 0;
            rescan.files.warnings.end_stream(&mut file);
            if was_empty && file.is_unidentifiable() {
                continue;
            }
        }
        rescan.files.table.insert(TrackedFile { status: FileStatus::Removed, ..file });
    }
}
