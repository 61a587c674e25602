//! The queries on the waits that a `wait_for` owns. Triggers of the schema release them.

use std::collections::HashSet;

use rusqlite::{Connection, OptionalExtension, Result, params};

use super::stored::StoredDetail;
use super::{queue, waits};
use crate::common::time::UnixMillis;
use crate::events::wait::{EntryDetail, Wait, WaitState};
use crate::host::{SessionId, WatchId};
use crate::store::{Json, Writer};

#[derive(Default)]
pub(crate) struct OwnedWaitStates {
    /// The id of each active wait.
    pub active_ids: HashSet<String>,
    /// The session of each wait that has an event, and when it got that event.
    pub reservations: Vec<(SessionId, UnixMillis)>,
}

pub(crate) fn find(db: &Connection, owner: &WatchId, id: &str) -> Result<Option<Wait>> {
    Ok(waits::select_waits(db, "owner = ? AND id = ?", params![owner, id])?.pop())
}

pub(crate) fn set_owner(db: &Connection, seq: i64, owner: &WatchId) -> Result<()> {
    db.write("UPDATE waits SET owner = ? WHERE seq = ?", params![owner, seq])
}

pub(crate) fn set_callback(db: &Connection, seq: i64, token: &str) -> Result<()> {
    db.write("UPDATE waits SET callback = ? WHERE seq = ?", params![token, seq])
}

/// Consumes `wait`, and keeps the event for its owner. Returns the `seq` of the entry.
pub(crate) fn reserve_event(
    db: &Connection,
    wait: &Wait,
    event_seq: i64,
    detail: EntryDetail,
    now: UnixMillis,
) -> Result<i64> {
    let arrival = queue::insert(db, &wait.session, Some(event_seq), detail, true, now)?.last_seq;
    db.write("UPDATE arrivals SET state = 'reserved' WHERE seq = ?", params![arrival])?;
    db.write("UPDATE waits SET arrival = ? WHERE seq = ?", params![arrival, wait.seq])?;
    waits::deactivate(db, wait.seq, WaitState::Consumed, now).map(|()| arrival)
}

/// The `seq` of the event that the wait `seq` has reserved, and the detail of its entry.
pub(crate) fn find_reservation(db: &Connection, seq: i64) -> Result<Option<(i64, EntryDetail)>> {
    let sql = "SELECT event, detail FROM arrivals WHERE seq = (SELECT arrival FROM waits WHERE seq = ?)";
    let row: Option<(_, Json<StoredDetail>)> =
        db.prepare_cached(sql)?.query_row([seq], |row| row.try_into()).optional()?;
    Ok(row.map(|(event_seq, Json(detail))| (event_seq, detail.into())))
}

/// The `seq` of each event that a wait of `owner` has reserved.
pub(crate) fn list_reserved_events(db: &Connection, owner: &WatchId) -> Result<Vec<i64>> {
    let sql = "SELECT event FROM waits CROSS JOIN arrivals ON arrivals.seq = arrival WHERE owner = ?";
    db.prepare_cached(sql)?.query_map([owner], |row| row.get(0))?.collect()
}

/// The receipt time and `seq` of every reserved event.
pub(crate) fn list_all_reserved_events(db: &Connection) -> Result<Vec<(UnixMillis, i64)>> {
    let sql = "SELECT received_at, event FROM waits INDEXED BY owned_waits
        CROSS JOIN arrivals ON arrivals.seq = arrival CROSS JOIN events ON events.seq = event WHERE owner IS NOT NULL";
    db.prepare(sql)?.query_map([], |row| row.try_into())?.collect()
}

pub(crate) fn get_states(db: &Connection) -> Result<OwnedWaitStates> {
    let sql = "SELECT state, iif(state = 'active', id, session), updated_at FROM waits INDEXED BY owned_waits
        WHERE owner IS NOT NULL";
    let (mut states, mut select) = (OwnedWaitStates::default(), db.prepare_cached(sql)?);
    for row in select.query_map([], |row| <(WaitState, String, UnixMillis)>::try_from(row))? {
        match row? {
            (WaitState::Active, id, _) => _ = states.active_ids.insert(id),
            (_, session, reserved_at) => states.reservations.push((session.into(), reserved_at)),
        }
    }
    Ok(states)
}

/// Ends the wait if it is active. Its event becomes delivered if `is_reported`, and otherwise withdrawn.
pub(crate) fn release(
    db: &dyn Writer,
    session: &SessionId,
    id: &str,
    is_reported: bool,
    has_timed_out: bool,
    now: UnixMillis,
) -> Result<()> {
    db.write("INSERT INTO wait_releases VALUES (?, ?, ?, ?, ?)", params![session, id, is_reported, has_timed_out, now])
}
