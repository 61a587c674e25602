//! A temporary `--user-data-dir`. It is locked while in use, so an unlocked one is left from a killed host.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::common::diagnostics::LogError;
use crate::common::fs::open_private_file;
use crate::common::id::generate_id;

const LOCK_FILE_NAME: &str = "dsh-watch.lock";
const UBUNTU_SNAP: &str = "/snap/bin/chromium";

pub(super) struct UserDataDirectory {
    pub path: PathBuf,
    lock: Option<File>,
}

impl UserDataDirectory {
    pub(super) fn create(state_directory: &Path, executable: &Path) -> io::Result<Self> {
        // A snap cannot write to a hidden directory.
        let is_snap = Path::new(UBUNTU_SNAP).exists() && executable.to_string_lossy().contains("/bin/chromium");
        let snap = std::env::home_dir().filter(|_| is_snap).map(|home| home.join("snap/chromium/common/dsh-watch"));
        let parent = snap.unwrap_or_else(|| state_directory.join("browser"));
        for other in fs::read_dir(&parent).into_iter().flatten().flatten().map(|entry| entry.path()) {
            if File::open(other.join(LOCK_FILE_NAME)).is_ok_and(|lock| lock.try_lock().is_ok()) {
                fs::remove_dir_all(other).log_error("remove a stale user data directory");
            }
        }
        let path = parent.join(generate_id());
        let lock = open_private_file(&path.join(LOCK_FILE_NAME))?;
        lock.lock()?;
        Ok(Self { path, lock: Some(lock) })
    }
}

impl Drop for UserDataDirectory {
    fn drop(&mut self) {
        self.lock = None;
        fs::remove_dir_all(&self.path).log_error("remove the user data directory");
    }
}
