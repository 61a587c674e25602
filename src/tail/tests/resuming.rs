use super::harness::*;
#[cfg(unix)]
use crate::tail::warning_queue::ERROR_GRACE_PERIOD;

/// A log, and the checkpoint of a tailer that has read one line of it.
fn create_checkpointed_log() -> (TestDirectory, String) {
    let directory = TestDirectory::with_log("history\n");
    directory.append("app.log.1", "older history\n");
    let mut harness = directory.follow_path(LOG);
    directory.append(LOG, "received\n");
    assert_eq!(harness.read_lines(), ["received"]);
    (directory, harness.into_json())
}

#[track_caller]
fn read_with_loss_warning(harness: &mut Harness) -> Vec<String> {
    let (lines, warnings) = harness.read_with_warnings();
    assert!(matches!(&warnings[..], [only] if only.contains("while the watch was down")), "{warnings:?}");
    lines
}

/// Replaces the file with an archive that cannot be decompressed.
fn corrupt_to_archive(directory: &TestDirectory, name: &str) {
    directory.append(&format!("{name}.gz"), "\x1f packed\n");
    directory.remove(name);
}

#[test]
fn lines_written_during_downtime_arrive_once() {
    let (directory, json) = create_checkpointed_log();
    directory.append(LOG, "A\n");
    let mut harness = directory.resume_path(&json);
    assert!(harness.has_file());
    assert_eq!(harness.read_lines(), ["A"]);
    assert_eq!(directory.resume_path(&harness.into_json()).read_lines(), NO_LINES);
}

#[test]
fn an_idle_tailer_has_nothing_new_to_save() {
    let (directory, json) = create_checkpointed_log();
    let mut harness = directory.resume_path(&json);
    assert_eq!(serde_json::to_string(&harness.create_checkpoint()).unwrap(), json);
    harness.read_lines();
    assert_eq!(harness.into_json(), json);
}

#[test]
fn any_mix_of_rotations_is_caught_up_in_order_whatever_the_log_contained() {
    for start in [None, Some(""), Some("history\n")] {
        for mix in 0..8 {
            let directory = start.map_or_else(TestDirectory::new, TestDirectory::with_log);
            let json = directory.follow_path(LOG).into_json();
            for round in 0..3 {
                directory.append(LOG, &format!("{round}\n"));
                [TestDirectory::rotate_log, TestDirectory::copytruncate][mix >> round & 1](&directory);
            }
            directory.append(LOG, "3\n");
            assert_eq!(directory.resume_path(&json).read_lines(), ["0", "1", "2", "3"], "{start:?} {mix}");
        }
    }
}

#[test]
fn dated_rotations_are_caught_up() {
    for pattern in ["app.log-202501#", "app-2025-01-#.log"] {
        let directory = TestDirectory::with_log("");
        directory.append(&pattern.replace('#', "09"), "history\n");
        let json = directory.follow_path(LOG).into_json();
        for day in ["10", "11", "12"] {
            directory.append(LOG, &format!("{day}\n"));
            directory.rename(LOG, &pattern.replace('#', day));
        }
        assert_eq!(directory.resume_path(&json).read_lines(), ["10", "11", "12"]);
    }
}

#[test]
fn a_file_renamed_to_anything_in_its_directory_is_found() {
    let (directory, json) = create_checkpointed_log();
    directory.append(LOG, "A\n");
    directory.rename(LOG, "yesterday");
    directory.append(LOG, "B\n");
    assert_eq!(directory.resume_path(&json).read_lines(), ["A", "B"]);
}

#[test]
fn files_that_all_begin_with_the_same_banner_are_distinguished() {
    for rotate in [TestDirectory::rotate_log, TestDirectory::copytruncate] {
        let directory = TestDirectory::with_log("starting\n");
        directory.append("app.log.1", "starting\nlast week\n");
        let json = directory.follow_path(LOG).into_json();
        wait_for_clock_tick();
        for line in ["A\n", "longer\n"] {
            directory.append(LOG, line);
            rotate(&directory);
            directory.append(LOG, "starting\n");
        }
        assert_eq!(directory.resume_path(&json).read_lines(), ["A", "starting", "longer", "starting"]);
    }
}

