use super::harness::*;
use crate::tail::linger::LINGER_TIMEOUT;
use crate::tail::linger::MAX_LINGERING_FILES;
use crate::tail::loss_tracker::LOSS_GRACE_PERIOD;

#[test]
fn rename_rotation_drains_the_old_file() {
    let directory = TestDirectory::with_log("history\n");
    let mut harness = directory.follow_path(LOG);
    let old = directory.open_writer(LOG);
    write_text(&old, "A\n");
    directory.rotate_log();
    write_text(&old, "B\n");
    directory.append(LOG, "C\n");
    assert_eq!(harness.read_lines(), ["A", "B", "C"]);
    assert_eq!(harness.read_lines(), NO_LINES);
}

#[test]
fn a_long_backlog_in_the_old_file_comes_before_the_new_file() {
    let directory = TestDirectory::with_log("");
    let mut harness = directory.follow_path(LOG);
    let lines = generate_lines("line", 50_000);
    directory.append(LOG, &join_lines(&lines[..49_999]));
    directory.rotate_log();
    directory.append(LOG, &join_lines(&lines[49_999..]));
    assert!(harness.read_lines() == lines);
}

#[test]
fn a_busy_old_file_does_not_starve_the_new_one() {
    let directory = TestDirectory::with_log("");
    let mut harness = directory.follow_path(LOG);
    directory.rotate_log();
    harness.read_lines();
    directory.append("app.log.1", &join_lines(&generate_lines("late", 30_000)));
    directory.append(LOG, "new\n");
    assert_eq!(harness.read(), Progress::More);
    assert_eq!(harness.sink.lines.last().unwrap(), "new");
}

#[test]
fn the_old_handle_is_read_until_the_linger_timeout() {
    let directory = TestDirectory::with_log("");
    let mut harness = directory.follow_path(LOG);
    let old = directory.open_writer(LOG);
    directory.rotate_log();
    directory.append(LOG, "new\n");
    assert_eq!(harness.read_lines(), ["new"]);
    for _ in 0..3 {
        assert_eq!(harness.advance_time(LINGER_TIMEOUT * 9 / 10).read_lines(), NO_LINES);
        assert!(harness.next_poll_at > Some(harness.now));
        write_text(&old, "late\n");
        assert_eq!(harness.read_lines(), ["late"]);
    }
    assert_eq!(harness.advance_time(LINGER_TIMEOUT).read_lines(), NO_LINES);
    assert_eq!((harness.sink.open.len(), harness.next_poll_at), (1, None));
}

#[cfg(unix)]
#[test]
fn a_renamed_file_stays_open_until_it_has_a_successor() {
    let directory = TestDirectory::with_log("");
    let mut harness = directory.follow_path(LOG);
    directory.rotate_log();
    harness.read_lines();
    harness.advance_time(LINGER_TIMEOUT * 10).read_lines();
    directory.append("app.log.1", "late\n");
    assert_eq!(harness.read_lines(), ["late"]);
}

#[test]
fn the_number_of_lingering_files_is_bounded() {
    let directory = TestDirectory::with_log("");
    let mut harness = directory.follow_path(LOG);
    for round in 0..3 * MAX_LINGERING_FILES {
        directory.rotate_log();
        directory.append(LOG, &format!("{round}\n"));
        assert_eq!(harness.read_lines(), [round.to_string()]);
    }
    assert_eq!(harness.sink.open.len(), MAX_LINGERING_FILES + 1);
}

#[test]
fn a_new_file_that_begins_like_the_rotated_one_is_read_whole() {
    let directory = TestDirectory::with_log("starting\n");
    let mut harness = directory.follow_path(LOG);
    directory.rotate_log();
    directory.append(LOG, "starting\nready\n");
    assert_eq!(harness.read_lines(), ["starting", "ready"]);
}

#[test]
fn files_rotated_away_between_reads_are_recovered_in_order() {
    let directory = TestDirectory::with_log("starting\n");
    directory.append("app.log.1", "history\n");
    let mut harness = directory.follow_path(LOG);
    for text in ["starting\nB\n", "starting\nC\n", "D\n"] {
        directory.rotate_log();
        directory.append(LOG, text);
    }
    assert_eq!(harness.read_lines(), ["starting", "B", "starting", "C", "D"]);
    directory.rotate_log();
    assert_eq!(harness.read_lines(), NO_LINES);
}

#[test]
fn dated_files_rotated_away_between_reads_are_recovered() {
    for pattern in ["app.log-202501#", "app-2025-01-#.log"] {
        let directory = TestDirectory::with_log("");
        directory.append(&pattern.replace('#', "09"), "history\n");
        let mut harness = directory.follow_path(LOG);
        for day in ["10", "11", "12"] {
            directory.append(LOG, &format!("{day}\n"));
            directory.rename(LOG, &pattern.replace('#', day));
        }
        assert_eq!(harness.read_lines(), ["10", "11", "12"]);
    }
}

