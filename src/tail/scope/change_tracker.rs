//! Turns OS events and a sampling poll into the set of a glob's paths that may have changed.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::listing::is_editor_backup;
use super::pattern::GlobPattern;
use crate::tail::database::has_database_name;
use crate::tail::fs_watcher::{DirectoryListener, FileEvents, FsEvent, WatchedDirectories};
use crate::tail::handle::FileStat;
use crate::tail::loss_tracker::RemovalEvent;
use crate::tail::rotated_name::is_archive;
use crate::tail::round_robin::RoundRobin;

/// What one poll checks: the most recently written files, and the next few files and directories, round-robin.
const POLLED_RECENT_COUNT: usize = 2;
const POLLED_FILE_COUNT: usize = 4;
const POLLED_DIRECTORY_COUNT: usize = 2;
/// Above this count, recording each entry costs more than rescanning everything.
const MAX_CHANGED_ENTRIES: usize = 4096;
/// Bounds the records of writes and removals while no read takes them.
const MAX_RECORDED_PATHS: usize = 20_000;

pub(super) struct ChangeTracker {
    pattern: Arc<GlobPattern>,
    on_change: Box<dyn Fn() + Send + Sync>,
    /// Never held across I/O or a call to `on_change`.
    state: Mutex<TrackerState>,
}

/// Paths below the glob's root, with symlinks unresolved.
#[derive(Default)]
pub(super) struct PendingChanges {
    pub written_files: BTreeSet<PathBuf>,
    pub changed_entries: HashSet<PathBuf>,
    pub directories: BTreeSet<PathBuf>,
    pub includes_all: bool,
    pub removals: Vec<RemovalEvent>,
}

#[derive(Default)]
struct TrackerState {
    changes: PendingChanges,
    /// The matches that were written after they were last opened for reading.
    unread_matches: HashSet<PathBuf>,
    /// The matches whose metadata changed after they were last opened for reading.
    touched_matches: HashSet<PathBuf>,
    aliases: PathAliases,
    unwatched_directories: HashSet<PathBuf>,
    files: RoundRobin,
    directories: RoundRobin,
    recent_files: Vec<PathBuf>,
}

/// Maps the real paths that events name to the glob's paths.
#[derive(Default, PartialEq)]
pub(super) struct PathAliases {
    pub directories: HashMap<PathBuf, BTreeSet<PathBuf>>,
    /// For matches that are symlinks.
    pub symlinks: HashMap<PathBuf, BTreeSet<PathBuf>>,
}

impl ChangeTracker {
    pub(super) fn new(pattern: Arc<GlobPattern>, on_change: impl Fn() + Send + Sync + 'static) -> Self {
        Self { pattern, on_change: Box::new(on_change), state: Mutex::default() }
    }

    pub(super) fn take_changes(&self) -> PendingChanges {
        std::mem::take(&mut self.state.lock().changes)
    }

    /// The OS watches of `replaced` may have ended. Returns whether the OS watches must be updated.
    pub(super) fn set_aliases(&self, aliases: PathAliases, replaced: Vec<PathBuf>) -> bool {
        let mut state = self.state.lock();
        if state.aliases == aliases && replaced.is_empty() {
            return false;
        }
        let added = &aliases.get_watched_directories() - &state.aliases.get_watched_directories();
        let added: Vec<_> = added.into_iter().map(Path::to_owned).collect();
        state.unwatched_directories.extend(added.into_iter().chain(replaced));
        state.aliases = aliases;
        true
    }

    pub(super) fn record_file(&self, path: &Path, stat: Option<FileStat>) {
        self.state.lock().files.stats.insert(path.to_owned(), stat);
    }

    pub(super) fn record_directory(&self, path: &Path, stat: Option<FileStat>) {
        self.state.lock().directories.stats.insert(path.to_owned(), stat);
    }

    pub(super) fn remove_path(&self, path: &Path) {
        let mut state = self.state.lock();
        state.files.stats.remove(path);
        state.directories.stats.remove(path);
    }

    pub(super) fn take_file_events(&self, path: &Path) -> FileEvents {
        let TrackerState { unread_matches, touched_matches, .. } = &mut *self.state.lock();
        FileEvents { has_write: unread_matches.remove(path), has_metadata_change: touched_matches.remove(path) }
    }

    /// Keeps the evidence that a match was written and then removed before it could be opened.
    fn record_match_event(&self, state: &mut TrackerState, event: FsEvent) {
        let TrackerState { changes, aliases, unread_matches, touched_matches, .. } = state;
        let is_match = |path: &Path| {
            self.pattern.matches_path(path) && !(is_archive(path) || is_editor_backup(path) || has_database_name(path))
        };
        match event {
            FsEvent::Written(real_path) if unread_matches.len() < MAX_RECORDED_PATHS => {
                unread_matches.extend(aliases.resolve_entry(real_path).filter(|path| is_match(path)));
            }
            FsEvent::MetadataChanged(real_path) if touched_matches.len() < MAX_RECORDED_PATHS => {
                touched_matches.extend(aliases.resolve_entry(real_path).filter(|path| is_match(path)));
            }
            FsEvent::EntryChanged(real_path) | FsEvent::Renamed(real_path) | FsEvent::Deleted(real_path) => {
                let is_deletion = matches!(event, FsEvent::Deleted(_));
                for path in aliases.resolve_entry(real_path) {
                    touched_matches.remove(&path);
                    let has_unread_write = unread_matches.remove(&path);
                    let is_relevant = has_unread_write || (is_deletion && is_match(&path));
                    if is_relevant && changes.removals.len() < MAX_RECORDED_PATHS {
                        changes.removals.push(RemovalEvent { path, has_unread_write, is_deletion });
                    }
                }
            }
            _ => {}
        }
    }