#[test]
fn a_backup_made_during_downtime_repeats_nothing() {
    let (directory, json) = create_checkpointed_log();
    directory.append(LOG, "A\n");
    directory.copy(LOG, "app.log.20250101");
    directory.append(LOG, "B\n");
    assert_eq!(directory.resume_path(&json).read_lines(), ["A", "B"]);
    directory.rotate_log();
    assert_eq!(directory.resume_path(&json).read_lines(), ["A", "B"]);
}

#[test]
fn a_file_that_was_truncated_replaced_or_recreated_is_read_whole_and_the_gap_is_reported() {
    let recreate = |directory: &TestDirectory, text: &str| {
        directory.remove(LOG);
        directory.append(LOG, text);
    };
    for destroy in
        [|directory: &TestDirectory, text: &str| directory.overwrite(LOG, text), TestDirectory::replace_log, recreate]
    {
        let (directory, json) = create_checkpointed_log();
        destroy(&directory, "history\nbut another one\n");
        let mut harness = directory.resume_path(&json);
        assert_eq!(read_with_loss_warning(&mut harness), ["history", "but another one"]);
        assert_eq!(directory.resume_path(&harness.into_json()).read_lines(), NO_LINES);
    }
}

#[test]
fn a_rewrite_that_only_adds_repeats_nothing() {
    let (directory, json) = create_checkpointed_log();
    directory.replace_log("history\nreceived\nA\n");
    assert_eq!(directory.resume_path(&json).read_lines(), ["A"]);
}

#[test]
fn an_unreadable_archive_is_reported_and_its_successors_are_read() {
    let directory = TestDirectory::with_log("history\n");
    let json = directory.follow_path(LOG).into_json();
    for line in ["lost\n", "A\n"] {
        directory.append(LOG, line);
        directory.rotate_log();
    }
    corrupt_to_archive(&directory, "app.log.2");
    directory.append(LOG, "B\n");
    assert_eq!(read_with_loss_warning(&mut directory.resume_path(&json)), ["A", "B"]);
}

#[test]
fn an_unreadable_archive_copied_from_a_log_last_seen_empty_is_reported() {
    let directory = TestDirectory::with_log("");
    let json = directory.follow_path(LOG).into_json();
    directory.append(LOG, "lost\n");
    directory.copytruncate();
    corrupt_to_archive(&directory, "app.log.1");
    let (lines, warnings) = directory.resume_path(&json).read_with_warnings();
    assert!(lines.is_empty() && matches!(&warnings[..], [only] if only.ends_with("app.log.1.gz.")), "{warnings:?}");
}

#[test]
fn a_copy_shorter_than_the_read_position_is_not_repeated() {
    let directory = TestDirectory::with_log("");
    let mut harness = directory.follow_path(LOG);
    directory.append(LOG, "A\n");
    directory.copy(LOG, "app.log.1");
    directory.append(LOG, "B\n");
    harness.read_lines();
    let json = harness.into_json();
    directory.overwrite(LOG, "C\n");
    assert_eq!(read_with_loss_warning(&mut directory.resume_path(&json)), ["C"]);
}

#[test]
fn a_lingering_file_is_still_read_and_not_missed_once_compressed() {
    let (directory, json) = create_checkpointed_log();
    directory.rotate_log();
    directory.append(LOG, "A\n");
    let mut harness = directory.resume_path(&json);
    assert_eq!(harness.read_lines(), ["A"]);
    let json = harness.into_json();
    directory.append("app.log.1", "late\n");
    assert_eq!(directory.resume_path(&json).read_lines(), ["late"]);
    corrupt_to_archive(&directory, "app.log.1");
    assert_eq!(directory.resume_path(&json).read_lines(), NO_LINES);
}

#[test]
fn a_log_that_was_truncated_and_then_rotated_is_still_read() {
    let (directory, json) = create_checkpointed_log();
    directory.copytruncate();
    directory.rotate_log();
    let mut harness = directory.resume_path(&json);
    assert_eq!(harness.read_lines(), NO_LINES);
    directory.append(LOG, "A\n");
    directory.append("app.log.1", "late\n");
    assert_eq!(harness.read_lines(), ["late", "A"]);
}

