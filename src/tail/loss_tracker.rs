//! Decides which bytes were lost. A rotation in progress can hide a file from one rescan, so a loss is reported only
//! if the file has not been found after a grace period.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::cursor::Fingerprint;
use super::handle::FileKey;
use super::warning::Warning;

pub(super) const LOSS_GRACE_PERIOD: Duration = Duration::from_secs(1);
/// How long a rescan's finding is kept for the event of the same change, which can arrive before or after it.
const FINDING_TTL: Duration = Duration::from_secs(3);

/// A glob's match left its path, according to the OS events.
pub(super) struct RemovalEvent {
    pub path: PathBuf,
    /// It was written after it was last opened for reading.
    pub has_unread_write: bool,
    /// Otherwise it was renamed, or replaced by a rename.
    pub is_deletion: bool,
}

struct Loss {
    path: PathBuf,
    key: FileKey,
    position: Fingerprint,
    byte_count: u64,
    due_at: Instant,
}

pub(super) struct LossTracker {
    /// The time of the current read.
    pub now: Instant,
    losses: VecDeque<Loss>,
    removals: VecDeque<(RemovalEvent, Instant)>,
    /// The path of each file that was deleted or replaced but could be read to its end, with an expiry time.
    recovered_paths: VecDeque<(PathBuf, Instant)>,
    /// The last path of each file that was not open and was not found, with an expiry time.
    abandoned_files: HashMap<FileKey, (PathBuf, Instant)>,
}

impl Default for LossTracker {
    fn default() -> Self {
        let (losses, removals, recovered_paths, abandoned_files) = Default::default();
        Self { now: Instant::now(), losses, removals, recovered_paths, abandoned_files }
    }
}

impl LossTracker {
    /// Records that the `byte_count` bytes after `position` in the file `key` are unreadable.
    pub(super) fn push_loss(&mut self, path: &Path, key: FileKey, position: Fingerprint, byte_count: u64) {
        if byte_count > 0 {
            let due_at = self.now + LOSS_GRACE_PERIOD;
            self.losses.push_back(Loss { path: path.to_owned(), key, position, byte_count, due_at });
        }
    }

    pub(super) fn push_removal(&mut self, removal: RemovalEvent) {
        self.removals.push_back((removal, self.now + LOSS_GRACE_PERIOD));
    }

    pub(super) fn record_recovered(&mut self, path: &Path) {
        self.recovered_paths.push_back((path.to_owned(), self.now + FINDING_TTL));
    }

    pub(super) fn record_abandoned(&mut self, path: &Path, key: FileKey) {
        self.abandoned_files.insert(key, (path.to_owned(), self.now + FINDING_TTL));
    }

    /// Records that the content after `position` in the file `key` has been found.
    pub(super) fn cancel_loss(&mut self, key: FileKey, position: Fingerprint) {
        self.losses.retain(|loss| (loss.key, loss.position) != (key, position));
        self.abandoned_files.remove(&key);
    }

    pub(super) fn get_next_deadline(&self) -> Option<Instant> {
        let removal_due_at = self.removals.front().map(|(_, due_at)| *due_at);
        self.losses.front().map(|loss| loss.due_at).into_iter().chain(removal_due_at).min()
    }

    /// Appends the losses whose grace period has ended to `warnings`.
    pub(super) fn take_due(&mut self, warnings: &mut Vec<Warning>) {
        let now = self.now;
        let (mut paths, mut byte_count, mut removed_paths) = (BTreeSet::new(), 0, BTreeSet::new());
        while let Some(loss) = self.losses.pop_front_if(|loss| loss.due_at <= now) {
            byte_count += loss.byte_count;
            paths.insert(loss.path);
        }
        while let Some((removal, _)) = self.removals.pop_front_if(|(_, due_at)| *due_at <= now) {
            if self.resolve_removal(&removal) && !paths.contains(&removal.path) {
                removed_paths.insert(removal.path);
            }
        }
        self.recovered_paths.retain(|(_, expiry)| now < *expiry);
        self.abandoned_files.retain(|_, (_, expiry)| now < *expiry);
        if !paths.is_empty() {
            warnings.push(Warning::UnreadBytesLost { paths: Vec::from_iter(paths), byte_count });
        }
        if !removed_paths.is_empty() {
            warnings.push(Warning::RemovedBeforeRead { paths: Vec::from_iter(removed_paths) });
        }
    }

    /// Returns whether a write was lost. An untracked file that is renamed is usually the first step of an atomic save.
    fn resolve_removal(&mut self, RemovalEvent { path, has_unread_write, is_deletion }: &RemovalEvent) -> bool {
        if !is_deletion {
            return *has_unread_write && self.abandoned_files.values().any(|(other, _)| other == path);
        }
        let index = self.recovered_paths.iter().position(|(other, _)| other == path);
        index.and_then(|index| self.recovered_paths.remove(index)).is_none() && *has_unread_write
    }
}
