//! Bounds the number of pending operations. At capacity the oldest is evicted, so stalled peers cannot block new ones.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

pub(super) struct PendingLimiter {
    entries: Mutex<Entries>,
}

#[derive(Default)]
struct Entries {
    capacity: usize,
    last_id: u64,
    by_id: BTreeMap<u64, Arc<Notify>>,
}

/// Releases its entry when dropped.
pub(super) struct Slot<'a>(&'a PendingLimiter, u64);

impl PendingLimiter {
    pub(super) fn new(capacity: usize) -> Self {
        Self { entries: Mutex::new(Entries { capacity, ..Entries::default() }) }
    }

    /// Evicts nothing by itself.
    pub(super) fn set_capacity(&self, capacity: usize) {
        self.entries.lock().capacity = capacity;
    }

    /// `on_eviction` is notified if the slot is evicted.
    pub(super) fn acquire_slot(&self, on_eviction: &Arc<Notify>) -> Slot<'_> {
        let Entries { capacity, last_id, by_id } = &mut *self.entries.lock();
        if by_id.len() >= *capacity {
            by_id.pop_first().inspect(|(_, oldest)| oldest.notify_one());
        }
        *last_id += 1;
        by_id.insert(*last_id, on_eviction.clone());
        Slot(self, *last_id)
    }

    /// Returns `None` if `operation` is evicted before it completes. One that is immediately ready uses no slot.
    pub(super) async fn run_operation<T>(&self, operation: impl Future<Output = T>) -> Option<T> {
        let eviction = async {
            let on_eviction = Arc::new(Notify::new());
            let _slot = self.acquire_slot(&on_eviction);
            on_eviction.notified().await;
        };
        tokio::select! {
            biased;
            output = operation => Some(output),
            () = eviction => None,
        }
    }

    pub(super) fn evict_oldest(&self) {
        self.entries.lock().by_id.pop_first().inspect(|(_, oldest)| oldest.notify_one());
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.0.entries.lock().by_id.remove(&self.1);
    }
}
