//! The interface to the store's thread. There are two ways to change the store:
//!
//! - A **write** happens only if it is committed. Its caller awaits the result before it acts or acknowledges.
//! - A **save** records what has already happened. It is retried until it is committed, and later reads see it at once.

use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use futures_util::future::BoxFuture;
use rusqlite::Connection;
use tokio::sync::watch;
use tokio::time::timeout;

use super::query::{PendingQuery, Query, QueryTask, Responder};
use super::save::Save;
use super::worker::{StoreEvent, Task, Worker};
use crate::common::diagnostics::LogError;
use crate::common::task::run_blocking;

/// A retry also starts as soon as the store recovers.
const QUERY_RETRY_INTERVAL: Duration = Duration::from_secs(2);
const FLUSH_RETRY_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub(crate) struct Store {
    sender: mpsc::Sender<Task>,
    path: Arc<Path>,
    on_recovery: watch::Sender<()>,
    on_replacement: watch::Sender<()>,
}

impl Store {
    /// Returns at once. The file is opened for the first query.
    pub(crate) fn open(path: PathBuf, on_event: impl Fn(StoreEvent) + Send + 'static) -> std::io::Result<Self> {
        let ((sender, tasks), path) = (mpsc::channel(), Arc::<Path>::from(path));
        let (on_recovery, on_replacement) = (watch::Sender::new(()), watch::Sender::new(()));
        let store = Self {
            sender,
            path: path.clone(),
            on_recovery: on_recovery.clone(),
            on_replacement: on_replacement.clone(),
        };
        let handle_event = move |event: StoreEvent| {
            if matches!(event, StoreEvent::Replaced) {
                on_replacement.send_replace(());
            }
            if !matches!(event, StoreEvent::Failed(_)) {
                on_recovery.send_replace(());
            }
            on_event(event);
        };
        let worker = Worker::new(path, Box::new(handle_event)).map_err(std::io::Error::other)?;
        std::thread::Builder::new().name("dsh-watch-store".into()).spawn(move || worker.run(&tasks))?;
        Ok(store)
    }

    #[track_caller]
    pub(crate) fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> PendingQuery<T> {
        self.submit_query(query, Task::Read)
    }

    /// Runs `query` atomically, or fails. It is not retried.
    #[track_caller]
    pub(crate) fn write<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> PendingQuery<T> {
        self.submit_query(query, |query| Task::Write { query, is_durable: false })
    }

    /// As [`Self::write`], and resolves only after an fsync.
    #[track_caller]
    pub(crate) fn write_durably<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> PendingQuery<T> {
        self.submit_query(query, |query| Task::Write { query, is_durable: true })
    }

    /// Commits `saves` in one transaction, after all earlier ones. The result is that of the first attempt.
    #[track_caller]
    pub(crate) fn save(&self, saves: impl IntoIterator<Item = Save>) -> PendingQuery<()> {
        self.submit_task(|responder| Task::Save(saves.into_iter().collect(), responder))
    }

    /// Resolves when the earlier saves would survive a crash, when that has failed, or after `time_limit`.
    pub(crate) async fn flush(&self, time_limit: Duration) {
        timeout(time_limit, self.submit_task(Task::Flush)).await.log_error("flush the store");
    }

    /// As [`Self::flush`], and retries a failure until `time_limit`.
    pub(crate) async fn flush_before_exit(&self, time_limit: Duration) {
        let flush = async {
            while self.submit_task(Task::Flush).await.is_err_and(|error| error.kind.is_transient()) {
                tokio::time::sleep(FLUSH_RETRY_INTERVAL).await;
            }
        };
        timeout(time_limit, flush).await.log_error("flush the store");
    }

    /// Takes over the saves that exited processes could not commit. Later queries see them.
    pub(crate) fn adopt_spools(&self) {
        self.sender.send(Task::AdoptSpools).log_error("adopt the spools");
    }

    /// Calls `submit` until the store works. Returns `None` if the query itself fails.
    pub(crate) async fn retry_query<T>(&self, mut submit: impl FnMut(&Self) -> PendingQuery<T>) -> Option<T> {
        loop {
            let mut recovery = self.subscribe_recovery();
            match submit(self).await {
                Err(error) if error.kind.is_store_failure() => {}
                result => return result.ok(),
            }
            let _recovered_or_due = timeout(QUERY_RETRY_INTERVAL, recovery.changed()).await;
        }
    }

    /// Queues `query`, and passes its result to `apply`. If the store cannot be read, the future resolves at once, and
    /// `apply` runs in the background when it can.
    #[track_caller]
    pub(crate) fn restore_state<T: Send + 'static, F: Future<Output = ()> + Send>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Clone + Send + 'static,
        apply: impl FnOnce(T) -> F + Send + 'static,
    ) -> BoxFuture<'static, ()> {
        let (store, first_read) = (self.clone(), self.read(query.clone()));
        Box::pin(async move {
            if let Ok(value) = first_read.await {
                return apply(value).await;
            }
            tokio::spawn(async move {
                if let Some(value) = store.retry_query(move |store| store.read(query.clone())).await {
                    apply(value).await;
                }
            });
        })
    }

    /// Signals that the store works again after a failure, or that its directory was deleted or replaced.
    pub(crate) fn subscribe_recovery(&self) -> watch::Receiver<()> {
        self.on_recovery.subscribe()
    }

    /// Signals that another database has replaced the store, so that earlier saves and writes may be missing.
    pub(crate) fn subscribe_replacement(&self) -> watch::Receiver<()> {
        self.on_replacement.subscribe()
    }

    /// Whether there is certainly no file, and so no stored state.
    pub(crate) async fn is_missing(&self) -> bool {
        let path = self.path.clone();
        run_blocking(move || Ok(matches!(path.try_exists(), Ok(false)))).await == Ok(true)
    }

    #[track_caller]
    fn submit_query<T: Send + 'static>(
        &self,
        query: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
        to_task: impl FnOnce(Box<dyn Query>) -> Task,
    ) -> PendingQuery<T> {
        self.submit_task(|responder| to_task(Box::new(QueryTask { query: Some(query), value: None, responder })))
    }

    #[track_caller]
    fn submit_task<T>(&self, create_task: impl FnOnce(Responder<T>) -> Task) -> PendingQuery<T> {
        let (responder, pending) = Responder::new(self.path.clone());
        // If the thread has exited, `responder` is dropped and `pending` reports it.
        let _ = self.sender.send(create_task(responder));
        pending
    }
}
