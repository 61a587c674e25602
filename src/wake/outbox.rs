//! The interface that the features and the engine use.

use std::sync::Arc;
use std::time::Instant;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use rusqlite::Result;
use tokio::sync::watch;

use super::archive::Archive;
use super::continuation::{self, Interruption};
use super::delivery::{Delivery, DeliveryOutcome, Urgency, has_plugin_prefix};
use super::dispatcher::Dispatcher;
use super::mailbox::Activity;
use super::maintenance::Maintenance;
use super::recovery::SessionRecovery;
use super::repository::{self, SessionReferences};
use super::session_loader::SessionLoader;
use super::state::{JournalWriter, SharedSource, WakePolicy};
use super::step;
use super::view::{self, CreditView};
use crate::common::time::UnixMillis;
use crate::host::{Agents, App, Host, HostEvent, MessageId, SenderId, SessionId, Step, StepChange, TurnEnd};
use crate::store::{PendingQuery, Save, Store, Writer};

const RETRY_TEXT: &str = "[watch] Your last turn failed before it finished. Act on the messages above now.";

pub(crate) struct Outbox {
    dispatcher: Arc<Dispatcher>,
    recovery: SessionRecovery,
    maintenance: Arc<Maintenance>,
}

impl Outbox {
    pub(crate) fn new(host: Host, store: Store) -> Arc<Self> {
        let archive = Arc::new(Archive::new(host.clone()));
        let loader = SessionLoader::new(host.clone(), store.clone(), archive.clone());
        let dispatcher = Arc::new(Dispatcher { host, store, state: Mutex::default(), loader, archive });
        Arc::new(Self { recovery: SessionRecovery::new(dispatcher.clone()), dispatcher, maintenance: Arc::default() })
    }

    pub(crate) fn set_policy(&self, policy: WakePolicy) {
        self.dispatcher.state.lock().policy = policy;
        self.recheck_sessions();
    }

    /// While `is_draining` is true, no new turn makes a model request.
    pub(crate) fn set_draining(&self, is_draining: bool) {
        self.dispatcher.state.lock().is_draining = is_draining;
        self.recheck_sessions();
    }

    /// No user prompts `session`, so its messages are never overdue.
    pub(crate) fn register_daemon_session(&self, session: SessionId, journal: JournalWriter) {
        self.dispatcher.state.lock().daemon_sessions.insert(session, journal);
    }

    pub(crate) fn has_daemon_session(&self) -> bool {
        !self.dispatcher.state.lock().daemon_sessions.is_empty()
    }

    /// Excludes the sessions that `query` returns from pruning. Call it before the host is ready.
    pub(crate) fn register_session_references(&self, query: SessionReferences) {
        self.maintenance.session_references.lock().push(query);
    }

    /// None unless `session` is a daemon session.
    pub(crate) fn get_journal(&self, session: &SessionId) -> Option<JournalWriter> {
        self.dispatcher.state.lock().daemon_sessions.get(session).cloned()
    }

    /// From the previous host's last heartbeat (written every minute) to this boot. None at the first boot.
    pub(crate) async fn get_downtime(&self) -> Option<(UnixMillis, UnixMillis)> {
        self.maintenance.get_downtime(&self.dispatcher.store).await
    }

    /// Work that was due before this time is overdue: it is deferred until something else starts a turn.
    pub(crate) fn get_resume_cutoff(&self) -> UnixMillis {
        self.dispatcher.state.lock().get_resume_cutoff()
    }

    pub(crate) fn is_overdue(&self, session: &SessionId, due_at: UnixMillis) -> bool {
        self.dispatcher.state.lock().is_overdue(session, due_at)
    }

    /// Whether this host loads `session` after a boot without a client's request.
    pub(crate) fn is_auto_loaded(&self, session: &SessionId) -> bool {
        let state = self.dispatcher.state.lock();
        state.is_web_host() || state.daemon_sessions.contains_key(session)
    }

    /// Whether the user has archived `session`. Its messages are held, and it is not loaded, until it is restored.
    pub(crate) fn is_archived(&self, session: &SessionId) -> bool {
        self.dispatcher.archive.contains(session)
    }

    pub(crate) async fn wait_until_unarchived(&self, session: &SessionId) {
        self.dispatcher.archive.wait_until_unarchived(session).await;
    }

    /// Whether `session` has a pending continuation prompt.
    pub(crate) fn is_continuing(&self, session: &SessionId) -> bool {
        self.dispatcher.state.lock().is_continuing(session)
    }

    /// Whether the host exits when its agent ends a turn.
    pub(crate) fn is_headless_host(&self) -> bool {
        self.dispatcher.state.lock().app == Some(App::Headless)
    }

