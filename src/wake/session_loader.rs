//! Makes the host load sessions that have pending work.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use super::archive::Archive;
use super::repository::abandon_session;
use crate::common::backoff::Backoff;
use crate::host::{Agents, Console, Host, LoadResult, SessionId};
use crate::store::Store;

const MAX_CONCURRENT_LOADS: usize = 2;
const LOAD_BACKOFF: Backoff = Backoff { initial: Duration::from_millis(500), factor: 2, max: Duration::from_mins(2) };

pub(super) struct SessionLoader {
    host: Host,
    store: Store,
    archive: Arc<Archive>,
    loading: Mutex<HashSet<SessionId>>,
    permits: Semaphore,
}

impl SessionLoader {
    pub(super) fn new(host: Host, store: Store, archive: Arc<Archive>) -> Arc<Self> {
        Arc::new(Self {
            host,
            store,
            archive,
            loading: Mutex::default(),
            permits: Semaphore::new(MAX_CONCURRENT_LOADS),
        })
    }

    /// Does nothing if `id` is already being loaded. Retries while another process has the session's lock, and waits
    /// while the session is archived.
    pub(super) fn start_loading(self: &Arc<Self>, id: &SessionId) {
        if self.loading.lock().insert(id.clone()) {
            let (loader, id) = (self.clone(), id.clone());
            tokio::spawn(async move {
                loader.load_with_retries(&id).await;
                loader.loading.lock().remove(&id);
            });
        }
    }

    /// Prevents any further attempt.
    pub(super) fn close(&self) {
        self.permits.close();
    }

    async fn load_with_retries(&self, id: &SessionId) {
        let (mut attempt, mut is_reported) = (0, false);
        loop {
            let Ok(permit) = self.permits.acquire().await else { return };
            match self.host.load_session(id.clone()).await {
                Ok(LoadResult::Loaded) => return,
                Ok(LoadResult::Archived) if self.archive.contains(id) => {
                    drop(permit);
                    self.archive.report_hold(id);
                    self.archive.wait_until_unarchived(id).await;
                    continue;
                }
                Ok(LoadResult::NotFound) => break,
                Err(error) if !std::mem::replace(&mut is_reported, true) => {
                    self.host.warn(format!("session {id} has pending work and failed to load; retrying: {error}"));
                }
                Ok(LoadResult::Locked | LoadResult::Archived) | Err(_) => {}
            }
            drop(permit);
            tokio::time::sleep(LOAD_BACKOFF.get_delay(attempt)).await;
            attempt += 1;
        }
        let owner = id.clone();
        if self.store.write(move |db| abandon_session(db, &owner)).await.is_ok() {
            self.host.warn(format!(
                "session {id} is deleted, so its watches and waits have ended, and its messages will not be delivered."
            ));
        }
    }
}
