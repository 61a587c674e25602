//! Rotated files that are compressed before they are read.

use std::time::SystemTime;

use super::harness::*;
use crate::tail::gzip::MAX_ARCHIVE_BYTES;
use crate::tail::linger::LINGER_TIMEOUT;

/// A log with an old archive and an old rotated file.
fn create_log_with_history(text: &str) -> TestDirectory {
    let directory = TestDirectory::with_log(text);
    directory.append("app.log.2", "oldest history\n");
    directory.compress_file("app.log.2", false);
    directory.append("app.log.1", "older history\n");
    directory
}

#[test]
fn compressed_rotations_are_read_in_order_and_once() {
    for (target, start) in TARGETS.into_iter().flat_map(|target| ["", "history\n"].map(|start| (target, start))) {
        for flags in 0..16 {
            let [is_copied, is_delayed, is_down, keeps_mtime] = [1, 2, 4, 8].map(|bit| flags & bit != 0);
            let directory = create_log_with_history(start);
            let mut harness = directory.follow_target(target);
            let json = harness.to_json();
            for line in ["A\n", "B\n", "C\n"] {
                directory.append(LOG, line);
                directory.compress_rotated_files(LOG, keeps_mtime);
                [TestDirectory::rotate_log, TestDirectory::copytruncate][usize::from(is_copied)](&directory);
            }
            if !is_delayed {
                directory.compress_rotated_files(LOG, keeps_mtime);
            }
            directory.append(LOG, "D\n");
            if is_down {
                harness = directory.resume_target(target, &json);
            }
            assert_eq!(harness.read_through(LINGER_TIMEOUT), ["A", "B", "C", "D"], "{target} {start:?} {flags}");
            directory.compress_rotated_files(LOG, keeps_mtime);
            directory.rotate_log();
            assert_eq!(harness.read_lines(), NO_LINES, "{target} {start:?} {flags}");
            assert_eq!(directory.resume_target(target, &harness.into_json()).read_lines(), NO_LINES);
        }
    }
}

#[test]
fn dated_and_ascending_names_are_read_even_if_every_run_starts_alike() {
    for (target, pattern) in TARGETS
        .into_iter()
        .flat_map(|target| ["app.log-2025010#", "app-2025-01-0#.log", "app.log.#"].map(|pattern| (target, pattern)))
    {
        let directory = TestDirectory::with_log("starting\nhistory\n");
        let rotate = |number| {
            directory.rename(LOG, &pattern.replace('#', number));
            directory.compress_file(&pattern.replace('#', number), false);
            directory.append(LOG, "starting\n");
        };
        rotate("1");
        let json = directory.follow_target(target).into_json();
        for number in ["2", "3"] {
            directory.append(LOG, &format!("{number}\n"));
            rotate(number);
        }
        assert_eq!(
            directory.resume_target(target, &json).read_lines(),
            ["2", "starting", "3", "starting"],
            "{pattern}"
        );
    }
}

#[test]
fn a_crash_during_the_read_of_an_archive_loses_and_repeats_nothing() {
    let (directory, lines) = (TestDirectory::with_log("history\n"), generate_lines("line", 22_010));
    let json = directory.follow_path(LOG).into_json();
    for part in lines.chunks(22_000) {
        directory.append(LOG, &join_lines(part));
        directory.rotate_log();
    }
    directory.compress_rotated_files(LOG, true);
    let mut harness = directory.resume_path(&json);
    assert_eq!(harness.read(), Progress::More);
    let (mut received, json) = (std::mem::take(&mut harness.sink.lines), harness.into_json());
    directory.shift_rotated_files(LOG);
    received.extend(directory.resume_path(&json).read_lines());
    assert!(received == lines, "received {} lines", received.len());
}

#[test]
fn a_compressed_backup_is_not_read() {
    for target in TARGETS {
        let directory = TestDirectory::with_log("");
        let json = directory.follow_target(target).into_json();
        directory.append(LOG, "A\n");
        directory.copy(LOG, "app.log.1");
        directory.compress_file("app.log.1", false);
        directory.append(LOG, "B\n");
        assert_eq!(directory.resume_target(target, &json).read_lines(), ["A", "B"]);
    }
}

#[test]
fn a_restored_archive_from_before_the_watch_is_not_read() {
    for target in TARGETS {
        let directory = TestDirectory::with_log("");
        let json = directory.follow_target(target).into_json();
        for name in ["app.log.3", "b.log.3"] {
            directory.append(name, "ERROR old\n");
            directory.open_writer(name).set_modified(SystemTime::now() - Duration::from_hours(90 * 24)).unwrap();
            directory.compress_file(name, true);
        }
        assert_eq!(directory.resume_target(target, &json).read_lines(), NO_LINES);
    }
}

#[test]
fn a_touched_archive_is_not_read() {
    for target in TARGETS {
        let directory = create_log_with_history("");
        let mut harness = directory.follow_target(target);
        let json = harness.to_json();
        directory.open_writer("app.log.2.gz").set_modified(SystemTime::now()).unwrap();
        assert_eq!(harness.read_lines(), NO_LINES);
        assert_eq!(directory.resume_target(target, &json).read_lines(), NO_LINES);
    }
}

#[test]
fn archives_beyond_the_decompression_limits_are_reported_once() {
    // The first is too large by itself. The second fits in the rest of the rescan's budget, and the third does not.
    let sizes = [MAX_ARCHIVE_BYTES + 1, MAX_ARCHIVE_BYTES * 3 / 4, MAX_ARCHIVE_BYTES / 2];
    for is_down in [false, true] {
        let directory = TestDirectory::with_log("");
        let mut harness = directory.follow_glob("*.log");
        for (number, size) in [3, 2, 1].into_iter().zip(sizes) {
            let name = format!("app.log.{number}");
            directory.write_in_place(&name, 0, format!("{number}\n").as_bytes(), size);
            directory.compress_file(&name, false);
        }
        directory.append(LOG, "live\n");
        if is_down {
            harness = directory.resume_glob("*.log", &harness.into_json());
        }
        let (lines, warnings) = harness.read_with_warnings();
        assert_eq!(lines, ["2", "live"]);
        assert!(matches!(&warnings[..], [only] if only.contains("app.log.3.gz and 1 more")), "{warnings:?}");
        assert_eq!(harness.read_through(LINGER_TIMEOUT), NO_LINES);
    }
}
