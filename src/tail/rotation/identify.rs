//! Finds the missing files under their new names, by key.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use super::detect::is_reclassified;
use super::new_file::NewFile;
use super::state::Rescan;
use crate::tail::handle::{Handle, get_inode};
use crate::tail::scope::Listing;
use crate::tail::tracked_file::{Candidate, FileRole, TrackedFile};

/// Moves tracked files to their new paths. Returns the files that are new or were overwritten.
pub(super) fn identify_files(rescan: &mut Rescan, listing: &Listing) -> Vec<NewFile> {
    let table = &rescan.files.table;
    let mut entries: Vec<_> =
        listing.candidates.values().filter(|entry| table.get_by_path(&entry.path).is_none()).collect();
    // A file with several paths is tracked under a matching one, and under its own rather than a symlink.
    entries.sort_by_key(|entry| (!entry.is_match, entry.is_symlink, entry.is_preexisting, &entry.path));
    let (mut new_files, mut seen_keys) = (Vec::new(), HashSet::new());
    for entry in entries {
        let handle = match rescan.files.opener.open(&entry.path) {
            Ok(Some(handle)) => handle,
            Ok(None) => {
                rescan.files.stale_directories.extend(entry.get_directory());
                continue;
            }
            // An empty file is not reported, because a rotator creates the file before it sets the owner.
            Err(error) => {
                rescan.files.warnings.errors.extend((entry.is_match && entry.get_size() > 0).then_some(error));
                continue;
            }
        };
        let key = handle.key;
        // If the path was replaced after it was listed, the listed file must be found by another rescan.
        let stat = entry.stat.filter(|stat| stat.id == Some(handle.id));
        rescan.files.stale_directories.extend(entry.get_directory().filter(|_| stat.is_none()));
        let is_second_link = |file: &TrackedFile| !file.is_removed() && handle.is_at(&file.entry.path);
        if !seen_keys.insert(key) || rescan.files.table.get(key).is_some_and(is_second_link) {
            continue;
        }
        if let Some(file) = rescan.files.table.remove(key) {
            rescan.add_missing_file(file);
        }
        let entry = Candidate { stat, ..entry.clone() };
        if rescan.missing.by_key.get(&key).is_some_and(|file| is_reclassified(file, &entry)) {
            rescan.missing.by_key.remove(&key);
        }
        // Any content matches offset 0, so if the key may have been reused, stronger claims on the file come first.
        let is_identified = rescan.missing.by_key.get(&key).is_some_and(|file| !file.reader.is_at_start);
        if !((is_identified || rescan.files.handles.get(key).is_some()) && continue_by_key(rescan, &handle, &entry)) {
            new_files.push(NewFile { key, origins: rescan.scope.get_origins(&entry.path), entry });
        }
    }
    new_files
}

/// Searches for the missing files among `paths`, whose names are unrelated to the scope's.
pub(super) fn find_renamed_files(rescan: &mut Rescan, paths: &[PathBuf]) {
    let is_deleted = |key| rescan.files.handles.get(key).is_some_and(|handle| handle.is_deleted() == Some(true));
    let followed =
        rescan.missing.by_key.values().filter(|file| file.role == FileRole::Followed && !is_deleted(file.key));
    let keys_by_inode: HashMap<_, _> = followed.map(|file| (file.key.inode, file.key)).collect();
    for path in paths.iter().filter(|_| !keys_by_inode.is_empty()) {
        if let Some(key) = file_id::get_file_id(path).ok().and_then(|id| keys_by_inode.get(&get_inode(id)))
            && rescan.files.table.get_by_path(path).is_none()
            && let Some(handle) = rescan.files.opener.open_if_key(path, *key)
            && let Some(entry) = rescan.scope.add_renamed_file(path)
        {
            continue_by_key(rescan, &handle, &entry);
        }
    }
}

/// Returns whether `handle` is a missing file that still has the content that was read.
fn continue_by_key(rescan: &mut Rescan, handle: &Handle, entry: &Candidate) -> bool {
    let is_intact =
        rescan.missing.by_key.get(&handle.key).is_some_and(|file| file.reader.position.matches_file(handle));
    if is_intact && let Some(file) = rescan.missing.by_key.remove(&handle.key) {
        rescan.move_file(file, handle.key, entry);
    }
    is_intact
}
