//! The queries on the waits that the config declares. All of them, ended or not, belong to one session.

use std::collections::HashSet;

use rusqlite::{Connection, OptionalExtension, Result, params};

use super::waits;
use crate::common::time::UnixMillis;
use crate::events::wait::Wait;
use crate::host::SessionId;
use crate::store::{Json, Writer};
use crate::wake::repository::touch_session;

/// One for each entry of the config that was last applied, including those that have fired or timed out.
pub(crate) fn list_current(db: &Connection) -> Result<Vec<Wait>> {
    waits::select_waits(db, "is_declared AND state != 'superseded'", [])
}

/// The first of `ids` that an active declared wait has.
pub(crate) fn find_active_id<'a>(db: &Connection, mut ids: impl Iterator<Item = &'a String>) -> Result<Option<String>> {
    let sql = "SELECT id FROM waits INDEXED BY declared_waits WHERE is_declared AND state = 'active'";
    let active: HashSet<String> = db.prepare_cached(sql)?.query_map([], |row| row.get(0))?.collect::<Result<_>>()?;
    Ok(ids.find(|id| active.contains(*id)).cloned())
}

/// Includes the waits of edited and removed entries, which may still have queue entries.
pub(crate) fn list_seqs(db: &Connection) -> Result<HashSet<i64>> {
    db.prepare_cached("SELECT seq FROM waits WHERE is_declared")?.query_map([], |row| row.get(0))?.collect()
}

pub(crate) fn get_session(db: &Connection) -> Result<Option<SessionId>> {
    db.prepare_cached("SELECT session FROM waits WHERE is_declared")?.query_row([], |row| row.get(0)).optional()
}

pub(crate) fn set_session(db: &Connection, session: &SessionId, now: UnixMillis) -> Result<()> {
    touch_session(db, session, now)?;
    db.write("UPDATE waits SET session = ? WHERE is_declared", params![session])
}

pub(crate) fn set_creation_time(db: &Connection, seq: i64, created_at: UnixMillis) -> Result<()> {
    db.write("UPDATE waits SET created_at = ? WHERE seq = ?", params![created_at, seq])
}

/// The ids of the declared waits for which the event was queued, in any session.
pub(crate) fn list_receiving_ids(db: &Connection, event_seq: i64) -> Result<Vec<String>> {
    let sql = "SELECT waits.id FROM arrivals CROSS JOIN json_each(detail, '$.waits') AS wait
        CROSS JOIN waits ON waits.seq = wait.value ->> 0
        WHERE event = ? AND detail ->> 'relation' = 'matched' AND is_declared";
    db.prepare_cached(sql)?.query_map([event_seq], |row| row.get(0))?.collect()
}

/// Queues a copy of the entry `seq` for `waits` of `session`. Its `seq` is new, because the dispatcher ignores old ones.
pub(crate) fn copy_entry(db: &Connection, seq: i64, session: &SessionId, waits: &[(i64, String)]) -> Result<()> {
    let sql = "INSERT INTO arrivals (session, event, detail, urgent, due_at)
        SELECT ?, event, json_set(detail, '$.waits', json(?)), urgent, due_at FROM arrivals WHERE seq = ?";
    db.write(sql, params![session, Json(waits), seq])
}

/// Deletes the entry `seq` if `waits` is empty.
pub(crate) fn set_entry_waits(db: &Connection, seq: i64, waits: &[(i64, String)]) -> Result<()> {
    if waits.is_empty() {
        return db.write("DELETE FROM arrivals WHERE seq = ?", params![seq]);
    }
    db.write(
        "UPDATE arrivals SET detail = json_set(detail, '$.waits', json(?)) WHERE seq = ?",
        params![Json(waits), seq],
    )
}
