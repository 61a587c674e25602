//! The sessions that the user has archived. The host rejects their steps, so their messages are held.

use std::collections::{HashMap, HashSet};

use parking_lot::Mutex;
use tokio::sync::watch;

use crate::common::time::UnixMillis;
use crate::host::{Console, Host, SessionId};

pub(super) struct Archive {
    host: Host,
    /// When this process first saw each session archived.
    archived_at: watch::Sender<HashMap<SessionId, UnixMillis>>,
    reported_sessions: Mutex<HashSet<SessionId>>,
}

impl Archive {
    pub(super) fn new(host: Host) -> Self {
        Self { host, archived_at: watch::Sender::default(), reported_sessions: Mutex::default() }
    }

    pub(super) fn contains(&self, id: &SessionId) -> bool {
        self.archived_at.borrow().contains_key(id)
    }

    /// Returns the sessions that left the archive, each with the time at which it was archived.
    pub(super) fn replace_sessions(&self, ids: &[SessionId], now: UnixMillis) -> HashMap<SessionId, UnixMillis> {
        let mut previous = self.archived_at.borrow().clone();
        self.archived_at.send_replace(ids.iter().map(|id| (id.clone(), previous.remove(id).unwrap_or(now))).collect());
        previous
    }

    pub(super) async fn wait_until_unarchived(&self, id: &SessionId) {
        // The channel cannot close, because `self` is its sender.
        drop(self.archived_at.subscribe().wait_for(|sessions| !sessions.contains_key(id)).await);
    }

    /// Warns once per session.
    pub(super) fn report_hold(&self, id: &SessionId) {
        if self.reported_sessions.lock().insert(id.clone()) {
            self.host.warn(format!(
                "session {id} is archived, so its messages are held until it is restored. Its waits stay active."
            ));
        }
    }
}
