//! Records when this host listens, and the other causes of a gap: a store that refuses events, and a machine that sleeps.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rusqlite::{Connection, Result};
use tokio::sync::watch;

use super::detection::ListenerReport;
use super::listener::{Listener, ListenerKind, ListenerSet, StopCause};
use super::notice::Gap;
use super::notifier::GapNotifier;
use super::queue::queue_gap;
use crate::common::diagnostics::LogError;
use crate::common::task::spawn_and_wait;
use crate::common::time::UnixMillis;
use crate::events::ingress::listener_lock::{is_address_locked, remove_lock_file};
use crate::events::repository::gaps;
use crate::store::{Save, Store};
use crate::wake::{Outbox, STORE_TIMEOUT};

const HEARTBEAT_INTERVAL: Duration = Duration::from_mins(1);
/// A smaller step of the wall clock is a correction, and not a sleep.
const MIN_SLEEP_DURATION: Duration = Duration::from_secs(10);
/// How long a session that loads during the boot waits for the first report.
const BOOT_TIMEOUT: Duration = Duration::from_secs(2);
const WEB_USE_SAVE_INTERVAL: Duration = Duration::from_hours(1);

#[derive(Clone)]
enum Change {
    Stop { listeners: Vec<Listener>, cause: StopCause, time: UnixMillis },
    Report(ListenerReport),
    Sleep { from: UnixMillis, to: UnixMillis },
}

struct TrackerState {
    listeners: ListenerSet,
    /// In order. The first stays here until it is committed.
    changes: VecDeque<Change>,
    clock_checked_at: (UnixMillis, Instant),
    web_use_saved_at: Option<Instant>,
}

pub(crate) struct GapTracker {
    store: Store,
    state_directory: PathBuf,
    pub notifier: Arc<GapNotifier>,
    started_at: UnixMillis,
    state: Mutex<TrackerState>,
    /// Whether a task is writing `changes`.
    is_writing: watch::Sender<bool>,
    /// From the host's readiness until the first change is in the store's queue.
    is_booting: watch::Sender<bool>,
    is_rejection_saved: AtomicBool,
}

impl GapTracker {
    pub(crate) fn new(store: Store, outbox: Arc<Outbox>, state_directory: PathBuf) -> Arc<Self> {
        let (notifier, started_at) = (GapNotifier::new(store.clone(), outbox), UnixMillis::now());
        let (listeners, changes, web_use_saved_at) = Default::default();
        let clock_checked_at = (started_at, Instant::now());
        let state = Mutex::new(TrackerState { listeners, changes, clock_checked_at, web_use_saved_at });
        let (is_writing, is_booting, is_rejection_saved) = Default::default();
        Arc::new(Self {
            store,
            state_directory,
            notifier,
            started_at,
            state,
            is_writing,
            is_booting,
            is_rejection_saved,
        })
    }