    /// Signals every change of the session's agent or messages, and closes when the session is disposed.
    pub(crate) fn subscribe_activity(&self, session: &SessionId) -> Option<watch::Receiver<Activity>> {
        self.dispatcher.state.lock().sessions.get(session).map(|session| session.activity.subscribe())
    }

    pub(crate) fn is_closing(&self) -> bool {
        self.dispatcher.state.lock().is_closing
    }

    /// Records that `sender` has output to render. Another call before it is rendered can only raise `urgency`.
    /// `is_duplicate`: the content equals the previous message from `sender`. If the agent called no tool after that
    /// message, the wake is delayed with exponential backoff (2 s to 1 h).
    pub(crate) fn mark_pending(
        &self,
        session: &SessionId,
        sender: SenderId,
        source: SharedSource,
        urgency: Urgency,
        is_duplicate: bool,
    ) {
        self.dispatcher.update_mailbox(session, |mailbox| mailbox.mark_pending(sender, source, urgency, is_duplicate));
    }

    /// Lets the pending output of `sender` wake the agent despite the duplicate backoff and the daily limit. It still
    /// needs a credit. The caller must bound how often it does this.
    pub(crate) fn exempt_from_throttle(&self, session: &SessionId, sender: &SenderId) {
        self.dispatcher.update_mailbox(session, |mailbox| mailbox.exempt_from_throttle(sender));
    }

    /// Reverts [`Self::mark_pending`]. Messages that are already rendered stay.
    pub(crate) fn clear_pending(&self, session: &SessionId, sender: &SenderId) {
        self.dispatcher.update_mailbox(session, |mailbox| mailbox.clear_pending(sender));
    }

    pub(crate) fn enqueue(&self, session: &SessionId, delivery: Delivery) -> PendingQuery<()> {
        self.dispatcher.enqueue(session, delivery, None)
    }

    /// Enqueues `delivery`, and stores it in one transaction with `sender_state`.
    pub(crate) fn enqueue_with(
        &self,
        session: &SessionId,
        delivery: Delivery,
        sender_state: impl IntoIterator<Item = Save>,
    ) -> PendingQuery<()> {
        self.dispatcher.enqueue(session, delivery, sender_state)
    }

    /// Enqueues a `delivery` that is already in the store.
    pub(crate) fn enqueue_stored(&self, session: &SessionId, delivery: Delivery) {
        self.dispatcher.enqueue_stored(session, delivery);
    }

    /// Drops every undelivered message of `sender`.
    pub(crate) fn withdraw_messages(&self, session: &SessionId, sender: &SenderId) {
        let removed = self.dispatcher.update_mailbox(session, |mailbox| {
            let removed = mailbox.remove_deliveries(|delivery| delivery.sender == *sender);
            mailbox.withdraw_messages(sender);
            removed
        });
        let ids = removed.into_iter().flatten().map(|delivery| delivery.id).collect();
        self.dispatcher.finalize_deliveries(ids, DeliveryOutcome::Withdrawn);
        // The store may have others, which were not loaded.
        let key = format!("withdrawal {session} {sender}");
        let (session, sender) = (session.clone(), sender.clone());
        self.dispatcher
            .store
            .save([Save::replace(key, move |db| repository::withdraw_deliveries(db, &session, &sender))]);
    }

    /// Runs `task` at the session's next step. Every message that is then pending joins it as one digest.
    pub(crate) fn defer_until_turn(&self, session: &SessionId, task: BoxFuture<'static, ()>) {
        self.dispatcher.update_session(session, |session| session.deferred_tasks.push(task));
    }

    /// Returns `delivery`, made passive and part of the next digest if `due_at` is overdue.
    pub(crate) fn defer_if_overdue(&self, session: &SessionId, delivery: Delivery, due_at: UnixMillis) -> Delivery {
        self.dispatcher.defer_if_overdue(session, delivery, due_at)
    }

    /// Prompts the agent to continue its last turn if that was interrupted, and stores the prompt in one transaction
    /// with `persist`. Returns whether a continuation is pending.
    pub(crate) async fn continue_after_crash(
        &self,
        session: &SessionId,
        persist: impl FnOnce(&dyn Writer) -> Result<()> + Send + 'static,
    ) -> bool {
        continuation::continue_turn(&self.dispatcher, session, Interruption::Crash, persist).await.unwrap_or(false)
    }

    /// Makes a web host load `session`. Other hosts leave that to their client.
    pub(crate) fn request_load(&self, session: &SessionId) {
        self.dispatcher.request_load(session);
    }

    /// Called when the host has loaded `session`. No wake is sent before `restore_features` ends or times out.
    pub(crate) fn restore_session(&self, session: SessionId, is_busy: bool, restore_features: BoxFuture<'static, ()>) {
        self.recovery.clone().restore_session(session, is_busy, restore_features);
    }

