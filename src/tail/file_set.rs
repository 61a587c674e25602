//! The state that rescans and reads share: the tracked files, their handles and the pending work.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Instant;

use super::error::OpenError;
use super::file_table::FileTable;
use super::handle::{FileKey, FileOpener, FileStat, Handle, get_inode};
use super::handle_cache::HandleCache;
use super::read_queue::ReadQueue;
use super::reupload::ReuploadTracker;
use super::tracked_file::{FileRole, FileStatus, TrackedFile};
use super::warning_queue::WarningQueue;

pub(super) struct FileSet {
    pub is_glob: bool,
    pub opener: FileOpener,
    pub table: FileTable,
    pub handles: HandleCache,
    pub queue: ReadQueue,
    pub reuploads: ReuploadTracker,
    pub warnings: WarningQueue,
    /// The directories to rescan before the next file is read.
    pub stale_directories: BTreeSet<PathBuf>,
}

impl FileSet {
    /// Returns the cached handle, or opens the file at its last known path.
    pub(super) fn open_file(&self, file: &TrackedFile) -> Option<Handle> {
        self.handles.get(file.key).cloned().or_else(|| self.opener.open_if_key(&file.entry.path, file.key))
    }

    /// Whether `file` is still at its path with the content that was read. Unreadable content counts as unchanged.
    pub(super) fn is_intact(&self, file: &TrackedFile) -> bool {
        match self.opener.open(&file.entry.path) {
            Ok(handle) => {
                handle.is_some_and(|handle| handle.key == file.key && file.reader.position.matches_file(&handle))
            }
            Err(OpenError::Unreadable { path, .. }) => {
                FileStat::from_path(&path).and_then(|stat| stat.id).is_none_or(|id| get_inode(id) == file.key.inode)
            }
            Err(_) => false,
        }
    }

    /// Handles a file that was truncated or has left its path.
    pub(super) fn invalidate_file(&mut self, key: FileKey) {
        match self.table.get_mut(key) {
            Some(file) if !file.is_removed() => {
                file.status = FileStatus::NeedsRescan;
                self.stale_directories.extend(file.entry.get_directory());
            }
            _ => self.close_file(key),
        }
    }

    /// Clears the backlog of the file `key` if it has been read. Returns whether a backlog remains.
    pub(super) fn update_backlog(&mut self, key: FileKey) -> bool {
        let Some(file) = self.table.get_mut(key) else { return false };
        file.backlog.take_if(|backlog| !file.reader.is_behind(backlog.end_offset.min(file.size)));
        file.backlog.is_some()
    }

    /// Caches `handle` as the most recently active one.
    pub(super) fn keep_open(&mut self, handle: Handle, now: Instant) {
        let active_key = handle.key;
        self.handles.insert(handle, now);
        // A removed file cannot be opened again.
        let is_pinned = |file: &TrackedFile| file.is_removed() && file.count_unread_bytes() > 0;
        let can_evict = |key| key != active_key && !self.table.get(key).is_some_and(is_pinned);
        let Some(evicted) = self.handles.evict_excess(can_evict) else { return };
        // A file that has a path and unread bytes is opened again in its turn.
        if self.table.get(evicted.key).is_some_and(|file| file.is_removed() || !self.queue.contains(file)) {
            self.finish_if_lingering(&evicted);
        }
    }

    pub(super) fn close_file(&mut self, key: FileKey) {
        if let Some(handle) = self.handles.get(key).cloned() {
            self.handles.remove(key);
            self.finish_if_lingering(&handle);
        }
    }

    fn finish_if_lingering(&mut self, handle: &Handle) {
        let is_finished = |file: &&mut TrackedFile| file.is_lingering() && file.role == FileRole::Followed;
        let Some(file) = self.table.get_mut(handle.key).filter(is_finished) else { return };
        self.warnings.end_stream(file);
        // Once the handle is closed, a new file can reuse the key of a deleted one.
        let is_deleted = handle.is_deleted() == Some(true);
        if file.is_unidentifiable() || is_deleted || handle.is_archive() {
            // A rotated file may have been compressed. A rescan records that its archive is not new.
            self.stale_directories.extend(file.entry.get_directory().filter(|_| is_deleted && !file.entry.is_match));
            self.table.remove(handle.key);
        } else if file.is_removed() {
            // A followed file is resumed under any name, and only a glob has that name authorized.
            if !self.is_glob && file.count_unread_bytes() == 0 {
                file.role = FileRole::Finished;
            }
        } else {
            file.role = FileRole::Finished;
            // Its modification time, which late writes have changed, decides whether a checkpoint lists it.
            file.entry.stat = FileStat::from_path(&file.entry.path).or(file.entry.stat);
        }
    }
}
