//! The engine: takes the scope's changes, rescans, and gives each queued file a turn.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::checkpoint::Checkpoint;
use super::error::OpenError;
use super::file_set::FileSet;
use super::file_table::FileTable;
use super::fs_watcher::FsWatcher;
use super::handle::{Exclusion, FileKey, FileOpener};
use super::handle_cache::HandleCache;
use super::linger::{MIN_POLL_DELAY, close_idle_files, queue_lingering_files};
use super::read_queue::ReadQueue;
use super::read_step::{ReadStep, StepResult};
use super::reader::SliceResult;
use super::recent_file::RecentFile;
use super::reupload::ReuploadTracker;
use super::rotation::{RotationMemory, rescan_directories};
use super::scope::{GlobScope, PathScope, ScanReason, Scope, StartPosition};
use super::sink::{PartialLine, Sink, StreamId};
use super::tracked_file::Authorization;
use super::warning_queue::WarningQueue;

// Limits on the work of one call to `Tailer::read`.
const MAX_STEPS: usize = 256;
const MAX_SLICES: usize = 4;
const MAX_RESCANS: usize = 3;

pub(crate) enum TailTarget<'a> {
    Path(&'a Path),
    /// The components that `pattern` shares with `literal_prefix` are not interpreted as wildcards.
    Glob {
        pattern: &'a Path,
        literal_prefix: &'a Path,
    },
}

pub(crate) struct TailOptions<'a> {
    pub target: TailTarget<'a>,
    /// Ignored if there is a `checkpoint`. A file that appears later is always read from its first byte.
    pub start: StartPosition,
    pub checkpoint: Option<Checkpoint>,
    pub exclusion: Exclusion,
    pub watcher: &'a FsWatcher,
    pub poll_interval: Duration,
}

/// What the caller must do after a read.
#[derive(Clone, Debug, Eq, PartialEq)]
pub(crate) enum Progress {
    /// Read again now.
    More,
    /// Read again when `on_change` is called, or at `next_poll_at`.
    CaughtUp { next_poll_at: Option<Instant> },
    /// A glob's file at this real path has new bytes. Call [`Tailer::apply_authorization`], then read again.
    NeedsAuthorization(PathBuf),
}

/// Follows a path or a glob. Its I/O blocks.
pub(crate) struct Tailer {
    scope: Box<dyn Scope>,
    files: FileSet,
    memory: RotationMemory,
    /// The checkpoint that was resumed from, until a read has reported what changed since it was created.
    initial_checkpoint: Option<Checkpoint>,
    /// The first rescan after a resume is postponed while the root is unreadable, because the files may still be there.
    is_resume_pending: bool,
    pending_authorization: Option<(FileKey, PathBuf)>,
}

impl Tailer {
    /// `on_change` runs on threads that all tailers share, so it must only signal that a read is needed.
    ///
    /// # Errors
    /// The glob is malformed. Without a checkpoint, also if the path is not a readable regular file, or if the glob
    /// exceeds a limit or its root cannot be read. A missing path or root is not an error.
    pub(crate) fn open(options: TailOptions, on_change: impl Fn() + Send + Sync + 'static) -> Result<Self, OpenError> {
        let TailOptions { target, start, checkpoint, exclusion, watcher, poll_interval } = options;
        let opener = FileOpener(exclusion);
        let scope: Box<dyn Scope> = match target {
            TailTarget::Path(path) => {
                let state = checkpoint.as_ref().and_then(|checkpoint| checkpoint.path_state.as_deref());
                let subscription = watcher.subscribe(path.to_owned(), poll_interval, on_change);
                Box::new(PathScope::new(path, state, opener, subscription))
            }
            TailTarget::Glob { pattern, literal_prefix } => {
                Box::new(GlobScope::new(pattern, literal_prefix, watcher, poll_interval, on_change)?)
            }
        };
        let limits = scope.get_options();
        let saved = checkpoint.clone().unwrap_or_else(|| Checkpoint::new(None, []));
        let files = FileSet {
            is_glob: limits.is_glob,
            opener,
            table: FileTable::new(scope.get_root(), &saved, limits.max_removed_files),
            handles: HandleCache::new(limits.max_handles),
            queue: ReadQueue::default(),
            reuploads: ReuploadTracker::default(),
            warnings: WarningQueue::default(),
            stale_directories: BTreeSet::new(),
        };
        let mut tailer = Self {
            scope,
            files,
            memory: RotationMemory::default(),
            is_resume_pending: checkpoint.is_some(),
            initial_checkpoint: checkpoint,
            pending_authorization: None,
        };
        if tailer.is_resume_pending {
            tailer.try_resume(Instant::now());
        } else {
            tailer.rescan(ScanReason::Open(start), Instant::now())?;
        }
        Ok(tailer)
    }

    /// How many files matched at the last rescan.
    pub(crate) fn count_matches(&self) -> usize {
        self.files.table.iter_present().filter(|file| file.entry.is_match && file.entry.stat.is_some()).count()
    }

    /// Up to `max_count` matches that have content, most recently written first. Does no I/O.
    pub(crate) fn list_recent_files(&self, max_count: usize) -> Vec<RecentFile> {
        RecentFile::list_matches(&self.files, max_count)
    }

