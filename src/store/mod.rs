//! The profile's SQLite file: its connection, migrations and backups. Each feature keeps its own queries.

mod backlog;
mod backup;
mod database;
mod error;
mod handle;
mod location;
#[cfg(unix)]
mod locks;
pub(crate) mod metadata;
mod migrations;
mod open;
#[cfg(unix)]
mod overwrite;
mod query;
mod save;
mod spool;
mod sql_types;
#[cfg(test)]
mod tests;
mod verify;
mod worker;

pub(crate) use error::StoreError;
pub(crate) use handle::Store;
use migrations::MIGRATIONS;
pub(crate) use query::PendingQuery;
pub(crate) use save::{Save, Writer};
pub(crate) use sql_types::{Json, impl_sql_enum};
pub(crate) use verify::StoreStatus;
pub(crate) use worker::StoreEvent;

/// Changes nothing. With `check_integrity`, reads the whole file to detect corruption.
pub(crate) fn inspect_store(path: &std::path::Path, check_integrity: bool) -> Result<StoreStatus, StoreError> {
    let inspect = || verify::inspect_database(path, MIGRATIONS, check_integrity);
    verify::retry_while_busy(verify::BUSY_TIMEOUT, inspect).map_err(|kind| kind.with_path(path))
}

/// Whether `path` is a file of any profile's store, even if its state directory is a symlink.
pub(crate) fn is_store_file(path: &std::path::Path) -> bool {
    let path = path.canonicalize().unwrap_or_default();
    let name = |level: usize| path.ancestors().nth(level).and_then(std::path::Path::file_name).unwrap_or_default();
    ["state.sqlite", "state.sqlite-shm", "state.sqlite-wal"].iter().any(|expected| name(0) == *expected)
        && (name(2) == "dsh-watch" || spool::has_spool(&path))
}

/// The database that a released version wrote, opened as the product opens it.
#[cfg(test)]
pub(crate) fn open_released_fixture(version: usize) -> (tempfile::TempDir, rusqlite::Connection) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("state.sqlite");
    std::fs::copy(format!("{}/__test__/fixtures/state-v{version}.sqlite", env!("CARGO_MANIFEST_DIR")), &path).unwrap();
    let db = open::open_database(&path, MIGRATIONS).unwrap();
    (directory, db)
}

/// The rows that version 0.3.0 wrote, in a store that is upgraded as the product upgrades it.
#[cfg(test)]
pub(crate) fn open_golden_store() -> (tempfile::TempDir, rusqlite::Connection) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("state.sqlite");
    let rows =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/__test__/fixtures/golden-0.3.0/store.sql"));
    open::open_database(&path, &MIGRATIONS[..2]).unwrap().execute_batch(&rows.unwrap()).unwrap();
    let db = open::open_database(&path, MIGRATIONS).unwrap();
    (directory, db)
}

#[cfg(test)]
pub(crate) fn open_in_memory() -> rusqlite::Connection {
    let db = rusqlite::Connection::open_in_memory().unwrap();
    db.execute_batch(&MIGRATIONS.concat()).unwrap();
    db
}
