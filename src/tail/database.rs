//! Keeps the host's SQLite locks. Closing any descriptor of a file releases every POSIX lock that the process has on
//! it, and other plugins share this process.

use std::fs::{File, Metadata};
use std::ops::Deref;
use std::path::Path;

pub(super) const SQLITE_HEADER: &[u8; 16] = b"SQLite format 3\0";
const SQLITE_EXTENSIONS: &[&str] = &["sqlite", "sqlite3", "db3"];

/// Whether the name alone shows that `path` is a SQLite database or one of its auxiliary files.
pub(super) fn has_database_name(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let base = extension.strip_suffix("-wal").or_else(|| extension.strip_suffix("-journal"));
    path.as_os_str().as_encoded_bytes().ends_with(b"-shm")
        || base == Some("db")
        || SQLITE_EXTENSIONS.contains(&base.unwrap_or(&extension))
}

/// A file whose descriptor is retained instead of closed if closing it could release a lock.
#[derive(Debug)]
pub(super) struct LockSafeFile {
    /// `None` only during the drop.
    file: Option<File>,
    /// A database can be locked at any instant, so a check just before the close is not sufficient.
    pub is_database: bool,
}

impl LockSafeFile {
    pub(super) fn new(file: File) -> Self {
        Self { file: Some(file), is_database: false }
    }

    /// Returns the retained descriptor of the file with `metadata`, so that repeated opens retain only one.
    pub(super) fn take_retained(metadata: &Metadata) -> Option<Self> {
        platform::take_retained(metadata).map(Self::new)
    }
}

impl Deref for LockSafeFile {
    type Target = File;

    fn deref(&self) -> &File {
        self.file.as_ref().expect("the file is taken only by drop")
    }
}

impl Drop for LockSafeFile {
    fn drop(&mut self) {
        if let Some(file) = self.file.take() {
            platform::close_or_retain(file, self.is_database);
        }
    }
}

#[cfg(any(target_os = "linux", target_os = "macos"))]
mod platform {
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::MetadataExt;

    use parking_lot::Mutex;

    use super::{File, Metadata};

    /// Above this count, the oldest descriptors of files that are not locked are closed.
    const MAX_RETAINED_FILES: usize = 64;

    /// Each descriptor with its device and inode, oldest first.
    static RETAINED_FILES: Mutex<Vec<((u64, u64), File)>> = Mutex::new(Vec::new());

    pub(super) fn take_retained(metadata: &Metadata) -> Option<File> {
        let mut files = RETAINED_FILES.lock();
        let index = files.iter().position(|(id, _)| *id == (metadata.dev(), metadata.ino()))?;
        Some(files.remove(index).1)
    }

    pub(super) fn close_or_retain(file: File, is_database: bool) {
        if (is_database || may_have_own_lock(&file))
            && let Ok(metadata) = file.metadata()
        {
            let mut files = RETAINED_FILES.lock();
            let mut excess_count = (files.len() + 1).saturating_sub(MAX_RETAINED_FILES);
            files.retain(|(_, file)| {
                let is_deleted = || file.metadata().is_ok_and(|metadata| metadata.nlink() == 0);
                let should_close = (excess_count > 0 || is_deleted()) && !may_have_own_lock(file);
                excess_count = excess_count.saturating_sub(usize::from(should_close));
                !should_close
            });
            files.push(((metadata.dev(), metadata.ino()), file));
        }
    }

    /// Unlike `F_GETLK`, `F_OFD_GETLK` reports the POSIX locks of the calling process. It reports only one lock, so
    /// another process's shared lock may hide ours.
    fn may_have_own_lock(file: &File) -> bool {
        // SAFETY: all zeros is a valid `flock`, which covers the whole file.
        let mut lock: libc::flock = unsafe { std::mem::zeroed() };
        lock.l_type = libc::F_WRLCK as _;
        // SAFETY: the descriptor is open, and `lock` has the type that this command reads and writes.
        let status = unsafe { libc::fcntl(file.as_raw_fd(), libc::F_OFD_GETLK, &raw mut lock) };
        let is_own = u32::try_from(lock.l_pid) == Ok(std::process::id());
        status == 0
            && lock.l_type != libc::F_UNLCK as libc::c_short
            && (is_own || lock.l_type == libc::F_RDLCK as libc::c_short)
    }
}

/// On Windows a lock belongs to its handle.
#[cfg(not(any(target_os = "linux", target_os = "macos")))]
mod platform {
    use super::{File, Metadata};

    pub(super) fn take_retained(_: &Metadata) -> Option<File> {
        None
    }

    pub(super) fn close_or_retain(_: File, _: bool) {}
}
