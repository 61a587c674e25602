//! The loaded sessions, their retries, and the `watch` calls that the plugin makes for them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::watch::Watch;
use crate::common::backoff::Backoff;
use crate::host::{SessionId, WatchId};

const RETRY_BACKOFF: Backoff = Backoff { initial: Duration::from_secs(1), factor: 2, max: Duration::from_mins(5) };

/// Why the plugin called `watch` itself. A model's call has the default value.
#[derive(Default)]
pub(crate) struct CallOrigin {
    /// The `autoArm` entry, as JSON.
    pub auto_arm_entry: Option<String>,
    pub resumed_watch: Option<Arc<Watch>>,
}

/// The supervisor's state for one load of a session.
pub(super) struct SessionWatches {
    pub id: SessionId,
    pub is_root: bool,
    /// Locked for the duration of a reconciliation.
    pub progress: tokio::sync::Mutex<ReconcileProgress>,
    /// Keyed by a watch's id, or by a name for an operation that has no watch.
    pub retries: Mutex<HashMap<WatchId, Retry>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Retry {
    /// The number of consecutive failures.
    pub failure_count: u32,
    pub delay: Duration,
    pub due_at: Instant,
}

impl SessionWatches {
    pub(super) fn record_failure(&self, key: &WatchId, now: Instant) -> Retry {
        let mut retries = self.retries.lock();
        let attempt = retries.get(key).map_or(0, |retry| retry.failure_count);
        let delay = RETRY_BACKOFF.get_delay(attempt);
        let retry = Retry { failure_count: attempt + 1, delay, due_at: now + delay };
        retries.insert(key.clone(), retry);
        retry
    }
}

#[derive(Default)]
pub(super) struct ReconcileProgress {
    pub has_loaded_store: bool,
    /// The downtime exceeded `resumeWindowMs`, so the watches resume at the session's next turn.
    pub is_deferred: bool,
    /// The `autoArm` entries that were armed during this load. One that was killed is not armed until the next load.
    pub armed_entries: HashSet<String>,
}

#[derive(Default)]
pub(super) struct SessionTable {
    pub sessions: HashMap<SessionId, Arc<SessionWatches>>,
    /// The number of times that the row has started.
    pub generation: u64,
    pub is_tool_registered: bool,
    /// The `watch` calls that the supervisor is making, by call id.
    pub own_calls: HashMap<WatchId, CallOrigin>,
}
