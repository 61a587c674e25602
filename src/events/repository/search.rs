//! Searches the event history. Every query uses an index.

use rusqlite::{Connection, Result, params};
use serde::Deserialize;
use ts_rs::TS;

use crate::events::event::Disposition::{self, Conflict, Dismissed, Escalated, Matched, Shared, Unmatched};

/// The first column of the index on `source_event_id` is `source`, so this seeks once per source.
const BY_SOURCE_EVENT_ID: &str = "+disposition = ?3 AND source_event_id = ?2 AND source IN (
    WITH RECURSIVE known (name) AS (
      SELECT min(source) FROM events WHERE source_event_id IS NOT NULL
      UNION ALL SELECT (SELECT min(source) FROM events WHERE source_event_id IS NOT NULL AND source > name)
        FROM known WHERE name IS NOT NULL LIMIT 1000)
    SELECT name FROM known)";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, TS)]
#[serde(rename_all = "camelCase")]
pub(crate) enum EventFilter {
    Matched,
    Unmatched,
    Conflict,
    Failed,
}

#[derive(Debug, Default, Deserialize, TS)]
pub(crate) struct EventQuery {
    /// An event's type, id or `source_event_id`.
    pub search: Option<String>,
    pub filter: Option<EventFilter>,
    pub before: Option<i64>,
}

/// The `seq` of the newest events that match `query`, newest first: at least `limit` of them, if that many exist.
pub(crate) fn find_events(db: &Connection, query: &EventQuery, limit: usize) -> Result<Vec<i64>> {
    let search = query.search.as_deref().map(str::trim).filter(|search| !search.is_empty());
    let select_newest = |from: &str, condition: &str, disposition: Option<Disposition>| -> Result<Vec<i64>> {
        let sql =
            format!("SELECT DISTINCT n FROM (SELECT {from}) WHERE n < ?1 AND {condition} ORDER BY n DESC LIMIT ?4");
        let values = params![query.before.unwrap_or(i64::MAX), search, disposition, limit as i64];
        db.prepare_cached(&sql)?.query_map(values, |row| row.get(0))?.collect()
    };
    let dispositions: &[_] = match query.filter {
        None if search.is_none() => return select_newest("seq AS n FROM events", "true", None),
        None => &[Matched, Shared, Unmatched, Dismissed, Escalated, Conflict],
        Some(EventFilter::Matched) => &[Matched, Shared],
        Some(EventFilter::Unmatched) => &[Unmatched, Dismissed, Escalated],
        Some(EventFilter::Conflict) => &[Conflict],
        Some(EventFilter::Failed) => {
            let from = "event AS n, type, id, source_event_id FROM arrivals CROSS JOIN events ON events.seq = event WHERE state = 'failed'";
            return select_newest(from, "(?2 IS NULL OR ?2 IN (type, id, source_event_id))", None);
        }
    };
    let conditions: &[_] = match search {
        Some(_) => &["disposition = ?3 AND type = ?2", "+disposition = ?3 AND id = ?2", BY_SOURCE_EVENT_ID],
        None => &["disposition = ?3"],
    };
    let mut found = std::collections::BTreeSet::new();
    for disposition in dispositions {
        for condition in conditions {
            found.extend(select_newest("seq AS n, * FROM events", condition, Some(*disposition))?);
        }
    }
    Ok(found.into_iter().rev().collect())
}

/// Seeks once per type, because `DISTINCT` would scan the whole index.
pub(crate) fn list_types(db: &Connection, limit: i64) -> Result<Vec<String>> {
    let sql = "WITH RECURSIVE known (kind) AS (
          SELECT min(type) FROM events
          UNION ALL SELECT (SELECT min(type) FROM events WHERE type > kind) FROM known WHERE kind IS NOT NULL LIMIT ?)
        SELECT kind FROM known WHERE kind IS NOT NULL";
    db.prepare_cached(sql)?.query_map([limit], |row| row.get(0))?.collect()
}
