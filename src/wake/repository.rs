//! The queries on `sessions` and `deliveries`, and on the metadata that marks a session as archived.

use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, Result, params};

use super::delivery::{Delivery, DeliveryOutcome, Urgency};
use super::throttle::DAY;
use crate::common::time::UnixMillis;
use crate::host::{MessageId, SenderId, SessionId};
use crate::store::{Json, Writer, impl_sql_enum, metadata};

/// Followed by a session id, a persisted key of the store's metadata.
const ARCHIVED_KEY_PREFIX: &str = "archived ";
const FINALIZED_DELIVERY_RETENTION: Duration = DAY.saturating_mul(7);
/// How long stored work is kept for a session that is not loaded.
pub(crate) const INACTIVE_SESSION_RETENTION: Duration = DAY.saturating_mul(90);

impl_sql_enum!(Urgency, DeliveryOutcome);

/// Lists the sessions that a feature's rows still need. Pruning deletes any other session that was last active before
/// the given cutoff, and the deletion cascades to the feature's rows.
pub(crate) type SessionReferences = fn(&Connection, UnixMillis) -> Result<Vec<SessionId>>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct SessionRow {
    pub credits_spent: u32,
    pub refilling_since: UnixMillis,
    /// The column `unanswered`.
    pub has_open_wake: bool,
    pub active_at: UnixMillis,
    /// The column `day`: the start of the 24-hour period, and the number of wakes in it.
    pub daily_count: Option<(UnixMillis, u32)>,
}

#[derive(Debug, serde::Serialize, ts_rs::TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct MessageView {
    pub id: MessageId,
    pub session: SessionId,
    /// The first 1,500 characters.
    pub text: String,
    pub created_at: UnixMillis,
    /// None while the message is pending.
    pub outcome: Option<DeliveryOutcome>,
}

/// Inserts the session's row if it is missing. Features' rows have a foreign key to it.
pub(crate) fn touch_session(db: &dyn Writer, session: &SessionId, now: UnixMillis) -> Result<()> {
    db.write("INSERT OR IGNORE INTO sessions (id, active_at) VALUES (?, ?)", params![session, now])
}

pub(super) fn save_session(db: &dyn Writer, session: &SessionId, row: SessionRow) -> Result<()> {
    let SessionRow { credits_spent, refilling_since, has_open_wake, active_at, daily_count } = row;
    touch_session(db, session, active_at)?;
    let sql = "UPDATE sessions SET credits_spent = ?, refilling_since = ?, unanswered = ?, active_at = ?, day = ?
        WHERE id = ?";
    db.write(sql, params![credits_spent, refilling_since, has_open_wake, active_at, Json(daily_count), session])
}

pub(super) fn mark_prompted(db: &dyn Writer, session: &SessionId) -> Result<()> {
    let now = UnixMillis::now();
    touch_session(db, session, now)?;
    db.write("UPDATE sessions SET prompted_at = ?1, active_at = ?1 WHERE id = ?2", params![now, session])
}

pub(super) fn get_session(db: &Connection, session: &SessionId) -> Result<Option<SessionRow>> {
    db.prepare_cached("SELECT credits_spent, refilling_since, unanswered, active_at, day FROM sessions WHERE id = ?")?
        .query_row([session], |row| {
            let (credits_spent, refilling_since, has_open_wake, active_at, Json(daily_count)) = row.try_into()?;
            Ok(SessionRow { credits_spent, refilling_since, has_open_wake, active_at, daily_count })
        })
        .optional()
}

/// The sessions with a pending wake or an open wake that is not older than `since`.
pub(super) fn list_sessions_to_wake(db: &Connection, since: UnixMillis) -> Result<Vec<SessionId>> {
    db.prepare_cached(
        "SELECT session FROM deliveries WHERE outcome IS NULL AND urgency != 'passive' AND created_at >= ?1
         UNION SELECT id FROM sessions WHERE unanswered AND active_at >= ?1",
    )?
    .query_map([since], |row| row.get(0))?
    .collect()
}

/// Finalizes the session's pending deliveries, and deletes it together with all features' rows for it.
pub(super) fn abandon_session(db: &Connection, session: &SessionId) -> Result<()> {
    db.execute("DELETE FROM sessions WHERE id = ?", [session])?;
    let update = "UPDATE deliveries SET outcome = ?, settled_at = ? WHERE session = ? AND outcome IS NULL";
    db.execute(update, params![DeliveryOutcome::SessionGone, UnixMillis::now(), session]).map(drop)
}

/// Stores a copy of the host's archive, for the read models. The CLI has no host to ask.
pub(super) fn replace_archived_sessions(db: &dyn Writer, sessions: &[SessionId], now: UnixMillis) -> Result<()> {
    db.write("DELETE FROM marks WHERE name GLOB ? || '*'", params![ARCHIVED_KEY_PREFIX])?;
    sessions.iter().try_for_each(|id| metadata::set_timestamp(db, &format_archived_key(id), now))
}

