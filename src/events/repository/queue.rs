//! The queries on `arrivals`, which holds each session's queue of events, timeouts and conflicts.

use std::collections::BTreeMap;

use rusqlite::{Connection, OptionalExtension, Result, Row, params};
use serde::Serialize;
use ts_rs::TS;

use super::stored::StoredDetail;
use crate::common::time::UnixMillis;
use crate::events::wait::{EntryDetail, Relation};
use crate::host::{MessageId, SessionId};
use crate::store::Json;
use crate::wake::DeliveryOutcome;
use crate::wake::repository::{is_delivery_pending, touch_session};

pub(crate) struct QueueEntry {
    pub seq: i64,
    pub event_seq: Option<i64>,
    pub detail: EntryDetail,
    /// The entry ended a wait, so it is never spilled to a file and needs no wake credit.
    pub is_urgent: bool,
}

/// A summary of a session's queued entries, or of one entry that was just added.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct QueueBacklog {
    pub session: SessionId,
    pub last_seq: i64,
    pub is_urgent: bool,
    pub due_at: UnixMillis,
}

pub(crate) enum QueueStatus {
    Pending(QueueBacklog),
    /// No entry up to this `seq` is queued.
    EmptyThrough(i64),
}

pub(crate) fn format_delivery_id(seq: i64) -> String {
    format!("d{seq}")
}

pub(crate) fn insert(
    db: &Connection,
    session: &SessionId,
    event_seq: Option<i64>,
    detail: impl Into<StoredDetail>,
    is_urgent: bool,
    due_at: UnixMillis,
) -> Result<QueueBacklog> {
    let sql = "INSERT INTO arrivals (session, event, detail, urgent, due_at) VALUES (?, ?, ?, ?, ?)";
    let values = params![session, event_seq, Json(detail.into()), is_urgent, due_at];
    let last_seq = db.prepare_cached(sql)?.insert(values)?;
    Ok(QueueBacklog { session: session.clone(), last_seq, is_urgent, due_at })
}

/// The backlog of `session`, or of every session if it is `None`.
pub(crate) fn list_backlogs(db: &Connection, session: Option<&SessionId>) -> Result<Vec<QueueBacklog>> {
    let sql = "SELECT session, max(seq), max(urgent), max(due_at) FROM arrivals
        WHERE state = 'queued' AND (?1 IS NULL OR session = ?1) GROUP BY session";
    let read_row = |row: &Row| {
        let (session, last_seq, is_urgent, due_at) = row.try_into()?;
        Ok(QueueBacklog { session, last_seq, is_urgent, due_at })
    };
    db.prepare_cached(sql)?.query_map([session], read_row)?.collect()
}

pub(crate) fn get_status(db: &Connection, session: &SessionId) -> Result<QueueStatus> {
    let last_seq = db.prepare_cached("SELECT coalesce(max(seq), 0) FROM arrivals")?.query_row([], |row| row.get(0))?;
    Ok(list_backlogs(db, Some(session))?.pop().map_or(QueueStatus::EmptyThrough(last_seq), QueueStatus::Pending))
}

/// Urgent entries first, then in order of `seq`.
pub(crate) fn list_queued(db: &Connection, session: &SessionId, limit: i64) -> Result<Vec<QueueEntry>> {
    let sql = "SELECT seq, event, detail, urgent FROM arrivals WHERE state = 'queued' AND session = ?
        ORDER BY urgent DESC, seq LIMIT ?";
    let read_row = |row: &Row| {
        let (seq, event_seq, Json(detail), is_urgent) = row.try_into()?;
        Ok(QueueEntry { seq, event_seq, detail: StoredDetail::into(detail), is_urgent })
    };
    db.prepare_cached(sql)?.query_map(params![session, limit], read_row)?.collect()
}

/// The number of queued events for each wait of `session`, by the wait's `seq`.
pub(crate) fn count_queued_by_wait(db: &Connection, session: &SessionId) -> Result<BTreeMap<i64, u32>> {
    let sql = "SELECT wait.value ->> 0, count(*) FROM arrivals, json_each(detail, '$.waits') AS wait
        WHERE state = 'queued' AND session = ? AND detail ->> 'relation' = 'matched' GROUP BY 1";
    db.prepare_cached(sql)?.query_map([session], |row| row.try_into())?.collect()
}

