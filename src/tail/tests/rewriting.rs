//! Files that are written again with content that was already read.

use std::fs::FileTimes;
use std::time::SystemTime;

use super::harness::*;
use crate::tail::loss_tracker::LOSS_GRACE_PERIOD;
use crate::tail::reupload::{STALL_TIMEOUT, START_TIMEOUT};
use crate::tail::write_history::{MAX_RERUN_PREFIX_BYTES, SETTLE_DELAY};

fn recreate_file(directory: &TestDirectory, name: &str, text: &str) {
    directory.remove(name);
    directory.append(name, text);
}

const REWRITES: [fn(&TestDirectory, &str, &str); 3] =
    [TestDirectory::overwrite, TestDirectory::replace_file, recreate_file];

fn touch_log(directory: &TestDirectory) {
    let time = SystemTime::now() + Duration::from_secs(1);
    directory.open_writer(LOG).set_times(FileTimes::new().set_accessed(time).set_modified(time)).unwrap();
}

#[test]
fn each_rewrite_with_the_same_content_is_read() {
    for (rewrite, target) in REWRITES.into_iter().flat_map(|rewrite| TARGETS.map(|target| (rewrite, target))) {
        let directory = TestDirectory::with_log("FAIL\n");
        let mut harness = directory.follow_target(target);
        for _ in 0..3 {
            wait_for_clock_tick();
            rewrite(&directory, LOG, "FAIL\n");
            assert_eq!(harness.read_through(SETTLE_DELAY), ["FAIL"]);
            assert_eq!(harness.read_through(STALL_TIMEOUT), NO_LINES);
        }
    }
}

#[test]
fn a_rewrite_with_the_same_content_during_a_downtime_is_read_once() {
    for (rewrite, target) in REWRITES.into_iter().flat_map(|rewrite| TARGETS.map(|target| (rewrite, target))) {
        let directory = TestDirectory::with_log("FAIL\n");
        let json = directory.follow_target(target).into_json();
        wait_for_clock_tick();
        rewrite(&directory, LOG, "FAIL\n");
        let mut harness = directory.resume_target(target, &json);
        assert_eq!(harness.read_lines(), ["FAIL"]);
        assert_eq!(directory.resume_target(target, &harness.into_json()).read_lines(), NO_LINES);
    }
}

#[test]
fn touch_a_rename_and_a_restore_are_not_rewrites() {
    for target in TARGETS {
        let directory = TestDirectory::with_log("ERROR old\n");
        let mut harness = directory.follow_target(target);
        touch_log(&directory);
        assert_eq!(harness.read_through(SETTLE_DELAY), NO_LINES);
        directory.rename(LOG, "aside");
        directory.rename("aside", LOG);
        assert_eq!(harness.read_through(SETTLE_DELAY), NO_LINES);
        let json = harness.into_json();
        directory.move_to_another_disk();
        assert_eq!(directory.resume_target(target, &json).read_through(SETTLE_DELAY), NO_LINES);
    }
}

#[test]
fn an_append_that_has_so_far_changed_only_the_modification_time_is_not_a_rewrite() {
    let directory = TestDirectory::with_log("history\n");
    let mut harness = directory.follow_path(LOG);
    directory.open_writer(LOG).set_modified(SystemTime::now() + Duration::from_secs(1)).unwrap();
    assert_eq!(harness.read_lines(), NO_LINES);
    assert_eq!(harness.next_poll_at, Some(harness.now + SETTLE_DELAY));
    directory.append(LOG, "A\n");
    assert_eq!(harness.read_through(SETTLE_DELAY), ["A"]);
}

#[test]
fn a_reupload_yields_only_its_new_lines() {
    let old = join_lines(&generate_lines("old", 100));
    for (target, part_length) in
        TARGETS.into_iter().flat_map(|target| [30, 3333, 10_000, 20_000].map(|length| (target, length)))
    {
        let directory = TestDirectory::with_log(&old);
        let mut harness = directory.follow_target(target);
        directory.overwrite(LOG, "");
        let mut lines = harness.read_through(STALL_TIMEOUT);
        for part in format!("{old}new\n").as_bytes().chunks(part_length) {
            directory.append(LOG, str::from_utf8(part).unwrap());
            lines.extend(harness.read_through(Duration::from_millis(50)));
        }
        assert_eq!(lines, ["new"], "{target}, parts of {part_length} bytes");
    }
}