    /// `stored_work` lists the sessions that have stored work, with the time at which that was last active.
    pub(crate) fn list_credits(&self, stored_work: Vec<(SessionId, UnixMillis)>) -> Vec<CreditView> {
        view::list_credits(&self.dispatcher.state.lock(), &self.dispatcher.archive, stored_work)
    }

    /// Replaces any placeholder in `step` with the pending messages.
    pub(crate) async fn handle_step(&self, step: &Step) -> StepChange {
        if step.dequeued.iter().any(|message| message.kind == "user") {
            let (key, session) = (format!("prompt {}", step.session), step.session.clone());
            self.dispatcher.store.save([Save::replace(key, move |db| repository::mark_prompted(db, &session))]);
        }
        step::handle_step(&self.dispatcher, step).await
    }

    pub(crate) fn handle_event(&self, event: &HostEvent) {
        let dispatcher = &self.dispatcher;
        match event {
            HostEvent::Ready { app } => {
                dispatcher.state.lock().app = Some(*app);
                tokio::spawn(self.maintenance.clone().run(dispatcher.clone()));
            }
            HostEvent::Closing { .. } => {
                dispatcher.state.lock().is_closing = true;
                dispatcher.loader.close();
            }
            HostEvent::AgentDisposed { session } => drop(dispatcher.state.lock().sessions.remove(session)),
            HostEvent::ArchiveChanged { sessions } => dispatcher.replace_archived_sessions(sessions),
            HostEvent::AgentStatus { session, busy } => {
                dispatcher.update_session(session, |session| {
                    session.catch_up_permit.take_if(|_| !*busy);
                    session.mailbox.set_busy(*busy, Instant::now());
                });
            }
            HostEvent::ToolCalled { session, .. } => {
                dispatcher.update_mailbox(session, |mailbox| mailbox.throttle.handle_tool_call());
            }
            HostEvent::TurnSuspended { session } => {
                dispatcher.update_mailbox(session, |mailbox| {
                    mailbox.handle_turn_end(&TurnEnd::Completed, Instant::now());
                    mailbox.set_busy(false, Instant::now());
                });
            }
            HostEvent::TurnEnded { session, end } => self.handle_turn_end(session, end),
            HostEvent::MessageLogged { session, id } if has_plugin_prefix(id) => self.confirm_delivery(session, id),
            HostEvent::MessageDiscarded { session, id } if has_plugin_prefix(id) => self.handle_discard(session),
            _ => {}
        }
    }

    fn recheck_sessions(&self) {
        let sessions: Vec<_> = self.dispatcher.state.lock().sessions.keys().cloned().collect();
        for session in &sessions {
            self.dispatcher.update_session(session, |_| ());
        }
    }

    fn handle_turn_end(&self, session: &SessionId, end: &TurnEnd) {
        // The turn's messages are in the log and cannot be sent again, but the model did not act on them.
        let has_failed = matches!(end, TurnEnd::Failed { .. });
        if has_failed && self.dispatcher.update_mailbox(session, |mailbox| mailbox.has_open_wake) == Some(true) {
            self.enqueue(session, Delivery::new(RETRY_TEXT.into(), Urgency::Now));
        }
        self.dispatcher.update_mailbox(session, |mailbox| mailbox.handle_turn_end(end, Instant::now()));
    }

    fn confirm_delivery(&self, session: &SessionId, id: &MessageId) {
        let (dispatcher, ids) = (self.dispatcher.clone(), vec![id.clone()]);
        let removed = dispatcher.update_mailbox(session, |mailbox| mailbox.remove_deliveries(|other| other.id == *id));
        if removed.is_some_and(|removed| !removed.is_empty()) {
            let flush = dispatcher.host.flush_session(session.clone());
            // If the flush fails, the row stays pending and is compared with the log at the session's next load.
            tokio::spawn(async move {
                flush.await.map(|()| dispatcher.finalize_deliveries(ids, DeliveryOutcome::Delivered))
            });
        }
    }

    /// The placeholder was removed from the inbox. Only in the web UI can that be a user's dismissal, and not if
    /// archiving cleared the inbox.
    fn handle_discard(&self, session: &SessionId) {
        let is_dismissal = {
            let state = self.dispatcher.state.lock();
            state.is_web_host() && !state.is_closing && !self.is_archived(session)
        };
        let was_waking = self.dispatcher.update_mailbox(session, |mailbox| mailbox.handle_failed_wake(Instant::now()));
        if was_waking == Some(true) && is_dismissal {
            tokio::spawn(self.dispatcher.clone().discard_pending(session.clone(), DeliveryOutcome::Dismissed));
        }
    }
}
