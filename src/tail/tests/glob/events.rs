//! Reading only after a notification, as a watch does.

use crate::tail::tests::harness::*;

/// Only limits the duration of a failing test.
const TIMEOUT: Duration = Duration::from_secs(30);

#[track_caller]
fn wait_for_line(harness: &mut Harness, line: &str) {
    while harness.sink.lines.is_empty() {
        harness.notifications.recv_timeout(TIMEOUT).expect("no notification");
        harness.read_to_end();
    }
    assert_eq!(std::mem::take(&mut harness.sink.lines), [line]);
}

/// More writes than there can be rescans left over from an earlier change.
#[track_caller]
fn assert_detects_writes(harness: &mut Harness, directory: &TestDirectory, name: &str) {
    for _ in 0..12 {
        directory.append_nested(name, "line\n");
        wait_for_line(harness, "line");
    }
}

fn assert_follows_new_directories(watcher: &FsWatcher, poll_interval: Duration) {
    let directory = TestDirectory::new();
    let mut harness =
        directory.open_glob("not/yet/**/*.log", StartPosition::End, None, watcher, poll_interval).unwrap();
    for _ in 0..3 {
        assert_detects_writes(&mut harness, &directory, "not/yet/a.log");
        assert_detects_writes(&mut harness, &directory, "not/yet/x/y/b.log");
        directory.rename("not/yet/x", "not/yet/z");
        assert_detects_writes(&mut harness, &directory, "not/yet/z/y/b.log");
        fs::remove_dir_all(directory.join("not")).unwrap();
    }
}

#[test]
#[cfg_attr(windows, ignore = "Windows renames no directory that has an open file")]
fn events_alone_find_new_files_and_directories() {
    assert_follows_new_directories(&FsWatcher::new(), NO_POLL);
}

#[test]
#[cfg_attr(windows, ignore = "Windows renames no directory that has an open file")]
fn the_poll_alone_finds_new_files_and_directories() {
    assert_follows_new_directories(&FsWatcher::new_poll_only(), Duration::from_millis(2));
}

#[cfg(unix)]
#[test]
fn events_report_writes_to_a_links_target() {
    let directory = TestDirectory::new();
    directory.append_nested("far/target", "");
    std::os::unix::fs::symlink("far/target", directory.join(LOG)).unwrap();
    let mut harness = directory.open_glob("*.log", StartPosition::End, None, &FsWatcher::new(), NO_POLL).unwrap();
    assert_detects_writes(&mut harness, &directory, "far/target");
}

#[cfg(unix)]
#[test]
fn events_report_a_links_target_that_returns_after_a_rotation() {
    let (directory, targets) = (TestDirectory::new(), TestDirectory::with_log(""));
    std::os::unix::fs::symlink(targets.join(LOG), directory.join(LOG)).unwrap();
    let mut harness = directory.open_glob("*.log", StartPosition::End, None, &FsWatcher::new(), NO_POLL).unwrap();
    for round in 0..12 {
        targets.append(LOG, &format!("{round}\n"));
        wait_for_line(&mut harness, &round.to_string());
        targets.rotate_log();
        assert_eq!(harness.read_lines(), NO_LINES);
    }
}
