//! Applies an event to the waits and the queues.

use std::time::Duration;

use rusqlite::{Connection, Result};
use serde_json::json;

use super::decision::RoutingDecision;
use super::plugin_router::RouterResult;
use crate::common::time::UnixMillis;
use crate::events::event::{Disposition, IncomingEvent, IntakeError, Receipt, ReceiptDelivery};
use crate::events::repository::queue::{self, DeliveryStatus, EntryState, QueueBacklog};
use crate::events::repository::waits::WaitMatcher;
use crate::events::repository::{events, owned_waits, waits};
use crate::events::wait::{EntryDetail, Relation, Wait, WaitState};
use crate::host::SessionId;

const MIN_NOTED_DELAY: Duration = Duration::from_mins(1);

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Accepted {
    pub receipt: Receipt,
    /// One per queue entry that was added.
    pub backlogs: Vec<QueueBacklog>,
    /// The session and id of each owned wait that has reserved the event.
    pub owned_waits: Vec<(SessionId, String)>,
}

/// The outer error rolls the transaction back.
type IntakeResult = Result<Result<Accepted, IntakeError>>;

/// Uses exact matching if `routed` is `None`, an error, or an invalid response.
pub(crate) fn accept_event(
    db: &Connection,
    event: &IncomingEvent,
    routed: Option<RouterResult>,
    now: UnixMillis,
) -> IntakeResult {
    accept_with_matcher(db, &mut WaitMatcher::new(db), event, routed, now)
}

/// As [`accept_event`], for one of several events that share `matcher`.
pub(crate) fn accept_with_matcher(
    db: &Connection,
    matcher: &mut WaitMatcher<'_>,
    event: &IncomingEvent,
    routed: Option<RouterResult>,
    now: UnixMillis,
) -> IntakeResult {
    match events::find_previous(db, event)? {
        Some((seq, id, true)) => {
            let receipt = build_receipt(id, true, list_deliveries(db, seq)?);
            return Ok(Ok(Accepted { receipt, backlogs: Vec::new(), owned_waits: Vec::new() }));
        }
        Some(_) => return Ok(Err(IntakeError::IdConflict)),
        None => {}
    }
    // A pulled event has the effect that it would have had when it occurred.
    let now = event.occurred_at.map_or(now, |time| time.min(now));
    let router_error = match routed {
        Some(Ok(response)) => match response.into_decision(db, now)? {
            Ok(decision) => return store_event(db, event, &decision, now).map(Ok),
            Err(cause) => Some(cause),
        },
        other => other.and_then(Result::err),
    };
    let mut matching = matcher.find_matching(&event.kind, &event.body, now)?;
    matching.retain(|wait| !event.is_ping || wait.spec.accepts_ping());
    matching.retain(|wait| event.occurred_at.is_none_or(|time| time > wait.get_lookback_start()));
    // Repeating waits do not claim an event, so that it stays available to the lookback of later waits.
    let is_claimed = matching.iter().any(|wait| !wait.spec.is_repeating || wait.spec.is_exclusive);
    let mut decision = RoutingDecision::from_waits(matching);
    if decision.disposition == Disposition::Matched && !is_claimed {
        decision.disposition = Disposition::Shared;
    }
    decision.note = router_error.map(|cause| format!("The router failed, so exact matching was used: {cause}"));
    if event.is_ping {
        decision.note.get_or_insert_with(|| "A ping matches only a wait whose type has no `*`.".into());
    }
    store_event(db, event, &decision, now).map(Ok)
}

