//! The scope of a single path: the file that it resolves to, and the siblings that are named like its rotated files.
//!
//! Only the path itself is watched, and the directory is listed only when a rotation may have happened, so unrelated
//! files cost nothing between rotations.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fs::{self, DirEntry};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::listing::{Listing, is_editor_backup, read_directory};
use super::traits::{RotationOrigin, ScanReason, Scope, ScopeOptions};
use crate::common::diagnostics::LogError;
use crate::tail::checkpoint::PathState;
use crate::tail::cursor::{Cursor, HEAD_LENGTH};
use crate::tail::error::OpenError;
use crate::tail::file_set::FileSet;
use crate::tail::file_table::FileTable;
use crate::tail::fs_watcher::{FileEvents, Subscription};
use crate::tail::handle::{FileOpener, FileStat};
use crate::tail::rotated_name::{RotatedName, is_archive, strip_archive_extension};
use crate::tail::tracked_file::Candidate;

const OPTIONS: ScopeOptions = ScopeOptions {
    is_glob: false,
    max_files: usize::MAX,
    max_removed_files: 64,
    // Reached only by a backlog, such as days of hourly rotation during a downtime.
    max_handles: 128,
    max_head_length: HEAD_LENGTH,
};
/// The coarsest timestamp resolution in use (FAT).
const MTIME_RESOLUTION: Duration = Duration::from_secs(2);
/// How many of the newest rotated files a checkpoint lists. [`PathState::min_mtime`] covers the rest.
const SAVED_SIBLING_COUNT: usize = 8;
/// If equal modification times would make a checkpoint list more than this, it omits the files that have that time.
const MAX_SAVED_SIBLINGS: usize = 32;
const MAX_LISTING_ATTEMPTS: usize = 2;

pub(in crate::tail) struct PathScope {
    path: PathBuf,
    opener: FileOpener,
    /// As of the last complete rescan.
    state: PathState,
    /// The last real path that `path` resolved to. It differs from `state.log` while a symlink change is processed.
    log: PathBuf,
    /// The stat of `path` at the start of the current read, or at a later listing.
    current_stat: Option<FileStat>,
    last_listing: ListingStats,
    subscription: Subscription,
}

#[derive(Default)]
struct ListingStats {
    directory: Option<FileStat>,
    log: Option<FileStat>,
    /// Both stats were older than [`MTIME_RESOLUTION`], so any later change alters them.
    is_stable: bool,
    sibling_mtimes: Vec<Option<SystemTime>>,
}

impl PathScope {
    pub(in crate::tail) fn new(
        path: &Path,
        state: Option<&PathState>,
        opener: FileOpener,
        subscription: Subscription,
    ) -> Self {
        let state = state.cloned().unwrap_or_else(|| {
            let resolve_parent = || Some(fs::canonicalize(get_directory(path)).ok()?.join(path.file_name()?));
            let log = fs::canonicalize(path).ok().or_else(resolve_parent).unwrap_or_else(|| path.to_owned());
            PathState { log, directory_mtime: None, min_mtime: None }
        });
        Self {
            path: path.to_owned(),
            opener,
            log: state.log.clone(),
            state,
            current_stat: None,
            last_listing: ListingStats::default(),
            subscription,
        }
    }

    fn check_readable(&self) -> Result<(), OpenError> {
        let cursor = self.opener.open(&self.path)?.map(|handle| Cursor::at_end(&handle));
        cursor.transpose().map(drop).map_err(|cause| OpenError::from_io(&self.path, cause))
    }

    fn has_directory_changed(&self) -> bool {
        let ListingStats { directory, log, is_stable, .. } = self.last_listing;
        !is_stable || log != self.current_stat || directory != FileStat::from_path(self.get_root())
    }

    fn list_siblings(&self, log: &Path, reason: ScanReason, listing: &mut Listing) {
        let log_name = log.file_name().unwrap_or_default().to_string_lossy();
        let is_sibling = |entry: &DirEntry| {
            let name = PathBuf::from(entry.file_name());
            let is_rotated = |name: &Path| RotatedName::parse(&log_name, &name.to_string_lossy()).is_some();
            is_rotated(&name) || (is_archive(&name) && is_rotated(&strip_archive_extension(&name)))
        };
        // While the tailer runs, a file that is renamed to an unrelated name is read through its open handle.
        let is_resuming = reason == ScanReason::Resume;
        let entries = read_directory(get_directory(log), MAX_LISTING_ATTEMPTS, |entries| {
            Ok(entries.flatten().filter(|entry| is_resuming || is_sibling(entry)).collect())
        });
        if entries.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound) {
            return;
        }
        let previous_rescan_time = self.state.directory_mtime.and_then(|time| time.checked_sub(MTIME_RESOLUTION));
        let min_mtime = previous_rescan_time.max(self.state.min_mtime.filter(|_| is_resuming));
        for entry in entries.log_error("list the rotated files").into_iter().flatten() {
            let path = log.with_file_name(entry.file_name());
            // Symlinks are excluded, because they could lead to a file that is not authorized.
            if !entry.file_type().is_ok_and(|kind| kind.is_file()) {
                continue;
            }
            if !is_sibling(&entry) || is_editor_backup(&path) {
                listing.other_files.push(path);
            } else if let Ok(metadata) = entry.metadata() {
                let stat = FileStat::from_metadata(&path, &metadata);
                let is_preexisting = log != self.state.log || stat.modified_at < min_mtime;
                let candidate = Candidate { is_preexisting, ..Candidate::from_real_path(&path, stat) };
                if is_archive(&path) {
                    listing.archives.push(candidate);
                } else {
                    listing.candidates.insert(path, candidate);
                }
            }
        }
    }
}

