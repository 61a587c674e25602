//! The lock files by which the hosts of a profile know that one of them serves an address.

use std::collections::HashMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::common::diagnostics::LogError;
use crate::common::fs::{is_locked, open_private_file};
use crate::common::task::run_blocking;

/// The locks that this host holds, by address.
#[derive(Default)]
pub(super) struct ListenerLocks(HashMap<String, File>);

impl ListenerLocks {
    /// Takes the locks of `addresses` and releases all others. Returns false if one cannot be taken yet. Another host may
    /// have it, because a host name can resolve to several addresses.
    pub(super) async fn replace_locks(&mut self, directory: &Path, addresses: Vec<String>) -> bool {
        self.0.retain(|address, _| addresses.contains(address));
        for address in &addresses {
            if !self.0.contains_key(address) {
                let path = get_lock_path(directory, address);
                let file = run_blocking(move || Ok(try_lock_file(&path))).await.ok().flatten();
                self.0.extend(file.map(|file| (address.clone(), file)));
            }
        }
        self.0.len() == addresses.len()
    }
}

/// Whether a host serves `address`. It blocks the thread.
pub(crate) fn is_address_locked(directory: &Path, address: &str) -> bool {
    File::open(get_lock_path(directory, address)).is_ok_and(|file| is_locked(&file))
}

/// For an address that no host serves any more. It blocks the thread.
pub(crate) fn remove_lock_file(directory: &Path, address: &str) {
    fs::remove_file(get_lock_path(directory, address)).log_error("remove a listener's lock file");
}

fn get_lock_path(directory: &Path, address: &str) -> PathBuf {
    directory.join(format!("listening-{}.lock", address.replace(':', "_")))
}

fn try_lock_file(path: &Path) -> Option<File> {
    // Windows cannot lock an append-only handle.
    let file = open_private_file(path).and_then(|_| File::open(path)).log_error("create the listener's lock file")?;
    file.try_lock().ok().map(|()| file)
}
