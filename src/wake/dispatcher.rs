//! Applies changes to the loaded sessions' mailboxes, and performs the resulting wakes, timers and store writes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use parking_lot::Mutex;
use rusqlite::Result;

use super::archive::Archive;
use super::delivery::{Delivery, DeliveryOutcome, Urgency, create_transient_notice};
use super::mailbox::{Mailbox, WakeDecision};
use super::repository::{self, SessionRow};
use super::session_loader::SessionLoader;
use super::state::{LoadedSession, OutboxState, SharedSource};
use crate::common::task::spawn_and_wait;
use crate::common::time::UnixMillis;
use crate::host::{Agents, Host, MessageId, SessionId, WakeResult};
use crate::store::{PendingQuery, Save, Store, Writer};

/// The model sees this text only if the step hook has nothing to replace it with.
const PLACEHOLDER_TEXT: &str = "[watch] A watch or wait has pending output; read any lines with job_output.";
/// How long a step waits for its messages to be committed or spooled.
pub(crate) const STORE_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Dispatcher {
    pub host: Host,
    pub store: Store,
    /// Change a session only through [`Self::update_session`].
    pub state: Mutex<OutboxState>,
    pub loader: Arc<SessionLoader>,
    pub archive: Arc<Archive>,
}

impl Dispatcher {
    /// Applies `update`, then wakes the agent or sets a timer as needed. None if the session is not loaded.
    pub(super) fn update_session<T>(
        self: &Arc<Self>,
        id: &SessionId,
        update: impl FnOnce(&mut LoadedSession) -> T,
    ) -> Option<T> {
        let mut state = self.state.lock();
        let (budget, is_stopping) = (state.policy.budget, state.is_closing || state.is_draining);
        let session = state.sessions.get_mut(id)?;
        let result = update(session);
        let now = Instant::now();
        let decision = if is_stopping { WakeDecision::Idle } else { session.mailbox.decide_wake(budget, now) };
        self.apply_decision(id, session, decision);
        if session.mailbox.is_holding_wake() {
            self.archive.report_hold(id);
        }
        self.save_session(id, session);
        session.activity.send_replace(session.mailbox.get_activity());
        Some(result)
    }

    pub(super) fn update_mailbox<T>(
        self: &Arc<Self>,
        id: &SessionId,
        update: impl FnOnce(&mut Mailbox<SharedSource>) -> T,
    ) -> Option<T> {
        self.update_session(id, |session| update(&mut session.mailbox))
    }

    pub(super) fn request_load(&self, id: &SessionId) {
        let state = self.state.lock();
        if state.is_web_host() && !state.sessions.contains_key(id) {
            self.loader.start_loading(id);
        }
    }

    /// Holds the messages of the sessions in `ids`, and releases those of the sessions that are no longer in it.
    pub(super) fn replace_archived_sessions(self: &Arc<Self>, ids: &[SessionId]) {
        let (now, stored_ids) = (UnixMillis::now(), ids.to_vec());
        self.store
            .save([Save::replace("archive", move |db| repository::replace_archived_sessions(db, &stored_ids, now))]);
        let unarchived = self.archive.replace_sessions(ids, now);
        for id in ids {
            self.update_mailbox(id, |mailbox| mailbox.is_archived = true);
        }
        for (id, archived_at) in unarchived {
            // A sender marks its output again if that is more recent than `archived_at` and not yet overdue.
            let is_overdue = self.state.lock().is_overdue(&id, archived_at);
            self.update_session(&id, |session| {
                session.mailbox.is_archived = false;
                // Archiving cancels a running turn as the Stop button does, which starts a cooldown.
                session.mailbox.reset_retries();
                if is_overdue && session.mailbox.make_passive() {
                    session.request_digest();
                }
            });
        }
    }

    pub(super) fn enqueue_with(
        self: &Arc<Self>,
        id: &SessionId,
        delivery: Delivery,
        persist: impl FnOnce(&dyn Writer) -> Result<()> + Send + 'static,
    ) -> PendingQuery<()> {
        self.enqueue(id, delivery, Some(Save::append(persist)))
    }

    /// Stores `delivery` in one transaction with `sender_state`.
    pub(super) fn enqueue(
        self: &Arc<Self>,
        id: &SessionId,
        delivery: Delivery,
        sender_state: impl IntoIterator<Item = Save>,
    ) -> PendingQuery<()> {
        let (key, owner, copy, now) =
            (format!("delivery {}", delivery.id), id.clone(), delivery.clone(), UnixMillis::now());
        let insert = Save::insert(key, move |db| repository::insert_delivery(db, &owner, &copy, now));
        let query = self.store.save(std::iter::once(insert).chain(sender_state));
        self.enqueue_stored(id, delivery);
        query
    }

