//! A session's active waits, as subscriptions.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::delivery::dispatcher::Dispatcher;
use super::repository::{queue, waits};
use super::wait::Wait;
use crate::common::diagnostics::LogError;
use crate::common::time::UnixMillis;
use crate::feature::Subscription;
use crate::host::SessionId;
use crate::store::Store;

/// More than fit in the model's context entry.
const MAX_LISTED_WAITS: i64 = 200;
/// How long a busy store may delay a step.
const READ_TIMEOUT: Duration = Duration::from_millis(250);

pub(super) struct WaitLister {
    store: Store,
    dispatcher: Arc<Dispatcher>,
    /// Used while the store cannot be read. Has no entry for a session without waits.
    last_lists: Mutex<HashMap<SessionId, Vec<Subscription>>>,
}

impl WaitLister {
    pub(super) fn new(store: Store, dispatcher: Arc<Dispatcher>) -> Self {
        Self { store, dispatcher, last_lists: Mutex::default() }
    }

    pub(super) async fn list_subscriptions(&self, session: &SessionId, is_row_loaded: bool) -> Vec<Subscription> {
        let owner = session.clone();
        let query = self.store.read(move |db| {
            Ok((waits::list_newest_active(db, &owner, MAX_LISTED_WAITS)?, queue::list_backlogs(db, Some(&owner))?))
        });
        let Some(Ok((waits, backlogs))) = tokio::time::timeout(READ_TIMEOUT, query).await.log_error("list the waits")
        else {
            return self.last_lists.lock().get(session).cloned().unwrap_or_default();
        };
        // A wait that has just fired is no longer listed, so the outbox must already know of its message.
        backlogs.iter().for_each(|backlog| self.dispatcher.notify_if_new(backlog));
        let last_message_at = self.dispatcher.get_last_message_time(session);
        let list: Vec<_> = waits.iter().map(|wait| to_subscription(wait, last_message_at, is_row_loaded)).collect();
        if list.is_empty() {
            self.remove_session(session);
        } else {
            self.last_lists.lock().insert(session.clone(), list.clone());
        }
        list
    }

    /// The ids of each session's waits that were last listed, and that the store no longer has in any state. Declared
    /// waits are omitted, because they are stored again.
    pub(super) async fn take_lost_waits(&self) -> Vec<(SessionId, Vec<String>)> {
        let last_lists = self.last_lists.lock().clone();
        let query = self.store.read(move |db| {
            let mut lost = Vec::new();
            for (session, mut list) in last_lists {
                let stored: HashSet<_> = waits::list_ids(db, &session)?.iter().map(|id| format_id(id)).collect();
                list.retain(|subscription| !subscription.is_from_config && !stored.contains(&subscription.id));
                let ids: Vec<_> = list.into_iter().map(|subscription| subscription.id).collect();
                lost.extend((!ids.is_empty()).then_some((session, ids)));
            }
            Ok(lost)
        });
        let lost = query.await.unwrap_or_default();
        lost.iter().for_each(|(session, _)| self.remove_session(session));
        lost
    }

    pub(super) fn remove_session(&self, session: &SessionId) {
        self.last_lists.lock().remove(session);
    }
}

fn format_id(id: &str) -> String {
    format!("wait {}", json!(id))
}

fn to_subscription(wait: &Wait, last_message_at: Option<UnixMillis>, is_row_loaded: bool) -> Subscription {
    let Wait { spec, deadline, task_summary, .. } = wait;
    let mut condition = format!("event {}", json!(spec.type_pattern));
    condition.extend(spec.is_repeating.then_some(", repeat"));
    condition.extend(wait.is_declared.then_some(", from the config"));
    condition.extend(deadline.map(|deadline| format!(", times out at {}", deadline.to_iso_string())));
    condition.extend((!spec.conditions.is_empty()).then(|| format!(", match {}", json!(spec.conditions))));
    let next_action = spec.notes.get("continuation").and_then(|notes| notes.get("next_action")).and_then(Value::as_str);
    Subscription {
        id: format_id(&spec.id),
        condition,
        note: next_action.into_iter().chain([task_summary.as_str()]).find(|note| !note.is_empty()).map(Into::into),
        has_end: !spec.is_repeating && !wait.is_declared,
        is_from_config: wait.is_declared,
        has_fired: last_message_at >= Some(wait.created_at),
        is_paused: !is_row_loaded && deadline.is_none(),
        ..Subscription::default()
    }
}
