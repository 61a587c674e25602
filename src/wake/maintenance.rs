//! The periodic task: it writes the heartbeat, takes over messages that an exited process left, and prunes old rows.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::dispatcher::Dispatcher;
use super::recovery::enqueue_undelivered;
use super::repository::{self, SessionReferences};
use crate::common::time::UnixMillis;
use crate::store::{Save, Store, metadata};

/// A persisted key of the store's metadata.
const HEARTBEAT_KEY: &str = "host alive";
const SWEEP_INTERVAL: Duration = Duration::from_mins(1);
const SWEEPS_PER_PRUNE: u32 = 60;

#[derive(Default)]
pub(super) struct Maintenance {
    downtime: OnceCell<Option<(UnixMillis, UnixMillis)>>,
    pub session_references: Mutex<Vec<SessionReferences>>,
}

impl Maintenance {
    pub(super) async fn get_downtime(&self, store: &Store) -> Option<(UnixMillis, UnixMillis)> {
        let measure_downtime = || async {
            let last_heartbeat = store.read(|db| metadata::get_timestamp(db, HEARTBEAT_KEY)).await;
            last_heartbeat.ok().flatten().map(|start| (start, UnixMillis::now()))
        };
        *self.downtime.get_or_init(measure_downtime).await
    }

    pub(super) async fn run(self: Arc<Self>, dispatcher: Arc<Dispatcher>) {
        let store = &dispatcher.store;
        let mut recovery = store.subscribe_recovery();
        // The previous host's heartbeat must be read before it is overwritten.
        self.get_downtime(store).await;
        for sweep_index in (0..SWEEPS_PER_PRUNE).cycle() {
            store.adopt_spools();
            store.save([Save::replace(HEARTBEAT_KEY, |db| {
                metadata::set_timestamp(db, HEARTBEAT_KEY, UnixMillis::now())
            })]);
            let cutoff = dispatcher.state.lock().get_resume_cutoff();
            for session in store.read(move |db| repository::list_sessions_to_wake(db, cutoff)).await.iter().flatten() {
                dispatcher.request_load(session);
                enqueue_undelivered(&dispatcher, session).await;
            }
            if sweep_index == 0 {
                let references = self.session_references.lock().clone();
                store.write(move |db| repository::prune_rows(db, &references, UnixMillis::now()));
            }
            let _recovered_or_due = tokio::time::timeout(SWEEP_INTERVAL, recovery.changed()).await;
        }
    }
}
