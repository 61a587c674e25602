//! The files that may have bytes to read: backlogs in the order of their bytes, then the others round-robin.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::time::Instant;

use super::handle::FileKey;
use super::tracked_file::{Backlog, TrackedFile};

#[derive(Default)]
pub(super) struct ReadQueue {
    backlogs: BTreeMap<u64, FileKey>,
    last_sequence: u64,
    round_robin: VecDeque<FileKey>,
    round_robin_keys: HashSet<FileKey>,
    /// When to check each file that must be checked even without an event.
    scheduled: HashMap<FileKey, Instant>,
}

impl ReadQueue {
    pub(super) fn push(&mut self, file: &TrackedFile) {
        if let Some(backlog) = file.backlog {
            self.backlogs.insert(backlog.sequence, file.key);
        } else if self.round_robin_keys.insert(file.key) {
            self.round_robin.push_back(file.key);
        }
    }

    /// Undoes the `pop` that returned `file`.
    pub(super) fn push_front(&mut self, file: &TrackedFile) {
        if file.backlog.is_none() && self.round_robin_keys.insert(file.key) {
            self.round_robin.push_front(file.key);
        }
        self.push(file);
    }

    /// Queues the current content of `file` after all other backlogs, unless `file` already has a backlog.
    pub(super) fn push_backlog(&mut self, file: &mut TrackedFile) {
        self.last_sequence += 1;
        let sequence = file.backlog.map_or(self.last_sequence, |backlog| backlog.sequence);
        file.backlog = Some(Backlog { sequence, end_offset: file.size });
        self.push(file);
    }

    /// Keeps an earlier check that is already scheduled.
    pub(super) fn schedule_check(&mut self, key: FileKey, time: Instant) {
        self.scheduled.entry(key).and_modify(|scheduled| *scheduled = time.min(*scheduled)).or_insert(time);
    }

    pub(super) fn take_due_keys(&mut self, now: Instant) -> Vec<FileKey> {
        self.scheduled.extract_if(|_, time| *time <= now).map(|(key, _)| key).collect()
    }

    pub(super) fn get_next_deadline(&self) -> Option<Instant> {
        self.scheduled.values().copied().min()
    }

    pub(super) fn pop(&mut self) -> Option<FileKey> {
        let backlog_key = self.backlogs.pop_first().map(|(_, key)| key);
        backlog_key
            .or_else(|| self.round_robin.pop_front().inspect(|key| _ = self.round_robin_keys.remove(key)))
            .inspect(|key| _ = self.scheduled.remove(key))
    }

    pub(super) fn contains(&self, file: &TrackedFile) -> bool {
        self.round_robin_keys.contains(&file.key)
            || file.backlog.is_some_and(|backlog| self.backlogs.contains_key(&backlog.sequence))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.backlogs.is_empty() && self.round_robin.is_empty()
    }
}
