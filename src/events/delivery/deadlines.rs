//! Times out waits, and polls for the queue entries that other processes added.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until, timeout};

use super::dispatcher::Dispatcher;
use super::owner_notifier::OwnerNotifier;
use crate::common::time::UnixMillis;
use crate::events::config::EventsConfig;
use crate::events::gap::tracker::GapTracker;
use crate::events::matching::timeouts::expire_waits;
use crate::events::pull::hold::{HOLD_CHECK_INTERVAL, TimeoutHold};
use crate::events::repository::queue::{self, QueueBacklog};
use crate::events::repository::{gaps, owned_waits, waits};
use crate::feature::ConfigCell;
use crate::host::SessionId;
use crate::store::{Store, StoreError};
use crate::wake::Outbox;

/// Applies while no wait is active, because no entry can be queued until one is registered.
const IDLE_POLL_INTERVAL: Duration = Duration::from_secs(30);
const CLOCK_ROLLBACK_TOLERANCE: Duration = Duration::from_mins(1);

/// The result of [`waits::get_next_deadline`], and the backlogs.
type PollResult = (Option<Option<UnixMillis>>, Vec<QueueBacklog>);

pub(crate) struct DeadlineScheduler {
    store: Store,
    outbox: Arc<Outbox>,
    poll_requested: Notify,
    /// Set once the waits that timed out while no host was running have been expired.
    is_downtime_expired: AtomicBool,
    pub hold: Arc<TimeoutHold>,
}

impl DeadlineScheduler {
    pub(crate) fn new(store: Store, outbox: Arc<Outbox>) -> Self {
        Self {
            store,
            outbox,
            poll_requested: Notify::new(),
            is_downtime_expired: AtomicBool::new(false),
            hold: Arc::default(),
        }
    }

    /// Call this when there may be a new deadline, a first wait or a newly loaded or unarchived session.
    pub(crate) fn request_poll(&self) {
        self.poll_requested.notify_one();
    }

    pub(crate) async fn run_poll_loop(
        self: Arc<Self>,
        dispatcher: Arc<Dispatcher>,
        owners: Arc<OwnerNotifier>,
        tracker: Arc<GapTracker>,
        config: ConfigCell<EventsConfig>,
    ) {
        let mut polled_at = UnixMillis::now();
        loop {
            let previous = std::mem::replace(&mut polled_at, UnixMillis::now());
            if previous > polled_at {
                tokio::spawn(self.clone().handle_clock_rollback(previous));
            }
            let interval = Duration::from_millis(config.get().unwrap_or_default().dispatch_poll_interval_ms);
            tracker.detect_sleep().await;
            let polled = self.poll_queues(None).await;
            polled.iter().flat_map(|(_, backlogs)| backlogs).for_each(|backlog| dispatcher.notify_session(backlog));
            // This read is the later one, so it has seen the end of the last active wait before the loop becomes idle.
            let read = self.store.read(|db| Ok((owned_waits::get_states(db)?, gaps::list_pending_notices(db)?)));
            if let Ok((states, notices)) = read.await {
                owners.apply_states(&states);
                tracker.notifier.notify_sessions(&notices);
            }
            let is_deliverable = |QueueBacklog { session, .. }: &QueueBacklog| {
                dispatcher.is_loaded(session) && !self.outbox.is_archived(session)
            };
            let delay = match polled {
                Ok((Some(Some(deadline)), _)) => deadline.duration_since(UnixMillis::now()).min(interval),
                Ok((None, backlogs)) if !backlogs.iter().any(is_deliverable) => interval.max(IDLE_POLL_INTERVAL),
                Ok(_) => interval,
                Err(_) => interval.max(Duration::from_secs(1)),
            };
            let _requested_or_due = timeout(delay, self.poll_requested.notified()).await;
        }
    }

    /// Expires the waits that are due, then reads the backlog of `session`, or of every session if it is `None`.
    pub(crate) async fn poll_queues(&self, session: Option<SessionId>) -> Result<PollResult, StoreError> {
        // Only once: later, a deadline before the boot time means that the clock was rolled back.
        if !self.is_downtime_expired.load(Ordering::Relaxed) && self.expire_downtime_waits().await? {
            self.is_downtime_expired.store(true, Ordering::Relaxed);
        }
        let read_queues = |session: Option<SessionId>| {
            self.store.read(move |db| Ok((waits::get_next_deadline(db)?, queue::list_backlogs(db, session.as_ref())?)))
        };
        let polled = read_queues(session.clone()).await?;
        if polled.0.flatten().is_none_or(|deadline| deadline > UnixMillis::now()) {
            return Ok(polled);
        }
        let hold = self.hold.clone();
        if self.store.write(move |db| expire_waits(db, UnixMillis::now(), None, &hold)).await? == 0 {
            // Each due timeout is held, or another caller has just expired it.
            let (_, backlogs) = read_queues(session).await?;
            return Ok((Some(Some(UnixMillis::now() + HOLD_CHECK_INTERVAL)), backlogs));
        }
        read_queues(session).await
    }

    /// Returns false if a timeout is held.
    async fn expire_downtime_waits(&self) -> Result<bool, StoreError> {
        let Some((down_since, booted_at)) = self.outbox.get_downtime().await else { return Ok(true) };
        let cutoff = booted_at.min(UnixMillis::now());
        while self.store.read(waits::get_next_deadline).await?.flatten().is_some_and(|deadline| deadline <= cutoff) {
            let hold = self.hold.clone();
            if self.store.write(move |db| expire_waits(db, cutoff, Some(down_since), &hold)).await? == 0 {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Expires each wait when it would have been due on the clock that read `previous`. The stored deadline is unchanged
    /// until then, in case the clock is corrected.
    async fn handle_clock_rollback(self: Arc<Self>, previous: UnixMillis) {
        let (now, start) = (UnixMillis::now(), Instant::now());
        // Waits created since the last poll may already use the new clock.
        let deadlines = self.store.read(move |db| waits::list_deadlines(db, now - CLOCK_ROLLBACK_TOLERANCE, now)).await;
        for (seq, deadline) in deadlines.unwrap_or_default() {
            sleep_until(start + deadline.duration_since(previous)).await;
            self.store
                .retry_query(|store| store.write(move |db| waits::cap_deadline(db, seq, UnixMillis::now())))
                .await;
            self.request_poll();
        }
    }
}
