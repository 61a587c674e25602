//! The scope of a glob: every match, and the files that are named like rotated files of a match.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::change_tracker::ChangeTracker;
use super::directory_tree::DirectoryTree;
use super::listing::Listing;
use super::pattern::GlobPattern;
use super::traits::{RotationOrigin, ScanReason, Scope, ScopeOptions};
use crate::tail::checkpoint::PathState;
use crate::tail::error::{GlobLimit, OpenError};
use crate::tail::file_set::FileSet;
use crate::tail::file_table::FileTable;
use crate::tail::fs_watcher::{FileEvents, FsWatcher, Subscription};
use crate::tail::handle::FileStat;
use crate::tail::rotated_name::RotatedName;
use crate::tail::tracked_file::{Candidate, FileStatus};

const OPTIONS: ScopeOptions = ScopeOptions {
    is_glob: true,
    max_files: GlobLimit::Files as usize,
    max_removed_files: GlobLimit::Files as usize,
    max_handles: 12,
    // Short, because a checkpoint has one head for each file.
    max_head_length: 64,
};

pub(in crate::tail) struct GlobScope {
    glob: PathBuf,
    tree: DirectoryTree,
    tracker: Arc<ChangeTracker>,
    subscription: Subscription,
}

impl GlobScope {
    pub(in crate::tail) fn new(
        glob: &Path,
        literal_prefix: &Path,
        watcher: &FsWatcher,
        poll_interval: Duration,
        on_change: impl Fn() + Send + Sync + 'static,
    ) -> Result<Self, OpenError> {
        let pattern = GlobPattern::parse(glob, literal_prefix)
            .map_err(|cause| OpenError::InvalidGlob { path: glob.to_owned(), cause })?;
        let pattern = Arc::new(pattern);
        let tracker = Arc::new(ChangeTracker::new(Arc::clone(&pattern), on_change));
        let subscription = watcher.subscribe_directories(pattern.root.clone(), poll_interval, tracker.clone());
        let tree = DirectoryTree::new(pattern, Arc::clone(&tracker));
        Ok(Self { glob: glob.to_owned(), tree, tracker, subscription })
    }
}

impl Scope for GlobScope {
    fn get_options(&self) -> ScopeOptions {
        OPTIONS
    }

    fn get_target(&self) -> &Path {
        &self.glob
    }

    fn get_root(&self) -> &Path {
        self.tree.get_root()
    }

    fn queue_changes(&mut self, files: &mut FileSet) {
        let changes = self.tracker.take_changes();
        let FileSet { opener, table, queue, stale_directories, warnings, .. } = files;
        changes.removals.into_iter().for_each(|removal| warnings.losses.push_removal(removal));
        stale_directories.extend(changes.directories);
        stale_directories.extend(changes.changed_entries.iter().filter_map(|path| self.tree.invalidate_entry(path)));
        if changes.includes_all {
            stale_directories.extend(self.tree.iter_directories().chain([self.get_root().to_owned()]));
            table.iter_present().for_each(|file| queue.push(file));
        }
        for path in changes.written_files {
            // `path` may be a second link to a tracked file.
            let find_by_key =
                || table.get(opener.open(&path).ok()??.key).filter(|file| file.status == FileStatus::Present);
            match table.get_by_path(&path).or_else(find_by_key) {
                Some(file) => queue.push(file),
                None => stale_directories.extend(path.parent().map(Path::to_owned)),
            }
        }
    }

    fn list_files(&mut self, directories: BTreeSet<PathBuf>, table: &FileTable, _: ScanReason) -> Listing {
        self.tree.list_directories(directories, table)
    }

    fn add_renamed_file(&mut self, path: &Path) -> Option<Candidate> {
        self.tree.add_file(path)
    }

    fn finish_rescan(&mut self, _: bool) -> Option<&PathState> {
        if self.tree.publish_paths() {
            self.subscription.refresh_directories();
        }
        None
    }

    fn get_origins(&self, path: &Path) -> Vec<RotationOrigin> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        RotatedName::parse_all(&name)
            .map(|(log, name)| (self.tree.resolve_log(path.with_file_name(log)), name))
            .collect()
    }

    fn stat_file(&self, path: &Path) -> Option<FileStat> {
        let stat = FileStat::from_path(path);
        self.tracker.record_file(path, stat);
        stat
    }

    fn take_file_events(&self, path: &Path) -> FileEvents {
        self.tracker.take_file_events(path)
    }

    fn mark_recent(&self, path: &Path) {
        self.tracker.mark_recent(path);
    }

    #[cfg(test)]
    fn inject_event(&self, event: crate::tail::fs_watcher::FsEvent) {
        crate::tail::fs_watcher::DirectoryListener::handle_event(&*self.tracker, event);
    }
}
