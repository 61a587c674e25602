//! What the engine needs from a path or a glob.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::listing::Listing;
use crate::tail::checkpoint::PathState;
use crate::tail::file_set::FileSet;
use crate::tail::file_table::FileTable;
use crate::tail::fs_watcher::FileEvents;
use crate::tail::handle::FileStat;
use crate::tail::rotated_name::RotatedName;
use crate::tail::tracked_file::Candidate;

/// Where to start in the files that already exist.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum StartPosition {
    End,
    Beginning,
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::tail) enum ScanReason {
    Open(StartPosition),
    Resume,
    Change,
}

/// The path of a log, and how the name of one of its rotated files derives from it.
pub(in crate::tail) type RotationOrigin = (PathBuf, RotatedName);

#[derive(Clone, Copy)]
pub(in crate::tail) struct ScopeOptions {
    /// A glob names its streams, has each file authorized before it is read, and continues without an unreadable file.
    /// A single path is authorized once, by the caller.
    pub is_glob: bool,
    pub max_files: usize,
    pub max_removed_files: usize,
    pub max_handles: usize,
    /// How many of a file's first bytes are kept to identify a short copy of it.
    pub max_head_length: usize,
}

pub(in crate::tail) trait Scope: Send {
    fn get_options(&self) -> ScopeOptions;

    /// The path or the glob, as the caller gave it.
    fn get_target(&self) -> &Path;

    /// File names in streams and checkpoints are relative to this directory.
    fn get_root(&self) -> &Path;

    /// Queues the files that may have been written since the last call, and the directories that need a rescan.
    fn queue_changes(&mut self, files: &mut FileSet);

    /// Lists at least `directories`. One rescan may call this several times.
    fn list_files(&mut self, directories: BTreeSet<PathBuf>, table: &FileTable, reason: ScanReason) -> Listing;

    /// Adds one of [`Listing::other_files`], which is a tracked file under a new name.
    fn add_renamed_file(&mut self, path: &Path) -> Option<Candidate>;

    /// `is_complete` is false if a listed file could not be classified yet. Returns the state for checkpoints.
    fn finish_rescan(&mut self, is_complete: bool) -> Option<&PathState>;

    /// The logs that the file at `path` may be a rotated file of.
    fn get_origins(&self, path: &Path) -> Vec<RotationOrigin>;

    /// Called before the file at `path` is read.
    fn stat_file(&self, path: &Path) -> Option<FileStat>;

    /// What the OS has reported for the match at `path` since the last call. The caller then reads the file.
    fn take_file_events(&self, path: &Path) -> FileEvents;

    /// Called when the file at `path` is likely to be written again.
    fn mark_recent(&self, _path: &Path) {}

    /// Whether the scope is a single path at which there is no file.
    fn is_path_missing(&self) -> bool {
        false
    }

    #[cfg(test)]
    fn inject_event(&self, _event: crate::tail::fs_watcher::FsEvent) {}
}
