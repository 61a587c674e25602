//! Finds the requests to a callback URL that were stored between the end of its wait and the next registration.

use rusqlite::{Connection, Result, params};

use super::events::EventHeader;
use crate::common::time::UnixMillis;
use crate::events::wait::Wait;

/// The unmatched events after `since` whose `source_event_id` starts with `id_prefix`, and which were received while
/// no wait had the session and id of `wait`.
pub(crate) fn list_events(
    db: &Connection,
    wait: &Wait,
    (source, id_prefix): (&str, &str),
    since: UnixMillis,
) -> Result<Vec<EventHeader>> {
    let sql = "SELECT seq, type, received_at FROM events
        WHERE source = ?1 AND source_event_id BETWEEN ?2 AND ?2 || '~' AND +disposition = 'unmatched' AND received_at > ?3
          AND NOT EXISTS (SELECT 1 FROM waits WHERE session = ?4 AND id = ?5 AND created_at <= received_at AND updated_at > received_at)";
    let values = params![source, id_prefix, since, wait.session, wait.spec.id];
    db.prepare_cached(sql)?.query_map(values, |row| row.try_into())?.collect()
}