    /// Call it when the host is ready, before the ingress starts.
    pub(crate) fn start_heartbeat(self: Arc<Self>) {
        self.is_booting.send_replace(true);
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(HEARTBEAT_INTERVAL).await;
                self.detect_sleep().await;
                self.push_heartbeat(&mut self.state.lock());
            }
        });
    }

    /// Passes the notices to the outbox, so that a session that has just loaded gets its notice in its first request.
    pub(crate) async fn restore_notices(&self) {
        let mut is_booting = self.is_booting.subscribe();
        let boot = async { is_booting.wait_for(|is_booting| !is_booting).await.is_ok() };
        tokio::time::timeout(BOOT_TIMEOUT, boot).await.log_error("wait for the ingress");
        self.notifier.poll_notices().await;
    }

    pub(crate) fn record_listeners(self: &Arc<Self>, listeners: ListenerSet) {
        let (mut state, time) = (self.state.lock(), UnixMillis::now());
        // An empty set is reported even if it is no change, because it may follow a boot or a stop.
        if state.listeners == listeners && listeners != ListenerSet::default() {
            return;
        }
        let is_served = |old: &Listener| listeners.served.iter().any(|listener| listener.address == old.address);
        let (previous, stopped): (Vec<_>, Vec<_>) = state.listeners.served.iter().cloned().partition(is_served);
        if !stopped.is_empty() {
            self.push_change(&mut state, Change::Stop { listeners: stopped, cause: StopCause::Reconfigured, time });
        }
        state.listeners = listeners.clone();
        let host_started_at = self.started_at;
        let report = ListenerReport { previous, current: listeners, has_changed: true, time, host_started_at };
        self.push_change(&mut state, Change::Report(report));
    }

    /// Records that the listener of `kind`, or each one if it is `None`, stopped at `time`.
    pub(crate) fn record_stop(self: &Arc<Self>, kind: Option<ListenerKind>, cause: StopCause, time: UnixMillis) {
        let mut state = self.state.lock();
        let has_stopped = |listener: &mut Listener| kind.is_none_or(|kind| listener.kind == kind);
        let listeners: Vec<_> = state.listeners.served.extract_if(.., has_stopped).collect();
        if !listeners.is_empty() {
            self.push_change(&mut state, Change::Stop { listeners, cause, time });
        }
    }

    /// Records that a sender uses the host's web server.
    pub(crate) fn record_web_request(&self) {
        let saved_at = &mut self.state.lock().web_use_saved_at;
        if saved_at.is_none_or(|time| time.elapsed() > WEB_USE_SAVE_INTERVAL) {
            *saved_at = Some(Instant::now());
            self.store.save([Save::replace("web use", |db| gaps::set_web_use_time(db, UnixMillis::now()))]);
        }
    }

    /// Records that a request was refused because the store failed. The gap ends with the next write that succeeds.
    pub(crate) fn record_store_rejection(self: &Arc<Self>) {
        if !self.is_rejection_saved.swap(true, Ordering::Relaxed) {
            let now = UnixMillis::now();
            self.store.save([Save::insert("refusal".into(), move |db| gaps::insert_rejection_time(db, now))]);
            self.push_heartbeat(&mut self.state.lock());
        }
    }

    /// Queues a gap if the machine has slept since the last call. Call it before timing out waits.
    pub(crate) async fn detect_sleep(self: &Arc<Self>) {
        {
            let (mut state, to) = (self.state.lock(), UnixMillis::now());
            let (from, instant) = std::mem::replace(&mut state.clock_checked_at, (to, Instant::now()));
            if state.listeners.served.is_empty() || !has_slept(to.duration_since(from), instant.elapsed()) {
                return;
            }
            self.push_change(&mut state, Change::Sleep { from, to });
        }
        self.flush_changes().await;
    }

    /// Resolves when the recorded changes are stored, or after a timeout.
    pub(crate) async fn flush_changes(&self) {
        let mut is_writing = self.is_writing.subscribe();
        let flush = async move { is_writing.wait_for(|is_writing| !is_writing).await.is_ok() };
        spawn_and_wait(flush, STORE_TIMEOUT, "store the listeners").await;
    }

    fn push_heartbeat(self: &Arc<Self>, state: &mut TrackerState) {
        // Each report in the queue serves as one, except the first, which may be running.
        if state.changes.len() < 2 {
            let (current, time, host_started_at) = (state.listeners.clone(), UnixMillis::now(), self.started_at);
            let report =
                ListenerReport { previous: current.served.clone(), current, has_changed: false, time, host_started_at };
            self.push_change(state, Change::Report(report));
        }
    }

    fn push_change(self: &Arc<Self>, state: &mut TrackerState, change: Change) {
        state.changes.push_back(change);
        if !self.is_writing.send_replace(true) {
            tokio::spawn(self.clone().write_changes());
        }
    }

    async fn write_changes(self: Arc<Self>) {
        while let Some(change) = self.get_next_change() {
            let submit_write = |store: &Store| {
                let (tracker, change) = (self.clone(), change.clone());
                let query = store.write(move |db| tracker.apply_change(db, change));
                self.is_booting.send_replace(false);
                query
            };
            self.store.retry_query(submit_write).await;
            self.state.lock().changes.pop_front();
            self.notifier.poll_notices().await;
        }
    }

    fn get_next_change(&self) -> Option<Change> {
        let state = self.state.lock();
        self.is_writing.send_replace(!state.changes.is_empty());
        state.changes.front().cloned()
    }

    /// Runs on the store's thread.
    fn apply_change(&self, db: &Connection, change: Change) -> Result<()> {
        let (directory, now) = (&self.state_directory, UnixMillis::now());
        match change {
            Change::Stop { listeners, cause, time } => {
                listeners.iter().try_for_each(|listener| gaps::save_listener(db, listener, cause, time))
            }
            Change::Report(report) => {
                self.is_rejection_saved.store(false, Ordering::Relaxed);
                let removed = report.apply(db, |address| is_address_locked(directory, address), now)?;
                removed.iter().for_each(|address| remove_lock_file(directory, address));
                Ok(())
            }
            Change::Sleep { from, to } => {
                let cause = "The machine was asleep, or its clock was set forward.".into();
                queue_gap(db, &Gap { is_approximate: true, ..Gap::new(from, to, cause, now) })
            }
        }
    }
}

/// The monotonic clock stops during a sleep, except on Windows, where only the late heartbeat shows it.
pub(super) fn has_slept(wall_time: Duration, monotonic_time: Duration) -> bool {
    wall_time > monotonic_time.min(HEARTBEAT_INTERVAL + STORE_TIMEOUT) + MIN_SLEEP_DURATION
}