    pub(super) fn enqueue_stored(self: &Arc<Self>, id: &SessionId, delivery: Delivery) {
        let can_wake = delivery.can_wake();
        if self.update_mailbox(id, |mailbox| mailbox.add_delivery(delivery)).is_none() && can_wake {
            self.request_load(id);
        }
    }

    pub(super) fn defer_if_overdue(
        self: &Arc<Self>,
        id: &SessionId,
        delivery: Delivery,
        due_at: UnixMillis,
    ) -> Delivery {
        if !delivery.can_wake() || !self.state.lock().is_overdue(id, due_at) {
            return delivery;
        }
        self.update_session(id, LoadedSession::request_digest);
        Delivery { urgency: Urgency::Passive, ..delivery }
    }

    /// Renders with `state` unlocked, because a source calls the outbox while it holds its own lock.
    pub(super) async fn render_sources(
        self: &Arc<Self>,
        id: &SessionId,
        take: impl FnOnce(&mut Mailbox<SharedSource>) -> Vec<SharedSource>,
    ) {
        let sources = self.update_mailbox(id, take).into_iter().flatten();
        let task = join_all(sources.map(|source| source.render_message()));
        // After the timeout the task still enqueues its messages, which cause a separate wake.
        spawn_and_wait(task, STORE_TIMEOUT, "render the pending messages").await;
    }

    /// Renders every pending source, then empties the mailbox.
    pub(super) async fn take_all_deliveries(self: &Arc<Self>, id: &SessionId) -> Vec<Delivery> {
        self.render_sources(id, Mailbox::take_all_sources).await;
        self.update_mailbox(id, |mailbox| mailbox.remove_deliveries(|_| true)).unwrap_or_default()
    }

    /// Drops every pending message, and records `outcome` as the reason.
    pub(super) async fn discard_pending(self: Arc<Self>, id: SessionId, outcome: DeliveryOutcome) {
        let deliveries = self.take_all_deliveries(&id).await;
        self.finalize_deliveries(deliveries.into_iter().map(|delivery| delivery.id).collect(), outcome);
        self.update_mailbox(&id, Mailbox::reset_retries);
    }

    pub(super) fn finalize_deliveries(&self, ids: Vec<MessageId>, outcome: DeliveryOutcome) {
        tracing::debug!(?ids, ?outcome, "deliveries finalized");
        let now = UnixMillis::now();
        self.store.save(ids.into_iter().map(|id| {
            Save::finalize(format!("delivery {id}"), move |db| repository::finalize_deliveries(db, &[id], outcome, now))
        }));
    }

    fn save_session(&self, id: &SessionId, session: &mut LoadedSession) {
        let Mailbox { bucket, has_open_wake, ref throttle, .. } = session.mailbox;
        let current = (bucket.credits_spent, has_open_wake, throttle.daily_count.map(|day| day.wake_count));
        if std::mem::replace(&mut session.last_saved, current) != current {
            let row = SessionRow {
                credits_spent: bucket.credits_spent,
                refilling_since: UnixMillis::from_instant(bucket.refilling_since),
                has_open_wake,
                active_at: UnixMillis::now(),
                daily_count: throttle.daily_count.map(|day| (UnixMillis::from_instant(day.started_at), day.wake_count)),
            };
            let id = id.clone();
            self.store.save([Save::replace(format!("session {id}"), move |db| repository::save_session(db, &id, row))]);
        }
    }

    fn apply_decision(self: &Arc<Self>, id: &SessionId, session: &mut LoadedSession, decision: WakeDecision) {
        if session.recheck_timer.as_ref().is_some_and(|(time, _)| decision == WakeDecision::RecheckAt(*time)) {
            return;
        }
        if let Some((_, timer)) = session.recheck_timer.take() {
            timer.abort();
        }
        let (dispatcher, id) = (self.clone(), id.clone());
        match decision {
            WakeDecision::Idle => {}
            WakeDecision::RecheckAt(time) => {
                let timer = tokio::spawn(async move {
                    tokio::time::sleep_until(time.into()).await;
                    dispatcher.update_session(&id, |_| ());
                });
                session.recheck_timer = Some((time, timer.abort_handle()));
            }
            WakeDecision::Wake => {
                let response = self.host.wake_agent(id.clone(), create_transient_notice(PLACEHOLDER_TEXT.into()));
                tokio::spawn(async move {
                    let result = response.await.ok();
                    tracing::debug!(session = %id, ?result, "wake sent");
                    if result != Some(WakeResult::Opened) {
                        dispatcher.update_mailbox(&id, |mailbox| mailbox.handle_failed_wake(Instant::now()));
                    }
                });
            }
        }
    }
}
