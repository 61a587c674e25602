//! Named timestamps for the whole profile.

use rusqlite::{Connection, OptionalExtension, Result, params};

use super::save::Writer;
use crate::common::time::UnixMillis;

/// Returns the previous timestamp.
pub(crate) fn replace_timestamp(db: &Connection, name: &str, now: UnixMillis) -> Result<Option<UnixMillis>> {
    let before = get_timestamp(db, name)?;
    set_timestamp(db, name, now).map(|()| before)
}

pub(crate) fn set_timestamp(db: &dyn Writer, name: &str, time: UnixMillis) -> Result<()> {
    db.write("REPLACE INTO marks VALUES (?, ?)", params![name, time])
}

pub(crate) fn get_timestamp(db: &Connection, name: &str) -> Result<Option<UnixMillis>> {
    db.prepare_cached("SELECT at FROM marks WHERE name = ?")?.query_row([name], |row| row.get(0)).optional()
}

/// Keeps the timestamp if there is one.
pub(crate) fn insert_timestamp(db: &dyn Writer, name: &str, time: UnixMillis) -> Result<()> {
    db.write("INSERT OR IGNORE INTO marks VALUES (?, ?)", params![name, time])
}

pub(crate) fn take_timestamp(db: &Connection, name: &str) -> Result<Option<UnixMillis>> {
    db.prepare_cached("DELETE FROM marks WHERE name = ? RETURNING at")?.query_row([name], |row| row.get(0)).optional()
}
