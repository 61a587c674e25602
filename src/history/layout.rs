//! The files of the history: `<root>/<hash of session>/<hash of key>/<index of first line>.seg`, and their neighbours.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use xxhash_rust::xxh3::xxh3_128;

use crate::common::diagnostics::LogError;
use crate::common::fs::open_private_file;
use crate::common::id::generate_id;
use crate::common::time::UnixMillis;

const SEGMENT_EXTENSION: &str = "seg";
pub(super) const INDEX_EXTENSION: &str = "idx";
pub(super) const TEMPORARY_EXTENSION: &str = "tmp";
/// A process holds the lock for a few writes, unless it is suspended.
const LOCK_TIMEOUT: Duration = Duration::from_secs(5);
const LOCK_RETRY_DELAY: Duration = Duration::from_millis(1);

pub(super) fn get_session_directory(root: &Path, session: &str) -> PathBuf {
    root.join(format!("{:032x}", xxh3_128(session.as_bytes())))
}

pub(super) fn get_watch_directory(root: &Path, session: &str, key: &str) -> PathBuf {
    get_session_directory(root, session).join(format!("{:032x}", xxh3_128(key.as_bytes())))
}

/// Empty if `directory` does not exist.
pub(super) fn list_entries(directory: &Path) -> io::Result<Vec<fs::DirEntry>> {
    ignore_not_found(fs::read_dir(directory).and_then(Iterator::collect))
}

pub(super) fn list_directories(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let is_directory = |entry: &fs::DirEntry| entry.file_type().is_ok_and(|kind| kind.is_dir());
    Ok(list_entries(directory)?.into_iter().filter(is_directory).map(|entry| entry.path()).collect())
}

pub(super) fn ignore_not_found<T: Default>(result: io::Result<T>) -> io::Result<T> {
    result.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(T::default()) } else { Err(error) })
}

pub(super) fn get_modified_time(metadata: &fs::Metadata) -> UnixMillis {
    let since_epoch = metadata.modified().ok().and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
    UnixMillis(0) + since_epoch.unwrap_or_default()
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct SegmentPath {
    pub first_index: u64,
    pub path: PathBuf,
}

impl SegmentPath {
    pub(super) fn new(directory: &Path, first_index: u64) -> Self {
        Self { first_index, path: directory.join(format!("{first_index:016}.{SEGMENT_EXTENSION}")) }
    }

    pub(super) fn has_segment(index_path: &Path) -> bool {
        index_path.with_extension(SEGMENT_EXTENSION).exists()
    }

    pub(super) fn get_index_path(&self) -> PathBuf {
        self.path.with_extension(INDEX_EXTENSION)
    }
}

/// Oldest first.
pub(super) fn list_segments(directory: &Path) -> io::Result<Vec<SegmentPath>> {
    let parse_entry = |entry: fs::DirEntry| {
        let first_index =
            entry.file_name().to_str()?.strip_suffix(SEGMENT_EXTENSION)?.strip_suffix('.')?.parse().ok()?;
        Some(SegmentPath { first_index, path: entry.path() })
    };
    let mut segments: Vec<_> = list_entries(directory)?.into_iter().filter_map(parse_entry).collect();
    segments.sort_unstable();
    Ok(segments)
}

/// The new content of a file. It is deleted unless it is committed.
pub(super) struct Replacement {
    pub temporary_path: PathBuf,
    path: PathBuf,
}

impl Replacement {
    pub(super) fn write(path: &Path, bytes: &[u8]) -> io::Result<Self> {
        let temporary_path = path.with_file_name(generate_id()).with_extension(TEMPORARY_EXTENSION);
        let replacement = Self { temporary_path, path: path.into() };
        open_private_file(&replacement.temporary_path)?.write_all(bytes)?;
        Ok(replacement)
    }

    pub(super) fn commit(self) -> io::Result<()> {
        fs::rename(&self.temporary_path, &self.path)
    }
}

impl Drop for Replacement {
    fn drop(&mut self) {
        ignore_not_found(fs::remove_file(&self.temporary_path)).log_error("delete a temporary history file");
    }
}

/// Excludes other threads and processes from changing the history. Readers take no lock.
pub(super) struct WriteLock(File);

impl WriteLock {
    pub(super) fn acquire(root: &Path) -> io::Result<Self> {
        // Windows cannot lock a handle that may only append.
        let path = root.join("lock");
        let open = || File::options().write(true).open(&path);
        let file = open().or_else(|_| open_private_file(&path).and_then(|_| open()))?;
        let deadline = Instant::now() + LOCK_TIMEOUT;
        // Any other error is from a file system that has no locks.
        while let Err(TryLockError::WouldBlock) = file.try_lock() {
            if Instant::now() > deadline {
                return Err(io::Error::new(io::ErrorKind::TimedOut, "another process holds the history's lock"));
            }
            std::thread::sleep(LOCK_RETRY_DELAY);
        }
        Ok(Self(file))
    }
}

impl Drop for WriteLock {
    /// Closing is not enough while a forked child has a copy of the descriptor.
    fn drop(&mut self) {
        self.0.unlock().log_error("unlock the history");
    }
}
