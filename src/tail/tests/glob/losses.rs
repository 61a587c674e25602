//! Files that leave a glob while they are not open.

use crate::tail::loss_tracker::LOSS_GRACE_PERIOD;
use crate::tail::tests::harness::*;

/// A glob whose file `LOG` is not among the open ones.
fn follow_closed_log() -> (TestDirectory, Harness) {
    let directory = TestDirectory::with_log("history\n");
    wait_for_clock_tick();
    (0..20).for_each(|index| directory.append(&format!("{index}.log"), "history\n"));
    let mut harness = directory.follow_glob("*.log");
    assert_eq!(harness.read_lines(), NO_LINES);
    (directory, harness)
}

#[test]
fn a_write_that_is_deleted_unread_is_reported_whenever_its_events_arrive() {
    for (name, is_rescan_first) in [(LOG, false), (LOG, true), ("new.log", false)] {
        let (directory, mut harness) = follow_closed_log();
        directory.append(name, "lost\n");
        directory.remove(name);
        if is_rescan_first {
            assert_eq!(harness.read_lines(), NO_LINES);
        }
        harness.inject_events(&directory, name, &[|path| FsEvent::Written(path), |path| FsEvent::Deleted(path)]);
        assert_eq!(harness.read_lines(), NO_LINES);
        let (_, warnings) = harness.advance_time(LOSS_GRACE_PERIOD).read_with_warnings();
        assert!(matches!(&warnings[..], [only] if only.contains(&format!("{name} were deleted"))), "{warnings:?}");
    }
}

#[test]
fn a_write_that_is_renamed_is_reported_only_if_the_file_is_not_found() {
    for (new_name, line_count) in [("app.log.1", 1), ("outside/app.log", 0)] {
        let (directory, mut harness) = follow_closed_log();
        fs::create_dir(directory.join("outside")).unwrap();
        directory.append(LOG, "A\n");
        directory.rename(LOG, new_name);
        harness.inject_events(&directory, LOG, &[|path| FsEvent::Written(path), |path| FsEvent::EntryChanged(path)]);
        assert_eq!(harness.read_lines().len(), line_count);
        assert_eq!(harness.advance_time(LOSS_GRACE_PERIOD).read_with_warnings().1.len(), 1 - line_count);
    }
}

#[test]
fn a_deletion_with_no_unread_write_and_an_atomic_save_are_not_reported() {
    let (directory, mut harness) = follow_closed_log();
    directory.remove(LOG);
    harness.inject_events(&directory, LOG, &[|path| FsEvent::Deleted(path)]);
    harness.inject_events(&directory, "other.txt", &[|path| FsEvent::Written(path), |path| FsEvent::Deleted(path)]);
    directory.append("saved.log", "A\n");
    harness.inject_events(
        &directory,
        "staged.log",
        &[|path| FsEvent::Written(path), |path| FsEvent::EntryChanged(path)],
    );
    assert_eq!(harness.read_through(LOSS_GRACE_PERIOD), ["A"]);
}

#[test]
fn a_file_that_one_rescan_misses_is_not_reported() {
    let (directory, mut harness) = follow_closed_log();
    // The first read lists the new bytes, and stops at the first file that needs authorization.
    directory.append("first.log", "A\n");
    directory.append(LOG, "B\n");
    harness.tailer.invalidate_all();
    assert!(matches!(harness.read(), Progress::NeedsAuthorization(_)));
    (0..20).for_each(|index| directory.append(&format!("{index}.log"), "C\n"));
    let outside = TestDirectory::new();
    fs::rename(directory.join(LOG), outside.join(LOG)).unwrap();
    let mut lines = harness.read_lines();
    fs::rename(outside.join(LOG), directory.join("app.log.1")).unwrap();
    lines.extend(harness.read_through(LOSS_GRACE_PERIOD));
    assert_eq!(lines.iter().filter(|line| *line == "B").count(), 1);
}

#[cfg(unix)]
#[test]
fn the_rotated_files_of_a_symlinks_target_are_read() {
    let (directory, targets) = (TestDirectory::new(), TestDirectory::new());
    let names = Vec::from_iter((0..20).map(|index| format!("{index}/0.log")));
    for (index, name) in names.iter().enumerate() {
        targets.append_nested(name, "history\n");
        targets.append(&format!("{name}.20250100"), "older history\n");
        std::os::unix::fs::symlink(targets.join(name), directory.join(&format!("pod{index}.log"))).unwrap();
    }
    let mut harness = directory.follow_glob("*.log");
    for round in 1..5 {
        let mut expected = Vec::new();
        for (name, rotation) in names.iter().flat_map(|name| [(name, 1), (name, 2)]) {
            expected.push(format!("{name} {round} {rotation}"));
            targets.append(name, &format!("{name} {round} {rotation}\n"));
            targets.rename(name, &format!("{name}.202501{round}{rotation}"));
        }
        names.iter().filter(|_| round % 2 == 0).for_each(|name| targets.append(name, ""));
        if round == 3 {
            harness = directory.resume_glob("*.log", &harness.into_json());
        }
        expected.sort();
        assert_eq!(harness.read_sorted_lines(), expected);
        assert_eq!(harness.read_through(LOSS_GRACE_PERIOD), NO_LINES);
    }
}
