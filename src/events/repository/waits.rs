//! The queries on `waits`. Lists and counts of active waits omit the owned ones, which their `wait_for` represents.

use std::collections::hash_map::{Entry, HashMap};
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, Params, Result, Row, params};

use super::stored::StoredSpec;
use super::wait_index::{self, IndexedPath};
use crate::common::id::generate_id;
use crate::common::time::UnixMillis;
use crate::events::wait::{Wait, WaitSpec, WaitState, find_unsatisfied};
use crate::host::SessionId;
use crate::json::{Document, PathCache};
use crate::store::Json;
use crate::text::condition::Condition;
use crate::wake::repository::touch_session;

const COLUMNS: &str =
    "seq, session, state, card, task_summary, callback, deadline, created_at, updated_at, owner, is_declared";

pub(super) fn select_waits(db: &Connection, condition: &str, values: impl Params) -> Result<Vec<Wait>> {
    let read_row = |row: &Row| {
        Ok(Wait {
            seq: row.get(0)?,
            session: row.get(1)?,
            state: row.get(2)?,
            spec: row.get::<_, Json<StoredSpec>>(3)?.0.into(),
            task_summary: row.get(4)?,
            callback_token: row.get(5)?,
            deadline: row.get(6)?,
            created_at: row.get(7)?,
            updated_at: row.get(8)?,
            owner: row.get(9)?,
            is_declared: row.get(10)?,
        })
    };
    db.prepare_cached(&format!("SELECT {COLUMNS} FROM waits WHERE {condition}"))?.query_map(values, read_row)?.collect()
}

pub(crate) fn insert(
    db: &Connection,
    session: &SessionId,
    spec: WaitSpec,
    summary: &str,
    now: UnixMillis,
) -> Result<Wait> {
    insert_row(db, session, spec, summary, false, now)
}

pub(crate) fn insert_declared(db: &Connection, session: &SessionId, spec: WaitSpec, now: UnixMillis) -> Result<Wait> {
    insert_row(db, session, spec, "", true, now)
}

fn insert_row(
    db: &Connection,
    session: &SessionId,
    spec: WaitSpec,
    summary: &str,
    is_declared: bool,
    now: UnixMillis,
) -> Result<Wait> {
    touch_session(db, session, now)?;
    let callback_token = Some(take_callback_token(db, session, &spec.id, is_declared)?.unwrap_or_else(generate_id));
    let stored = Json(StoredSpec::from(spec.clone()));
    let deadline = spec.timeout_s.map(|seconds| now + Duration::from_secs(seconds));
    let seq = db
        .prepare_cached("INSERT INTO waits VALUES (NULL, ?1, ?2, 'active', ?3, ?4, ?5, ?6, ?7, ?7, NULL, NULL, ?8)")?
        .insert(params![session, spec.id, stored, summary, callback_token, deadline, now, is_declared])?;
    wait_index::add_wait(db, seq, &spec)?;
    let (session, state, task_summary) = (session.clone(), WaitState::Active, summary.into());
    Ok(Wait {
        seq,
        session,
        state,
        spec,
        task_summary,
        callback_token,
        deadline,
        created_at: now,
        updated_at: now,
        owner: None,
        is_declared,
    })
}

/// Removes the token from the session's last wait of this `id`, and returns it.
fn take_callback_token(db: &Connection, session: &SessionId, id: &str, is_declared: bool) -> Result<Option<String>> {
    let sql = "SELECT seq, callback FROM waits INDEXED BY waits_by_id
        WHERE session = ? AND id = ? AND is_declared = ? ORDER BY seq DESC";
    let last = db.prepare_cached(sql)?.query_row(params![session, id, is_declared], |row| row.try_into()).optional()?;
    let Some((seq, Some(token))) = last else { return Ok(None) };
    revoke_callback(db, seq).map(|()| Some(token))
}

pub(crate) fn revoke_callback(db: &Connection, seq: i64) -> Result<()> {
    db.prepare_cached("UPDATE waits SET callback = NULL WHERE seq = ?")?.execute([seq]).map(drop)
}

/// The wait keeps its callback token, for the next wait of its id.
pub(crate) fn deactivate(db: &Connection, seq: i64, state: WaitState, now: UnixMillis) -> Result<()> {
    db.prepare_cached("UPDATE waits SET state = ?, deadline = NULL, updated_at = ? WHERE seq = ?")?
        .execute(params![state, now, seq])?;
    wait_index::remove_wait(db, seq)
}

/// Includes ended waits.
pub(crate) fn is_id_used(db: &Connection, session: &SessionId, id: &str) -> Result<bool> {
    db.prepare_cached("SELECT 1 FROM waits WHERE session = ? AND id = ?")?.exists(params![session, id])
}

pub(crate) fn get(db: &Connection, seq: i64) -> Result<Option<Wait>> {
    Ok(select_waits(db, "seq = ?", [seq])?.pop())
}

/// The open waits that match the event, oldest first.
pub(crate) fn find_matching(db: &Connection, kind: &str, body: &Document, now: UnixMillis) -> Result<Vec<Wait>> {
    WaitMatcher::new(db).find_matching(kind, body, now)
}

/// Matches consecutive events in one query, reading and compiling each wait once. While it exists, waits may end, because
/// it finds the candidates in the index each time, but none may be added or otherwise changed.
pub(crate) struct WaitMatcher<'a> {
    db: &'a Connection,
    paths_by_type: HashMap<String, Vec<IndexedPath>>,
    waits_by_seq: HashMap<i64, (Wait, Vec<Condition>)>,
}

impl<'a> WaitMatcher<'a> {
    pub(crate) fn new(db: &'a Connection) -> Self {
        Self { db, paths_by_type: HashMap::new(), waits_by_seq: HashMap::new() }
    }

