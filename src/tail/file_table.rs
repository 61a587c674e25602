//! The tracked files, indexed by identity so that a rename changes only a file's path.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::checkpoint::{ArchiveHistory, Checkpoint, PathState, SavedFile, SavedRole};
use super::handle::FileKey;
use super::sink::{PartialLine, StreamId};
use super::tracked_file::{FileRole, FileStatus, TrackedFile};

/// How many fully read, removed files a checkpoint lists in case they return.
const MAX_SAVED_REMOVED_FILES: usize = 8;

pub(super) struct FileTable {
    root: PathBuf,
    by_key: HashMap<FileKey, TrackedFile>,
    by_path: HashMap<PathBuf, FileKey>,
    /// Oldest first. Some of these files may have returned.
    removed_keys: VecDeque<FileKey>,
    max_removed_files: usize,
    /// The most recently removed files that were followed, oldest first.
    saved_removed_keys: VecDeque<FileKey>,
    cache: RefCell<CheckpointCache>,
}

/// The last checkpoint, so that the cost of the next one is proportional to the number of changed files.
struct CheckpointCache {
    checkpoint: Checkpoint,
    stale_keys: HashSet<FileKey>,
}

impl FileTable {
    pub(super) fn new(root: &Path, checkpoint: &Checkpoint, max_removed_files: usize) -> Self {
        let mut table = Self {
            root: root.to_owned(),
            by_key: HashMap::new(),
            by_path: HashMap::new(),
            removed_keys: VecDeque::new(),
            max_removed_files,
            saved_removed_keys: VecDeque::new(),
            cache: RefCell::new(CheckpointCache { checkpoint: checkpoint.clone(), stale_keys: HashSet::new() }),
        };
        for saved in checkpoint.iter_files() {
            let mut file = TrackedFile::from_saved(saved, root.join(&saved.name));
            // A migrated checkpoint can list a deleted file under a name that another file has taken.
            if table.by_path.contains_key(&file.entry.path) {
                file.status = FileStatus::Removed;
            }
            table.insert(file);
        }
        table
    }

    /// Excludes removed files.
    pub(super) fn count_present(&self) -> usize {
        self.by_path.len()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &TrackedFile> {
        self.by_key.values()
    }

    pub(super) fn iter_present(&self) -> impl Iterator<Item = &TrackedFile> {
        self.iter().filter(|file| !file.is_removed())
    }

    pub(super) fn iter_directories(&self) -> impl Iterator<Item = PathBuf> {
        self.iter_present().filter_map(|file| file.entry.get_directory())
    }

    pub(super) fn get(&self, key: FileKey) -> Option<&TrackedFile> {
        self.by_key.get(&key)
    }

    pub(super) fn get_by_path(&self, path: &Path) -> Option<&TrackedFile> {
        self.by_key.get(self.by_path.get(path)?)
    }

    /// To change the file's path or to mark it as removed, call `remove` and `insert` instead.
    pub(super) fn get_mut(&mut self, key: FileKey) -> Option<&mut TrackedFile> {
        self.cache.get_mut().stale_keys.insert(key);
        self.by_key.get_mut(&key)
    }

    pub(super) fn remove(&mut self, key: FileKey) -> Option<TrackedFile> {
        let file = self.by_key.remove(&key)?;
        self.cache.get_mut().stale_keys.insert(key);
        if self.by_path.get(&file.entry.path) == Some(&key) {
            self.by_path.remove(&file.entry.path);
        }
        Some(file)
    }

    pub(super) fn insert(&mut self, file: TrackedFile) {
        let stale_keys = &mut self.cache.get_mut().stale_keys;
        stale_keys.insert(file.key);
        if file.is_removed() {
            self.removed_keys.push_back(file.key);
            if matches!(file.role, FileRole::Followed | FileRole::Finished) {
                self.saved_removed_keys.retain(|key| *key != file.key);
                self.saved_removed_keys.push_back(file.key);
                let excess_count = self.saved_removed_keys.len().saturating_sub(MAX_SAVED_REMOVED_FILES);
                stale_keys.extend(self.saved_removed_keys.drain(..excess_count));
            }
        } else {
            self.by_path.insert(file.entry.path.clone(), file.key);
        }
        self.by_key.insert(file.key, file);
        if self.removed_keys.len() > self.max_removed_files
            && let Some(oldest) = self.removed_keys.pop_front()
            && self
                .get(oldest)
                .is_some_and(|file| file.is_removed() && !file.reader.has_stream() && file.count_unread_bytes() == 0)
            && !self.saved_removed_keys.contains(&oldest)
        {
            self.remove(oldest);
        }
    }

    pub(super) fn get_relative_name(&self, file: &TrackedFile) -> String {
        file.entry.path.strip_prefix(&self.root).unwrap_or(&file.entry.path).to_string_lossy().into_owned()
    }

    pub(super) fn get_archive_history(&self) -> ArchiveHistory {
        self.cache.borrow().checkpoint.archives.clone()
    }

    pub(super) fn get_archive_history_mut(&mut self) -> &mut ArchiveHistory {
        &mut self.cache.get_mut().checkpoint.archives
    }

    /// Both arguments affect how every file is saved.
    pub(super) fn set_scope_state(&mut self, root: &Path, path_state: Option<PathState>) {
        let cache = self.cache.get_mut();
        if cache.checkpoint.path_state.as_deref() != path_state.as_ref() {
            cache.checkpoint.path_state = path_state.map(Arc::new);
            cache.stale_keys.extend(self.by_key.keys());
            root.clone_into(&mut self.root);
        }
    }

    pub(super) fn create_checkpoint(&self, get_partial_line: impl Fn(StreamId) -> PartialLine) -> Checkpoint {
        let CheckpointCache { checkpoint, stale_keys } = &mut *self.cache.borrow_mut();
        let min_mtime = checkpoint.path_state.as_ref().and_then(|state| state.min_mtime);
        let should_save = |file: &TrackedFile, saved: &SavedFile| match saved.role {
            SavedRole::Live | SavedRole::Draining => true,
            // An empty file cannot be distinguished from a later one that reuses its key.
            _ if file.is_removed() => !file.reader.is_at_start && self.saved_removed_keys.contains(&file.key),
            SavedRole::Finished | SavedRole::Ignored => file.entry.get_mtime() >= min_mtime,
            SavedRole::SuspectedCopy => file.entry.is_match || !file.reader.is_at_start,
            SavedRole::Drained => true,
        };
        stale_keys.retain(|&key| {
            let saved = self.get(key).and_then(|file| {
                let saved =
                    file.to_saved(self.get_relative_name(file), file.reader.get_partial_line(&get_partial_line));
                should_save(file, &saved).then_some(saved)
            });
            // The sink can emit a partial line without any read, so such a file stays stale.
            let is_stale =
                saved.as_ref().is_some_and(|saved| saved.partial_line.byte_count > 0 && !saved.partial_line.is_emitted);
            checkpoint.set_file(key, saved);
            is_stale
        });
        checkpoint.clone()
    }
}
