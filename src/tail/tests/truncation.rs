use super::harness::*;
use crate::tail::linger::LINGER_TIMEOUT;
use crate::tail::loss_tracker::LOSS_GRACE_PERIOD;

#[test]
fn a_truncated_file_is_read_from_its_start_whatever_size_it_regrew_to() {
    for count in [0, 1, 99, 100, 101, 300] {
        let directory = TestDirectory::with_log(&join_lines(&generate_lines("old", 100)));
        let mut harness = directory.follow_path(LOG);
        let lines = generate_lines("new", count);
        directory.overwrite(LOG, &join_lines(&lines));
        assert_eq!(harness.read_lines(), lines);
    }
}

#[test]
fn new_content_is_detected_when_only_one_end_of_it_differs() {
    for changed in [0, 99] {
        let mut lines = generate_lines("same", 100);
        let directory = TestDirectory::with_log(&join_lines(&lines));
        let mut harness = directory.follow_path(LOG);
        lines[changed] = lines[changed].to_uppercase();
        directory.overwrite(LOG, &join_lines(&lines));
        assert_eq!(harness.read_lines(), lines);
    }
}

#[test]
fn copytruncate_recovers_the_unread_end_from_the_copy() {
    for copy in ["app.log.1", "app.log-20250101", "app.log.old", "app.1.log"] {
        let directory = TestDirectory::with_log("history\n");
        let mut harness = directory.follow_path(LOG);
        directory.append(LOG, "ha");
        harness.read_lines();
        directory.append(LOG, "lf\nunread\n");
        directory.copy(LOG, copy);
        directory.overwrite(LOG, "new\n");
        assert_eq!(harness.read_lines(), ["half", "unread", "new"]);
        directory.append(copy, "late\n");
        assert_eq!(harness.read_through(LINGER_TIMEOUT), ["late"]);
        assert_eq!((harness.sink.open.len(), harness.next_poll_at), (1, None));
    }
}

#[test]
fn copying_onto_the_previous_copy_is_recovered_too() {
    let directory = TestDirectory::with_log("history\n");
    let mut harness = directory.follow_path(LOG);
    for round in 0..3 {
        directory.append(LOG, &format!("unread {round}\n"));
        directory.copy(LOG, "app.log.1");
        directory.overwrite(LOG, &format!("new {round}\n"));
        assert_eq!(harness.read_lines(), [format!("unread {round}"), format!("new {round}")]);
    }
}

#[test]
fn two_copytruncates_between_reads_lose_nothing() {
    let directory = TestDirectory::with_log("history\n");
    let mut harness = directory.follow_path(LOG);
    for line in ["A\n", "B\n"] {
        directory.append(LOG, line);
        directory.copytruncate();
    }
    directory.append(LOG, "C\n");
    assert_eq!(harness.read_lines(), ["A", "B", "C"]);
}

#[test]
fn a_copy_shorter_than_the_read_position_is_not_repeated() {
    let directory = TestDirectory::with_log("");
    let mut harness = directory.follow_path(LOG);
    directory.append(LOG, "A\n");
    directory.copy(LOG, "app.log.1");
    directory.append(LOG, "B\n");
    assert_eq!(harness.read_lines(), ["A", "B"]);
    directory.overwrite(LOG, "C\n");
    assert_eq!(harness.read_lines(), ["C"]);
}

#[test]
fn an_earlier_run_that_begins_the_same_is_not_mistaken_for_the_copy() {
    let directory = TestDirectory::with_log("starting\n");
    directory.append("app.log.1", "starting\nlast week\n");
    let mut harness = directory.follow_path(LOG);
    directory.overwrite(LOG, "new\n");
    assert_eq!(harness.read_lines(), ["new"]);
}

#[test]
fn copytruncate_of_a_file_last_seen_empty_is_read() {
    let directory = TestDirectory::with_log("");
    let mut harness = directory.follow_path(LOG);
    directory.append(LOG, "A\n");
    directory.copytruncate();
    assert_eq!(harness.read_lines(), ["A"]);
    directory.append(LOG, "B\n");
    directory.copytruncate();
    assert_eq!(harness.read_lines(), ["B"]);
}

