//! The queries on `daemon`, which has at most one row.

use rusqlite::{Connection, OptionalExtension, Result, params};

use crate::host::SessionId;
use crate::store::Save;

/// The daemon's session, and the last brief that was sent to it.
pub(super) type DaemonRow = (SessionId, Option<String>);

pub(super) fn get_daemon(db: &Connection) -> Result<Option<DaemonRow>> {
    db.query_row("SELECT session, brief FROM daemon", [], |row| row.try_into()).optional()
}

pub(super) fn prepare_save((session, brief): DaemonRow) -> Save {
    Save::replace("daemon", move |db| db.write("REPLACE INTO daemon VALUES (1, ?, ?)", params![session, brief]))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_daemon_of_a_version_1_store_keeps_its_brief() {
        let (_directory, db) = crate::store::open_released_fixture(1);
        assert_eq!(super::get_daemon(&db).unwrap().unwrap().1.as_deref(), Some("Triage the log."));
    }

    #[test]
    fn the_golden_daemon_row_is_read() {
        let (_directory, db) = crate::store::open_golden_store();
        assert_eq!(super::get_daemon(&db), Ok(Some(("session-daemon".into(), Some("Triage the log.".into())))));
    }
}
