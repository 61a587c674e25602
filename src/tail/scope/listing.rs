//! The result of listing directories.

use std::collections::{HashMap, HashSet};
use std::fs::{self, DirEntry};
use std::io;
use std::path::{Path, PathBuf};

use crate::tail::error::{GlobLimit, OpenError};
use crate::tail::handle::FileStat;
use crate::tail::tracked_file::Candidate;

#[derive(Default)]
pub(in crate::tail) struct Listing {
    /// A tracked file in one of these directories has left its path unless it is in `candidates`.
    pub directories: HashSet<PathBuf>,
    /// The matches, their rotated files, and files that are already tracked.
    pub candidates: HashMap<PathBuf, Candidate>,
    /// The compressed files that were matches or rotated files.
    pub archives: Vec<Candidate>,
    /// The other regular files, one of which may be a renamed match.
    pub other_files: Vec<PathBuf>,
    /// Why the followed path, or the glob's root, cannot be read.
    pub root_error: Option<OpenError>,
    pub errors: Vec<OpenError>,
    pub exceeded_limit: Option<GlobLimit>,
    pub(super) entry_count: usize,
}

impl Listing {
    pub(in crate::tail) fn covers_file(&self, path: &Path) -> bool {
        path.parent().is_some_and(|directory| self.directories.contains(directory))
    }
}

/// An editor that saves by renaming keeps the previous text under this name.
pub(super) fn is_editor_backup(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(b"~")
}

/// A concurrent rename can hide an entry, so `collect` is repeated until `directory` does not change during it.
pub(in crate::tail) fn read_directory(
    directory: &Path,
    max_attempts: usize,
    collect: impl Fn(fs::ReadDir) -> io::Result<Vec<DirEntry>>,
) -> io::Result<Vec<DirEntry>> {
    for _ in 1..max_attempts {
        let stat = FileStat::from_path(directory);
        let entries = collect(fs::read_dir(directory)?)?;
        if FileStat::from_path(directory) == stat {
            return Ok(entries);
        }
    }
    collect(fs::read_dir(directory)?)
}