#[test]
fn a_backlog_that_is_truncated_away_is_reported() {
    let directory = TestDirectory::with_log("");
    let mut harness = directory.follow_path(LOG);
    directory.append(LOG, &"x".repeat(3 << 20));
    assert_eq!(harness.read(), Progress::More);
    directory.overwrite(LOG, "");
    harness.read_lines();
    let (_, warnings) = harness.advance_time(LOSS_GRACE_PERIOD).read_with_warnings();
    assert!(matches!(&warnings[..], [only] if only.starts_with("At least 1048576 bytes of ")), "{warnings:?}");
}

#[test]
fn the_hole_left_by_a_writer_that_does_not_append_is_skipped() {
    for count in [1, 100, 30_000] {
        let directory = TestDirectory::new();
        let writer = File::create(directory.join(LOG)).unwrap();
        write_text(&writer, &join_lines(&generate_lines("history", count)));
        let mut harness = directory.follow_path(LOG);
        for round in 0..3 {
            write_text(&writer, &format!("unread {round}\n"));
            directory.copytruncate();
            write_text(&writer, &format!("new {round}\n"));
            assert_eq!(harness.read_lines(), [format!("unread {round}"), format!("new {round}")]);
        }
        assert!(
            harness.sink.starts.iter().all(|(head, _)| head == b"hist"),
            "the first head still decides the encoding"
        );
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_huge_hole_is_not_read() {
    use std::io::{Seek, SeekFrom};

    let directory = TestDirectory::with_log("history\n");
    let mut harness = directory.follow_path(LOG);
    let mut writer = File::create(directory.join(LOG)).unwrap();
    writer.seek(SeekFrom::Start(1 << 30)).unwrap();
    write_text(&writer, "new\n");
    assert_eq!(harness.read(), Progress::CaughtUp { next_poll_at: None });
    assert_eq!(harness.sink.lines, ["new"]);
}

#[test]
fn a_leading_nul_of_utf16_is_not_a_hole() {
    let directory = TestDirectory::new();
    let mut harness = directory.follow_path(LOG);
    directory.append(LOG, "\0A\0\n");
    assert_eq!(harness.read_lines(), ["\0A\0"]);
}

#[test]
fn copytruncate_in_the_middle_of_a_read_loses_nothing() {
    struct FaultInjectingSink<'a>(&'a mut Recorder, Option<Box<dyn FnOnce() + 'a>>);
    impl Sink for FaultInjectingSink<'_> {
        fn open_stream(&mut self, stream: StreamId, head: &[u8], offset: u64) {
            self.0.open_stream(stream, head, offset);
        }
        fn push_bytes(&mut self, stream: StreamId, chunk: &[u8]) {
            self.0.push_bytes(stream, chunk);
            self.1.take().into_iter().for_each(|action| action());
        }
        fn close_stream(&mut self, stream: StreamId) {
            self.0.close_stream(stream);
        }
        fn report_warning(&mut self, warning: Warning) {
            self.0.report_warning(warning);
        }
    }

    let directory = TestDirectory::with_log("");
    let mut harness = directory.follow_path(LOG);
    let lines = generate_lines("line", 20_000);
    directory.append(LOG, &join_lines(&lines[..10_000]));
    let rotate = || {
        directory.copytruncate();
        directory.append(LOG, &join_lines(&lines[10_000..]));
    };
    let progress = harness.tailer.read(harness.now, &mut FaultInjectingSink(&mut harness.sink, Some(Box::new(rotate))));
    assert_ne!(progress, Progress::CaughtUp { next_poll_at: None });
    assert!(harness.read_lines() == lines);
}

#[test]
fn truncation_that_races_the_reader_never_splices_or_repeats() {
    let directory = TestDirectory::with_log("");
    let mut harness = directory.follow_path(LOG);
    let mut received = Vec::new();
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for round in 0..200 {
                directory.overwrite(LOG, &join_lines(&generate_lines(&format!("{round:03}"), 500)));
            }
        });
        while !writer.is_finished() {
            received.extend(harness.read_with_warnings().0);
        }
    });
    received.extend(harness.read_with_warnings().0);
    // Each round is read from its first line up to its truncation.
    let rounds: Vec<_> = received.into_iter().filter(|line| line.len() == 99).collect();
    let rounds: Vec<_> = rounds.chunk_by(|a, b| a[..3] == b[..3]).collect();
    assert!(rounds.is_sorted_by(|a, b| a[0] < b[0]));
    assert!(rounds.iter().all(|round| *round == generate_lines(&round[0][..3], round.len())));
    assert_eq!(rounds.last().unwrap().len(), 500);
}