#[test]
fn a_crash_after_every_read_of_a_catch_up_loses_and_repeats_nothing() {
    let rewrite = |directory: &TestDirectory| directory.replace_log(&fs::read_to_string(directory.join(LOG)).unwrap());
    let lines = generate_lines("line", 75_000);
    for downtime_action in [|_: &TestDirectory| {}, TestDirectory::move_to_another_disk, TestDirectory::copytruncate] {
        for rotate in [TestDirectory::rotate_log, TestDirectory::copytruncate, rewrite] {
            let directory = TestDirectory::with_log("history\n");
            let mut harness = directory.follow_path(LOG);
            for part in lines.chunks(25_000) {
                directory.append(LOG, &join_lines(part));
                rotate(&directory);
            }
            directory.append(LOG, "last\n");
            let mut received = Vec::new();
            while harness.read() == Progress::More {
                received.append(&mut harness.sink.lines);
                let json = harness.into_json();
                downtime_action(&directory);
                harness = directory.resume_path(&directory.resume_path(&json).into_json());
            }
            received.append(&mut harness.sink.lines);
            assert_eq!(received.pop().unwrap(), "last");
            assert!(received == lines, "received {} lines", received.len());
        }
    }
}

#[test]
fn content_decides_when_every_id_has_changed() {
    let (directory, json) = create_checkpointed_log();
    for line in ["A\n", "B\n"] {
        directory.append(LOG, line);
        directory.rotate_log();
    }
    directory.append(LOG, "C\n");
    directory.move_to_another_disk();
    assert_eq!(directory.resume_path(&json).read_lines(), ["A", "B", "C"]);
}

#[test]
fn a_partial_line_is_replayed_and_marked_if_it_was_emitted() {
    for (is_emitted, partial_line) in [(false, "ha".to_owned()), (true, "ha".to_owned()), (true, "x".repeat(3 << 20))] {
        let directory = TestDirectory::with_log("history\n");
        let mut harness = directory.follow_path(LOG);
        harness.sink.is_partial_line_emitted = is_emitted;
        directory.append(LOG, &partial_line);
        harness.read_lines();
        let json = harness.into_json();
        directory.append(LOG, "lf\n");
        directory.copytruncate();
        directory.append(LOG, "next\n");
        let mut harness = directory.resume_path(&json);
        if harness.read() == Progress::More {
            harness = directory.resume_path(&harness.into_json());
        }
        assert!(harness.read_lines() == [format!("{partial_line}lf"), "next".to_owned()]);
        assert_eq!(harness.sink.starts[0], (b"hist".to_vec(), 8));
        assert!(harness.sink.replayed == Vec::from_iter(is_emitted.then_some(partial_line)));
    }
}

/// The checkpoint stays small whatever files are beside the log, and resumes across two rotations.
fn assert_small_checkpoint_resumes(directory: &TestDirectory) {
    let json = directory.follow_path(LOG).into_json();
    assert!(json.len() < 3000, "{json}");
    for line in ["A\n", "B\n"] {
        directory.append(LOG, line);
        directory.rotate_log();
    }
    assert_eq!(directory.resume_path(&json).read_lines(), ["A", "B"]);
}

#[test]
fn a_long_history_keeps_the_checkpoint_small_and_is_never_read() {
    let directory = TestDirectory::with_log(&join_lines(&generate_lines("history", 10)));
    let now = std::time::SystemTime::now();
    for age in 1..200 {
        let old = directory.open_writer(&format!("{LOG}.{age}"));
        write_text(&old, &format!("history {age}\n"));
        old.set_modified(now - Duration::from_millis(100 + age)).unwrap();
    }
    assert_small_checkpoint_resumes(&directory);
}

#[test]
fn a_file_that_returns_after_the_resume_is_not_repeated() {
    let ((directory, json), away) = (create_checkpointed_log(), TestDirectory::new());
    fs::rename(directory.join(LOG), away.join(LOG)).unwrap();
    let mut harness = directory.resume_path(&json);
    assert_eq!(read_with_loss_warning(&mut harness), NO_LINES);
    away.append(LOG, "A\n");
    fs::rename(away.join(LOG), directory.join(LOG)).unwrap();
    assert_eq!(directory.resume_path(&harness.into_json()).read_with_warnings().0, ["A"]);
}