    pub(crate) fn find_matching(&mut self, kind: &str, body: &Document, now: UnixMillis) -> Result<Vec<Wait>> {
        if !self.paths_by_type.contains_key(kind) {
            self.paths_by_type.insert(kind.into(), wait_index::list_paths(self.db, kind)?);
        }
        let (mut body, mut matching) = (PathCache::new(body), Vec::new());
        for seq in wait_index::find_candidates(self.db, &self.paths_by_type[kind], &mut body)? {
            let (wait, conditions) = match self.waits_by_seq.entry(seq) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => {
                    let Some(wait) = get(self.db, seq)? else { continue };
                    let conditions = wait.spec.compile_conditions();
                    entry.insert((wait, conditions))
                }
            };
            if wait.is_open(now) && wait.spec.matches_type(kind) && find_unsatisfied(conditions, &mut body).is_none() {
                matching.push(wait.clone());
            }
        }
        Ok(matching)
    }
}

/// The wait may have ended.
pub(crate) fn find_by_callback(db: &Connection, token: &str) -> Result<Option<Wait>> {
    Ok(select_waits(db, "callback = ?", [token])?.pop())
}

pub(crate) fn find_active(db: &Connection, session: &SessionId, id: &str) -> Result<Option<Wait>> {
    Ok(select_waits(db, "session = ? AND id = ? AND state = 'active'", params![session, id])?.pop())
}

pub(crate) fn list_active(db: &Connection, session: &SessionId) -> Result<Vec<Wait>> {
    select_waits(db, "session = ? AND state = 'active' AND owner IS NULL ORDER BY seq", [session])
}

pub(crate) fn list_newest_active(db: &Connection, session: &SessionId, limit: i64) -> Result<Vec<Wait>> {
    select_waits(
        db,
        "session = ? AND state = 'active' AND owner IS NULL ORDER BY seq DESC LIMIT ?",
        params![session, limit],
    )
}

/// Includes owned waits.
pub(crate) fn list_all_active(db: &Connection) -> Result<Vec<Wait>> {
    select_waits(db, "state = 'active' ORDER BY session, id", [])
}

pub(crate) fn list_active_before(db: &Connection, before_seq: i64, limit: i64) -> Result<Vec<Wait>> {
    select_waits(db, "seq < ? AND state = 'active' AND owner IS NULL ORDER BY seq DESC LIMIT ?", [before_seq, limit])
}

/// Includes ended waits.
pub(crate) fn list_newest(db: &Connection, limit: i64) -> Result<Vec<Wait>> {
    select_waits(db, "true ORDER BY seq DESC LIMIT ?", [limit])
}

pub(crate) fn list_expired(db: &Connection, now: UnixMillis) -> Result<Vec<Wait>> {
    select_waits(db, "deadline <= ? ORDER BY deadline LIMIT 1000", [now])
}

/// Includes ended waits.
pub(crate) fn list_ids(db: &Connection, session: &SessionId) -> Result<Vec<String>> {
    db.prepare("SELECT id FROM waits WHERE session = ?")?.query_map([session], |row| row.get(0))?.collect()
}

pub(crate) fn count_all_active(db: &Connection) -> Result<u32> {
    // Each count reads only an index.
    let sql = "SELECT (SELECT count(*) FROM waits WHERE state = 'active') - count(*)
        FROM waits INDEXED BY owned_waits WHERE owner IS NOT NULL AND state = 'active'";
    db.prepare_cached(sql)?.query_row([], |row| row.get(0))
}

pub(crate) fn count_active(db: &Connection, session: &SessionId) -> Result<u32> {
    db.prepare_cached("SELECT count(*) FROM waits WHERE session = ? AND state = 'active' AND owner IS NULL")?
        .query_row([session], |row| row.get(0))
}

/// The `seq` and deadline of each wait that was not created between `from` and `to`, earliest deadline first.
pub(crate) fn list_deadlines(db: &Connection, from: UnixMillis, to: UnixMillis) -> Result<Vec<(i64, UnixMillis)>> {
    let sql =
        "SELECT seq, deadline FROM waits WHERE deadline IS NOT NULL AND created_at NOT BETWEEN ? AND ? ORDER BY 2";
    db.prepare(sql)?.query_map([from, to], |row| row.try_into())?.collect()
}

pub(crate) fn cap_deadline(db: &Connection, seq: i64, max_deadline: UnixMillis) -> Result<usize> {
    db.execute("UPDATE waits SET deadline = ?1 WHERE seq = ?2 AND deadline > ?1", params![max_deadline, seq])
}

/// `None` if no wait is active, and `Some(None)` if no active wait has a deadline.
pub(crate) fn get_next_deadline(db: &Connection) -> Result<Option<Option<UnixMillis>>> {
    let sql = "SELECT (SELECT min(deadline) FROM waits WHERE deadline IS NOT NULL) FROM routes LIMIT 1";
    db.prepare_cached(sql)?.query_row([], |row| row.get(0)).optional()
}

/// The sessions with a wait that is active, or that changed since `cutoff`.
pub(crate) fn list_referenced_sessions(db: &Connection, cutoff: UnixMillis) -> Result<Vec<SessionId>> {
    // One seek per session, so that the cost does not grow with the number of waits.
    let sql = "WITH RECURSIVE holders (holder) AS (
          SELECT min(session) FROM waits
          UNION ALL SELECT (SELECT min(session) FROM waits WHERE session > holder) FROM holders WHERE holder IS NOT NULL)
        SELECT holder FROM holders
        WHERE EXISTS (SELECT 1 FROM waits WHERE session = holder AND (state = 'active' OR updated_at >= ?))";
    db.prepare(sql)?.query_map([cutoff], |row| row.get(0))?.collect()
}
