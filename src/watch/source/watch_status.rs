//! Whether each loaded watch has ended, for the waits that follow it.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch::{Receiver, Sender};

use crate::host::{JobId, SessionId, WatchId};
use crate::watch::end_reason::EndReason;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum WatchEnd {
    Reason(EndReason),
    /// Its matching had stopped before it was loaded, for a reason that is not stored.
    Detached,
    /// It was closed without a last notice.
    Discarded,
}

#[derive(Debug, Default)]
pub(crate) struct WatchStatus {
    /// The present job id, and the one that the agent was last told.
    pub jobs: [Option<JobId>; 2],
    /// Whether it has `until`, or a `ready` that has not matched.
    pub awaits_line: bool,
    pub end: Option<WatchEnd>,
    /// For a wait that is not paused, the keys of the watches that its conditions name.
    pub covered_keys: Vec<WatchId>,
}

type StatusEntry = (SessionId, Sender<WatchStatus>);

#[derive(Clone, Default)]
pub(crate) struct StatusTable(Arc<Mutex<HashMap<WatchId, StatusEntry>>>);

/// Removes its entry when it is dropped.
pub(crate) struct StatusPublisher {
    table: StatusTable,
    key: WatchId,
    sender: Sender<WatchStatus>,
}

impl StatusTable {
    pub(crate) fn add_watch(&self, key: WatchId, session: SessionId, status: WatchStatus) -> StatusPublisher {
        let sender = Sender::new(status);
        self.0.lock().insert(key.clone(), (session, sender.clone()));
        StatusPublisher { table: self.clone(), key, sender }
    }

    /// A present job id takes precedence over an earlier one.
    pub(crate) fn find_key(&self, session: &SessionId, job: &JobId) -> Option<WatchId> {
        let get_rank = |(owner, sender): &StatusEntry| {
            sender.borrow().jobs.iter().position(|id| owner == session && id.as_ref() == Some(job))
        };
        let entries = self.0.lock();
        entries.iter().filter_map(|(key, entry)| Some((get_rank(entry)?, key))).min().map(|(_, key)| key.clone())
    }

    /// The status of a wait that has not ended, and whose wake will include the last notice of the watch `key`.
    pub(crate) fn find_covering_wait(&self, key: &WatchId) -> Option<Receiver<WatchStatus>> {
        let entries = self.0.lock();
        let is_covering = |status: &WatchStatus| status.end.is_none() && status.covered_keys.contains(key);
        entries.values().find(|(_, sender)| is_covering(&sender.borrow())).map(|(_, sender)| sender.subscribe())
    }

    pub(crate) fn subscribe(&self, key: &WatchId) -> Option<Receiver<WatchStatus>> {
        self.0.lock().get(key).map(|(_, sender)| sender.subscribe())
    }
}

impl StatusPublisher {
    pub(crate) fn get_end(&self) -> Option<WatchEnd> {
        self.sender.borrow().end.clone()
    }

    /// The first end is final.
    pub(crate) fn publish_status(&self, status: WatchStatus) {
        self.sender.send_if_modified(|current| {
            let is_new_end = current.end.is_none() && status.end.is_some();
            if current.end.is_none() {
                *current = status;
            }
            is_new_end
        });
    }
}

impl Drop for StatusPublisher {
    fn drop(&mut self) {
        let mut entries = self.table.0.lock();
        // The watch may have been loaded again under the same key.
        if entries.get(&self.key).is_some_and(|(_, sender)| sender.same_channel(&self.sender)) {
            entries.remove(&self.key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subscriber_keeps_the_first_end_of_the_latest_watch_with_its_key() {
        let (table, key) = (StatusTable::default(), WatchId::from("key"));
        let create_status = |end| WatchStatus { jobs: [Some("watch-1".into()), None], end, ..WatchStatus::default() };
        let unloaded = table.add_watch(key.clone(), "session".into(), create_status(None));
        let publisher = table.add_watch(key.clone(), "session".into(), create_status(None));
        drop(unloaded);
        assert_eq!(table.find_key(&"session".into(), &"watch-1".into()), Some(key.clone()));
        assert_eq!(table.find_key(&"other".into(), &"watch-1".into()), None);
        let (receiver, end) = (table.subscribe(&key).unwrap(), WatchEnd::Reason(EndReason::UntilMatched));
        publisher.publish_status(create_status(Some(end.clone())));
        publisher.publish_status(create_status(Some(WatchEnd::Discarded)));
        drop(publisher);
        assert_eq!(receiver.borrow().end, Some(end));
        assert!(table.subscribe(&key).is_none());
    }

    #[test]
    fn a_wait_covers_a_watch_until_the_wait_ends() {
        let (table, key) = (StatusTable::default(), WatchId::from("watch"));
        let create_status = |end| WatchStatus { covered_keys: vec![key.clone()], end, ..WatchStatus::default() };
        let wait = table.add_watch("wait".into(), "session".into(), create_status(None));
        assert!(table.find_covering_wait(&"other".into()).is_none());
        let receiver = table.find_covering_wait(&key).unwrap();
        wait.publish_status(create_status(Some(WatchEnd::Discarded)));
        assert!(receiver.has_changed().unwrap());
        assert!(table.find_covering_wait(&key).is_none());
    }
}
