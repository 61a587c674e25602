//! The watches of this process, by id.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::watch::Watch;
use crate::host::{SessionId, WatchId};

#[derive(Default)]
pub(crate) struct WatchRegistry(Mutex<HashMap<WatchId, Arc<Watch>>>);

impl WatchRegistry {
    /// Inserts `watch` and calls `begin_job` under one lock, unless its session already has `limit` active watches.
    pub(super) fn try_admit(&self, watch: &Arc<Watch>, limit: usize, begin_job: impl FnOnce()) -> bool {
        let mut watches = self.0.lock();
        let running = watches.values().filter(|other| other.session == watch.session && other.is_running());
        let is_admitted = running.filter(|other| other.get_stop_reason().is_none()).count() < limit;
        if is_admitted {
            begin_job();
            watches.insert(watch.key.clone(), watch.clone());
        }
        is_admitted
    }

    pub(super) fn insert_if_absent(&self, watch: Arc<Watch>) {
        self.0.lock().entry(watch.key.clone()).or_insert(watch);
    }

    pub(super) fn remove_where(&self, should_remove: impl Fn(&Watch) -> bool) {
        self.0.lock().retain(|_, watch| !should_remove(watch));
    }

    pub(crate) fn get(&self, key: &WatchId) -> Option<Arc<Watch>> {
        self.0.lock().get(key).cloned()
    }

    /// Removes the finished watches first.
    pub(crate) fn list_all(&self) -> Vec<Arc<Watch>> {
        let mut watches = self.0.lock();
        watches.retain(|_, watch| !watch.is_finished());
        watches.values().cloned().collect()
    }

    pub(crate) fn list_by_session(&self, session: &SessionId) -> Vec<Arc<Watch>> {
        self.0.lock().values().filter(|watch| watch.session == *session).cloned().collect()
    }
}
