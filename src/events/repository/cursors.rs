//! The queries on `pull_cursors`, and its format. Field names are JSON keys in users' stores: never rename one, and give
//! a new one a default.

use rusqlite::{Connection, OptionalExtension, Result, params};
use serde::{Deserialize, Serialize};

use crate::common::time::UnixMillis;
use crate::events::event::mask_id;
use crate::store::Json;

/// How far a pull source has been read. Its times are on this machine's clock.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Cursor {
    pub url: String,
    /// Earlier events are not fetched.
    pub started_at: UnixMillis,
    /// Each event that occurred from `started_at` to this time is stored, or was reported as lost.
    pub synced_through: UnixMillis,
    /// When a request last succeeded.
    pub progressed_at: UnixMillis,
    pub position: Position,
    pub failure: Option<Failure>,
    /// The latest one.
    pub loss: Option<Loss>,
}

/// The part of a cursor that is valid only for its `url`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Position {
    /// Earlier events are ignored. On the server's clock, so it is set by the first response.
    pub min_time: Option<UnixMillis>,
    /// GitHub: `synced_through` on the server's clock.
    pub listed_through: UnixMillis,
    /// GitHub: the deliveries that gave no event, oldest first.
    pub skipped: Vec<SkippedDelivery>,
    /// Svix: the ids of the last messages that were reported as lost, because a page can be delivered again.
    pub lost_ids: Vec<String>,
    /// Svix `poller`.
    pub iterator: Option<String>,
    /// Svix `polling-endpoint`.
    pub consumer_id: Option<String>,
    /// Svix `polling-endpoint`: the last stored message, until the server has acknowledged that.
    pub uncommitted_offset: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SkippedDelivery {
    pub id: u64,
    pub guid: String,
    pub event: String,
    /// On the server's clock.
    pub time: UnixMillis,
    /// `None` if another request would have the same result.
    pub retry_at: Option<UnixMillis>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Failure {
    pub since: UnixMillis,
    pub message: String,
    pub fix: String,
    /// The end of a rate limit.
    pub retry_at: Option<UnixMillis>,
    /// Identifies the credential to which `retry_at` applies. It is too short to reveal the credential.
    #[serde(default)]
    pub credential_checksum: Option<u16>,
    pub is_reported_to_waits: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Loss {
    pub detected_at: UnixMillis,
    pub message: String,
    pub fix: String,
}

pub(crate) fn find(db: &Connection, source: &str) -> Result<Option<Cursor>> {
    let sql = "SELECT record FROM pull_cursors WHERE source = ?";
    db.prepare_cached(sql)?.query_row([source], |row| row.get::<_, Json<Cursor>>(0).map(|json| json.0)).optional()
}

/// Each source's name and cursor, by name.
pub(crate) fn list(db: &Connection) -> Result<Vec<(String, Cursor)>> {
    db.prepare_cached("SELECT source, record FROM pull_cursors ORDER BY source")?
        .query_map([], |row| Ok((row.get(0)?, row.get::<_, Json<Cursor>>(1)?.0)))?
        .collect()
}

pub(crate) fn replace(db: &Connection, source: &str, cursor: &Cursor) -> Result<()> {
    db.prepare_cached("REPLACE INTO pull_cursors VALUES (?, ?)")?.execute(params![source, Json(cursor)]).map(drop)
}

pub(crate) fn delete(db: &Connection, source: &str) -> Result<()> {
    db.execute("DELETE FROM pull_cursors WHERE source = ?", [source]).map(drop)
}

pub(crate) fn is_event_stored(db: &Connection, source: &str, source_event_id: &str) -> Result<bool> {
    db.prepare_cached("SELECT 1 FROM events WHERE source = ? AND source_event_id = ?")?
        .exists(params![mask_id(source), mask_id(source_event_id)])
}
