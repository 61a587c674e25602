//! Read-only inspection of a store file.

use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::{Connection, OpenFlags};

use super::error::StoreErrorKind;

/// "dshw", in the file's header.
pub(super) const APPLICATION_ID: i32 = 0x6473_6877;
/// How long another connection may hold a lock before that counts as a failure.
pub(super) const BUSY_TIMEOUT: Duration = Duration::from_secs(5);
/// One attempt within [`BUSY_TIMEOUT`]. Between attempts the store's thread serves reads and spools the saves.
pub(super) const LOCK_ATTEMPT_TIMEOUT: Duration = Duration::from_millis(50);
const BUSY_RETRY_DELAY: Duration = Duration::from_millis(10);

/// The state of a store file.
pub(crate) enum StoreStatus {
    Missing,
    /// The next host to start upgrades it.
    Outdated,
    Current(rusqlite::Connection),
}

/// SQLite does not wait for some locks, such as the one for switching to the write-ahead log.
pub(super) fn retry_while_busy<T>(
    timeout: Duration,
    attempt: impl Fn() -> Result<T, StoreErrorKind>,
) -> Result<T, StoreErrorKind> {
    let deadline = Instant::now() + timeout;
    loop {
        match attempt() {
            Err(error) if error.is_busy() && Instant::now() < deadline => std::thread::sleep(BUSY_RETRY_DELAY),
            result => return result,
        }
    }
}

pub(super) fn inspect_database(
    path: &Path,
    migrations: &[&str],
    should_verify: bool,
) -> Result<StoreStatus, StoreErrorKind> {
    if !path.try_exists()? {
        return Ok(StoreStatus::Missing);
    }
    let db = open_read_only(path)?;
    let version = read_version(&db, migrations)?;
    if should_verify {
        check_integrity(&db, "quick_check")?;
    }
    Ok(if version < migrations.len() { StoreStatus::Outdated } else { StoreStatus::Current(db) })
}

pub(super) fn open_read_only(path: &Path) -> Result<Connection, StoreErrorKind> {
    #[cfg(unix)]
    super::locks::install_lock_override();
    let db = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    db.busy_timeout(LOCK_ATTEMPT_TIMEOUT)?;
    Ok(db)
}

/// 0 for an empty file.
pub(super) fn read_version(db: &Connection, migrations: &[&str]) -> Result<usize, StoreErrorKind> {
    let (application, version, objects): (i32, i32, i64) = db.query_row(
        "SELECT *, (SELECT count(*) FROM sqlite_schema) FROM pragma_application_id, pragma_user_version",
        [],
        |row| row.try_into(),
    )?;
    match (application, usize::try_from(version), objects) {
        (0, Ok(0), 0) => Ok(0),
        (APPLICATION_ID, Ok(version), _) if version > migrations.len() => Err(StoreErrorKind::NewerSchema(version)),
        (APPLICATION_ID, Ok(version @ 1..), _) => Ok(version),
        _ => Err(StoreErrorKind::WrongApplicationId),
    }
}

/// `pragma` is `quick_check`, or `integrity_check`, which also compares each index with its table.
pub(super) fn check_integrity(db: &Connection, pragma: &str) -> Result<(), StoreErrorKind> {
    let result: String = db.query_row(&format!("PRAGMA {pragma}(1)"), [], |row| row.get(0))?;
    if result != "ok" {
        return Err(StoreErrorKind::Corrupt(result.replace('\n', " ")));
    }
    check_foreign_keys(db)
}

pub(super) fn check_foreign_keys(db: &Connection) -> Result<(), StoreErrorKind> {
    if db.prepare("PRAGMA foreign_key_check")?.exists([])? {
        return Err(StoreErrorKind::ForeignKeyViolation);
    }
    Ok(())
}