#[test]
fn a_reupload_completes_the_last_line() {
    let directory = TestDirectory::with_log("history\nER");
    let mut harness = directory.follow_path(LOG);
    directory.overwrite(LOG, "");
    assert_eq!(harness.read_lines(), NO_LINES);
    directory.append(LOG, "history\nERROR\n");
    assert_eq!(harness.read_lines(), ["ERROR"]);
}

#[test]
fn a_new_run_after_a_deletion_is_read_whole() {
    for target in TARGETS {
        let directory = TestDirectory::with_log("ERROR db down\n");
        let mut harness = directory.follow_target(target);
        directory.remove(LOG);
        assert_eq!(harness.read_through(Duration::from_secs(3)), NO_LINES);
        directory.append(LOG, "ERROR db down\nexit 1\n");
        assert_eq!(harness.read_lines(), ["ERROR db down", "exit 1"]);
    }
}

#[cfg(unix)]
#[test]
fn an_unobserved_deletion_is_reported_and_an_atomic_save_is_not() {
    for is_deleted in [false, true] {
        let directory = TestDirectory::with_log("ERROR\n");
        let mut harness = directory.follow_path(LOG);
        if is_deleted {
            directory.remove(LOG);
        }
        wait_for_clock_tick();
        directory.append("staged", "ERROR\nexit 1\n");
        wait_for_clock_tick();
        directory.rename("staged", LOG);
        assert_eq!(harness.read_lines(), ["exit 1"]);
        assert_eq!(harness.sink.skipped_prefixes, [6][..usize::from(is_deleted)]);
    }
}

#[test]
fn skipping_the_previous_content_is_reported_if_it_is_short() {
    for (line_count, is_down) in [(1, false), (1, true), (100, false), (100, true)] {
        let old = join_lines(&generate_lines("old", line_count));
        let directory = TestDirectory::with_log(&old);
        let mut harness = directory.follow_path(LOG);
        if is_down {
            let json = harness.into_json();
            directory.replace_log(&format!("{old}new\n"));
            harness = directory.resume_path(&json);
        } else {
            directory.overwrite(LOG, "");
            assert_eq!(harness.read_through(Duration::from_millis(150)), NO_LINES);
            directory.append(LOG, &format!("{old}new\n"));
        }
        assert_eq!(harness.read_through(SETTLE_DELAY), ["new"]);
        let expected = Some(old.len() as u64).filter(|length| *length <= MAX_RERUN_PREFIX_BYTES);
        assert_eq!(harness.sink.skipped_prefixes, expected.as_slice());
    }
}

#[test]
fn a_large_log_with_the_same_content_is_reported_once_and_not_repeated() {
    let old = join_lines(&generate_lines("old", 1000));
    let set_mtime_only: fn(&TestDirectory, &str, &str) = |directory, name, _| {
        directory.open_writer(name).set_modified(SystemTime::now() + Duration::from_secs(1)).unwrap()
    };
    for (index, rewrite) in REWRITES.into_iter().chain([set_mtime_only]).enumerate() {
        for (target, is_down) in TARGETS.into_iter().flat_map(|target| [(target, false), (target, true)]) {
            // Windows does not take the time alone as evidence after a restart.
            if cfg!(windows) && is_down && matches!(index, 0 | 3) {
                continue;
            }
            let directory = TestDirectory::with_log(&old);
            let mut harness = Some(directory.follow_target(target));
            let json = harness.take_if(|_| is_down).map(Harness::into_json);
            wait_for_clock_tick();
            rewrite(&directory, LOG, &old);
            let harness = harness.unwrap_or_else(|| directory.resume_target(target, &json.unwrap()));
            assert_rewrite_skipped(&directory, harness);
        }
    }
    for remove in
        [|directory: &TestDirectory| directory.overwrite(LOG, ""), |directory: &TestDirectory| directory.remove(LOG)]
    {
        let directory = TestDirectory::with_log(&old);
        let mut harness = directory.follow_path(LOG);
        remove(&directory);
        assert_eq!(harness.read_lines(), NO_LINES);
        directory.append(LOG, &old);
        assert_rewrite_skipped(&directory, harness);
    }
}

