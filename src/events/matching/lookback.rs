//! Matches new waits with the events received in their last `lookback_s` seconds.

use std::collections::{HashMap, HashSet};

use rusqlite::{Connection, Result};

use super::apply::enqueue_event;
use super::callback;
use crate::common::time::UnixMillis;
use crate::events::event::Disposition;
use crate::events::repository::queue::{self, QueueBacklog};
use crate::events::repository::{declared_waits, events, owned_waits, waits};
use crate::events::wait::{EntryDetail, Relation, Wait};

#[derive(Default)]
pub(crate) struct LookbackResult {
    pub backlogs: Vec<QueueBacklog>,
    /// The `seq` of each wait that an event consumed.
    pub consumed: HashSet<i64>,
    /// The number of events that match only waits in `consumed`.
    later_count: usize,
    /// The number of events that were not queued because of an exclusive wait.
    conflict_count: usize,
}

impl LookbackResult {
    pub(crate) fn format_notes(&self) -> impl Iterator<Item = String> {
        let Self { backlogs, later_count, conflict_count, .. } = self;
        let conflict = "were already received, but also match another session, and one of the waits is exclusive";
        let notes = [
            (backlogs.len(), "A matching event was already received, and follows as a message.".into()),
            (*later_count, format!("{later_count} later event(s) match too; register again to get the next.")),
            (*conflict_count, format!("{conflict_count} matching event(s) {conflict}.")),
        ];
        notes.into_iter().filter(|(count, _)| *count > 0).map(|(_, note)| note)
    }
}

/// The waits in `new` belong to one session. An owned wait is the only one in `new`.
pub(super) fn match_recent_events(db: &Connection, new: &[Wait], now: UnixMillis) -> Result<LookbackResult> {
    let mut result = LookbackResult::default();
    let Some(since) = new.iter().map(Wait::get_lookback_start).filter(|since| *since < now).min() else {
        return Ok(result);
    };
    let (session, mut compiled) = (&new[0].session, HashMap::new());
    let mut candidates = events::list_unclaimed(db, session, since)?;
    // The `seq` of each late request's wait, by the `seq` of its event.
    let mut late_requests = HashMap::new();
    for wait in new {
        for header in callback::list_late_requests(db, wait)? {
            late_requests.insert(header.0, wait.seq);
            candidates.push(header);
        }
    }
    candidates.sort_by_key(|(seq, _, received_at)| (*received_at, *seq));
    candidates.dedup();
    // One event can satisfy several conditions of a `wait_for`, as it does if it arrives after their registration.
    let reserved =
        new[0].owner.as_ref().map_or(Ok(Vec::new()), |owner| owned_waits::list_reserved_events(db, owner))?;
    for seq in &reserved {
        let event = events::get(db, *seq, false)?;
        candidates.insert(0, (event.seq, event.kind, event.received_at));
    }
    for (seq, kind, received_at) in candidates {
        let is_candidate = |wait: &&Wait| {
            late_requests.get(&seq) == Some(&wait.seq)
                || (received_at > wait.get_lookback_start() && wait.spec.matches_stored_type(&kind))
        };
        let mut matching: Vec<_> = new.iter().filter(is_candidate).collect();
        let recipients = if matching.is_empty() { continue } else { queue::list_recipients(db, seq)? };
        if recipients.contains(session) && !reserved.contains(&seq) {
            continue;
        }
        // A declared wait may have had the event in another session, before its entry was edited.
        if new[0].is_declared {
            let received_ids = declared_waits::list_receiving_ids(db, seq)?;
            matching.retain(|wait| !received_ids.contains(&wait.spec.id));
        }
        let (event, is_ping) = (events::get(db, seq, true)?, events::is_ping(db, seq)?);
        matching.retain(|wait| !is_ping || wait.spec.accepts_ping());
        let mut body = callback::build_path_cache(&event);
        matching.retain(|wait| {
            let conditions = compiled.entry(wait.seq).or_insert_with(|| wait.spec.compile_masked_conditions());
            callback::matches_stored_event(&event, &mut body, wait, conditions)
        });
        let is_match = !matching.is_empty();
        matching.retain(|wait| !result.consumed.contains(&wait.seq));
        if matching.is_empty() {
            result.later_count += usize::from(is_match);
            continue;
        }
        let is_exclusive = matching.iter().any(|wait| wait.spec.is_exclusive);
        let has_competing_wait = event.disposition == Disposition::Conflict
            && waits::find_matching(db, &kind, &event.body, now)?.iter().any(|wait| wait.session != *session);
        if has_competing_wait || (is_exclusive && !recipients.is_empty()) {
            result.conflict_count += 1;
            continue;
        }
        let age_s = now.duration_since(received_at).as_secs();
        let note = format!("This event came {age_s} s before the wait was registered; check that it is not stale.");
        let detail = EntryDetail::new(Relation::Matched, &matching, Some(note));
        match matching[..] {
            [wait] if wait.owner.is_some() => _ = owned_waits::reserve_event(db, wait, seq, detail, now)?,
            _ => result.backlogs.push(enqueue_event(db, session, seq, &matching, detail, now)?),
        }
        let is_claimed = is_exclusive || event.disposition == Disposition::Matched;
        events::set_disposition(db, seq, if is_claimed { Disposition::Matched } else { Disposition::Shared })?;
        result.consumed.extend(matching.iter().filter(|wait| !wait.spec.is_repeating).map(|wait| wait.seq));
    }
    Ok(result)
}
