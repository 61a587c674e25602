//! Notifies a `wait_for` that its event has arrived, or requests that its session be loaded.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::events::repository::owned_waits::OwnedWaitStates;
use crate::host::SessionId;
use crate::wake::Outbox;

pub(crate) struct OwnerNotifier {
    outbox: Arc<Outbox>,
    /// By the id of the owned wait.
    listeners: Mutex<HashMap<String, Weak<Notify>>>,
}

impl OwnerNotifier {
    pub(crate) fn new(outbox: Arc<Outbox>) -> Self {
        Self { outbox, listeners: Mutex::default() }
    }

    /// The result is notified when the wait `id` may no longer be active.
    pub(crate) fn add_listener(&self, id: String) -> Arc<Notify> {
        let notify = Arc::default();
        self.listeners.lock().insert(id, Arc::downgrade(&notify));
        notify
    }

    /// For an event that this process has just accepted.
    pub(crate) fn notify_owner(&self, session: &SessionId, id: &str) {
        let listener = self.listeners.lock().get(id).and_then(Weak::upgrade);
        match listener {
            Some(listener) => listener.notify_one(),
            None => self.outbox.request_load(session),
        }
    }

    /// For the events that another process or an earlier one accepted, and for waits that a replaced store lacks.
    pub(super) fn apply_states(&self, states: &OwnedWaitStates) {
        self.listeners.lock().retain(|id, listener| {
            let listener = listener.upgrade();
            listener.iter().filter(|_| !states.active_ids.contains(id)).for_each(|listener| listener.notify_one());
            listener.is_some()
        });
        for (session, reserved_at) in &states.reservations {
            if !self.outbox.is_overdue(session, *reserved_at) {
                self.outbox.request_load(session);
            }
        }
    }
}
