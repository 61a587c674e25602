//! The read models of waits and of the event history, for the settings page and the CLI.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::{Connection, OptionalExtension, Result};
use serde::Serialize;
use serde_json::Value;
use ts_rs::TS;

use super::event::Disposition;
use super::ingress::route::format_callback_url;
use super::matching::explain::{Mismatch, find_closest_waits};
pub(crate) use super::pull::status::{PullProblem, PullStatus};
use super::rejection::RejectionCount;
use super::repository::events::{self, EventRow};
use super::repository::queue::{self, DeliveryStatus, EntryState};
pub(crate) use super::repository::search::EventQuery;
use super::repository::{rejections, search, waits};
use super::wait::{UNASSIGNED_SESSION, Wait};
use crate::common::time::UnixMillis;
use crate::host::SessionId;
use crate::wake::view::is_session_archived;

const EVENTS_PER_PAGE: usize = 20;
const MAX_LISTED_TYPES: i64 = 200;
const MAX_PAYLOAD_BYTES: usize = 64 << 10;
const MAX_FIELD_BYTES: usize = 500;

#[derive(Debug, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct WaitView {
    pub seq: i64,
    pub session: SessionId,
    pub id: String,
    pub expected_event: String,
    /// The wait's `match`, as JSON.
    pub conditions: Option<String>,
    pub summary: String,
    pub repeats: bool,
    pub is_exclusive: bool,
    pub created_at: UnixMillis,
    pub deadline: Option<UnixMillis>,
    pub callback_url: Option<String>,
    /// The number of matched events that are not yet in a message.
    pub queued: u32,
    pub is_session_archived: bool,
    /// The config declares it.
    pub is_declared: bool,
    /// It is declared, and its events are held because no session can receive them yet. `session` is a placeholder.
    pub is_unassigned: bool,
}

#[derive(Debug, Serialize, TS)]
pub(crate) struct WaitPage {
    pub waits: Vec<WaitView>,
    pub total: u32,
    /// The `before` of the next page, if there is one.
    pub next: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) enum EventState {
    Delivered,
    Queued,
    /// Queued for an archived session.
    Held,
    Failed,
    Withdrawn,
    Unmatched,
    Conflict,
    Dismissed,
    Escalated,
}

#[derive(Debug, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct EventView {
    pub seq: i64,
    pub id: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub source: String,
    pub source_event_id: Option<String>,
    pub received_at: UnixMillis,
    pub state: EventState,
    pub summary: Option<String>,
    /// The summary from a plugin's router, or the cause of its failure.
    pub note: Option<String>,
    pub deliveries: Vec<DeliveryStatus>,
}

#[derive(Debug, Serialize, TS)]
pub(crate) struct EventPage {
    pub events: Vec<EventView>,
    /// The `before` of the next page, if there is one.
    pub next: Option<i64>,
    /// The first `MAX_LISTED_TYPES` stored types.
    pub types: Vec<String>,
}

#[derive(Debug, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct EventDetail {
    /// The indented body, in at most `MAX_PAYLOAD_BYTES`.
    pub payload: String,
    pub is_truncated: bool,
    pub bytes: usize,
    pub mismatches: Vec<Mismatch>,
}

/// What keeps events from arriving.
#[derive(Debug, Default, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SourceReport {
    /// For each source whose secret is unusable in a running host, the cause and the fix.
    pub source_errors: BTreeMap<String, String>,
    pub pull_sources: Vec<PullStatus>,
    /// The most recent first.
    pub rejections: Vec<RejectionCount>,
}

pub(crate) fn get_source_report(db: &Connection, source_errors: BTreeMap<String, String>) -> Result<SourceReport> {
    let now = UnixMillis::now();
    let pull_sources = super::pull::status::list_statuses(db, now)?;
    Ok(SourceReport { source_errors, pull_sources, rejections: rejections::list_counts(db, now)? })
}

pub(crate) fn list_session_waits(db: &Connection, session: &SessionId) -> Result<Vec<WaitView>> {
    build_wait_views(db, waits::list_active(db, session)?, None)
}

/// The latest due time in each non-empty queue.
pub(crate) fn list_queue_due_times(db: &Connection) -> Result<Vec<(SessionId, UnixMillis)>> {
    let backlogs = queue::list_backlogs(db, None)?.into_iter();
    Ok(backlogs
        .filter(|backlog| backlog.session.as_str() != UNASSIGNED_SESSION)
        .map(|backlog| (backlog.session, backlog.due_at))
        .collect())
}

