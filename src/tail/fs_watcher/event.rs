//! Receives every change in a set of directories, with one OS watch for each directory.

use std::path::{Path, PathBuf};

/// Called on threads that all subscriptions share.
pub(in crate::tail) trait DirectoryListener: Send + Sync {
    fn take_directories(&self) -> WatchedDirectories;

    /// Must only record the event and signal.
    fn handle_event(&self, event: FsEvent);

    /// Checks a few paths, in case the OS sends no events.
    fn poll_paths(&self);
}

/// Real paths.
pub(in crate::tail) struct WatchedDirectories {
    pub all: Vec<PathBuf>,
    /// The directories that appeared or were replaced since the last call.
    pub new: Vec<PathBuf>,
}

/// The kinds of event that the OS has reported for one file.
#[derive(Clone, Copy, Default)]
pub(in crate::tail) struct FileEvents {
    pub has_write: bool,
    pub has_metadata_change: bool,
}

#[derive(Clone, Copy)]
pub(in crate::tail) enum FsEvent<'a> {
    Written(&'a Path),
    MetadataChanged(&'a Path),
    /// A descriptor that was open for writing was closed. Only Linux reports this.
    Closed(&'a Path),
    /// The path was created, or renamed to another.
    EntryChanged(&'a Path),
    /// A file was renamed to this path. On macOS, it may have been renamed from it.
    Renamed(&'a Path),
    Deleted(&'a Path),
    /// These directories are watched from now on. Earlier changes in them sent no event.
    WatchStarted(&'a [PathBuf]),
    /// The subscription's own path may have changed.
    RootChanged,
    /// Events were dropped.
    Overflow,
}
