//! Routes the host's process events to the processes that no watch owns, which are those of a wait's conditions.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::process::ProcessHandle;
use crate::host::WatchId;

#[derive(Clone, Default)]
pub(crate) struct RouteTable(Arc<Mutex<HashMap<WatchId, Arc<ProcessHandle>>>>);

/// Removes its route when it is dropped.
pub(crate) struct RouteGuard {
    table: RouteTable,
    key: WatchId,
}

impl RouteTable {
    /// `key` must not be in use.
    pub(crate) fn add_route(&self, key: WatchId, process: Arc<ProcessHandle>) -> RouteGuard {
        self.0.lock().insert(key.clone(), process);
        RouteGuard { table: self.clone(), key }
    }

    pub(crate) fn get_process(&self, key: &WatchId) -> Option<Arc<ProcessHandle>> {
        self.0.lock().get(key).cloned()
    }
}

impl Drop for RouteGuard {
    fn drop(&mut self) {
        self.table.0.lock().remove(&self.key);
    }
}
