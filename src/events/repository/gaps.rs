//! The queries on `listeners` and `gap_notices`, and on the metadata from which a gap is derived.

use rusqlite::{Connection, OptionalExtension, Result, Row, params};

use super::waits::select_waits;
use crate::common::time::UnixMillis;
use crate::events::gap::listener::{Listener, ListenerKind, ListenerRow, StopCause};
use crate::events::gap::notice::GapNotice;
use crate::events::wait::Wait;
use crate::host::SessionId;
use crate::store::{Json, Writer, metadata};

/// Persisted keys of the store's metadata.
const REJECTION_KEY: &str = "events refused since";
const WEB_USE_KEY: &str = "web server accepted an event";

crate::store::impl_sql_enum!(StopCause);

pub(crate) struct PendingNotice {
    pub session: SessionId,
    pub wake_at: Option<UnixMillis>,
    pub due_at: UnixMillis,
}

pub(crate) fn list_listeners(db: &Connection) -> Result<Vec<ListenerRow>> {
    let sql = "SELECT address, alive_at, advertised_at, stop_cause, is_ephemeral, is_gap_queued FROM listeners";
    let read_row = |row: &Row| {
        let (address, alive_at, advertised_at, stop_cause, is_ephemeral, is_gap_queued) = row.try_into()?;
        Ok(ListenerRow { address, alive_at, advertised_at, stop_cause, is_ephemeral, is_gap_queued })
    };
    db.prepare_cached(sql)?.query_map([], read_row)?.collect()
}

pub(crate) fn save_listener(
    db: &Connection,
    listener: &Listener,
    cause: StopCause,
    alive_at: UnixMillis,
) -> Result<()> {
    let sql = "REPLACE INTO listeners VALUES
        (?1, ?2, iif(?3, ?2, coalesce((SELECT advertised_at FROM listeners WHERE address = ?1), 0)), ?4, ?5, false)";
    let Listener { address, kind, is_advertised, .. } = listener;
    db.write(sql, params![address, alive_at, is_advertised, cause, *kind == ListenerKind::Ephemeral])
}

pub(crate) fn mark_gap_queued(db: &Connection, address: &str) -> Result<()> {
    db.write("UPDATE listeners SET is_gap_queued = true WHERE address = ?", params![address])
}

pub(crate) fn delete_listener(db: &Connection, address: &str) -> Result<()> {
    db.write("DELETE FROM listeners WHERE address = ?", params![address])
}

pub(crate) fn get_notice(db: &Connection, session: &SessionId) -> Result<GapNotice> {
    let mut select = db.prepare_cached("SELECT record FROM gap_notices WHERE session = ?")?;
    Ok(select.query_row([session], |row| row.get(0)).optional()?.map_or_default(|Json(notice)| notice))
}

pub(crate) fn replace_notice(db: &Connection, session: &SessionId, notice: GapNotice) -> Result<()> {
    let (wake_at, due_at) = (notice.get_wake_time(), notice.get_due_time());
    db.write("REPLACE INTO gap_notices VALUES (?, ?, ?, ?)", params![session, wake_at, due_at, Json(notice)])
}

pub(crate) fn list_pending_notices(db: &Connection) -> Result<Vec<PendingNotice>> {
    let read_row = |row: &Row| {
        let (session, wake_at, due_at) = row.try_into()?;
        Ok(PendingNotice { session, wake_at, due_at })
    };
    let sql = "SELECT session, wake_at, due_at FROM gap_notices WHERE due_at IS NOT NULL";
    db.prepare_cached(sql)?.query_map([], read_row)?.collect()
}

/// The waits of `session` that are active or timed out since `since`, newest first. Includes owned waits.
pub(crate) fn list_waits(db: &Connection, session: &SessionId, since: UnixMillis, limit: i64) -> Result<Vec<Wait>> {
    let condition =
        "session = ? AND (state = 'active' OR state = 'timed_out' AND updated_at >= ?) ORDER BY seq DESC LIMIT ?";
    select_waits(db, condition, params![session, since, limit])
}

/// Keeps an earlier time.
pub(crate) fn insert_rejection_time(db: &dyn Writer, time: UnixMillis) -> Result<()> {
    metadata::insert_timestamp(db, REJECTION_KEY, time)
}

pub(crate) fn take_rejection_time(db: &Connection) -> Result<Option<UnixMillis>> {
    metadata::take_timestamp(db, REJECTION_KEY)
}

pub(crate) fn set_web_use_time(db: &dyn Writer, time: UnixMillis) -> Result<()> {
    metadata::set_timestamp(db, WEB_USE_KEY, time)
}

pub(crate) fn get_web_use_time(db: &Connection) -> Result<Option<UnixMillis>> {
    metadata::get_timestamp(db, WEB_USE_KEY)
}
