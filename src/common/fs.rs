//! File system helpers: owner-only files and directories, file locks and `~` expansion.

use std::fs::{DirBuilder, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

pub(crate) fn create_private_parent(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    path.parent().map_or(Ok(()), |parent| builder.recursive(true).create(parent))
}

/// Opens `path` for appending. A missing file or parent directory is created with owner-only permissions.
pub(crate) fn open_private_file(path: &Path) -> io::Result<File> {
    create_private_parent(path)?;
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.create(true).append(true).open(path)
}

/// Whether another handle holds the file's lock, which a process loses however it ends.
pub(crate) fn is_locked(file: &File) -> bool {
    matches!(file.try_lock_shared().map(|()| file.unlock()), Err(TryLockError::WouldBlock))
}

/// Replaces a leading `~` component with the user's home directory. None if `path` has one and the home is unknown.
pub(crate) fn expand_home(path: &Path) -> Option<PathBuf> {
    path.strip_prefix("~").map_or(Some(path.into()), |rest| Some(std::env::home_dir()?.join(rest)))
}
