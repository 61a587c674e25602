//! Why the store cannot be used, and how to fix it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::ErrorCode;
use rusqlite::ffi::SQLITE_READONLY_ROLLBACK;

use crate::common::error::UserError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum StoreErrorKind {
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("it is corrupt ({0})")]
    Corrupt(String),
    #[error("it has rows that break its foreign keys")]
    ForeignKeyViolation,
    #[error("its backup differs from it")]
    BackupMismatch,
    #[error("it is not a dsh-watch database")]
    WrongApplicationId,
    #[error("its schema {0} is from a newer dsh-watch")]
    NewerSchema(usize),
    #[error("upgrading it failed and changed nothing ({cause}); a copy is at {}", backup.display())]
    MigrationFailed { cause: Box<Self>, backup: PathBuf },
    #[error("it was deleted or replaced during the write")]
    Moved,
    #[error("dsh-watch hit an internal error")]
    Internal,
}

impl StoreErrorKind {
    /// The process that was creating the file died and left a rollback journal.
    pub(super) fn needs_rollback(&self) -> bool {
        matches!(self, Self::Sqlite(rusqlite::Error::SqliteFailure(error, _)) if error.extended_code.get() == SQLITE_READONLY_ROLLBACK)
    }

    pub(super) fn is_busy(&self) -> bool {
        self.get_sqlite_code() == Some(ErrorCode::DatabaseBusy)
            || matches!(self, Self::Io(error) if error.kind() == std::io::ErrorKind::WouldBlock)
    }

    pub(super) fn is_read_only(&self) -> bool {
        matches!(self.get_sqlite_code(), Some(ErrorCode::ReadOnly | ErrorCode::CannotOpen))
    }

    /// Whether the cause is the store or its disk, rather than one query.
    pub(crate) fn is_store_failure(&self) -> bool {
        match self {
            Self::Sqlite(error) => is_store_failure(error),
            kind => !matches!(kind, Self::Internal),
        }
    }

    /// Whether a retry may succeed, as after a lock or a full disk.
    pub(crate) fn is_transient(&self) -> bool {
        if let Self::MigrationFailed { cause, .. } = self {
            return cause.is_store_failure() && cause.is_transient();
        }
        matches!(self, Self::Sqlite(_) | Self::Io(_) | Self::Moved | Self::Internal)
            && !matches!(self.get_sqlite_code(), Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt))
    }

    pub(crate) fn describe_fix(&self) -> &'static str {
        match self {
            Self::NewerSchema(_) => {
                "Install that version again, or stop dsh and move the file away with its -wal and -shm files."
            }
            Self::MigrationFailed { .. } => "Fix the cause and restart dsh, or go back to the earlier dsh-watch.",
            Self::Moved | Self::Internal => "Try again, and restart dsh if it persists.",
            _ if !self.is_transient() => {
                "Stop dsh, move the file away with its -wal and -shm files, and restore a backup or start with no store."
            }
            _ if self.needs_rollback() => "Start dsh, which finishes creating it.",
            _ if self.is_busy() => "End the program that holds its lock.",
            _ => "Check that it and its directory are writable, and that the disk has free space.",
        }
    }

    pub(super) fn with_path(self, path: &Path) -> StoreError {
        StoreError { path: path.into(), kind: Arc::new(self) }
    }

    fn get_sqlite_code(&self) -> Option<ErrorCode> {
        if let Self::Sqlite(error) = self { error.sqlite_error_code() } else { None }
    }
}

pub(super) fn is_store_failure(error: &rusqlite::Error) -> bool {
    use ErrorCode::*;
    matches!(
        error.sqlite_error_code(),
        Some(
            PermissionDenied
                | DatabaseBusy
                | OutOfMemory
                | ReadOnly
                | SystemIoFailure
                | DatabaseCorrupt
                | DiskFull
                | CannotOpen
                | FileLockingProtocolFailed
                | NoLargeFileSupport
                | NotADatabase
        )
    )
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{} {}", self.describe_cause(), kind.describe_fix())]
pub(crate) struct StoreError {
    path: Arc<Path>,
    pub kind: Arc<StoreErrorKind>,
}

impl StoreError {
    pub(crate) fn describe_cause(&self) -> String {
        format!("The store {} cannot be used: {}.", self.path.display(), self.kind)
    }
}

impl From<StoreError> for UserError {
    fn from(error: StoreError) -> Self {
        Self(error.to_string())
    }
}
