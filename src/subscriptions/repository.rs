//! The queries on `suspended_goals`.

use rusqlite::{Connection, OptionalExtension, Result, params};

use crate::common::time::UnixMillis;
use crate::host::SessionId;
use crate::store::Writer;
use crate::wake::repository::touch_session;

pub(super) fn get_suspended_goal(db: &Connection, session: &SessionId) -> Result<Option<String>> {
    db.prepare_cached("SELECT goal FROM suspended_goals WHERE session = ?")?
        .query_row([session], |row| row.get(0))
        .optional()
}

pub(super) fn set_suspended_goal(db: &dyn Writer, session: &SessionId, goal: Option<&str>) -> Result<()> {
    let Some(goal) = goal else { return db.write("DELETE FROM suspended_goals WHERE session = ?", params![session]) };
    touch_session(db, session, UnixMillis::now())?;
    db.write("REPLACE INTO suspended_goals VALUES (?, ?)", params![session, goal])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_suspended_goal_of_a_version_3_store_is_read_and_deleted_with_its_session() {
        let (_directory, db) = crate::store::open_released_fixture(3);
        let session = db.query_row("SELECT id FROM sessions", [], |row| row.get(0)).unwrap();
        assert!(get_suspended_goal(&db, &session).unwrap().is_some_and(|goal| goal.starts_with("goal-")));
        db.execute("DELETE FROM sessions", []).unwrap();
        assert_eq!(get_suspended_goal(&db, &session), Ok(None));
    }
}
