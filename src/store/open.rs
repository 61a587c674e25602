//! Opens the file: creates it, migrates it after a backup, or rejects it unchanged.

use std::path::Path;

use rusqlite::{Connection, TransactionBehavior};

use super::backup;
use super::error::StoreErrorKind;
use super::location::get_sidecar_paths;
use super::verify::{
    APPLICATION_ID, BUSY_TIMEOUT, LOCK_ATTEMPT_TIMEOUT, check_foreign_keys, inspect_database, read_version,
};
use crate::common::diagnostics::LogError;

/// A larger file is not scanned when it is opened. It is rejected when a query finds corruption.
const MAX_VERIFIED_BYTES: u64 = 2 << 20;

pub(super) fn open_database(path: &Path, migrations: &[&str]) -> Result<Connection, StoreErrorKind> {
    crate::common::fs::create_private_parent(path)?;
    #[cfg(unix)]
    super::locks::install_lock_override();
    repair_sidecar_permissions(path);
    let [wal, _] = get_sidecar_paths(path);
    let paths = [path, &wal];
    let should_verify =
        paths.iter().flat_map(|path| path.metadata()).map(|file| file.len()).sum::<u64>() <= MAX_VERIFIED_BYTES;
    // Read-only, because closing a writable connection would rewrite a file that may be rejected.
    match inspect_database(path, migrations, should_verify) {
        // A kill before the switch to the write-ahead log leaves a journal, which only a writer can roll back.
        Err(error) if error.needs_rollback() => {
            read_version(&Connection::open(path)?, migrations)?;
            inspect_database(path, migrations, should_verify)?
        }
        inspected => inspected?,
    };
    let mut db = Connection::open(path)?;
    db.busy_timeout(LOCK_ATTEMPT_TIMEOUT)?;
    db.set_prepared_statement_cache_capacity(128);
    if read_version(&db, migrations)? < migrations.len() {
        migrate(&mut db, path, migrations)?;
    }
    // With a write-ahead log, NORMAL survives a process crash without an fsync for each commit.
    // Without `fullfsync`, an fsync on macOS leaves the data in the drive's cache.
    // Senders' random ids scatter writes over a large index, which a larger cache and rarer checkpoints absorb.
    db.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON; PRAGMA fullfsync = ON;
         PRAGMA journal_size_limit = 40000000; PRAGMA wal_autocheckpoint = 8000; PRAGMA cache_size = -16000;
         PRAGMA temp_store = MEMORY;",
    )?;
    // After the switch to the write-ahead log, only a read creates its files.
    read_version(&db, migrations)?;
    Ok(db)
}

/// SQLite gives the sidecars of a read-only database its permissions, which they keep when it is made writable.
fn repair_sidecar_permissions(path: &Path) {
    let is_read_only = |path: &Path| path.metadata().is_ok_and(|file| file.permissions().readonly());
    for sidecar in get_sidecar_paths(path).iter().filter(|sidecar| is_read_only(sidecar) && !is_read_only(path)) {
        let permissions = path.metadata().map(|file| file.permissions());
        permissions.and_then(|mode| std::fs::set_permissions(sidecar, mode)).log_error("make a store file writable");
    }
}

fn migrate(db: &mut Connection, path: &Path, migrations: &[&str]) -> Result<(), StoreErrorKind> {
    // A migration may rebuild a table that others refer to. The keys are checked before it commits.
    db.pragma_update(None, "foreign_keys", false)?;
    let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Read again under the lock: another process may have migrated it already.
    let (old, new) = (read_version(&transaction, migrations)?, migrations.len());
    let backup = (1..new).contains(&old).then(|| backup::ensure_backup(path, old, new)).transpose()?;
    let upgrade = || {
        transaction.execute_batch(&migrations[old..].concat())?;
        transaction
            .execute_batch(&format!("PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {new};"))?;
        check_foreign_keys(&transaction)?;
        transaction.busy_timeout(BUSY_TIMEOUT)?;
        Ok(transaction.commit()?)
    };
    upgrade().map_err(|cause| match backup {
        Some(backup) => StoreErrorKind::MigrationFailed { cause: Box::new(cause), backup },
        None => cause,
    })
}

#[cfg(test)]
mod tests;
