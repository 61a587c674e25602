//! Which sessions receive an event.

use std::collections::BTreeMap;

use crate::events::event::Disposition;
use crate::events::wait::Wait;
use crate::host::SessionId;

pub(crate) struct RoutingDecision {
    pub disposition: Disposition,
    pub sessions: BTreeMap<SessionId, Vec<Wait>>,
    /// Stored with the event, for the history.
    pub note: Option<String>,
    pub evidence: Vec<String>,
}

impl RoutingDecision {
    pub(crate) fn from_waits(waits: Vec<Wait>) -> Self {
        let is_exclusive = waits.iter().any(|wait| wait.spec.is_exclusive);
        let mut sessions = BTreeMap::<_, Vec<_>>::new();
        waits.into_iter().for_each(|wait| sessions.entry(wait.session.clone()).or_default().push(wait));
        let disposition = match sessions.len() {
            0 => Disposition::Unmatched,
            2.. if is_exclusive => Disposition::Conflict,
            _ => Disposition::Matched,
        };
        Self { disposition, sessions, note: None, evidence: Vec::new() }
    }
}