pub(crate) fn store_event(
    db: &Connection,
    event: &IncomingEvent,
    decision: &RoutingDecision,
    now: UnixMillis,
) -> Result<Accepted> {
    let (seq, id) = events::insert(db, event, decision.disposition, decision.note.as_deref(), now)?;
    let (mut backlogs, mut owned_waits, mut deliveries) = (Vec::new(), Vec::new(), Vec::new());
    let relation = if decision.disposition == Disposition::Conflict { Relation::Conflict } else { Relation::Matched };
    for (session, waits) in &decision.sessions {
        let (owned, waits): (Vec<_>, Vec<_>) = waits.iter().partition(|wait| wait.owner.is_some());
        for wait in &owned {
            let detail =
                EntryDetail { evidence: decision.evidence.clone(), ..EntryDetail::new(relation, &[wait], None) };
            let entry_seq = owned_waits::reserve_event(db, wait, seq, detail, now)?;
            deliveries.push(build_queued_delivery(entry_seq, session, &[wait]));
            owned_waits.push((session.clone(), wait.spec.id.clone()));
        }
        if waits.is_empty() && !owned.is_empty() {
            continue;
        }
        let backlog = if relation == Relation::Conflict {
            let others = json!(decision.sessions.keys().filter(|other| *other != session).collect::<Vec<_>>());
            let note = format!(
                "No session received this event: it also matches a wait of {others}, and one of the waits is exclusive. Yours is still active. Cancel it or narrow its match; the last remaining session can register again to receive the event."
            );
            queue::insert(db, session, Some(seq), EntryDetail::new(Relation::Conflict, &waits, Some(note)), false, now)?
        } else {
            let detail = EntryDetail::new(Relation::Matched, &waits, describe_age(event, &waits));
            enqueue_event(db, session, seq, &waits, EntryDetail { evidence: decision.evidence.clone(), ..detail }, now)?
        };
        deliveries.push(build_queued_delivery(backlog.last_seq, session, &waits));
        backlogs.push(backlog);
    }
    if relation == Relation::Conflict {
        deliveries.clear();
    }
    Ok(Accepted { receipt: build_receipt(id, false, deliveries), backlogs, owned_waits })
}

/// The note for a pulled event that precedes one of `waits`, or that was fetched late.
fn describe_age(event: &IncomingEvent, waits: &[&Wait]) -> Option<String> {
    let occurred_at = event.occurred_at?;
    let (time, reference) = match waits.iter().map(|wait| wait.created_at).max().filter(|time| *time > occurred_at) {
        Some(created_at) => (created_at, "the wait was registered"),
        None => (Some(UnixMillis::now()).filter(|now| *now > occurred_at + MIN_NOTED_DELAY)?, "it was fetched"),
    };
    let age_s = time.duration_since(occurred_at).as_secs();
    Some(format!("This event came {age_s} s before {reference}; check that it is not stale."))
}

/// Queues an event for `session`, and consumes those of `matching` that do not repeat.
pub(super) fn enqueue_event(
    db: &Connection,
    session: &SessionId,
    event_seq: i64,
    matching: &[&Wait],
    detail: EntryDetail,
    now: UnixMillis,
) -> Result<QueueBacklog> {
    let consumed: Vec<_> = matching.iter().filter(|wait| !wait.spec.is_repeating).collect();
    consumed.iter().try_for_each(|wait| waits::deactivate(db, wait.seq, WaitState::Consumed, now))?;
    queue::insert(db, session, Some(event_seq), detail, !consumed.is_empty(), now)
}

fn build_queued_delivery(entry_seq: i64, session: &SessionId, waits: &[&Wait]) -> ReceiptDelivery {
    ReceiptDelivery {
        delivery_id: queue::format_delivery_id(entry_seq),
        session_id: session.clone(),
        state: "queued",
        wait_ids: waits.iter().map(|wait| wait.spec.id.clone()).collect(),
    }
}

/// The current state of each delivery of the stored event `seq`.
fn list_deliveries(db: &Connection, seq: i64) -> Result<Vec<ReceiptDelivery>> {
    let to_receipt_delivery = |DeliveryStatus { seq, session, wait_ids, state, .. }| {
        let state = match state {
            EntryState::Queued | EntryState::Held => "queued",
            EntryState::Delivered => "resolved",
            EntryState::Withdrawn | EntryState::Failed => "failed",
        };
        ReceiptDelivery { delivery_id: queue::format_delivery_id(seq), session_id: session, state, wait_ids }
    };
    let statuses = queue::list_delivery_statuses(db, seq)?.into_iter().filter(|status| !status.is_conflict);
    Ok(statuses.map(to_receipt_delivery).collect())
}

fn build_receipt(event_id: String, duplicate: bool, deliveries: Vec<ReceiptDelivery>) -> Receipt {
    let state = if deliveries.iter().any(|delivery| delivery.state == "queued") { "dispatched" } else { "resolved" };
    Receipt { accepted: true, duplicate, event_id, state, deliveries }
}
