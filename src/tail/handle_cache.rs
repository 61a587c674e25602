//! The files that stay open, so that they can still be read after they are deleted or moved out of the scope.

use std::time::Instant;

use super::handle::{FileKey, Handle};

pub(super) struct HandleCache {
    /// Each handle with the time of its last activity, least recent first.
    entries: Vec<(Handle, Instant)>,
    capacity: usize,
}

impl HandleCache {
    pub(super) fn new(capacity: usize) -> Self {
        Self { entries: Vec::new(), capacity }
    }

    pub(super) fn get(&self, key: FileKey) -> Option<&Handle> {
        self.entries.iter().map(|(handle, _)| handle).find(|handle| handle.key == key)
    }

    pub(super) fn iter(&self) -> impl DoubleEndedIterator<Item = &(Handle, Instant)> {
        self.entries.iter()
    }

    /// Adds `handle` or marks it as active, even if that exceeds the capacity.
    pub(super) fn insert(&mut self, handle: Handle, now: Instant) {
        self.remove(handle.key);
        self.entries.push((handle, now));
    }

    /// If the capacity is exceeded, removes the least recently active handle that `can_evict`.
    pub(super) fn evict_excess(&mut self, can_evict: impl Fn(FileKey) -> bool) -> Option<Handle> {
        if self.entries.len() <= self.capacity {
            return None;
        }
        let index = self.entries.iter().position(|(handle, _)| can_evict(handle.key))?;
        Some(self.entries.remove(index).0)
    }

    /// Adds `handle` if it is absent and no other handle has to be evicted.
    pub(super) fn try_insert(&mut self, handle: &Handle, now: Instant) {
        if self.entries.len() < self.capacity && self.get(handle.key).is_none() {
            self.entries.push((handle.clone(), now));
        }
    }

    pub(super) fn remove(&mut self, key: FileKey) {
        self.entries.retain(|(handle, _)| handle.key != key);
    }
}
