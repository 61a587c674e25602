//! Counts refused requests in memory, and adds the counts to the store at most once per `FLUSH_INTERVAL`.

use std::collections::BTreeMap;
use std::mem::{replace, take};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::rejection::{Rejection, RejectionCause, RejectionCount};
use super::repository::rejections;
use crate::common::time::UnixMillis;
use crate::store::Store;

const FLUSH_INTERVAL: Duration = Duration::from_millis(250);

pub(super) struct RejectionRecorder {
    store: Store,
    state: Mutex<RecorderState>,
}

#[derive(Default)]
struct RecorderState {
    unsaved: BTreeMap<(String, RejectionCause), RejectionCount>,
    is_flushing: bool,
}

impl RejectionRecorder {
    pub(super) fn new(store: Store) -> Arc<Self> {
        Arc::new(Self { store, state: Mutex::default() })
    }

    pub(super) fn record_rejection(self: &Arc<Self>, rejection: Rejection) {
        let (mut state, mut total) = (self.state.lock(), RejectionCount::new(rejection, UnixMillis::now()));
        let key = (total.source.clone(), total.cause);
        if let Some(earlier) = state.unsaved.get(&key) {
            (total.count, total.first_at) = (earlier.count + 1, earlier.first_at);
        }
        state.unsaved.insert(key, total);
        if !replace(&mut state.is_flushing, true) {
            tokio::spawn(self.clone().flush_until_idle());
        }
    }

    async fn flush_until_idle(self: Arc<Self>) {
        while let Some(counts) = self.take_unsaved() {
            let write_counts = |store: &Store| {
                let counts = counts.clone();
                store.write(move |db| rejections::add_counts(db, &counts, UnixMillis::now()))
            };
            self.store.retry_query(write_counts).await;
            tokio::time::sleep(FLUSH_INTERVAL).await;
        }
    }

    fn take_unsaved(&self) -> Option<Arc<[RejectionCount]>> {
        let mut state = self.state.lock();
        state.is_flushing = !state.unsaved.is_empty();
        state.is_flushing.then(|| take(&mut state.unsaved).into_values().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_counts_of_two_hosts_are_added_with_one_write_per_burst() {
        let directory = tempfile::tempdir().unwrap();
        let store = Store::open(directory.path().join("state.sqlite"), |_| ()).unwrap();
        let count_changes = || store.read(|db| Ok(db.total_changes()));
        let initial_changes = count_changes().await.unwrap();
        let recorders = [(); 2].map(|()| RejectionRecorder::new(store.clone()));
        for index in 0..1000 {
            let cause = RejectionCause::WrongSignature;
            let rejection = Rejection { source: "gh".into(), cause, message: format!("request {index}") };
            recorders[index % 2].record_rejection(rejection);
        }
        while recorders.iter().any(|recorder| recorder.state.lock().is_flushing) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        let counts = store.read(|db| rejections::list_counts(db, UnixMillis::now())).await.unwrap();
        assert_eq!(Vec::from_iter(counts.iter().map(|total| (&*total.source, total.count))), [("gh", 1000)]);
        assert!(count_changes().await.unwrap() - initial_changes < 10);
    }
}
