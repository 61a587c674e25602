//! Compares snapshots of a path or a glob with a goal.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::baseline::{Baseline, Change};
use super::completion::{
    Evidence, QUIET_PERIOD, WriteEvent, WriteState, get_write_state, has_kept_open_name, is_named_marker,
};
use super::listener::MatchListener;
use super::snapshot::{FileKind, Match, Snapshot};
use crate::tail::error::OpenError;
use crate::tail::fs_watcher::{FsWatcher, Subscription};
use crate::tail::handle::FileStat;
use crate::tail::scope::GlobPattern;
use crate::tail::writers::WriterLookup;

/// No event reports that a directory higher up has become readable.
const ERROR_RETRY_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PathGoal {
    Exists,
    Changed,
    Gone,
}

pub(crate) struct MonitorOptions<'a> {
    pub path: &'a Path,
    /// `None` unless `path` is a glob.
    pub literal_prefix: Option<&'a Path>,
    pub goal: PathGoal,
    /// For [`PathGoal::Changed`]. If `None`, it is the present matches, except those modified after `started_at`.
    pub baseline: Option<Baseline>,
    pub started_at: Option<SystemTime>,
    pub watcher: &'a FsWatcher,
    pub poll_interval: Duration,
}

#[derive(Debug, PartialEq)]
pub(crate) struct PathReport {
    pub is_met: bool,
    pub status: PathStatus,
    /// When the report may differ although no event has arrived.
    pub next_poll_at: Option<Instant>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum PathStatus {
    /// The match that is nearest to the goal.
    Found(ReportedFile),
    Missing {
        has_directory: bool,
        is_dangling_link: bool,
    },
    Unchanged,
    Removed {
        count: usize,
    },
    /// The message names the cause.
    Unreadable(String),
}

#[derive(Debug, PartialEq)]
pub(crate) struct ReportedFile {
    pub path: PathBuf,
    pub real_path: PathBuf,
    pub kind: FileKind,
    pub change: Option<Change>,
    pub state: WriteState,
}

/// Its methods block on the file system.
pub(crate) struct PathMonitor {
    path: PathBuf,
    pattern: Option<Arc<GlobPattern>>,
    goal: PathGoal,
    baseline: Option<Baseline>,
    listener: Arc<MatchListener>,
    subscription: Subscription,
    snapshot: Snapshot,
    writers: WriterLookup,
    histories: HashMap<PathBuf, MatchHistory>,
    /// How many matches of the baseline are missing, and since when.
    removal: (usize, Instant),
    excluded_paths: HashSet<PathBuf>,
}

#[derive(Clone, Copy)]
struct MatchHistory {
    version: u64,
    seen_at: Instant,
    /// The file's age at `seen_at`, if it is older than the monitor.
    initial_age: Duration,
    last_event: Option<(WriteEvent, Instant)>,
}

impl PathMonitor {
    /// Takes the first snapshot. `on_change` is called when [`Self::refresh`] may find something else.
    pub(crate) fn open(
        options: MonitorOptions,
        on_change: impl Fn() + Send + Sync + 'static,
    ) -> Result<Self, OpenError> {
        let MonitorOptions { path, literal_prefix, goal, baseline, started_at, .. } = options;
        let pattern = literal_prefix.map(|prefix| GlobPattern::parse(path, prefix).map(Arc::new)).transpose();
        let pattern = pattern.map_err(|cause| OpenError::InvalidGlob { path: path.to_owned(), cause })?;
        let listener = Arc::new(MatchListener::new(pattern.clone(), on_change));
        let root = pattern.as_ref().map_or(path, |pattern| &pattern.root).to_owned();
        let mut monitor = Self {
            path: path.to_owned(),
            pattern,
            goal,
            baseline,
            subscription: options.watcher.subscribe_directories(root, options.poll_interval, listener.clone()),
            listener,
            snapshot: Snapshot::default(),
            writers: WriterLookup::default(),
            histories: HashMap::new(),
            removal: (0, Instant::now()),
            excluded_paths: HashSet::new(),
        };
        monitor.refresh(Instant::now());
        for (path, history) in &mut monitor.histories {
            history.initial_age = get_age(&monitor.snapshot.matches[path]);
        }
        if goal == PathGoal::Changed && monitor.baseline.is_none() {
            let is_older = |found: &Match| started_at.is_none() || found.stat.modified_at <= started_at;
            monitor.baseline =
                Some(Baseline::new(monitor.snapshot.matches.iter().filter(|(_, found)| is_older(found))));
        }
        Ok(monitor)
    }

    pub(crate) fn baseline(&self) -> Option<&Baseline> {
        self.baseline.as_ref()
    }

    pub(crate) fn count_matches(&self) -> usize {
        self.snapshot.matches.len()
    }

    /// The error of a glob that is too wide to be listed.
    pub(crate) fn get_limit_error(&self) -> Option<&OpenError> {
        self.snapshot.error.as_ref().filter(|error| matches!(error, OpenError::LimitExceeded { .. }))
    }

    /// The match at `real_path` counts as missing from now on, so that no report reveals it.
    pub(crate) fn exclude_match(&mut self, real_path: PathBuf) {
        self.excluded_paths.insert(real_path);
    }

