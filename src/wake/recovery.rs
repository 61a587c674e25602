//! Restores a session's stored state when the host loads it, and limits how many sessions catch up concurrently.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use rusqlite::Connection;
use tokio::sync::{Semaphore, watch};
use tokio::time::sleep;

use super::continuation::{Interruption, continue_turn};
use super::delivery::DeliveryOutcome;
use super::dispatcher::Dispatcher;
use super::mailbox::Mailbox;
use super::repository::{self, SessionRow};
use super::state::LoadedSession;
use super::throttle::{DAY, DailyCount};
use super::token_bucket::TokenBucket;
use crate::common::task::spawn_and_wait;
use crate::common::time::UnixMillis;
use crate::host::{Agents, SessionId};

/// How long a step waits for the session's stored messages and watches.
const STEP_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a wake waits for them, so that one turn receives them all.
const WAKE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_CONCURRENT_CATCH_UPS: usize = 2;
/// A catch-up turn that runs longer than this releases its permit.
const CATCH_UP_TIMEOUT: Duration = Duration::from_mins(2);

#[derive(Clone)]
pub(super) struct SessionRecovery {
    dispatcher: Arc<Dispatcher>,
    catch_up_permits: Arc<Semaphore>,
}

impl SessionRecovery {
    pub(super) fn new(dispatcher: Arc<Dispatcher>) -> Self {
        Self { dispatcher, catch_up_permits: Arc::new(Semaphore::new(MAX_CONCURRENT_CATCH_UPS)) }
    }

    pub(super) fn restore_session(self, id: SessionId, is_busy: bool, restore_features: BoxFuture<'static, ()>) {
        let ((barrier_sender, barrier), now) = (watch::channel(()), Instant::now());
        let mailbox = Mailbox::new(is_busy, now);
        let mut session = LoadedSession {
            activity: watch::Sender::new(mailbox.get_activity()),
            mailbox,
            restore_barrier: (barrier, now + STEP_TIMEOUT),
            deferred_tasks: Vec::new(),
            catch_up_permit: None,
            last_saved: Default::default(),
            recheck_timer: None,
        };
        session.mailbox.is_paused = true;
        session.mailbox.is_archived = self.dispatcher.archive.contains(&id);
        self.dispatcher.state.lock().sessions.insert(id.clone(), session);
        tokio::spawn(async move {
            let task = restore_state(self.dispatcher.clone(), id.clone(), restore_features);
            spawn_and_wait(task, WAKE_TIMEOUT, "restore a session").await;
            drop(barrier_sender);
            self.run_catch_up(&id).await;
        });
    }

    async fn run_catch_up(&self, id: &SessionId) {
        let needs_permit = self.dispatcher.update_mailbox(id, |mailbox| {
            // Interrupted sessions ran concurrently before the host stopped, so they need no permit.
            mailbox.is_paused = mailbox.needs_wake() && !mailbox.has_continuation();
            mailbox.is_paused
        });
        if needs_permit != Some(true) {
            return;
        }
        let permit = self.catch_up_permits.clone().acquire_owned().await.ok();
        self.dispatcher.update_session(id, |session| {
            session.mailbox.is_paused = false;
            session.catch_up_permit = permit;
        });
        // The agent stays idle if it has no credit, or if a user's turn received the messages in the meantime.
        let release_if_idle =
            |session: &mut LoadedSession| session.catch_up_permit.take_if(|_| session.mailbox.is_idle()).is_some();
        if self.dispatcher.update_session(id, release_if_idle) == Some(false) {
            sleep(CATCH_UP_TIMEOUT).await;
            self.dispatcher.update_session(id, |session| session.catch_up_permit = None);
        }
    }
}

async fn restore_state(dispatcher: Arc<Dispatcher>, id: SessionId, restore_features: BoxFuture<'static, ()>) {
    let owner = id.clone();
    let read_row = move |db: &Connection| repository::get_session(db, &owner);
    if let Ok(row) = dispatcher.store.read(read_row.clone()).await {
        return apply_row(dispatcher, id, row.unwrap_or_default(), restore_features).await;
    }
    // The session works without its stored state until the store can be read.
    restore_features.await;
    tokio::spawn(async move {
        let row = dispatcher.store.retry_query(move |store| store.read(read_row.clone())).await;
        apply_row(dispatcher, id, row.flatten().unwrap_or_default(), Box::pin(async {})).await;
    });
}

async fn apply_row(
    dispatcher: Arc<Dispatcher>,
    id: SessionId,
    row: SessionRow,
    restore_features: BoxFuture<'static, ()>,
) {
    let now = Instant::now();
    let to_instant = |time| now.checked_sub(UnixMillis::now().duration_since(time)).unwrap_or(now);
    let day = row.daily_count.filter(|(started_at, _)| UnixMillis::now().duration_since(*started_at) < DAY);
    dispatcher.update_session(&id, |LoadedSession { mailbox, last_saved, .. }| {
        mailbox.bucket =
            TokenBucket { credits_spent: row.credits_spent, refilling_since: to_instant(row.refilling_since) };
        mailbox.throttle.daily_count = day.map(|(started_at, wake_count)| DailyCount {
            started_at: to_instant(started_at),
            wake_count,
            last_wake_at: to_instant(row.active_at),
        });
        mailbox.has_open_wake |= row.has_open_wake;
        *last_saved = (row.credits_spent, row.has_open_wake, day.map(|(_, wake_count)| wake_count));
    });
    enqueue_undelivered(&dispatcher, &id).await;
    restore_features.await;
    let interruption = Interruption::OpenWake { active_at: row.active_at };
    if row.has_open_wake && continue_turn(&dispatcher, &id, interruption, |_| Ok(())).await.is_ok() {
        dispatcher.update_mailbox(&id, |mailbox| mailbox.has_open_wake &= !mailbox.is_idle());
    }
}

/// Enqueues the session's stored pending messages, except those in its log, which are recorded as delivered.
pub(super) async fn enqueue_undelivered(dispatcher: &Arc<Dispatcher>, id: &SessionId) {
    let owner = id.clone();
    let mut pending = dispatcher.store.read(move |db| repository::list_pending(db, &owner)).await.unwrap_or_default();
    let updated =
        dispatcher.update_mailbox(id, |mailbox| pending.retain(|(delivery, _)| !mailbox.is_known(&delivery.id)));
    if updated.is_none() || pending.is_empty() {
        return;
    }
    let ids = pending.iter().map(|(delivery, _)| delivery.id.clone()).collect();
    let Ok(logged) = dispatcher.host.find_logged_messages(id.clone(), ids).await else { return };
    for (delivery, created_at) in pending.into_iter().filter(|(delivery, _)| !logged.contains(&delivery.id)) {
        dispatcher.enqueue_stored(id, dispatcher.defer_if_overdue(id, delivery, created_at));
    }
    if !logged.is_empty() && dispatcher.host.flush_session(id.clone()).await.is_ok() {
        dispatcher.finalize_deliveries(logged, DeliveryOutcome::Delivered);
    }
}
