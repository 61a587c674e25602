//! Notifies the outbox of gap notices, and renders one when the outbox requests the message.

use std::collections::HashSet;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;

use super::queue::{SENDER_KEY, render_notice};
use crate::common::time::UnixMillis;
use crate::events::repository::gaps::{self, PendingNotice};
use crate::events::wait::UNASSIGNED_SESSION;
use crate::host::SessionId;
use crate::store::Store;
use crate::wake::{MessageSource, Outbox, Urgency};

pub(crate) struct GapNotifier {
    store: Store,
    outbox: Arc<Outbox>,
    /// Rendering needs a write, so until the store recovers another wake would spend a credit and deliver nothing.
    rendering_sessions: Mutex<HashSet<SessionId>>,
}

impl GapNotifier {
    pub(super) fn new(store: Store, outbox: Arc<Outbox>) -> Arc<Self> {
        Arc::new(Self { store, outbox, rendering_sessions: Mutex::default() })
    }

    /// A notice joins its session's next request. Once it is due, it also loads the session and wakes the agent.
    pub(crate) fn notify_sessions(self: &Arc<Self>, notices: &[PendingNotice]) {
        for PendingNotice { session, wake_at, due_at } in notices {
            if session.as_str() == UNASSIGNED_SESSION || self.rendering_sessions.lock().contains(session) {
                continue;
            }
            let is_due =
                wake_at.is_some_and(|time| time <= UnixMillis::now()) && !self.outbox.is_overdue(session, *due_at);
            let urgency = if is_due { Urgency::Credit } else { Urgency::Passive };
            let source = Arc::new(NoticeSource(self.clone(), session.clone()));
            self.outbox.mark_pending(session, SENDER_KEY.into(), source, urgency, false);
            if is_due {
                self.outbox.request_load(session);
            }
        }
    }

    pub(super) async fn poll_notices(self: &Arc<Self>) {
        self.store.read(gaps::list_pending_notices).await.iter().for_each(|notices| self.notify_sessions(notices));
    }
}

struct NoticeSource(Arc<GapNotifier>, SessionId);

impl MessageSource for NoticeSource {
    fn render_message(&self) -> BoxFuture<'static, ()> {
        let (notifier, session) = (self.0.clone(), self.1.clone());
        notifier.rendering_sessions.lock().insert(session.clone());
        Box::pin(async move {
            let rendered = notifier.store.retry_query(|store| {
                let session = session.clone();
                store.write(move |db| render_notice(db, &session, UnixMillis::now()))
            });
            // After an error of the query itself, the session stays in the set, because a retry would fail too.
            let Some(delivery) = rendered.await else { return };
            delivery.into_iter().for_each(|delivery| notifier.outbox.enqueue_stored(&session, delivery));
            notifier.rendering_sessions.lock().remove(&session);
            notifier.poll_notices().await;
        })
    }
}
