//! Detects that the database file was overwritten or truncated in place, which keeps its inode.
//!
//! With a write-ahead log, only a checkpoint writes to that file, and SQLite records each checkpoint's start and end in
//! the `-shm` file (<https://sqlite.org/walformat.html>). Any other change of the content is another program's.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::SystemTime;

use rusqlite::Connection;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::location::get_sidecar_paths;
use crate::common::diagnostics::LogError;

/// The start of the file has each table's root page, and so the heartbeat's timestamp.
const HASHED_BYTES: u64 = 1 << 20;
/// Offsets in the `-shm` file, in 32-bit words.
const SALT_OFFSET: usize = 8;
const BACKFILLED_FRAMES_OFFSET: usize = 24;
const ATTEMPTED_FRAMES_OFFSET: usize = 32;

/// The log's two salts, and the number of its frames that are in the database.
type CheckpointState = [[u8; 4]; 3];

struct Baseline {
    checkpoint: CheckpointState,
    size_and_mtime: (u64, SystemTime),
    digest: u64,
}

/// Drop it only after the connection, because closing a descriptor releases the process's POSIX locks.
pub(super) struct OverwriteDetector {
    database: File,
    wal_index: Option<File>,
    baseline: Option<Baseline>,
}

impl OverwriteDetector {
    /// `database` is the file at `path`, which `db` has open.
    pub(super) fn new(db: &Connection, database: File, path: &Path) -> Self {
        // A log that was recovered at boot looks like an unfinished checkpoint until one completes.
        db.execute_batch("PRAGMA wal_checkpoint(PASSIVE)").log_error("checkpoint the store");
        let [_, shm] = get_sidecar_paths(path);
        let wal_index = File::open(shm).log_error("open the store's -shm file");
        let mut detector = Self { database, wal_index, baseline: None };
        detector.detect_overwrite();
        detector
    }

    /// False if it cannot be determined.
    pub(super) fn detect_overwrite(&mut self) -> bool {
        self.compare_with_baseline().unwrap_or(false)
    }

    fn compare_with_baseline(&mut self) -> io::Result<bool> {
        let Some(checkpoint) = self.read_checkpoint_state() else { return Ok(false) };
        let metadata = self.database.metadata()?;
        let size_and_mtime = (metadata.len(), metadata.modified()?);
        let baseline = self.baseline.as_ref().filter(|baseline| baseline.checkpoint == checkpoint);
        if baseline.is_some_and(|baseline| baseline.size_and_mtime == size_and_mtime) {
            return Ok(false);
        }
        // The content is compared too, because `touch` changes the modification time.
        let mut bytes = Vec::new();
        (&self.database).rewind()?;
        (&self.database).take(HASHED_BYTES).read_to_end(&mut bytes)?;
        let digest = xxh3_64_with_seed(&bytes, metadata.len());
        if self.read_checkpoint_state() != Some(checkpoint) {
            return Ok(false);
        }
        if baseline.is_some_and(|baseline| baseline.digest != digest) {
            return Ok(true);
        }
        self.baseline = Some(Baseline { checkpoint, size_and_mtime, digest });
        Ok(false)
    }

    /// `None` during a checkpoint, and after one that failed.
    fn read_checkpoint_state(&self) -> Option<CheckpointState> {
        let mut words = [[0; 4]; ATTEMPTED_FRAMES_OFFSET + 1];
        self.wal_index.as_ref()?.read_exact_at(words.as_flattened_mut(), 0).ok()?;
        let state = [words[SALT_OFFSET], words[SALT_OFFSET + 1], words[BACKFILLED_FRAMES_OFFSET]];
        (words[BACKFILLED_FRAMES_OFFSET] == words[ATTEMPTED_FRAMES_OFFSET]).then_some(state)
    }
}
