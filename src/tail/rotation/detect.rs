//! Lists the stale directories, and finds the tracked files that were truncated or have left their paths.

use super::state::Rescan;
use crate::tail::scope::{Listing, ScanReason};
use crate::tail::tracked_file::{Candidate, FileRole, FileStatus, TrackedFile};

const MAX_LISTINGS: usize = 3;

/// A copy is made before its log is truncated, so only a listing from after the truncation was detected is sure to
/// include it.
pub(super) fn list_files(rescan: &mut Rescan) -> Listing {
    let mut directories = std::mem::take(&mut rescan.files.stale_directories);
    if rescan.reason != ScanReason::Change {
        directories.extend(rescan.files.table.iter_directories().chain([rescan.scope.get_root().to_owned()]));
    }
    let mut listing = Listing::default();
    for _ in 0..MAX_LISTINGS {
        directories.extend(listing.directories);
        listing = rescan.scope.list_files(directories.clone(), &rescan.files.table, rescan.reason);
        if !mark_missing_files(rescan, &listing) {
            break;
        }
    }
    listing
}

/// Returns whether any more files were truncated or have left their paths.
fn mark_missing_files(rescan: &mut Rescan, listing: &Listing) -> bool {
    let is_missing = |file: &&TrackedFile| match listing.candidates.get(&file.entry.path) {
        _ if file.status == FileStatus::NeedsRescan || file.role == FileRole::SuspectedCopy => false,
        // A stat can miss a rewrite within one clock tick. In a watched file, the next read detects that.
        Some(entry) => (entry.stat != file.entry.stat || !entry.is_watched) && !rescan.files.is_intact(file),
        None => listing.covers_file(&file.entry.path),
    };
    let keys: Vec<_> = rescan.files.table.iter_present().filter(is_missing).map(|file| file.key).collect();
    for key in &keys {
        rescan.files.table.get_mut(*key).into_iter().for_each(|file| file.status = FileStatus::NeedsRescan);
    }
    !keys.is_empty()
}

/// Moves the missing files out of the table, and queues those that were only appended to.
pub(super) fn take_missing_files(rescan: &mut Rescan, listing: &Listing) {
    let is_resuming = rescan.reason == ScanReason::Resume;
    let has_changed = |file: &&TrackedFile| match file.status {
        FileStatus::Removed => is_resuming,
        _ if !listing.covers_file(&file.entry.path) => false,
        FileStatus::Present if file.role != FileRole::SuspectedCopy => (listing.candidates.get(&file.entry.path))
            .is_none_or(|entry| (entry.stat, entry.is_match) != (file.entry.stat, file.entry.is_match)),
        _ => true,
    };
    let mut keys: Vec<_> =
        rescan.files.table.iter().filter(has_changed).map(|file| (file.is_removed(), file.key)).collect();
    keys.sort_unstable();
    for (_, key) in keys {
        let Some(file) = rescan.files.table.remove(key) else { continue };
        match listing.candidates.get(&file.entry.path) {
            Some(entry) if is_reclassified(&file, entry) => {}
            Some(entry) if file.status == FileStatus::Present => {
                if !entry.is_live && (is_resuming || file.entry.is_live) {
                    rescan.backlog_keys.push(key);
                }
                let file = TrackedFile { size: file.size.max(entry.get_size()), ..file.into_moved(key, entry) };
                rescan.files.queue.push(&file);
                rescan.files.table.insert(file);
            }
            _ if file.role == FileRole::SuspectedCopy => {}
            _ => rescan.add_missing_file(file),
        }
    }
}

/// Whether `file`, which is now listed as `entry`, is treated as a new file. Nothing of it has been read.
pub(super) fn is_reclassified(file: &TrackedFile, entry: &Candidate) -> bool {
    file.role == FileRole::SuspectedCopy || (file.role == FileRole::Ignored && entry.is_match)
}
