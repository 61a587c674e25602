//! The queries on `restarts`, `continuations` and `open_turns`.

use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, Result, params};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::impact::{AffectedSession, Continuation};
use crate::common::time::UnixMillis;
use crate::host::{Queues, SessionId};
use crate::store::{Json, Writer};
use crate::wake::repository::{INACTIVE_SESSION_RETENTION, touch_session};

/// The JSON in `continuations.continuation`. Its keys must not change, and [`list_sessions_to_wake`] names `wake`.
#[derive(Serialize, Deserialize)]
struct StoredContinuation {
    wake: bool,
    lost: Vec<String>,
    queues: StoredQueues,
    goal: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredQueues {
    next_step: Vec<Value>,
    next_turn: Vec<Value>,
}

pub(super) struct PendingContinuation {
    pub boot: String,
    pub reason: String,
    pub stopped_at: UnixMillis,
    pub continuation: Continuation,
}

pub(super) struct OpenTurnRow {
    pub alive_at: UnixMillis,
    pub times_continued: u32,
}

#[derive(Debug, Serialize, ts_rs::TS)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RestartView {
    boot: String,
    reason: String,
    /// None for a request from the settings page.
    caller: Option<SessionId>,
    decided_at: UnixMillis,
    /// None if the restart was cancelled.
    stopped_at: Option<UnixMillis>,
    up_at: Option<UnixMillis>,
    continued: Vec<SessionId>,
}

pub(super) fn insert_restart(db: &Connection, boot: &str, reason: &str, caller: Option<&SessionId>) -> Result<()> {
    let now = UnixMillis::now();
    db.execute("DELETE FROM restarts WHERE decided_at < ?", [now - INACTIVE_SESSION_RETENTION])?;
    let insert = "INSERT INTO restarts (boot, reason, caller, decided_at) VALUES (?, ?, coalesce(?, ''), ?)";
    db.execute(insert, params![boot, reason, caller, now]).map(drop)
}

/// The upper bound excludes restarts that are in the future after a clock rollback, which would otherwise block new ones.
pub(super) fn count_restarts(db: &Connection, window: Duration) -> Result<u32> {
    let range = [UnixMillis::now() - window, UnixMillis::now()];
    db.query_row("SELECT count(*) FROM restarts WHERE decided_at BETWEEN ? AND ?", range, |row| row.get(0))
}

/// Newest first.
pub(crate) fn list_restarts(db: &Connection) -> Result<Vec<RestartView>> {
    db.prepare_cached(
        "SELECT boot, reason, nullif(caller, ''), decided_at, stopped_at, up_at, coalesce(continued, '[]')
         FROM restarts ORDER BY rowid DESC LIMIT 50",
    )?
    .query_map([], |row| {
        let (boot, reason, caller, decided_at, stopped_at, up_at, Json(continued)) = row.try_into()?;
        Ok(RestartView { boot, reason, caller, decided_at, stopped_at, up_at, continued })
    })?
    .collect()
}

/// A `stopped_at` of None marks the restart as cancelled.
pub(super) fn replace_continuations(
    db: &dyn Writer,
    boot: &str,
    affected: Vec<AffectedSession>,
    stopped_at: Option<UnixMillis>,
) -> Result<()> {
    db.write("DELETE FROM continuations WHERE boot = ?", params![boot])?;
    let mut woken = Vec::new();
    for AffectedSession { session, continuation, .. } in affected {
        let Continuation { needs_wake, lost_work, queues, armed_goal } = continuation;
        let queues = StoredQueues { next_step: queues.next_step, next_turn: queues.next_turn };
        let stored = StoredContinuation { wake: needs_wake, lost: lost_work, queues, goal: armed_goal };
        touch_session(db, &session, UnixMillis::now())?;
        db.write("INSERT INTO continuations VALUES (?, ?, ?)", params![boot, session, Json(stored)])?;
        woken.extend(needs_wake.then_some(session));
    }
    let update = "UPDATE restarts SET stopped_at = ?, continued = ? WHERE boot = ?";
    db.write(update, params![stopped_at, Json(woken), boot])
}

/// Sets `up_at` of the restarts that were waiting for a new host, and returns their boot ids.
pub(super) fn complete_restarts(db: &Connection, now: UnixMillis) -> Result<Vec<String>> {
    db.prepare("UPDATE restarts SET up_at = ? WHERE up_at IS NULL AND stopped_at IS NOT NULL RETURNING boot")?
        .query_map([now], |row| row.get(0))?
        .collect()
}

/// Lists the callers first.
pub(super) fn list_sessions_to_wake(db: &Connection, since: UnixMillis) -> Result<Vec<SessionId>> {
    db.prepare(
        "SELECT session FROM continuations JOIN restarts USING (boot)
         WHERE stopped_at >= ? AND continuation ->> 'wake' ORDER BY session != caller",
    )?
    .query_map([since], |row| row.get(0))?
    .collect()
}

pub(super) fn list_continuations(db: &Connection, session: &SessionId) -> Result<Vec<PendingContinuation>> {
    db.prepare_cached(
        "SELECT boot, reason, stopped_at, continuation FROM continuations JOIN restarts USING (boot)
         WHERE session = ? ORDER BY stopped_at",
    )?
    .query_map([session], |row| {
        let (boot, reason, stopped_at, Json(StoredContinuation { wake, lost, queues, goal })) = row.try_into()?;
        let queues = Queues { next_step: queues.next_step, next_turn: queues.next_turn };
        let continuation = Continuation { needs_wake: wake, lost_work: lost, queues, armed_goal: goal };
        Ok(PendingContinuation { boot, reason, stopped_at, continuation })
    })?
    .collect()
}

pub(super) fn delete_continuation(db: &dyn Writer, boot: &str, session: &SessionId) -> Result<()> {
    db.write("DELETE FROM continuations WHERE boot = ? AND session = ?", params![boot, session])
}

pub(super) fn touch_open_turn(db: &dyn Writer, session: &SessionId) -> Result<()> {
    let now = UnixMillis::now();
    touch_session(db, session, now)?;
    db.write(
        "INSERT INTO open_turns (session, alive_at) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET alive_at = ?2",
        params![session, now],
    )
}

pub(super) fn delete_open_turn(db: &dyn Writer, session: &SessionId) -> Result<()> {
    db.write("DELETE FROM open_turns WHERE session = ?", params![session])
}

pub(super) fn set_continuation_count(db: &dyn Writer, session: &SessionId, count: u32) -> Result<()> {
    db.write("UPDATE open_turns SET times_continued = ? WHERE session = ?", params![count, session])
}

pub(super) fn get_open_turn(db: &Connection, session: &SessionId) -> Result<Option<OpenTurnRow>> {
    db.prepare_cached("SELECT alive_at, times_continued FROM open_turns WHERE session = ?")?
        .query_row([session], |row| Ok(OpenTurnRow { alive_at: row.get(0)?, times_continued: row.get(1)? }))
        .optional()
}

pub(super) fn list_open_turns(db: &Connection, since: UnixMillis) -> Result<Vec<SessionId>> {
    db.prepare("SELECT session FROM open_turns WHERE alive_at >= ?")?.query_map([since], |row| row.get(0))?.collect()
}

#[cfg(test)]
mod tests;
