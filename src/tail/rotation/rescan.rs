//! Updates the file table from a new listing of the stale directories.

use std::cmp::Reverse;
use std::time::Instant;

use super::admission::{add_new_files, add_tracked_anchors};
use super::archives::{ArchiveIndex, record_archives};
use super::backlog_order::queue_backlogs;
use super::continuation::{add_possible_copies, find_successors};
use super::detect::{list_files, take_missing_files};
use super::identify::{find_renamed_files, identify_files};
use super::lost_files::remove_lost_files;
use super::memory::RotationMemory;
use super::new_file::compare_by_age;
use super::state::Rescan;
use crate::tail::error::{GlobLimit, OpenError};
use crate::tail::file_set::FileSet;
use crate::tail::scope::{Listing, ScanReason, Scope};

/// # Errors
/// The root cannot be read, or a glob that is being opened exceeds a limit. Nothing has been queued or reported then,
/// unless `reason` is `Change`.
pub(in crate::tail) fn rescan_directories(
    files: &mut FileSet,
    scope: &mut dyn Scope,
    memory: &mut RotationMemory,
    reason: ScanReason,
    now: Instant,
) -> Result<(), OpenError> {
    let (missing, anchors, backlog_keys, added_keys) = Default::default();
    let mut rescan = Rescan {
        files,
        scope,
        memory,
        reason,
        now,
        missing,
        anchors,
        backlog_keys,
        added_keys,
        has_ascending_counters: false,
    };
    let mut listing = list_files(&mut rescan);
    match (reason, listing.root_error.take(), listing.exceeded_limit) {
        (ScanReason::Open(_), _, Some(limit)) => {
            return Err(OpenError::LimitExceeded { path: rescan.scope.get_target().to_owned(), limit });
        }
        (ScanReason::Open(_), Some(error), _) | (ScanReason::Resume, Some(error @ OpenError::Unreadable { .. }), _) => {
            return Err(error);
        }
        (_, error, _) => rescan.files.warnings.errors.extend(listing.errors.drain(..).chain(error)),
    }
    take_missing_files(&mut rescan, &listing);
    let mut new_files = identify_files(&mut rescan, &listing);
    find_renamed_files(&mut rescan, &listing.other_files);
    let remaining_count = rescan.scope.get_options().max_files.saturating_sub(rescan.files.table.count_present());
    if let Some(limit) = listing.exceeded_limit.or((new_files.len() > remaining_count).then_some(GlobLimit::Files)) {
        rescan.files.warnings.push_limit(rescan.scope.get_target(), limit);
    }
    new_files.truncate(remaining_count);
    add_possible_copies(&mut rescan, &listing, &mut new_files);
    new_files.sort_by(|left, right| compare_by_age(&left.origins, &right.origins));
    add_tracked_anchors(&mut rescan);
    let archives = ArchiveIndex::new(&rescan, &listing);
    let mut lost_files = find_successors(&mut rescan, &new_files, &archives);
    add_new_files(&mut rescan, &new_files, &lost_files, &listing);
    archives.add_unread_archives(&mut rescan, &mut lost_files);
    remove_lost_files(&mut rescan, lost_files);
    queue_backlogs(&mut rescan);
    finish_rescan(&mut rescan, &listing);
    Ok(())
}

fn finish_rescan(rescan: &mut Rescan, listing: &Listing) {
    rescan.memory.is_retrying = !rescan.files.stale_directories.is_empty();
    if !rescan.memory.is_retrying || !rescan.files.table.get_archive_history().is_recorded() {
        record_archives(rescan, listing);
    }
    let path_state = rescan.scope.finish_rescan(!rescan.memory.is_retrying).cloned();
    rescan.files.table.set_scope_state(rescan.scope.get_root(), path_state);
    if rescan.reason == ScanReason::Change {
        return;
    }
    // The most recently written files are the most likely to be written next.
    let watched = rescan.files.table.iter_present().filter(|file| file.should_read() && !file.is_lingering());
    let mut recent: Vec<_> = watched.map(|file| (Reverse(file.entry.get_mtime()), file.key)).collect();
    recent.sort_unstable();
    for (_, key) in recent.into_iter().take(rescan.scope.get_options().max_handles).rev() {
        let Some(file) = rescan.files.table.get(key) else { continue };
        rescan.scope.mark_recent(&file.entry.path);
        rescan.files.open_file(file).into_iter().for_each(|handle| rescan.files.keep_open(handle, rescan.now));
    }
}
