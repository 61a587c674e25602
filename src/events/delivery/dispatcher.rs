//! Notifies the outbox of queue entries, and renders them when the outbox requests the message.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::render::{SENDER_KEY, render_queue};
use crate::common::time::UnixMillis;
use crate::events::config::EventsConfig;
use crate::events::repository::queue::{self, QueueBacklog, QueueStatus};
use crate::events::wait::UNASSIGNED_SESSION;
use crate::feature::ConfigCell;
use crate::host::SessionId;
use crate::store::{PendingQuery, Store};
use crate::wake::{Delivery, MessageSource, Outbox, Urgency};

pub(crate) struct Dispatcher {
    store: Store,
    outbox: Arc<Outbox>,
    config: ConfigCell<EventsConfig>,
    /// Holds the payloads that do not fit in a message, for the agent to read.
    pub payload_directory: PathBuf,
    /// The `seq` of the last entry that was seen in the queue of [`UNASSIGNED_SESSION`].
    pub unassigned_seq: watch::Sender<Option<i64>>,
    loaded_sessions: Mutex<HashMap<SessionId, QueueProgress>>,
}

/// Prevents a stale backlog from waking a session for entries that were already sent.
#[derive(Default)]
struct QueueProgress {
    notified_seq: i64,
    taken_seq: i64,
    last_message_at: Option<UnixMillis>,
    /// Rendering needs a write, so until the store recovers a wake would spend a credit and deliver nothing.
    is_awaiting_store: bool,
}

type Rendered = (Option<Delivery>, QueueStatus);

impl Dispatcher {
    pub(crate) fn new(store: Store, outbox: Arc<Outbox>, config: ConfigCell<EventsConfig>, payloads: PathBuf) -> Self {
        Self {
            store,
            outbox,
            config,
            payload_directory: payloads,
            unassigned_seq: watch::Sender::default(),
            loaded_sessions: Mutex::default(),
        }
    }

    pub(crate) fn add_session(&self, session: SessionId) {
        self.loaded_sessions.lock().insert(session, QueueProgress::default());
    }

    pub(crate) fn remove_session(&self, session: &SessionId) {
        self.loaded_sessions.lock().remove(session);
    }

    pub(super) fn is_loaded(&self, session: &SessionId) -> bool {
        self.loaded_sessions.lock().contains_key(session)
    }

    /// Marks a loaded session as having a pending message, or requests that the session be loaded.
    pub(crate) fn notify_session(self: &Arc<Self>, backlog: &QueueBacklog) {
        let QueueBacklog { session, last_seq, is_urgent, due_at, .. } = backlog;
        let is_overdue = self.outbox.is_overdue(session, *due_at);
        match self.loaded_sessions.lock().get_mut(session) {
            Some(progress) if *last_seq > progress.taken_seq && !progress.is_awaiting_store => {
                progress.notified_seq = progress.notified_seq.max(*last_seq);
                let urgency = match (is_overdue, is_urgent) {
                    (true, _) => Urgency::Passive,
                    (false, true) => Urgency::Now,
                    (false, false) => Urgency::Credit,
                };
                let source = Arc::new(QueueSource(self.clone(), session.clone()));
                self.outbox.mark_pending(session, SENDER_KEY.into(), source, urgency, false);
            }
            None if session.as_str() == UNASSIGNED_SESSION => {
                self.unassigned_seq.send_if_modified(|seq| seq.replace(*last_seq) != Some(*last_seq));
            }
            None if !is_overdue => self.outbox.request_load(session),
            _ => {}
        }
    }

    /// As [`Self::notify_session`], unless the outbox was already notified of all of `backlog`.
    pub(crate) fn notify_if_new(self: &Arc<Self>, backlog: &QueueBacklog) {
        let notified_seq = self.loaded_sessions.lock().get(&backlog.session).map(|progress| progress.notified_seq);
        if notified_seq.is_some_and(|seq| seq < backlog.last_seq) {
            self.notify_session(backlog);
        }
    }

    /// When this load of `session` was last sent a message.
    pub(crate) fn get_last_message_time(&self, session: &SessionId) -> Option<UnixMillis> {
        self.loaded_sessions.lock().get(session)?.last_message_at
    }

    /// As [`Self::notify_session`], for a session that has just loaded. An overdue backlog waits for a user message.
    pub(crate) fn restore_backlog(self: &Arc<Self>, backlog: &QueueBacklog) {
        if self.outbox.is_overdue(&backlog.session, backlog.due_at) {
            self.outbox.defer_until_turn(&backlog.session, async {}.boxed());
        }
        self.notify_session(backlog);
    }

    /// Updates the outbox after entries of `session` were dequeued.
    pub(crate) fn resume_queue(self: &Arc<Self>, session: &SessionId, status: QueueStatus) {
        match status {
            QueueStatus::Pending(backlog) => self.notify_session(&backlog),
            QueueStatus::EmptyThrough(seq) => {
                let mut sessions = self.loaded_sessions.lock();
                let Some(progress) = sessions.get_mut(session) else { return };
                progress.taken_seq = progress.taken_seq.max(seq);
                if progress.notified_seq <= progress.taken_seq {
                    self.outbox.clear_pending(session, &SENDER_KEY.into());
                }
            }
        }
    }

    /// The `seq` values of a store that has replaced the previous one may be lower.
    pub(crate) fn reset_progress(&self) {
        self.loaded_sessions
            .lock()
            .values_mut()
            .for_each(|progress| (progress.notified_seq, progress.taken_seq) = (0, 0));
    }

    fn submit_render(&self, session: &SessionId) -> PendingQuery<Rendered> {
        let max_bytes = self.config.get().unwrap_or_default().max_message_bytes;
        let (session, directory) = (session.clone(), self.payload_directory.clone());
        self.store.write(move |db| {
            Ok((
                render_queue(db, &session, max_bytes, &directory, UnixMillis::now())?,
                queue::get_status(db, &session)?,
            ))
        })
    }

    fn enqueue_rendered(self: &Arc<Self>, session: &SessionId, (delivery, status): Rendered) {
        if let Some(delivery) = delivery {
            self.outbox.enqueue_stored(session, delivery);
            if let Some(progress) = self.loaded_sessions.lock().get_mut(session) {
                progress.last_message_at = Some(UnixMillis::now());
            }
        }
        self.resume_queue(session, status);
    }

    async fn retry_render(self: Arc<Self>, session: SessionId) {
        let set_awaiting = |is_awaiting| {
            self.loaded_sessions.lock().get_mut(&session).map(|progress| progress.is_awaiting_store = is_awaiting)
        };
        set_awaiting(true);
        let rendered = self.store.retry_query(|_| self.submit_render(&session)).await;
        set_awaiting(false);
        rendered.into_iter().for_each(|rendered| self.enqueue_rendered(&session, rendered));
    }
}

struct QueueSource(Arc<Dispatcher>, SessionId);

impl MessageSource for QueueSource {
    fn render_message(&self) -> BoxFuture<'static, ()> {
        let (dispatcher, session) = (self.0.clone(), self.1.clone());
        let rendered = dispatcher.submit_render(&session);
        Box::pin(async move {
            match rendered.await {
                Ok(rendered) => dispatcher.enqueue_rendered(&session, rendered),
                Err(error) if error.kind.is_store_failure() => drop(tokio::spawn(dispatcher.retry_render(session))),
                // The entries stay queued, and the next poll notifies the outbox again.
                Err(_) => {}
            }
        })
    }
}