    pub(crate) fn refresh(&mut self, now: Instant) {
        // Taken first, so that no event is newer than the snapshot.
        let events = self.listener.take_events();
        self.snapshot = Snapshot::take(&self.path, self.pattern.as_deref(), self.goal == PathGoal::Changed);
        self.writers = WriterLookup::default();
        if self.listener.apply_snapshot(&mut self.snapshot) {
            self.subscription.refresh_directories();
        }
        let update_history = |(path, found): (&PathBuf, &Match)| {
            let new =
                MatchHistory { version: found.version, seen_at: now, initial_age: Duration::ZERO, last_event: None };
            let history = self.histories.get(path).copied().filter(|old| old.version == found.version).unwrap_or(new);
            let last_event = events.get(&found.real_path).copied().or(history.last_event);
            (path.clone(), MatchHistory { last_event, ..history })
        };
        self.histories = self.snapshot.matches.iter().map(update_history).collect();
        let baseline = self.baseline.as_ref().filter(|_| self.snapshot.error.is_none());
        let removed_count = baseline.map_or(0, |baseline| baseline.count_removed(self.snapshot.matches.keys()));
        if removed_count != self.removal.0 {
            self.removal = (removed_count, now);
        }
    }

    /// Evaluates the last snapshot.
    pub(crate) fn create_report(&self, now: Instant) -> PathReport {
        let mut delays = Vec::from_iter(self.snapshot.error.as_ref().map(|_| ERROR_RETRY_INTERVAL));
        let mut pending_file = None;
        for (path, found) in &self.snapshot.matches {
            let change = self.baseline.as_ref().and_then(|baseline| baseline.find_change(path, found));
            // A glob reports the file that changed, and not its directory.
            let is_parent =
                self.pattern.is_some() && found.kind == FileKind::Directory && change == Some(Change::Modified);
            if self.goal == PathGoal::Changed && (change.is_none() || is_parent) {
                continue;
            }
            if self.excluded_paths.contains(&found.real_path) {
                continue;
            }
            let (state, delay) = self.get_match_state(path, found, change, now);
            let file = ReportedFile {
                path: path.clone(),
                real_path: found.real_path.clone(),
                kind: found.kind,
                change,
                state,
            };
            if matches!(state, WriteState::Complete | WriteState::Idle) {
                return PathReport {
                    is_met: self.goal != PathGoal::Gone,
                    status: PathStatus::Found(file),
                    next_poll_at: None,
                };
            }
            delays.push(delay);
            pending_file.get_or_insert(file);
        }
        let (removed_count, removed_at) = self.removal;
        // An editor or a build may remove a file before it writes the new one.
        let removal_delay = (removed_count > 0).then(|| (removed_at + QUIET_PERIOD).saturating_duration_since(now));
        let status = match (pending_file, &self.snapshot.error) {
            (Some(file), _) => PathStatus::Found(file),
            (None, Some(error)) => PathStatus::Unreadable(error.to_string()),
            (None, None) if removed_count > 0 => {
                delays.extend(removal_delay);
                PathStatus::Removed { count: removed_count }
            }
            // A glob's unchanged matches have not been authorized, so the status must not depend on them.
            (None, None) if self.goal == PathGoal::Changed && (self.pattern.is_some() || self.count_matches() > 0) => {
                PathStatus::Unchanged
            }
            (None, None) => self.get_missing_status(),
        };
        let is_met = match status {
            PathStatus::Missing { .. } => self.goal == PathGoal::Gone,
            PathStatus::Removed { .. } => removal_delay == Some(Duration::ZERO),
            _ => false,
        };
        PathReport { is_met, status, next_poll_at: delays.into_iter().min().map(|delay| now + delay) }
    }

    fn get_match_state(
        &self,
        path: &Path,
        found: &Match,
        change: Option<Change>,
        now: Instant,
    ) -> (WriteState, Duration) {
        let history = self.histories[path];
        let seen_for = now.saturating_duration_since(history.seen_at);
        match found.kind {
            FileKind::Regular { size } if self.goal != PathGoal::Gone => {
                let evidence = Evidence {
                    is_empty: size == 0,
                    is_named_marker: is_named_marker(path, size),
                    is_kept_open: has_kept_open_name(path) || (change == Some(Change::Modified) && size > 0),
                    last_event: history.last_event.map(|(event, time)| (event, now.saturating_duration_since(time))),
                    unchanged_for: history.initial_age + seen_for,
                    age: get_age(found),
                };
                // A writer may have written and closed the file since the snapshot.
                let is_stale = || FileStat::from_path(path) != Some(found.stat);
                let candidates = self.snapshot.matches.values().map(|found| found.real_path.as_path());
                match get_write_state(evidence, || self.writers.has_writer(&found.real_path, candidates)) {
                    (WriteState::Complete | WriteState::Idle, _) if is_stale() => (WriteState::Recent, Duration::ZERO),
                    result => result,
                }
            }
            FileKind::Directory if change == Some(Change::Modified) && seen_for < QUIET_PERIOD => {
                (WriteState::Recent, QUIET_PERIOD - seen_for)
            }
            _ => (WriteState::Complete, Duration::ZERO),
        }
    }

    fn get_missing_status(&self) -> PathStatus {
        let directory = self.pattern.as_ref().map_or(self.path.parent(), |pattern| Some(&pattern.root));
        PathStatus::Missing {
            has_directory: directory.is_none_or(Path::is_dir),
            is_dangling_link: self.path.is_symlink(),
        }
    }
}

fn get_age(found: &Match) -> Duration {
    found.stat.modified_at.and_then(|time| time.elapsed().ok()).unwrap_or_default()
}
