//! The thread that polls every path, and keeps the OS watches on what each one resolves to.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::backend::Backend;
use super::event::FsEvent;
use super::registry::{Registry, Subscriber};
use super::symlink_chain::SymlinkChain;
use crate::tail::handle::FileStat;

/// A path that still changes after this many attempts to watch it is left to its next event, or to the poll.
const MAX_WATCH_ATTEMPTS: usize = 16;
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(1);
const MAX_POLL_INTERVAL: Duration = Duration::from_hours(24);

pub(super) struct Worker {
    registry: Arc<Registry>,
    backend: Backend,
    paths: Vec<WatchedPath>,
    /// Polls fall on multiples of their period from here, so that they share one wake-up.
    epoch: Instant,
}

struct WatchedPath {
    subscriber: Arc<Subscriber>,
    chain: SymlinkChain,
    stat: Option<FileStat>,
    next_poll_at: Instant,
}

impl Worker {
    pub(super) fn new(registry: Arc<Registry>) -> Self {
        Self { backend: Backend::new(&registry), registry, paths: Vec::new(), epoch: Instant::now() }
    }

    pub(super) fn run(mut self) {
        while let Some(new_subscribers) = self.wait_for_work() {
            let now = Instant::now();
            self.paths.extend(new_subscribers.into_iter().map(|subscriber| WatchedPath {
                next_poll_at: get_next_poll_time(self.epoch, subscriber.poll_interval, now),
                subscriber,
                chain: SymlinkChain::default(),
                stat: None,
            }));
            let count = self.paths.len();
            self.paths.retain(|watched| !watched.subscriber.is_unsubscribed.load(Ordering::SeqCst));
            self.poll_paths(now);
            let is_stale = |&index: &usize| self.paths[index].subscriber.is_stale.swap(false, Ordering::SeqCst);
            let stale: Vec<_> = (0..self.paths.len()).filter(is_stale).collect();
            if !stale.is_empty() || self.paths.len() < count {
                self.watch_paths(&stale);
            }
            let has_new_directories =
                |watched: &WatchedPath| watched.subscriber.has_new_directories.swap(false, Ordering::SeqCst);
            if self.paths.iter().filter(|watched| has_new_directories(watched)).count() > 0 || self.paths.len() < count
            {
                self.watch_listener_directories();
            }
        }
    }

    /// Sleeps until there is work, and returns the new subscribers. `None` ends the thread.
    fn wait_for_work(&self) -> Option<Vec<Arc<Subscriber>>> {
        let next_poll_at = self.paths.iter().map(|watched| watched.next_poll_at).min();
        let mut state = self.registry.state.lock();
        if !state.has_work && state.new_subscribers.is_empty() {
            let Some(next_poll_at) = next_poll_at else {
                state.has_worker = false;
                return None;
            };
            self.registry.work_arrived.wait_until(&mut state, next_poll_at);
        }
        state.has_work = false;
        Some(std::mem::take(&mut state.new_subscribers))
    }

    fn poll_paths(&mut self, now: Instant) {
        for watched in self.paths.iter_mut().filter(|watched| watched.next_poll_at <= now) {
            let subscriber = &watched.subscriber;
            watched.next_poll_at = get_next_poll_time(self.epoch, subscriber.poll_interval, now);
            if let Some(listener) = &subscriber.listener {
                listener.poll_paths();
            }
            let stat = FileStat::from_path(&subscriber.path);
            let previous_stat = std::mem::replace(&mut watched.stat, stat);
            if stat.map(|stat| stat.id) != previous_stat.map(|stat| stat.id) {
                subscriber.is_stale.store(true, Ordering::SeqCst);
            } else if stat != previous_stat {
                subscriber.notify_change();
            }
        }
    }

    /// Watches what the `stale` paths resolve to now, then notifies their subscribers to cover the gap.
    fn watch_paths(&mut self, stale: &[usize]) {
        self.resolve_chains(stale);
        for _ in 0..MAX_WATCH_ATTEMPTS {
            self.publish_subscribers();
            let chains: Vec<_> = stale.iter().map(|&index| &self.paths[index].chain).collect();
            let all_found = self.backend.watch_chains(&chains);
            // A change before its directory was watched sent no event.
            if !self.resolve_chains(stale) && all_found {
                break;
            }
        }
        for &index in stale {
            let watched = &mut self.paths[index];
            watched.stat = FileStat::from_path(&watched.subscriber.path);
            watched.subscriber.notify_change();
        }
        self.backend.retain_chains(&self.paths.iter().map(|watched| &watched.chain).collect::<Vec<_>>());
    }

    fn watch_listener_directories(&mut self) {
        let listeners = self.paths.iter().filter_map(|watched| watched.subscriber.listener.as_ref());
        let requests: Vec<_> = listeners.map(|listener| (listener, listener.take_directories())).collect();
        let mut by_directory: HashMap<PathBuf, Vec<_>> = HashMap::new();
        for (listener, directories) in &requests {
            for directory in &directories.all {
                by_directory.entry(directory.clone()).or_default().push(Arc::clone(listener));
            }
        }
        let _previous = std::mem::replace(&mut self.registry.state.lock().listeners_by_directory, by_directory);
        // Unwatch first, because a renamed directory's old name and its new one are a single watch to the OS.
        let requested_directories = requests.iter().flat_map(|(_, directories)| &directories.all);
        self.backend.retain_contents(&requested_directories.map(PathBuf::as_path).collect());
        for (listener, directories) in requests.iter().filter(|(_, directories)| !directories.new.is_empty()) {
            self.backend.watch_contents(&directories.new);
            listener.handle_event(FsEvent::WatchStarted(&directories.new));
        }
    }

    /// Returns whether any chain has changed.
    fn resolve_chains(&mut self, stale: &[usize]) -> bool {
        let mut has_changed = false;
        for &index in stale {
            let watched = &mut self.paths[index];
            let chain = SymlinkChain::resolve(&watched.subscriber.path);
            has_changed |= chain != watched.chain;
            watched.chain = chain;
        }
        has_changed
    }

    fn publish_subscribers(&self) {
        let mut subscribers_by_path: HashMap<PathBuf, Vec<_>> = HashMap::new();
        for WatchedPath { subscriber, chain, .. } in &self.paths {
            // An event names a directory when the directory itself is moved or removed.
            for path in chain.entries.iter().map(PathBuf::as_path).chain(chain.iter_directories()) {
                subscribers_by_path.entry(Path::to_owned(path)).or_default().push(Arc::clone(subscriber));
            }
        }
        // Dropped outside the lock, since it may hold the last reference to a callback.
        let _previous = std::mem::replace(&mut self.registry.state.lock().subscribers_by_path, subscribers_by_path);
    }
}

fn get_next_poll_time(epoch: Instant, period: Duration, now: Instant) -> Instant {
    let period = period.clamp(MIN_POLL_INTERVAL, MAX_POLL_INTERVAL);
    now + period - Duration::from_nanos_u128((now - epoch).as_nanos() % period.as_nanos())
}