    pub(super) fn mark_recent(&self, path: &Path) {
        let recent_files = &mut self.state.lock().recent_files;
        recent_files.retain(|other| other != path);
        recent_files.insert(0, path.to_owned());
        recent_files.truncate(POLLED_RECENT_COUNT);
    }
}

impl DirectoryListener for ChangeTracker {
    fn take_directories(&self) -> WatchedDirectories {
        let TrackerState { aliases, unwatched_directories, .. } = &mut *self.state.lock();
        let all = aliases.get_watched_directories();
        let new = unwatched_directories.drain().filter(|directory| all.contains(directory.as_path())).collect();
        WatchedDirectories { all: all.into_iter().map(Path::to_owned).collect(), new }
    }

    fn handle_event(&self, event: FsEvent) {
        let mut state = self.state.lock();
        self.record_match_event(&mut state, event);
        let TrackerState { changes, aliases, files, directories, .. } = &mut *state;
        match event {
            FsEvent::Written(real_path) | FsEvent::MetadataChanged(real_path) => {
                let (written_paths, others): (Vec<_>, Vec<_>) =
                    aliases.resolve_entry(real_path).partition(|path| files.stats.contains_key(path));
                // A directory's permissions may have changed.
                let changed: Vec<_> = others.into_iter().filter(|path| directories.stats.contains_key(path)).collect();
                if written_paths.is_empty() && changed.is_empty() {
                    return;
                }
                changes.written_files.extend(written_paths);
                changes.directories.extend(changed);
            }
            FsEvent::EntryChanged(_) | FsEvent::Renamed(_) | FsEvent::Deleted(_)
                if changes.changed_entries.len() >= MAX_CHANGED_ENTRIES =>
            {
                changes.includes_all = true
            }
            FsEvent::EntryChanged(real_path) | FsEvent::Renamed(real_path) | FsEvent::Deleted(real_path) => {
                changes.changed_entries.extend(aliases.resolve_entry(real_path));
                changes.changed_entries.extend(aliases.resolve_directory(real_path).cloned());
            }
            FsEvent::WatchStarted(real_paths) => {
                changes.directories.extend(real_paths.iter().flat_map(|path| aliases.resolve_directory(path)).cloned());
                changes.written_files.extend(aliases.symlinks.values().flatten().cloned());
            }
            FsEvent::Closed(_) => return,
            FsEvent::RootChanged => drop(changes.directories.insert(self.pattern.root.clone())),
            FsEvent::Overflow => changes.includes_all = true,
        }
        drop(state);
        (self.on_change)();
    }

    fn poll_paths(&self) {
        let (mut files, mut directories) = {
            let TrackerState { files, directories, recent_files, .. } = &mut *self.state.lock();
            let mut sampled = files.take_next(POLLED_FILE_COUNT);
            sampled.extend(recent_files.iter().filter_map(|path| Some((path.clone(), *files.stats.get(path)?))));
            (sampled, directories.take_next(POLLED_DIRECTORY_COUNT))
        };
        files.retain(|(path, stat)| FileStat::from_path(path) != *stat);
        // The subscription polls the root.
        directories.retain(|(path, stat)| *path != self.pattern.root && FileStat::from_path(path) != *stat);
        if files.is_empty() && directories.is_empty() {
            return;
        }
        let mut state = self.state.lock();
        // No event reported this write, so writes to other files in its directory may be unreported too.
        state.changes.directories.extend(files.iter().filter_map(|(path, _)| path.parent()).map(Path::to_owned));
        state.changes.directories.extend(directories.into_iter().map(|(path, _)| path));
        drop(state);
        (self.on_change)();
    }
}

impl PathAliases {
    fn get_watched_directories(&self) -> HashSet<&Path> {
        let target_directories = self.symlinks.keys().filter_map(|file| file.parent());
        self.directories.keys().map(PathBuf::as_path).chain(target_directories).collect()
    }

    fn resolve_directory(&self, real_path: &Path) -> impl Iterator<Item = &PathBuf> {
        self.directories.get(real_path).into_iter().flatten()
    }

    fn resolve_entry(&self, real_path: &Path) -> impl Iterator<Item = PathBuf> {
        let directories = real_path.parent().into_iter().flat_map(|parent| self.resolve_directory(parent));
        let entries = directories.filter_map(|directory| Some(directory.join(real_path.file_name()?)));
        entries.chain(self.symlinks.get(real_path).into_iter().flatten().cloned())
    }
}
