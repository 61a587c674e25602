//! The connection's lifecycle: it is opened on demand, and again after a failure or a change of the files.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use file_id::FileId;
use rusqlite::Connection;
use rusqlite::config::DbConfig;

use super::error::{StoreError, StoreErrorKind};
use super::location::{StoreFileIds, lock_location, recreate_database, remove_sidecars};
use super::migrations::MIGRATIONS;
use super::open::open_database;
use super::verify::retry_while_busy;

const MAX_RETRY_DELAY: Duration = Duration::from_secs(5);

/// The delay that limits the retries of an attempt that began at `started_at` to a tenth of the thread's time.
pub(super) fn get_retry_delay(started_at: Instant, error: &StoreError) -> Duration {
    if error.kind.is_busy() { Duration::ZERO } else { (started_at.elapsed() * 10).min(MAX_RETRY_DELAY) }
}

/// What a new connection has opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Opened {
    SameFile,
    /// A copy of the previous connection's database, whose files were deleted or moved.
    Recreated,
    Replaced,
}

struct OpenDatabase {
    connection: Connection,
    /// Its descriptor of the database holds the shared lock.
    #[cfg(unix)]
    overwrite_detector: super::overwrite::OverwriteDetector,
    file_ids: StoreFileIds,
}

impl OpenDatabase {
    fn is_at_path(&mut self, path: &Path) -> bool {
        !self.file_ids.has_moved_from(path) && !self.is_overwritten()
    }

    fn is_overwritten(&mut self) -> bool {
        #[cfg(unix)]
        return self.overwrite_detector.detect_overwrite();
        #[cfg(not(unix))]
        false
    }
}

/// When the file is tried again.
enum RetryCondition {
    After(Instant),
    /// It is rejected until its size or modification time differs from this.
    Modified(Option<(u64, SystemTime)>),
}

pub(super) struct Database {
    path: Arc<Path>,
    open: Option<OpenDatabase>,
    failure: Option<(StoreError, RetryCondition)>,
    last_file_id: Option<FileId>,
    /// What became of the previous connection's files, until a new connection is open.
    transition: Option<Opened>,
}

impl Database {
    pub(super) fn new(path: Arc<Path>) -> Self {
        Self { path, open: None, failure: None, last_file_id: None, transition: None }
    }

    /// Call it only after [`Self::connect`] has succeeded.
    pub(super) fn connection(&mut self) -> &mut Connection {
        &mut self.open.as_mut().expect("the store is connected").connection
    }

    /// Ensures a connection to the files that are now at the path. Returns `None` if it keeps the current one.
    pub(super) fn connect(&mut self, busy_timeout: Duration) -> Result<Option<Opened>, StoreError> {
        if self.open.as_mut().is_some_and(|open| open.is_at_path(&self.path)) {
            return Ok(None);
        }
        match &self.failure {
            Some((error, RetryCondition::After(time))) if *time > Instant::now() => return Err(error.clone()),
            Some((error, RetryCondition::Modified(size_and_mtime)))
                if *size_and_mtime == self.read_size_and_mtime() =>
            {
                return Err(error.clone());
            }
            _ => self.failure = None,
        }
        let started_at = Instant::now();
        self.reopen(busy_timeout).map(Some).map_err(|kind| {
            let error = kind.with_path(&self.path);
            self.record_failure(&error, started_at);
            error
        })
    }

    /// Closes the connection if a query's `error` requires reopening.
    pub(super) fn handle_query_error(&mut self, error: &StoreError) {
        // SQLite opens a file that it cannot write in read-only mode, and never tries again.
        if (error.kind.is_read_only() || !error.kind.is_transient())
            && self.open.as_mut().is_some_and(|open| open.is_at_path(&self.path))
        {
            self.open = None;
            self.record_failure(error, Instant::now());
        }
    }

    fn reopen(&mut self, busy_timeout: Duration) -> Result<Opened, StoreErrorKind> {
        let _lock = retry_while_busy(busy_timeout, || lock_location(&self.path))?;
        if let Some(open) = &mut self.open {
            let is_recreated = if open.is_overwritten() {
                // Otherwise another process has opened the file since, and may be using the sidecars.
                if !open.file_ids.has_moved_from(&self.path) {
                    remove_sidecars(&open.file_ids, &self.path)?;
                }
                false
            } else {
                recreate_database(&open.connection, &open.file_ids, &self.path)?
            };
            self.transition = Some(if is_recreated { Opened::Recreated } else { Opened::Replaced });
            self.open = None;
        }
        let connection = retry_while_busy(busy_timeout, || open_database(&self.path, MIGRATIONS))?;
        // Closing must not modify a corrupt file, or delete a log that now belongs to another database.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        let file_ids = StoreFileIds::read(&self.path)?;
        let file_id = file_ids.database.ok_or(StoreErrorKind::Moved)?;
        self.open = Some(OpenDatabase {
            #[cfg(unix)]
            overwrite_detector: super::overwrite::OverwriteDetector::new(
                &connection,
                super::locks::hold_shared_lock(&self.path)?,
                &self.path,
            ),
            connection,
            file_ids,
        });
        let is_other_file = self.last_file_id.replace(file_id).is_some_and(|last| last != file_id);
        Ok(self.transition.take().unwrap_or(if is_other_file { Opened::Replaced } else { Opened::SameFile }))
    }

    fn record_failure(&mut self, error: &StoreError, started_at: Instant) {
        let condition = if error.kind.is_transient() {
            RetryCondition::After(Instant::now() + get_retry_delay(started_at, error))
        } else {
            RetryCondition::Modified(self.read_size_and_mtime())
        };
        self.failure = Some((error.clone(), condition));
    }

    fn read_size_and_mtime(&self) -> Option<(u64, SystemTime)> {
        let metadata = self.path.metadata().ok()?;
        Some((metadata.len(), metadata.modified().ok()?))
    }
}
