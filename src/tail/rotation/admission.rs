//! Adds the new files that continue no tracked file, each at the position that its class implies.

use super::classify::{Classifier, FileClass};
use super::new_file::NewFile;
use super::state::Rescan;
use crate::common::diagnostics::LogError;
use crate::tail::cursor::Cursor;
use crate::tail::handle::Handle;
use crate::tail::reader::Reader;
use crate::tail::scope::Listing;
use crate::tail::tracked_file::{Candidate, FileRole, TrackedFile};
use crate::tail::warning::Warning;
use crate::tail::write_history::WriteHistory;

pub(super) fn add_tracked_anchors(rescan: &mut Rescan) {
    // A file that was rotated long ago is no evidence: an archive may be unpacked under a newer name.
    let is_anchor = |file: &&TrackedFile| match file.role {
        FileRole::Followed if file.is_lingering() => true,
        FileRole::Followed | FileRole::Finished => rescan.memory.is_retrying && !file.entry.is_live,
        FileRole::SuspectedCopy | FileRole::Ignored => false,
    };
    for file in rescan.files.table.iter_present().filter(is_anchor) {
        for (log, name) in rescan.scope.get_origins(&file.entry.path) {
            rescan.anchors.entry(log).or_default().push(name);
        }
    }
}

pub(super) fn add_new_files(rescan: &mut Rescan, new_files: &[NewFile], lost_files: &[TrackedFile], listing: &Listing) {
    let (mut skipped_paths, mut is_listing_current) = (Vec::new(), None);
    for new_file in new_files {
        if rescan.files.table.get(new_file.key).is_some() {
            continue;
        }
        let Some(handle) = rescan.files.opener.open_if_key(&new_file.entry.path, new_file.key) else {
            rescan.files.stale_directories.extend(new_file.entry.get_directory());
            continue;
        };
        let Some(end) = Cursor::at_end(&handle).log_error("read the end of a new file") else { continue };
        let Rescan { files, missing, anchors, reason, .. } = rescan;
        let classifier = Classifier { files, scope: rescan.scope, missing, lost_files, anchors, reason: *reason };
        let class = classifier.classify_file(new_file, &end);
        // A rotation in progress can hide the anchor from the listing.
        if matches!(class, FileClass::Skipped)
            && !*is_listing_current.get_or_insert_with(|| verify_listing(rescan, listing))
        {
            rescan.files.stale_directories.extend(new_file.entry.get_directory());
        } else if let Some((role, cursor)) = choose_start(rescan, new_file, &handle, end, &class) {
            if role != FileRole::Followed && matches!(class, FileClass::Skipped) {
                skipped_paths.push(new_file.entry.path.clone());
            }
            add_new_file(rescan, new_file, &handle, role, &cursor);
        }
    }
    if !skipped_paths.is_empty() {
        let log = rescan.scope.get_target().to_owned();
        rescan.files.warnings.push(Warning::RotatedFilesSkipped { log, paths: skipped_paths });
    }
}

/// Returns whether a second listing has the same files under the same paths.
fn verify_listing(rescan: &mut Rescan, listing: &Listing) -> bool {
    let directories = listing.directories.iter().cloned().collect();
    let second = rescan.scope.list_files(directories, &rescan.files.table, rescan.reason).candidates;
    let get_id = |entry: &Candidate| entry.stat.map(|stat| stat.id);
    second.len() == listing.candidates.len()
        && second.iter().all(|(path, entry)| listing.candidates.get(path).map(get_id) == Some(get_id(entry)))
        && rescan.files.stale_directories.is_empty()
}

/// Returns the role and the initial position of `file`, or `None` if it is left to the next rescan.
fn choose_start(
    rescan: &mut Rescan,
    file: &NewFile,
    handle: &Handle,
    end: Cursor,
    class: &FileClass,
) -> Option<(FileRole, Cursor)> {
    // A rotation in progress can hide a copy from the rescan that detects the truncation.
    let mut find_read_position = || {
        let (key, cursor) =
            file.origins.iter().find_map(|(log, _)| rescan.memory.find_read_position(log, handle, rescan.now))?;
        rescan.files.warnings.losses.cancel_loss(key, cursor.to_fingerprint());
        Some(cursor)
    };
    let unread_role = match class {
        FileClass::Unread => {
            return Some((FileRole::Followed, find_read_position().unwrap_or_else(Cursor::at_start)));
        }
        FileClass::Skipped if let Some(cursor) = find_read_position() => return Some((FileRole::Followed, cursor)),
        FileClass::ExtendedCopy(cursor) => return Some((FileRole::Followed, cursor.clone())),
        FileClass::SuspectedCopy => {
            let may_be_log = file.entry.is_live && end.offset() > 0;
            if may_be_log && rescan.memory.check_size_stable(file.key, end.offset(), rescan.now) {
                return Some((FileRole::Followed, Cursor::at_start()));
            }
            FileRole::SuspectedCopy
        }
        FileClass::Deferred(log_key) => {
            rescan.files.invalidate_file(*log_key);
            return None;
        }
        _ if file.entry.is_match => FileRole::Followed,
        _ if end.offset() == 0 => FileRole::SuspectedCopy,
        _ => FileRole::Ignored,
    };
    if matches!(class, FileClass::Copy) {
        file.origins.iter().cloned().for_each(|(log, name)| rescan.anchors.entry(log).or_default().push(name));
    }
    Some((unread_role, end))
}

fn add_new_file(rescan: &mut Rescan, new_file: &NewFile, handle: &Handle, role: FileRole, cursor: &Cursor) {
    let NewFile { key, entry, origins } = new_file;
    let reader = Reader::from_cursor(cursor, rescan.scope.get_options().max_head_length);
    let mut file = TrackedFile::new(*key, entry.clone(), role, reader);
    file.history = WriteHistory::new(entry.get_mtime().filter(|_| entry.get_size() == cursor.offset()));
    let vacated =
        origins.iter().map(|(log, _)| log).chain([&entry.path]).filter_map(|path| rescan.missing.get_vacated(path));
    let mut previous_files = vacated.map(|vacated| &vacated.previous);
    if let Some(truncated) = previous_files.find(|previous| previous.key == *key && cursor.offset() == 0) {
        (file.reader, file.authorization) = (truncated.reader.to_restarted(), truncated.authorization.clone());
    }
    if !entry.is_live || origins.iter().any(|(log, _)| rescan.missing.get_vacated(log).is_some()) {
        rescan.backlog_keys.push(*key);
    } else {
        rescan.files.queue.push(&file);
    }
    rescan.added_keys.insert(*key);
    if role == FileRole::Followed {
        rescan.files.handles.try_insert(handle, rescan.now);
    }
    rescan.files.table.insert(file);
}