pub(crate) fn is_session_archived(db: &Connection, session: &SessionId) -> Result<bool> {
    Ok(metadata::get_timestamp(db, &format_archived_key(session))?.is_some())
}

fn format_archived_key(session: &SessionId) -> String {
    format!("{ARCHIVED_KEY_PREFIX}{session}")
}

/// The latest creation time of each session's pending deliveries that are not passive.
pub(crate) fn list_pending_wake_times(db: &Connection) -> Result<Vec<(SessionId, UnixMillis)>> {
    let sql = "SELECT session, max(created_at) FROM deliveries WHERE outcome IS NULL AND urgency != 'passive'
        GROUP BY session";
    db.prepare_cached(sql)?.query_map([], |row| row.try_into())?.collect()
}

pub(crate) fn insert_delivery(
    db: &dyn Writer,
    session: &SessionId,
    delivery: &Delivery,
    now: UnixMillis,
) -> Result<()> {
    let Delivery { id, sender, text, urgency } = delivery;
    db.write(
        "INSERT OR IGNORE INTO deliveries (id, session, sender, text, urgency, created_at) VALUES (?, ?, ?, ?, ?, ?)",
        params![id, session, sender, text, urgency, now],
    )
}

/// Oldest first, each with its creation time.
pub(super) fn list_pending(db: &Connection, session: &SessionId) -> Result<Vec<(Delivery, UnixMillis)>> {
    db.prepare_cached("SELECT id, sender, text, urgency, created_at FROM deliveries WHERE session = ? AND outcome IS NULL ORDER BY rowid")?
        .query_map([session], |row| {
            let (id, sender, text, urgency, created_at) = row.try_into()?;
            Ok((Delivery { id, sender, text, urgency }, created_at))
        })?
        .collect()
}

pub(super) fn finalize_deliveries(
    db: &dyn Writer,
    ids: &[MessageId],
    outcome: DeliveryOutcome,
    now: UnixMillis,
) -> Result<()> {
    let sql = "UPDATE deliveries SET outcome = ?, settled_at = ? WHERE id = ?";
    ids.iter().try_for_each(|id| db.write(sql, params![outcome, now, id]))
}

pub(super) fn withdraw_deliveries(db: &dyn Writer, session: &SessionId, sender: &SenderId) -> Result<()> {
    db.write(
        "UPDATE deliveries SET outcome = ?, settled_at = ? WHERE session = ? AND sender = ? AND outcome IS NULL",
        params![DeliveryOutcome::Withdrawn, UnixMillis::now(), session, sender],
    )
}

/// Newest first.
pub(crate) fn list_recent_messages(db: &Connection) -> Result<Vec<MessageView>> {
    db.prepare_cached(
        "SELECT id, session, substr(text, 1, 1500), created_at, outcome FROM deliveries ORDER BY rowid DESC LIMIT 10",
    )?
    .query_map([], |row| {
        let (id, session, text, created_at, outcome) = row.try_into()?;
        Ok(MessageView { id, session, text, created_at, outcome })
    })?
    .collect()
}

/// The sessions that received a user message since `from`, or else the one that received the last. Latest first.
pub(crate) fn list_prompted_sessions(db: &Connection, from: UnixMillis) -> Result<Vec<SessionId>> {
    let sql = "SELECT id FROM sessions WHERE prompted_at >= min(?, (SELECT max(prompted_at) FROM sessions))
        ORDER BY prompted_at DESC";
    db.prepare_cached(sql)?.query_map([from], |row| row.get(0))?.collect()
}

pub(crate) fn is_delivery_pending(db: &Connection, id: Option<MessageId>) -> Result<bool> {
    db.prepare_cached("SELECT 1 FROM deliveries WHERE id = ? AND outcome IS NULL")?.exists([id])
}

pub(super) fn prune_rows(db: &Connection, references: &[SessionReferences], now: UnixMillis) -> Result<()> {
    let (cutoff, finalized_cutoff) = (now - INACTIVE_SESSION_RETENTION, now - FINALIZED_DELIVERY_RETENTION);
    db.execute("DELETE FROM deliveries WHERE outcome IS NOT NULL AND settled_at < ?", [finalized_cutoff])?;
    let expire = "UPDATE deliveries SET outcome = ?, settled_at = ? WHERE outcome IS NULL AND created_at < ?";
    db.execute(expire, params![DeliveryOutcome::Expired, now, cutoff])?;
    let referenced = references.iter().map(|query| query(db, cutoff)).collect::<Result<Vec<_>>>()?.concat();
    let delete = "DELETE FROM sessions WHERE active_at < ?1 AND id NOT IN (SELECT value FROM json_each(?2))";
    db.execute(delete, params![cutoff, Json(referenced)]).map(drop)
}

#[cfg(test)]
mod tests;
