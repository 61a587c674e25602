//! Keeps SQLite's locks when other code in the process, such as the host's `read` tool, closes a store file.
//!
//! Closing any descriptor of a file releases all of the process's POSIX locks on it. Another process would then assume
//! that it has the only connection, and delete the write-ahead log. Open file description (OFD) locks conflict with
//! POSIX locks, but belong to one descriptor. A file system without them keeps SQLite's own locks.

use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::Once;

use libc::{F_GETLK, F_OFD_GETLK, F_OFD_SETLK, F_SETLK, flock, off_t};

use crate::common::diagnostics::LogError;

/// The bytes of the `-shm` file that SQLite locks. Its locks on the database start at 1 GiB.
const WAL_INDEX_LOCK_RANGE: std::ops::RangeInclusive<off_t> = 120..=128;
/// The bytes of the database that each connection to a write-ahead log keeps read-locked.
const SHARED_LOCK_START: off_t = 0x4000_0002;
const SHARED_LOCK_LENGTH: off_t = 510;

/// Makes this addon's SQLite take OFD locks on `-shm` files, for each of which it has a single descriptor.
/// Call it before opening a connection.
pub(super) fn install_lock_override() {
    static INSTALLED: Once = Once::new();
    type Fcntl = unsafe extern "C" fn(c_int, c_int, ...) -> c_int;
    // SAFETY: the default VFS is static, and SQLite casts the pointer back to the type of `fcntl`.
    INSTALLED.call_once(|| unsafe {
        let vfs = rusqlite::ffi::sqlite3_vfs_find(std::ptr::null());
        if let Some(set_system_call) = vfs.as_ref().and_then(|vfs| vfs.xSetSystemCall) {
            let function = std::mem::transmute::<Fcntl, unsafe extern "C" fn()>(call_fcntl);
            set_system_call(vfs, c"fcntl".as_ptr(), Some(function));
        }
    });
}

/// # Safety
/// As for `fcntl`. SQLite passes a `flock` pointer with a lock command, and an `int` with any other.
unsafe extern "C" fn call_fcntl(descriptor: c_int, command: c_int, mut arguments: ...) -> c_int {
    // SAFETY: each branch reads the argument that `command` has.
    unsafe {
        if ![F_GETLK, F_SETLK, libc::F_SETLKW].contains(&command) {
            return libc::fcntl(descriptor, command, arguments.next_arg::<c_int>());
        }
        let lock = arguments.next_arg::<*mut flock>();
        if command != libc::F_SETLKW && WAL_INDEX_LOCK_RANGE.contains(&(*lock).l_start) {
            (*lock).l_pid = 0;
            let result = libc::fcntl(descriptor, if command == F_GETLK { F_OFD_GETLK } else { F_OFD_SETLK }, lock);
            if result == 0 || !matches!(io::Error::last_os_error().raw_os_error(), Some(libc::EINVAL | libc::ENOTSUP)) {
                return result;
            }
        }
        libc::fcntl(descriptor, command, lock)
    }
}

/// Duplicates a connection's shared lock on the database at `path`. Drop the file only after the connection.
/// SQLite's own lock cannot be an OFD lock, because one descriptor may take it and another release it.
pub(super) fn hold_shared_lock(path: &Path) -> io::Result<File> {
    let file = File::open(path)?;
    // SAFETY: `flock` is plain data, and the descriptor is open.
    let result = unsafe {
        let (l_type, l_start, l_len) = (libc::F_RDLCK as _, SHARED_LOCK_START, SHARED_LOCK_LENGTH);
        let lock = flock { l_type, l_whence: libc::SEEK_SET as _, l_start, l_len, ..std::mem::zeroed() };
        libc::fcntl(file.as_raw_fd(), F_OFD_SETLK, &raw const lock)
    };
    (result == 0).ok_or_else(io::Error::last_os_error).log_error("lock the store");
    Ok(file)
}
