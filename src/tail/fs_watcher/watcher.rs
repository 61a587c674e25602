//! Subscribing to changes.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::Duration;

use super::event::{DirectoryListener, FileEvents, FsEvent};
use super::registry::{Registry, Subscriber};
use super::worker::Worker;

/// Shares one poll thread and the OS watchers among all subscriptions. They exist only while there is a subscription.
#[derive(Default)]
pub(crate) struct FsWatcher {
    pub(super) registry: Arc<Registry>,
}

/// Dropping it unsubscribes without blocking. A callback that has already started may still complete.
#[must_use = "dropping it unsubscribes"]
pub(in crate::tail) struct Subscription {
    registry: Arc<Registry>,
    subscriber: Arc<Subscriber>,
}

impl FsWatcher {
    pub(crate) fn new() -> Self {
        Self::default()
    }

    #[cfg(test)]
    pub(in crate::tail) fn new_poll_only() -> Self {
        Self { registry: Arc::new(Registry { is_poll_only: true, ..Registry::default() }) }
    }

    /// Calls `on_change` when `path` may have changed, and polls `path` in case the OS sends no events.
    ///
    /// Does no I/O. The OS watch starts in the background, and one call of `on_change` follows to cover the gap.
    ///
    /// # Panics
    /// If the OS refuses to create a thread.
    pub(in crate::tail) fn subscribe(
        &self,
        path: PathBuf,
        poll_interval: Duration,
        on_change: impl Fn() + Send + Sync + 'static,
    ) -> Subscription {
        self.add_subscriber(path, poll_interval, Box::new(on_change), None)
    }

    /// Sends `listener` the changes in its directories, and changes in what `root` resolves to.
    pub(in crate::tail) fn subscribe_directories(
        &self,
        root: PathBuf,
        poll_interval: Duration,
        listener: Arc<dyn DirectoryListener>,
    ) -> Subscription {
        let root_listener = Arc::clone(&listener);
        let on_change = Box::new(move || root_listener.handle_event(FsEvent::RootChanged));
        self.add_subscriber(root, poll_interval, on_change, Some(listener))
    }

    fn add_subscriber(
        &self,
        path: PathBuf,
        poll_interval: Duration,
        on_change: Box<dyn Fn() + Send + Sync>,
        listener: Option<Arc<dyn DirectoryListener>>,
    ) -> Subscription {
        let subscriber = Arc::new(Subscriber {
            path,
            poll_interval,
            on_change,
            has_new_directories: listener.is_some().into(),
            listener,
            is_stale: true.into(),
            has_write_event: false.into(),
            has_metadata_event: false.into(),
            is_unsubscribed: false.into(),
        });
        let mut state = self.registry.state.lock();
        if !state.has_worker {
            let registry = Arc::clone(&self.registry);
            let thread = thread::Builder::new().name("dsh-watch-poll".to_owned());
            thread.spawn(move || Worker::new(registry).run()).expect("the OS refused a thread for watching files");
            state.has_worker = true;
        }
        state.new_subscribers.push(Arc::clone(&subscriber));
        drop(state);
        self.registry.wake_worker();
        Subscription { registry: Arc::clone(&self.registry), subscriber }
    }
}

impl Subscription {
    /// What the OS has reported for the path's file since the last call.
    pub(in crate::tail) fn take_file_events(&self) -> FileEvents {
        FileEvents {
            has_write: self.subscriber.has_write_event.swap(false, Ordering::SeqCst),
            has_metadata_change: self.subscriber.has_metadata_event.swap(false, Ordering::SeqCst),
        }
    }

    /// Makes the worker call [`DirectoryListener::take_directories`] again.
    pub(in crate::tail) fn refresh_directories(&self) {
        self.subscriber.has_new_directories.store(true, Ordering::SeqCst);
        self.registry.wake_worker();
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.subscriber.is_unsubscribed.store(true, Ordering::SeqCst);
        self.registry.wake_worker();
    }
}