#[track_caller]
fn assert_rewrite_skipped(directory: &TestDirectory, mut harness: Harness) {
    harness.tailer.invalidate_all();
    harness.read_to_end();
    let (lines, warnings) = harness.advance_time(SETTLE_DELAY).read_with_warnings();
    assert_eq!((lines.len(), warnings.len()), (0, 1), "{warnings:?}");
    assert!(warnings[0].contains("rewritten with the same content"), "{warnings:?}");
    assert_eq!(harness.read_through(LOSS_GRACE_PERIOD), NO_LINES);
    directory.append(LOG, "new\n");
    assert_eq!(harness.read_lines(), ["new"]);
}

#[test]
fn a_replacement_that_keeps_the_modification_time_is_not_a_rewrite() {
    for target in TARGETS {
        let directory = TestDirectory::with_log("ERROR old\n");
        let mut harness = directory.follow_target(target);
        directory.move_to_another_disk();
        assert_eq!(harness.read_through(SETTLE_DELAY), NO_LINES);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn events_distinguish_touch_from_a_write_after_a_read_has_changed_the_access_time() {
    for has_write_event in [false, true] {
        let directory = TestDirectory::with_log("FAIL\n");
        let mut harness = directory.follow_glob("*.log");
        let time = SystemTime::now() + Duration::from_secs(1);
        let times = FileTimes::new().set_modified(time).set_accessed(time + Duration::from_millis(5));
        directory.open_writer(LOG).set_times(times).unwrap();
        assert_eq!(harness.read_lines(), NO_LINES);
        harness.inject_events(&directory, LOG, &[|path| FsEvent::MetadataChanged(path)]);
        if has_write_event {
            harness.inject_events(&directory, LOG, &[|path| FsEvent::Written(path)]);
        }
        assert_eq!(harness.read_through(SETTLE_DELAY), ["FAIL"][..usize::from(has_write_event)]);
    }
}

#[test]
fn a_new_run_that_starts_like_the_previous_one_is_read_whole() {
    let cases: [(_, _, _, &[&str]); 4] = [
        (Duration::ZERO, "other\n", Duration::ZERO, &["other"]),
        (Duration::ZERO, "starting\n", STALL_TIMEOUT, &["starting"]),
        (Duration::ZERO, "starting\nready\n", SETTLE_DELAY, &["starting", "ready"]),
        (START_TIMEOUT, "starting\nready\nmore\n", Duration::ZERO, &["starting", "ready", "more"]),
    ];
    for (empty_time, text, delay, expected) in cases {
        let directory = TestDirectory::with_log("starting\nready\n");
        let mut harness = directory.follow_path(LOG);
        directory.overwrite(LOG, "");
        assert_eq!(harness.read_through(empty_time), NO_LINES);
        directory.append(LOG, text);
        assert_eq!(harness.read_through(delay), expected);
    }
}

#[test]
fn a_backlog_that_a_reupload_restores_is_not_reported_as_lost() {
    let (directory, lines) = (TestDirectory::with_log(""), generate_lines("line", 25_000));
    let mut harness = directory.follow_path(LOG);
    directory.append(LOG, &join_lines(&lines));
    assert_eq!(harness.read(), Progress::More);
    directory.overwrite(LOG, "");
    let mut received = harness.read_lines();
    directory.append(LOG, &join_lines(&lines));
    received.extend(harness.read_through(LOSS_GRACE_PERIOD));
    // The line that the truncation cut is delivered twice: in part, and then whole.
    received.retain(|line| line.len() == 99);
    assert!(received == lines);
}
