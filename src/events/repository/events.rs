//! The queries on `events`.

use std::borrow::Cow;

use rusqlite::{Connection, OptionalExtension, Result, params};

use super::event_id::generate_event_id;
use crate::common::time::UnixMillis;
use crate::events::event::{Disposition, IncomingEvent, ResendRule, mask_id};
use crate::host::SessionId;
use crate::json::Document;
use crate::text::secrets::mask_secrets;

/// Limits how long one [`prune_history`] transaction blocks other queries.
pub(crate) const PRUNE_BATCH_SIZE: usize = 200;

pub(crate) struct EventRow {
    pub seq: i64,
    pub id: String,
    pub kind: String,
    pub source: String,
    pub source_event_id: Option<String>,
    pub received_at: UnixMillis,
    pub disposition: Disposition,
    pub summary: Option<String>,
    pub note: Option<String>,
    pub body: Document,
}

/// Finds a stored event that shares an id or a fingerprint with `event`. Returns its `seq`, its id, and whether
/// `event` is its duplicate.
pub(crate) fn find_previous(db: &Connection, event: &IncomingEvent) -> Result<Option<(i64, String, bool)>> {
    let sql = "SELECT seq, id, ?6 OR digest = ?5 FROM events WHERE source = ?1 AND source_event_id = ?2
        UNION ALL SELECT seq, id, true FROM events WHERE source = ?1 AND fingerprint = ?3
          AND (?7 IS NULL OR (digest = ?5 AND received_at BETWEEN ?7 AND ?8))
        UNION ALL SELECT seq, id, digest = ?5 FROM events WHERE id = ?4";
    let [source_event_id, fingerprint, id] = mask_ids(event);
    let (start, end) = match &event.resend_rule {
        ResendRule::Consecutive { window, .. } => (Some(window.start()), Some(window.end())),
        ResendRule::SameContent | ResendRule::SameId => (None, None),
    };
    let (source, ignores_content) = (mask_id(&event.source), event.resend_rule == ResendRule::SameId);
    let values = params![source, source_event_id, fingerprint, id, event.compute_digest(), ignores_content, start, end];
    db.prepare_cached(sql)?.query_row(values, |row| row.try_into()).optional()
}

/// The stored forms of `source_event_id`, `fingerprint` and `event_id`.
fn mask_ids(event: &IncomingEvent) -> [Option<Cow<'_, str>>; 3] {
    [&event.source_event_id, &event.fingerprint, &event.event_id].map(|id| id.as_deref().map(mask_id))
}

/// Stores `event` with its secrets masked. Returns the new row's `seq` and id.
pub(crate) fn insert(
    db: &Connection,
    event: &IncomingEvent,
    disposition: Disposition,
    note: Option<&str>,
    now: UnixMillis,
) -> Result<(i64, String)> {
    let [source_event_id, fingerprint, id] = mask_ids(event);
    let id = id.map_or_else(|| generate_event_id(db, now), |id| Ok(id.into_owned()))?;
    let (source, kind) = (mask_id(&event.source), mask_secrets(&event.kind));
    let [summary, note] = [event.summary.as_deref(), note].map(|text| text.map(mask_secrets));
    let (digest, body) = (event.compute_digest(), event.mask_body());
    if let ResendRule::Consecutive { .. } = event.resend_rule {
        let sql = "UPDATE events SET fingerprint = NULL WHERE source = ? AND fingerprint = ?";
        db.prepare_cached(sql)?.execute(params![source, fingerprint])?;
    }
    let values = params![
        id,
        source,
        source_event_id,
        fingerprint,
        digest,
        kind,
        now,
        disposition,
        note,
        summary,
        body,
        event.is_ping
    ];
    let sql = "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
    let seq = db.prepare_cached(sql)?.insert(values)?;
    Ok((seq, id))
}

/// If `read_body` is false, the stored body is not read and `body` is JSON `null`.
pub(crate) fn get(db: &Connection, seq: i64, read_body: bool) -> Result<EventRow> {
    let sql = "SELECT id, type, source, source_event_id, received_at, disposition, summary, note, iif(?, body, 'null')
        FROM events WHERE seq = ?";
    db.prepare_cached(sql)?.query_row(params![read_body, seq], |row| {
        let (id, kind, source, source_event_id, received_at, disposition, summary, note, body) = row.try_into()?;
        let body = Document::from_valid_json(body);
        Ok(EventRow { seq, id, kind, source, source_event_id, received_at, disposition, summary, note, body })
    })
}

pub(crate) fn is_ping(db: &Connection, seq: i64) -> Result<bool> {
    db.prepare_cached("SELECT is_ping FROM events WHERE seq = ?")?.query_row([seq], |row| row.get(0))
}

pub(crate) fn set_disposition(db: &Connection, seq: i64, disposition: Disposition) -> Result<usize> {
    db.prepare_cached("UPDATE events SET disposition = ? WHERE seq = ?")?.execute(params![disposition, seq])
}

/// The `seq`, type and time of an event.
pub(crate) type EventHeader = (i64, String, UnixMillis);

/// The newest `limit` events after `since`, newest first.
pub(crate) fn list_recent(db: &Connection, since: UnixMillis, limit: i64) -> Result<Vec<EventHeader>> {
    let sql =
        "SELECT * FROM (SELECT seq, type, received_at FROM events ORDER BY seq DESC LIMIT ?) WHERE received_at > ?";
    db.prepare_cached(sql)?.query_map(params![limit, since], |row| row.try_into())?.collect()
}

/// The events after `since` that a new wait of `session` can match, oldest first.
pub(crate) fn list_unclaimed(db: &Connection, session: &SessionId, since: UnixMillis) -> Result<Vec<EventHeader>> {
    let sql = "SELECT seq, type, received_at FROM events
          WHERE disposition IN ('unmatched', 'shared', 'conflict') AND received_at > ?2
        UNION SELECT events.seq, type, received_at FROM arrivals CROSS JOIN events ON events.seq = event
          WHERE state = 'withdrawn' AND session = ?1 AND received_at > ?2
        ORDER BY 3, 1";
    db.prepare_cached(sql)?.query_map(params![session, since], |row| row.try_into())?.collect()
}

/// Deletes one batch of the rows older than `before` that no queued or reserved entry needs. Returns the number of events deleted.
pub(crate) fn prune_history(db: &Connection, before: UnixMillis) -> Result<usize> {
    // `seq` increases with time, so the oldest events are found without an index on `received_at`.
    let sql = "DELETE FROM events WHERE received_at < ?1 AND seq IN (
        SELECT seq FROM events WHERE NOT EXISTS (SELECT 1 FROM arrivals WHERE event = events.seq AND state IN ('queued', 'reserved'))
        ORDER BY seq LIMIT ?2)";
    let event_count = db.execute(sql, params![before, PRUNE_BATCH_SIZE as i64])?;
    if event_count < PRUNE_BATCH_SIZE {
        let sql = "DELETE FROM arrivals INDEXED BY finished_timeouts WHERE event IS NULL AND state != 'queued' AND due_at < ?";
        db.execute(sql, [before])?;
        let sql = "DELETE FROM waits INDEXED BY ended_waits WHERE state != 'active' AND updated_at < ?
            AND owner IS NULL AND (NOT is_declared OR state = 'superseded')
            AND session NOT IN (SELECT session FROM arrivals WHERE state = 'queued')";
        db.execute(sql, [before])?;
    }
    Ok(event_count)
}
