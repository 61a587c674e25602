//! Orders the reads of the files that a rescan found rotated.

use super::new_file::{compare_by_age, is_newer_in_series};
use super::state::Rescan;
use crate::tail::linger::queue_late_writes;
use crate::tail::rotated_name::is_archive;

/// Queues the rotated files in the order of their bytes: those with no rotated name, those with one, then matches.
pub(super) fn queue_backlogs(rescan: &mut Rescan) {
    let files =
        rescan.backlog_keys.iter().filter_map(|key| rescan.files.table.get(*key)).filter(|file| file.should_read());
    let mut backlogs: Vec<_> = files
        .map(|file| {
            let has_name = !file.is_removed() || is_archive(&file.entry.path);
            let origins = if has_name { rescan.get_origins(&file.entry.path) } else { Vec::new() };
            // A file that was truncated before it was moved follows its copies.
            let is_first = origins.is_empty()
                && (file.is_removed() || !file.entry.is_match)
                && !rescan.missing.was_split(file.key);
            (!is_first, origins, file.entry.is_live && !file.is_removed(), file.key)
        })
        .collect();
    backlogs.sort_by(|left, right| left.0.cmp(&right.0).then_with(|| compare_by_age(&left.1, &right.1)));
    // A tracked file that is no longer live precedes the added files, except those whose names prove them older.
    for index in 0..backlogs.len() {
        let (_, origins, is_live, key) = &backlogs[index];
        if !is_live && !rescan.added_keys.contains(key) {
            let start = backlogs[..index].iter().rposition(|(_, other_origins, _, other_key)| {
                let is_later = rescan.added_keys.contains(other_key) || rescan.missing.was_split(*other_key);
                !is_later || is_newer_in_series(origins, other_origins)
            });
            backlogs[start.map_or(0, |start| start + 1)..=index].rotate_right(1);
        }
    }
    if rescan.has_ascending_counters {
        let get_archive =
            |key| rescan.files.table.get(key).map(|file| &file.entry).filter(|entry| is_archive(&entry.path));
        backlogs.sort_by_key(|(.., key)| get_archive(*key).map_or((true, None), |entry| (false, entry.get_mtime())));
    }
    if backlogs.iter().any(|(_, _, is_live, _)| !is_live) {
        queue_late_writes(rescan.files, &rescan.backlog_keys);
    }
    for (_, origins, _, key) in backlogs {
        let Some(file) = rescan.files.table.get_mut(key) else { continue };
        file.was_rotated_empty |= file.size == 0 && !origins.is_empty();
        rescan.files.queue.push_backlog(file);
        // A file lingers from now on, however long it has been idle.
        let lingering = rescan.files.table.get(key).filter(|file| file.is_lingering());
        if let Some(handle) = lingering.and_then(|file| rescan.files.open_file(file)) {
            match rescan.files.handles.get(key) {
                Some(_) => rescan.files.handles.insert(handle, rescan.now),
                None => rescan.files.handles.try_insert(&handle, rescan.now),
            }
        }
    }
}
