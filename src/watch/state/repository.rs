//! The queries on `watches` and `watch_files`.

use rusqlite::{Connection, OptionalExtension, Result, params};

use super::storage_macros::Convert;
use super::stored::{StoredKnownTemplates, StoredWatch};
use super::watch_state::{Phase, WatchState};
use crate::common::time::UnixMillis;
use crate::host::{SessionId, WatchId};
use crate::store::{Json, Writer};
use crate::tail::FileRecord;
use crate::wake::repository::{INACTIVE_SESSION_RETENTION, list_prompted_sessions, touch_session};
use crate::watch::source::SourceCheckpoint;
use crate::watch::trigger::KnownTemplates;

/// The `file` of the row in `watch_files` that holds a watch's known templates. No file has this id.
const TEMPLATES_ID: &str = "templates";
const UPSERT_FILE: &str = "INSERT INTO watch_files VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET record = ?3";

pub(crate) struct WatchRow {
    pub key: WatchId,
    pub session: SessionId,
    pub alive_at: UnixMillis,
    /// An unreadable record does not fail the query for the other rows.
    pub state: Result<WatchState>,
}

/// Deletes the row if the phase is [`Phase::Closed`].
pub(crate) fn save(
    db: &dyn Writer,
    key: &WatchId,
    session: &SessionId,
    state: WatchState,
    now: UnixMillis,
) -> Result<()> {
    if state.phase == Phase::Closed {
        // The trigger is not sufficient: if this save supersedes the first one, the watch has no row.
        db.write("DELETE FROM watch_files WHERE watch = ?", params![key])?;
        return db.write("DELETE FROM watches WHERE key = ?", params![key]);
    }
    touch_session(db, session, now)?;
    let sql = "INSERT INTO watches VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET alive_at = ?3, record = ?4";
    db.write(sql, params![key, session, now, Json::<StoredWatch>(state.convert())])
}

pub(super) fn replace_files(
    db: &dyn Writer,
    key: &WatchId,
    files: impl IntoIterator<Item = (String, FileRecord)>,
) -> Result<()> {
    db.write("DELETE FROM watch_files WHERE watch = ? AND file != ?", params![key, TEMPLATES_ID])?;
    files.into_iter().try_for_each(|(id, record)| save_file(db, key, &id, Some(record)))
}

/// Deletes the row if `record` is `None`.
pub(super) fn save_file(db: &dyn Writer, key: &WatchId, id: &str, record: Option<FileRecord>) -> Result<()> {
    let Some(record) = record else {
        return db.write("DELETE FROM watch_files WHERE watch = ? AND file = ?", params![key, id]);
    };
    db.write(UPSERT_FILE, params![key, id, Json(record)])
}

pub(super) fn save_templates(db: &dyn Writer, key: &WatchId, templates: KnownTemplates) -> Result<()> {
    db.write(UPSERT_FILE, params![key, TEMPLATES_ID, Json::<StoredKnownTemplates>(templates.convert())])
}

fn load_templates(db: &Connection, key: &WatchId, mut state: WatchState) -> Result<WatchState> {
    if let Some(novelty) = &mut state.novelty {
        let mut select = db.prepare_cached("SELECT record FROM watch_files WHERE watch = ? AND file = ?")?;
        let record = select.query_row(params![key, TEMPLATES_ID], |row| row.get(0)).optional()?;
        novelty.known = record.map_or_default(|Json::<StoredKnownTemplates>(stored)| stored.convert());
    }
    Ok(state)
}

fn load_files(db: &Connection, key: &WatchId, mut state: WatchState) -> Result<WatchState> {
    if let Some(SourceCheckpoint::File(checkpoint)) = &mut state.checkpoint
        && checkpoint.is_glob()
    {
        let mut select = db.prepare_cached("SELECT record FROM watch_files WHERE watch = ? AND file != ?")?;
        for record in select.query_map(params![key, TEMPLATES_ID], |row| row.get(0).map(|Json(record)| record))? {
            checkpoint.add_record(record?);
        }
    }
    Ok(state)
}

/// In the order in which they were armed.
pub(crate) fn list_by_session(db: &Connection, session: &SessionId) -> Result<Vec<WatchRow>> {
    select_rows(db, "session = ?", [session])
}

pub(crate) fn list_all(db: &Connection) -> Result<Vec<WatchRow>> {
    select_rows(db, "true", [])
}

pub(crate) fn find_by_key(db: &Connection, key: &WatchId) -> Result<Option<WatchRow>> {
    Ok(select_rows(db, "key = ?", [key])?.pop())
}

fn select_rows(db: &Connection, condition: &str, values: impl rusqlite::Params) -> Result<Vec<WatchRow>> {
    db.prepare_cached(&format!("SELECT key, session, alive_at, record FROM watches WHERE {condition} ORDER BY rowid"))?
        .query_map(values, |row| {
            let (key, state) = (row.get(0)?, row.get(3).map(|Json::<StoredWatch>(stored)| stored.convert()));
            let state = state.and_then(|state| load_files(db, &key, state));
            let state = state.and_then(|state| load_templates(db, &key, state));
            // The error is not logged, because it may quote the record.
            let state = state.inspect_err(|_| tracing::warn!(%key, "failed to deserialize a stored watch"));
            Ok(WatchRow { key, session: row.get(1)?, alive_at: row.get(2)?, state })
        })?
        .collect()
}

pub(crate) fn mark_alive(db: &Connection, keys: &[WatchId], now: UnixMillis) -> Result<()> {
    let mut update = db.prepare_cached("UPDATE watches SET alive_at = ? WHERE key = ?")?;
    keys.iter().try_for_each(|key| update.execute(params![now, key]).map(drop))
}

/// The sessions with a watch whose `alive_at` is between `from` and `to`, most recent first. Every root session has the
/// `autoArm` watches, so those count only if the session was prompted since `from`, or was prompted last.
/// A wait counts even if its `alive_at` is before `from`.
pub(crate) fn list_sessions_alive_between(db: &Connection, from: UnixMillis, to: UnixMillis) -> Result<Vec<SessionId>> {
    let sql = "SELECT session FROM watches WHERE alive_at <= ?2 AND (alive_at >= ?1 OR record -> 'wait' IS NOT NULL)
           AND (record ->> 'standing' IS NULL OR session IN (SELECT value FROM json_each(?3)))
         GROUP BY session ORDER BY max(alive_at) DESC";
    let prompted = Json(list_prompted_sessions(db, from)?);
    db.prepare_cached(sql)?.query_map(params![from, to, prompted], |row| row.get(0))?.collect()
}

pub(crate) fn list_referenced_sessions(db: &Connection, _cutoff: UnixMillis) -> Result<Vec<SessionId>> {
    db.prepare("SELECT DISTINCT session FROM watches")?.query_map([], |row| row.get(0))?.collect()
}

/// The latest `alive_at` of each session's watches, ignoring `autoArm` watches and waits.
pub(crate) fn list_last_alive_times(db: &Connection) -> Result<Vec<(SessionId, UnixMillis)>> {
    let sql = "SELECT session, max(alive_at) FROM watches
         WHERE record ->> 'standing' IS NULL AND record -> 'wait' IS NULL GROUP BY session";
    db.prepare_cached(sql)?.query_map([], |row| row.try_into())?.collect()
}

pub(crate) fn delete_expired(db: &Connection, now: UnixMillis) -> Result<usize> {
    db.prepare_cached("DELETE FROM watches WHERE alive_at < ?")?.execute([now - INACTIVE_SESSION_RETENTION])
}