/// Marks the entry as sent in `delivery`, or as withdrawn if that is `None`.
pub(crate) fn dequeue(db: &Connection, seq: i64, delivery: Option<&MessageId>) -> Result<()> {
    let sql = "UPDATE arrivals SET state = iif(?1 IS NULL, 'withdrawn', 'sent'), delivery = ?1 WHERE seq = ?2";
    db.prepare_cached(sql)?.execute(params![delivery, seq]).map(drop)
}

pub(crate) fn set_relay_message(db: &Connection, seq: i64, id: &str) -> Result<usize> {
    db.execute("UPDATE arrivals SET detail = json_set(detail, '$.relay_message', ?) WHERE seq = ?", params![id, seq])
}

/// The `seq` and `relay_message` of each queued entry of `session` that has one.
pub(crate) fn list_relay_messages(db: &Connection, session: &SessionId) -> Result<Vec<(i64, MessageId)>> {
    let sql = "SELECT seq, detail ->> '$.relay_message' AS id FROM arrivals
        WHERE state = 'queued' AND session = ? AND id IS NOT NULL";
    db.prepare(sql)?.query_map([session], |row| row.try_into())?.collect()
}

/// The sessions for which the event was queued and not withdrawn.
pub(crate) fn list_recipients(db: &Connection, event_seq: i64) -> Result<Vec<SessionId>> {
    let sql =
        "SELECT session FROM arrivals WHERE event = ? AND state != 'withdrawn' AND detail ->> 'relation' = 'matched'";
    db.prepare_cached(sql)?.query_map([event_seq], |row| row.get(0))?.collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) enum EntryState {
    Queued,
    /// Queued for an archived session. Only the read model distinguishes it from `Queued`.
    Held,
    Delivered,
    /// The wait was cancelled before delivery.
    Withdrawn,
    Failed,
}

/// The status of an event's delivery to one session.
#[derive(Debug, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DeliveryStatus {
    pub seq: i64,
    pub session: SessionId,
    pub wait_ids: Vec<String>,
    /// The session receives a conflict message instead of the event.
    pub is_conflict: bool,
    pub state: EntryState,
    /// Also `None` if the session was deleted, or archived under 0.3.0, before a message was rendered.
    pub failure: Option<DeliveryOutcome>,
    /// The reasons that a plugin's router gave.
    pub evidence: Vec<String>,
}

pub(crate) fn list_delivery_statuses(db: &Connection, event_seq: i64) -> Result<Vec<DeliveryStatus>> {
    let sql = "SELECT seq, session, detail, state, delivery, failure FROM arrivals WHERE event = ? ORDER BY seq";
    let read_row = |row: &Row| {
        let (seq, session, Json(detail), state, delivery, failure) = row.try_into()?;
        let state = match String::as_str(&state) {
            "queued" | "reserved" => EntryState::Queued,
            "sent" if is_delivery_pending(db, delivery)? => EntryState::Queued,
            "sent" => EntryState::Delivered,
            "withdrawn" => EntryState::Withdrawn,
            _ => EntryState::Failed,
        };
        let detail: EntryDetail = StoredDetail::into(detail);
        let (wait_ids, is_conflict) = (detail.list_wait_ids(), detail.relation == Relation::Conflict);
        Ok(DeliveryStatus { seq, session, wait_ids, is_conflict, state, failure, evidence: detail.evidence })
    };
    db.prepare_cached(sql)?.query_map([event_seq], read_row)?.collect()
}

pub(crate) fn find_failed_session(db: &Connection, seq: i64) -> Result<Option<SessionId>> {
    db.query_row("SELECT session FROM arrivals WHERE seq = ? AND state = 'failed'", [seq], |row| row.get(0)).optional()
}

/// Queues a failed entry again under a new `seq`, because the dispatcher ignores a `seq` that it has already taken.
pub(crate) fn requeue_failed(db: &Connection, seq: i64, now: UnixMillis) -> Result<Option<QueueBacklog>> {
    let sql = "DELETE FROM arrivals WHERE seq = ? AND state = 'failed' RETURNING session, event, detail";
    let deleted: Option<(_, _, Json<StoredDetail>)> = db.query_row(sql, [seq], |row| row.try_into()).optional()?;
    let Some((session, event_seq, Json(detail))) = deleted else { return Ok(None) };
    touch_session(db, &session, now)?;
    insert(db, &session, event_seq, detail, true, now).map(Some)
}
