//! The POSIX locks that other code in the process has on files that a tailer covers.

use std::os::fd::AsRawFd;

use super::harness::*;

/// Applies `command` to a write lock on all of `file`, and returns the resulting lock type.
fn control_lock(file: &File, command: i32) -> i32 {
    // SAFETY: all zeros is a valid `flock`.
    let mut lock: libc::flock = unsafe { std::mem::zeroed() };
    lock.l_type = libc::F_WRLCK as _;
    // SAFETY: the descriptor is open, and both commands take a `flock`.
    assert_eq!(unsafe { libc::fcntl(file.as_raw_fd(), command, &raw mut lock) }, 0);
    lock.l_type.into()
}

#[test]
fn no_lock_is_released_and_no_database_is_read() {
    let header = "SQLite format 3\0 row\n";
    for (name, text) in
        [("a.sqlite", header), ("a.db", header), ("Cookies", header), ("a.db-shm", "\n"), ("new.db", "")]
    {
        let directory = TestDirectory::new();
        let file = directory.open_writer(name);
        write_text(&file, text);
        control_lock(&file, libc::F_SETLK);
        for _ in 0..3 {
            assert_eq!(directory.follow_glob_from("*", StartPosition::Beginning).read_lines(), NO_LINES);
            let error = Harness::open(TailTarget::Path(&directory.join(name)), StartPosition::End, None).err();
            assert_eq!(error.is_some_and(|error| error.to_string().contains("SQLite database")), !text.is_empty());
        }
        assert_eq!(control_lock(&file, libc::F_OFD_GETLK), libc::F_WRLCK, "{name}");
        let targets = fs::read_dir("/proc/self/fd").unwrap().filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
        assert!(targets.filter(|target| *target == directory.join(name)).count() <= 3, "{name}");
    }
}