#[cfg(unix)]
#[test]
fn an_unreadable_path_is_reported_and_keeps_the_position() {
    let (directory, json) = create_checkpointed_log();
    directory.append(LOG, "A\n");
    directory.rename(LOG, "aside");
    std::os::unix::fs::symlink(LOG, directory.join(LOG)).unwrap();
    let mut harness = directory.resume_path(&json);
    assert_eq!(harness.read_lines(), NO_LINES);
    let (_, warnings) = harness.advance_time(ERROR_GRACE_PERIOD).read_with_warnings();
    assert!(matches!(&warnings[..], [only] if only.contains("cannot be read")), "{warnings:?}");
    directory.rename("aside", LOG);
    assert_eq!(harness.read_lines(), ["A"]);
}

/// Never edit this JSON: it represents the data in users' stores.
#[test]
fn the_first_stored_format_is_still_read() {
    let directory = TestDirectory::with_log("history\nhalf\n");
    let json = serde_json::json!({ "file": {
        "places": [{
            "file": { "inode": 1, "born": null },
            "role": { "live": { "head": "history\nha" } },
            "read": { "offset": 10, "hash": 17633073018680499018_u64 },
            "held": { "bytes": 2, "shown": true },
            "bom": "hist",
            "replaces": null,
        }],
        "bookmarks": [{ "file": { "inode": 2, "born": 3 }, "read": { "offset": 4, "hash": 5 } }],
        "history": {
            "log": directory.join(LOG),
            "folder_modified": 6,
            "horizon": null,
            "files": [{ "file": { "inode": 7, "born": 8 }, "end": { "offset": 9, "hash": 10 }, "name": "app.log.1" }],
        },
    }});
    assert_eq!(directory.resume_path(&json.to_string()).read_lines(), ["half"]);
}

#[test]
fn a_weekend_of_hourly_rotation_is_caught_up() {
    let (directory, json) = create_checkpointed_log();
    let lines = generate_lines("hour", 64);
    for line in lines.chunks(1) {
        directory.append(LOG, &join_lines(line));
        directory.rotate_log();
    }
    assert_eq!(directory.resume_path(&json).read_lines(), lines);
}

#[test]
fn a_closed_file_is_resumed_only_at_the_path() {
    let directory = TestDirectory::with_log("history\n");
    let mut harness = directory.follow_path(LOG);
    directory.rename(LOG, "secret.txt");
    directory.append(LOG, "");
    harness.read_lines();
    harness.advance_time(crate::tail::linger::LINGER_TIMEOUT).read_lines();
    directory.append("secret.txt", "A\n");
    let mut harness = directory.resume_path(&harness.into_json());
    assert_eq!(harness.read_lines(), NO_LINES);
    directory.rename("secret.txt", LOG);
    assert_eq!(directory.resume_path(&harness.into_json()).read_with_warnings().0, ["A"]);
}

#[test]
fn a_log_renamed_to_an_editor_backup_is_resumed() {
    for is_rename_read in [false, true] {
        let directory = TestDirectory::with_log("history\n");
        let mut harness = directory.follow_path(LOG);
        directory.rename(LOG, "app.log~");
        if is_rename_read {
            harness.read_lines();
        }
        let json = harness.into_json();
        directory.append("app.log~", "A\n");
        directory.append(LOG, "B\n");
        assert_eq!(directory.resume_path(&json).read_lines(), ["A", "B"]);
    }
}

#[test]
fn empty_siblings_and_equal_mtimes_keep_the_checkpoint_small() {
    let mtime = std::time::SystemTime::now() - Duration::from_secs(1);
    for text in ["", "older history\n"] {
        let directory = TestDirectory::with_log("history\n");
        for index in 1..100 {
            let sibling = directory.open_writer(&format!("{LOG}.{index}"));
            write_text(&sibling, text);
            sibling.set_modified(mtime).unwrap();
        }
        assert_small_checkpoint_resumes(&directory);
    }
}

#[test]
fn a_replaced_file_does_not_continue_in_a_backup_of_its_rewrite() {
    let directory = TestDirectory::with_log("history\n");
    let mut harness = directory.follow_path(LOG);
    directory.replace_log("history\nA\n");
    assert_eq!(harness.read_lines(), ["A"]);
    directory.copy(LOG, "app.log.bak");
    assert_eq!(directory.resume_path(&harness.into_json()).read_lines(), NO_LINES);
}
