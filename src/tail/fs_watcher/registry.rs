//! The subscribers, which the worker thread and the OS watchers' threads share, and the dispatch of events to them.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use notify::event::{ModifyKind, RenameMode};
use notify::{Event, EventKind};
use parking_lot::{Condvar, Mutex};

use super::event::{DirectoryListener, FsEvent};

#[derive(Default)]
pub(super) struct Registry {
    /// Never held across I/O or a callback.
    pub state: Mutex<RegistryState>,
    pub work_arrived: Condvar,
    /// Simulates an OS that refuses to create a watcher.
    pub is_poll_only: bool,
}

#[derive(Default)]
pub(super) struct RegistryState {
    pub has_worker: bool,
    pub has_work: bool,
    pub new_subscribers: Vec<Arc<Subscriber>>,
    pub subscribers_by_path: HashMap<PathBuf, Vec<Arc<Subscriber>>>,
    pub listeners_by_directory: HashMap<PathBuf, Vec<Arc<dyn DirectoryListener>>>,
}

pub(super) struct Subscriber {
    pub path: PathBuf,
    pub poll_interval: Duration,
    pub on_change: Box<dyn Fn() + Send + Sync>,
    pub listener: Option<Arc<dyn DirectoryListener>>,
    pub has_new_directories: AtomicBool,
    /// `path` may resolve to something other than what the OS is watching.
    pub is_stale: AtomicBool,
    /// The file was written, and the subscriber has not yet taken that event.
    pub has_write_event: AtomicBool,
    pub has_metadata_event: AtomicBool,
    pub is_unsubscribed: AtomicBool,
}

impl Registry {
    pub(super) fn wake_worker(&self) {
        self.state.lock().has_work = true;
        self.work_arrived.notify_one();
    }

    /// `event` is `None` after a watcher's error, when any change may have been missed.
    pub(super) fn notify_subscribers(&self, event: Option<&Event>) {
        let event = event.filter(|event| !event.need_rescan());
        let subscribers: Vec<_> = {
            let by_path = &self.state.lock().subscribers_by_path;
            match event {
                Some(event) => event.paths.iter().filter_map(|path| by_path.get(path)).flatten().cloned().collect(),
                None => by_path.values().flatten().cloned().collect(),
            }
        };
        let is_write = event.is_some_and(is_write);
        let is_data_write = event.is_some_and(is_data_write);
        for subscriber in &subscribers {
            subscriber.has_write_event.fetch_or(is_data_write, Ordering::SeqCst);
            subscriber.has_metadata_event.fetch_or(is_write && !is_data_write, Ordering::SeqCst);
            subscriber.is_stale.fetch_or(!is_write, Ordering::SeqCst);
            subscriber.notify_change();
        }
        if !is_write && !subscribers.is_empty() {
            self.wake_worker();
        }
    }

    /// `event` is `None` after a watcher's error.
    pub(super) fn notify_listeners(&self, event: Option<&Event>) {
        let Some(event) = event.filter(|event| !event.need_rescan()) else {
            let mut listeners: Vec<_> = self.state.lock().listeners_by_directory.values().flatten().cloned().collect();
            listeners.sort_by_key(|listener| Arc::as_ptr(listener).addr());
            listeners.dedup_by_key(|listener| Arc::as_ptr(listener).addr());
            return listeners.iter().for_each(|listener| listener.handle_event(FsEvent::Overflow));
        };
        for (index, path) in event.paths.iter().enumerate() {
            let listeners: Vec<_> = {
                let by_directory = &self.state.lock().listeners_by_directory;
                // An event names a directory when the directory itself is moved or removed.
                path.ancestors()
                    .take(2)
                    .filter_map(|directory| by_directory.get(directory))
                    .flatten()
                    .cloned()
                    .collect()
            };
            let event = match event.kind {
                _ if is_data_write(event) => FsEvent::Written(path),
                _ if is_write(event) => FsEvent::MetadataChanged(path),
                EventKind::Access(_) => FsEvent::Closed(path),
                EventKind::Modify(ModifyKind::Name(RenameMode::To | RenameMode::Any)) => FsEvent::Renamed(path),
                EventKind::Modify(ModifyKind::Name(RenameMode::Both)) if index == 1 => FsEvent::Renamed(path),
                EventKind::Remove(_) => FsEvent::Deleted(path),
                _ => FsEvent::EntryChanged(path),
            };
            listeners.iter().for_each(|listener| listener.handle_event(event));
        }
    }
}

impl Subscriber {
    pub(super) fn notify_change(&self) {
        // One subscriber's panic must not end a thread that the others depend on.
        if !self.is_unsubscribed.load(Ordering::SeqCst) && catch_unwind(AssertUnwindSafe(&self.on_change)).is_err() {
            tracing::warn!("a file change callback panicked");
        }
    }
}

fn is_write(event: &Event) -> bool {
    is_data_write(event) || matches!(event.kind, EventKind::Modify(ModifyKind::Metadata(_)))
}

fn is_data_write(event: &Event) -> bool {
    matches!(event.kind, EventKind::Modify(ModifyKind::Data(_) | ModifyKind::Any))
}