/// Newest first. `base` is the base of callback URLs.
pub(crate) fn get_wait_page(
    db: &Connection,
    before: Option<i64>,
    limit: usize,
    base: Option<&str>,
) -> Result<WaitPage> {
    let mut waits = waits::list_active_before(db, before.unwrap_or(i64::MAX), limit as i64 + 1)?;
    let next = (waits.len() > limit).then(|| waits[limit - 1].seq);
    waits.truncate(limit);
    Ok(WaitPage { waits: build_wait_views(db, waits, base)?, total: waits::count_all_active(db)?, next })
}

/// Newest first.
pub(crate) fn get_event_page(db: &Connection, query: &EventQuery) -> Result<EventPage> {
    let found = search::find_events(db, query, EVENTS_PER_PAGE + 1)?;
    let next = (found.len() > EVENTS_PER_PAGE).then(|| found[EVENTS_PER_PAGE - 1]);
    let events = found.into_iter().take(EVENTS_PER_PAGE).map(|seq| build_event_view(db, seq)).collect::<Result<_>>()?;
    Ok(EventPage { events, next, types: search::list_types(db, MAX_LISTED_TYPES)? })
}

/// `None` if the event has been pruned.
pub(crate) fn get_event_detail(db: &Connection, seq: i64) -> Result<Option<EventDetail>> {
    let Some(event) = events::get(db, seq, true).optional()? else { return Ok(None) };
    let mismatches =
        if event.disposition == Disposition::Unmatched { find_closest_waits(db, &event)? } else { Vec::new() };
    let mut payload = crate::json::format_indented(&event.body, MAX_PAYLOAD_BYTES);
    let is_truncated = payload.len() > MAX_PAYLOAD_BYTES;
    payload.truncate(payload.floor_char_boundary(MAX_PAYLOAD_BYTES));
    Ok(Some(EventDetail { payload, is_truncated, bytes: event.body.as_str().len(), mismatches }))
}

fn build_wait_views(db: &Connection, waits: Vec<Wait>, base_url: Option<&str>) -> Result<Vec<WaitView>> {
    // Only a repeating wait is still active while an event is queued for it.
    let mut queued_counts = BTreeMap::new();
    for session in BTreeSet::from_iter(waits.iter().filter(|wait| wait.spec.is_repeating).map(|wait| &wait.session)) {
        queued_counts.append(&mut queue::count_queued_by_wait(db, session)?);
    }
    let format_field = |field: &str| crate::text::sanitize_and_truncate(field, MAX_FIELD_BYTES);
    let build_view =
        |Wait { seq, session, spec, task_summary, callback_token, deadline, created_at, is_declared, .. }| {
            Ok(WaitView {
                seq,
                is_session_archived: is_session_archived(db, &session)?,
                is_declared,
                is_unassigned: session.as_str() == UNASSIGNED_SESSION,
                session,
                id: format_field(&spec.id),
                expected_event: format_field(&spec.type_pattern),
                conditions: (!spec.conditions.is_empty())
                    .then(|| format_field(&Value::from(spec.conditions).to_string())),
                summary: format_field(&task_summary),
                repeats: spec.is_repeating,
                is_exclusive: spec.is_exclusive,
                created_at,
                deadline,
                callback_url: format_callback_url(base_url, callback_token),
                queued: queued_counts.get(&seq).copied().unwrap_or(0),
            })
        };
    waits.into_iter().map(build_view).collect()
}

fn build_event_view(db: &Connection, seq: i64) -> Result<EventView> {
    let event = events::get(db, seq, false)?;
    let mut deliveries = queue::list_delivery_statuses(db, seq)?;
    for delivery in &mut deliveries {
        if delivery.state == EntryState::Queued && is_session_archived(db, &delivery.session)? {
            delivery.state = EntryState::Held;
        }
    }
    let has_state = |state| deliveries.iter().any(|delivery| delivery.state == state && !delivery.is_conflict);
    let state = match event.disposition {
        _ if has_state(EntryState::Failed) => EventState::Failed,
        _ if has_state(EntryState::Held) => EventState::Held,
        _ if has_state(EntryState::Queued) => EventState::Queued,
        _ if has_state(EntryState::Delivered) => EventState::Delivered,
        _ if has_state(EntryState::Withdrawn) => EventState::Withdrawn,
        Disposition::Conflict => EventState::Conflict,
        Disposition::Dismissed => EventState::Dismissed,
        Disposition::Escalated => EventState::Escalated,
        // Imported history has no queue entries.
        Disposition::Matched | Disposition::Shared => EventState::Delivered,
        Disposition::Unmatched => EventState::Unmatched,
    };
    let EventRow { id, kind, source, source_event_id, received_at, summary, note, .. } = event;
    Ok(EventView { seq, id, kind, source, source_event_id, received_at, state, summary, note, deliveries })
}
