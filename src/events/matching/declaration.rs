//! Applies the config's `waits` to the store, and moves those waits between sessions.

use std::collections::HashMap;

use rusqlite::{Connection, Result};

use super::lookback::match_recent_events;
use crate::common::time::UnixMillis;
use crate::events::gap::forward_gaps;
use crate::events::repository::queue::{self, QueueEntry, QueueStatus};
use crate::events::repository::{declared_waits, waits};
use crate::events::wait::{Relation, UNASSIGNED_SESSION, WaitSpec, WaitState, quote_wait_id};
use crate::host::SessionId;
use crate::wake::repository::insert_delivery;
use crate::wake::{Delivery, Urgency};

/// What the dispatcher and the outbox must be notified of once the transaction is committed.
#[derive(Default)]
pub(crate) struct DeclarationChanges {
    pub queues: Vec<(SessionId, QueueStatus)>,
    pub notices: Vec<(SessionId, Delivery)>,
}

impl DeclarationChanges {
    /// An id is unique among a session's active waits, so a declared wait replaces a registered one that has its id.
    fn replace_registered_wait(
        &mut self,
        db: &Connection,
        session: &SessionId,
        id: &str,
        now: UnixMillis,
    ) -> Result<()> {
        let Some(wait) = waits::find_active(db, session, id)? else { return Ok(()) };
        waits::deactivate(db, wait.seq, WaitState::Superseded, now)?;
        let text = format!(
            "[RELAY] The config declares a wait {}, which has replaced yours of that id. If you still need yours, register it under another wait_id.",
            quote_wait_id(id)
        );
        let notice = Delivery::new(text, Urgency::Passive);
        insert_delivery(db, session, &notice, now)?;
        self.notices.push((session.clone(), notice));
        Ok(())
    }
}

/// Makes the declared waits equal to `specs`. An unchanged entry keeps its wait, even if that has fired or timed out.
pub(crate) fn apply_declarations(db: &Connection, specs: &[WaitSpec], now: UnixMillis) -> Result<DeclarationChanges> {
    let session = declared_waits::get_session(db)?.unwrap_or_else(|| UNASSIGNED_SESSION.into());
    let stored = declared_waits::list_current(db)?.into_iter().map(|wait| (wait.spec.id.clone(), wait));
    let (mut stored, mut added) = (stored.collect::<HashMap<_, _>>(), Vec::new());
    let mut changes = DeclarationChanges::default();
    for spec in specs {
        let previous = stored.remove(&spec.id);
        match &previous {
            Some(wait) if wait.spec == *spec => continue,
            Some(wait) => waits::deactivate(db, wait.seq, WaitState::Superseded, now)?,
            None => {}
        }
        changes.replace_registered_wait(db, &session, &spec.id, now)?;
        let wait = waits::insert_declared(db, &session, spec.clone(), now)?;
        // A pull source may still fetch events that occurred before the edit. The lookback below starts from `now`.
        if let Some(previous) = previous.filter(|previous| previous.state == WaitState::Active) {
            declared_waits::set_creation_time(db, wait.seq, previous.created_at)?;
        }
        added.push(wait);
    }
    stored.values().try_for_each(|removed| waits::deactivate(db, removed.seq, WaitState::Superseded, now))?;
    if !match_recent_events(db, &added, now)?.backlogs.is_empty() {
        changes.queues.push((session.clone(), queue::get_status(db, &session)?));
    }
    Ok(changes)
}

/// Moves the declared waits and their queue entries to `target`.
pub(crate) fn move_declared_waits(db: &Connection, target: &SessionId, now: UnixMillis) -> Result<DeclarationChanges> {
    let mut changes = DeclarationChanges::default();
    let Some(source) = declared_waits::get_session(db)?.filter(|source| source != target) else { return Ok(changes) };
    for wait in declared_waits::list_current(db)?.iter().filter(|wait| wait.state == WaitState::Active) {
        changes.replace_registered_wait(db, target, &wait.spec.id, now)?;
    }
    declared_waits::set_session(db, target, now)?;
    forward_gaps(db, &source, target)?;
    let declared_seqs = declared_waits::list_seqs(db)?;
    for QueueEntry { seq, event_seq, detail, .. } in queue::list_queued(db, &source, i64::MAX)? {
        let (declared, mut registered): (Vec<_>, Vec<_>) =
            detail.waits.into_iter().partition(|(seq, _)| declared_seqs.contains(seq));
        if declared.is_empty() {
            continue;
        }
        let matched_event = event_seq.filter(|_| detail.relation == Relation::Matched);
        let recipients = matched_event.map(|seq| queue::list_recipients(db, seq)).transpose()?;
        if !recipients.is_some_and(|recipients| recipients.contains(target)) {
            declared_waits::copy_entry(db, seq, target, &declared)?;
        }
        if source.as_str() == UNASSIGNED_SESSION {
            // These were deleted with their session.
            registered.clear();
        }
        declared_waits::set_entry_waits(db, seq, &registered)?;
    }
    for session in [source, target.clone()] {
        changes.queues.push((session.clone(), queue::get_status(db, &session)?));
    }
    Ok(changes)
}