    /// Reads at most one slice (2 MiB) from each of a few files.
    pub(crate) fn read(&mut self, now: Instant, sink: &mut dyn Sink) -> Progress {
        self.files.warnings.losses.now = now;
        self.files.reuploads.prune_expired(now);
        if self.is_resume_pending {
            self.try_resume(now);
        }
        let mut progress = Progress::CaughtUp { next_poll_at: None };
        if !self.is_resume_pending {
            self.initial_checkpoint = None;
            queue_lingering_files(&mut self.files);
            let FileSet { table, queue, .. } = &mut self.files;
            queue.take_due_keys(now).into_iter().filter_map(|key| table.get(key)).for_each(|file| queue.push(file));
            self.scope.queue_changes(&mut self.files);
            self.memory.queue_expired(&mut self.files, now);
            progress = self.read_queued_files(now, sink);
        }
        let retry_at = if self.scope.get_options().is_glob {
            self.files.warnings.report_entry_errors();
            None
        } else {
            self.files.warnings.report_path_errors(now)
        };
        let linger_poll_at = close_idle_files(&mut self.files, self.scope.is_path_missing(), now);
        let report_at = self.files.warnings.report_losses();
        self.files.warnings.flush(sink);
        if let Progress::CaughtUp { next_poll_at } = &mut progress {
            let rescan_at = (!self.files.stale_directories.is_empty()).then(|| now + MIN_POLL_DELAY);
            *next_poll_at = [
                retry_at,
                linger_poll_at,
                rescan_at,
                report_at,
                self.files.queue.get_next_deadline(),
                self.memory.prune_deadlines(now),
            ]
            .into_iter()
            .flatten()
            .min();
        }
        progress
    }

    /// Does no I/O. If two checkpoints are equal, the second need not be saved.
    pub(crate) fn create_checkpoint(&self, get_partial_line: impl Fn(StreamId) -> PartialLine) -> Checkpoint {
        self.initial_checkpoint.clone().unwrap_or_else(|| self.files.table.create_checkpoint(get_partial_line))
    }

    /// Responds to [`Progress::NeedsAuthorization`]. A denied file is never read, under any name.
    pub(crate) fn apply_authorization(&mut self, is_allowed: bool) {
        if let Some((key, real_path)) = self.pending_authorization.take()
            && let Some(file) = self.files.table.get_mut(key)
        {
            file.authorization = if is_allowed { Authorization::Allowed(real_path) } else { Authorization::Denied };
        }
    }

    /// Makes the next read check every file, so that a test need not wait for events.
    #[cfg(test)]
    pub(super) fn invalidate_all(&self) {
        self.inject_event(super::fs_watcher::FsEvent::Overflow);
    }

    #[cfg(test)]
    pub(super) fn inject_event(&self, event: super::fs_watcher::FsEvent) {
        self.scope.inject_event(event);
    }

    fn try_resume(&mut self, now: Instant) {
        let result = self.rescan(ScanReason::Resume, now);
        self.is_resume_pending = result.is_err();
        self.files.warnings.errors.extend(result.err());
    }

    fn rescan(&mut self, reason: ScanReason, now: Instant) -> Result<(), OpenError> {
        rescan_directories(&mut self.files, &mut *self.scope, &mut self.memory, reason, now)
    }

    fn read_queued_files(&mut self, now: Instant, sink: &mut dyn Sink) -> Progress {
        let (mut remaining_rescans, mut slice_count) = (MAX_RESCANS, 0);
        // These files have more to read. Each gets its next slice in the next call.
        let mut unfinished_keys = Vec::new();
        let mut progress = None;
        for _ in 0..MAX_STEPS {
            while remaining_rescans > 0 && !self.files.stale_directories.is_empty() {
                remaining_rescans -= 1;
                let result = self.rescan(ScanReason::Change, now);
                self.files.warnings.errors.extend(result.err());
            }
            self.files.warnings.flush(sink);
            let Some(key) = self.files.queue.pop() else { break };
            let result = ReadStep { files: &mut self.files, scope: &*self.scope, now }.read_file(key, sink);
            let has_backlog = self.files.update_backlog(key);
            match result {
                StepResult::Idle => continue,
                StepResult::NeedsAuthorization(real_path) => {
                    self.files.table.get(key).inspect(|file| self.files.queue.push_front(file));
                    self.pending_authorization = Some((key, real_path.clone()));
                    progress = Some(Progress::NeedsAuthorization(real_path));
                    break;
                }
                StepResult::Read(SliceResult::CaughtUp) => {}
                StepResult::Read(SliceResult::More) => {
                    unfinished_keys.push(key);
                    if has_backlog {
                        break;
                    }
                }
                // The rescan is delayed, so that a file that changes during every read cannot cause a busy loop.
                StepResult::Read(SliceResult::Diverged) => {
                    self.files.invalidate_file(key);
                    remaining_rescans = 0;
                }
            }
            slice_count += 1;
            if slice_count == MAX_SLICES {
                break;
            }
        }
        let FileSet { table, queue, .. } = &mut self.files;
        unfinished_keys.into_iter().filter_map(|key| table.get(key)).for_each(|file| queue.push(file));
        progress.unwrap_or(if queue.is_empty() { Progress::CaughtUp { next_poll_at: None } } else { Progress::More })
    }
}