#[test]
fn a_file_that_returns_and_is_copytruncated_continues_in_its_copy() {
    for (copy, should_restart) in [("app.log.1", false), ("app.log.1", true), ("app.log.2", false), ("app.log.2", true)]
    {
        let directory = TestDirectory::with_log("history\n");
        directory.append("app.log.1", "older history\n");
        let mut harness = directory.follow_path(LOG);
        directory.rename(LOG, "moved");
        assert_eq!(harness.read_lines(), NO_LINES);
        directory.rename("moved", LOG);
        directory.append(LOG, "A\n");
        directory.copy(LOG, copy);
        directory.overwrite(LOG, "B\n");
        if should_restart {
            harness = directory.resume_path(&harness.into_json());
        }
        assert_eq!(harness.read_lines(), ["A", "B"]);
    }
}

#[test]
fn a_copy_precedes_the_truncated_file_that_was_then_rotated() {
    let directory = TestDirectory::with_log("history\n");
    let mut harness = directory.follow_path(LOG);
    directory.append(LOG, "A\n");
    directory.copy(LOG, "app.log.bak");
    directory.overwrite(LOG, "B\n");
    directory.rotate_log();
    assert_eq!(harness.read_lines(), ["A", "B"]);
}

#[test]
fn a_copy_that_overwrites_a_followed_rotated_file_is_read() {
    for is_glob in [false, true] {
        let directory = TestDirectory::with_log("history\n");
        let mut harness = if is_glob { directory.follow_glob("*.log") } else { directory.follow_path(LOG) };
        directory.rename(LOG, "app.log.old");
        directory.overwrite(LOG, "");
        assert!(harness.read_lines().is_empty());
        directory.append(LOG, "unread\n");
        directory.copy(LOG, "app.log.old");
        directory.overwrite(LOG, "");
        assert_eq!(harness.read_lines(), ["unread"], "is_glob={is_glob}");
    }
}

#[test]
fn a_copy_onto_an_empty_rotated_file_repeats_nothing() {
    for (target, rotated) in
        [LOG, "*.log", "*"].into_iter().flat_map(|target| [(target, "app.log.1"), (target, "app.log.old")])
    {
        for interruption in 0..3 {
            let directory = TestDirectory::with_log("");
            let mut harness = directory.follow_target(target);
            directory.rename(LOG, rotated);
            directory.append(LOG, "A\n");
            assert_eq!(harness.read_lines(), ["A"]);
            let json = harness.to_json();
            directory.append(LOG, "B\n");
            directory.copy(LOG, rotated);
            let mut lines = if interruption == 1 { harness.read_lines() } else { Vec::new() };
            directory.overwrite(LOG, "C\n");
            if interruption == 2 {
                harness = directory.resume_target(target, &json);
            }
            lines.extend(harness.read_lines());
            assert_eq!(lines, ["B", "C"], "{target} {rotated} {interruption}");
        }
    }
}

#[test]
fn lines_appended_to_a_copy_are_read_without_the_copied_ones() {
    for target in TARGETS {
        let directory = TestDirectory::with_log("history\n");
        let json = directory.follow_target(target).into_json();
        directory.copy(LOG, "app.log.1");
        directory.append("app.log.1", "A\n");
        assert_eq!(directory.resume_target(target, &json).read_lines(), ["A"], "{target}");
    }
}

#[test]
fn a_log_that_replaces_a_followed_rotated_file_during_a_downtime_is_read() {
    let directory = TestDirectory::with_log("history\n");
    let mut harness = directory.follow_glob("*.log");
    directory.rename(LOG, "app.log.old");
    directory.overwrite(LOG, "");
    assert!(harness.read_lines().is_empty());
    let json = harness.into_json();
    directory.append(LOG, "unread\n");
    directory.rename(LOG, "app.log.old");
    directory.overwrite(LOG, "");
    let (lines, warnings) = directory.resume_glob("*.log", &json).read_with_warnings();
    assert_eq!((lines, warnings), (vec!["unread".to_owned()], Vec::new()));
}
