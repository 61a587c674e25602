//! The tracked files that one rescan found truncated, or no longer at their paths.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use crate::tail::handle::FileKey;
use crate::tail::padding_scan::PaddingScan;
use crate::tail::tracked_file::{FileStatus, TrackedFile};

#[derive(Default)]
pub(super) struct MissingFiles {
    /// The files that have not been located yet.
    pub by_key: BTreeMap<FileKey, TrackedFile>,
    /// The state before a truncation of each file that was then also moved. Its state from offset 0 is in `by_key`.
    truncated: Vec<TrackedFile>,
    by_path: HashMap<PathBuf, VacatedPath>,
    split_keys: Vec<FileKey>,
}

pub(super) struct VacatedPath {
    /// The file that was at the path, as it was before the rescan.
    pub previous: TrackedFile,
    /// The files that now have its content.
    pub successors: Vec<FileKey>,
    /// One of `successors` continues from the position of `previous`.
    pub is_continued: bool,
}

impl MissingFiles {
    pub(super) fn insert(&mut self, file: TrackedFile) {
        if !file.is_removed() || file.is_required {
            let vacated = VacatedPath { previous: file.clone(), successors: Vec::new(), is_continued: false };
            self.by_path.entry(file.entry.path.clone()).or_insert(vacated);
        }
        self.by_key.insert(file.key, file);
    }

    /// Splits the file `key` into its state before a truncation and its state after it.
    pub(super) fn split_truncated(&mut self, key: FileKey, size: u64) {
        if let Some(file) = self.by_key.get_mut(&key) {
            let (reader, padding_scan) = (file.reader.to_restarted(), PaddingScan::default());
            let restarted = TrackedFile { reader, padding_scan, size, backlog: None, ..file.clone() };
            self.truncated.push(TrackedFile { status: FileStatus::Truncated, ..std::mem::replace(file, restarted) });
            self.split_keys.push(key);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_key.is_empty() && self.truncated.is_empty()
    }

    pub(super) fn take_files(&mut self) -> Vec<TrackedFile> {
        self.truncated.drain(..).chain(std::mem::take(&mut self.by_key).into_values()).collect()
    }

    pub(super) fn was_split(&self, key: FileKey) -> bool {
        self.split_keys.contains(&key)
    }

    pub(super) fn get_vacated(&self, path: &Path) -> Option<&VacatedPath> {
        self.by_path.get(path)
    }

    pub(super) fn record_successor(&mut self, file: &TrackedFile, successor: FileKey) {
        if let Some(vacated) = self.by_path.get_mut(&file.entry.path).filter(|vacated| vacated.previous.key == file.key)
        {
            vacated.successors.push(successor);
            vacated.is_continued |= vacated.previous.reader.position == file.reader.position;
        }
    }
}