#[test]
fn unrelated_siblings_and_backups_are_never_read() {
    let directory = TestDirectory::with_log("history\n");
    directory.append("app.log.0", "older history\n");
    let mut harness = directory.follow_path(LOG);
    directory.append(LOG, "A\n");
    directory.copy(LOG, "app.log.20250101");
    directory.copy("app.log.0", "app.log.7");
    for name in ["app.log.0", "app-error.log", "app-2.log", "app.log.lock", "app.log.2.gz", "other.log.1"] {
        directory.append(name, "unrelated\n");
    }
    directory.rotate_log();
    directory.append(LOG, "B\n");
    assert_eq!(harness.read_lines(), ["A", "B"]);
}

#[test]
fn an_old_file_that_is_unpacked_is_not_read() {
    let directory = TestDirectory::with_log("");
    let mut harness = directory.follow_path(LOG);
    directory.append("app.log.1", "last year\n");
    directory.open_writer("app.log.1").set_modified(std::time::SystemTime::now() - LINGER_TIMEOUT).unwrap();
    directory.rename(LOG, "app.log.2");
    assert_eq!(harness.read_lines(), NO_LINES);
}

#[test]
fn a_file_that_was_rotated_after_a_deletion_is_read() {
    let directory = TestDirectory::with_log("history\n");
    let mut harness = directory.follow_path(LOG);
    directory.remove(LOG);
    directory.append(LOG, "B\n");
    directory.rotate_log();
    assert_eq!(harness.read_lines(), ["B"]);
}

#[test]
fn a_rotated_file_outside_the_known_series_is_reported_once() {
    let directory = TestDirectory::with_log("history\n");
    let mut harness = directory.follow_path(LOG);
    directory.rename(LOG, "app.log-20250101");
    directory.append(LOG, "B\n");
    directory.rotate_log();
    let (lines, warnings) = harness.read_with_warnings();
    assert_eq!(lines, NO_LINES);
    assert!(matches!(&warnings[..], [only] if only.ends_with("app.log.1.")), "{warnings:?}");
    assert_eq!(harness.read_lines(), NO_LINES);
}

#[test]
fn a_file_renamed_away_and_back_is_not_repeated() {
    for absence in [Duration::ZERO, LINGER_TIMEOUT * 2] {
        let directory = TestDirectory::with_log("history\n");
        let mut harness = directory.follow_path(LOG);
        directory.rename(LOG, "elsewhere");
        directory.append(LOG, "stand-in\n");
        assert_eq!(harness.read_lines(), ["stand-in"]);
        harness.advance_time(absence).read_lines();
        directory.append("elsewhere", "meanwhile\n");
        directory.rename("elsewhere", LOG);
        assert_eq!(harness.read_lines(), ["meanwhile"]);
    }
}

#[test]
fn rotation_that_races_the_reader_loses_nothing() {
    let directory = TestDirectory::with_log("");
    let mut harness = directory.follow_path(LOG);
    let mut lines = generate_lines("line", 2_000);
    let mut received = Vec::new();
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for (round, batch) in lines.chunks(100).enumerate() {
                let file = directory.open_writer(LOG);
                batch.chunks(1).for_each(|line| write_text(&file, &join_lines(line)));
                directory.rename(LOG, &format!("app.log.{}", 20_250_101 + round));
            }
        });
        while !writer.is_finished() {
            received.extend(harness.read_lines());
        }
    });
    received.extend(harness.read_lines());
    received.sort();
    lines.sort();
    assert!(received == lines, "received {} lines", received.len());
}

#[test]
fn counter_rotation_that_races_the_reader_loses_nothing() {
    for is_glob in [false, true] {
        let directory = TestDirectory::with_log("history\n");
        let mut harness = if is_glob { directory.follow_glob("*.log") } else { directory.follow_path(LOG) };
        let mut lines = generate_lines("line", 2_000);
        let mut received = Vec::new();
        std::thread::scope(|scope| {
            let writer = scope.spawn(|| {
                for batch in lines.chunks(100) {
                    batch.chunks(1).for_each(|line| directory.append(LOG, &join_lines(line)));
                    directory.rotate_log();
                }
            });
            while !writer.is_finished() {
                received.extend(harness.read_lines());
            }
        });
        received.extend(harness.read_through(LOSS_GRACE_PERIOD));
        received.sort();
        lines.sort();
        assert!(received == lines, "glob {is_glob}: received {} lines", received.len());
    }
}

#[test]
fn the_file_that_left_the_path_precedes_newly_found_files() {
    for is_truncated in [false, true] {
        let directory = TestDirectory::with_log("history\n");
        directory.append("app.log.1", "older history\n");
        let mut harness = directory.follow_path(LOG);
        if is_truncated {
            directory.copytruncate();
        }
        directory.append(LOG, "A\n");
        if !is_truncated {
            directory.rename(LOG, "app.log.old");
        }
        directory.replace_log("B\n");
        directory.rotate_log();
        assert_eq!(harness.read_lines(), ["A", "B"]);
    }
}

#[test]
fn a_late_write_precedes_the_next_rotated_file() {
    let directory = TestDirectory::with_log("history\n");
    let mut harness = directory.follow_path(LOG);
    directory.rename(LOG, "app.log-20250101");
    directory.append(LOG, "");
    assert_eq!(harness.read_lines(), NO_LINES);
    directory.append("app.log-20250101", "A\n");
    directory.append(LOG, "B\n");
    directory.rename(LOG, "app.log-20250102");
    assert_eq!(harness.read_lines(), ["A", "B"]);
}