impl Scope for PathScope {
    fn get_options(&self) -> ScopeOptions {
        OPTIONS
    }

    fn get_target(&self) -> &Path {
        &self.path
    }

    fn get_root(&self) -> &Path {
        get_directory(&self.log)
    }

    fn queue_changes(&mut self, files: &mut FileSet) {
        self.current_stat = FileStat::from_path(&self.path);
        let live_file = files.table.get_by_path(&self.log).filter(|file| file.entry.is_match);
        let mut has_moved = self.current_stat.map(|stat| stat.id) != self.last_listing.log.map(|stat| stat.id);
        match live_file {
            Some(file) if !has_moved => files.queue.push(file),
            _ => match self.opener.open(&self.path) {
                Ok(handle) => has_moved |= handle.is_some(),
                Err(error) => files.warnings.errors.push(error),
            },
        }
        // An empty or missing file has no fingerprint, so only the directory can show a rotation since the last read.
        let has_fingerprint = live_file.is_some_and(|file| !file.reader.is_at_start);
        if has_moved || (!has_fingerprint && self.has_directory_changed()) {
            files.stale_directories.insert(self.get_root().to_owned());
        }
    }

    fn list_files(&mut self, _: BTreeSet<PathBuf>, table: &FileTable, reason: ScanReason) -> Listing {
        let mut listing = Listing { directories: table.iter_directories().collect(), ..Listing::default() };
        if reason != ScanReason::Change {
            listing.root_error = self.check_readable().err();
        }
        if let Ok(log) = fs::canonicalize(&self.path) {
            self.log = log;
        }
        let (directory, log) = (FileStat::from_path(self.get_root()), FileStat::from_path(&self.path));
        // After a symlink change, the previous target and its rotated files may still have unread bytes.
        if self.log != self.state.log {
            self.list_siblings(&self.state.log, reason, &mut listing);
            let previous = table.get_by_path(&self.state.log).and_then(|file| self.add_renamed_file(&file.entry.path));
            listing.candidates.extend(previous.map(|candidate| (candidate.path.clone(), candidate)));
        }
        self.list_siblings(&self.log, reason, &mut listing);
        let sibling_mtimes =
            listing.candidates.values().filter(|entry| entry.get_size() > 0).map(Candidate::get_mtime).collect();
        if let Some(stat) = log.filter(|stat| stat.is_file) {
            let live = Candidate {
                is_match: true,
                is_live: true,
                is_watched: true,
                ..Candidate::from_real_path(&self.log, stat)
            };
            listing.candidates.insert(self.log.clone(), live);
        }
        let get_age = |stat: &FileStat| stat.modified_at?.elapsed().ok();
        let is_stable = directory.iter().chain(&log).all(|stat| get_age(stat) > Some(MTIME_RESOLUTION));
        self.current_stat = log;
        self.last_listing = ListingStats { directory, log, is_stable, sibling_mtimes };
        listing
    }

    fn add_renamed_file(&mut self, path: &Path) -> Option<Candidate> {
        FileStat::from_path(path).filter(|stat| stat.is_file).map(|stat| Candidate::from_real_path(path, stat))
    }

    fn finish_rescan(&mut self, is_complete: bool) -> Option<&PathState> {
        let is_first = self.state.directory_mtime.is_none() || self.state.log != self.log;
        self.state.log.clone_from(&self.log);
        // A file that this rescan missed must not count as preexisting in the next one.
        if is_first || (is_complete && FileStat::from_path(self.get_root()) == self.last_listing.directory) {
            let ListingStats { directory, sibling_mtimes, .. } = &mut self.last_listing;
            self.state.directory_mtime = directory.and_then(|stat| stat.modified_at).or(self.state.directory_mtime);
            sibling_mtimes.sort_by_key(|mtime| Reverse(*mtime));
            // Capped by the directory's time, because files that are dated in the future would hide new ones.
            let oldest_saved = sibling_mtimes.get(SAVED_SIBLING_COUNT - 1).copied().flatten();
            let after_excess = sibling_mtimes
                .get(MAX_SAVED_SIBLINGS)
                .and_then(|mtime| (*mtime)?.checked_add(Duration::from_micros(1)));
            self.state.min_mtime = oldest_saved.max(after_excess).min(self.state.directory_mtime);
        }
        Some(&self.state)
    }

    fn get_origins(&self, path: &Path) -> Vec<RotationOrigin> {
        let parse = |log: &PathBuf| {
            let name = RotatedName::parse(&log.file_name()?.to_string_lossy(), &path.file_name()?.to_string_lossy())?;
            (path != self.log && path.parent() == log.parent()).then(|| (log.clone(), name))
        };
        parse(&self.state.log).or_else(|| parse(&self.log)).into_iter().collect()
    }

    fn stat_file(&self, path: &Path) -> Option<FileStat> {
        if path == self.log { self.current_stat } else { FileStat::from_path(path) }
    }

    fn take_file_events(&self, _: &Path) -> FileEvents {
        self.subscription.take_file_events()
    }

    fn is_path_missing(&self) -> bool {
        !self.current_stat.is_some_and(|stat| stat.is_file)
    }
}

fn get_directory(path: &Path) -> &Path {
    path.parent().filter(|directory| !directory.is_empty()).unwrap_or(Path::new("."))
}
