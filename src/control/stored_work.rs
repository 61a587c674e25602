//! The work that the features have stored for each session.

use rusqlite::{Connection, Result};

use crate::common::time::UnixMillis;
use crate::host::SessionId;
use crate::{events, wake, watch};

/// The sessions with a watch, a queued event or a pending wake, each with the time at which that was last active.
pub(crate) fn list_stored_work(db: &Connection) -> Result<Vec<(SessionId, UnixMillis)>> {
    let lists = [
        watch::view::list_last_alive_times(db)?,
        events::view::list_queue_due_times(db)?,
        wake::view::list_pending_wake_times(db)?,
    ];
    Ok(lists.concat())
}
