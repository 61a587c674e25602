//! Runs the pollers of the current config. A lock file per source selects one host of the profile.

use std::fs::File;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::sleep;
use xxhash_rust::xxh3::xxh3_64;

use super::poller::{Poller, PullContext};
use super::source::PullSource;
use crate::common::diagnostics::LogError;
use crate::common::fs::open_private_file;
use crate::common::task::run_blocking;
use crate::common::time::UnixMillis;
use crate::events::gap::report_source_gap;
use crate::events::repository::cursors;
use crate::events::secret::SecretResolver;
use crate::feature::ConfigCell;

const RETRY_INTERVAL: Duration = Duration::from_secs(2);

pub(crate) struct PullManager {
    context: PullContext,
    secrets: SecretResolver,
    state_directory: PathBuf,
    booted_at: UnixMillis,
    /// `None` while the row is not loaded, which stops the pollers and keeps their cursors.
    pub sources: ConfigCell<Vec<Arc<PullSource>>>,
}

impl PullManager {
    pub(crate) fn new(context: PullContext, secrets: SecretResolver, state_directory: PathBuf) -> Self {
        Self { context, secrets, state_directory, booted_at: UnixMillis::now(), sources: ConfigCell::default() }
    }

    pub(crate) async fn run_pollers(self: Arc<Self>) {
        let mut changes = self.sources.subscribe();
        loop {
            let sources = changes.borrow_and_update().clone();
            let run_sources = async {
                if let Some(sources) = &sources {
                    let pollers = join_all(sources.iter().map(|source| self.run_source(source)));
                    tokio::join!(pollers, self.delete_removed_cursors(sources));
                }
                std::future::pending().await
            };
            tokio::select! {
                () = run_sources => {}
                _ = changes.changed() => {}
            }
        }
    }

    async fn run_source(&self, source: &Arc<PullSource>) {
        loop {
            // After a recovery, the lock file may be missing and the stored cursor may be another.
            let mut recovery = self.context.store.subscribe_recovery();
            if let Some(_lock) = self.try_lock_source(&source.name).await
                && let Ok(poller) = Poller::open(self.context.clone(), source.clone()).await
            {
                tokio::select! {
                    // The store reports its own failure.
                    _error = poller.run_loop(self.secrets.subscribe_updates()) => {}
                    Ok(()) = recovery.changed() => {}
                }
            }
            sleep(RETRY_INTERVAL).await;
        }
    }

    /// Keeps the cursor of a source that a host with another config polls.
    async fn delete_removed_cursors(&self, sources: &[Arc<PullSource>]) {
        let store = &self.context.store;
        let stored = store.retry_query(|store| store.read(cursors::list)).await.unwrap_or_default();
        for (name, cursor) in stored {
            if sources.iter().any(|source| source.name == name) {
                continue;
            }
            let Some(_lock) = self.try_lock_source(&name).await else { continue };
            // No gap was reported for the downtime, because this source was expected to cover it.
            let gap_start = Some(cursor.synced_through).filter(|time| *time < self.booted_at);
            let write = store.write(move |db| {
                if let Some(from) = gap_start {
                    let (cause, now) = (format!("The source {name} is no longer fetched."), UnixMillis::now());
                    report_source_gap(db, &name, from, now, &cause, now)?;
                }
                cursors::delete(db, &name)
            });
            // The store logs a failure, and the next boot deletes the cursor.
            let _ = write.await;
            self.context.scheduler.request_poll();
        }
    }

    async fn try_lock_source(&self, name: &str) -> Option<File> {
        // A hash, because names can differ only in case.
        let path = self.state_directory.join(format!("pull-{:016x}.lock", xxh3_64(name.as_bytes())));
        let try_lock = move || {
            // Windows cannot lock an append-only handle.
            let file = open_private_file(&path).and_then(|_| File::open(&path)).log_error("create a pull lock file")?;
            file.try_lock().ok().map(|()| file)
        };
        run_blocking(move || Ok(try_lock())).await.ok().flatten()
    }
}
