//! Detects that the open files are no longer those at the store's path, and recreates the store there.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use file_id::{FileId, get_file_id};
use rusqlite::Connection;

use super::error::StoreErrorKind;
use crate::common::diagnostics::LogError;
use crate::common::fs::create_private_parent;

/// The `-wal` and `-shm` files. SQLite puts them beside the target of a symlink.
pub(super) fn get_sidecar_paths(path: &Path) -> [PathBuf; 2] {
    let target = path.is_symlink().then(|| path.canonicalize().ok()).flatten().unwrap_or_else(|| path.into());
    ["-wal", "-shm"].map(|suffix| std::ffi::OsString::from_iter([target.as_os_str(), suffix.as_ref()]).into())
}

/// `None` for a missing file.
#[derive(Clone, Copy, Debug)]
pub(super) struct StoreFileIds {
    pub database: Option<FileId>,
    sidecars: [Option<FileId>; 2],
}

impl StoreFileIds {
    pub(super) fn read(path: &Path) -> io::Result<Self> {
        let read_id = |path: &Path| match get_file_id(path) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
            result => result.map(Some),
        };
        let [wal, shm] = get_sidecar_paths(path);
        Ok(Self { database: read_id(path)?, sidecars: [read_id(&wal)?, read_id(&shm)?] })
    }

    /// False if `path` cannot be examined, because a change of permissions moves nothing.
    pub(super) fn has_moved_from(&self, path: &Path) -> bool {
        Self::read(path).is_ok_and(|current| {
            let mut sidecars = self.sidecars.iter().zip(current.sidecars);
            current.database != self.database || sidecars.any(|(own, current)| own.is_some() && *own != current)
        })
    }
}

/// Excludes other hosts from creating, opening or recreating the files at `path`. Fails with `WouldBlock` while one does.
/// Returns `None` if there can be no lock, as in a read-only directory, where the store must still open.
pub(super) fn lock_location(path: &Path) -> Result<Option<File>, StoreErrorKind> {
    create_private_parent(path)?;
    let Some(lock) = File::create(path.with_added_extension("lock")).log_error("create the store's lock file") else {
        return Ok(None);
    };
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => {
            Err(io::Error::new(ErrorKind::WouldBlock, "another host is opening it").into())
        }
        result => Ok(result.log_error("lock the store's lock file").map(|()| lock)),
    }
}

/// Calls `use_copy` with the path of a copy of `db`, which is named `partial`. Removes the copy unless it was renamed.
pub(super) fn copy_database<T>(
    db: &Connection,
    partial: &Path,
    use_copy: impl FnOnce(&Path) -> Result<T, StoreErrorKind>,
) -> Result<T, StoreErrorKind> {
    let _cleanup = std::mem::DropGuard::new(partial, |partial| {
        if partial.is_file() {
            fs::remove_file(partial).log_error("remove a partial copy of the store");
        }
    });
    let copy = File::create(partial)?;
    db.execute("VACUUM INTO ?", [partial.to_string_lossy()])?;
    copy.sync_all()?;
    drop(copy);
    use_copy(partial)
}

/// Copies `db`, whose files are `own`, to `path`. Returns false if another database is there, which is then kept.
/// The caller holds [`lock_location`].
pub(super) fn recreate_database(db: &Connection, own: &StoreFileIds, path: &Path) -> Result<bool, StoreErrorKind> {
    let is_replaced = || StoreFileIds::read(path).map(|ids| ids.database.is_some() && ids.database != own.database);
    let install_copy = |copy: &Path| {
        // A program that does not take the lock may have put a database there during the copy.
        if is_replaced()? {
            return Ok(false);
        }
        remove_sidecars(&StoreFileIds::read(path)?, path)?;
        fs::rename(copy, path)?;
        Ok(true)
    };
    let is_recreated = !is_replaced()? && copy_database(db, &path.with_added_extension("partial"), install_copy)?;
    if !is_recreated {
        remove_sidecars(own, path)?;
    }
    Ok(is_recreated)
}

/// Removes the sidecars of `path` that are among `stale`. SQLite would apply their write-ahead log to another database.
pub(super) fn remove_sidecars(stale: &StoreFileIds, path: &Path) -> io::Result<()> {
    let current = StoreFileIds::read(path)?;
    for (index, sidecar) in get_sidecar_paths(path).iter().enumerate() {
        if current.sidecars[index].is_some() && current.sidecars[index] == stale.sidecars[index] {
            fs::remove_file(sidecar)?;
        }
    }
    Ok(())
}
