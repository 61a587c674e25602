//! The OS watchers.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use notify::event::ModifyKind;
use notify::{Config, ErrorKind, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

use super::registry::Registry;
use super::symlink_chain::SymlinkChain;
use crate::common::diagnostics::LogError;

/// inotify can watch a directory for entry changes only and a file for its writes, so that other files cause no
/// wake-up. notify has one mask per watcher, so this needs two. Elsewhere a directory's watch reports everything.
const WATCHES_FILES: bool = cfg!(target_os = "linux");
/// How long the kernel is given to merge a burst of writes to one file into one event.
const COALESCE_DELAY: Duration = Duration::from_micros(500);

type Dispatch = fn(&Registry, Option<&Event>);

pub(super) struct Backend {
    directories: WatchSet,
    files: WatchSet,
    /// Directories in which writes to any file are reported.
    contents: WatchSet,
}

struct WatchSet {
    registry: Arc<Registry>,
    mask: EventKindMask,
    dispatch: Dispatch,
    watcher: Option<RecommendedWatcher>,
    paths: HashSet<PathBuf>,
}

impl Backend {
    pub(super) fn new(registry: &Arc<Registry>) -> Self {
        let writes = EventKindMask::MODIFY_DATA | EventKindMask::MODIFY_META;
        let directory_mask = if WATCHES_FILES { EventKindMask::CORE - writes } else { EventKindMask::CORE };
        let create_set = |mask, dispatch: Dispatch| WatchSet {
            registry: Arc::clone(registry),
            mask,
            dispatch,
            watcher: None,
            paths: HashSet::new(),
        };
        Self {
            directories: create_set(directory_mask, Registry::notify_subscribers),
            files: create_set(writes, Registry::notify_subscribers),
            contents: create_set(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE, Registry::notify_listeners),
        }
    }

    pub(super) fn watch_contents(&mut self, directories: &[PathBuf]) {
        self.contents.watch_paths(directories.iter().map(PathBuf::as_path).collect());
    }

    pub(super) fn retain_contents(&mut self, directories: &HashSet<&Path>) {
        self.contents.retain_paths(directories);
    }

    /// Returns false if a path in `chains` was removed after it was resolved.
    pub(super) fn watch_chains(&mut self, chains: &[&SymlinkChain]) -> bool {
        self.directories.watch_paths(collect_directories(chains)) & self.files.watch_paths(collect_files(chains))
    }

    pub(super) fn retain_chains(&mut self, chains: &[&SymlinkChain]) {
        self.directories.retain_paths(&collect_directories(chains));
        self.files.retain_paths(&collect_files(chains));
    }
}

fn collect_directories<'a>(chains: &[&'a SymlinkChain]) -> HashSet<&'a Path> {
    chains.iter().flat_map(|chain| chain.iter_directories()).collect()
}

fn collect_files<'a>(chains: &[&'a SymlinkChain]) -> HashSet<&'a Path> {
    chains.iter().filter(|_| WATCHES_FILES).filter_map(|chain| chain.file.as_deref()).collect()
}

impl WatchSet {
    fn watch_paths(&mut self, paths: HashSet<&Path>) -> bool {
        if self.watcher.is_none() && !paths.is_empty() && !self.registry.is_poll_only {
            let config = Config::default().with_event_kinds(self.mask);
            self.watcher = RecommendedWatcher::new(create_handler(Arc::clone(&self.registry), self.dispatch), config)
                .log_error("create a file system watcher");
        }
        // The poll covers any path that the OS refuses to watch.
        let Some(watcher) = &mut self.watcher else { return true };
        let mut all_found = true;
        for path in paths {
            // Repeated for a path that is already watched, because it may name another file by now.
            match watcher.watch(path, RecursiveMode::NonRecursive) {
                Err(error) if matches!(error.kind, ErrorKind::PathNotFound) => all_found = false,
                result => _ = result.log_error("watch a path"),
            }
            self.paths.insert(path.to_owned());
        }
        all_found
    }

    fn retain_paths(&mut self, retained: &HashSet<&Path>) {
        let Some(watcher) = &mut self.watcher else { return };
        for path in self.paths.extract_if(|path| !retained.contains(path.as_path())) {
            // This fails if the watch ended when its file was removed.
            let _ = watcher.unwatch(&path);
        }
    }
}

fn create_handler(registry: Arc<Registry>, dispatch: Dispatch) -> impl FnMut(notify::Result<Event>) + Send {
    let mut previous = (Vec::new(), Instant::now());
    move |event| {
        dispatch(&registry, event.as_ref().log_error("receive a file system event"));
        if WATCHES_FILES && let Ok(Event { kind: EventKind::Modify(ModifyKind::Data(_)), paths, .. }) = event {
            if paths == previous.0 && previous.1.elapsed() < COALESCE_DELAY {
                thread::sleep(COALESCE_DELAY);
            }
            previous = (paths, Instant::now());
        }
    }
}
