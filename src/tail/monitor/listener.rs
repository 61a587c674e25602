//! Filters the events of a snapshot's directories, and keeps the last one of each match.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::completion::WriteEvent;
use super::snapshot::{EntryFilter, Snapshot};
use crate::tail::error::GlobLimit;
use crate::tail::fs_watcher::{DirectoryListener, FsEvent, WatchedDirectories};
use crate::tail::handle::FileStat;
use crate::tail::round_robin::RoundRobin;
use crate::tail::scope::GlobPattern;

/// How many directories and matches one fallback poll checks, if there are few.
const MIN_POLLED_COUNT: usize = 2;
/// Otherwise, every path is checked within this many polls.
const MAX_POLL_ROUNDS: usize = 30;

/// By real path.
pub(super) type WriteEvents = HashMap<PathBuf, (WriteEvent, Instant)>;

pub(super) struct MatchListener {
    pattern: Option<Arc<GlobPattern>>,
    on_change: Box<dyn Fn() + Send + Sync>,
    /// Never held across I/O or a call to `on_change`.
    state: Mutex<ListenerState>,
}

/// All paths are real.
#[derive(Default)]
struct ListenerState {
    directories: HashMap<PathBuf, (Option<FileStat>, Vec<EntryFilter>)>,
    targets: HashSet<PathBuf>,
    unwatched_directories: HashSet<PathBuf>,
    polled_paths: RoundRobin,
    events: WriteEvents,
}

impl MatchListener {
    pub(super) fn new(pattern: Option<Arc<GlobPattern>>, on_change: impl Fn() + Send + Sync + 'static) -> Self {
        Self { pattern, on_change: Box::new(on_change), state: Mutex::default() }
    }

    pub(super) fn take_events(&self) -> WriteEvents {
        std::mem::take(&mut self.state.lock().events)
    }

    /// Takes the directories and targets of `snapshot`. Returns whether the OS watches must be updated.
    pub(super) fn apply_snapshot(&self, snapshot: &mut Snapshot) -> bool {
        let directories = std::mem::take(&mut snapshot.directories);
        let listed = directories.iter().filter(|(_, (_, filters))| !filters.is_empty());
        // The subscription polls a literal path.
        let matches = snapshot.matches.values().filter(|_| self.pattern.is_some());
        let polled_stats = (listed.map(|(path, (stat, _))| (path.clone(), *stat)))
            .chain(matches.map(|found| (found.real_path.clone(), Some(found.stat))))
            .collect();
        let get_identity = |stat: &Option<FileStat>| stat.map(|stat| (stat.id, stat.created_at));
        let state = &mut *self.state.lock();
        for (path, (stat, _)) in &directories {
            if state.directories.get(path).is_none_or(|(previous, _)| get_identity(previous) != get_identity(stat)) {
                state.unwatched_directories.insert(path.clone());
            }
        }
        let has_changed = !state.unwatched_directories.is_empty() || state.directories.len() != directories.len();
        (state.directories, state.polled_paths.stats) = (directories, polled_stats);
        state.targets = snapshot.targets.drain(..).collect();
        has_changed
    }

    fn is_relevant(&self, state: &ListenerState, path: &Path, may_be_directory: bool) -> bool {
        let (Some(directory), Some(name)) = (path.parent(), path.file_name()) else { return true };
        let accepts_name = |filter: &EntryFilter| match (filter, &self.pattern) {
            (EntryFilter::Pattern(state), Some(pattern)) => {
                pattern.matches(state, name)
                    || (may_be_directory && pattern.enter_directory(state, name, false).is_some())
            }
            _ => true,
        };
        state.targets.contains(path)
            || (may_be_directory && state.directories.contains_key(path))
            || state.directories.get(directory).is_some_and(|(_, filters)| filters.iter().any(accepts_name))
    }
}

impl DirectoryListener for MatchListener {
    fn take_directories(&self) -> WatchedDirectories {
        let ListenerState { directories, unwatched_directories, .. } = &mut *self.state.lock();
        let new = unwatched_directories.drain().filter(|path| directories.contains_key(path)).collect();
        WatchedDirectories { all: directories.keys().cloned().collect(), new }
    }

    fn handle_event(&self, event: FsEvent) {
        let (path, write_event) = match event {
            FsEvent::Written(path) => (path, Some(WriteEvent::Written)),
            FsEvent::Closed(path) => (path, Some(WriteEvent::Closed)),
            FsEvent::EntryChanged(path) => (path, Some(WriteEvent::Created)),
            FsEvent::Renamed(path) => (path, Some(WriteEvent::Renamed)),
            FsEvent::MetadataChanged(path) | FsEvent::Deleted(path) => (path, None),
            FsEvent::WatchStarted(_) | FsEvent::RootChanged | FsEvent::Overflow => return (self.on_change)(),
        };
        let mut state = self.state.lock();
        if !self.is_relevant(&state, path, !matches!(event, FsEvent::Written(_) | FsEvent::Closed(_))) {
            return;
        }
        let is_entry_event = matches!(event, FsEvent::EntryChanged(_) | FsEvent::Renamed(_) | FsEvent::Deleted(_));
        // Its OS watch may have ended, even if it was recreated with the same id.
        if is_entry_event && state.directories.contains_key(path) {
            state.unwatched_directories.insert(path.to_owned());
        }
        if let Some(write_event) = write_event.filter(|_| state.events.len() < GlobLimit::Entries as usize) {
            state.events.insert(path.to_owned(), (write_event, Instant::now()));
        }
        drop(state);
        (self.on_change)();
    }

    fn poll_paths(&self) {
        let sample = {
            let paths = &mut self.state.lock().polled_paths;
            paths.take_next(paths.stats.len().div_ceil(MAX_POLL_ROUNDS).max(MIN_POLLED_COUNT))
        };
        if sample.iter().any(|(path, stat)| FileStat::from_path(path) != *stat) {
            (self.on_change)();
        }
    }
}
