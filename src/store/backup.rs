//! The verified copy that is made before an upgrade.

use std::fs;
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use rusqlite::types::ValueRef;
use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::error::StoreErrorKind;
use super::location::copy_database;
use super::verify::{check_integrity, open_read_only};

/// Returns the path of a backup that has the same content as the file at `path`. The caller holds the file's write lock.
pub(super) fn ensure_backup(path: &Path, old: usize, new: usize) -> Result<PathBuf, StoreErrorKind> {
    let source = open_read_only(path)?;
    let expected = compute_digest(&source)?;
    // `VACUUM INTO` reads each table and index of `source` and copies it as it is, so this checks `source` too.
    let matches = |copy: &Path| {
        let db = open_read_only(copy)?;
        check_integrity(&db, "integrity_check")?;
        Ok::<_, StoreErrorKind>(compute_digest(&db)? == expected)
    };
    let backup = path.with_added_extension(format!("backup-v{old}-to-v{new}.sqlite"));
    if matches(&backup).unwrap_or(false) {
        return Ok(backup);
    }
    copy_database(&source, &backup.with_added_extension("partial"), |copy| {
        if !matches(copy)? {
            return Err(StoreErrorKind::BackupMismatch);
        }
        if backup.exists() {
            fs::rename(&backup, backup.with_added_extension("previous"))?;
        }
        Ok(fs::rename(copy, &backup)?)
    })?;
    Ok(backup)
}

/// A hash of the version, the schema and every row, independent of their order on disk.
fn compute_digest(db: &Connection) -> Result<u128, StoreErrorKind> {
    let mut tables = db.prepare("SELECT name FROM sqlite_schema WHERE type = 'table'")?;
    let tables = tables.query_map([], |row| row.get::<_, String>(0))?.collect::<Result<Vec<_>, _>>()?;
    let queries = tables.iter().map(|table| format!("SELECT * FROM \"{}\"", table.replace('"', "\"\"")));
    let mut sum = 0u128;
    for query in queries.chain(["PRAGMA user_version".into(), "SELECT name, sql FROM sqlite_schema".into()]) {
        let mut statement = db.prepare(&query)?;
        let (columns, query_hash) = (statement.column_count(), hash_value(query.as_str().into(), 0));
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            let mut hash = query_hash;
            for column in 0..columns {
                hash = hash_value(row.get_ref(column)?, hash);
            }
            sum = sum.wrapping_add(hash);
        }
    }
    Ok(sum)
}

/// Continues the hash `previous` with the type and the content of `value`.
fn hash_value(value: ValueRef, previous: u128) -> u128 {
    let hash_bytes = |bytes: &[u8]| xxh3_128_with_seed(bytes, previous as u64 ^ value.data_type() as u64);
    match value {
        ValueRef::Null => hash_bytes(&[]),
        ValueRef::Integer(number) => hash_bytes(&number.to_le_bytes()),
        ValueRef::Real(number) => hash_bytes(&number.to_le_bytes()),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => hash_bytes(bytes),
    }
}
